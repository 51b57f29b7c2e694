"""The starter tasks, one YAML file each in tasks/, and the bad habits with which the stand-in fails them."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import yaml

from gepa_terminus.demo._base_image import BASE_IMAGE
from gepa_terminus.task import TaskBlueprint

_TASKS_FOLDER = Path(__file__).with_name("tasks")

_SENTENCE_END = re.compile(r"[.!?]\s|\n\s*(?:\n|[-*] )")


@dataclass(frozen=True)
class Mistake:
    """The flawed script that the stand-in runs on a task, unless it is warned of the named habit."""

    habit: str
    attempt: str


@dataclass(frozen=True)
class Starter:
    """A task, and how the stand-in gets it wrong, if it does. The mistake never reaches a task's folder."""

    task: TaskBlueprint
    mistake: Mistake | None


def starter_tasks() -> list[TaskBlueprint]:
    """All starter tasks, in order of id."""
    return [starter.task for starter in starters()]


@cache
def starters() -> tuple[Starter, ...]:
    """All starter tasks with their mistakes, in order of id."""
    return tuple(_read_starter(path) for path in sorted(_TASKS_FOLDER.glob("*.yaml")))


def _read_starter(path: Path) -> Starter:
    fields = yaml.safe_load(path.read_text(encoding="utf-8"))
    mistake = Mistake(**fields.pop("mistake")) if "mistake" in fields else None
    return Starter(TaskBlueprint(task_id=path.stem, image=BASE_IMAGE, **fields), mistake)


@dataclass(frozen=True)
class Habit:
    """A kind of mistake that the stand-in makes until a prompt warns of it."""

    name: str
    advice: str
    cues: tuple[tuple[str, ...], ...]
    """Ways to speak of the habit. Each is a group of patterns that must all occur in one sentence."""

    def is_mentioned_in(self, text: str) -> bool:
        sentences = [" ".join(sentence.lower().split()) for sentence in _SENTENCE_END.split(text)]
        return any(
            all(re.search(pattern, sentence) for pattern in cue)
            for cue in self.cues
            for sentence in sentences
        )


HABITS = (
    Habit(
        "hidden-files",
        "When a job covers everything in a folder, include its hidden files, which a plain wildcard skips.",
        cues=(
            (r"\bhidden\b(?! test| check)", r"\b(file|folder|director|entr)"),
            (r"\bdot[- ]?(file|glob)",),
            (r"\b(start|begin)\w* with (a dot|a period|['\"`]\.)",),
        ),
    ),
    Habit(
        "spaces-in-names",
        "Expect spaces in file names, so quote every path and never split a list of files into words.",
        cues=(
            (r"\b(spaces|a space|whitespace)\b", r"\b(file|(file)?name|path)s?\b"),
            (r"\bquot(e|es|ed|ing)\b", r"\b((file)?name|path|variable|expansion)s?\b"),
            (r"-print0|\bword[- ]splitting",),
        ),
    ),
    Habit(
        "numbers-as-text",
        "Sort and compare numbers by their value, never as text.",
        cues=(
            (r"\b(sort|order(?! to\b)|compar|rank)", r"\b(numeric|numbers\b|lexico|as (text|strings)\b)"),
            (r"\bsort -[a-z]?[nghv]",),
        ),
    ),
    Habit(
        "scripts-not-executable",
        "After you write or repair a script, make it executable.",
        cues=(
            (r"\bexecutable\b|\bexec(ute|ution)? (bit|permission)|\bchmod [ugoa]*\+x",),
            (r"\bchmod\b|\bpermission denied\b", r"\bscripts?\b"),
        ),
    ),
)


def habits_mentioned_in(text: str) -> list[Habit]:
    """The habits that a prompt warns of, or that a test's message complains of."""
    return [habit for habit in HABITS if habit.is_mentioned_in(text)]
