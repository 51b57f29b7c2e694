"""Our search against the reference schedule, and what each lever adds: python -m benchmarks.replay"""

import argparse
import sys
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial

import numpy as np

from benchmarks.replay.levers import LEVERS, study
from benchmarks.replay.reference import Figures
from benchmarks.replay.world import EDITS, TRIALS_FILE
from benchmarks.tables import Rows, mean_and_error, publish

BUDGET = 400


def _studies(
    pool: Executor, seeds: int, slots: int, budget: int, strategy: str, lever: str = ""
) -> np.ndarray:
    """Indexed by kind of edit, seed and figure."""
    cases = [(edit, seed) for edit in EDITS for seed in range(seeds)]
    figures = list(pool.map(partial(study, slots, budget, strategy, lever), cases, chunksize=10))
    return np.reshape(figures, (len(EDITS), seeds, -1))


def _row(studies: np.ndarray, reference: np.ndarray) -> dict[str, str]:
    ours, theirs = (Figures(*side.reshape(-1, side.shape[-1]).T) for side in (studies, reference))
    pace, their_pace = (side.proposals / side.hours for side in (ours, theirs))
    low, high = np.percentile(pace / their_pace, [10, 90])
    ratio = (ours.proposals.sum() / ours.hours.sum()) / (theirs.proposals.sum() / theirs.hours.sum())
    return {
        "trials": f"{ours.trials.mean():.0f}",
        "hours": f"{ours.hours.mean():.1f}",
        "slots busy": f"{ours.busy.mean():.0%}",
        "proposals": f"{ours.proposals.mean():.1f}",
        "proposals an hour": f"{ratio:.2f}x ({low:.1f} to {high:.1f})",
        "true gain": mean_and_error(ours.gain, 100),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100, help="for each kind of edit")
    seeds = parser.parse_args().seeds
    if not TRIALS_FILE.exists():
        print(f"Skipped: {TRIALS_FILE} is not there. Set SHARED_DATA to its folder.", file=sys.stderr)
        return
    tables: dict[str, Rows] = {"Simulated: the search": [], "Simulated: true gain by kind of edit": []}
    overall, by_edit = tables.values()
    with ProcessPoolExecutor() as pool:
        for slots in (32, 6):
            sides = {
                "reference": _studies(pool, seeds, slots, BUDGET, ""),
                "ours, strategy gepa": _studies(pool, seeds, slots, BUDGET, "gepa"),
                "ours": _studies(pool, seeds, slots, BUDGET, "race"),
                "ours, half the trials": _studies(pool, seeds, slots, BUDGET // 2, "race"),
            }
            for name, studies in sides.items():
                label = {"slots": slots, "schedule": name}
                overall.append(label | _row(studies, sides["reference"]))
                by_edit.append(
                    label | {e: mean_and_error(studies[i, :, -1], 100) for i, e in enumerate(EDITS)}
                )
        tables["Simulated: without one lever, at 6 slots and half the trials"] = [
            {"without": lever}
            | _row(_studies(pool, seeds, 6, BUDGET // 2, "race", lever), sides["reference"])
            for lever in LEVERS
        ]
    publish("replay", tables)


if __name__ == "__main__":
    main()
