"""How far the verdict can be trusted, in simulation: python -m benchmarks.verdicts"""

import argparse
import itertools
import logging
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from scipy import special
from scipy.optimize import brentq

from benchmarks.replay.world import SEED_PROMPT, TRIALS_FILE, nothing, reported_world
from benchmarks.tables import Rows, publish
from benchmarks.verdict_worlds import EDITED, MODEL, TwoSides, adapter_on
from gepa_terminus import Comparison, Trial, compare, confirm, optimize
from gepa_terminus._events import Events
from gepa_terminus.evaluation._adaptive import AdaptiveTest
from gepa_terminus.evaluation._paired_test import PairedTest
from gepa_terminus.scheduler._budget import Budget
from gepa_terminus.study._store import Purpose
from gepa_terminus.task import PROMPT

DOLLARS = 144
TOP_UPS = 10

type Figures = dict[str, float]


def one_comparison(
    number: int, n_tasks: int = 36, gain: float = 0, kind: str = "even", cost: float = 1, **options: Any
) -> Figures:
    world = TwoSides(number, n_tasks, gain, kind, cost)
    with adapter_on(world, study=False) as adapter:
        found = compare(adapter, world.judged, SEED_PROMPT, EDITED, progress=False, **options)
    return {
        "improved": found.verdict == "improved",
        "worse": found.verdict == "worse",
        "covered": found.interval[0] <= gain / 100 <= found.interval[1],
        "saving shown": bool(found.cost and found.cost.verdict == "improved"),
        "dollars": adapter.usage.cost or 0,
    }


def drawn_tasks(number: int, n_tasks: int, attempts: int, gain: float) -> Figures:
    """The fixed design, on tasks drawn from a population whose solve rate rises by exactly `gain` points."""
    world = reported_world(nothing, number)
    before = world.rates(SEED_PROMPT)
    odds = special.logit(before)
    shift = brentq(lambda x: special.expit(odds + x).mean() - before.mean() - gain / 100, -1, 20)
    drawn = world.luck.integers(len(before), size=n_tasks)
    found = Comparison.of(
        *(
            [
                Trial(task_id=str(place), outcome="solved" if world.luck.random() < rates[task] else "failed")
                for place, task in enumerate(drawn)
                for _ in range(attempts)
            ]
            for rates in (before, special.expit(odds + shift))
        )
    )
    return {
        "improved": found.verdict == "improved",
        "covered": found.interval[0] <= gain / 100 <= found.interval[1],
    }


def topped_up(number: int, kind: str = "even", *, new_winners: bool = False) -> Figures:
    """An adaptive test of equal sides on 12 tasks, whose user adds to it ten times, or until "improved".

    The trials and the looks stay in memory, for speed. With `new_winners`, every second call starts afresh.
    """
    world = TwoSides(number, 12, 0, kind)
    families, sides = (
        {task.task_id: task.task_id for task in world.judged},
        ({PROMPT: SEED_PROMPT}, {PROMPT: EDITED}),
    )
    with adapter_on(world, study=False) as adapter:
        test = PairedTest(adapter.pool, world.judged, sides, Purpose.HELD_OUT, families)
        for call in range(TOP_UPS + 1):
            if afresh := not call or (new_winners and call % 2 == 0):
                test.pair, test.stored = str(call), lambda: ([], [])
            budget = Budget((32 if call else 48) if afresh else 16, None, world, [MODEL], adapter.pool.prices)
            spending = AdaptiveTest(test, budget)
            if improved := spending.run(Events()).verdict == "improved":
                break
            test.stored = lambda trials=spending.trials: trials
    return {"improved": improved, "dollars": adapter.usage.cost or 0}


def more_attempts(number: int) -> Figures:
    """The same for the fixed design, in a study. Each call adds an attempt."""
    world = TwoSides(number, 12)
    with adapter_on(world, study=True) as adapter:
        call = partial(compare, adapter, world.judged, SEED_PROMPT, EDITED, progress=False)
        improved = any(call(n_attempts=1 + more).verdict == "improved" for more in range(TOP_UPS + 1))
    return {"improved": improved, "dollars": adapter.usage.cost or 0}


