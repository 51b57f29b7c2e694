"""Optimize the identity prompt of hermes, a deepagents agent. Needs `gepa-terminus[hermes]`.

python examples/harbor_hermes.py [DATASET [MODEL [TRIALS]]]

To start from a library of skills, and improve those too, add `| read_skills(folder)` to the seed.
"""

import os
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import gepa
from langstage_hermes.agent import create_hermes_agent

from gepa_terminus import Harbor, HostAgent, Sandbox, TerminalBenchTask, TerminusAdapter, write_skills
from gepa_terminus.deepagents import SandboxBackend, SandboxChatModel

MODEL = "anthropic/claude-sonnet-4-5"
SEED = {"instruction_prompt": "You solve tasks in a Linux container, with your execute and file tools."}


def hermes(instruction: str, candidate: Mapping[str, str], sandbox: Sandbox) -> None:
    # A home of its own, so that no trial learns from another. It is removed with the trial's process.
    home = Path(tempfile.mkdtemp())
    os.environ["LANGSTAGE_HERMES_HOME"] = str(home)
    os.chdir(home)  # hermes would also read notes and settings from the working folder.
    (home / "SOUL.md").write_text(candidate["instruction_prompt"], encoding="utf-8")
    write_skills(candidate, home / "skills")
    agent = create_hermes_agent(
        backend=SandboxBackend(sandbox),
        model=SandboxChatModel(sandbox),
        workspace=sandbox.execute("pwd").output.strip(),
    )
    agent.invoke({"messages": [{"role": "user", "content": instruction}]})


def harness(dataset: str) -> Harbor:
    return Harbor(dataset, agent=HostAgent(hermes))


def main(dataset: str = "terminal-bench/terminal-bench-2-1", model: str = MODEL, budget: str = "100") -> None:
    with TerminusAdapter(harness=harness(dataset), study_dir="studies/hermes") as adapter:
        tasks = [TerminalBenchTask(task_id=name, model_name=model) for name in adapter.harness.tasks()][:20]
        result = gepa.optimize(
            seed_candidate=SEED,
            trainset=tasks[::2],
            valset=tasks[1::2],
            adapter=adapter,
            reflection_lm=model,
            max_metric_calls=int(budget),
        )
    print(result.best_candidate["instruction_prompt"])


if __name__ == "__main__":
    main(*sys.argv[1:])
