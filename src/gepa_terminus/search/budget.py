"""Hard limits on trials and dollars."""

import logging
import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from statistics import median_low

from gepa_terminus.causes import Cause
from gepa_terminus.errors import BudgetError, require_at_least
from gepa_terminus.harnesses import Metered
from gepa_terminus.harnesses.meter import Meter, SharedTotal
from gepa_terminus.pricing import price_of
from gepa_terminus.progress.text import Spent
from gepa_terminus.rollouts.job import Job
from gepa_terminus.rollouts.pool import Pool
from gepa_terminus.trial import Trial
from gepa_terminus.usage import Usage

logger = logging.getLogger(__name__)

TYPICAL_TRIAL = Usage(input_tokens=20_000, cache_read_tokens=950_000, output_tokens=9_000)
"""The mean of ten Terminal-Bench 2 trials, which cost $0.48 each on Claude Sonnet 4.5."""
_SMALLEST_TRIAL = Usage(input_tokens=500, output_tokens=50)
_RETRY_SLACK = 0.05
_COST_SLACK = 1.1
_ENOUGH_FOR_A_MEAN = 8
"""Before that many trials, one dear task would make the whole study look unaffordable."""
_ENOUGH_UNPRICED = 3
_LARGEST_LIMIT = 10**9
"""Of trials or dollars. Far larger ones overflow the plan's arithmetic."""


def require_limits(max_metric_calls: int | None, max_cost: float | None) -> None:
    """Raise unless each limit is None or a number that a budget can count to."""
    if max_metric_calls is not None:
        require_at_least(1, max_metric_calls=max_metric_calls)
        if max_metric_calls > _LARGEST_LIMIT:
            raise ValueError("max_metric_calls is over a billion. Give the most trials to run, such as 400.")
    if max_cost is not None and not 0 < max_cost <= _LARGEST_LIMIT:
        raise ValueError(
            f"max_cost must be a positive number of dollars, up to a billion, not {max_cost!r}. "
            "Give the most to spend, such as 50."
        )


