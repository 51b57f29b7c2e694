"""What a budget buys, in dollars, hours and the gain that a test could see."""

import math
from collections.abc import Sequence
from statistics import fmean

from pydantic import BaseModel, ConfigDict

from gepa_terminus.progress.text import count
from gepa_terminus.task import TaskInfo

_TRIALS_PER_PROPOSAL = 7
"""The mean in the replay benchmark."""
_AGENT_SECONDS = 817
"""The mean of 6,199 Terminus-2 trials on Terminal-Bench 2, by 16 models."""
_SANDBOX_SECONDS = 31
"""The median time that a trial of Terminal-Bench 1 spends outside its agent."""


def typical_seconds(tasks: Sequence[TaskInfo]) -> float:
    """How long a trial of these tasks is taken to last until one has run."""
    return _SANDBOX_SECONDS + fmean(min(task.time_limit or math.inf, _AGENT_SECONDS) for task in tasks)


def say_time(
    hours: float, slots: int, basis: str = "typical of Terminal-Bench, within these time limits"
) -> str:
    amount = f"{hours:,.1f} hours" if hours >= 1 else count(math.ceil(60 * hours), "minute")
    return f"Estimated time: {amount}, at {count(slots, 'trial')} at once ({basis})."


def say_gain(detectable: float) -> str:
    if detectable >= 1:
        return "The test has too few tasks to be likely to show any gain."
    return f"The test is likely to show a true gain of {100 * detectable:.0f} points or more."


class Plan(BaseModel):
    """What `optimize(dry_run=True)` returns: what the same call would spend and could show. `print` it."""

    model_config = ConfigDict(frozen=True)

    n_train: int
    n_val: int
    n_test: int
    max_cost: float | None
    trials: int | None
    """The most that the budget buys. None where only dollars are limited, and trials are free."""
    trial_cost: float | None
    cost: float | None
    """The dollars for those trials, without reflection. None where the model has no price."""
    hours: float | None
    """The time for those that are still to run."""
    detectable: float | None
    """The smallest gain in solve rate that the held-out test shows four times in five. None with no test."""
    n_concurrent: int
    test_attempts: int
    fewest_trials: int
    trials_done: int
    reflection_counted: bool

    def __str__(self) -> str:
        lines = [f"Tasks: {self.n_train} training, {self.n_val} validation, {self.n_test} held out."]
        if self.trials is not None:
            lines += [self._cost(), self._time(), self._purchase(self.trials)]
        if self.trials_done:
            lines.append(f"The study has run {self.trials_done} of them already.")
        if self.detectable is not None:
            lines.append(say_gain(self.detectable))
        if not self.reflection_counted:
            lines.append("The reflection model reports no cost, so its cost is not counted.")
        return "\n".join(lines)

    def _purchase(self, trials: int) -> str:
        if trials < self.fewest_trials:
            return (
                f"At that cost the budget buys about {trials} trials, and one proposal takes "
                f"{self.fewest_trials}. The run stops early unless its first trials prove cheaper."
            )
        test = 2 * self.n_test * self.test_attempts
        proposals = 1 + max(trials - self.fewest_trials - test + 2 * self.n_test, 0) // _TRIALS_PER_PROPOSAL
        held = (
            f", and {test} trials for the held-out test ({self.test_attempts} a task on each side)"
            if test
            else ""
        )
        return f"The budget buys up to {trials} trials: about {count(proposals, 'proposal')}{held}."

    def _cost(self) -> str:
        if self.trial_cost is None:
            return "The agent's model has no known price."
        if not self.trial_cost:
            return "The agent's model costs nothing."
        basis = "the mean so far" if self.trials_done else "typical of Terminal-Bench at this model's prices"
        limit = f" The limit is ${self.max_cost:.2f}." if self.max_cost else ""
        return f"Estimated cost: ${self.cost:.2f}, at ${self.trial_cost:.3f} a trial ({basis}).{limit}"

    def _time(self) -> str:
        basis = ["the pace so far"] if self.trials_done else []
        return say_time(self.hours or 0, self.n_concurrent, *basis)
