"""Values as people read them."""

import re

from gepa_terminus.redaction import redact

_COLOUR = re.compile(r"\x1b\[[\d;]*m")


def printable(text: str) -> str:
    """One line that holds no secret and cannot steer a terminal: escape codes and the like are spelt out."""
    words = " ".join(redact(_COLOUR.sub("", text)).split())  # A colour may change in the middle of a key.
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in words)


def clock(seconds: float) -> str:
    minutes, seconds = divmod(int(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"


def roughly(seconds: float) -> str:
    hours, minutes = divmod(round(seconds / 60), 60)
    return (
        f"about {hours} h {minutes} min" if hours else f"about {minutes} min" if minutes else "under a minute"
    )


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
