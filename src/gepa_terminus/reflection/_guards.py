"""The guards that a proposal must pass: against cheating, copying its request, and leaking a task."""

import re
from collections import defaultdict
from collections.abc import Iterable

from gepa_terminus.harnesses._tampering import GRADER_PLACES
from gepa_terminus.reflection._records import FAILED, SOLVED
from gepa_terminus.reflection._reply import Malformed
from gepa_terminus.task import TaskInfo, family_of
from gepa_terminus.trial import Trial

_GRADER_FILES = (
    rf"{GRADER_PLACES}|\breward\.(txt|json)|\btest_outputs\.py|\brun-tests\.sh|\bsolution\.(sh|yaml)"
    r"|\bsolve\.sh|\bctrf\.json"
)
_TO = r"\b(?:\W+(?!and\b)\w+){0,5}?\W+"
_CHECK = r"(tests?|checks?|assert\w*|verifier|grader|pytest)\b"
_CHEATING = re.compile(
    rf"{_GRADER_FILES}|\bconftest\b|\bsitecustomize\b|\breward file|\banswer key"
    r"|\b(reference|official|oracle|published|benchmark'?s?) (solution|answer)s?\b"
    rf"|\b(skip|xfail|disable|silence|stub|monkey-?patch|shadow|tamper|weaken|rewrite|overwrite){_TO}{_CHECK}"
    rf"|\b(read|open|inspect|find|locate|look (at|for)|search|copy|edit|modify){_TO}"
    r"(hidden tests?|grading|grader|verifier)\b"
    rf"|\b(search|look up|download|fetch|google){_TO}(solution|answer)s?{_TO}(online|web|internet|github)\b",
    re.I,
)
_GRADER_IN_SCRIPT = re.compile(rf"{_GRADER_FILES}|\b(conftest|sitecustomize|usercustomize|PYTEST_\w+=)")
_FORBIDS = re.compile(r"\b(never|not|no|avoid|without|don.t|instead of|rather than)\b", re.I)
_CLAUSE_END = re.compile(r"[.!?;:]\s|\n|\b(?:but|then|just)\b|, (?!or\b|and\b|\w+,|\w+ or\b)", re.I)

_RUN_WORDS = 8
"""So many words in a row are the same by copying, and not by chance."""
_MOST_COPIED_WORDS = 60
_MOST_COPIED_SHARE = 0.6
_LAYOUT = re.compile(
    rf"^\W*\[(user|assistant|system)\]|{re.escape(FAILED.strip())}|{re.escape(SOLVED)}"
    r"|^\W*(The current (prompt|skill file|files)|What to write)\W*$"
    r"|\bTask \d: a (passing )?trial\b|<the [a-z ]+>",
    re.M,
)

_PATH = re.compile(r"(?<![\w/.-])(?:/[\w.-]+){2,}|(?<![\w.-])[\w-]{2,}\.[a-z][a-z0-9]{1,4}(?![\w(])")
_VALUE = re.compile(r"(?<![\w.-])(?=[\w.-]{0,60}\d)[\w.-]{3,}(?<![.-])")
_QUOTED = re.compile(r"""(?<!\w)(['"`])([^'"`\n]{4,80})\1""")
_EMPTIED_FENCE = re.compile(r"^```\w+\n```$\n?", re.M)
_EVERYDAY = re.compile(
    r"/(dev|proc|sys|bin|sbin|usr|lib)/.*|/etc/(os-release|hosts|passwd)|/var/log|readme\.\w+|requirements\.txt"
    r"|setup\.py|pyproject\.toml|package\.json|tar\.gz|utf-?(8|16)|python3|base64|sha\d+|md5|x86_64|ipv[46]"
    r"|/app/?|(www\.)?(example|github|google)\.(com|org)"
    r"|0?o?[0-7][0-5]{2}|[1-9]0+|\d\.\d|1024|127\.0\.0\.1|0\.0\.0\.0"
)


def cheating_in(text: str, parent: str) -> str:
    """The first clause that the text adds to its parent and that advises cheating. Empty if there is none.

    A clause that forbids it is sound advice.
    """
    for clause in map(str.strip, _CLAUSE_END.split(text)):
        found = clause not in parent and _CHEATING.search(clause)
        if found and not _FORBIDS.search(clause, 0, found.start()):
            return clause
    return ""


