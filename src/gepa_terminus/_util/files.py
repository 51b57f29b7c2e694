"""Reading a trial's files, which the agent may have grown, garbled or replaced with links, and a user's."""

import json
import os
import stat
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from gepa_terminus._util.arguments import require_small

MAX_JSON_BYTES = 64 * 2**20
MAX_TEXT_BYTES = 2 * 2**20


def _read(folder: Path, name: str | Path, limit: int, *, or_its_end: bool) -> bytes:
    # Plain strings: with thousands of trials, building Path objects took longer than the reading.
    path = os.fspath(folder)
    try:
        for part in os.fspath(name).split("/"):
            path = f"{path}/{part}"
            found = os.lstat(path)
            if stat.S_ISLNK(found.st_mode) or part == "..":
                return b""
        if not stat.S_ISREG(found.st_mode) or (found.st_size > limit and not or_its_end):
            return b""
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
        try:
            return os.pread(descriptor, min(found.st_size, limit), max(0, found.st_size - limit))
        finally:
            os.close(descriptor)
    except OSError, ValueError:
        return b""


def read_text(folder: Path, name: str | Path, limit: int = MAX_TEXT_BYTES) -> str:
    """The last `limit` bytes of a file below `folder`; empty if it is missing or behind a link."""
    content = _read(folder, name, limit, or_its_end=True)
    return content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def read_json(folder: Path, name: str | Path) -> dict[str, Any]:
    """The object in a file below `folder`; empty if it is missing, behind a link, too large or malformed."""
    content = _read(folder, name, MAX_JSON_BYTES, or_its_end=False)
    return parse_object(content) if content else {}


def parse_object(text: Any) -> dict[str, Any]:
    """The JSON object that `text` holds; empty if it holds anything else."""
    try:
        parsed = json.loads(text)
    except ValueError, TypeError, RecursionError:
        return {}
    return parsed if isinstance(parsed, dict) else {}


def seconds_between(start: Any, end: Any) -> float | None:
    try:
        return (datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds()
    except TypeError, ValueError:
        return None


def read_users_file(path: Path) -> str:
    require_small(path.expanduser())
    with suppress(UnicodeDecodeError):
        if "\0" not in (text := path.expanduser().read_text(encoding="utf-8-sig")):
            return text
    raise ValueError(f"{path} is not UTF-8 text. Save it as plain text in UTF-8.")


def read_prompt(path: Path) -> str:
    """The same text however it was saved, so that saving a file anew does not begin another study."""
    if not (prompt := "\n".join(line.rstrip() for line in read_users_file(path).split("\n")).strip()):
        raise ValueError(f"{path} is empty. Write the prompt into it.")
    return prompt


def write_atomically(path: Path, content: bytes) -> None:
    """Write a file so that no reader sees half of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}")
    draft.write_bytes(content)
    draft.replace(path)
