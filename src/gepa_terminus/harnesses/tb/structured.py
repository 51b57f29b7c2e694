"""Structured output, with the format in the prompt instead for a server that refuses it."""

import re
from collections.abc import Callable
from typing import Any

from gepa_terminus.causes import Cause, cause_of_provider_error
from gepa_terminus.harnesses.clock import describe
from gepa_terminus.harnesses.http_errors import status_of

_REFUSAL_STATUSES = {400, 415, 422, 500, 501}
_NAMES_FORMAT = re.compile(r"response.format|json.schema|structured.output|grammar", re.I)
_FENCED = re.compile(r"\s*```(?:json)?\s*(\{.*\})\s*```\s*", re.S)
_CONFIRMATIONS = 2

_refused: dict[str, bool] = {}
"""By model, for all the trials of this process."""


def is_refused(model_name: str) -> bool | None:
    return _refused.get(model_name)


def settle(model_name: str, refused: bool) -> None:
    """The first finding stands, so no outage can change the requests of a server that took the format."""
    _refused.setdefault(model_name, refused)


def without_fence(reply: str) -> str:
    """The JSON of a reply that is one code block. A server that enforced the format would send it bare."""
    match = _FENCED.fullmatch(reply)
    return match[1] if match else reply


class Request:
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
            # One 500 that does not mention the format is far likelier a stumble.
            stumble = self._failures == 1 and status_of(error) == 500 and not _NAMES_FORMAT.search(str(error))
            if stumble or not _may_be_refusal(error):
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
