"""How far the verdict can be trusted, in simulation: python -m benchmarks.verdicts"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from scipy import optimize, special

from benchmarks.replay.simulation import simulate
from benchmarks.replay.world import EDITS, SEED_PROMPT, TRIALS_FILE, nothing, reported_world
from benchmarks.tables import Rows, publish
from gepa_terminus import Comparison, Trial
from gepa_terminus.task import PROMPT

BUDGET = 400
SAMPLES = [(24, 1), (24, 3), (24, 5), (40, 3), (74, 3)]
GAINS = [0, 5, 10, 20]


def whole_study(case: tuple[str, int]) -> tuple[bool, bool, bool]:
    """Whether it said "improved", whether it ran a test, and whether the interval holds the true gain."""
    world = reported_world(EDITS.get(case[0], nothing), case[1])
    result, _ = simulate(world, 6, BUDGET, test=True)
    winner, (low, high) = result.best_candidate[PROMPT], result.comparison.interval
    covered = low <= world.true_gain(winner, world.test) <= high
    return result.comparison.verdict == "improved", winner != SEED_PROMPT, covered


def one_comparison(case: tuple[int, int, int, int]) -> tuple[bool, bool]:
    """Tasks are drawn from a population whose solve rate the candidate raises by exactly `gain` points."""
    n_tasks, attempts, gain, seed = case
    world = reported_world(nothing, seed)
    before = world.rates(SEED_PROMPT)
    odds = special.logit(before)
    shift = optimize.brentq(lambda x: special.expit(odds + x).mean() - before.mean() - gain / 100, -1, 20)
    drawn = world.luck.integers(len(before), size=n_tasks)
    comparison = Comparison.of(
        *(
            [
                Trial(task_id=str(place), outcome="solved" if world.luck.random() < rates[task] else "failed")
                for place, task in enumerate(drawn)
                for _ in range(attempts)
            ]
            for rates in (before, special.expit(odds + shift))
        )
    )
    low, high = comparison.interval
    return comparison.verdict == "improved", low <= gain / 100 <= high


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=1000)
    count = parser.parse_args().studies
    if not TRIALS_FILE.exists():
        print(f"Skipped: {TRIALS_FILE} is not there. Set SHARED_DATA to its folder.", file=sys.stderr)
        return
    studies: Rows = []
    power: Rows = []
    with ProcessPoolExecutor() as pool:
        for label, edits in (("do nothing", ["nothing"]), ("have effects", list(EDITS))):
            cases = [(edits[seed % len(edits)], seed // len(edits)) for seed in range(count)]
            improved, tested, covered = np.array(list(pool.map(whole_study, cases, chunksize=10))).T
            shares = {"improved": improved.mean(), "tested": tested.mean(), "covered": covered[tested].mean()}
            studies.append({"edits": label, "studies": count} | {k: f"{v:.1%}" for k, v in shares.items()})
        for n_tasks, attempts in SAMPLES:
            cases = [(n_tasks, attempts, gain, seed) for gain in GAINS for seed in range(count)]
            shares = np.reshape(
                list(pool.map(one_comparison, cases, chunksize=50)), (len(GAINS), count, 2)
            ).mean(1)
            found = {f"+{gain}": f"{share:.1%}" for gain, share in zip(GAINS, shares[:, 0], strict=True)}
            power.append(
                {
                    "tasks": n_tasks,
                    "attempts": attempts,
                    **found,
                    "least coverage": f"{shares[:, 1].min():.1%}",
                }
            )
    publish("verdicts", {"Simulated: whole studies": studies, 'Simulated: "improved", by true gain': power})


if __name__ == "__main__":
    main()
