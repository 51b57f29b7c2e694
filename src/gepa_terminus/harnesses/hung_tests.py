"""Decides whose fault it is that a task's tests ran out of time."""

import re
from collections.abc import Callable

from gepa_terminus.causes import RULES, Cause
from gepa_terminus.trial import Transcript

_TESTS_BEGAN = re.compile(r"test session starts|^collect(ing \.\.\.|ed \d)", re.M)
_INSTALLING = re.compile(
    r"\s*((Get|Hit|Ign|Err):\d+ http|\d+% \[(Connecting|Waiting|Working)|Reading package lists"
    r"|(Unpacking|Setting up) \S+ \(|[Dd]ownloading (uv \d|\S+ .*\([\d.]+ ?[kKMG]i?B\))"
    r"|WARNING: Retrying \(Retry)"
)
_LOOKS_ONLY = re.compile(r"(ls|pwd|cat|head|wc)( [\w./ *-]*)?")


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
