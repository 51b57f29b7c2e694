"""Reading a trial's files, which the agent may have grown, garbled or replaced with links."""

import json
import os
from datetime import datetime
from pathlib import Path
from typing import Any

MAX_JSON_BYTES = 64 * 2**20
MAX_TEXT_BYTES = 2 * 2**20


def _is_plain_file(folder: Path, name: str | Path) -> bool:
    path = folder
    for part in Path(name).parts:
        path /= part
        if path.is_symlink():
            return False
    return path.is_file() and os.access(path, os.R_OK)


def read_text(folder: Path, name: str | Path) -> str:
    """The last `MAX_TEXT_BYTES` of a file below `folder`; empty if it is missing or behind a link."""
    if not _is_plain_file(folder, name):
        return ""
    with (folder / name).open("rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - MAX_TEXT_BYTES))
        return file.read(MAX_TEXT_BYTES).decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def read_json(folder: Path, name: str | Path) -> dict[str, Any]:
    """The object in a file below `folder`; empty if it is missing, behind a link, too large or malformed."""
    if not _is_plain_file(folder, name) or (folder / name).stat().st_size > MAX_JSON_BYTES:
        return {}
    return parse_object((folder / name).read_bytes())


def parse_object(text: Any) -> dict[str, Any]:
    """The JSON object that `text` holds; empty if it holds anything else."""
    try:
        parsed = json.loads(text)
    except (ValueError, TypeError, RecursionError):
        return {}
    return parsed if isinstance(parsed, dict) else {}


def seconds_between(start: Any, end: Any) -> float | None:
    try:
        return (datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds()
    except (TypeError, ValueError):
        return None
