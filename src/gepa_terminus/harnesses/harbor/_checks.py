"""What a task's tests reported, apart from the reward."""

import re
from itertools import chain
from pathlib import Path

from gepa_terminus._util.files import read_json, read_text
from gepa_terminus._util.redaction import redact
from gepa_terminus._util.text import ESCAPE_CODES
from gepa_terminus.harnesses._test_output import checks_with_messages
from gepa_terminus.harnesses.harbor._trajectory import field, objects
from gepa_terminus.trial import Check

_SUMMARY_LINE = re.compile(r"^(PASSED|FAILED|ERROR) (\S+\.py(?:::.+?)?)(?: - .*)?$", re.M)
_TESTS_RAN = re.compile(r"\b[1-9]\d* (passed|failed|errors?)\b.* in [\d.]+s|^Ran [1-9]\d* tests? in", re.M)
# Only the tools that run tests count: any other missing command may be the one that the task asked for.
_COULD_NOT_START = re.compile(
    r"\b(?:uvx?|pytest|pip3?|curl): (?:command )?not found|No module named '?pytest|no tests ran in"
    r"|^error: Failed to (?:download|fetch|install|prepare)|^\s*\S Failed to download"
    r"|/tests/test\.sh: (?:/bin/\w+.{0,2}: bad interpreter|cannot execute|Permission denied)",
    re.M,
)
# A script may go on to its tests after one of these, so they count only as its last words.
_COULD_NOT_FETCH = re.compile(
    r"\s*(?:Caused by: Failed to (?:download|fetch)|error: Request failed after \d+ retries"  # uv
    r"|E: (?:Failed|Unable) to fetch|ERROR: Could not install packages due to .*Connection"
    r"|ERROR: No matching distribution found for (?:pytest|uv)\b"
    r"|npm (?:ERR!|error) (?:network|code (?:EAI_AGAIN|ECONNRESET|ETIMEDOUT|E5\d\d))"
    r"|go: .*proxy\.golang\.org.*(?:dial tcp|timeout|: 5\d\d )|error: failed to download from"
    r"|fatal: unable to access 'https://github\.com)"
)
_LAST_LINES = 5


def read_output(trial: Path, logs: str) -> str:
    return ESCAPE_CODES.sub("", read_text(trial, f"{logs}/test-stdout.txt"))


def read_checks(trial: Path, logs: str, output: str | None) -> tuple[Check, ...]:
    """The checks in ctrf.json and pytest's output. Without `output`, it is read only if there is need."""
    tests = objects(field(read_json(trial, f"{logs}/ctrf.json"), "results", "tests"))
    reported = {
        _short(str(test.get("name"))): test for test in tests if test.get("status") in ("passed", "failed")
    }
    verdicts = {name: test["status"] == "passed" for name, test in reported.items()}
    if output is None:
        output = "" if verdicts else read_output(trial, logs)
    if all(verdicts.values()):  # Of several pytest runs, ctrf.json keeps only the last.
        for status, name in _SUMMARY_LINE.findall(output):
            verdicts[_short(name)] = status == "PASSED" and verdicts.get(_short(name), True)
    return tuple(
        check if check.passed or check.message else _with_message(check, reported.get(check.name))
        for check in checks_with_messages(verdicts, output)
    )


def _short(name: str) -> str:
    return name.partition(".py::")[2] or name


def _with_message(check: Check, test: object) -> Check:
    [traced] = checks_with_messages({check.name: False}, f"___ {check.name} ___\n{field(test, 'trace')}")
    message = traced.message or redact(str(field(test, "message") or ""))[:500]
    return check.model_copy(update={"message": message})


def failure_to_start(output: str) -> str:
    """The line which shows that no test ran, though the script went on to write a reward of 0."""
    if _TESTS_RAN.search(output):
        return ""
    lines = [line[:1000] for line in reversed(output.splitlines()) if line.strip()]
    found = chain(filter(_COULD_NOT_START.search, lines), filter(_COULD_NOT_FETCH.match, lines[:_LAST_LINES]))
    return next(found, "")
