"""A proposal's race against the leader: which task it runs next, and when it has won or lost."""

from collections.abc import Iterable

import numpy as np

from gepa_terminus.search._results import Coverage, Results
from gepa_terminus.search._skill_model import EDIT_SPREAD


class RaceRule:
    """A sequential test of whether a proposal is better than the leader, on few trials.

    The proposal runs the task that it was written for, then the least-run validation task, then whichever
    tasks best tell the two apart. Its lead is the difference of their posterior mean skills, in units of a
    typical edit. After `fewest_trials` it is accepted above `ahead`, and dropped below a bar that rises
    from `behind` to 0. After `most_trials` the sign of its lead decides.

    This is a cheap filter and no significance test: only the held-out test shows a gain. The constants
    were chosen on the replay benchmark.
    """

    fewest_trials = 3
    most_trials = 8
    behind = -0.1
    ahead = 0.2
    window = 2
    """The most trials that one racer has running. Further slots go to further proposals."""
    time_exponent = 0.5
    """A task's information is divided by its seconds to this power, so that short tasks are preferred."""

    def __init__(self, results: Results, coverage: Coverage) -> None:
        self._results, self._coverage = results, coverage
        self._limit = min(self.most_trials, len(results.tasks))

    def next_task(self, racer: int, leader: int, *, validation_only: bool = False) -> int | None:
        """None while the racer should wait for results, or once it has had all its trials."""
        coverage, results = self._coverage, self._results
        running, missing = coverage.running(racer), coverage.unvalidated(racer)
        started = running + self._finished(racer)
        if running >= self.window or started >= self._limit:
            return None
        for target in results.lineage.proposals[racer].shown[:1]:
            if not (started or coverage.started(racer, target)) and coverage.is_open(racer, target):
                return target
        if missing and not any(coverage.started(racer, task) for task in results.val):
            # So easy tasks too get their turn to show a regression.
            return min(missing, key=lambda task: results.runs[task])
        return self.most_informative(racer, leader, missing if validation_only else range(len(results.tasks)))

    def most_informative(self, candidate: int, rival: int, tasks: Iterable[int]) -> int | None:
        coverage, seconds = self._coverage, self._results.seconds
        worth = self._results.model.information(candidate, rival)
        worth /= np.where(seconds, seconds, seconds.mean() or 1) ** self.time_exponent
        usable = (t for t in tasks if coverage.is_open(candidate, t) and not coverage.started(candidate, t))
        return max(usable, key=lambda task: worth[task], default=None)

    def verdict(self, racer: int, leader: int, *, out_of_trials: bool = False) -> bool | None:
        """True to accept the racer, False to drop it, None to race on."""
        results, finished = self._results, self._finished(racer)
        over = out_of_trials or not (
            self._coverage.running(racer) or self.next_task(racer, leader) is not None
        )
        if not over and finished < min(self.fewest_trials, self._limit):
            return None
        progress = 1 if over else min(finished / self._limit, 1)
        behind = self._lead(racer, leader) <= self.behind * (1 - progress)
        if behind and not results.noisy and results.lineage.proposals[racer].parent == leader:
            # With no noise in sight, a task fixed is a task fixed, and a task still unsolved is no loss.
            fixed, broke, _ = results.changes(racer)
            behind = bool(broke or (over and not fixed))
        if behind:
            return False
        if results.val_scores(racer) and (over or self.has_won(racer, leader)):
            return True
        return False if over else None

    def has_won(self, racer: int, leader: int) -> bool:
        return self._finished(racer) >= self._limit or self._lead(racer, leader) >= self.ahead

    def _lead(self, racer: int, leader: int) -> float:
        return (self._results.model.skill(racer) - self._results.model.skill(leader)) / EDIT_SPREAD

    def _finished(self, racer: int) -> int:
        """Its graded trials in its present race."""
        return self._results.n_graded(racer) - (self._results.lineage.proposals[racer].reopened_after or 0)
