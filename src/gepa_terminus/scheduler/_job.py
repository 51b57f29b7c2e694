"""A request for one graded trial."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from gepa_terminus.causes import Cause
from gepa_terminus.study._store import Purpose
from gepa_terminus.study._study import Study
from gepa_terminus.task import Candidate, TerminalBenchTask
from gepa_terminus.trial import Trial


class Reserve(NamedTuple):
    """The trials that a job must leave in the budget for more important ones."""

    wanted: float = 0
    """It does not start unless so many would be left."""
    needed: float = 0
    """It is stopped before it would spend the money for so many."""


@dataclass(eq=False)
class Job:
    """One candidate on one task. The pool fills in the last four fields."""

    candidate: Candidate
    task: TerminalBenchTask
    purpose: Purpose = Purpose.SEARCH
    pair: str = ""
    """The name of the two candidates that are being compared, if any are."""
    side: str = ""
    label: str = ""
    """The candidate's name in the display."""
    priority: float = 0
    """Lower starts sooner."""
    retry_priority: float | None = None
    """Left out, a retry keeps its place."""
    fresh: bool = False
    """Run it even if the study holds such a trial, which the caller has seen already."""
    reserve: Callable[[], Reserve] = Reserve

    tries: list[Trial] = field(default_factory=list)
    reused: bool = False
    done: bool = False
    cancelled: bool = False

    @property
    def trial(self) -> Trial | None:
        """The last try. None if the job was cancelled, or refused by a budget, before its first."""
        return self.tries[-1] if self.tries else None

    @property
    def stored_purpose(self) -> str:
        return "/".join(filter(None, [self.purpose, self.pair, self.side]))

    def key(self, study: Study) -> str:
        return study.key(self.candidate, self.task, self.stored_purpose)

    def may_retry(self, max_retries: int) -> bool:
        last = self.tries[-1]
        if self.cancelled or last.outcome != "ungraded" or last.cause is Cause.OVER_BUDGET:
            return False
        # A fault after the agent ran costs a whole trial each time, and one repeat says enough.
        return len(self.tries) <= max_retries and sum(trial.rule.after_agent for trial in self.tries) < 2
