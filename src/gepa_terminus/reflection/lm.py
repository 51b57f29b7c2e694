"""The reflection model: a litellm name, or any function from text to text."""

import threading
from collections.abc import Callable
from typing import NamedTuple

from tenacity import Retrying

from gepa_terminus.harnesses.clock import AgentClock
from gepa_terminus.pricing import Prices, price_of, priced, usage_of_reply
from gepa_terminus.usage import Usage

type ReflectionLM = str | Callable[[str], str]

_PATIENCE_SECONDS = 120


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

        clock = AgentClock(None, _PATIENCE_SECONDS)
        messages = [{"role": "user", "content": request}]
        reply = Retrying(**clock.retries())(
            litellm.completion, model=model_name, messages=messages, timeout=clock.call_timeout, max_retries=0
        )
        usage = priced(usage_of_reply(reply.model_dump(warnings=False), model_name), model_name, self._prices)
        choice = reply.choices[0]
        return Reply(choice.message.content or "", usage, cut_off=choice.finish_reason == "length")
