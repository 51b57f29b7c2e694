"""The reflections that a search has under way, and the proposals that they become."""

import logging
from concurrent.futures import Future
from typing import NamedTuple

from gepa_terminus.reflection.lm import Reply
from gepa_terminus.reflection.proposer import Proposer
from gepa_terminus.reflection.reply import Malformed, Rejected
from gepa_terminus.reflection.request import Briefing, Edit, Example, Request
from gepa_terminus.reflection.stalls import MOST_FRUITLESS_REFLECTIONS
from gepa_terminus.rollouts.runtime import Runtime
from gepa_terminus.search.budget import Budget
from gepa_terminus.search.evidence import Evidence
from gepa_terminus.search.lineage import SEED, Proposal
from gepa_terminus.search.minibatches import Minibatches
from gepa_terminus.trial import Trial

logger = logging.getLogger(__name__)

_MOST_EDITS = 6


class Answered(NamedTuple):
    parent: int
    shown: list[int]
    briefing: Briefing
    reply: Future[tuple[Request, Reply]]


class Reflections:
    def __init__(
        self,
        evidence: Evidence,
        minibatches: Minibatches,
        proposer: Proposer,
        budget: Budget,
        runtime: Runtime,
    ) -> None:
        self._evidence, self._lineage, self._minibatches = evidence, evidence.lineage, minibatches
        self._proposer, self._budget, self._runtime = proposer, budget, runtime
        self.answered: list[Answered] = []
        self.breakdown = ""
        """Set, with the cause, once too many in a row have given no candidate."""
        self._complaints: list[str] = []
        self._turn = len(self._lineage.proposals) - 1

    @property
    def under_way(self) -> int:
        return self._budget.reflecting

    def start(self, parent: int, failures: dict[int, Trial]) -> None:
        components = list(self._lineage.proposals[parent].candidate)
        component, shown = components[self._turn % len(components)], list(failures)
        self._turn += 1
        self._minibatches.note_shown(parent, shown)
        self._ask(parent, shown, self._briefing(parent, component, failures))

    def _ask(self, parent: int, shown: list[int], briefing: Briefing) -> None:
        self._budget.reflecting += 1
        self._runtime.call(
            lambda: self._proposer.ask(briefing),
            lambda reply: self.answered.append(Answered(parent, shown, briefing, reply)),
        )

    def _briefing(self, parent: int, component: str, failures: dict[int, Trial]) -> Briefing:
        """Only training tasks are shown. Of the others it learns just how many an edit fixed or broke."""
        evidence, proposals = self._evidence, self._lineage.proposals
        dropped = [n for n in self._lineage.with_status("dropped") if proposals[n].parent == parent]
        earlier = self._lineage.line_of(parent)[:_MOST_EDITS][::-1] + dropped[-_MOST_EDITS // 2 :]
        return Briefing(
            candidate=proposals[parent].candidate,
            component=component,
            examples=[
                Example(
                    trial,
                    evidence.last_pass(task) if trial.outcome == "failed" else None,
                    current=evidence.last_to_try(parent, task) == parent,
                )
                for task, trial in failures.items()
            ],
            edits=[self._edit(number) for number in earlier if proposals[number].component == component],
            complaint=self._complaints[-1] if self._complaints else "",
        )

    def _edit(self, number: int) -> Edit:
        proposal = self._lineage.proposals[number]
        parent = self._lineage.proposals[proposal.parent or SEED]
        before, after = (each.candidate[proposal.component] for each in (parent, proposal))
        return Edit(before, after, proposal.status == "accepted", *self._evidence.changes(number))

    def take_in(self) -> None:
        while self.answered:
            answered = self.answered.pop(0)
            self._budget.reflecting -= 1
            try:
                self._enter(self._proposal_from(answered))
            except Rejected as rejection:
                self._note_rejection(answered, rejection)
            else:
                self._complaints.clear()

    def _enter(self, new: Proposal) -> None:
        proposals = self._lineage.proposals
        for number, old in enumerate(proposals):
            if old.candidate == new.candidate:
                # It lost without meeting the failure that has now led to it again.
                old.reopened_after = self._evidence.n_graded(number)
                old.status, old.shown = "racing", list(dict.fromkeys(new.shown + old.shown))
                return
        proposals.append(new)
        self._evidence.add_candidate(len(proposals) - 1)

    def _proposal_from(self, answered: Answered) -> Proposal:
        parent, shown, briefing, future = answered
        request, reply = future.result()
        with self._runtime.lock:
            self._budget.charge_reflection(reply.usage)
        self._lineage.reflection_usage += reply.usage
        proposals = self._lineage.proposals
        settled = [p.candidate for p in proposals if p.status != "dropped" or p.reopened_after is not None]
        candidate = self._proposer.candidate_from(briefing, request, reply, settled)
        return Proposal(
            candidate=candidate, parent=parent, component=briefing.component, shown=shown, reply=reply.text
        )

    def _note_rejection(self, answered: Answered, rejection: Rejected) -> None:
        logger.warning("A reflection gave no candidate, because %s.", rejection)
        parent, shown, briefing, future = answered
        if not future.exception() and future.result()[0].for_example != self._proposer.asks_for_examples:
            self._complaints.clear()  # The simpler request starts with a clean record.
            complaint = ""
        else:
            self._complaints.append(complaint := str(rejection))
        if (count := len(self._complaints)) >= MOST_FRUITLESS_REFLECTIONS and not self.breakdown:
            self.breakdown = f"{count} reflections in a row gave no candidate, the last because {rejection}"
        if future.exception():
            self._minibatches.note_unread(parent, shown)
        elif not isinstance(rejection, Malformed):
            self._minibatches.note_fruitless(parent)
        elif not self.breakdown and self._budget.left_after_reflection > 0:
            self._ask(parent, shown, briefing._replace(complaint=complaint))