class Budget:
    """Counts what a study has spent, and refuses a trial that would take it past a limit.

    Dollars are turned into trials at the mean cost so far, so that everything else can plan in trials.
    Running trials share a live total, and stop at the limit. Where a trial's cost is known only at its end,
    each running one is taken to cost as much as the dearest so far.
    """

    def __init__(self, max_metric_calls: int | None, max_cost: float | None) -> None:
        require_limits(max_metric_calls, max_cost)
        self.max_trials, self.max_cost = max_metric_calls, max_cost
        self.trials = self.running = self.ungraded = self.reflecting = 0
        self.usage = self.reflection_usage = Usage()
        self.spent = Spent()
        self.dollars = 0.0
        """What is spent, reflection included. A trial of unknown cost counts as an average one."""
        self.held_back: Callable[[Job], float] = lambda job: 0
        """How many trials a job must leave for more important ones."""
        self.kept: Callable[[Job], float] = lambda job: 0
        """How many of those are so needed that it is stopped before it would spend their money."""
        self.priced = False
        self.flagged: list[Trial] = []
        self._live: SharedTotal | None = None
        self.exhausted = False
        self._dearest = 0.0
        self._graded = self._reflections = 0
        self._without_cost: list[Trial] = []
        self._first_costs: list[float] = []
        self._trial_dollars = self._reflection_dollars = 0.0
        self._least_trial_cost = self.typical_trial_cost = 0.0

    def learn_prices(self, model_names: Iterable[str], pool: Pool) -> None:
        self._prices, self._harness = dict(pool.prices), pool.harness
        listed = {name: price_of(name, pool.prices) for name in model_names}
        if self.max_cost and (unknown := [name for name, price in listed.items() if price is None]):
            raise BudgetError(
                f"max_cost cannot hold, since {unknown[0]} has no known price. Give TerminusAdapter(prices="
                f'{{"{unknown[0]}": Price(input=..., output=...)}}) in dollars per million tokens, or use '
                "max_metric_calls."
            )
        self.priced = all(listed.values())
        known = [price for price in listed.values() if price]
        self.typical_trial_cost = max((price.of(TYPICAL_TRIAL) for price in known), default=0)
        self._least_trial_cost = min((price.of(_SMALLEST_TRIAL) for price in known), default=0)

    @property
    def trial_cost(self) -> float:
        """What a trial has cost on average, ungraded ones included. Before the first, the least it could."""
        if self._graded >= _ENOUGH_FOR_A_MEAN:
            return self._trial_dollars / self._graded
        return median_low(self._first_costs or [self._least_trial_cost])

    @property
    def unpriced(self) -> Trial | None:
        """One of the graded trials of unknown cost, once they are too many for the others to stand in for."""
        many = len(self._without_cost) >= max(_ENOUGH_UNPRICED, self._graded / 2)
        return self._without_cost[-1] if many else None

    @property
    def left(self) -> float:
        """How many more trials may start."""
        return self._left_beside(self.reflecting)

    @property
    def left_after_reflection(self) -> float:
        """The same, were another reflection to start. Until one has shown the cost, it runs alone."""
        gamble = self.max_cost and self.reflecting and not self._reflections
        too_dear = self._dollars_beside(self.reflecting + 1) <= 0
        return 0 if gamble or too_dear else self._left_beside(self.reflecting + 1)

    @property
    def total(self) -> float:
        """The trials that have started, and those that may yet."""
        return self.trials + self.left

    def _dollars_beside(self, reflections: int) -> float:
        each = self._reflection_dollars / max(self._reflections, 1) * _COST_SLACK
        return (self.max_cost or math.inf) - self.dollars - reflections * each

    def _left_beside(self, reflections: int) -> float:
        by_count = math.inf if self.max_trials is None else self.max_trials - self.trials
        if not self._counts_dollars:
            return by_count
        dollars, cost = self._dollars_beside(reflections), self.trial_cost * _COST_SLACK
        dollars -= 0 if self._is_metered else max(self._dearest - cost, 0)  # The last trial may be that dear.
        if dollars <= 0 or self.unpriced or self.exhausted:
            return 0
        return min(by_count, dollars // cost - self.running if cost else math.inf)

    @property
    def _counts_dollars(self) -> bool:
        return bool(self.max_cost and (self.typical_trial_cost or self._trial_dollars))

    @cached_property
    def _is_metered(self) -> bool:
        return isinstance(self._harness, Metered) and self._harness.uses_meter()

    def has_room(self) -> bool:
        if not (self.running and self.max_cost and self._counts_dollars):
            return True
        dollars, cost = self._dollars_beside(self.reflecting), self.trial_cost * _COST_SLACK
        if not self._is_metered:  # One more may run for each that has shown its cost.
            return self.running <= self._graded and (self.running + 1) * max(self._dearest, cost) <= dollars
        if not self._graded and self.running * self.typical_trial_cost > self.max_cost / 10:
            return False
        overrun = sum(max(spent - cost, 0) for spent in self._live.running()) if self._live else 0
        return (self.running + 1) * cost + overrun <= dollars

    def admit(self, job: Job) -> bool:
        if self.left - self.held_back(job) < 1:
            return False
        self.trials += 1
        self.running += 1
        if self._counts_dollars and self._is_metered:
            self._live = self._live or SharedTotal()
            kept = self.kept(job) * self.trial_cost * _COST_SLACK
            job.meter = self._live.meter(job.task.model_name, self._prices, kept)
            self._share()
        return True

    def settle(self, job: Job, trial: Trial | None) -> None:
        self.running -= 1
        if trial:
            self._charge(trial)
            # Not even a first call fits, so any further trial would be stopped too.
            self.exhausted |= trial.cause is Cause.OVER_BUDGET and not trial.usage.cost
        if job.meter and not self._share(job.meter) and trial and trial.usage.cost:
            self._is_metered = False  # The agent calls its model by means of its own.

    def _share(self, ended: Meter | None = None) -> float:
        return self._live.update(self._dollars_beside(self.reflecting), ended) if self._live else 0

    def recall(self, trial: Trial) -> None:
        """Count a trial that an earlier process paid for."""
        self.trials += 1
        self._charge(trial)

    def _charge(self, trial: Trial) -> None:
        self.usage += trial.usage
        self.spent = self.spent.plus(trial)
        cost = self.trial_cost if trial.usage.cost is None else trial.usage.cost
        self.dollars += cost
        if trial.cause is not Cause.OVER_BUDGET:  # What a runaway cost says nothing of the next trial.
            self._trial_dollars += cost
            self._dearest = max(self._dearest, cost)
        self.flagged += [trial] if trial.flag else []
        if trial.outcome == "ungraded":
            self.ungraded += 1
            return
        self._graded += 1
        if trial.usage.cost is None:
            self._without_cost.append(trial)
        elif self._graded < _ENOUGH_FOR_A_MEAN:
            self._first_costs.append(cost)

    def charge_reflection(self, usage: Usage, count: int = 1) -> None:
        self.reflection_usage += usage
        self._reflections += count
        self._reflection_dollars += usage.cost or 0
        self.dollars += usage.cost or 0
        self._share()

    def shortfall(self, jobs: Sequence[Job]) -> str:
        """Warn of the jobs that a limit kept from their end, and return the warning. Raises if none ran."""
        if not (missed := sum(not job.trial or job.trial.cause is Cause.OVER_BUDGET for job in jobs)):
            return ""
        self.require_known_costs()
        warning = (
            f"The budget ran out, at {self.trials} trials and {self.spent}, with {missed} of {len(jobs)} "
            "still to run. Raise it and run again: with a study, no finished trial is paid for twice."
        )
        if not any(job.trial for job in jobs):
            raise BudgetError(warning)
        logger.warning("%s", warning)
        return warning

    def too_small(self) -> BudgetError:
        return BudgetError(
            f"The budget ran out before a single proposal: {self.trials} trials, {self.ungraded} of them "
            f"ungraded, cost {self.spent}, and the rest would not see a candidate through validation "
            "and the test. Raise the budget: with a study_dir, nothing is paid for again."
        )

    def require_known_costs(self) -> None:
        if self.max_cost and self.unpriced:
            raise BudgetError(
                f"max_cost cannot hold, since the agent reported no usage in {self.unpriced.path}. "
                "Use max_metric_calls instead."
            )


def with_retries(trials: int) -> int:
    return trials + int(trials * _RETRY_SLACK)
