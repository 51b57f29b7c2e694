"""Finds the error in a command's output, and tells what it is about, whatever files and numbers it names."""

import errno
import os
import re
import signal
from itertools import groupby
from typing import NamedTuple


class Family(NamedTuple):
    """Messages that mean the same. `fixable` is as for a `Symptom`."""

    name: str
    words: str
    fixable: float
    sign: str


_FAMILIES = (
    Family(
        "missing-program", "a program was not installed", 0.7, r"command not found|sh: \d+: \S+ not found"
    ),
    Family(
        "missing-module", "a library was not installed", 0.7, r"no module named|cannot find (module|package)"
    ),
    Family("syntax", "code did not parse", 0.6, r"syntax ?error|IndentationError|unexpected (token|EOF)"),
    Family(
        "bad-option", "an option was not known", 0.5, r"(unrecognized|unknown|invalid) (option|argument|flag)"
    ),
    Family(
        "missing-file",
        "a file was missing",
        0.6,
        r"no such file|\bENOENT\b|FileNotFound|(file|directory|[/.]\w+)\b.{0,40}"
        r"(does not exist|should exist|(not (been )?(found|created)|is missing)(?! in\b))"
        r"|\bFalse = \S*(exists|is_?file|is_?dir)\(",
    ),
)
# The system's own tables give one name to an error that C, Python and Node each word in their own way.
_SYSTEM = {code: os.strerror(number).lower() for number, code in errno.errorcode.items()} | {
    number.name: str(signal.strsignal(number)).partition(":")[0].lower()
    for number in (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)
}
_SYSTEM_CODE = re.compile(rf"\b({'|'.join(_SYSTEM)})\b")
# As a whole clause, since "the file exists but is empty" is not EEXIST.
_SYSTEM_WORDS = re.compile(rf"(?:^|(?<=[^a-z] ))({'|'.join(map(re.escape, _SYSTEM.values()))})(?! ?[a-z])")
_WRONG_VALUE = Family(
    "wrong-value",
    "a value was not the expected one",
    0.3,
    r"assert .* == |expected\b.*\b(got|but|found|received)\b"
    r"|\bwant\b|left == right|expect\(received\)|^AssertionError: .* != ",
)

_LAST_LINES = 15
_LINE_CHARS = 400
_TROUBLE = re.compile(
    r"(error|exception|fatal|panic)(\[\w+\])?(:|$)|\berr!|^e(: |   )|^\W*fail\b|\[error\]"
    r"|^(error|fatal)\b|^\S+: \*\*\*"
    r"|\b(failed|failure|cannot|can't|could not|couldn't|unable to|not found|no such|denied|refused|invalid"
    r"|unrecognized|undefined|killed|aborted|panicked|timed out|unsupported|incompatible"
    r"|not (a )?(valid|supported|allowed|available|installed|recognized|defined))\b"
)
_DIAGNOSTIC = re.compile(
    r"[\w./+-]{1,60}: .*\b(not?|error|problem|bad|illegal|missing|unknown|unexpected|unsupported|corrupt\w*"
    r"|too \w+|wrong|mismatch|exceeded|requires?|must)\b"
)
"""Unix programs complain as `name: message`, so after a name a milder word is enough."""
_NO_TROUBLE = re.compile(
    r"""^(\s\s|\t|[#>+{"]|\s*(echo|print|raise|except|return|if|def|class|import|from)\b|\s*\d+\W)"""
    r"|\bwarning\b|\b0 (failed|failure)|^(debconf|note|hint|help|info|notice|debug|make\S*): (?!\*)"
)
_SUMMARY = re.compile(r"^make\S* \*\*\* \[|(exit|returned) (status|code)|^=+ .* =+$")
"""Says only that an earlier line's error was passed on."""

_PROGRAM = re.compile(r"^[a-z][\w+-]*: (?=\S)")
_PARTICULARS = re.compile(r"""(?<!\w)['"`‘][^'"`’]*['"`’]|\S*(\w[./_@]\w|/\w|\d)\S*""")  # noqa: RUF001
_EXCEPTION = re.compile(r"\b(?:\w+\.)*(\w*)(?:Error|Exception)\b")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*")
_MOST_KEYWORDS = 8
_COMMON_WORDS = """
    actual after all and any are assert assertion bash because been before being but can cannot contain
    contains content correct correctly could couldn did does doesn err errno error errors exception exiting
    expected fail failed failure false fatal file files for found from got has have incorrect into its line
    match must none not now one only out output please result runtime should solution test than that the
    then there these this too true unable value was were when which while will with would wrong you your
"""
_COMMON = frozenset(_COMMON_WORDS.split())


def errors_in(output: str) -> list[str]:
    """The errors near the end of a command's output. The last, or the first of several in a row, leads."""
    lines = [line[:_LINE_CHARS] for line in output.rstrip().splitlines()[-_LAST_LINES:]]
    runs = [
        list(run) for _, run in groupby(lines, lambda line: is_error(line) or bool(_SUMMARY.search(line)))
    ]
    errors = [line for run in reversed(runs) for line in run if is_error(line)]
    return [line for line in errors if not _SUMMARY.search(line)] or errors


def is_error(line: str) -> bool:
    """Whether a line reports an error, as against source code or a warning that mentions one."""
    line = line[:_LINE_CHARS]
    lowered = line.lower()
    if _NO_TROUBLE.search(lowered):
        return False
    return bool(_TROUBLE.search(lowered) or _DIAGNOSTIC.match(lowered) or _system_family(line))


def family_of(line: str, *, in_test: bool) -> Family | None:
    """The family of an error, or of a test's message, if a rule knows it."""
    known = next((family for family in _FAMILIES if re.search(family.sign, line, re.I)), None)
    wrong_value = _WRONG_VALUE if in_test and re.search(_WRONG_VALUE.sign, line, re.I) else None
    return known or _system_family(line) or wrong_value


def _system_family(line: str) -> Family | None:
    if code := _SYSTEM_CODE.search(line):
        words = _SYSTEM[code[1]]
    elif clause := _SYSTEM_WORDS.search(line.lower()):
        words = clause[1]
    else:
        return None
    return Family(re.sub(r"\W+", "-", words), words, 0.5, "")


def keywords_of(*lines: str) -> tuple[str, ...]:
    """A message's telling words, in order, without its paths, quotations and numbers."""
    bare = (_EXCEPTION.sub(r"\1 ", _PROGRAM.sub("", line)) for line in lines)
    general = " ".join(_PARTICULARS.sub(" ", line) for line in bare)
    words = (word.lower() for word in _WORD.findall(general) if 2 < len(word) < 20)
    return tuple(dict.fromkeys(word for word in words if word not in _COMMON))[:_MOST_KEYWORDS]
