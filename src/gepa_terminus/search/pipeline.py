"""Keeps every slot busy with the search's trials and reflections.

Each proposal races the leader on the tasks that best tell them apart. One that pulls ahead leads at once, and
is the parent of the next proposals. The last trials take the leader through the whole validation set.
"""

import logging
import math
from collections.abc import Callable, Collection

import numpy as np

from gepa_terminus.errors import ReflectionError
from gepa_terminus.reflection.proposer import Proposer
from gepa_terminus.rollouts.job import Job
from gepa_terminus.rollouts.pool import Order, Pool
from gepa_terminus.search.budget import Budget, with_retries
from gepa_terminus.search.held_out import HeldOutTest
from gepa_terminus.search.lineage import SEED
from gepa_terminus.search.minibatches import Minibatches
from gepa_terminus.search.race import Races
from gepa_terminus.search.reflections import Reflections
from gepa_terminus.search.standings import Standings
from gepa_terminus.search.tuning import Tuning

logger = logging.getLogger(__name__)

BUDGET_SPENT = "the budget is spent"
NOTHING_TO_LEARN = "the best candidate passes every training task that can be graded"
_TRIALS_PER_PLACE = 40
"""Siblings cannot build on each other, so slots stay idle sooner than spend a budget in a few generations."""
_PLACES_ON_ANY_BUDGET = 3
_VALIDATION = -1
"""The priority of the trials that a winner needs, which may borrow from what is held back for the test."""


