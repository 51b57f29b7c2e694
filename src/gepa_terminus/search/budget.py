"""Hard limits on trials and dollars."""

import math
from collections.abc import Callable, Iterable
from statistics import median_low

from gepa_terminus.errors import BudgetError, require_at_least
from gepa_terminus.pricing import Prices, price_of
from gepa_terminus.progress.text import Spent
from gepa_terminus.rollouts.job import Job
from gepa_terminus.trial import Trial
from gepa_terminus.usage import Usage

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
    """

    def __init__(self, max_metric_calls: int | None, max_cost: float | None) -> None:
        if max_metric_calls is None and max_cost is None:
            raise ValueError("Give max_metric_calls, max_cost or both: a search does not stop by itself.")
        require_limits(max_metric_calls, max_cost)
        self.max_trials, self.max_cost = max_metric_calls, max_cost
        self.trials = self.running = self.ungraded = self.reflecting = 0
        self.usage = self.reflection_usage = Usage()
        self.spent = Spent()
        self.dollars = 0.0
        """What is spent, reflection included. A trial of unknown cost counts as an average one."""
        self.held_back: Callable[[Job], float] = lambda job: 0
        """How many trials a job must leave for more important ones."""
        self.priced = False
        self._graded = self._reflections = 0
        self._without_cost: list[Trial] = []
        self._first_costs: list[float] = []
        self._trial_dollars = self._reflection_dollars = 0.0
        self._least_trial_cost = self.typical_trial_cost = 0.0

    def learn_prices(self, model_names: Iterable[str], prices: Prices) -> None:
        listed = {name: price_of(name, prices) for name in model_names}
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
        if self.max_cost is None or not (self.typical_trial_cost or self._trial_dollars):
            return by_count
        dollars, cost = self._dollars_beside(reflections), self.trial_cost * _COST_SLACK
        if dollars <= 0 or self.unpriced:
            return 0
        return min(by_count, dollars // cost - self.running if cost else math.inf)

    def admit(self, job: Job) -> bool:
        # Until some trial has shown the cost, those running could typically cost a tenth of the limit.
        gamble = 0 if self._graded or job.tries else self.running * self.typical_trial_cost
        if self.left - self.held_back(job) < 1 or (self.max_cost and gamble > self.max_cost / 10):
            return False
        self.trials += 1
        self.running += 1
        return True

    def settle(self, job: Job, trial: Trial | None) -> None:
        self.running -= 1
        if trial:
            self._charge(trial)

    def recall(self, trial: Trial) -> None:
        """Count a trial that an earlier process paid for."""
        self.trials += 1
        self._charge(trial)

    def _charge(self, trial: Trial) -> None:
        self.usage += trial.usage
        self.spent = self.spent.plus(trial)
        cost = self.trial_cost if trial.usage.cost is None else trial.usage.cost
        self.dollars += cost
        self._trial_dollars += cost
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
