"""The default strategy: proposals race the leader, and one that pulls ahead leads at once."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from gepa_terminus.search._decisions import loss_by_skill, race_decision
from gepa_terminus.search._gepa_reporter import REPORTING_OPTIONS, reporting
from gepa_terminus.search._minibatches import MINIBATCH, Minibatches
from gepa_terminus.search._racing import RaceRule
from gepa_terminus.search._search import BUDGET_SPENT, NOTHING_TO_LEARN, Search, Strategy
from gepa_terminus.study._checkpoint import SEED

_TRIALS_PER_RACER = 40
"""At most one concurrent proposal for so many trials of budget. Concurrent proposals share a parent, so
more of them mean fewer generations."""
_RACERS_ON_ANY_BUDGET = 3


class Race:
    """A search that keeps every slot busy with racing trials, training trials and validation."""

    def __init__(self, search: Search, seed: int) -> None:
        self._search, self._lineage = search, search.lineage
        self._coverage, self._reflections = search.coverage, search.reflections
        self._rule = RaceRule(search.results, search.coverage)
        self._minibatches = Minibatches(search.results, search.coverage, np.random.default_rng(seed))

    def run(self) -> None:
        search = self._search
        while True:
            self._minibatches.note_rejections(search.record())
            self._judge_racers()
            self._reflect_on(self._choose_parent())
            # With no trial of its own to wait for, it queues one even if other callers hold every slot.
            while (search.pool.idle_slots > 0 or not search.has_trials) and self._start_next_trial():
                pass
            if not (search.wait() or self._wind_down()):
                break
        search.set_leader(self._best(affordable=0))
        search.explain_winner(loss_by_skill)

    def _choose_parent(self) -> int:
        """The leader: the best candidate whose validation the budget can still finish."""
        return self._search.set_leader(self._best(self._search.budget.left - self._search.test.least))

    def _best(self, affordable: float) -> int:
        """With no trial to spend, this is the winner. So a partly validated one can lead, but not win."""
        ranked = sorted(
            self._lineage.with_status("accepted"), key=lambda c: -self._search.results.model.skill(c)
        )
        return next(
            c for c in ranked if c == SEED or len(self._coverage.unvalidated(c)) <= max(affordable, 0)
        )

    def _judge_racers(self) -> None:
        """A new leader changes the others' races, so they are judged again after each decision."""
        while any([self._judge(racer) for racer in self._lineage.with_status("racing")]):  # noqa: C419
            pass

    def _judge(self, racer: int, *, out_of_trials: bool = False) -> bool:
        leader = self._choose_parent()
        won = self._rule.verdict(racer, leader, out_of_trials=out_of_trials)
        if won is not None:
            self._search.decide(racer, race_decision(self._search.results, racer, leader, won))
        return won is not None

    def _wind_down(self) -> bool:
        """Take one step towards the end, now that nothing is running or can start. False at the end."""
        if racers := self._lineage.with_status("racing"):
            return self._judge(racers[0], out_of_trials=True)
        if self._search.stop_reason:
            return False
        leader, minibatches = self._choose_parent(), self._minibatches
        more = minibatches.failures(leader) or minibatches.task_to_try(leader, ()) is not None
        self._search.stop(BUDGET_SPENT if more else NOTHING_TO_LEARN)
        return True

    def _reflect_on(self, parent: int) -> None:
        while self._proposals_wanted() > 0 and (failures := self._minibatches.failures(parent)):
            more_may_come = self._training(parent) or self._task_to_try(parent, failures) is not None
            if more_may_come and self._minibatches.n_lacking(failures) > 0:
                return
            alike, pattern = self._minibatches.take(parent, failures)
            self._reflections.start(parent, alike, pattern=pattern)
            parent = self._choose_parent()

    def _can_afford_proposal(self) -> bool:
        return not self._search.stop_reason and self._search.spare > self._reflections.under_way

    def _proposals_wanted(self) -> int:
        """How many more should be under way."""
        racers = self._lineage.with_status("racing")
        if not self._can_afford_proposal() or any(
            self._lineage.proposals[it].is_alternative for it in racers
        ):
            return 0
        return self._most_racers() - self._reflections.under_way - len(racers)

    def _most_racers(self) -> int:
        search, slots = self._search, self._search.pool.n_concurrent
        if len(self._coverage.unvalidated(SEED)) > slots:
            return (
                1  # The seed's validation fills the slots, so a racer would wait, and its parent grow stale.
            )
        by_budget = max((search.budget.trials + search.left) / _TRIALS_PER_RACER, _RACERS_ON_ANY_BUDGET)
        return math.ceil(min(slots / self._rule.window, by_budget, search.spare / self._rule.fewest_trials))

    def _training(self, candidate: int) -> int:
        return self._coverage.running(candidate, self._search.results.train)

    def _task_to_try(self, leader: int, in_hand: Collection[int]) -> int | None:
        affordable = self._search.spare - 1 > self._reflections.under_way
        return self._minibatches.task_to_try(leader, in_hand) if affordable else None

    def _start_next_trial(self) -> bool:
        """Start the trial that is most needed, if any is."""
        leader, racers = self._choose_parent(), self._lineage.with_status("racing")
        if self._find_failure(leader) or self._validate(SEED) or any(self._race(it, leader) for it in racers):
            return True
        searching = self._can_afford_proposal() or racers or self._reflections.under_way
        return self._fill_idle_slot(leader) if searching else self._validate(leader)

    def _find_failure(self, leader: int) -> bool:
        """Run a training task, if the proposals to come are short of failures to read."""
        if (wanted := self._proposals_wanted()) <= 0:
            return False
        failures = self._minibatches.failures(leader)
        short = self._training(leader) < self._minibatches.n_lacking(failures) + wanted - 1
        return short and self._search.start_trial(leader, self._task_to_try(leader, failures))

    def _validate(self, candidate: int) -> bool:
        """The longest task first, so that the last to end is a short one."""
        seconds = self._search.results.seconds
        task = max(self._coverage.unvalidated(candidate), key=lambda task: seconds[task], default=None)
        return self._search.start_trial(candidate, task, validation=True)

    def _race(self, racer: int, leader: int) -> bool:
        """A racer goes on only while it could still be validated in full."""
        room = self._search.left - self._search.validation_needs(racer)
        task = self._rule.next_task(racer, leader, validation_only=room < 1) if room >= 0 else None
        return self._search.start_trial(racer, task)

    def _fill_idle_slot(self, leader: int) -> bool:
        """The leader's validation is needed if it stays ahead, and tests its lead meanwhile."""
        idle = self._search.pool.idle_slots > self._reflections.under_way
        if not idle or self._coverage.running(leader) >= 2 * self._rule.window:
            return False
        rival = self._lineage.proposals[leader].parent or SEED
        task = self._rule.most_informative(leader, rival, self._coverage.unvalidated(leader))
        return self._search.start_trial(leader, task, validation=True)


def _run(search: Search, seed: int, options: Mapping[str, Any]) -> None:
    with reporting(search, options):
        Race(search, seed).run()


RACE = Strategy(_run, REPORTING_OPTIONS, training_trials=MINIBATCH + 1, trials_per_proposal=7)
