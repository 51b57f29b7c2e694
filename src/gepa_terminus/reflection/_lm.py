"""The reflection model: a litellm name, or any function from text to text."""

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tenacity import Retrying, stop_before_delay

from gepa_terminus._pricing import Prices, billed_usage, listing_of, price_of, priced, repriced
from gepa_terminus._util.arguments import require_at_least
from gepa_terminus._util.provider_errors import describe
from gepa_terminus._util.redaction import redact, remember_secrets
from gepa_terminus.causes import RULES, cause_of_provider_error
from gepa_terminus.errors import HarnessError, ReflectionError
from gepa_terminus.harnesses._clock import AgentClock
from gepa_terminus.usage import Usage

type ReflectionLM = str | Callable[[str], Any]

_PATIENCE_SECONDS = 600
_FIRST_PATIENCE_SECONDS = 30
"""Until the model has answered once, an outage may be a wrong address."""
_CHARS_PER_TOKEN = 4
_WINDOW = "max_input_tokens"
_ACCESS = ("api_base", "base_url", "api_version", "extra_headers", "headers", "custom_llm_provider")


class Reply(NamedTuple):
    text: str
    usage: Usage
    cut_off: bool = False


def options_for(
    lm: ReflectionLM, given: Mapping[str, Any], agent_models: set[str], agent_kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    """The reflection model's litellm options: those `given`, over those of the agent's that hold for it too.

    The agent's own model gets them all. Another model of its provider gets the address, so that transcripts
    go to no server that the user has not named. A model with an address of its own gets none.
    """
    remember_secrets(given)
    if (
        "api_base" in given
        or not isinstance(lm, str)
        or _provider_of(lm) not in map(_provider_of, agent_models)
    ):
        return dict(given)
    options = {name: agent_kwargs.get(name) for name in ("api_base", "temperature", "reasoning_effort")}
    options[_WINDOW] = (agent_kwargs.get("model_info") or {}).get(_WINDOW)
    options |= (agent_kwargs.get("llm_kwargs") or {}) | (agent_kwargs.get("llm_call_kwargs") or {})
    names = options.keys() - {"response_format", "stop", "tools"} if lm in agent_models else _ACCESS
    return {name: options[name] for name in names if options.get(name) is not None} | dict(given)


def _provider_of(model_name: str) -> str:
    provider, slash, _ = model_name.partition("/")
    return provider if slash else listing_of(model_name).get("litellm_provider", "openai")


class Reflector:
    """Calls the reflection model. `options` go to litellm, apart from `max_input_tokens`."""

    def __init__(self, lm: ReflectionLM, prices: Prices, options: Mapping[str, Any] | None = None) -> None:
        if not (callable(lm) or (isinstance(lm, str) and lm)):
            raise TypeError(
                f"reflection_lm must be a model's name or a function from text to text, not {lm!r}."
            )
        self.name = lm if isinstance(lm, str) else ""
        self._lm, self._prices, self._options = lm, prices, dict(options or {})
        self.window: int | None = self._options.pop(_WINDOW, None) or listing_of(self.name).get(_WINDOW)
        """The tokens that the model can read, if that is known."""
        if self.window:
            require_at_least(1, max_input_tokens=self.window)
        if self._options and not self.name:
            raise ValueError(f"A reflection function takes no {min(self._options)}. Set that inside it.")
        self._lock = threading.Lock()
        self._reported = getattr(lm, "total_cost", None)
        self._patience = _FIRST_PATIENCE_SECONDS

    @property
    def reports_cost(self) -> bool:
        """A function does if it keeps a `total_cost`, as `gepa.lm.LM` does."""
        return bool(price_of(self.name, self._prices)) if self.name else self._reported is not None

    def __call__(self, request: str) -> Reply:
        if isinstance(self._lm, str):
            return self._complete(self._lm, request)
        text = _text_in(self._lm(request))
        with self._lock:
            before, self._reported = self._reported, getattr(self._lm, "total_cost", None)
            cost = None if before is None or self._reported is None else self._reported - before
        return Reply(text, Usage(cost=cost))

    def probe(self, *, is_agent: bool) -> Usage:
        """Make one short call, so that a wrong key or address costs no trial."""
        try:
            return self("Reply with the word ok.").usage
        except Exception as error:
            rule = RULES[cause_of_provider_error(said := describe(error))]
            cure = rule.cure or "Check the model's address, the network and the provider's status."
            kind, whose = (HarnessError, "model") if is_agent else (ReflectionError, "reflection model")
            raise kind(
                f"{rule.words} ({whose} {self.name}), so no trial was run. {cure} "
                f"The error was: {redact(said)[:400]}"
            ) from None

    def _complete(self, model_name: str, request: str) -> Reply:
        import litellm  # Takes seconds, so only when it is needed.

        litellm.suppress_debug_info = True  # It prints advice of its own over the display.
        clock, messages = AgentClock(None), [{"role": "user", "content": request}]
        retrying = Retrying(**clock.retries()).copy(stop=stop_before_delay(self._patience))
        options = clock.call_options | {"drop_params": True} | self._options
        reply = retrying(litellm.completion, model=model_name, messages=messages, **options)
        self._patience = _PATIENCE_SECONDS
        choice = reply.choices[0]
        text = choice.message.content or ""
        usage = billed_usage(reply, model_name)
        if not usage.total_input_tokens:  # One unknown cost would make that of all reflection unknown.
            read, written = len(request) // _CHARS_PER_TOKEN, len(text) // _CHARS_PER_TOKEN
            usage = priced(Usage(input_tokens=read, output_tokens=written), model_name)
        cut_off = choice.finish_reason in ("length", "content_filter")
        return Reply(text, repriced(usage, model_name, self._prices), cut_off)


def _text_in(output: Any) -> str:
    """`dspy.LM` gives a list of completions, each of them text or a dict with its `text`."""
    match output:
        case str() | None | []:
            return output or ""
        case {"text": inner} | {"content": inner}:
            return _text_in(inner)
        case Sequence() if not isinstance(output, bytes):
            return _text_in(output[0])
    raise TypeError(f"it returned a {type(output).__name__}, not text, a list of texts or a dict with a text")
