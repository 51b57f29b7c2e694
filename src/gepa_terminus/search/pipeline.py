"""Keeps every slot busy with the search's trials and reflections, and reports each proposal once judged."""

import logging
import math
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

from gepa_terminus.adapter import TerminusAdapter
from gepa_terminus.errors import ReflectionError
from gepa_terminus.reflection.lm import Reply
from gepa_terminus.reflection.proposer import Proposer
from gepa_terminus.reflection.reply import Rejected
from gepa_terminus.reflection.stalls import MOST_FRUITLESS_REFLECTIONS
from gepa_terminus.rollouts.job import Job
from gepa_terminus.rollouts.pool import Order
from gepa_terminus.search.briefing import brief
from gepa_terminus.search.budget import Budget, with_retries
from gepa_terminus.search.lineage import SEED, Proposal
from gepa_terminus.search.strategy import MINIBATCH, Strategy

logger = logging.getLogger(__name__)

BUDGET_SPENT = "the budget is spent"
NOTHING_TO_LEARN = "the best candidate passes every training task that can be graded"
_VALIDATION = -1
"""The priority of the trials that a winner needs, which may borrow from what is held back for the test."""


class Reflection(NamedTuple):
    parent: int
    component: str
    shown: list[int]
    reply: Future[Reply]


