"""Whether one set of trials is really better than another."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict
from scipy.special import stdtrit

from gepa_terminus.causes import Cause
from gepa_terminus.task import TerminalBenchTask, family_of
from gepa_terminus.trial import Trial
from gepa_terminus.usage import Spent, Usage

type Verdict = Literal["improved", "worse", "inconclusive"]
type _Pair = tuple[float, float]
type _Cells = dict[tuple[str, str], tuple[list[Trial], list[Trial]]]
type _Rate = Callable[[list[Trial], list[Trial]], float | None]

_CUT_SHORT = (Cause.PROVIDER, Cause.RATE_LIMIT, Cause.STARVED, Cause.OVER_BUDGET)


def blamed_faults(own: Sequence[Trial], others: Sequence[Trial]) -> int:
    """How many of one candidate's ungraded trials of a task count as its failures.

    A fault after the agent ran is its doing if it repeats, and does not under the other candidate.
    """
    faults, their_faults = (sum(trial.rule.after_agent for trial in side) for side in (own, others))
    they_were_graded = any(trial.outcome != "ungraded" for trial in others)
    return faults if faults > 1 and their_faults <= 1 and they_were_graded else 0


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


class Comparison(BaseModel):
    """A verdict on two candidates: the second's solve rate minus the first's, paired by task.

    `compare` and `optimize` give one. `print` it for a summary.
    """

    model_config = ConfigDict(frozen=True)

    FEWEST_TASKS: ClassVar[int] = 5
    """With fewer, even a win on every task happens by chance more often than one time in twenty."""

    difference: float = 0
    interval: tuple[float, float] = (0, 0)
    """95%, with tasks and not trials as the unit. It allows for ungraded trials that may hide a result."""
    detectable: float = 0
    """The smallest true difference that a sample like this would show four times in five."""
    n_independent: int = 0
    """How many tasks were compared, with a task's variants and copies as one."""
    won: tuple[str, ...] = ()
    lost: tuple[str, ...] = ()
    tied: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    """Tasks with no graded trial on one side or both."""
    baseline: Side = Side()
    candidate: Side = Side()

    @classmethod
    def of(
        cls,
        baseline_trials: Iterable[Trial],
        candidate_trials: Iterable[Trial],
        families: Mapping[str, str] | None = None,
    ) -> Self:
        """Compare any two sets of trials: two prompts, agents, models or finished runs.

        Variants such as `x` and `x.hard` count as one task. So do ids that `families` maps to one name.
        """
        baseline, candidate = list(baseline_trials), list(candidate_trials)
        seen = {trial.task_id for trial in baseline + candidate}
        if not {trial.task_id for trial in baseline} & {trial.task_id for trial in candidate}:
            raise ValueError("The two sets of trials have no task in common. Run both on the same tasks.")
        names = {task_id: (families or {}).get(task_id) or family_of(task_id) for task_id in seen}
        cells = _cells(baseline, candidate)
        rates = _paired_rates(cells, _solve_rate, _solve_rate)
        differences = {task_id: round(after - before, 12) for task_id, (before, after) in rates.items()}
        graded = sum(trial.outcome != "ungraded" and trial.task_id in rates for trial in baseline + candidate)
        attempts, units = graded / max(2 * len(rates), 1), _by_family(rates, names)
        difference, margin, detectable = _estimate(units, attempts)
        ends = [difference - margin, difference + margin]
        for sign, counting in _worst_cases(cells):
            worst, spread, _ = _estimate(_by_family(_paired_rates(cells, *counting), names), attempts)
            ends.append(worst + sign * spread)
        return cls(
            difference=difference,
            interval=(max(min(ends), -1), min(max(ends), 1)),
            detectable=min(detectable, 1),
            n_independent=len(units),
            won=tuple(task_id for task_id, gap in differences.items() if gap > 0),
            lost=tuple(task_id for task_id, gap in differences.items() if gap < 0),
            tied=tuple(task_id for task_id, gap in differences.items() if gap == 0),
            left_out=tuple(sorted(seen - rates.keys())),
            baseline=Side.of(baseline, [before for before, _ in units]),
            candidate=Side.of(candidate, [after for _, after in units]),
        )

    @property
    def verdict(self) -> Verdict:
        low, high = self.interval
        return "improved" if low > 0 else "worse" if high < 0 else "inconclusive"

    @property
    def n_tasks(self) -> int:
        return len(self.won) + len(self.lost) + len(self.tied)

    def __str__(self) -> str:
        before, after = self.baseline, self.candidate
        if not (self.n_tasks or self.left_out):
            return (
                "inconclusive: the candidate is the baseline itself, so no trial was spent on comparing them."
            )
        if not self.n_tasks:
            return f"inconclusive: none of the {len(self.left_out)} tasks was graded on both sides."
        low, high = (100 * end for end in self.interval)
        lines = [
            f"{self.verdict}: solve rate {before.solve_rate:.0%} -> {after.solve_rate:.0%}, "
            f"{100 * self.difference:+.1f} points (95% interval {low:+.1f} to {high:+.1f}).",
            f"{self.n_tasks} tasks: {len(self.won)} won, {len(self.lost)} lost, {len(self.tied)} tied. "
            f"Cost: {before.spent} for the baseline, {after.spent} for the candidate.",
        ]
        if before.ungraded or after.ungraded or self.left_out:
            lines.append(
                f"Ungraded trials: {before.ungraded} of the baseline's, {after.ungraded} of the candidate's. "
                f"Tasks left out on both sides: {len(self.left_out)}. The interval allows for results that "
                "they may hide."
            )
        if before.flagged or after.flagged:
            lines.append(
                f"Trials that went to the tests, the solution or the reward: {len(before.flagged)} of the "
                f"baseline's, {len(after.flagged)} of the candidate's."
            )
        if self.n_independent < self.n_tasks:
            lines.append(f"Variants and copies count as one task, which leaves {self.n_independent}.")
        if self.n_independent < Comparison.FEWEST_TASKS:
            lines.append(f"Fewer than {self.FEWEST_TASKS} tasks cannot show any difference.")
        elif self.verdict == "inconclusive":
            lines.append(
                f"This sample could have shown a difference of about {100 * self.detectable:.0f} points."
            )
        return "\n".join(lines)


