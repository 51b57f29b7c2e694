"""What an optimization gives back."""

from dataclasses import dataclass, field

from gepa import GEPAResult

from gepa_terminus._comparison import Comparison
from gepa_terminus.trial import Trial, say_flagged
from gepa_terminus.usage import Spent, Usage


@dataclass(frozen=True)
class Result:
    """What `optimize` found: the winner, its held-out verdict and the cost. `print` it for a summary."""

    best_candidate: dict[str, str]
    best_score: float
    """The winner's mean validation score. It was chosen on those tasks, so only `comparison` shows a gain."""
    comparison: Comparison | None
    """The winner against the seed on the held-out tasks. None without a test set."""
    usage: Usage
    """Of all trials, and of reflection as far as it reports a cost."""
    reflection_usage: Usage
    """Its cost is None where the reflection model reports none."""
    n_trials: int
    n_ungraded: int
    n_proposals: int
    stop_reason: str
    flagged: tuple[Trial, ...] = field(repr=False)
    """The trials whose commands went to the tests, the solution or the reward. Each one's `flag` says how."""
    gepa_result: GEPAResult = field(repr=False)
    """gepa's record of the accepted candidates. In its means, a task never run gets the lowest score."""
    spent: Spent = field(repr=False)
    """The part of the cost that is known."""

    def __str__(self) -> str:
        verdict = f"Held-out verdict, {self.comparison}" if self.comparison else "No test set, so no verdict."
        uncounted = " Reflection's cost is not counted." if self.reflection_usage.cost is None else ""
        if self.comparison and self.comparison.trials_to_settle:
            verdict += " In a study, confirm runs them."
        return (
            f"{verdict}\nProposals: {self.n_proposals}. Trials: {self.n_trials}, {self.n_ungraded} ungraded. "
            f"Cost in all: {self.spent}.{uncounted}\nThe search ended because {self.stop_reason}.\n"
            f"{say_flagged(self.flagged)}"
        ).strip()
