"""A request for one graded trial."""

from dataclasses import dataclass, field

from gepa_terminus.causes import Cause
from gepa_terminus.harnesses.meter import Meter
from gepa_terminus.task import Candidate, TerminalBenchTask
from gepa_terminus.trial import Trial

SEARCH = "search"
"""The purpose of every trial that may steer a search."""


@dataclass(eq=False)
class Job:
    candidate: Candidate
    task: TerminalBenchTask
    purpose: str = SEARCH
    """A stored trial is reused only for the purpose that it was run for."""
    priority: float = 0
    """Lower starts sooner."""
    retry_priority: float | None = None
    """Left out, a retry keeps its place."""
    fresh: bool = False
    """Run it even if the study holds such a trial, which the caller has seen already."""

    meter: Meter | None = None
    """Its account gives it one for each try under a cost limit."""
    tries: list[Trial] = field(default_factory=list)
    reused: bool = False
    done: bool = False
    cancelled: bool = False

    @property
    def trial(self) -> Trial | None:
        """The last try. None if the job was cancelled, or refused by a budget, before its first."""
        return self.tries[-1] if self.tries else None

    def may_retry(self, max_retries: int) -> bool:
        if (
            self.cancelled
            or self.tries[-1].outcome != "ungraded"
            or self.tries[-1].cause is Cause.OVER_BUDGET
        ):
            return False
        # A fault after the agent ran costs a whole trial each time, and one repeat says enough.
        return len(self.tries) <= max_retries and sum(trial.rule.after_agent for trial in self.tries) < 2
