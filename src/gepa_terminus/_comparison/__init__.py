"""Whether one set of trials is really better than another."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import ClassVar, Literal

from pydantic import BaseModel, ConfigDict
from scipy.special import ndtri

from gepa_terminus._comparison._pairs import Pairs, blamed_faults
from gepa_terminus._comparison._parts import Change, Side, Verdict, verdict_of
from gepa_terminus._comparison._statistics import (
    FEWEST_TASKS,
    LEVEL,
    MOST_ATTEMPTS,
    growth_to_settle,
    likely_detectable,
    likely_gain,
)
from gepa_terminus.trial import Trial
from gepa_terminus.usage import dollars

__all__ = [
    "LEVEL",
    "MOST_ATTEMPTS",
    "Comparison",
    "Goal",
    "blamed_faults",
    "likely_detectable",
    "require_goal",
    "verdict_on",
]

type Goal = Literal["solve", "cost", "time"]

_NEGLIGIBLE = 0.02


def require_goal(goal: str) -> None:
    if goal not in ("solve", "cost", "time"):
        raise ValueError(f"Unknown goal {goal!r}. Use 'solve', 'cost' or 'time'.")


class Comparison(BaseModel):
    """A verdict on two candidates: the second's solve rate minus the first's, paired by task.

    `compare`, `optimize` and `confirm` give one. `print` it for a summary.
    """

    model_config = ConfigDict(frozen=True)

    FEWEST_TASKS: ClassVar[int] = FEWEST_TASKS
    """With fewer, even a win on every task happens by chance more often than one time in twenty."""
    TOLERATED_LOSS: ClassVar[float] = 0.05
    """A saving is `"improved"` only if a loss of this much solve rate is ruled out."""

    goal: Goal = "solve"
    difference: float = 0
    """The candidate's solve rate minus the baseline's, from -1 to 1."""
    interval: tuple[float, float] = (0, 0)
    """It allows for ungraded trials that may hide a result."""
    confidence: float = 1 - 2 * LEVEL
    """Of each interval. It is higher after an early stop, and for each further verdict on the same test."""
    claim: Literal["these tasks", "tasks like these"] = "tasks like these"
    """What the interval of the solve rate is about."""
    detectable: float = 0
    """The smallest true difference that a sample like this would show four times in five."""
    cost: Change | None = None
    """None where trials are free, too few, or of unknown cost. So is `time`.

    Each has the `relative` change in a trial's mean, its `interval` and its own `verdict`.
    """
    time: Change | None = None
    likely_gain: float = 0
    """The difference, drawn towards zero by as much as it is noisy."""
    trials_to_settle: int | None = None
    """The further trials that give an inconclusive verdict an even chance of ending. None if out of reach."""
    cost_to_settle: float | None = None
    """Their dollars, where the cost of a trial is known."""
    n_independent: int = 0
    """How many tasks were compared, with a task's variants and copies as one."""
    won: tuple[str, ...] = ()
    lost: tuple[str, ...] = ()
    tied: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    """Tasks with no graded trial on one side or both."""
    baseline: Side = Side()
    """Each side has its `solve_rate`, `trials`, `ungraded`, `flagged` and `usage`.

    Where `usage.cost` is None, `known_cost` is that of all but `trials_of_unknown_cost`.
    """
    candidate: Side = Side()

    @classmethod
    def of(
        cls,
        baseline_trials: Iterable[Trial],
        candidate_trials: Iterable[Trial],
        families: Mapping[str, str] | None = None,
        *,
        goal: Goal = "solve",
    ) -> Comparison:
        """Compare any two sets of trials: two prompts, agents, models or finished runs.

        Variants such as `x` and `x.hard` count as one task. So do ids that `families` maps to one name.
        """
        require_goal(goal)
        baseline, candidate = list(baseline_trials), list(candidate_trials)
        if not {trial.task_id for trial in baseline} & {trial.task_id for trial in candidate}:
            raise ValueError("The two sets of trials have no task in common. Run both on the same tasks.")
        task_ids = {trial.task_id for trial in baseline + candidate}
        return verdict_on(task_ids, baseline, candidate, families or {}, goal=goal)

    @property
    def saving(self) -> Change | None:
        """The change that the goal is about, if it is about cost or time."""
        return {"cost": self.cost, "time": self.time}.get(self.goal)

    @property
    def verdict(self) -> Verdict:
        of_solving = verdict_of(*self.interval)
        if self.goal == "solve" or of_solving == "worse":
            return of_solving
        of_saving = self.saving.verdict if self.saving else "inconclusive"
        may_lose = self.interval[0] <= -self.TOLERATED_LOSS
        return "inconclusive" if of_saving == "improved" and may_lose else of_saving

    @property
    def is_settled(self) -> bool:
        """Whether it has a verdict, or puts the two solve rates within 2 points of each other."""
        return self.verdict != "inconclusive" or max(map(abs, self.interval)) < _NEGLIGIBLE

    @property
    def n_tasks(self) -> int:
        return len(self.won) + len(self.lost) + len(self.tied)

    def __str__(self) -> str:
        if not (self.n_tasks or self.left_out):
            return (
                "inconclusive: the candidate is the baseline itself, so no trial was spent on comparing them."
            )
        if not self.n_tasks:
            return f"inconclusive: none of the {len(self.left_out)} tasks was graded on both sides."
        return "\n".join([*self._findings(), *self._caveats(), *self._advice()])

    @property
    def interval_name(self) -> str:
        """Such as "95% interval". The figure is rounded down."""
        return f"{math.floor(round(1000 * self.confidence, 6)) / 10:g}% interval"

    def _findings(self) -> Iterator[str]:
        before, after = self.baseline, self.candidate
        low, high = (100 * end for end in self.interval)
        saving = "" if self.goal == "solve" else f"{self.goal} of a trial {self.saving or 'unknown'}, "
        yield (
            f"{self.verdict}: {saving}solve rate {before.solve_rate:.0%} -> {after.solve_rate:.0%}, "
            f"{100 * self.difference:+.1f} points ({self.interval_name} {low:+.1f} to {high:+.1f})."
        )
        yield (
            f"{self.n_tasks} tasks: {len(self.won)} won, {len(self.lost)} lost, {len(self.tied)} tied. "
            f"Cost: {before.spent} for the baseline, {after.spent} for the candidate."
        )
        if changes := [f"{name} {it}" for name, it in (("cost", self.cost), ("time", self.time)) if it]:
            yield f"Change for a trial: {', '.join(changes)}."

    def _caveats(self) -> Iterator[str]:
        before, after = self.baseline, self.candidate
        if before.ungraded or after.ungraded or self.left_out:
            yield (
                f"Ungraded trials: {before.ungraded} of the baseline's, {after.ungraded} of the candidate's. "
                f"Tasks left out on both sides: {len(self.left_out)}. The interval allows for results that "
                "they may hide."
            )
        if before.flagged or after.flagged:
            yield (
                f"Trials that went to the tests, the solution or the reward: {len(before.flagged)} of the "
                f"baseline's, {len(after.flagged)} of the candidate's."
            )
        if self.n_independent < self.n_tasks:
            yield f"Variants and copies count as one task, which leaves {self.n_independent}."
        if self.n_independent < FEWEST_TASKS:
            yield f"Fewer than {FEWEST_TASKS} tasks cannot show any difference."
        elif self.claim == "these tasks":
            yield "The claim is about these tasks. On others, the difference may not be the same."
        else:
            yield "The claim is about tasks like these."

    def _advice(self) -> Iterator[str]:
        if self.verdict != "inconclusive" or self.n_independent < FEWEST_TASKS:
            return
        if self.goal == "solve":
            yield (
                f"This sample could have shown a difference of about {100 * self.detectable:.0f} points. "
                f"The likely gain is {100 * self.likely_gain:+.1f}."
            )
        elif self.saving and self.saving.verdict == "improved":
            loss = 100 * self.TOLERATED_LOSS
            yield f"The saving is shown, but a loss of {loss:.0f} points in solve rate is not ruled out."
        else:
            yield f"No change in {self.goal} is shown. More tasks would show a smaller one."
            return
        if self.trials_to_settle:
            price = f" ({dollars(self.cost_to_settle)})" if self.cost_to_settle else ""
            yield f"About {self.trials_to_settle:,} more trials{price} have an even chance of settling it."
        else:
            yield "More trials of these tasks are unlikely to settle it."


