"""What one earlier run of the dataset saves a search: python -m benchmarks.replay.prior_runs"""

import argparse
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.replay.simulation import MODEL, simulate, simulated_adapter
from benchmarks.replay.world import EDITS, SEED_PROMPT, TUNING_MODELS, World, reported_world
from benchmarks.tables import mean_and_error, publish
from gepa_terminus import TerminalBenchTask, evaluate
from gepa_terminus.task import PROMPT

SLOTS = 6


def gain(tuning: bool, budget: int, earlier: str, case: tuple[str, int]) -> float:
    """The earlier run is one trial of each task. That of "another prompt" is of one as good as the seed."""
    edit, number = EDITS[case[0]], case[1]
    model = TUNING_MODELS[number % len(TUNING_MODELS)]
    world = World(model, edit, number) if tuning else reported_world(edit, number)
    with tempfile.TemporaryDirectory() as folder:
        options = {"prior_runs": [Path(folder, "earlier")]} if earlier != "none" else {}
        if options:
            with simulated_adapter(world, SLOTS, Path(folder, "earlier"))[0] as adapter:
                tasks = [TerminalBenchTask(task_id=name, model_name=MODEL) for name in world.task_ids]
                evaluate(
                    adapter, tasks, SEED_PROMPT if earlier == "the seed" else "Take care.", progress=False
                )
        study_dir = Path(folder, "study") if earlier == "the seed" else None
        result, _ = simulate(world, SLOTS, budget, study_dir=study_dir, **options)
    return world.true_gain(result.best_candidate[PROMPT], world.test)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100, help="for each kind of edit")
    parser.add_argument("--tuning", action="store_true", help="use the worlds that the search is tuned on")
    given = parser.parse_args()
    cases, rows = [(edit, seed) for edit in EDITS for seed in range(given.seeds)], []
    with ProcessPoolExecutor() as pool:
        for budget, earlier in ((200, "none"), (150, "the seed"), (150, "another prompt")):
            gains = list(pool.map(partial(gain, given.tuning, budget, earlier), cases, chunksize=10))
            rows.append(
                {"trials": budget, "earlier run": earlier, "true gain": mean_and_error(np.array(gains), 100)}
            )
    publish("prior-runs", {"Simulated: a search with an earlier run, at $0.50 a trial": rows})


if __name__ == "__main__":
    main()
