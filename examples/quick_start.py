"""Optimize a prompt for at most $50, and test it on held-out tasks. Run it again to carry on.

python examples/quick_start.py [DATASET [MODEL]]
"""

import sys

from gepa_terminus import TerminalBench, TerminusAdapter, optimize, split_tasks

SEED = "You solve tasks in a Linux terminal. Check your work before you finish."


def main(dataset: str = "terminal-bench-core==0.1.1", model: str = "openai/gpt-5-mini") -> None:
    harness = TerminalBench(dataset)
    train, val, test = split_tasks(harness, model)
    with TerminusAdapter(harness=harness, study_dir="studies/quick-start") as adapter:
        result = optimize(SEED, train, val, test, adapter=adapter, reflection_lm="openai/gpt-5", max_cost=50)
    print(result)
    print(result.best_candidate["instruction_prompt"])


if __name__ == "__main__":
    main(*sys.argv[1:])
