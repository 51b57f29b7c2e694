"""The candidates of a search."""

from typing import Literal

from pydantic import BaseModel

from gepa_terminus.usage import Usage

SEED = 0


class Proposal(BaseModel):
    """A candidate and where it came from. Its number is its place in the search's list; the seed is 0."""

    candidate: dict[str, str]
    parent: int | None = None
    component: str = ""
    shown: list[int] = []
    """The training tasks whose failures it was written from, by their place in the training set."""
    reply: str = ""
    status: Literal["racing", "accepted", "dropped"] = "racing"
    reason: str = ""
    reopened_after: int | None = None
    """How many trials it had had when, dropped, it was proposed again and given its second race."""


class Lineage(BaseModel):
    """What a search knows beyond its trials. A study keeps it as a note."""

    proposals: list[Proposal]
    decided: list[int] = []
    """The proposals that are no longer racing, in the order settled. One that raced twice is in twice."""
    reflection_usage: Usage = Usage()

    def line_of(self, number: int) -> list[int]:
        """This proposal, its parent, and so on back to the seed."""
        line = [number]
        while (parent := self.proposals[line[-1]].parent) is not None:
            line.append(parent)
        return line

    def with_status(self, status: str) -> list[int]:
        return [number for number, proposal in enumerate(self.proposals) if proposal.status == status]
