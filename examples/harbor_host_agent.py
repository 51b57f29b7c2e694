"""Optimize the prompt of an agent that is one function: ask for a command, run it, show the output.

python examples/harbor_host_agent.py [DATASET [MODEL [TRIALS]]]
"""

import re
import sys
from collections.abc import Mapping

import gepa

from gepa_terminus import Harbor, HostAgent, Sandbox, TerminalBenchTask, TerminusAdapter

MODEL = "openai/gpt-5-mini"
SEED = {"instruction_prompt": "You solve tasks in a Linux terminal."}
REPLY_FORMAT = "To run a script, put it in a ```bash block. Reply without one when the task is done."


def agent(instruction: str, candidate: Mapping[str, str], sandbox: Sandbox) -> None:
    messages = [
        {"role": "system", "content": f"{candidate['instruction_prompt']}\n\n{REPLY_FORMAT}"},
        {"role": "user", "content": instruction},
    ]
    for _turn in range(50):
        reply = sandbox.model.complete(messages)
        script = re.search(r"```bash\n(.*?)```", reply["content"], re.S)
        if not script:
            return
        ran = sandbox.execute(script[1], timeout=120)
        messages += [reply, {"role": "user", "content": f"Exit status {ran.exit_code}\n{ran.output[-8000:]}"}]


def harness(dataset: str) -> Harbor:
    return Harbor(dataset, agent=HostAgent(agent))


def main(dataset: str = "terminal-bench/terminal-bench-2-1", model: str = MODEL, budget: str = "100") -> None:
    with TerminusAdapter(harness=harness(dataset), study_dir="studies/host-agent") as adapter:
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
