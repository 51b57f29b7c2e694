"""Finds a reply that copies its request, or the transcripts in it, instead of answering."""

import re

from gepa_terminus.reflection.feedback import FAILED, SOLVED
from gepa_terminus.reflection.reply import Malformed

_RUN_WORDS = 8
"""So many words in a row are the same by copying, and not by chance."""
_MOST_COPIED_WORDS = 60
_MOST_COPIED_SHARE = 0.6
_LAYOUT = re.compile(
    rf"^\W*\[(user|assistant|system)\]|{re.escape(FAILED.strip())}|{re.escape(SOLVED)}"
    r"|^\W*(The current (prompt|skill file)|What to write)\W*$|\bTask \d: a (passing )?trial\b|<the [a-z ]+>",
    re.M,
)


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
