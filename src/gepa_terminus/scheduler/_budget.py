"""Hard limits on trials and dollars."""

import logging
import math
import threading
from collections.abc import Iterable, Sequence
from functools import cached_property
from statistics import median_low

from gepa_terminus._events import Spending
from gepa_terminus._pricing import Prices, price_of
from gepa_terminus._util.arguments import require_limits
from gepa_terminus.causes import Cause
from gepa_terminus.errors import BudgetError
from gepa_terminus.harnesses import Harness, Metered
from gepa_terminus.harnesses._meter import Meter, SharedTotal
from gepa_terminus.scheduler._job import Job
from gepa_terminus.trial import Totals, Trial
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


class Budget:
    """A count of what has been spent, which refuses a trial that would take it past a limit.

    Dollars are turned into trials at the mean cost so far, so that everything else can plan in trials.
    Running trials share a live total, and stop at the limit. Where a trial's cost is known only at its end,
    each running one is taken to cost as much as the dearest so far.
    """

    def __init__(
        self,
        max_trials: int | None,
        max_cost: float | None,
        harness: Harness,
        model_names: Iterable[str],
        prices: Prices,
    ) -> None:
        require_limits(max_trials, max_cost)
        listed = {name: price_of(name, prices) for name in model_names}
        if max_cost and (unknown := [name for name, price in listed.items() if price is None]):
            raise BudgetError(
                f"max_cost cannot hold, since {unknown[0]} has no known price. Give TerminusAdapter(prices="
                f'{{"{unknown[0]}": Price(input=..., output=...)}}) in dollars per million tokens, or use '
                "max_metric_calls."
            )
        known = [price for price in listed.values() if price]
        self.max_trials, self.max_cost = max_trials, max_cost
        self.priced = all(listed.values())
        self.typical_trial_cost = max((price.of(TYPICAL_TRIAL) for price in known), default=0)
        self.trials = 0
        """Those that have started."""
        self.totals = Totals()
        """Of those that have ended."""
        self.flagged: list[Trial] = []
        self._harness, self._prices = harness, dict(prices)
        self._least_trial_cost = min((price.of(_SMALLEST_TRIAL) for price in known), default=0)
        self._lock = threading.Lock()
        self._live: SharedTotal | None = None
        self._exhausted = False
        self._running = self._reflecting = self._reflections = 0
        self._dollars = self._trial_dollars = self._reflection_dollars = self._dearest = 0.0
        self._without_cost: list[Trial] = []
        self._first_costs: list[float] = []

    @property
    def trial_cost(self) -> float:
        """What a trial has cost on average, ungraded ones included. Before the first, the least it could."""
        if self.totals.graded >= _ENOUGH_FOR_A_MEAN:
            return self._trial_dollars / self.totals.graded
        return median_low(self._first_costs or [self._least_trial_cost])

    @property
    def _mostly_unpriced(self) -> bool:
        return len(self._without_cost) >= max(_ENOUGH_UNPRICED, self.totals.graded / 2)

    @property
    def left(self) -> float:
        """How many more trials may start."""
        return self._left_beside(self._reflecting)

    @property
    def left_after_reflection(self) -> float:
        """The same, were another reflection to start. Until one has shown the cost, it runs alone."""
        cost_unknown = self.max_cost and self._reflecting and not self._reflections
        too_dear = self._dollars_beside(self._reflecting + 1) <= 0
        return 0 if cost_unknown or too_dear else self._left_beside(self._reflecting + 1)

    @property
    def total(self) -> float:
        """The trials that have started, and those that may yet."""
        return self.trials + self.left

    def spending(self, open_jobs: int) -> Spending:
        dollars = None if self._mostly_unpriced else self._dollars
        return Spending(self.totals, dollars, self.max_cost, max(self.left, 0) + self._running, open_jobs)

    def _dollars_beside(self, reflections: int) -> float:
        each = self._reflection_dollars / max(self._reflections, 1) * _COST_SLACK
        return (self.max_cost or math.inf) - self._dollars - reflections * each

    def _left_beside(self, reflections: int) -> float:
        by_count = math.inf if self.max_trials is None else self.max_trials - self.trials
        if not self._counts_dollars:
            return by_count
        dollars, cost = self._dollars_beside(reflections), self.trial_cost * _COST_SLACK
        dollars -= 0 if self._is_metered else max(self._dearest - cost, 0)  # The last trial may be that dear.
        if dollars <= 0 or self._mostly_unpriced or self._exhausted:
            return 0
        return min(by_count, dollars // cost - self._running if cost else math.inf)

    @property
    def _counts_dollars(self) -> bool:
        return bool(self.max_cost and (self.typical_trial_cost or self._trial_dollars))

    @cached_property
    def _is_metered(self) -> bool:
        return isinstance(self._harness, Metered) and self._harness.uses_meter()

    def has_room(self) -> bool:
        """Whether another trial may start beside the running ones. If not, the queue waits for one to end."""
        running, graded = self._running, self.totals.graded
        if not (running and self.max_cost and self._counts_dollars):
            return True
        dollars, cost = self._dollars_beside(self._reflecting), self.trial_cost * _COST_SLACK
        if not self._is_metered:  # One more may run for each that has shown its cost.
            return running <= graded and (running + 1) * max(self._dearest, cost) <= dollars
        if not graded and running * self.typical_trial_cost > self.max_cost / 10:
            return False
        overrun = sum(max(spent - cost, 0) for spent in self._live.running()) if self._live else 0
        return (running + 1) * cost + overrun <= dollars

    def admit(self, job: Job) -> bool:
        """Count a try of a job that is about to start, or refuse it."""
        if admitted := self.left - job.reserve().wanted >= 1:
            self.trials += 1
            self._running += 1
        return admitted

    def meter_for(self, job: Job) -> Meter | None:
        """An admitted try's access to the live total, where there is one."""
        if not (self._counts_dollars and self._is_metered):
            return None
        with self._lock:
            self._live = self._live or SharedTotal()
            self._share()
        kept = job.reserve().needed * self.trial_cost * _COST_SLACK
        return self._live.meter(job.task.model_name, self._prices, kept)

    def settle(self, trial: Trial | None, meter: Meter | None) -> None:
        """Charge an admitted try. `trial` is None if it was cancelled before it cost anything."""
        with self._lock:
            self._running -= 1
            if trial:
                self._charge(trial)
                # Not even a first call fits, so any further trial would be stopped too.
                self._exhausted |= trial.cause is Cause.OVER_BUDGET and not trial.usage.cost
            if meter and not self._share(meter) and trial and trial.usage.cost:
                self._is_metered = False  # The agent calls its model by means of its own.

    def release_reserve(self) -> None:
        """Say that the trials for which money was kept are now to run."""
        self._exhausted = False

    def _share(self, ended: Meter | None = None) -> float:
        return self._live.update(self._dollars_beside(self._reflecting), ended) if self._live else 0

    def recall(self, trial: Trial) -> None:
        """Count a trial that an earlier process paid for."""
        self.trials += 1
        self._charge(trial)

    def start_afresh(self) -> None:
        """Raise the limits by what has been spent, so that they cover only the trials that follow."""
        self.max_trials = self.max_trials and self.max_trials + self.trials
        self.max_cost = self.max_cost and self.max_cost + self._dollars

    def _charge(self, trial: Trial) -> None:
        # A trial of unknown cost counts as an average one.
        cost = self.trial_cost if trial.usage.cost is None else trial.usage.cost
        self._dollars += cost
        if trial.cause is not Cause.OVER_BUDGET:  # What a runaway cost says nothing of the next trial.
            self._trial_dollars += cost
            self._dearest = max(self._dearest, cost)
        self.totals = self.totals.plus(trial)
        self.flagged += [trial] if trial.flag else []
        if trial.outcome != "ungraded" and trial.usage.cost is None:
            self._without_cost.append(trial)
        elif trial.outcome != "ungraded" and self.totals.graded < _ENOUGH_FOR_A_MEAN:
            self._first_costs.append(cost)

    def expect_reflections(self, count: int) -> None:
        """Set aside the mean cost of each reflection that is under way."""
        self._reflecting = count

    def charge_reflection(self, usage: Usage, count: int = 1) -> None:
        with self._lock:
            self._reflections += count
            self._reflection_dollars += usage.cost or 0
            self._dollars += usage.cost or 0
            self._share()

    def warn_of_missed(self, jobs: Sequence[Job], *, some_stored: bool = False) -> str:
        """Warn of the jobs that a limit kept from their end, and return the warning. Raises if none ran."""
        if not (missed := sum(not job.trial or job.trial.cause is Cause.OVER_BUDGET for job in jobs)):
            return ""
        self.require_known_costs()
        warning = (
            f"The budget ran out, at {self.trials} trials and {self.totals.spent}, with {missed} of "
            f"{len(jobs)} still to run. Raise it and run again: with a study, no finished trial is paid for "
            "twice."
        )
        if not (some_stored or any(job.trial for job in jobs)):
            raise BudgetError(warning)
        logger.warning("%s", warning)
        return warning

    def too_small(self) -> BudgetError:
        return BudgetError(
            f"The budget ran out before a single proposal: {self.trials} trials, {self.totals.ungraded} of "
            f"them ungraded, cost {self.totals.spent}, and the rest would not see a candidate through "
            "validation and the test. Raise the budget: with a study_dir, nothing is paid for again."
        )

    def require_known_costs(self) -> None:
        if self.max_cost and self._mostly_unpriced:
            raise BudgetError(
                f"max_cost cannot hold, since the agent reported no usage in {self._without_cost[-1].path}. "
                "Use max_metric_calls instead."
            )


def with_retries(trials: int) -> int:
    return trials + int(trials * _RETRY_SLACK)
