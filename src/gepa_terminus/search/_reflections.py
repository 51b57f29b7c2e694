"""The reflections that a search has under way, and the proposals that they become."""

import logging
from collections import deque
from concurrent.futures import Future
from typing import NamedTuple

from gepa_terminus._events import Events, Proposed, Reflected
from gepa_terminus._folder import changed
from gepa_terminus.harnesses._scripts import failure_of_scripts, is_runnable
from gepa_terminus.reflection._lm import Reply
from gepa_terminus.reflection._patterns import Pattern
from gepa_terminus.reflection._proposer import MOST_FRUITLESS_REFLECTIONS, Proposer
from gepa_terminus.reflection._reply import Broken, Malformed, Rejected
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
    pattern: str
    is_repair: bool = False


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
        self._tried: deque[tuple[_Call, Proposal, Future[str]]] = deque()
        self._complaints: list[str] = []
        self._turn = len(self._lineage.proposals) - 1

    @property
    def any_replied(self) -> bool:
        return bool(self._replies or self._tried)

    def start(
        self, parent: int, trials: dict[int, Trial], component: str = "", pattern: Pattern | None = None
    ) -> None:
        """Reflect on trials, given by task. In a folder the model chooses what to change.

        Otherwise it rewrites `component`, or if that may not change, the one whose turn it is.
        """
        scope, candidate = self._proposer.scope, self._lineage.proposals[parent].candidate
        if scope.is_folder:
            component = scope.prose(candidate)
        elif component not in (editable := scope.editable(candidate)):
            component = editable[self._turn % len(editable)]
        self._turn += 1
        name = pattern.name if pattern else ""
        given = self._input_for(parent, component, trials, name)
        if pattern and len(trials) > 1:
            given = given._replace(pattern=f"What these failures have in common: {pattern.description}")
        self._ask(_Call(parent, list(trials), given, name))

    def _ask(self, call: _Call) -> None:
        self._count(+1)
        self._pool.call(
            lambda: self._proposer.ask(call.given), lambda reply: self._replies.append((call, reply))
        )

    def _count(self, change: int) -> None:
        self.under_way += change
        self._budget.expect_reflections(self.under_way)

    def _input_for(
        self, parent: int, component: str, trials: dict[int, Trial], pattern: str
    ) -> ReflectionInput:
        """Only training tasks are shown. Of the others it learns just how many an edit fixed or broke."""
        results, proposals = self._results, self._lineage.proposals
        dropped = self._lineage.with_status("dropped")
        on_pattern = [n for n in dropped if pattern and proposals[n].pattern == pattern]
        dropped = [n for n in dropped if proposals[n].parent == parent and n not in on_pattern] + on_pattern
        earlier = self._lineage.line_of(parent)[:_MOST_EDITS][::-1] + dropped[-_MOST_EDITS // 2 :]
        edits = (self._edit(number) for number in earlier if number != SEED)
        whole = self._proposer.scope.is_folder
        return ReflectionInput(
            candidate=proposals[parent].candidate,
            component=component,
            examples=[
                Example(
                    trial,
                    results.last_pass(task) if trial.outcome == "failed" else None,
                    current=results.last_to_try(parent, task) == parent,
                    earlier_run=trial is results.prior.failures.get(task),
                )
                for task, trial in trials.items()
            ],
            edits=[edit for edit in edits if whole or component in changed(edit.before, edit.after)],
            complaint=self._complaints[-1] if self._complaints else "",
        )

    def _edit(self, number: int) -> Edit:
        proposal = self._lineage.proposals[number]
        parent = self._lineage.proposals[proposal.parent or SEED]
        return Edit(
            parent.candidate,
            proposal.candidate,
            proposal.status == "accepted",
            *self._results.changes(number),
        )

    def collect(self) -> list[Rejection]:
        """Take in the replies so far, and the proposals whose scripts have been tried."""
        rejections: list[Rejection] = []
        while self._replies:
            call, reply = self._replies.popleft()
            self._count(-1)
            try:
                self._try_scripts(call, self._proposal_from(call, *reply.result()))
            except Rejected as rejection:
                if reply.exception():
                    self._note(rejection)
                    rejections.append(Rejection(call.parent, call.shown, was_read=False))
                else:
                    request, answer = reply.result()
                    simpler = request.for_example != self._proposer.asks_for_example(call.given)
                    rejections += self._ask_again(call, rejection, answer.text, start_afresh=simpler)
        while self._tried:
            call, proposal, outcome = self._tried.popleft()
            self._count(-1)
            if error := outcome.result():
                rejections += self._ask_again(call, Broken(f"in a sandbox, {error}"), proposal.reply)
            elif proposal.candidate not in self._settled():  # Another may have come to the same meanwhile.
                self._accept(proposal)
        return rejections

    def _try_scripts(self, call: _Call, proposal: Proposal) -> None:
        parent, candidate = call.given.candidate, proposal.candidate
        if not any(map(is_runnable, changed(parent, candidate))):
            self._accept(proposal)
            return
        task_id = self._results.tasks[call.shown[0]].task_id
        self._count(+1)
        self._pool.call(
            lambda: failure_of_scripts(self._pool.harness, parent, candidate, task_id),
            lambda outcome: self._tried.append((call, proposal, outcome)),
        )

    def _accept(self, proposal: Proposal) -> None:
        self.enter(proposal)
        self._complaints.clear()

    def _ask_again(
        self, call: _Call, fault: Rejected, reply: str, *, start_afresh: bool = False
    ) -> list[Rejection]:
        """Ask again if the reply's form was at fault, and once for a broken script. Or else give it up."""
        complaint, broken = self._note(fault, start_afresh=start_afresh), isinstance(fault, Broken)
        if not isinstance(fault, Malformed) or (broken and call.is_repair):
            return [Rejection(call.parent, call.shown, was_read=True)]
        if not self.breakdown and self._budget.left_after_reflection > 0:
            given = call.given._replace(complaint=complaint, to_repair=reply if broken else "")
            self._ask(call._replace(given=given, is_repair=broken or call.is_repair))
        return []

    def _settled(self) -> list[dict[str, str]]:
        """The candidates that may not be proposed again."""
        proposals = self._lineage.proposals
        return [p.candidate for p in proposals if p.status != "dropped" or p.reopened_after is not None]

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
        return Proposal(
            candidate=self._proposer.candidate_from(call.given, request, reply, self._settled()),
            parent=call.parent,
            shown=call.shown,
            pattern=call.pattern,
            reply=reply.text,
        )

    def _note(self, rejection: Rejected, *, start_afresh: bool = False) -> str:
        """Count a rejection, and give what the next request is to say of it."""
        logger.warning("A reflection gave no candidate, because %s.", rejection)
        self._complaints = [] if start_afresh else [*self._complaints, str(rejection)]
        if (count := len(self._complaints)) >= MOST_FRUITLESS_REFLECTIONS and not self.breakdown:
            self.breakdown = f"{count} reflections in a row gave no candidate, the last because {rejection}"
        return "" if start_afresh else str(rejection)
