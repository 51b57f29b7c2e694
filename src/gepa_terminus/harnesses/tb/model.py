"""A Terminus's model calls: real errors, real usage, and logs that hold no key."""

import json
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any

import litellm
from tenacity import Retrying
from terminal_bench.llms.base_llm import ContextLengthExceededError, OutputLengthExceededError
from terminal_bench.llms.lite_llm import LiteLLM
from terminal_bench.utils.anthropic_caching import add_anthropic_caching

from gepa_terminus.causes import Cause, cause_of_provider_error
from gepa_terminus.harnesses.clock import AgentClock, describe
from gepa_terminus.harnesses.replies import EmptyReplyError, billed_usage, refusal_of
from gepa_terminus.harnesses.tb.episodes import text_of
from gepa_terminus.harnesses.tb.supervision import Supervision
from gepa_terminus.redaction import redact_known


class SupervisedModel(LiteLLM):
    _empty_replies = 0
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
        self.supervision.admit()
        if response_format and not self._supports_response_format:
            fields = (
                response_format if isinstance(response_format, dict) else response_format.model_json_schema()
            )
            schema = json.dumps(fields, indent=2)
            prompt, response_format = self._prompt_template.format(schema=schema, prompt=prompt), None
        record = self.supervision.record
        earlier = [it.model_dump() if isinstance(it, litellm.Message) else it for it in message_history or []]
        messages = [*earlier, {"role": "user", "content": prompt}]
        record.opening = record.opening or redact_known("\n".join(text_of(it["content"]) for it in messages))
        options |= {"response_format": response_format}
        log: dict[str, Any] = {"model": self._model_name, "input": messages, "messages": messages}
        try:
            with self.supervision.model_call():
                reply = Retrying(**self.supervision.clock.retries())(self._complete, messages, options)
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
        return self._text_of(reply.choices[0])

    def _complete(self, messages: list[Any], options: dict[str, Any]) -> Any:
        defaults = {
            "temperature": self._temperature,
            "api_base": self._api_base,
            "timeout": self.supervision.clock.call_timeout,
            "drop_params": True,
            "max_retries": 0,  # A retry inside the client would count against the agent's time.
        }
        reply = litellm.completion(
            model=self._model_name,
            messages=add_anthropic_caching(messages, self._model_name),
            **{**defaults, **self._options, **options},
        )
        self.supervision.note_usage(billed_usage(reply, self._model_name))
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
