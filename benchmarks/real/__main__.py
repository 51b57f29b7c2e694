"""Wall time on short real trials, both sides in one run: python -m benchmarks.real --may-prune"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.real.side import MODEL, SIZES
from benchmarks.tables import Rows, publish, ratio_and_range
from gepa_terminus import TerminalBenchTask, TerminusAdapter, read_run, split_tasks
from gepa_terminus.demo._run import stand_in_model, starter_harness
from gepa_terminus.demo._starter import HABITS

ROOT = Path(__file__).parents[2]
OPTIMIZATION = "optimization"
REPEATED = "3 batches of 3"
CASES = {"tb": [*SIZES, OPTIMIZATION], "harbor": list(SIZES)}


class Timing(NamedTuple):
    seconds: float
    trials: int
    solved: int
    habits: int


def time_side(harness: str, side: str, case: str) -> Timing:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        split = split_tasks(starter_harness(folder / "tasks", harness), MODEL, shares=(0.34, 0.25, 0.41))
        (folder / "split.json").write_text(json.dumps([[t.task_id for t in part] for part in split[:2]]))
        search = {"PYTHONPATH": f"{folder}{os.pathsep}{ROOT}", "HARBOR_TELEMETRY": "0"}
        search["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        command = [sys.executable, "-m", "benchmarks.real.side", harness, side, case]
        started = time.monotonic()
        ended = subprocess.run(command, cwd=folder, env=os.environ | search, capture_output=True, text=True)
        seconds = time.monotonic() - started
        if ended.returncode:
            sys.exit(f"{side} failed on {case}:\n{ended.stdout[-2000:]}{ended.stderr[-2000:]}")
        trials = read_run(folder / "runs")
        if ungraded := [trial.reason for trial in trials if trial.outcome == "ungraded"]:
            sys.exit(f"{side} had ungraded trials on {case}, so its time means nothing: {ungraded[0]}")
        best = (folder / "best.txt").read_text() if case == OPTIMIZATION else ""
    print(f"{harness}, {case}, {side}: {seconds:.1f} s for {len(trials)} trials", file=sys.stderr)
    solved = sum(trial.outcome == "solved" for trial in trials)
    return Timing(seconds, len(trials), solved, sum(habit.is_mentioned_in(best) for habit in HABITS))


def fill_build_cache(harness: str) -> None:
    """So that neither side pays for building the images' layers."""
    with tempfile.TemporaryDirectory() as name:
        runner = starter_harness(Path(name, "tasks"), harness)
        adapter = TerminusAdapter(instruction_prompt_path=Path(name, "prompt"), harness=runner, runs_dir=name)
        tasks = [TerminalBenchTask(task_id=task_id, model_name=MODEL) for task_id in runner.tasks()]
        adapter.evaluate(tasks, {"instruction_prompt": ""})


def rows_for(harness: str, case: str, repeats: int) -> Rows:
    sides = ["reference", "adapter", *["optimize"] * (case == OPTIMIZATION)]
    rounds = [[time_side(harness, side, case) for side in sides] for _ in range(repeats)]
    theirs, *ours = zip(*rounds, strict=True)
    learnt = "habits" if case == OPTIMIZATION else "solved"
    return [
        {
            "harness": harness,
            "case": f"{case}, {'optimize' if side == 'optimize' else 'gepa.optimize'}"
            if len(ours) > 1
            else case,
            "reference s": f"{median(t.seconds for t in theirs):.1f}",
            "our s": f"{median(t.seconds for t in timings):.1f}",
            "ratio": ratio_and_range([t.seconds for t in theirs], [t.seconds for t in timings]),
            "trials": f"{theirs[0].trials} / {timings[0].trials}",
            "result": f"{getattr(theirs[0], learnt)} / {getattr(timings[0], learnt)} {learnt}",
        }
        for side, timings in zip(sides[1:], ours, strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--may-prune", action="store_true", required=True, help="tb prunes the engine's build cache"
    )
    parser.add_argument("--repeats", type=int, default=3, help=f"of {REPEATED}; other cases run once")
    parser.add_argument("--harness", choices=list(CASES), action="append")
    parser.add_argument("--case", choices=CASES["tb"], action="append")
    args = parser.parse_args()
    rows: Rows = []
    with stand_in_model():
        for harness in args.harness or CASES:
            fill_build_cache(harness)
            for case in CASES[harness]:
                if case in (args.case or [case]):
                    rows += rows_for(harness, case, args.repeats if case == REPEATED else 1)
    publish("real", {"Real harnesses with the scripted model (reference / ours)": rows})


if __name__ == "__main__":
    main()
