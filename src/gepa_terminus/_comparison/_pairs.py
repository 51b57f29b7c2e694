"""Two sides' trials, paired by task: how faults count, and the intervals that follow."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import fmean

from gepa_terminus._comparison._statistics import (
    Estimate,
    Pair,
    across_tasks,
    chance_variance,
    ratio_of_means,
    within_tasks,
)
from gepa_terminus.causes import Cause
from gepa_terminus.task import family_of
from gepa_terminus.trial import Trial

type _Cell = tuple[str, str]
type _Rate = Callable[[list[Trial], list[Trial]], float | None]
type Measure = Callable[[Trial], float | None]

_CUT_SHORT = (Cause.PROVIDER, Cause.RATE_LIMIT, Cause.STARVED, Cause.OVER_BUDGET)
_SHARE_SEEN = 0.8
"""Repeats dilute a disagreement and leave a tie alone, so an adaptive test can see this little of a gain."""
_SHARE_MEASURED = 0.9
"""Of the compared tasks, those whose cost or time must be known for a change in it to be given."""


def blamed_faults(own: Sequence[Trial], others: Sequence[Trial]) -> int:
    """How many of one candidate's ungraded trials of a task count as its failures.

    A fault after the agent ran is its doing if it repeats, and does not under the other candidate.
    """
    faults, their_faults = (sum(trial.rule.after_agent for trial in side) for side in (own, others))
    they_were_graded = any(trial.outcome != "ungraded" for trial in others)
    return faults if faults > 1 and their_faults <= 1 and they_were_graded else 0


class Pairs:
    """Each side's trials, by task. Where both sides mix the same models, by task and model.

    Each family of tasks has the same weight, however many variants and trials it has.
    """

    def __init__(self, baseline: list[Trial], candidate: list[Trial], families: Mapping[str, str]) -> None:
        same_models = {trial.model_name for trial in baseline} == {trial.model_name for trial in candidate}
        cells: dict[_Cell, tuple[list[Trial], list[Trial]]] = defaultdict(lambda: ([], []))
        for side, trials in enumerate((baseline, candidate)):
            for trial in trials:
                cells[trial.task_id, trial.model_name if same_models else ""][side].append(trial)
        self._cells = dict(sorted(cells.items()))
        self._names = {task_id: families.get(task_id) or family_of(task_id) for task_id, _ in cells}
        self._rates = self._paired(_solve_rate, _solve_rate)
        self._worst_rates = [(sign, self._paired(*counting)) for sign, counting in self._worst_cases()]
        self.by_task = _by_task(self._rates)
        """The two solve rates of each task that has both."""
        self.by_family = self._by_family(self._rates)
        graded = _n_graded([trial for trial in baseline + candidate if trial.task_id in self.by_task])
        self._attempts = graded / max(2 * len(self.by_task), 1)

    def interval(self, level: float, *, these_tasks: bool) -> tuple[Estimate, Pair]:
        """The difference in solve rate, and its interval with each end at the worst case of the faults."""

        def estimate(rates: Mapping[_Cell, Pair]) -> Estimate:
            if these_tasks:
                return within_tasks(self._by_family(rates), self._variance(rates), self._attempts, level)
            return across_tasks(self._by_family(rates), self._attempts, level)

        plain = estimate(self._rates)
        cases = [(-1, plain), (1, plain), *((sign, estimate(rates)) for sign, rates in self._worst_rates)]
        ends = [float(case.mean + sign * case.margin) for sign, case in cases]
        low, high = min(ends), max(ends)
        if these_tasks:
            low, high = min(low, low / _SHARE_SEEN), max(high, high / _SHARE_SEEN)
        return plain, (max(low, -1), min(high, 1))

    def ratio(self, measure: Measure, level: float) -> tuple[float, float, float] | None:
        """The candidate's mean of a cost or a time over the baseline's, between the ends of its interval.

        Graded trials give the ratio. For each end, the side that it disfavours also pays for its faults.
        """

        def mean(with_faults: bool) -> _Rate:
            def of(own: list[Trial], _: list[Trial]) -> float | None:
                values = [measure(trial) for trial in own if trial.outcome != "ungraded"]
                if not values or None in values:
                    return None
                faults = [measure(trial) for trial in own if with_faults and _may_hide_result(trial)]
                return sum(filter(None, values + faults)) / len(values)

            return of

        graded, paid = mean(False), mean(True)
        ways = [(graded, graded), *([(paid, graded), (graded, paid)] if self._worst_rates else [])]
        cases = [self._paired(*means) for means in ways]
        found = [ratio for case in cases if (ratio := ratio_of_means(self._by_family(case), level))]
        if len(found) < len(cases) or len(cases[0]) < _SHARE_MEASURED * len(self._rates):
            return None
        return min(low for low, _, _ in found), found[0][1], max(high for _, _, high in found)

    def _paired(self, of_baseline: _Rate, of_candidate: _Rate) -> dict[_Cell, Pair]:
        return {
            cell: (before, after)
            for cell, (first, second) in self._cells.items()
            if (before := of_baseline(first, second)) is not None
            and (after := of_candidate(second, first)) is not None
        }

    def _by_family(self, rates: Mapping[_Cell, Pair]) -> list[Pair]:
        pairs = defaultdict(list)
        for task_id, pair in _by_task(rates).items():
            pairs[self._names[task_id]].append(pair)
        return list(map(_mean_of, pairs.values()))

    def _variance(self, rates: Mapping[_Cell, Pair]) -> float:
        """Of the sum of the families' differences, were the two sides alike."""
        models = Counter(task_id for task_id, _ in rates)
        variants = Counter(self._names[task_id] for task_id in models)
        total = 0.0
        for (task_id, model), pair in rates.items():
            before, after = (max(_n_graded(side), 1) for side in self._cells[task_id, model])
            sharing = models[task_id] * variants[self._names[task_id]]
            total += chance_variance(pair, (before, after)) / sharing**2
        return total

    def _worst_cases(self) -> Iterator[tuple[int, tuple[_Rate, _Rate]]]:
        """For each end of the interval, the way of counting faults that is worst for the side it favours.

        Each of that side's faults takes the place of a pass. Those that the other side has in excess take the
        place of a failure. A task that neither side has a graded trial of is broken, and stays out.
        """
        usable = [cell for cell in self._cells.values() if any(map(_n_graded, cell))]
        faults = [sum(_may_hide_result(trial) for cell in usable for trial in cell[side]) for side in (0, 1)]
        if any(faults):
            excess = [max(own - other, 0) / max(own, 1) for own, other in (faults, faults[::-1])]
            yield -1, (_counting_faults(excess[0]), _counting_faults(-1))
            yield 1, (_counting_faults(-1), _counting_faults(excess[1]))


