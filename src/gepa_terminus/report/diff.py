"""What changed from one prompt to the next."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Literal

type Piece = tuple[Literal["same", "del", "ins", "gap"], str]

_CONTEXT_LINES = 2
_WORDS = re.compile(r"\S+|\s+")


def diff(before: str, after: str) -> list[Piece]:
    """By line, and by word within lines that were only reworded. Long unchanged stretches become gaps."""
    old, new = ([f"{line}\n" for line in text.splitlines()] for text in (before, after))
    pieces: list[Piece] = []
    for kind, i, j, k, m in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if kind != "equal":
            pieces += _changed("".join(old[i:j]), "".join(new[k:m]))
        elif (hidden := j - i - 2 * _CONTEXT_LINES) > 2:
            pieces.append(("same", "".join(old[i : i + _CONTEXT_LINES])))
            pieces.append(("gap", f"{hidden} unchanged lines"))
            pieces.append(("same", "".join(old[j - _CONTEXT_LINES : j])))
        else:
            pieces.append(("same", "".join(old[i:j])))
    return [piece for piece in pieces if piece[1]]


def _changed(before: str, after: str) -> Iterator[Piece]:
    old, new = _WORDS.findall(before), _WORDS.findall(after)
    matcher = SequenceMatcher(str.isspace, old, new)
    reworded = matcher.ratio() > 0.6
    for kind, i, j, k, m in matcher.get_opcodes() if reworded else [("replace", 0, len(old), 0, len(new))]:
        if kind == "equal":
            yield "same", "".join(old[i:j])
        else:
            yield "del", "".join(old[i:j])
            yield "ins", "".join(new[k:m])
