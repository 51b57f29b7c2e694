"""Finds a provider's faults in what an installed agent, such as Claude Code, printed.

That output also quotes the task's terminal, where the agent can print anything. So a line counts only in
a form that an agent's own program gives it, and the callers look for evidence beside the words.
"""

import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from gepa_terminus._util.files import parse_object
from gepa_terminus.causes import USAGE_LIMIT, Cause, cause_of_provider_error

type TrialEnding = tuple[Cause, str]

WAITING_SHARE = 0.2
"""A timeout is the provider's if the agent spent this share of its time waiting to retry."""

_OUTAGE_CALLS = 3
_LAST_LINES = 4
"""Room for a token count, the shell's prompt and the like after the error."""
_LAST_CHARS = 20_000
_LEAD = r"(\[[^\]]{1,40}\] )?\W{0,4}(error: )?"
_PLAIN_LIMIT = re.compile(rf"{_LEAD}(you.ve |you.re |you have |claude (ai )?|\d+-)?({USAGE_LIMIT})", re.I)
_PROVIDER_ERROR = re.compile(
    rf"{USAGE_LIMIT}|API ?(Call)?Error|(unexpected|last) status:? ?\d{{3}}|stream (disconnected|error)"
    r"|invalid api key|credit balance|quota exceeded|^Reconnecting\.\.\.|^Request timed out",
    re.I,
)
_CLIENT_ERROR = (
    r"(API\w*|RateLimit|InternalServer|ServiceUnavailable|BadGateway|Overloaded|Authentication)Error"
)
_FAILED_CALL = re.compile(
    rf"{_LEAD}(?:"
    rf"(litellm|openai|anthropic)\.[\w.]*(Error|Timeout)\b|{_CLIENT_ERROR}: "  # Python's clients
    rf"|(tenacity\.)?RetryError\b.* raised {_CLIENT_ERROR}"
    rf"|([A-Z]+[: ][\w.]*:? *)?Retrying \S+ in [\d.]+ seconds as it raised .*(litellm\.|{_CLIENT_ERROR})"
    r"|\[?API Error\b"  # Claude Code, Gemini CLI and Qwen Code
    r"|Attempt \d+ failed with status (429|5\d\d)|Error when talking to \w+ API"
    r"|stream (error|disconnected)|unexpected status \d{3}|exceeded retry limit"  # Codex
    r")",
    re.I,
)
_HINT = re.compile(r"rror|ERROR|etry|status|stream|Timeout")
_WAIT = re.compile(r"retrying (?:\S+ )?in (\d{1,6}(?:\.\d+)?) ?(ms|s)", re.I)
_LONE_WAIT = re.compile(r"\n(?=Retrying in \d)")
_WRAPPED = re.compile(r"(?<=raised) ?\n")
_COMMAND_OUTPUT = re.compile(r"^<(output\w*)>$.*?(^</\1>$|\Z)", re.M | re.S)
"""How mini-swe-agent quotes the terminal."""


class _FailedCall(NamedTuple):
    words: str
    wait: float | None
    """The seconds until the retry, if one was announced."""


def provider_fault_in(output: str, *, plain: bool = True) -> TrialEnding | None:
    """The cause and the agent's words, if its output ends with an error event or a usage limit.

    Of JSON events only the last counts, and only if it reports an error: others quote the task's own output.
    Without `plain`, only events count.
    """
    for line in reversed(_lines(output[-_LAST_CHARS:])[-_LAST_LINES:]):
        if event := parse_object(line):
            said = _error_in(event)
            return _ending(said) if said else None
        if plain and _PLAIN_LIMIT.match(line):
            return Cause.NO_CREDIT, line
    return None


def final_error_in(output: str, lines: int = _LAST_LINES) -> TrialEnding | None:
    """The cause and the agent's words, if one of its last `lines` reports a failed model call as text."""
    last = _lines(output[-_LAST_CHARS:])[-lines:]
    return next((_ending(line) for line in reversed(last) if _FAILED_CALL.match(line[:1000])), None)


def unending_retries_in(output: str) -> TrialEnding | None:
    """The cause and the agent's words, if its output ends with several retries of a model call."""
    calls = map(_failed_call, _lines(output[-_LAST_CHARS:])[-_OUTAGE_CALLS:])
    retries = [call for call in calls if call and call.wait is not None]
    return _ending(retries[-1].words) if len(retries) == _OUTAGE_CALLS else None


def outage_in(output: str, seconds: float | None, is_quoted: Callable[[str], bool]) -> TrialEnding | None:
    """The provider's fault, if an agent that ran out of time had been held up by failed model calls.

    It was if it waited for much of its `seconds`, or if its output ends in failures that no brief retry
    explains. `is_quoted` tells the lines that came from the task's terminal.
    """
    lines = _lines(output)
    calls = [_failed_call(line) for line in lines]
    failed = [call for line, call in zip(lines, calls, strict=True) if call and not is_quoted(line)]
    if not failed:
        return None
    waited_long = seconds and sum(call.wait or 0 for call in failed) >= WAITING_SHARE * seconds
    stuck = calls[-1] is failed[-1] and (failed[-1].wait is None or unending_retries_in(output))
    return _ending(failed[-1].words) if waited_long or stuck else None


def _lines(output: str) -> list[str]:
    own = _COMMAND_OUTPUT.sub("<output>", output)
    joined = _LONE_WAIT.sub(" ", _WRAPPED.sub(" ", own))
    return [line.strip() for line in joined.splitlines() if line.strip()]


def _failed_call(line: str) -> _FailedCall | None:
    if not _HINT.search(line[:300]):  # Logs are long, and most lines need no parsing.
        return None
    event = parse_object(line)
    if event.get("subtype") == "api_retry":
        delay = event.get("retry_delay_ms")
        words = f"API Error: {event.get('error_status')} {event.get('error')}"
        return _FailedCall(words, delay / 1000 if isinstance(delay, int | float) and delay < 1e9 else 0)
    words = _error_in(event) if event else line if _FAILED_CALL.match(line[:1000]) else ""
    if wait := _WAIT.search(words):
        return _FailedCall(words, float(wait[1]) / (1000 if wait[2] == "ms" else 1))
    return (
        _FailedCall(words, 0 if re.search("retrying|reconnecting", words, re.I) else None) if words else None
    )


def _error_in(event: dict[str, Any]) -> str:
    """The provider's error that a JSON event reports; empty for any other event."""
    kind = event.get("type")
    failed = kind in ("error", "turn.failed") or (kind == "result" and event.get("status") == "error")
    if not (failed or event.get("is_error") is True):
        return ""
    error = event.get("result") or event.get("error") or event.get("message")
    if isinstance(error, dict):
        error = error.get("message") or json.dumps(error, separators=(",", ":"))
    return str(error) if _PROVIDER_ERROR.search(str(error)) else ""


def _ending(said: str) -> TrialEnding:
    return cause_of_provider_error(re.sub("API Error|statusCode", "status", said)), said
