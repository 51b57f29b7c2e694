"""What a set of trials adds up to."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from statistics import NormalDist, fmean
from typing import Any, NamedTuple

from gepa_terminus._util.text import percent
from gepa_terminus.trial import Trial
from gepa_terminus.usage import Spent, Usage, dollars

_Z = NormalDist().inv_cdf(0.975)


def grouped[Key, Item](items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def natural(name: str) -> tuple[str, str]:
    """A key that sorts job5 before job49."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name


class Rate(NamedTuple):
    """A solve rate in which every task weighs the same, and its 95% interval."""

    value: float
    low: float
    high: float
    tasks: int

    def __str__(self) -> str:
        return f"{percent(self.value)} ({self.span})"

    @property
    def span(self) -> str:
        return f"{100 * self.low:.0f} to {percent(self.high)}"


def solve_rate(trials: Iterable[Trial]) -> Rate | None:
    """With Wilson's interval over tasks. Attempts at one task mostly agree, so they never narrow it."""
    by_task = grouped(trials, lambda trial: trial.task_id).values()
    if not (tasks := len(by_task)):
        return None
    value = fmean(fmean(trial.outcome == "solved" for trial in attempts) for attempts in by_task)
    centre = (tasks * value + _Z**2 / 2) / (tasks + _Z**2)
    margin = _Z * math.sqrt(tasks * value * (1 - value) + _Z**2 / 4) / (tasks + _Z**2)
    return Rate(value, max(min(centre - margin, value), 0), min(max(centre + margin, value), 1), tasks)


class Tally:
    def __init__(self, trials: Iterable[Trial]) -> None:
        self.trials = list(trials)
        self.graded = [trial for trial in self.trials if trial.outcome != "ungraded"]
        self.solved = sum(trial.outcome == "solved" for trial in self.graded)
        self.failed = len(self.graded) - self.solved
        self.ungraded = len(self.trials) - len(self.graded)

    @cached_property
    def by_task(self) -> dict[str, Tally]:
        groups = grouped(self.trials, lambda trial: trial.task_id)
        return {task_id: Tally(groups[task_id]) for task_id in sorted(groups, key=natural)}

    @cached_property
    def graded_tasks(self) -> set[str]:
        return {trial.task_id for trial in self.graded}

    def on(self, task_ids: set[str]) -> Tally:
        return Tally(trial for trial in self.trials if trial.task_id in task_ids)

    @cached_property
    def rate(self) -> Rate | None:
        return solve_rate(self.graded)

    @cached_property
    def rate_with_ungraded(self) -> Rate | None:
        """Every ungraded trial counts as a failure, as it does in the harnesses' own figures."""
        return solve_rate(self.trials)

    @property
    def outcome(self) -> str:
        if len(self.graded) > 1:
            return f"{self.solved} of {len(self.graded)} solved"
        return self.telling_trial.outcome

    @property
    def telling_trial(self) -> Trial:
        """The latest failure, or else the latest trial that was graded, or else the latest."""
        return ([t for t in self.graded if t.outcome == "failed"] or self.graded or self.trials)[-1]

    @cached_property
    def usage(self) -> Usage:
        return sum((trial.usage for trial in self.trials), Usage())

    @cached_property
    def spent(self) -> Spent:
        return Spent.of(trial.usage for trial in self.trials)

    @property
    def mean_cost(self) -> float | None:
        return None if self.usage.cost is None or not self.trials else self.usage.cost / len(self.trials)

    @property
    def mean_dollars(self) -> str:
        """Like `mean_seconds`, over the trials for which it is known."""
        counted = len(self.trials) - self.spent.left_out
        return dollars(self.spent.known / counted if counted else None)

    @property
    def cost_detail(self) -> str:
        """What the total leaves out, or else the mean."""
        return self.spent.gap or (f"{self.mean_dollars} a trial" if self.trials else "no trials yet")

    @property
    def mean_seconds(self) -> float | None:
        known = [trial.seconds for trial in self.trials if trial.seconds is not None]
        return fmean(known) if known else None

    @property
    def cache_hit_rate(self) -> float | None:
        """The share of input tokens that were read from the provider's cache.

        Trials of unknown cost that show no caching are left out, since the harness's estimate never does.
        """
        usages = (trial.usage for trial in self.trials)
        counted = [u for u in usages if u.cost is not None or u.total_input_tokens > u.input_tokens]
        total = sum(usage.total_input_tokens for usage in counted)
        return sum(usage.cache_read_tokens for usage in counted) / total if total else None

    def as_dict(self) -> dict[str, Any]:
        return {
            "trials": len(self.trials),
            "solved": self.solved,
            "failed": self.failed,
            "ungraded": self.ungraded,
            "usage": self.usage.model_dump(),
            "known_cost": self.spent.known,
            "trials_of_unknown_cost": self.spent.left_out,
            "mean_cost": self.mean_cost,
            "mean_seconds": self.mean_seconds,
            "cache_hit_rate": self.cache_hit_rate,
        }

    def rates_as_dict(self) -> dict[str, Any]:
        rates = {"solve_rate": self.rate, "solve_rate_with_ungraded": self.rate_with_ungraded}
        return {name: rate and rate._asdict() for name, rate in rates.items()}
