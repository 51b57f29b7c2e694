"""An agent's time limit, which stands still while the model's provider is failing."""

import math
import threading
import time
from typing import Any

from tenacity import RetryCallState, wait_exponential_jitter

from gepa_terminus._util.provider_errors import describe, is_from_model_client
from gepa_terminus.causes import Cause, cause_of_provider_error
from gepa_terminus.harnesses import _meter as meter

ALLOWANCE_SECONDS = 3600
"""Added to the harness's own limit, so that it never fires on time that this clock has given back."""

_MOST_LOST_SECONDS = ALLOWANCE_SECONDS / 2
_LONGEST_CALL_SECONDS = 600
_FIRST_CALL_PATIENCE_SECONDS = 60
_UNTRIED_PATIENCE_SECONDS = 12
"""Two rounds of trials that each wait this long fit into a minute."""
_PERMANENT_STATUSES = {400, 403, 404, 405, 413, 422}
_backoff = wait_exponential_jitter(max=30)

untried_model = threading.Event()
"""Set in a trial's process while the run's model has never answered, so that a dead one is soon given up."""


def _cause_of(state: RetryCallState) -> Cause | None:
    error = state.outcome and state.outcome.exception()
    return cause_of_provider_error(describe(error)) if isinstance(error, Exception) else None


def _may_pass(state: RetryCallState) -> bool:
    error, cause = state.outcome and state.outcome.exception(), _cause_of(state)
    if error is None:
        untried_model.clear()
    elif isinstance(error, Exception) and is_from_model_client(error):
        # Raised again while Terminus handles an overflow, it would lose its context and so its response.
        error.__cause__ = error.__cause__ or error.__context__
    permanent = getattr(error, "status_code", None) in _PERMANENT_STATUSES
    return cause is Cause.RATE_LIMIT or (cause in (Cause.PROVIDER, Cause.EMPTY_REPLIES) and not permanent)


class AgentClock:
    """Counts an agent's time from now. Make each model call under `tenacity.Retrying(**clock.retries())`.

    `patience` is how long one call is retried. It defaults to the time limit, at most ten minutes.
    `used` is the seconds that have already gone.
    """

    def __init__(self, limit: float | None, patience: float | None = None, used: float = 0) -> None:
        self.limit = limit or math.inf
        self.rate_limits = 0
        self._patience = min(self.limit, _LONGEST_CALL_SECONDS) if patience is None else patience
        self._patience_was_chosen = patience is not None
        self._started = self._attempt_started = time.monotonic()
        self._started -= used
        self._lost = 0.0
        self._calls = 0

    @property
    def remaining(self) -> float:
        return self.limit + self._lost - (time.monotonic() - self._started)

    @property
    def call_options(self) -> dict[str, Any]:
        """For litellm. A retry inside its client would count against the agent's time.

        A call that outlasts the timeout has hung. A shorter one is paid for, and may overrun the limit.
        """
        return {"timeout": min(max(2 * self.limit, 30), _LONGEST_CALL_SECONDS), "max_retries": 0}

    def reserve(self, request: object) -> float:
        """Set a call's cost aside under the limit, off the clock. Give the result to `meter.release`."""
        started = time.monotonic()
        reserved = meter.current.reserve(len(str(request))) if meter.current else 0
        self._attempt_started = time.monotonic()
        self._lost += self._attempt_started - started
        return reserved

    def retries(self) -> dict[str, Any]:
        self._calls += 1
        return {
            "retry": _may_pass,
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
        self.rate_limits += _cause_of(state) is Cause.RATE_LIMIT

    def _wait(self, state: RetryCallState) -> float:
        error = state.outcome and state.outcome.exception()
        asked = str((getattr(error, "litellm_response_headers", None) or {}).get("retry-after", ""))
        wait = max(min(float(asked), 120) if asked.isdecimal() else 0, _backoff(state))
        if self._may_be_dead(state):
            return min(wait, max(_UNTRIED_PATIENCE_SECONDS - (state.seconds_since_start or 0), 0))
        return wait

    def _may_be_dead(self, state: RetryCallState) -> bool:
        """A rate limit shows that the model is there."""
        return untried_model.is_set() and not self._patience_was_chosen and _cause_of(state) is Cause.PROVIDER

    def _out_of_patience(self, state: RetryCallState) -> bool:
        # Until the first reply nothing has been paid for, so giving up loses little.
        patience = self._patience if self._calls > 1 else min(self._patience, _FIRST_CALL_PATIENCE_SECONDS)
        if self._may_be_dead(state):
            patience = min(patience, _UNTRIED_PATIENCE_SECONDS)
        waited = state.attempt_number > 1 and (state.seconds_since_start or 0) >= patience
        return waited or self._lost > _MOST_LOST_SECONDS
