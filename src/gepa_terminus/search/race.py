"""A proposal's race against the leader: which task it runs next, and when it has won or lost."""

import numpy as np

from gepa_terminus.search.evidence import EDIT_SPREAD
from gepa_terminus.search.standings import Standings
from gepa_terminus.search.tuning import Tuning


class Races:
    def __init__(self, standings: Standings, tuning: Tuning, rng: np.random.Generator) -> None:
        self._standings, self._evidence, self._tuning, self._rng = standings, standings.evidence, tuning, rng
        self._most_trials = min(tuning.most_trials, len(self._evidence.tasks))

    def next_task(self, racer: int, leader: int, *, validation_only: bool = False) -> int | None:
        """None while the racer should wait for results, or once it has had all its trials."""
        standings, evidence = self._standings, self._evidence
        if not self._tuning.early_lead and self._has_won(racer, leader):
            return standings.next_to_validate(racer)
        running, missing = standings.running(racer), standings.unvalidated(racer)
        started = running + standings.finished(racer)
        if running >= self._tuning.window or started >= self._most_trials:
            return None
        target = evidence.lineage.proposals[racer].shown[0]
        if not (started or standings.started(racer, target)) and standings.is_open(racer, target):
            return target  # Did the edit fix the failure that it was written for?
        if missing and not any(standings.started(racer, task) for task in evidence.val):
            # The task that has been run least, so that easy ones too get their turn to show a regression.
            return min(missing, key=lambda task: evidence.runs[task])
        return self.most_telling(racer, leader, missing if validation_only else range(len(evidence.tasks)))

    def most_telling(self, candidate: int, rival: int, tasks: list[int] | range) -> int | None:
        evidence, started = self._evidence, self._standings.started
        informed = self._tuning.informative_tasks
        worth = (
            evidence.belief.information(candidate, rival)
            if informed
            else self._rng.random(len(evidence.tasks))
        )
        unseen_seconds = evidence.seconds.mean() or 1
        worth /= np.where(evidence.seconds, evidence.seconds, unseen_seconds) ** self._tuning.haste
        usable = (t for t in tasks if self._standings.is_open(candidate, t) and not started(candidate, t))
        return max(usable, key=lambda task: worth[task], default=None)

    def verdict(self, racer: int, leader: int, *, out_of_trials: bool = False) -> bool | None:
        """True to accept the racer, False to drop it, None to race on."""
        standings, tuning = self._standings, self._tuning
        over = out_of_trials or not (standings.running(racer) or self.next_task(racer, leader) is not None)
        if not over and standings.finished(racer) < min(tuning.fewest_trials, self._most_trials):
            return None
        progress = 1 if over else min(standings.finished(racer) / self._most_trials, 1)
        behind = self._lead(racer, leader) <= tuning.behind * (1 - progress)
        if behind and not self._evidence.noisy and self._evidence.lineage.proposals[racer].parent == leader:
            # With no noise in sight, a task fixed is a task fixed, and a task still unsolved is no loss.
            fixed, broke, _ = self._evidence.changes(racer)
            behind = bool(broke or (over and not fixed))
        if behind:
            return False
        ready = self._evidence.val_scores(racer) and (tuning.early_lead or standings.is_validated(racer))
        if ready and (over or self._has_won(racer, leader)):
            return True
        return False if over else None

    def _lead(self, racer: int, leader: int) -> float:
        return (self._evidence.belief.skill(racer) - self._evidence.belief.skill(leader)) / EDIT_SPREAD

    def _has_won(self, racer: int, leader: int) -> bool:
        return (
            self._standings.finished(racer) >= self._most_trials
            or self._lead(racer, leader) >= self._tuning.ahead
        )
