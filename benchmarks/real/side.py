"""One side of one case, as the whole script of a user, so that its start-up is timed too."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any
from unittest import mock

import gepa

MODEL = "openai/stand-in"
SEED = {"instruction_prompt": "You are a careful terminal assistant."}
SLOTS = 6
BUDGET = 36
SIZES = {"1 task": [1], "3 tasks": [3], "3 batches of 3": [3, 3, 3], "24 tasks": [24]}


def reference_adapter() -> Any:
    """gepa's own adapter, with only its command-line flags and the `tb` program repaired."""
    from gepa.adapters.terminal_bench_adapter import terminal_bench_adapter as module

    def run(command: list[str], **options: Any) -> Any:
        repaired = ["--model" if word == "--model-name" else word for word in command[6:]]
        return subprocess.run(
            ["gepa-terminus", *command[:2], "--dataset-path", "tasks", *repaired], **options
        )

    module.subprocess = mock.Mock(run=run, CalledProcessError=subprocess.CalledProcessError)
    Path("prompt-templates").mkdir()
    shutil.copy(Path(__file__).with_name("reference_agent.py"), "train_terminus.py")
    return module.TerminusAdapter(SLOTS), module.TerminalBenchTask


def our_adapter(harness: str) -> Any:
    import gepa_terminus as ours

    runner = ours.Harbor("tasks") if harness == "harbor" else ours.TerminalBench("tasks")
    return ours.TerminusAdapter(SLOTS, harness=runner), ours.TerminalBenchTask


def harbor_run(task_ids: list[str]) -> None:
    """`harbor run` on its defaults. Its Terminus 2 keeps its own advice, which warns of none of the traps."""
    command = ["harbor", "run", "--path", "tasks", "--agent", "terminus-2", "--model", MODEL, "--yes"]
    command += ["--n-concurrent", str(SLOTS), "--jobs-dir", "runs"]
    subprocess.run(command + [word for t in task_ids for word in ("--include-task-name", t)], check=True)


def main(harness: str, side: str, case: str) -> None:
    task_ids = sorted(path.name for path in Path("tasks").iterdir())
    batches, rest = [], task_ids
    for size in SIZES.get(case, []):
        batches, rest = [*batches, rest[:size]], rest[size:]
    if (harness, side) == ("harbor", "reference"):
        for batch in batches:
            harbor_run(batch)
        return
    adapter, task_class = reference_adapter() if side == "reference" else our_adapter(harness)
    tasks = {task_id: task_class(task_id=task_id, model_name=MODEL) for task_id in task_ids}
    for batch in batches:
        adapter.evaluate([tasks[task_id] for task_id in batch], SEED)
    if not batches:
        train, val = ([tasks[t] for t in part] for part in json.loads(Path("split.json").read_text()))
        options = {"adapter": adapter, "reflection_lm": MODEL, "max_metric_calls": BUDGET}
        if side == "optimize":
            from gepa_terminus import optimize

            result = optimize(SEED, train, val, **options, progress=False)
        else:
            result = gepa.optimize(SEED, train, val, **options, skip_perfect_score=side != "reference")
        Path("best.txt").write_text(result.best_candidate["instruction_prompt"])


if __name__ == "__main__":
    main(*sys.argv[1:])
