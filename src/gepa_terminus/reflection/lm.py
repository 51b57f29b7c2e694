"""The reflection model: a litellm name, or any function from text to text."""

import threading
from collections.abc import Callable
from typing import NamedTuple

from tenacity import Retrying, stop_after_delay

from gepa_terminus.harnesses.clock import AgentClock
from gepa_terminus.pricing import Prices, price_of, priced, usage_of_reply
from gepa_terminus.usage import Usage

type ReflectionLM = str | Callable[[str], str]

_PATIENCE_SECONDS = 600
_FIRST_PATIENCE_SECONDS = 60
"""Until the model has answered once, an outage may be a wrong address."""
_CHARS_PER_TOKEN = 4


class Reply(NamedTuple):
    text: str
    usage: Usage
    cut_off: bool = False


class Reflector:
    def __init__(self, lm: ReflectionLM, prices: Prices) -> None:
        if not (callable(lm) or (isinstance(lm, str) and lm)):
            raise TypeError(
                f"reflection_lm must be a model's name or a function from text to text, not {lm!r}."
            )
        self._lm, self._prices = lm, prices
        self._lock = threading.Lock()
        self._reported = getattr(lm, "total_cost", None)
        self._patience = _FIRST_PATIENCE_SECONDS

    @property
    def reports_cost(self) -> bool:
        """A function does if it keeps a `total_cost`, as `gepa.lm.LM` does."""
        return (
            bool(price_of(self._lm, self._prices))
            if isinstance(self._lm, str)
            else self._reported is not None
        )

    def __call__(self, request: str) -> Reply:
        if isinstance(self._lm, str):
            return self._complete(self._lm, request)
        text = self._lm(request)
        if not isinstance(text, str | None):
            raise TypeError(f"it returned a {type(text).__name__}, not text")
        with self._lock:
            before, self._reported = self._reported, getattr(self._lm, "total_cost", None)
            cost = None if before is None or self._reported is None else self._reported - before
        return Reply(text or "", Usage(cost=cost))

    def _complete(self, model_name: str, request: str) -> Reply:
        import litellm  # Takes seconds, so only when it is needed.

        clock, messages = AgentClock(None), [{"role": "user", "content": request}]
        retrying = Retrying(**clock.retries()).copy(stop=stop_after_delay(self._patience))
        reply = retrying(
            litellm.completion, model=model_name, messages=messages, timeout=clock.call_timeout, max_retries=0
        )
        self._patience = _PATIENCE_SECONDS
        choice = reply.choices[0]
        text = choice.message.content or ""
        usage = usage_of_reply(reply.model_dump(warnings=False), model_name)
        if not usage.total_input_tokens:  # One unknown cost would make that of all reflection unknown.
            usage = Usage(
                input_tokens=len(request) // _CHARS_PER_TOKEN, output_tokens=len(text) // _CHARS_PER_TOKEN
            )
        cut_off = choice.finish_reason in ("length", "content_filter")
        return Reply(text, priced(usage, model_name, self._prices), cut_off)
