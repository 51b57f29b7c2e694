"""The reflections that a search has under way, and the proposals that they become."""

import logging
from collections import deque
from concurrent.futures import Future
from typing import NamedTuple

from gepa_terminus._events import Events, Proposed, Reflected
from gepa_terminus.reflection._lm import Reply
from gepa_terminus.reflection._proposer import MOST_FRUITLESS_REFLECTIONS, Proposer
from gepa_terminus.reflection._reply import Malformed, Rejected
from gepa_terminus.reflection._request import Edit, Example, ReflectionInput, Request
from gepa_terminus.scheduler._budget import Budget
from gepa_terminus.scheduler._pool import Pool
from gepa_terminus.search._results import Results
from gepa_terminus.study._checkpoint import SEED, Proposal
from gepa_terminus.trial import Trial

logger = logging.getLogger(__name__)

_MOST_EDITS = 6


class Rejection(NamedTuple):
    """A reflection whose idea was no use, or whose model failed before it had read the failures."""

    parent: int
    shown: list[int]
    was_read: bool


class _Call(NamedTuple):
    parent: int
    shown: list[int]
    given: ReflectionInput


class Reflections:
    """Calls the reflection model in the background, and enters each usable reply into the lineage."""

    def __init__(
        self, results: Results, proposer: Proposer, budget: Budget, pool: Pool, events: Events
    ) -> None:
        self.under_way = 0
        self.breakdown = ""
        """Set, with the cause, once too many in a row have given no candidate."""
        self._results, self._lineage = results, results.lineage
        self._proposer, self._budget = proposer, budget
        self._pool, self._events = pool, events
        self._replies: deque[tuple[_Call, Future[tuple[Request, Reply]]]] = deque()
        self._complaints: list[str] = []
        self._turn = len(self._lineage.proposals) - 1

    @property
    def any_replied(self) -> bool:
        return bool(self._replies)

    def start(self, parent: int, trials: dict[int, Trial], component: str = "") -> None:
        """Reflect on trials, given by task. Without a `component`, the components take turns."""
        components = list(self._lineage.proposals[parent].candidate)
        component = component or components[self._turn % len(components)]
        self._turn += 1
        self._ask(_Call(parent, list(trials), self._input_for(parent, component, trials)))

    def _ask(self, call: _Call) -> None:
        self._count(+1)
        self._pool.call(
            lambda: self._proposer.ask(call.given), lambda reply: self._replies.append((call, reply))
        )

    def _count(self, change: int) -> None:
        self.under_way += change
        self._budget.expect_reflections(self.under_way)

    def _input_for(self, parent: int, component: str, trials: dict[int, Trial]) -> ReflectionInput:
        """Only training tasks are shown. Of the others it learns just how many an edit fixed or broke."""
        results, proposals = self._results, self._lineage.proposals
        dropped = [n for n in self._lineage.with_status("dropped") if proposals[n].parent == parent]
        earlier = self._lineage.line_of(parent)[:_MOST_EDITS][::-1] + dropped[-_MOST_EDITS // 2 :]
        return ReflectionInput(
            candidate=proposals[parent].candidate,
            component=component,
            examples=[
                Example(
                    trial,
                    results.last_pass(task) if trial.outcome == "failed" else None,
                    current=results.last_to_try(parent, task) == parent,
                )
                for task, trial in trials.items()
            ],
            edits=[self._edit(number) for number in earlier if proposals[number].component == component],
            complaint=self._complaints[-1] if self._complaints else "",
        )

    def _edit(self, number: int) -> Edit:
        proposal = self._lineage.proposals[number]
        parent = self._lineage.proposals[proposal.parent or SEED]
        before, after = (each.candidate[proposal.component] for each in (parent, proposal))
        return Edit(before, after, proposal.status == "accepted", *self._results.changes(number))

    def collect(self) -> list[Rejection]:
        """Take in the replies so far. A malformed one is asked for again."""
        rejections = []
        while self._replies:
            call, reply = self._replies.popleft()
            self._count(-1)
            try:
                self.enter(self._proposal_from(call, *reply.result()))
                self._complaints.clear()
            except Rejected as rejection:
                failed = bool(reply.exception())
                simpler = not failed and reply.result()[0].for_example != self._proposer.asks_for_examples
                complaint = self._note(rejection, start_afresh=simpler)
                if failed or not isinstance(rejection, Malformed):
                    rejections.append(Rejection(call.parent, call.shown, was_read=not failed))
                elif not self.breakdown and self._budget.left_after_reflection > 0:
                    self._ask(call._replace(given=call.given._replace(complaint=complaint)))
        return rejections

    def enter(self, proposal: Proposal) -> int:
        """Add a proposal to the lineage, or give a dropped one of the same text its second race."""
        number = self._lineage.number_of(proposal.candidate)
        if number is None:
            number = len(self._lineage.proposals)
            self._lineage.proposals.append(proposal)
            self._results.add_candidate(number)
        else:  # It lost without meeting the failure that has now led to it again.
            self._lineage.reopen(number, proposal.shown, self._results.n_graded(number))
        self._events.emit(Proposed(number, proposal.parent or SEED))
        return number

    def _proposal_from(self, call: _Call, request: Request, reply: Reply) -> Proposal:
        self._budget.charge_reflection(reply.usage)
        self._lineage.charge(reply.usage)
        self._events.emit(Reflected())
        proposals = self._lineage.proposals
        settled = [p.candidate for p in proposals if p.status != "dropped" or p.reopened_after is not None]
        return Proposal(
            candidate=self._proposer.candidate_from(call.given, request, reply, settled),
            parent=call.parent,
            component=call.given.component,
            shown=call.shown,
            reply=reply.text,
        )

    def _note(self, rejection: Rejected, *, start_afresh: bool) -> str:
        """Count a rejection, and give what the next request is to say of it."""
        logger.warning("A reflection gave no candidate, because %s.", rejection)
        self._complaints = [] if start_afresh else [*self._complaints, str(rejection)]
        if (count := len(self._complaints)) >= MOST_FRUITLESS_REFLECTIONS and not self.breakdown:
            self.breakdown = f"{count} reflections in a row gave no candidate, the last because {rejection}"
        return "" if start_afresh else str(rejection)
