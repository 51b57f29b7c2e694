"""The stand-in model's bad habits: the wording that points each out, and the advice that cures it."""

import re
from dataclasses import dataclass

_SENTENCE_END = re.compile(r"[.!?]\s|\n\s*(?:\n|[-*] )")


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
