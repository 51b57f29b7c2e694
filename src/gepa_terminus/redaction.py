"""Keeps keys out of what is stored, shown and sent to the reflection model."""

import mmap
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

REDACTED = "[redacted]"

_SECRET_NAME = re.compile(r"(^|[_-])(API_?KEY|KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)($|[_-])", re.I)
_KEY_OPTION = re.compile(r"(api[_-]?key|access_key|token|secret|password|authorization)$", re.I)
# A short plain word, such as "password" or "postgres", is also a part of task ids and commands.
_SECRET_VALUE = re.compile(r".{16,}|(?=.*\d).{8,}", re.S)
# Each shape follows a cue that every match holds. A cue starts with a fixed character, which `re` finds
# ten times faster than it can rule out the shape.
_KEY_SHAPES = {
    re.compile(cue): re.compile(shape, re.ASCII)
    for cue, shape in {
        "-BEGIN ": r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[\w\s+/=\\]*"
        r"(?:-----END [A-Z ]{0,20}PRIVATE KEY-----)?",
        "://": r"(?<=://)[^\s/:@]{1,200}:[^\s/@]{1,200}(?=@)",
        "Bearer ": r"(?<=Bearer )[\w.~+/=-]{16,}",
        "-(?:(?<=sk-)|(?<=xai-)|(?<=xox.-))": r"\b(?:sk-[\w-]{16,}|xai-\w{20,}|xox[abprs]-[\w-]{10,})",
        "_(?:live_|pat_|(?<=gsk_|gh._)|(?<=hf_))": r"\b(?:[sr]k_live_\w{16,}|github_pat_\w{30,}|gsk_\w{20,}"
        r"|gh[pousr]_\w{30,}|hf_[A-Za-z]{30,})",
        "A(?:Iza|[KS]IA)": r"\b(?:AIza[\w-]{30,}|A[KS]IA[A-Z0-9]{16}\b)",
    }.items()
}
_ASSIGNED = re.compile(
    r"((?:API_?KEY|ACCESS_KEY|SECRET_KEY|_TOKEN|_SECRET|PASSWORD)[\"']? ?[=:] ?[\"']?)[\w.~+/=-]{8,}"
)


def known_secrets() -> list[str]:
    """The values of this process's secret-named variables, longest first."""
    # Decoding the whole environment on each call would take a quarter of the time of reading a run.
    return _secrets_in(tuple(getattr(os.environ, "_data", os.environ).items()))


@lru_cache(maxsize=1)
def _secrets_in(environment: tuple[tuple[str | bytes, str | bytes], ...]) -> list[str]:
    named = (value for name, value in environment if _SECRET_NAME.search(os.fsdecode(name)))
    return sorted(filter(_is_secret, {os.fsdecode(value).strip() for value in named}), key=len, reverse=True)


def _is_secret(value: str) -> bool:
    names_file = value.startswith("/") and os.path.exists(value)  # noqa: PTH110
    return bool(_SECRET_VALUE.fullmatch(value)) and not value.isdigit() and not names_file


@cache
def _pattern_of(secret: str) -> str:
    # A terminal breaks a long line anywhere, and JSON spells that break with a backslash.
    return r"(?:\r?\n|(?:\\r)?\\n)?".join(map(re.escape, secret))


def redact_known(text: str) -> str:
    """Remove this process's own secrets, and leave a task's made-up ones alone."""
    for secret in known_secrets():
        if secret[:4] in text or secret[-4:] in text:
            text = re.sub(_pattern_of(secret), REDACTED, text)
    return text


def redact(text: str) -> str:
    """Remove this process's own secrets and anything that has the shape of one."""
    text = text.encode(errors="replace").decode()  # JSON can spell half a character, which nothing can store.
    text = redact_known(text)
    for cue, shape in _KEY_SHAPES.items():
        if cue.search(text):
            text = shape.sub(REDACTED, text)
    return _ASSIGNED.sub(lambda match: match[1] + REDACTED, text)


def require_no_secrets(options: Mapping[str, Any]) -> None:
    """Harnesses copy an agent's options into their run folders and onto command lines."""
    for name, value in options.items():
        if isinstance(value, Mapping):
            require_no_secrets(value)
        elif isinstance(value, list | tuple):
            for item in value:
                require_no_secrets({name: item})
        elif isinstance(value, str) and (redact(value) != value or _KEY_OPTION.search(str(name))):
            raise ValueError(
                f"The option {name!r} holds a secret, which the harness would write to disk. "
                "Put it in an environment variable instead, such as OPENAI_API_KEY."
            )


def scrub_folder(folder: Path) -> None:
    """Remove this process's own secrets from every file below a folder, following no link."""
    patterns = [re.compile(os.fsencode(_pattern_of(secret))) for secret in known_secrets()]
    for parent, _, names in folder.walk() if patterns else ():
        for path in (parent / name for name in names):
            with suppress(OSError):  # The container's root may own it.
                if not path.is_symlink() and path.is_file() and path.stat().st_size:
                    _scrub_file(path, patterns)


def _scrub_file(path: Path, patterns: list[re.Pattern[bytes]]) -> None:
    for pattern in patterns:
        # Mapped and not read, since a terminal's log can run to gigabytes.
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            clean = pattern.sub(REDACTED.encode(), content) if pattern.search(content) else None
        if clean is not None:
            path.write_bytes(clean)
