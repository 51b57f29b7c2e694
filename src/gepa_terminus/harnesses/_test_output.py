"""Finds the lines that matter in what a task's tests printed."""

import re
from collections.abc import Callable, Mapping

from gepa_terminus._util.redaction import redact
from gepa_terminus.causes import RULES, Cause
from gepa_terminus.harnesses._conversation import SHELL_PROMPT
from gepa_terminus.harnesses._test_failures import failures_in
from gepa_terminus.trial import Check, Transcript

_MESSAGE_CHARS = 500
_NAME_CHARS = 200
_LAST_LINES = 12
_EARLIER_LINES = 4
_LINE_CHARS = 200
_VERDICT = re.compile(r"\W{0,4}(FAIL|not ok|ERROR\b|✗|❌)|\w*Error: ")
_TROUBLE = re.compile(
    r"error|not found|no such file|no module named|could not|cannot|failed|denied|killed|timed out", re.I
)

_TESTS_BEGAN = re.compile(r"test session starts|^collect(ing \.\.\.|ed \d)", re.M)
_INSTALLING = re.compile(
    r"\s*((Get|Hit|Ign|Err):\d+ http|\d+% \[(Connecting|Waiting|Working)|Reading package lists"
    r"|(Unpacking|Setting up) \S+ \(|[Dd]ownloading (uv \d|\S+ .*\([\d.]+ ?[kKMG]i?B\))"
    r"|WARNING: Retrying \(Retry)"
)
_LOOKS_ONLY = re.compile(r"(ls|pwd|cat|head|wc)( [\w./ *-]*)?")


def checks_with_messages(verdicts: Mapping[str, bool], output: str) -> tuple[Check, ...]:
    """Each verdict as a `Check`, the failed ones with their message from the tests' output."""
    messages = failures_in(output) if not all(verdicts.values()) else {}
    return tuple(
        Check(name=name, passed=True) if passed else _failed(name, messages)
        for name, passed in verdicts.items()
    )


def _failed(name: str, messages: Mapping[str, str]) -> Check:
    # A heading spells Class::test as Class.test, and may give a file by another path.
    dotted = name.replace("::", ".")
    spellings = (name, dotted, dotted.rpartition("/")[2], dotted.rpartition(".")[2])
    message = next(filter(None, map(messages.get, spellings)), "")
    return Check(name=redact(name)[:_NAME_CHARS], passed=False, message=redact(message)[:_MESSAGE_CHARS])


def failed_tests(checks: tuple[Check, ...], output: str) -> tuple[Check, ...]:
    """The failed checks, or else the tests that the output shows failing, which no score counts."""
    if failed := tuple(check for check in checks if not check.passed):
        return failed
    messages = failures_in(output)
    return tuple(_failed(name, messages) for name in messages)


def first_failure(checks: tuple[Check, ...]) -> str:
    """The first failed check in one line; empty if none failed."""
    failed = next((check for check in checks if not check.passed), None)
    if failed is None:
        return ""
    return f"{failed.name} - {failed.message.splitlines()[0]}" if failed.message else f"{failed.name} failed"


def telling_line(output: str) -> str:
    """The last line that reports trouble, or else the last line."""
    lines = [line for line in output.splitlines() if line.strip()][-200:]
    return next((line for line in reversed(lines) if _TROUBLE.search(line)), lines[-1] if lines else "")


def last_words(output: str) -> list[str]:
    """The last lines of a script's output, after any earlier ones that report a failure."""
    lines = [line[:_LINE_CHARS].rstrip() for line in output.splitlines() if line.strip()]
    said = [line for line in lines if not (_INSTALLING.match(line) or SHELL_PROMPT.match(line))]
    earlier = list(filter(_VERDICT.match, said[:-_LAST_LINES]))[:_EARLIER_LINES]
    return earlier + said[-_LAST_LINES:]


def cause_of_late_tests(agent_ending: Cause, output: str, transcript: Callable[[], Transcript]) -> Cause:
    """`TESTS_HUNG`, which is a failure, unless the agent cannot have been the cause: `TESTS_TIMEOUT`."""
    if RULES[agent_ending].outcome == "ungraded" or _still_installing(output):
        return Cause.TESTS_TIMEOUT
    # Both clocks ran out in a sandbox that nobody had changed, so it is the sandbox that stalled.
    if agent_ending is Cause.TIMEOUT and _only_looked(transcript().actions):
        return Cause.TESTS_TIMEOUT
    return Cause.TESTS_HUNG


def _still_installing(output: str) -> bool:
    last_line = output.rstrip().rpartition("\n")[2]
    return bool(_INSTALLING.match(last_line[:1000])) and not _TESTS_BEGAN.search(output)


def _only_looked(actions: list[str]) -> bool:
    commands = [line.strip() for action in actions for line in action.splitlines() if line.strip()]
    return bool(commands) and all(map(_LOOKS_ONLY.fullmatch, commands))