class Pipeline:
    def __init__(
        self,
        adapter: TerminusAdapter,
        order: Order,
        strategy: Strategy,
        proposer: Proposer,
        budget: Budget,
        *,
        test_trials: Callable[[], tuple[int, int]],
        save: Callable[[int], None],
    ) -> None:
        """`test_trials` gives what the held-out test should get, and the least that it can do with.

        `save` is called with the leader whenever the lineage has changed.
        """
        self.strategy, self.evidence, self.lineage = strategy, strategy.evidence, strategy.lineage
        self.stop_reason = ""
        """Set once no more proposals are to be made."""
        self.reflection_broke = False
        self._adapter, self._pool, self._order = adapter, adapter.pool, order
        self._proposer, self._budget, self._test_trials, self._save = proposer, budget, test_trials, save
        self._jobs: dict[Job, tuple[int, int]] = {}
        self._reflecting = 0
        self._reflected: list[Reflection] = []
        self._complaints: list[str] = []
        self._for_validation = 0
        self._saved: tuple[int, int, int] | None = None
        budget.held_back = self._held_back

    def _held_back(self, job: Job) -> int:
        wanted, least = self._test_trials()
        return least if job.priority == _VALIDATION else wanted + self._for_validation

    @property
    def _left(self) -> float:
        return self._budget.left - self._test_trials()[0]

    @property
    def leader(self) -> int:
        return self.strategy.leader(self._budget.left - self._test_trials()[1])

    def run_until(self, ready: Callable[[], bool]) -> bool:
        """Work until `ready()`. False if the search ended first."""
        while True:
            self._take_in()
            if ready():
                return True
            if not self._fill():
                return ready()
            self._pool.wait(self._order, lambda: self._reflected or any(job.done for job in self._jobs))

    def _take_in(self) -> None:
        for job in [job for job in self._jobs if job.done]:
            self.strategy.note_end(*self._jobs.pop(job), job.tries)
        self._budget.require_known_costs()
        while self._reflected:
            self._take_in_reflection(self._reflected.pop(0))
        for racer in self.lineage.with_status("racing"):
            self._decide(racer, self.strategy.verdict(racer, self.leader))
        self._save_if_changed()

    def _save_if_changed(self) -> None:
        if self._saved != (now := (self.leader, len(self.lineage.proposals), len(self.lineage.decided))):
            self._saved = now
            self._save(self.leader)

    def _decide(self, racer: int, accepted: bool | None) -> None:
        if accepted is None:
            return
        proposal, (fixed, broke, same) = self.lineage.proposals[racer], self.evidence.changes(racer)
        proposal.status = "accepted" if accepted else "dropped"
        proposal.reason = f"it fixed {fixed} and broke {broke} of {fixed + broke + same} tasks"
        self.lineage.decided.append(racer)
        logger.info("Candidate %d is %s: %s.", racer, proposal.status, proposal.reason)
        # Its running trials are half paid for, and still tell which tasks are easy.
        self._pool.cancel(
            self._order, [job for job, (c, _) in self._jobs.items() if c == racer], running_too=False
        )

    def _fill(self) -> bool:
        """Start whatever is worth starting. False once nothing is running and nothing is left to start."""
        while True:
            self._propose()
            while self._pool.idle_slots > 0 and self._start_next():
                pass
            if self._jobs or self._reflecting:
                return True
            if racers := self.lineage.with_status("racing"):
                self._decide(racers[0], self.strategy.verdict(racers[0], self.leader, out_of_trials=True))
                self._save_if_changed()
            elif not self.stop_reason:
                exhausted = self.strategy.scouting_task(self.leader) is None and not self.strategy.failures(
                    self.leader
                )
                self.stop_reason = NOTHING_TO_LEARN if exhausted else BUDGET_SPENT
            else:
                return False

    def _start_next(self) -> bool:
        strategy, leader, racers = self.strategy, self.leader, self.lineage.with_status("racing")
        needs = {c: with_retries(len(strategy.unvalidated(c))) for c in {leader, SEED, *racers}}
        self._for_validation = needs[SEED] + (needs[leader] if leader != SEED else 0)
        spare = self._left - self._for_validation
        scouting = sum(strategy.running[leader][task] for task in self.evidence.train)
        if self._wants_proposal and scouting + len(strategy.failures(leader)) < self._failures_wanted():
            if self._start(leader, strategy.scouting_task(leader)):
                return True
        if needs[SEED] and self._start(SEED, strategy.longest(strategy.unvalidated(SEED)), _VALIDATION):
            return True
        for racer in racers:
            # A racer goes on only while the budget could still see it through validation.
            room = self._left - needs[racer]
            if (
                spare >= 1
                and room >= 0
                and self._start(racer, strategy.racing_task(racer, leader, validation_only=room < 1))
            ):
                return True
        closing = self.stop_reason or not (self._can_afford_proposal or racers or self._reflecting)
        if closing and needs[leader]:
            return self._start(leader, strategy.longest(strategy.unvalidated(leader)), _VALIDATION)
        return self._fill_idle_slot(leader)

    def _fill_idle_slot(self, leader: int) -> bool:
        """Nothing urgent is left. The leader's validation is needed if it stays ahead, and informs if not."""
        missing = self.strategy.unvalidated(leader)
        if (
            not (missing and self.strategy.tuning.several_proposals)
            or self._pool.idle_slots <= self._reflecting
        ):
            return False
        return self._start(leader, self.strategy.longest(missing), _VALIDATION)

    def _start(self, candidate: int, task: int | None, priority: int = 0) -> bool:
        if task is None:
            return False
        job = Job(
            self.lineage.proposals[candidate].candidate,
            self.evidence.tasks[task],
            priority=priority,
            fresh=True,
        )
        self._pool.submit(self._order, [[job]])
        if job.done and not job.tries:
            return False  # The budget refused it, or the order has failed, which `run_until` will hear of.
        self._jobs[job] = candidate, task
        self.strategy.note_start(candidate, task)
        return True

    @property
    def _can_afford_proposal(self) -> bool:
        whole = with_retries(self.strategy.validation_size) + len(self.strategy.unvalidated(SEED))
        return self._left >= whole + 1 + self._reflecting

    @property
    def _wants_proposal(self) -> bool:
        tuning, slots = self.strategy.tuning, self._adapter.n_concurrent
        width = math.ceil(slots / tuning.window) if tuning.several_proposals else 1
        # While the seed's validation fills the slots, a racer could only wait, and its parent grow stale.
        width = 1 if len(self.strategy.unvalidated(SEED)) > slots else width
        in_hand = self._reflecting + len(self.lineage.with_status("racing"))
        return not self.stop_reason and in_hand < width and self._can_afford_proposal

    def _failures_wanted(self) -> int:
        return MINIBATCH if len(self.lineage.proposals) == 1 or not self.strategy.tuning.reuse_failures else 2

    def _propose(self) -> None:
        while self._wants_proposal:
            leader, failures = self.leader, self.strategy.failures(self.leader)
            scouting = any(self.strategy.running[leader][task] for task in self.evidence.train)
            more_may_come = scouting or (
                self._left > self.strategy.validation_size + MINIBATCH
                and self.strategy.scouting_task(leader) is not None
            )
            if not failures or (len(failures) < self._failures_wanted() and more_may_come):
                return
            components = list(self.lineage.proposals[leader].candidate)
            component = components[(len(self.lineage.proposals) - 1 + self._reflecting) % len(components)]
            request = self._proposer.request(
                brief(self.evidence, leader, component, failures, self._complaints)
            )
            self._reflect(leader, component, list(failures), request)

    def _reflect(self, parent: int, component: str, shown: list[int], request: str) -> None:
        self._reflecting += 1
        self.strategy.note_shown(parent, shown)
        self._pool.runtime.call(
            lambda: self._proposer.ask(request),
            lambda reply: self._reflected.append(Reflection(parent, component, shown, reply)),
        )

    def _take_in_reflection(self, reflection: Reflection) -> None:
        self._reflecting -= 1
        parent, component, shown, _ = reflection
        try:
            reply = self._paid(reflection.reply)
            tried = [proposal.candidate for proposal in self.lineage.proposals]
            candidate = self._proposer.candidate_from(reply, tried[parent], component, tried)
        except Rejected as rejection:
            if reflection.reply.exception():  # It never read the failures, so they are still fresh.
                self.strategy.note_shown(parent, shown, -1)
            self._note_rejection(rejection)
            return
        self._complaints.clear()
        proposal = Proposal(
            candidate=candidate, parent=parent, component=component, shown=shown, reply=reply.text
        )
        self.lineage.proposals.append(proposal)
        self.evidence.add_candidate(len(self.lineage.proposals) - 1)

    def _paid(self, future: Future[Reply]) -> Reply:
        reply = future.result()
        with self._pool.runtime.lock:
            self._budget.charge_reflection(reply.usage)
        self.lineage.reflection_usage += reply.usage
        self._saved = None
        return reply

    def _note_rejection(self, rejection: Rejected) -> None:
        self._complaints.append(str(rejection))
        logger.warning("A reflection gave no candidate: %s.", rejection)
        if len(self._complaints) < MOST_FRUITLESS_REFLECTIONS or self.stop_reason:
            return
        self.stop_reason = (
            f"{len(self._complaints)} reflections in a row gave no candidate, the last because {rejection}"
        )
        self.reflection_broke = True
        if not any(proposal.status != "dropped" for proposal in self.lineage.proposals[1:]):
            self._save_if_changed()
            raise ReflectionError(f"{self.stop_reason}. Check the reflection model, or try a stronger one.")
