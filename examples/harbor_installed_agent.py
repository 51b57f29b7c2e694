"""Optimize the advice given to Claude Code, and one skill. Needs ANTHROPIC_API_KEY.

python examples/harbor_installed_agent.py [DATASET [MODEL [TRIALS]]]
"""

import sys

import gepa

from gepa_terminus import Harbor, TerminalBenchTask, TerminusAdapter, write_skills

MODEL = "anthropic/claude-haiku-4-5"
SEED = {
    "instruction_prompt": "Look before you change anything, and check your work before you finish.",
    "skill:final-check": """\
---
name: final-check
description: Use before finishing any task, to confirm that every requirement is met.
---
Read the task again. For each requirement, run a command whose output shows that it is met.
""",
}


def harness(dataset: str) -> Harbor:
    return Harbor(dataset, agent="claude-code", agent_kwargs={"max_turns": 50})


def main(dataset: str = "terminal-bench/terminal-bench-2-1", model: str = MODEL, budget: str = "100") -> None:
    with TerminusAdapter(harness=harness(dataset), study_dir="studies/installed-agent") as adapter:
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
    write_skills(result.best_candidate, "learned-skills")  # read_skills(...) makes these the next seed.


if __name__ == "__main__":
    main(*sys.argv[1:])
