"""What a study keeps of each test: the looks at its trials, and the verdict that reports show."""

from typing import Self

from pydantic import BaseModel

from gepa_terminus._comparison import Comparison, Goal
from gepa_terminus.study._store import StudyReader

_NOTES = "looks/"


class Look(BaseModel):
    """One judgement of a test's trials, at which a false gain could have been reported."""

    pair: str
    """The name of the two candidates."""
    goal: Goal
    adaptive: bool
    counts: dict[str, tuple[int, int, int, int]]
    """By model and task, the baseline's passes and failures, and then the candidate's."""
    level: float = 0
    """The chance of error at one end of its interval, were it the only look."""
    error_spent: float = 0
    """The chance of a false gain at this look or any before it."""
    final: bool = True
    """Whether a call returned its verdict."""

    @property
    def n_trials(self) -> int:
        return sum(map(sum, self.counts.values()))

    def leads_to(self, later: Look) -> bool:
        """Whether a later look judges the same thing in the same way, on these trials and perhaps more."""
        return (self.pair, self.goal, self.adaptive) == (later.pair, later.goal, later.adaptive) and all(
            old <= new
            for task, counts in self.counts.items()
            for old, new in zip(counts, later.counts.get(task, (0, 0, 0, 0)), strict=True)
        )


class Looks(BaseModel):
    """The looks that share one chance of a false gain: a pair's in `compare`, or a search's held-out ones."""

    name: str
    looks: list[Look] = []
    candidate_ids: tuple[str, str]
    """Those of the first pair. Only a held-out test has more than one."""
    models: list[str]
    verdict: Comparison | None = None
    """The last that a call returned."""
    confirming_from: int | None = None
    """How many trials the study held when a `confirm` began that has not ended."""

    @classmethod
    def read_all(cls, study: StudyReader) -> dict[str, Self]:
        return {looks.name: looks for looks in map(cls.model_validate, study.notes(_NOTES))}

    @classmethod
    def read(cls, study: StudyReader, name: str) -> Self | None:
        stored = study.note(_NOTES + name)
        return stored and cls.model_validate(stored)

    @property
    def note(self) -> str:
        return _NOTES + self.name
