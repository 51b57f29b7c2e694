"""Picks what a reflection is shown."""

from collections.abc import Mapping, Sequence

from gepa_terminus.reflection.proposer import Briefing, Edit, Example
from gepa_terminus.search.evidence import Evidence
from gepa_terminus.trial import Trial

_MOST_EDITS = 6


def brief(
    evidence: Evidence, parent: int, component: str, failures: Mapping[int, Trial], complaints: Sequence[str]
) -> Briefing:
    """Only training tasks are shown. Of other tasks, the reflection learns how many an edit fixed or broke."""
    proposals = evidence.lineage.proposals
    dropped = [n for n in evidence.lineage.with_status("dropped") if proposals[n].parent == parent]
    earlier = evidence.lineage.ancestry(parent)[-_MOST_EDITS:] + dropped[-_MOST_EDITS // 2 :]
    return Briefing(
        candidate=proposals[parent].candidate,
        component=component,
        examples=[
            Example(trial, evidence.last_pass(task) if trial.outcome == "failed" else None)
            for task, trial in failures.items()
        ],
        edits=[_edit(evidence, number) for number in earlier if proposals[number].component == component],
        complaint=complaints[-1] if complaints else "",
    )


def _edit(evidence: Evidence, number: int) -> Edit:
    proposal = evidence.lineage.proposals[number]
    parent = evidence.lineage.proposals[proposal.parent or 0]
    before, after = (each.candidate[proposal.component] for each in (parent, proposal))
    return Edit(before, after, proposal.status == "accepted", *evidence.changes(number))
