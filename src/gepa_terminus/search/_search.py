"""The state of one search, and the steps that every strategy is made of."""

import logging
from collections.abc import Callable, Mapping
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

from gepa_terminus._events import Decided, Events, SeedValidated, StandingsChanged
from gepa_terminus.errors import HarnessError, ReflectionError
from gepa_terminus.evaluation._held_out import HeldOutTest
from gepa_terminus.progress._progress import name_of
from gepa_terminus.reflection._proposer import Proposer
from gepa_terminus.scheduler._budget import Budget, with_retries
from gepa_terminus.scheduler._job import Job, Reserve
from gepa_terminus.scheduler._pool import JobGroup, Pool
from gepa_terminus.search._reflections import Reflections, Rejection
from gepa_terminus.search._results import Coverage, Results
from gepa_terminus.study._checkpoint import SEED, Decision

logger = logging.getLogger(__name__)

BUDGET_SPENT = "the budget is spent"
NOTHING_TO_LEARN = "the best candidate passes every training task that can be graded"
STOPPED = "a stop callback asked for it"


class Strategy(NamedTuple):
    """A way to search. Add one to `STRATEGIES` in `_optimization.py`."""

    run: Callable[[Search, int, Mapping[str, Any]], None]
    """Takes the search, a random seed and the options. It leaves the winner as the search's leader."""
    options: tuple[str, ...]
    """The names of the options of `gepa.optimize` that it takes."""
    training_trials: int
    """The fewest, beside validation, that one proposal needs for each attempt."""
    trials_per_proposal: int
    """The mean in the replay benchmark, for the plan."""
    can_add_files: bool = True


class Search:
    """What a strategy works with. Its methods emit the events, so a strategy never does."""

    def __init__(
        self,
        pool: Pool,
        group: JobGroup,
        budget: Budget,
        test: HeldOutTest,
        results: Results,
        coverage: Coverage,
        proposer: Proposer,
    ) -> None:
        self.pool, self.budget = pool, budget
        self.results, self.coverage = results, coverage
        self.lineage, self.test = results.lineage, test
        self.events: Events = group.events
        self.reflections = Reflections(results, proposer, budget, pool, self.events)
        self.leader = SEED
        self.stop_reason = ""
        """Set once no more proposals are to be made."""
        self._group = group
        self._jobs: dict[Job, tuple[int, int]] = {}
        self._for_validation = 0
        self._seed_validated = False
        self._announced: object = None

    @property
    def left(self) -> float:
        """The trials that the search may still start, beside the test's."""
        return self.budget.left - self.test.wanted

    @property
    def spare(self) -> float:
        """The trials left once one more reflection is paid, and its candidate and the seed are validated."""
        validation = with_retries(self.coverage.validation_size) + len(self.coverage.unvalidated(SEED))
        return self.budget.left_after_reflection - self.test.wanted - validation

    @property
    def has_trials(self) -> bool:
        return bool(self._jobs)

    def validation_needs(self, candidate: int) -> int:
        return with_retries(len(self.coverage.unvalidated(candidate)))

    def start_trial(self, candidate: int, task: int | None, *, validation: bool = False) -> bool:
        """Queue a trial. False if there is no task, or if the budget refuses it.

        One that a winner needs for its `validation` goes first, and may borrow from the test's share.
        """
        if task is None:
            return False
        self._for_validation = sum(map(self.validation_needs, {SEED, self.leader}))
        job = Job(
            self.lineage.proposals[candidate].candidate,
            self.results.tasks[task],
            label=name_of(candidate),
            priority=-validation,
            fresh=True,
            reserve=partial(self._reserve, validation),
        )
        self.pool.submit(self._group, [[job]])
        if job.done and not job.tries:
            return False
        self._jobs[job] = candidate, task
        self.coverage.note_start(candidate, task)
        return True

    def _reserve(self, validation: bool) -> Reserve:
        if validation:
            return Reserve(self.test.least, self.test.least)
        return Reserve(self.test.wanted + self._for_validation, self.test.least + self._for_validation)

    def wait(self) -> bool:
        """Block until a trial or a reflection has ended. False, at once, if none is under way."""
        busy = bool(self._jobs or self.reflections.under_way)
        # Even with nothing to wait for, this raises the group's error if it has one.
        self.pool.wait(self._group, lambda: not busy or self._has_news())
        return busy

    def _has_news(self) -> bool:
        return self.reflections.any_replied or any(job.done for job in self._jobs)

    def record(self) -> list[Rejection]:
        """Take in the trials and reflections that have ended, and give the reflections that were no use."""
        for job in [job for job in self._jobs if job.done]:
            self.coverage.note_end(*self._jobs.pop(job), job.tries)
        self.budget.require_known_costs()
        if not self._seed_validated and self.coverage.is_validated(SEED):
            if not self.results.val_scores(SEED):
                raise HarnessError("No validation task could be graded. The warnings above say why for each.")
            self._seed_validated = True
            self.events.emit(SeedValidated())
        rejections = self.reflections.collect()
        if breakdown := self.reflections.breakdown:
            self.stop(breakdown)
            if len(self.lineage.proposals) == 1:
                raise ReflectionError(f"{breakdown}. Check the reflection model, or try a stronger one.")
        return rejections

    def decide(self, number: int, decision: Decision) -> None:
        """Accept a proposal or drop it. Its running trials are half paid for, and go on to inform."""
        self.lineage.decide(number, decision, self.budget.trials)
        proposal = self.lineage.proposals[number]
        logger.info("Candidate %d is %s: %s.", number, proposal.status, proposal.reason)
        self.events.emit(Decided(number, decision.won, proposal.reason))

    def explain_winner(self, loss: Callable[[Results, int, int], Decision]) -> None:
        """Store why each other accepted candidate lost to the leader, now that the search is over."""
        for number in self.lineage.accepted():
            decision = None if number == self.leader else loss(self.results, number, self.leader)
            self.lineage.proposals[number].against_winner = decision

    def set_leader(self, leader: int) -> int:
        """Name the best candidate so far, and announce the standings if they have changed."""
        results, lineage = self.results, self.lineage
        self.leader = leader
        now = (
            leader,
            results.n_graded(leader),
            results.n_graded(SEED),
            len(lineage.proposals),
            len(lineage.decided),
        )
        if now != self._announced:
            self._announced = now
            # On the same tasks, since means over different ones can show a false gain.
            own, seeds = results.val_scores(leader), results.val_scores(SEED)
            both = own.keys() & seeds.keys()
            scores = (
                (fmean(map(own.__getitem__, both)), fmean(map(seeds.__getitem__, both))) if both else None
            )
            counts = len(lineage.proposals) - 1, len(lineage.with_status("accepted")) - 1
            self.events.emit(StandingsChanged(leader, scores, len(both), len(results.val), *counts))
        return leader

    def stop(self, reason: str) -> None:
        """Make no more proposals. The first reason stands."""
        self.stop_reason = self.stop_reason or reason