def _cells(baseline: list[Trial], candidate: list[Trial]) -> _Cells:
    """Each side's trials, by task. Where both sides mix the same models, by task and model."""
    same_models = {trial.model_name for trial in baseline} == {trial.model_name for trial in candidate}
    cells: _Cells = defaultdict(lambda: ([], []))
    for side, trials in enumerate((baseline, candidate)):
        for trial in trials:
            cells[trial.task_id, trial.model_name if same_models else ""][side].append(trial)
    return cells


def _paired_rates(cells: _Cells, of_baseline: _Rate, of_candidate: _Rate) -> dict[str, _Pair]:
    pairs = defaultdict(list)
    for (task_id, _), (first, second) in sorted(cells.items()):
        before, after = of_baseline(first, second), of_candidate(second, first)
        if before is not None and after is not None:
            pairs[task_id].append((before, after))
    return {task_id: _mean_of(each) for task_id, each in pairs.items()}


def _by_family(rates: Mapping[str, _Pair], names: Mapping[str, str]) -> list[_Pair]:
    pairs = defaultdict(list)
    for task_id, pair in rates.items():
        pairs[names[task_id]].append(pair)
    return list(map(_mean_of, pairs.values()))


def _mean_of(pairs: list[_Pair]) -> _Pair:
    return fmean(before for before, _ in pairs), fmean(after for _, after in pairs)


def _solve_rate(own: list[Trial], others: list[Trial]) -> float | None:
    counted = _n_graded(own) + blamed_faults(own, others)
    return sum(trial.outcome == "solved" for trial in own) / counted if counted else None


def _may_hide_result(trial: Trial) -> bool:
    """A fault that the agent's conduct can bring about, so that its retry may be a second chance."""
    return trial.rule.after_agent or trial.cause in _CUT_SHORT


