"""Optimize a prompt of its own for each category of task, for at most $25 each.

python examples/prompt_per_kind.py [DATASET [MODEL]]
"""

import sys
from collections import defaultdict

from gepa_terminus import TerminalBench, TerminusAdapter, optimize, split_tasks

SEED = "You solve tasks in a Linux terminal. Check your work before you finish."
FEWEST_TASKS = 12
"""A verdict takes five held-out tasks, and 40% are held out."""


def main(dataset: str = "terminal-bench-core==0.1.1", model: str = "openai/gpt-5-mini") -> None:
    harness = TerminalBench(dataset)
    kinds = defaultdict(list)
    for task in harness.tasks().values():
        kinds[task.category or "other"].append(task.task_id)

    for kind, task_ids in sorted(kinds.items()):
        if len(task_ids) < FEWEST_TASKS:
            print(f"{kind}: too few tasks ({len(task_ids)}), so it keeps the seed.")
            continue
        sets, study = split_tasks(harness, model, task_ids=task_ids), f"studies/per-kind/{kind}"
        with TerminusAdapter(harness=harness, study_dir=study) as adapter:
            result = optimize(SEED, *sets, adapter=adapter, reflection_lm="openai/gpt-5", max_cost=25)
        print(f"{kind}: {result}\nThe prompt is in {study}/best_prompt.txt.")


if __name__ == "__main__":
    main(*sys.argv[1:])
