"""The control codes in terminal output."""

import re

ESCAPE_CODES = re.compile(r"\x1b\[[0-?]{0,40}[ -/]{0,4}[@-~]")
# Besides the controls: the marks that reorder text, with which output could pass for something else.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_CONTROL_PICTURES = 0x2400


def inert(text: str) -> str:
    """Without anything that a terminal would obey."""
    text = ESCAPE_CODES.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return _UNPRINTABLE.sub(lambda m: chr(_CONTROL_PICTURES + ord(m[0])) if m[0] < " " else "\ufffd", text)
