"""A Terminus's model calls: real errors, real usage, and logs that hold no key."""

import json
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Any

import litellm
from tenacity import Retrying
from terminal_bench.llms.base_llm import ContextLengthExceededError, OutputLengthExceededError
from terminal_bench.llms.lite_llm import LiteLLM
from terminal_bench.utils.anthropic_caching import add_anthropic_caching

from gepa_terminus._util.provider_errors import describe, status_of
from gepa_terminus._util.redaction import redact_known
from gepa_terminus.causes import Cause, cause_of_provider_error
from gepa_terminus.harnesses import _meter as meter
from gepa_terminus.harnesses._agent_run import MOST_CUT_OFFS, AgentRecord, AgentRun, refusal_of
from gepa_terminus.harnesses._clock import AgentClock
from gepa_terminus.harnesses.tb._episodes import text_of
from gepa_terminus.harnesses.tb._terminal import Stopped

_REFUSAL_STATUSES = {400, 415, 422, 500, 501}
_NAMES_FORMAT = re.compile(r"response.format|json.schema|structured.output|grammar", re.I)
_FENCED = re.compile(r"\s*```(?:json)?\s*(\{.*\})\s*```\s*", re.S)
_CONFIRMATIONS = 2

_refused: dict[str, bool] = {}
"""By model, for all the trials of this process."""


class SupervisedModel(LiteLLM):
    _cut_offs = 0
    _options: Mapping[str, Any] = MappingProxyType({})

    def __init__(self, model_name: str, temperature: float, api_base: str | None, **options: Any) -> None:
        super().__init__(model_name=model_name, temperature=temperature, api_base=api_base)
        self._options = options
        self.agent_run = AgentRun(AgentRecord(model_name=model_name), None, AgentClock(None), Stopped)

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
                self.agent_run.stop(Cause.OUTPUT_OVERFLOW, f"the last {cut_offs} were cut off")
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
        self.agent_run.admit()
        record = self.agent_run.record
        earlier = [it.model_dump() if isinstance(it, litellm.Message) else it for it in message_history or []]
        log: dict[str, Any] = {"model": self._model_name}
        started = {"api_call_start_time": datetime.now(UTC).isoformat()}  # Readers time the turns by it.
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
            StructuredRequest(self._model_name, send) if negotiable else partial(send, bool(response_format))
        )
        try:
            with self.agent_run.model_call() as retries:
                reply = Retrying(**retries)(attempt)
                if negotiable:
                    record.format_in_prompt = is_refused(self._model_name)
            log["original_response"] = reply.model_dump_json(warnings=False)
        except Stopped:
            log["exception"] = record.error
            raise
        except Exception as overflow:
            log["exception"] = describe(overflow)
            raise ContextLengthExceededError(log["exception"]) from overflow
        finally:
            if logging_path:
                logging_path.write_text(redact_known(json.dumps(log | started, indent=2)))
        text = self._text_of(reply.choices[0])
        return without_fence(text) if negotiable and record.format_in_prompt else text

    def _with_format(self, prompt: str, response_format: Any) -> str:
        fields = response_format if isinstance(response_format, dict) else response_format.model_json_schema()
        return self._prompt_template.format(schema=json.dumps(fields, indent=2), prompt=prompt)

    def _complete(self, messages: list[Any], options: dict[str, Any]) -> Any:
        defaults = {"temperature": self._temperature, "api_base": self._api_base, "drop_params": True}
        reserved = self.agent_run.clock.reserve(messages)
        try:
            reply = litellm.completion(
                model=self._model_name,
                messages=add_anthropic_caching(messages, self._model_name),
                **{**defaults, **self.agent_run.clock.call_options, **self._options, **options},
            )
            self.agent_run.note_reply(reply)
        finally:
            meter.release(reserved)
        choice = reply.choices[0]
        self.agent_run.require_content(
            choice.message.content or refusal_of(choice) or choice.finish_reason == "length"
        )
        return reply

    def _text_of(self, choice: Any) -> str:
        self.agent_run.stop_at_refusal(choice)
        if choice.finish_reason == "length":
            raise OutputLengthExceededError("finish_reason was length", choice.message.content or "")
        return choice.message.content


def is_refused(model_name: str) -> bool | None:
    return _refused.get(model_name)


def settle(model_name: str, refused: bool) -> None:
    """The first finding stands, so no outage can change the requests of a server that took the format."""
    _refused.setdefault(model_name, refused)


def without_fence(reply: str) -> str:
    """The JSON of a reply that is one code block. A server that enforced the format would send it bare."""
    match = _FENCED.fullmatch(reply)
    return match[1] if match else reply


class StructuredRequest:
    """One request for structured output. Each call is one attempt at it.

    A server counts as refusing the format once the request has failed with it, succeeded without it, and
    then failed with it again. After an outage that last request succeeds.

    `send` makes the request, with the format in the prompt if its argument is true.
    """

    def __init__(self, model_name: str, send: Callable[[bool], Any]) -> None:
        self._model_name = model_name
        self._send = send
        self._failures = 0

    def __call__(self) -> Any:
        if (refused := is_refused(self._model_name)) is not None:
            return self._send(refused)
        try:
            return self._send_with_format()
        except Exception as error:
            self._failures += 1
            # One 500 that does not mention the format is far likelier a transient.
            transient = (
                self._failures == 1 and status_of(error) == 500 and not _NAMES_FORMAT.search(str(error))
            )
            if transient or not _may_be_refusal(error):
                raise
        reply = self._send(True)
        for _ in range(_CONFIRMATIONS):
            if is_refused(self._model_name):
                break
            try:
                return self._send_with_format()
            except Exception as error:
                if not _may_be_refusal(error):
                    return reply  # It is paid for. The next turn tries again to find out.
                if _NAMES_FORMAT.search(str(error)):
                    break
        settle(self._model_name, True)
        return reply

    def _send_with_format(self) -> Any:
        reply = self._send(False)
        settle(self._model_name, False)
        return reply


def _may_be_refusal(error: Exception) -> bool:
    return (
        status_of(error) in _REFUSAL_STATUSES and cause_of_provider_error(describe(error)) is Cause.PROVIDER
    )
