"""A Terminus's model calls: real errors, real usage, and logs that hold no key."""

import json
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Any

import litellm
from tenacity import Retrying
from terminal_bench.llms.base_llm import ContextLengthExceededError, OutputLengthExceededError
from terminal_bench.llms.lite_llm import LiteLLM
from terminal_bench.utils.anthropic_caching import add_anthropic_caching

from gepa_terminus.causes import Cause, cause_of_provider_error
from gepa_terminus.harnesses import meter
from gepa_terminus.harnesses.clock import AgentClock, describe
from gepa_terminus.harnesses.replies import MOST_CUT_OFFS, EmptyReplyError, billed_usage, refusal_of
from gepa_terminus.harnesses.tb import structured
from gepa_terminus.harnesses.tb.episodes import text_of
from gepa_terminus.harnesses.tb.supervision import Stopped, Supervision
from gepa_terminus.redaction import redact_known


class SupervisedModel(LiteLLM):
    _empty_replies = 0
    _cut_offs = 0
    _options: Mapping[str, Any] = MappingProxyType({})

    def __init__(self, model_name: str, temperature: float, api_base: str | None, **options: Any) -> None:
        super().__init__(model_name=model_name, temperature=temperature, api_base=api_base)
        self._options = options
        self.supervision = Supervision(model_name, AgentClock(None), None)

    def count_tokens(self, messages: list[dict]) -> int:
        """Terminus would tokenize the whole history on every turn, for an estimate that nothing needs."""
        return 0

    def call(
        self,
        prompt: str,
        message_history: list[Any] | None = None,
        response_format: Any = None,
        logging_path: Path | None = None,
        **options: Any,
    ) -> str:
        cut_offs, self._cut_offs = self._cut_offs, 0
        try:
            if cut_offs >= MOST_CUT_OFFS:
                self.supervision.stop(Cause.OUTPUT_OVERFLOW, f"the last {cut_offs} were cut off")
            return self._call(prompt, message_history, response_format, logging_path, options)
        except OutputLengthExceededError:
            self._cut_offs = cut_offs + 1
            raise
        except Stopped:
            if not cut_offs:
                raise
            # Terminus 2 recurses at each cut-off, and would retry an error three times at each depth.
            return ""

    def _call(
        self,
        prompt: str,
        message_history: list[Any] | None,
        response_format: Any,
        logging_path: Path | None,
        options: dict[str, Any],
    ) -> str:
        self.supervision.admit()
        record = self.supervision.record
        earlier = [it.model_dump() if isinstance(it, litellm.Message) else it for it in message_history or []]
        log: dict[str, Any] = {"model": self._model_name}
        is_opening = not record.opening

        def send(format_in_prompt: bool) -> Any:
            text = self._with_format(prompt, response_format) if format_in_prompt else prompt
            messages = log["input"] = log["messages"] = [*earlier, {"role": "user", "content": text}]
            if is_opening:
                record.opening = redact_known("\n".join(text_of(it["content"]) for it in messages))
            return self._complete(
                messages, options | {"response_format": None if format_in_prompt else response_format}
            )

        negotiable = bool(response_format) and self._supports_response_format
        attempt = (
            structured.Request(self._model_name, send) if negotiable else partial(send, bool(response_format))
        )
        try:
            with self.supervision.model_call():
                reply = Retrying(**self.supervision.clock.retries())(attempt)
            if negotiable:
                record.format_in_prompt = structured.is_refused(self._model_name)
            log["original_response"] = reply.model_dump_json(warnings=False)
        except Exception as error:
            log["exception"] = describe(error)
            cause = cause_of_provider_error(log["exception"])
            if cause is Cause.CONTEXT_OVERFLOW:  # Terminus 2 recovers from this one.
                raise ContextLengthExceededError(log["exception"]) from error
            self.supervision.stop(cause, log["exception"])
        finally:
            self.supervision.save()
            if logging_path:
                logging_path.write_text(redact_known(json.dumps(log, indent=2)))
        text = self._text_of(reply.choices[0])
        return structured.without_fence(text) if negotiable and record.format_in_prompt else text

    def _with_format(self, prompt: str, response_format: Any) -> str:
        fields = response_format if isinstance(response_format, dict) else response_format.model_json_schema()
        return self._prompt_template.format(schema=json.dumps(fields, indent=2), prompt=prompt)

    def _complete(self, messages: list[Any], options: dict[str, Any]) -> Any:
        defaults = {
            "temperature": self._temperature,
            "api_base": self._api_base,
            "timeout": self.supervision.clock.call_timeout,
            "drop_params": True,
            "max_retries": 0,  # A retry inside the client would count against the agent's time.
        }
        reserved = self.supervision.clock.reserve(messages)
        try:
            reply = litellm.completion(
                model=self._model_name,
                messages=add_anthropic_caching(messages, self._model_name),
                **{**defaults, **self._options, **options},
            )
            self.supervision.note_usage(billed_usage(reply, self._model_name))
        finally:
            meter.release(reserved)
        choice = reply.choices[0]
        if not (choice.message.content or refusal_of(choice) or choice.finish_reason == "length"):
            self._empty_replies += 1
            raise EmptyReplyError(self._empty_replies)
        self._empty_replies = 0
        return reply

    def _text_of(self, choice: Any) -> str:
        if refusal := refusal_of(choice):
            self.supervision.stop(Cause.REFUSAL, refusal)
        if choice.finish_reason == "length":
            raise OutputLengthExceededError("finish_reason was length", choice.message.content or "")
        return choice.message.content