def _worst_cases(cells: _Cells) -> Iterator[tuple[int, tuple[_Rate, _Rate]]]:
    """For each end of the interval, the way of counting such faults that is worst for the side it favours.

    Each of that side's faults takes the place of a pass. Those that the other side has in excess take the
    place of a failure. A task that neither side has a graded trial of is broken, and stays out.
    """
    usable = [cell for cell in cells.values() if any(map(_n_graded, cell))]
    faults = [sum(_may_hide_result(trial) for cell in usable for trial in cell[side]) for side in (0, 1)]

    def counting(worth: float) -> _Rate:
        """`worth` is the passes that a fault adds or takes away."""

        def rate(own: list[Trial], others: list[Trial]) -> float | None:
            hidden, attempts = sum(map(_may_hide_result, own)), max(_n_graded(own), _n_graded(others))
            if not _n_graded(own) and (blamed_faults(own, others) or not (hidden and attempts and worth)):
                return _solve_rate(own, others)
            solved = sum(trial.outcome == "solved" for trial in own)
            return min(max(solved + worth * hidden, 0) / (_n_graded(own) or attempts), 1)

        return rate

    if any(faults):
        excess = [max(own - other, 0) / max(own, 1) for own, other in (faults, faults[::-1])]
        yield -1, (counting(excess[0]), counting(-1))
        yield 1, (counting(-1), counting(excess[1]))


def _n_graded(trials: list[Trial]) -> int:
    return sum(trial.outcome != "ungraded" for trial in trials)


def likely_detectable(n_tasks: int, attempts: int) -> float:
    """The gain that a comparison would show four times in five, judged before any trial. 1 if none.

    It solves `_estimate` for a variance that is fitted to the power in `benchmarks.verdicts`: each task's
    noise, which attempts reduce, and the way that a gain falls on some tasks and not on others.
    """
    if n_tasks < Comparison.FEWEST_TASKS:
        return 1
    noise = (0.16 + 1 / n_tasks) / max(attempts, 1)
    room = n_tasks / (stdtrit(n_tasks - 1, 0.975) + stdtrit(n_tasks - 1, 0.8)) ** 2 - 0.7
    return math.sqrt(noise / room) if room > noise else 1


def _estimate(pairs: list[_Pair], attempts: float) -> tuple[float, float, float]:
    """The mean difference, half the width of its paired t interval, and what that detects with 80% power.

    Most tasks tie, so a sample can show no spread by luck. As in Agresti and Min's interval for paired
    proportions, the spread includes half an imagined win and half an imagined loss, each of one trial.
    """
    differences = [round(after - before, 12) for before, after in pairs]
    count, mean, imagined = len(pairs), fmean(differences or [0]), 0.5 / max(attempts, 1)
    if count < Comparison.FEWEST_TASKS:
        return mean, 2, 1
    squares = sum((gap - mean) ** 2 for gap in differences) + imagined * ((1 - mean) ** 2 + (1 + mean) ** 2)
    error = math.sqrt(squares / (count - 1 + 2 * imagined) / count)
    margin = stdtrit(count - 1, 0.975) * error
    return mean, margin, margin + stdtrit(count - 1, 0.8) * error


def verdict_on(
    tasks: Iterable[TerminalBenchTask],
    baseline: list[Trial],
    candidate: list[Trial],
    families: Mapping[str, str],
) -> Comparison:
    """The comparison of a planned test. The tasks that its budget did not reach are left out."""
    if {trial.task_id for trial in baseline} & {trial.task_id for trial in candidate}:
        comparison = Comparison.of(baseline, candidate, families)
    else:
        sides = {"baseline": Side.of(baseline, []), "candidate": Side.of(candidate, [])}
        comparison = Comparison(interval=(-1, 1), detectable=1).model_copy(update=sides)
    left_out = {task.task_id for task in tasks}.difference(comparison.won, comparison.lost, comparison.tied)
    return comparison.model_copy(update={"left_out": tuple(sorted(left_out))})
