"""How many trials may run at once."""

from gepa_terminus.causes import Cause
from gepa_terminus.trial import Trial

_SUSTAINED_RATE_LIMITS = 3
_ROUNDS_AFTER_CROWDING = 5


class Throttle:
    """A number of slots that rate limits and a full machine cut, and that graded trials win back singly."""

    def __init__(self, n_concurrent: int) -> None:
        self.slots = self._most_slots = n_concurrent
        self._trials_before_growth = 0

    def limit_to(self, slots: int) -> None:
        """The machine has no room for more. Each new try at more wastes a trial, so those are rare."""
        self.slots = min(self.slots, slots)
        self._trials_before_growth = _ROUNDS_AFTER_CROWDING * self.slots

    def note(self, trial: Trial) -> None:
        if trial.cause is Cause.STARVED:
            self.limit_to(max(1, self.slots // 2))
        elif trial.cause is Cause.RATE_LIMIT:
            self.slots = max(1, self.slots // 2)
        elif trial.outcome == "ungraded":
            return
        elif trial.rate_limits >= _SUSTAINED_RATE_LIMITS:
            self.slots = max(1, self.slots - 1)
        elif self._trials_before_growth:
            self._trials_before_growth -= 1
        else:
            self.slots = min(self._most_slots, self.slots + 1)
