"""What a budget buys."""

from pydantic import BaseModel, ConfigDict

from gepa_terminus.progress.text import count

_TRIALS_PER_PROPOSAL = 7
"""The mean in the replay benchmark."""


class Plan(BaseModel):
    model_config = ConfigDict(frozen=True)

    n_train: int
    n_val: int
    n_test: int
    max_cost: float | None
    trials: int | None
    """None where only dollars are limited, and trials are free."""
    trial_cost: float | None
    test_attempts: int
    fewest_trials: int
    trials_done: int
    reflection_counted: bool

    def __str__(self) -> str:
        lines = [f"Tasks: {self.n_train} training, {self.n_val} validation, {self.n_test} held out."]
        if self.trials is not None:
            lines += [self._cost(self.trials), self._purchase(self.trials)]
        if self.trials_done:
            lines.append(f"The study has run {self.trials_done} of them already.")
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

    def _cost(self, trials: int) -> str:
        if self.trial_cost is None:
            return "The agent's model has no known price."
        if not self.trial_cost:
            return "The agent's model costs nothing."
        basis = "the mean so far" if self.trials_done else "typical of Terminal-Bench at this model's prices"
        limit = f" The limit is ${self.max_cost:.2f}." if self.max_cost else ""
        each = f"at ${self.trial_cost:.3f} a trial ({basis})"
        return f"Estimated cost: ${trials * self.trial_cost:.2f}, {each}.{limit}"