def whole_study(number: int) -> Figures:
    """A search whose edits do nothing. Ten times, its user raises the budget or confirms, by turns."""
    world, revisions = TwoSides(number, 12), itertools.count(1)
    sets = world.all_tasks[12:18], world.all_tasks[18:22], world.judged
    with adapter_on(world, study=True) as adapter:
        search = partial(optimize, SEED_PROMPT, *sets, adapter=adapter, seed=number, progress=False)
        search = partial(search, reflection_lm=lambda _: f"{SEED_PROMPT} Revision {next(revisions)}.")
        result = search(max_metric_calls=80)
        for call in range(TOP_UPS):
            if result.comparison.verdict == "improved":
                break
            if call % 2:
                result = search(max_metric_calls=result.n_trials + 50)
            else:
                result = confirm(adapter, max_metric_calls=24, progress=False)
    return {"improved": result.comparison.verdict == "improved", "dollars": adapter.usage.cost or 0}


def advised(number: int) -> Figures:
    """A true gain of 0 to 8 points, whose user adds what an inconclusive verdict says would settle it."""
    world = TwoSides(number, 36, number // 5 % 9)
    with adapter_on(world, study=True) as adapter:
        call = partial(compare, adapter, world.judged, SEED_PROMPT, EDITED, progress=False)
        if not (more := call(max_cost=DOLLARS).cost_to_settle):
            return {"settled": np.nan, "dollars": np.nan}
        return {"settled": call(max_cost=DOLLARS + more).verdict != "inconclusive", "dollars": more}


def _cases() -> dict[str, dict[str, Callable[[int], Figures]]]:
    adaptive = partial(one_comparison, max_cost=DOLLARS)
    fixed = partial(one_comparison, n_attempts=2)
    kinds = ("mixed", "cheap", "lopsided", "outage")
    return {
        "power": {f"+{gain}": partial(adaptive, gain=gain) for gain in (0, 5, 10)}
        | {f"+{gain}, 2 attempts": partial(fixed, gain=gain) for gain in (0, 5, 10)}
        | {f"+{gain}, 24 tasks": partial(adaptive, gain=gain, n_tasks=24) for gain in (5, 10)}
        | {"+20, $720": partial(one_comparison, gain=20, max_cost=5 * DOLLARS)},
        "traps": {kind: partial(adaptive, kind=kind) for kind in kinds},
        "top-ups": {
            "one winner": topped_up,
            "one winner, lopsided": partial(topped_up, kind="lopsided"),
            "six winners": partial(topped_up, new_winners=True),
            "n_attempts": more_attempts,
            "optimize and confirm": whole_study,
        },
        "savings": {
            f"cost {cost - 1:+.0%}, {gain:+} points": partial(adaptive, gain=gain, cost=cost, goal="cost")
            for cost, gain in ((1, 0), (0.7, 0), (0.7, -5))
        },
        "fixed": {
            f"{n_tasks} tasks, {attempts} attempts, +{gain}": partial(
                drawn_tasks, n_tasks=n_tasks, attempts=attempts, gain=gain
            )
            for n_tasks, attempts in ((24, 1), (24, 3), (24, 5), (40, 3), (74, 3))
            for gain in (0, 5, 10, 20)
        },
        "advice": {"0 to +8": advised},
    }


def _quiet() -> None:
    logging.disable(logging.WARNING)


def main() -> None:
    tables = _cases()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", choices=tables, help="Left out, all of them.")
    parser.add_argument("--studies", type=int, default=1000)
    parser.add_argument("--processes", type=int)
    given = parser.parse_args()
    if not TRIALS_FILE.exists():
        print(f"Skipped: {TRIALS_FILE} is not there. Set SHARED_DATA to its folder.", file=sys.stderr)
        return
    found: dict[str, Rows] = {}
    with ProcessPoolExecutor(given.processes, initializer=_quiet) as pool:
        for table in given.tables or tables:
            for case, study in tables[table].items():
                results = list(pool.map(study, range(given.studies), chunksize=10))
                means = {name: np.nanmean([result[name] for result in results]) for name in results[0]}
                shown = {
                    name: f"{mean:.0f}" if name == "dollars" else f"{mean:.1%}"
                    for name, mean in means.items()
                }
                found.setdefault(f"Simulated: {table}", []).append(
                    {"case": case, "studies": given.studies} | shown
                )
                print(table, case, shown, file=sys.stderr, flush=True)
    publish("verdicts", found)


if __name__ == "__main__":
    main()
