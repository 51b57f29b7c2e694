"""What a provider's HTTP response said, which litellm's errors change or leave out."""

import re
from contextlib import suppress
from typing import Any

_MODEL_CLIENTS = {"litellm", "openai", "anthropic", "google", "botocore", "groq", "mistralai", "cohere"}
_MOST_LINKS = 10
_MOST_CODES = 4
_CODE = re.compile(r'"(?:type|code|status|reason|quotaId)"\s*:\s*"([A-Za-z][\w-]{2,80})"|"(flagged_input)"')
_UNINFORMATIVE = {"error", "invalid_request_error", "server_error"}


def is_from_model_client(error: BaseException) -> bool:
    return _package_of(error) in _MODEL_CLIENTS


def status_of(error: BaseException) -> int | None:
    """The HTTP status behind an error. None if no server sent one."""
    if (response := _response_behind(error)) is not None:
        return response.status_code
    # litellm makes up a 500 for a failed connection, and takes a 4xx from the body of a 200.
    status = getattr(error, "status_code", None) if is_from_model_client(error) else None
    return status if status in range(400, 500) and status != 408 else None


def summary_of(error: BaseException) -> str:
    """The status and codes, such as `[HTTP 429 insufficient_quota]`. Empty for any other kind of error."""
    if not (status := status_of(error)):
        return ""
    words = []
    if (response := _response_behind(error)) is not None:
        with suppress(RuntimeError):  # The body of a stream may not have been read.
            words += codes_in(response.text)
        words.append(response.headers.get("x-amzn-errortype", "").partition(":")[0])
        if (wait := response.headers.get("retry-after", "")).isdecimal():
            words.append(f"retry-after {wait}")
    return f"[{' '.join(filter(None, [f'HTTP {status}', *words]))}]"


def codes_in(body: str) -> list[str]:
    """The types and codes in an error's JSON, wherever the provider nests them."""
    found = dict.fromkeys(value or key for value, key in _CODE.findall(body))
    return [code for code in found if code not in _UNINFORMATIVE][:_MOST_CODES]


def _response_behind(error: BaseException) -> Any:
    link: BaseException | None = error if is_from_model_client(error) else None
    for _ in range(_MOST_LINKS):
        if link and _package_of(link).startswith("httpx") and hasattr(link, "response"):
            return link.response
        if not (link and is_from_model_client(link)):
            return None  # What lies further back is an earlier call's error.
        link = link.__cause__ or link.__context__
    return None


def _package_of(error: BaseException) -> str:
    return type(error).__module__.partition(".")[0]


def describe(error: BaseException) -> str:
    """An error's class and text. A provider's also has its HTTP status and codes, which decide its cause."""
    name, text = type(error).__name__, str(error)
    text = text if name in text else f"{name}: {text}"
    if summary := summary_of(error):
        label, _, message = text.partition(": ")
        return f"{label}: {summary} {message}"
    return text