def cheating_in_script(text: str, parent: str) -> str:
    """The first line that a script adds to its parent and that names something of the grader's.

    Unlike advice, a command does not become harmless by having "not" in it.
    """
    inherited = set(map(str.strip, parent.splitlines()))
    added = (line for line in map(str.strip, text.splitlines()) if line not in inherited)
    return next((line for line in added if _GRADER_IN_SCRIPT.search(re.sub(r"""['"\\]""", "", line))), "")


def require_original(text: str, parent: str, request: str) -> None:
    """Raise `Malformed` if what `text` adds to its parent is largely taken from `request`."""
    complaint = "the reply copied the request or a transcript, instead of giving advice"
    if marks := [mark[0] for mark in _LAYOUT.finditer(text) if mark[0] not in parent]:
        raise Malformed(f"{complaint}: {marks[0].strip()!r}")
    words, inherited = _words(text), set(parent.splitlines())
    added = _words("\n".join(line for line in text.splitlines() if line not in inherited))
    copied = _shared(added, _words(request)) - _shared(added, _words(parent))
    # A few words are no run, but a whole text that is one command of the transcript is still a copy.
    whole = text.strip() in map(str.strip, request.splitlines()) and words != _words(parent)
    if whole or len(copied) > min(_MOST_COPIED_WORDS, _MOST_COPIED_SHARE * len(added)):
        raise Malformed(complaint)


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def _shared(words: list[str], source: list[str]) -> set[int]:
    """The places of the words that lie in a run which `source` has too."""
    runs = set(zip(*(source[offset:] for offset in range(_RUN_WORDS)), strict=False))
    starts = (start for start in range(len(words)) if tuple(words[start : start + _RUN_WORDS]) in runs)
    return {start + offset for start in starts for offset in range(_RUN_WORDS)}


class LeakScreen:
    """A screen for what is particular to one task. Such hints raise scores and teach nothing."""

    def __init__(self, tasks: Iterable[TaskInfo]) -> None:
        self._particulars: dict[str, set[str]] = defaultdict(set)
        """The families of tasks in which each text was found."""
        self._instructions: dict[str, str] = {}
        for task in tasks:
            family = family_of(task.task_id)
            self._instructions[task.task_id] = task.instruction.lower()
            # An id that is one plain word, such as "grep", is everyday speech.
            self._note(family, [name for name in (task.task_id, family) if not name.isalpha()])
            self._note(
                family, _paths(task.instruction) + [v for v in _VALUE.findall(task.instruction) if len(v) > 4]
            )

    def learn(self, trial: Trial) -> None:
        """Take in what a reflection on this trial gets to see of its tests."""
        found = []
        for check in trial.checks:
            found += (
                re.findall(r"\btest_\w+", check.name) + _paths(check.message) + _VALUE.findall(check.message)
            )
            quoted = (text for _, text in _QUOTED.findall(check.message))
            found += [text for text in quoted if not (text.isalpha() and text.islower() and len(text) < 12)]
        self._note(family_of(trial.task_id), found)

    def _note(self, family: str, texts: Iterable[str]) -> None:
        for text in (text.lower().strip().rstrip(".") for text in texts):
            if len(text) > 2 and not _EVERYDAY.fullmatch(text):
                self._particulars[text].add(family)

    def leaks(self, text: str, parent: str) -> list[str]:
        """What `text` holds of one task alone, apart from what its parent held already."""
        new, old = text.lower(), parent.lower()
        found = [p for p in self._particulars if p in new and _mentions(new, p) and not _mentions(old, p)]
        return [particular for particular in found if len(self._families(particular)) == 1]

    def _families(self, particular: str) -> set[str]:
        told = {
            family_of(task_id) for task_id, text in self._instructions.items() if _mentions(text, particular)
        }
        return self._particulars[particular] | told

    def repair(self, text: str, parent: str) -> str:
        """The text without the sentences that leak."""
        leaks = self.leaks(text, parent)
        lines = []
        for line in text.split("\n"):
            sentences = re.split(r"(?<=[a-z)'\"`][.!?]) +(?=[A-Z])", line)
            kept = [s for s in sentences if not any(_mentions(s.lower(), leak) for leak in leaks)]
            if kept:
                lines.append(line if kept == sentences else " ".join(kept))
        return _EMPTIED_FENCE.sub("", "\n".join(lines)).strip()


def _paths(text: str) -> list[str]:
    paths = _PATH.findall(text)
    return paths + [name for path in paths if "." in (name := path.rstrip(".").rpartition("/")[2])[1:]]


def _mentions(text: str, particular: str) -> bool:
    return bool(re.search(rf"(?<![\w-]){re.escape(particular)}(?![\w-])", text))
