"""The parts of a `Comparison`: each side's totals, and the changes in cost and time."""

from collections.abc import Sequence
from statistics import fmean
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from gepa_terminus._comparison._pairs import Measure, Pairs
from gepa_terminus.trial import Trial
from gepa_terminus.usage import Spent, Usage

type Verdict = Literal["improved", "worse", "inconclusive"]


def verdict_of(low: float, high: float) -> Verdict:
    return "improved" if low > 0 else "worse" if high < 0 else "inconclusive"


class Side(BaseModel):
    """One side of a comparison."""

    model_config = ConfigDict(frozen=True)

    solve_rate: float | None = None
    """Over the compared tasks, each with the same weight. Variants and copies share one."""
    trials: int = 0
    ungraded: int = 0
    flagged: tuple[str, ...] = ()
    """The task of each trial whose commands went to the tests, the solution or the reward."""
    usage: Usage = Usage()
    known_cost: float = 0
    trials_of_unknown_cost: int = 0

    @property
    def spent(self) -> Spent:
        return Spent(self.usage.cost or self.known_cost, self.trials_of_unknown_cost)

    @classmethod
    def of(cls, trials: Sequence[Trial], rates: Sequence[float]) -> Self:
        spent = Spent.of(trial.usage for trial in trials)
        return cls(
            solve_rate=fmean(rates) if rates else None,
            trials=len(trials),
            ungraded=sum(trial.outcome == "ungraded" for trial in trials),
            flagged=tuple(sorted(trial.task_id for trial in trials if trial.flag)),
            usage=sum((trial.usage for trial in trials), Usage()),
            known_cost=spent.known,
            trials_of_unknown_cost=spent.left_out,
        )


class Change(BaseModel):
    """The change in a trial's mean cost or time, as a share of the baseline's: -0.25 is a quarter less."""

    model_config = ConfigDict(frozen=True)

    relative: float
    interval: tuple[float, float]

    @classmethod
    def of(cls, pairs: Pairs, measure: Measure, level: float) -> Self | None:
        ratios = pairs.ratio(measure, level)
        return ratios and cls(relative=ratios[1] - 1, interval=(ratios[0] - 1, ratios[2] - 1))

    @property
    def verdict(self) -> Verdict:
        low, high = self.interval
        return verdict_of(-high, -low)

    def __str__(self) -> str:
        return f"{self.relative:+.0%} ({self.interval[0]:+.0%} to {self.interval[1]:+.0%})"
