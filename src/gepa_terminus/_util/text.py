"""Untrusted text made safe to show, and figures put into words."""

import re
from collections.abc import Iterable

from gepa_terminus._util.redaction import redact

ESCAPE_CODES = re.compile(r"\x1b\[[0-?]{0,40}[ -/]{0,4}[@-~]")
# Besides the controls: the marks that reorder text, with which output could pass for something else.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_PRINTABLE = b"\t\n" + bytes(range(0x20, 0x7F))
_CONTROL_PICTURES = 0x2400


def inert(text: str) -> str:
    """Without anything that a terminal would obey."""
    if text.isascii() and not text.encode().translate(None, _PRINTABLE):  # Ten times faster than a search.
        return text
    text = ESCAPE_CODES.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return _UNPRINTABLE.sub(lambda m: chr(_CONTROL_PICTURES + ord(m[0])) if m[0] < " " else "\ufffd", text)


def plain(text: str) -> str:
    """Without secrets, and without anything that a terminal would obey."""
    return redact(inert(text))  # In this order, since a colour code may lie in the middle of a key.


def all_plain(texts: Iterable[str]) -> list[str]:
    """`plain` of each, several times faster for many short texts."""
    joined = redact("".join(f"{inert(text)}\n\0" for text in texts))
    return [text.removesuffix("\n") for text in joined.split("\0")[:-1]]


def one_line(text: str) -> str:
    return " ".join(plain(text).split())


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def compact(number: int) -> str:
    for size, letter in ((10**9, "B"), (10**6, "M"), (10**3, "k")):
        if number >= size:
            return f"{number / size:.1f}{letter}"
    return str(number)


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.0%}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "unknown"
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60:,}h {minutes % 60:02}m"
    return f"{minutes}m {rest:02}s" if minutes else f"{rest}s"