class Pipeline:
    def __init__(
        self,
        pool: Pool,
        order: Order,
        standings: Standings,
        proposer: Proposer,
        budget: Budget,
        test: HeldOutTest,
        *,
        tuning: Tuning,
        seed: int,
        save: Callable[[int], None],
    ) -> None:
        """`save` is called with the leader whenever that or the lineage has changed."""
        self.standings, self.evidence, self.lineage = standings, standings.evidence, standings.lineage
        self.budget = budget
        self.stop_reason = ""
        """Set once no more proposals are to be made."""
        self._pool, self._order, self._tuning = pool, order, tuning
        self._test, self._save = test, save
        rng = np.random.default_rng(seed)
        self._races, self._minibatches = Races(standings, tuning, rng), Minibatches(standings, tuning, rng)
        self._reflections = Reflections(self.evidence, self._minibatches, proposer, budget, pool.runtime)
        self._jobs: dict[Job, tuple[int, int]] = {}
        self._for_validation = 0
        self._saved: object = None
        budget.held_back = self._held_back
        budget.kept = lambda job: test.least + (0 if job.priority == _VALIDATION else self._for_validation)

    def _held_back(self, job: Job) -> int:
        return self._test.least if job.priority == _VALIDATION else self._test.wanted + self._for_validation

    @property
    def _left(self) -> float:
        return self.budget.left - self._test.wanted

    @property
    def leader(self) -> int:
        return self.standings.leader(self.budget.left - self._test.least)

    def run_until(self, ready: Callable[[], bool]) -> bool:
        """Work until `ready()`. False if the search ended first."""
        while True:
            self._take_in()
            if ready():
                return True
            self._propose()
            # With no trial of its own to wait for, it queues one even if other callers hold every slot.
            while (self._pool.idle_slots > 0 or not self._jobs) and self._start_next():
                pass
            busy = bool(self._jobs or self._reflections.under_way)
            # Even with nothing to wait for, this raises the order's error if it has one.
            self._pool.wait(self._order, self._has_news if busy else lambda: True)
            if not (busy or self._wind_down()):
                return False

    def _has_news(self) -> bool:
        return bool(self._reflections.answered) or any(job.done for job in self._jobs)

    def _take_in(self) -> None:
        for job in [job for job in self._jobs if job.done]:
            self.standings.note_end(*self._jobs.pop(job), job.tries)
        self.budget.require_known_costs()
        self._reflections.take_in()
        for racer in self.lineage.with_status("racing"):
            self._decide(racer, self._races.verdict(racer, self.leader))
        lineage, leader = self.lineage, self.leader
        now = leader, lineage.with_status("racing"), len(lineage.decided), lineage.reflection_usage
        if self._saved != now:
            self._saved = now
            self._save(leader)
        if breakdown := self._reflections.breakdown:
            self.stop_reason = self.stop_reason or breakdown
            if len(lineage.proposals) == 1:
                raise ReflectionError(f"{breakdown}. Check the reflection model, or try a stronger one.")

    def _decide(self, racer: int, accepted: bool | None) -> None:
        """A dropped racer starts no more trials. Those running are half paid for, and still inform."""
        if accepted is None:
            return
        proposal, (fixed, broke, same) = self.lineage.proposals[racer], self.evidence.changes(racer)
        proposal.status = "accepted" if accepted else "dropped"
        proposal.reason = (
            f"on all the evidence it {'led' if accepted else 'did not lead'}, having fixed {fixed} and "
            f"broken {broke} of {fixed + broke + same} tasks"
        )
        self.lineage.decided.append(racer)
        logger.info("Candidate %d is %s: %s.", racer, proposal.status, proposal.reason)

    def _wind_down(self) -> bool:
        """Nothing is running and nothing could start. Take one step towards the end; False at the end."""
        leader = self.leader
        if racers := self.lineage.with_status("racing"):
            self._decide(racers[0], self._races.verdict(racers[0], leader, out_of_trials=True))
        elif self.stop_reason:
            return False
        elif self._minibatches.failures(leader) or self._minibatches.scouting_task(leader, ()) is not None:
            self.stop_reason = BUDGET_SPENT
        else:
            self.stop_reason = NOTHING_TO_LEARN
        return True

    @property
    def _spare(self) -> float:
        """The trials left once one more reflection is paid, and its candidate and the seed are validated."""
        validation = with_retries(self.standings.validation_size) + len(self.standings.unvalidated(SEED))
        return self.budget.left_after_reflection - self._test.wanted - validation

    @property
    def _can_afford_proposal(self) -> bool:
        return not self.stop_reason and self._spare > self._reflections.under_way

    @property
    def _open_places(self) -> int:
        """How many more proposals should be under way."""
        if not self._can_afford_proposal:
            return 0
        slots, tuning = self._pool.n_concurrent, self._tuning
        # While the seed's validation fills the slots, a racer could only wait, and its parent grow stale.
        several = tuning.several_proposals and len(self.standings.unvalidated(SEED)) <= slots
        budget_allows = max((self.budget.trials + self._left) / _TRIALS_PER_PLACE, _PLACES_ON_ANY_BUDGET)
        width = (
            min(slots / tuning.window, budget_allows, self._spare / tuning.fewest_trials) if several else 1
        )
        return math.ceil(width) - self._reflections.under_way - len(self.lineage.with_status("racing"))

    def _scouting_task(self, leader: int, in_hand: Collection[int]) -> int | None:
        affordable = self._spare - 1 > self._reflections.under_way
        return self._minibatches.scouting_task(leader, in_hand) if affordable else None

    def _propose(self) -> None:
        while self._open_places > 0 and (failures := self._minibatches.failures(leader := self.leader)):
            more_may_come = self._scouts(leader) or self._scouting_task(leader, failures) is not None
            if more_may_come and self._minibatches.shortfall(failures) > 0:
                return
            self._reflections.start(leader, failures)

    def _scouts(self, leader: int) -> int:
        return self.standings.running(leader, self.evidence.train)

    def _start_next(self) -> bool:
        """Start the trial that is most needed, if any is."""
        leader, racers = self.leader, self.lineage.with_status("racing")
        self._for_validation = sum(map(self._validation_needs, {SEED, leader}))
        if self._scout(leader) or self._validate(SEED) or any(self._race(racer, leader) for racer in racers):
            return True
        searching = self._can_afford_proposal or racers or self._reflections.under_way
        return self._fill_idle_slot(leader) if searching else self._validate(leader)

    def _validation_needs(self, candidate: int) -> int:
        return with_retries(len(self.standings.unvalidated(candidate)))

    def _scout(self, leader: int) -> bool:
        """Run a training task, if the proposals to come are short of failures to read."""
        if (places := self._open_places) <= 0:
            return False
        failures = self._minibatches.failures(leader)
        short = self._scouts(leader) < self._minibatches.shortfall(failures) + places - 1
        return short and self._start(leader, self._scouting_task(leader, failures))

    def _validate(self, candidate: int) -> bool:
        return self._start(candidate, self.standings.next_to_validate(candidate), _VALIDATION)

    def _race(self, racer: int, leader: int) -> bool:
        """A racer goes on only while it could still be validated in full."""
        room = self._left - self._validation_needs(racer)
        return room >= 0 and self._start(
            racer, self._races.next_task(racer, leader, validation_only=room < 1)
        )

    def _fill_idle_slot(self, leader: int) -> bool:
        """The leader's validation is needed if it stays ahead, and tests its lead meanwhile."""
        idle = self._tuning.several_proposals and self._pool.idle_slots > self._reflections.under_way
        if not idle or self.standings.running(leader) >= 2 * self._tuning.window:
            return False
        rival = self.lineage.proposals[leader].parent or SEED
        task = self._races.most_telling(leader, rival, self.standings.unvalidated(leader))
        return self._start(leader, task, _VALIDATION)

    def _start(self, candidate: int, task: int | None, priority: int = 0) -> bool:
        if task is None:
            return False
        components = self.lineage.proposals[candidate].candidate
        job = Job(components, self.evidence.tasks[task], priority=priority, fresh=True)
        self._pool.submit(self._order, [[job]])
        if job.done and not job.tries:
            return False  # The budget refused it, or the order has failed.
        self._jobs[job] = candidate, task
        self.standings.note_start(candidate, task)
        return True
