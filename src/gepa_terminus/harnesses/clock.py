"""An agent's time limit, which stands still while the model's provider is failing."""

import math
import time
from typing import Any

from tenacity import RetryCallState, retry_if_exception, wait_exponential_jitter

from gepa_terminus.causes import Cause, cause_of_provider_error

ALLOWANCE_SECONDS = 3600
"""Added to the harness's own limit, so that it never fires on time that this clock has given back."""

_MOST_LOST_SECONDS = ALLOWANCE_SECONDS / 2
_LONGEST_CALL_SECONDS = 600
_FIRST_CALL_PATIENCE_SECONDS = 60
_PERMANENT_STATUSES = {400, 403, 404, 405, 413, 422}
_backoff = wait_exponential_jitter(max=30)


def describe(error: BaseException) -> str:
    name, text = type(error).__name__, str(error)
    return text if name in text else f"{name}: {text}"


def _may_pass(error: BaseException) -> bool:
    return (
        isinstance(error, Exception)
        and cause_of_provider_error(describe(error)) in (Cause.PROVIDER, Cause.RATE_LIMIT)
        and getattr(error, "status_code", None) not in _PERMANENT_STATUSES
    )


class AgentClock:
    """Counts an agent's time from now. Make each model call under `tenacity.Retrying(**clock.retries())`.

    `patience` is how long one call is retried. It defaults to the time limit, at most ten minutes.
    """

    def __init__(self, limit: float | None, patience: float | None = None) -> None:
        self.limit = limit or math.inf
        self.rate_limits = 0
        self._patience = min(self.limit, _LONGEST_CALL_SECONDS) if patience is None else patience
        self._started = self._attempt_started = time.monotonic()
        self._lost = 0.0
        self._calls = 0

    @property
    def remaining(self) -> float:
        return self.limit + self._lost - (time.monotonic() - self._started)

    @property
    def call_timeout(self) -> float:
        """A call that takes longer has hung. A shorter one may overrun the limit: it is paid for already."""
        return min(max(2 * self.limit, 30), _LONGEST_CALL_SECONDS)

    def retries(self) -> dict[str, Any]:
        self._calls += 1
        return {
            "retry": retry_if_exception(_may_pass),
            "before": self._give_back_failed_attempt,
            "after": self._count_rate_limit,
            "wait": self._wait,
            "stop": self._out_of_patience,
            "reraise": True,
        }

    def _give_back_failed_attempt(self, state: RetryCallState) -> None:
        now = time.monotonic()
        if state.attempt_number > 1:
            self._lost += now - self._attempt_started
        self._attempt_started = now

    def _count_rate_limit(self, state: RetryCallState) -> None:
        error = state.outcome and state.outcome.exception()
        self.rate_limits += getattr(error, "status_code", None) == 429

    def _wait(self, state: RetryCallState) -> float:
        error = state.outcome and state.outcome.exception()
        asked = str((getattr(error, "litellm_response_headers", None) or {}).get("retry-after", ""))
        return max(min(float(asked), 120) if asked.isdecimal() else 0, _backoff(state))

    def _out_of_patience(self, state: RetryCallState) -> bool:
        # Until the first reply nothing has been paid for, so giving up loses little.
        patience = self._patience if self._calls > 1 else min(self._patience, _FIRST_CALL_PATIENCE_SECONDS)
        waited = state.attempt_number > 1 and (state.seconds_since_start or 0) >= patience
        return waited or self._lost > _MOST_LOST_SECONDS