def _by_task(rates: Mapping[_Cell, Pair]) -> dict[str, Pair]:
    pairs = defaultdict(list)
    for (task_id, _), pair in rates.items():
        pairs[task_id].append(pair)
    return {task_id: _mean_of(each) for task_id, each in pairs.items()}


def _mean_of(pairs: list[Pair]) -> Pair:
    if len(pairs) == 1:
        return pairs[0]
    return fmean(before for before, _ in pairs), fmean(after for _, after in pairs)


def _solve_rate(own: list[Trial], others: list[Trial]) -> float | None:
    counted = _n_graded(own) + blamed_faults(own, others)
    return sum(trial.outcome == "solved" for trial in own) / counted if counted else None


def _counting_faults(worth: float) -> _Rate:
    """A solve rate in which each fault adds or takes away `worth` passes."""

    def rate(own: list[Trial], others: list[Trial]) -> float | None:
        hidden, attempts = sum(map(_may_hide_result, own)), max(_n_graded(own), _n_graded(others))
        if not _n_graded(own) and (blamed_faults(own, others) or not (hidden and attempts and worth)):
            return _solve_rate(own, others)
        solved = sum(trial.outcome == "solved" for trial in own)
        return min(max(solved + worth * hidden, 0) / (_n_graded(own) or attempts), 1)

    return rate


def _may_hide_result(trial: Trial) -> bool:
    """A fault that the agent's conduct can bring about, so that its retry may be a second chance."""
    return trial.rule.after_agent or trial.cause in _CUT_SHORT


def _n_graded(trials: list[Trial]) -> int:
    return sum(trial.outcome != "ungraded" for trial in trials)
