"""Hard limits on trials and dollars."""

import math
from collections.abc import Callable, Iterable
from statistics import median_low

from gepa_terminus.errors import BudgetError, require_at_least
from gepa_terminus.pricing import Prices, price_of
from gepa_terminus.rollouts.job import Job
from gepa_terminus.trial import Trial
from gepa_terminus.usage import Usage

TYPICAL_TRIAL = Usage(input_tokens=20_000, cache_read_tokens=950_000, output_tokens=9_000)
"""The mean of ten Terminal-Bench 2 trials, which cost $0.48 each on Claude Sonnet 4.5."""
_SMALLEST_TRIAL = Usage(input_tokens=500, output_tokens=50)
_TEST_SHARE = 0.3
_MOST_TEST_ATTEMPTS = 5
_RETRY_SLACK = 0.05
_COST_SLACK = 1.1
_ENOUGH_FOR_A_MEAN = 8
"""Before that many trials, one dear task would make the whole study look unaffordable."""


class Budget:
    """Counts what a study has spent, and refuses a trial that would take it past a limit.

    Dollars are turned into trials at the mean cost so far, so that everything else can plan in trials.
    """

    def __init__(self, max_metric_calls: int | None, max_cost: float | None) -> None:
        if max_metric_calls is None and max_cost is None:
            raise ValueError("Give max_metric_calls, max_cost or both: a search does not stop by itself.")
        if max_metric_calls is not None:
            require_at_least(1, max_metric_calls=max_metric_calls)
        if max_cost is not None and not 0 < max_cost < math.inf:
            raise ValueError(f"max_cost must be a positive number of dollars, not {max_cost!r}.")
        self.max_trials, self.max_cost = max_metric_calls, max_cost
        self.trials = self.running = self.ungraded = 0
        self.usage = self.reflection_usage = Usage()
        self.dollars = 0.0
        """What is known to be spent, reflection included."""
        self.held_back: Callable[[Job], float] = lambda job: 0
        """How many trials a job must leave for more important ones."""
        self.unpriced: Trial | None = None
        self.priced = False
        self._graded = 0
        self._first_costs: list[float] = []
        self._trial_dollars = self._least_trial_cost = self.typical_trial_cost = 0.0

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
    def left(self) -> float:
        """How many more trials may start."""
        by_count = math.inf if self.max_trials is None else self.max_trials - self.trials
        if self.max_cost is None:
            return by_count
        if self.dollars >= self.max_cost or self.unpriced:
            return 0
        cost = self.trial_cost * _COST_SLACK
        return min(by_count, (self.max_cost - self.dollars) // cost - self.running if cost else math.inf)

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
        cost = self.trial_cost if trial.usage.cost is None else trial.usage.cost
        self.dollars += cost
        self._trial_dollars += cost
        self.ungraded += trial.outcome == "ungraded"
        self._graded += trial.outcome != "ungraded"
        if trial.outcome != "ungraded" and self._graded < _ENOUGH_FOR_A_MEAN:
            self._first_costs.append(cost)
        if trial.usage.cost is None and trial.outcome != "ungraded":
            self.unpriced = trial

    def charge_reflection(self, usage: Usage) -> None:
        self.reflection_usage += usage
        self.dollars += usage.cost or 0

    def too_small(self) -> BudgetError:
        return BudgetError(
            f"The budget ran out before a single proposal: {self.trials} trials, {self.ungraded} of them "
            f"ungraded, cost {self.usage.dollars}, and the rest would not see a candidate through validation "
            "and the test. Raise the budget: with a study_dir, nothing is paid for again."
        )

    def require_known_costs(self) -> None:
        if self.max_cost and self.unpriced:
            raise BudgetError(
                f"max_cost cannot hold, since the agent reported no usage in {self.unpriced.path}. "
                "Use max_metric_calls instead."
            )


def attempts_for_test(total_trials: float, n_tasks: int, needed_by_search: int) -> int:
    """Attempts for each task and side of the held-out test: about 30% of the budget, and at least one."""
    share = min(
        _TEST_SHARE * total_trials, total_trials - needed_by_search, 2 * n_tasks * _MOST_TEST_ATTEMPTS
    )
    return max(int(share // (2 * n_tasks)), 1) if n_tasks else 0


def with_retries(trials: int) -> int:
    return trials + int(trials * _RETRY_SLACK)
