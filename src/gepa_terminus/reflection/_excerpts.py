"""Texts that share a limited room, and the ways to cut one."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

from gepa_terminus.reflection._error_lines import is_error

_GAP = "[...]"
_SHORTEST = 60
"""Less of a text than this says nothing."""
_ERROR_LINE_CHARS = 200


@dataclass
class Excerpt:
    """A text, and how many of its characters may be shown."""

    text: str
    chars: int = 0

    def __str__(self) -> str:
        return cut_around_errors(self.text, self.chars)


def share(excerpts: Sequence[Excerpt], room: int, longest: int | None = None) -> int:
    """Lengthen the excerpts to one common limit, as far as `room` allows. Returns the room that this took.

    Where that limit would be uselessly short, the later excerpts are served first.
    """

    def growth(excerpt: Excerpt, limit: int) -> int:
        # An excerpt that begins to show needs a line break too.
        more = max(min(len(excerpt.text), limit) - excerpt.chars, 0)
        return more + bool(more and not excerpt.chars)

    limits = range((longest or max((len(it.text) for it in excerpts), default=0)) + 1)
    level = bisect_right(limits, room, key=lambda limit: sum(growth(it, limit) for it in excerpts)) - 1
    level, used = max(level, _SHORTEST), 0
    for excerpt in reversed(excerpts):
        if (more := growth(excerpt, level)) and used + more <= room:
            excerpt.chars = min(len(excerpt.text), level)
            used += more
    return used


def cut_around_errors(text: str, longest: int) -> str:
    """The start and the end of a text, with the last error lines from between them."""
    if len(text) <= longest or longest <= 0:
        return text[: max(longest, 0)]
    errors: list[str] = []
    room = longest // 2
    start, end = text.find("\n", longest // 3), text.rfind("\n", 0, len(text) - longest // 3)
    for line in reversed(text[start:end].split("\n") if 0 <= start < end else []):
        line = line[:_ERROR_LINE_CHARS]
        if len(line) < room and is_error(line) and line not in errors:
            errors.insert(0, line)
            room -= len(line) + 1
    gap = "\n".join(["", _GAP, *errors, _GAP, ""]) if errors else _GAP
    return cut(text, longest, gap)


def cut(text: str, longest: int, gap: str = _GAP) -> str:
    """The text with `gap` in place of its middle, if it is too long."""
    if len(text) <= longest:
        return text
    keep = longest - len(gap)
    if keep <= 0:
        return text[len(text) - longest :]
    return text[: keep // 3] + gap + text[len(text) - (keep - keep // 3) :]
