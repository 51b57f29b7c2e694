"""The failed tests and their messages, in the output of pytest, unittest, go test, cargo test and jest."""

import re
from collections.abc import Iterable
from itertools import takewhile

from gepa_terminus._util.text import ESCAPE_CODES

_MESSAGE_LINES = 6
_LINE_CHARS = 1000

_PYTEST_HEADING = re.compile(r"_+ (?:ERROR (?:at \w+ of|collecting) )?([^_ ].*?|_\S+) _+")
_WORKINGS = re.compile(r"\+\s+(where|and) |assert (not )?(False|True|None)$")
_NO_MESSAGE = re.compile(r"(AssertionError: )?assert |AssertionError$")
_SAYS_NOTHING = re.compile(r"(AssertionError: )?assert (not )?(False|True|None)|AssertionError")
_FUNCTION = re.compile(r"<(?:built-in )?function (\w+)(?: at 0x\w+)?>")

_UNITTEST_HEADING = re.compile(r"(?:FAIL|ERROR): (\w+) \([\w.]+\)(.*)")
_UNITTEST_END = re.compile(r"={70}$|Ran \d+ tests? in ")
_GO_MARK = re.compile(r"\s*(?:=== (?:RUN|CONT|NAME) +|--- (FAIL|PASS|SKIP): )(\S+)")
_CARGO_HEADING = re.compile(r"---- (.+) stdout ----")
_CARGO_END = re.compile(r"failures:|note: run with|stack backtrace:")
_JEST_HEADING = re.compile(r"\s*● (?!Console$)(.+)")
_JEST_END = re.compile(r"\s*(>?\s*\d+ \||at \S|Test Suites:|(PASS|FAIL) )")

type Failures = dict[str, list[str]]


def failures_in(output: str) -> dict[str, str]:
    """The message of each failed test, by the name that its runner prints."""
    lines = [line[:_LINE_CHARS].rstrip() for line in ESCAPE_CODES.sub("", output).splitlines()]
    jest = _sections(lines, _JEST_HEADING, _JEST_END)
    cargo = _sections(lines, _CARGO_HEADING, _CARGO_END)
    # pytest quotes what a test printed, and that may be another runner's report.
    found = _pytest(lines) or _unittest(lines) | _go(lines) | cargo | jest
    return {name: "\n".join(_filled(said)[:_MESSAGE_LINES]) for name, said in found.items()}


def _filled(lines: Iterable[str]) -> list[str]:
    return [line.strip() for line in lines if line.strip()]


def _sections(lines: list[str], heading: re.Pattern[str], end: re.Pattern[str]) -> Failures:
    """The lines between each heading and its end."""
    sections: Failures = {}
    section: list[str] = []
    for line in lines:
        if match := heading.fullmatch(line):
            section = sections["".join(match.groups())] = []
        else:
            section.append(line)
    return {name: list(takewhile(lambda line: not end.match(line), said)) for name, said in sections.items()}


def _pytest(lines: list[str]) -> Failures:
    raised: Failures = {}
    summarized: Failures = {}
    sources: dict[str, str] = {}
    name, in_error = "", False
    for line in lines:
        if line.startswith("_") and (heading := _PYTEST_HEADING.fullmatch(line)):
            name = heading[1].rpartition("/")[2] if heading[1].endswith(".py") else heading[1]
        elif line.startswith("FAILED "):
            test, _, message = line.partition(" ")[2].partition(" - ")
            if "::" in test:
                summarized[test.split("::", 1)[-1].replace("::", ".")] = [message]
        elif line.startswith(">  "):
            sources[name] = line[1:]
        is_error = bool(name) and (line == "E" or line.startswith("E  "))
        if is_error and not in_error:
            raised[name] = []  # Of chained exceptions, the last is the one that failed the test.
        if is_error and (said := line[1:].strip()):
            raised[name].append(said)
        in_error = is_error
    return summarized | {
        name: _assertion(said, sources.get(name, "")) for name, said in raised.items() if said
    }


def _assertion(said: list[str], source: str) -> list[str]:
    """pytest's workings add nothing to a test's own message, but without one they are all there is."""
    first, *rest = said
    if not _NO_MESSAGE.match(first):
        return [first, *(line for line in rest if not _WORKINGS.match(line))]
    if not rest and _SAYS_NOTHING.fullmatch(first):
        return [first, source]
    return [_FUNCTION.sub(r"\1", line) for line in said]


def _unittest(lines: list[str]) -> Failures:
    failures = {}
    for name, section in _sections(lines, _UNITTEST_HEADING, _UNITTEST_END).items():
        last_frame = max((i for i, line in enumerate(section) if line.startswith('  File "')), default=0)
        below = section[last_frame:]
        start = next((i for i, line in enumerate(below) if line[:1].isalpha()), len(below))
        failures[name] = [line for line in below[start:] if line.strip("-")]
    return failures


def _go(lines: list[str]) -> Failures:
    """With -v, a test's messages come before its verdict, and without it they come after."""
    said: Failures = {}
    failed, name = [], ""
    for line in lines:
        if mark := _GO_MARK.match(line):
            name = mark[2]
            failed += [name] if mark[1] == "FAIL" else []
        elif line.startswith((" ", "\t", "panic: ")):
            said.setdefault(name, []).append(line)
        elif line and not line.startswith("=== "):
            name = "" if line.startswith(("FAIL", "ok ", "goroutine ")) else name
    parents = {name.rpartition("/")[0] for name in failed}
    return {name: said.get(name, []) for name in failed if name in said or name not in parents}
