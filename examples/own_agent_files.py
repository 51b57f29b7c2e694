"""Optimize the files of an agent of your own, which are in the folder own-agent.

python examples/own_agent_files.py [DATASET [MODEL [TRIALS]]]
"""

import re
import sys
from collections.abc import Mapping
from pathlib import Path

from gepa_terminus import Harbor, HostAgent, Sandbox, TerminusAdapter, optimize, split_tasks

MODEL = "openai/gpt-5-mini"
FOLDER = Path(__file__).with_name("own-agent")
MAY_CHANGE = ["system.md", "after-error.md", "start.sh", "bin/*"]
"""The code below depends on reply-format.md, so that stays as it is."""


def agent(instruction: str, candidate: Mapping[str, str], sandbox: Sandbox) -> None:
    files = {file.name: file.read_text() for file in sandbox.agent_folder.glob("*.md")}
    messages = [
        {"role": "system", "content": f"{files.get('system.md', '')}\n{files['reply-format.md']}"},
        {"role": "user", "content": instruction},  # With what start.sh printed, and the list of tools.
    ]
    for _turn in range(50):
        reply = sandbox.model.complete(messages)
        if not (script := re.search(r"```bash\n(.*?)```", reply["content"], re.S)):
            return
        ran = sandbox.execute(script[1], timeout=120)
        advice = files.get("after-error.md", "") if ran.exit_code else ""
        messages += [reply, {"role": "user", "content": f"Output:\n{ran.output[-8000:]}\n{advice}"}]


def main(dataset: str = "terminal-bench/terminal-bench-2-1", model: str = MODEL, budget: str = "300") -> None:
    harness = Harbor(dataset, agent=HostAgent(agent))
    with TerminusAdapter(harness=harness, study_dir="studies/own-agent") as adapter:
        sets = split_tasks(harness, model)
        options = {"reflection_lm": model, "edit": MAY_CHANGE, "max_metric_calls": int(budget)}
        print(optimize(FOLDER, *sets, adapter=adapter, **options))
    print("The winner is in studies/own-agent/best.")


if __name__ == "__main__":
    main(*sys.argv[1:])