def verdict_on(
    task_ids: Iterable[str],
    baseline: list[Trial],
    candidate: list[Trial],
    families: Mapping[str, str],
    *,
    goal: Goal = "solve",
    level: float = LEVEL,
    adaptive: bool = False,
) -> Comparison:
    """The comparison of a planned test. The tasks that its budget did not reach are left out.

    An adaptive test claims only these tasks, unless the spread between tasks allows the same verdict.
    """
    pairs = Pairs(baseline, candidate, families)
    gaps = {task_id: round(after - before, 12) for task_id, (before, after) in pairs.by_task.items()}
    estimate, interval = pairs.interval(level, these_tasks=adaptive)
    end = interval[estimate.mean < 0]  # The one that a verdict waits for.
    error = max(abs(estimate.mean - end), estimate.margin) / -ndtri(level)
    comparison = Comparison(
        goal=goal,
        difference=estimate.mean,
        interval=interval,
        confidence=1 - 2 * level,
        claim="these tasks" if adaptive else "tasks like these",
        detectable=min(estimate.detectable, 1),
        cost=Change.of(pairs, lambda trial: trial.usage.cost, level),
        time=Change.of(pairs, lambda trial: trial.seconds, level),
        likely_gain=likely_gain(estimate.mean, error, len(pairs.by_family)),
        n_independent=len(pairs.by_family),
        won=tuple(task_id for task_id, gap in gaps.items() if gap > 0),
        lost=tuple(task_id for task_id, gap in gaps.items() if gap < 0),
        tied=tuple(task_id for task_id, gap in gaps.items() if gap == 0),
        left_out=tuple(sorted(set(task_ids) - gaps.keys())),
        baseline=Side.of(baseline, [before for before, _ in pairs.by_family]),
        candidate=Side.of(candidate, [after for _, after in pairs.by_family]),
    )
    if comparison.verdict == "inconclusive":
        return _with_outlook(comparison, error, level)
    if adaptive:
        _, (low, high) = pairs.interval(level, these_tasks=False)
        widest = min(low, interval[0]), max(high, interval[1])
        general = comparison.model_copy(update={"interval": widest, "claim": "tasks like these"})
        return general if general.verdict == comparison.verdict else comparison
    return comparison


def _with_outlook(comparison: Comparison, error: float, level: float) -> Comparison:
    """An inconclusive comparison, with what it would take to settle its solve rate."""
    bar = 0 if comparison.goal == "solve" else -Comparison.TOLERATED_LOSS
    saving_unshown = bar and not (comparison.saving and comparison.saving.verdict == "improved")
    if saving_unshown or comparison.is_settled or comparison.n_independent < FEWEST_TASKS:
        return comparison
    growth = growth_to_settle(comparison.difference, error, comparison.n_independent, level, bar)
    sides = comparison.baseline, comparison.candidate
    if growth * (trials := sum(side.trials for side in sides)) > 2 * MOST_ATTEMPTS * comparison.n_tasks:
        return comparison
    more, paid = math.ceil((growth - 1) * trials), (sides[0].usage + sides[1].usage).cost
    return comparison.model_copy(
        update={"trials_to_settle": more, "cost_to_settle": paid and round(more * paid / trials, 4)}
    )
