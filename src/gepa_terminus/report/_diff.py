"""What changed between two candidates, file by file and word by word."""

import re
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

from gepa_terminus._folder import changed
from gepa_terminus._util.text import plain

type Piece = tuple[Literal["same", "del", "ins", "gap"], str]

_CONTEXT_LINES = 2
_WORDS = re.compile(r"\S+|\s+")


class FileChange(NamedTuple):
    component: str
    kind: Literal["added", "deleted", "edited"]
    pieces: list[Piece]


def changes(old: Mapping[str, str], new: Mapping[str, str]) -> list[FileChange]:
    return [
        FileChange(
            name,
            "added" if name not in old else "deleted" if name not in new else "edited",
            diff(plain(old.get(name, "")), plain(new.get(name, ""))),
        )
        for name in changed(old, new)
    ]


def diff(before: str, after: str) -> list[Piece]:
    """By line, and by word within lines that were only reworded. Long unchanged stretches become gaps."""
    old, new = ([f"{line}\n" for line in text.splitlines()] for text in (before, after))
    pieces: list[Piece] = []
    for kind, i, j, k, m in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if kind != "equal":
            pieces += _by_word("".join(old[i:j]), "".join(new[k:m]))
        elif (hidden := j - i - 2 * _CONTEXT_LINES) > 2:
            pieces.append(("same", "".join(old[i : i + _CONTEXT_LINES])))
            pieces.append(("gap", f"{hidden} unchanged lines"))
            pieces.append(("same", "".join(old[j - _CONTEXT_LINES : j])))
        else:
            pieces.append(("same", "".join(old[i:j])))
    return [piece for piece in pieces if piece[1]]


def _by_word(before: str, after: str) -> Iterator[Piece]:
    old, new = _WORDS.findall(before), _WORDS.findall(after)
    matcher = SequenceMatcher(str.isspace, old, new)
    reworded = matcher.ratio() > 0.6
    for kind, i, j, k, m in matcher.get_opcodes() if reworded else [("replace", 0, len(old), 0, len(new))]:
        if kind == "equal":
            yield "same", "".join(old[i:j])
        else:
            yield "del", "".join(old[i:j])
            yield "ins", "".join(new[k:m])
