"""Finds a provider's fault in the last lines that an installed agent, such as Claude Code, printed."""

import re

from gepa_terminus.causes import USAGE_LIMIT, Cause, cause_of_provider_error
from gepa_terminus.harnesses.files import parse_object

_LAST_LINES = 4
"""Room for a token count, the shell's prompt and the like after the error."""
_LAST_CHARS = 20_000
_LEAD = r"(\[[^\]]{1,40}\] )?\W{0,4}(error: )?"
_PLAIN_LIMIT = re.compile(rf"{_LEAD}(you.ve |you.re |you have |claude (ai )?|\d+-)?({USAGE_LIMIT})", re.I)
_PROVIDER_ERROR = re.compile(
    rf"{USAGE_LIMIT}|(API Error|(unexpected|last) status):? ?\d{{3}}"
    r"|invalid api key|credit balance|quota exceeded",
    re.I,
)


def provider_fault_in(output: str) -> tuple[Cause, str] | None:
    """The cause and the agent's words, if its output ends with its provider's error.

    Of JSON events only the last counts, and only if it reports an error: others quote the task's own output.
    """
    lines = [line.strip() for line in output[-_LAST_CHARS:].splitlines() if line.strip()]
    for line in reversed(lines[-_LAST_LINES:]):
        if event := parse_object(line):
            failed = event.get("is_error") is True or event.get("type") in ("error", "turn.failed")
            error = event.get("result") or event.get("error") or event.get("message")
            said = str(error.get("message", error) if isinstance(error, dict) else error)
            if not (failed and _PROVIDER_ERROR.search(said)):
                return None
            return cause_of_provider_error(said.replace("API Error", "status")), said
        if _PLAIN_LIMIT.match(line):
            return Cause.NO_CREDIT, line
    return None
