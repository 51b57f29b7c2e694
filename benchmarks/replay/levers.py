"""The search with one of its levers switched off. The product has no such switches, so these patch it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.replay.reference import Figures, run_reference
from benchmarks.replay.simulation import run_ours
from benchmarks.replay.world import EDITS, reported_world
from gepa_terminus.search import _minibatches, _race_strategy
from gepa_terminus.search._minibatches import MINIBATCH, Minibatches
from gepa_terminus.search._race_strategy import Race
from gepa_terminus.search._racing import RaceRule
from gepa_terminus.search._skill_model import SkillModel


class ValidatedFirst(RaceRule):
    """A racer that has won must run the whole validation set before it leads."""

    def next_task(self, racer: int, leader: int, **options: Any) -> int | None:
        if self.has_won(racer, leader):
            return next(iter(self._coverage.unvalidated(racer)), None)
        return super().next_task(racer, leader, **options)

    def verdict(self, racer: int, leader: int, *, out_of_trials: bool = False) -> bool | None:
        won = super().verdict(racer, leader, out_of_trials=out_of_trials)
        return won if not won or self._coverage.is_validated(racer) else False if out_of_trials else None


def _at_random(model: SkillModel, candidate: int, rival: int) -> np.ndarray:
    chances = model.chances(candidate)
    return np.random.default_rng([candidate, abs(hash(chances.sum()))]).random(len(chances))


LEVERS = {
    "several proposals, and idle slots filled": [
        (Race, {"_most_racers": lambda _: 1, "_fill_idle_slot": lambda *_: False})
    ],
    "reuse of the parent's failures": [
        (_minibatches, {"_USES_OF_A_FAILURE": 1, "_GENERATIONS": 0}),
        (Minibatches, {"n_lacking": lambda self, had: MINIBATCH - sum(not self._had_turn(t) for t in had)}),
    ],
    "racing": [(RaceRule, {"fewest_trials": 30, "most_trials": 30})],
    "leading before full validation": [(_race_strategy, {"RaceRule": ValidatedFirst})],
    "informative tasks": [(SkillModel, {"information": _at_random})],
    "preference for short tasks": [(RaceRule, {"time_exponent": 0})],
}


@contextmanager
def without(lever: str) -> Iterator[None]:
    with ExitStack() as stack:
        for owner, changes in LEVERS[lever] if lever else ():
            stack.enter_context(mock.patch.multiple(owner, **changes))
        yield


def study(slots: int, budget: int, strategy: str, lever: str, case: tuple[str, int]) -> Figures:
    """One simulated study, of the reference if there is no `strategy`."""
    world = reported_world(EDITS[case[0]], case[1])
    with without(lever):
        return run_ours(world, slots, budget, strategy) if strategy else run_reference(world, slots, budget)
