"""Keeps what is particular to one task out of a prompt. Such hints raise scores and teach nothing."""

import re
from collections import defaultdict
from collections.abc import Iterable

from gepa_terminus.task import TaskInfo, family_of
from gepa_terminus.trial import Trial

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


class LeakScreen:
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
