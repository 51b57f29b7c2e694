"""Optimize Terminus-2's prompt with 32 sandboxes at once on Modal. Needs `harbor[modal]` and a Modal account.

python examples/harbor_cloud.py [DATASET [MODEL [TRIALS]]]
"""

import sys

import gepa

from gepa_terminus import Harbor, TerminalBenchTask, TerminusAdapter

MODEL = "openai/gpt-5-mini"
SEED = {"instruction_prompt": "You solve tasks in a Linux terminal. Check your work before you finish."}
ENVIRONMENT = "modal"


def harness(dataset: str) -> Harbor:
    return Harbor(
        dataset, environment=ENVIRONMENT, trial_config={"environment": {"override_memory_mb": 4096}}
    )


def main(dataset: str = "terminal-bench/terminal-bench-2-1", model: str = MODEL, budget: str = "100") -> None:
    with TerminusAdapter(n_concurrent=32, harness=harness(dataset), study_dir="studies/cloud") as adapter:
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
