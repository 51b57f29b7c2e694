"""What a budget buys, in dollars, hours and the gain that a test could see."""

import logging
import math
from collections.abc import Iterable, Sequence
from statistics import fmean

from pydantic import BaseModel, ConfigDict

from gepa_terminus._util.text import count
from gepa_terminus.harnesses import Harness
from gepa_terminus.task import TerminalBenchTask

logger = logging.getLogger(__name__)

_AGENT_SECONDS = 817
"""The mean of 6,199 Terminus-2 trials on Terminal-Bench 2, by 16 models."""
_SANDBOX_SECONDS = 31
"""The median time that a trial of Terminal-Bench 1 spends outside its agent."""


class Plan(BaseModel):
    """What a call would spend and could show. `print` it before you pay.

    `optimize`, `evaluate` and `compare` return one when given `dry_run=True`.
    """

    model_config = ConfigDict(frozen=True)

    n_train: int = 0
    n_val: int = 0
    test_ids: tuple[str, ...]
    """The tasks that the result will rest on, without those that a prompt was tuned on."""
    n_test: int
    test_attempts: int
    adaptive: bool = False
    """Whether the test chooses which tasks to repeat, so that `test_attempts` is a mean."""
    max_trials: int | None
    max_cost: float | None
    trials: int | None
    """The most that will run. None where only dollars are limited, and trials are free."""
    trial_cost: float | None
    cost: float | None
    """The dollars for those trials, without reflection. None where the model has no price."""
    hours: float | None
    """The time for those that are still to run, with every slot busy."""
    detectable: float | None
    """The smallest gain in solve rate that the test shows four times in five. None with no test."""
    n_concurrent: int
    fewest_trials: int = 0
    """What a search needs for one tested proposal."""
    proposals: int | None = None
    trials_done: int = 0
    reflection_counted: bool = True
    warnings: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "\n".join([self.summary, *self.warnings])

    @property
    def summary(self) -> str:
        """The plan in sentences, without its warnings."""
        lines = [f"Tasks: {self.n_train} training, {self.n_val} validation, {self.n_test} held out."]
        if not self.n_train:
            prompts = count(1 if self.detectable is None else 2, "prompt")
            attempts, trials = count(self.test_attempts, "attempt"), count(self.trials or 0, "trial")
            lines = [f"{prompts} on {count(self.n_test, 'task')}, {attempts} each: {trials}."]
            if self.adaptive:
                lines = [
                    f"{prompts} on {count(self.n_test, 'task')}: about {trials}, repeated where the two are "
                    "likeliest to disagree. A clear answer ends it sooner."
                ]
        if self.trials is not None:
            purchase = self._purchase(self.trials) if self.n_train else self._early_end(self.trials)
            lines += [self._cost(), self._time(), purchase]
        if self.trials_done:
            lines.append(f"The study has run {self.trials_done} of them already.")
        if self.detectable == 1:
            lines.append("The test has too few tasks to be likely to show any gain.")
        elif self.detectable:
            lines.append(
                f"The test is likely to show a true gain of {100 * self.detectable:.0f} points or more."
            )
        if not self.reflection_counted:
            lines.append("The reflection model reports no cost, so its cost is not counted.")
        return "\n".join(filter(None, lines))

    def _purchase(self, trials: int) -> str:
        if trials < self.fewest_trials:
            return (
                f"At that cost the budget buys about {trials} trials, and one proposal takes "
                f"{self.fewest_trials}. The run stops early unless its first trials prove cheaper."
            )
        bought = f"The budget buys up to {trials} trials: about {count(self.proposals or 0, 'proposal')}"
        if not (test := 2 * self.n_test * self.test_attempts):
            return f"{bought}."
        each = f"{self.test_attempts} a task on each side, on average"
        return f"{bought}, and {test} trials for the held-out test ({each})."

    def _early_end(self, trials: int) -> str:
        by_cost = self.max_cost / self.trial_cost if self.max_cost and self.trial_cost else trials
        covered = int(min(by_cost, self.max_trials or trials))
        return f"The budget is likely to end the run after about {count(covered, 'trial')}." * (
            covered < trials
        )

    def _cost(self) -> str:
        if self.trial_cost is None:
            return "The agent's model has no known price."
        if not self.trial_cost:
            return "The agent's model costs nothing."
        basis = "the mean so far" if self.trials_done else "typical of Terminal-Bench at this model's prices"
        limit = f" The limit is ${self.max_cost:.2f}." if self.max_cost else ""
        return f"Estimated cost: ${self.cost:.2f}, at ${self.trial_cost:.3f} a trial ({basis}).{limit}"

    def _time(self) -> str:
        hours = self.hours or 0
        basis = (
            "the pace so far" if self.trials_done else "typical of Terminal-Bench, within these time limits"
        )
        amount = f"{hours:,.1f} hours" if hours >= 1 else count(math.ceil(60 * hours), "minute")
        return f"Estimated time: {amount}, at {count(self.n_concurrent, 'trial')} at once ({basis})."


def log_plan(plan: Plan) -> None:
    logger.info("%s", plan.summary)
    for warning in plan.warnings:
        logger.warning("%s", warning)


def seconds_per_trial(
    harness: Harness, tasks: Sequence[TerminalBenchTask], seen: Iterable[float | None]
) -> float:
    """The mean of the trials seen so far. Before any, what is typical within these tasks' time limits."""
    limits = (harness.tasks()[task.task_id].time_limit or math.inf for task in tasks)
    return fmean([*filter(None, seen)] or [_SANDBOX_SECONDS + min(limit, _AGENT_SECONDS) for limit in limits])
