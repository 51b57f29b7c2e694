"""Optimize one prompt for two models at once, then see what it does for each.

python examples/two_models.py [DATASET [MODEL [MODEL]]]
"""

import sys

from gepa_terminus import TerminalBench, TerminusAdapter, compare, optimize, split_tasks

SEED = "You solve tasks in a Linux terminal. Check your work before you finish."


def main(
    dataset: str = "terminal-bench-core==0.1.1",
    first: str = "openai/gpt-5-mini",
    second: str = "anthropic/claude-haiku-4-5",
) -> None:
    harness = TerminalBench(dataset)
    # The split depends on the tasks alone, so a task is in the same set for both models.
    one, other = split_tasks(harness, first), split_tasks(harness, second)
    with TerminusAdapter(harness=harness, study_dir="studies/two-models") as adapter:
        result = optimize(
            SEED,
            one.train + other.train,
            one.val + other.val,
            adapter=adapter,
            reflection_lm="openai/gpt-5",
            max_metric_calls=400,
        )
        best = result.best_candidate["instruction_prompt"]
        if best == SEED:
            print("The search found nothing better than the seed.")
            return
        # A pooled verdict could hide a loss on one model behind a gain on the other.
        for model, held_out in ((first, one.test), (second, other.test)):
            print(f"{model}, {compare(adapter, held_out, SEED, best, n_attempts=2)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
