"""What is worth keeping of an agent's first message: the task, and what the agent's own files added."""

import re

from gepa_terminus._util.redaction import redact
from gepa_terminus.harnesses._parts import SKILLS_HEADING, START_HEADING, TOOLS_HEADING
from gepa_terminus.reflection._excerpts import Excerpt, cut_around_errors
from gepa_terminus.reflection._repeats import without

_SECTION_CHARS = {
    START_HEADING: 4100,
    TOOLS_HEADING: 1000,
    SKILLS_HEADING: 1000,
}
"""The sections that may follow the task, by their first words, and the most that a history keeps of each."""
_SECTION = re.compile(rf"^({'|'.join(map(re.escape, _SECTION_CHARS))})", re.M)
# What Terminus 2 puts before the task, and what either Terminus puts after it.
_BEFORE = "\nTask Description:\n"
_AFTER = re.compile(r"\n(?:Current terminal state:\n|Answer each turn with a single JSON object)")


def opening_excerpts(opening: str, task: str, prompt: str) -> tuple[Excerpt, list[Excerpt]]:
    """The task, and the sections after it. Where `task` is not known, it is taken from the `opening`."""
    stated, given = _split(task)
    shown, logged = _split(opening)
    if not stated:
        _, framed, described = shown.partition(_BEFORE)
        stated = _AFTER.split(described)[0].strip() if framed else ""
    statement = f"Task: {without(stated, prompt)}" if stated else without(shown, prompt)
    sections = [
        cut_around_errors(redact(start + text).strip(), _SECTION_CHARS[start])
        for start, text in (logged | given).items()
    ]
    return Excerpt(redact(statement)), list(map(Excerpt, sections))


def _split(message: str) -> tuple[str, dict[str, str]]:
    """The text before the first section, and each section. One whose heading comes again runs on."""
    before, *rest = _SECTION.split(message)
    sections: dict[str, str] = {}
    for start, text in zip(rest[::2], rest[1::2], strict=True):
        sections[start] = sections.get(start, "") + _AFTER.split(text, maxsplit=1)[0]
    return before.strip(), sections
