"""Hashes of values and folders, by which a study tells what has changed."""

import hashlib
import json
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

_IGNORED = {"__pycache__", ".pytest_cache", ".DS_Store"}


def digest_of(folder: Path) -> str:
    """A hash of a task's files, links and executable bits, which does not change when the task moves."""
    digest = hashlib.sha256()
    for relative, path in _entries(folder, Path()):
        if path.is_file():
            content = digest_of_file(path) + (b"x" if path.stat().st_mode & 0o100 else b"-")
        else:
            content = bytes(path.readlink()) if path.is_symlink() else b""
        digest.update(bytes(relative) + b"\0" + content + b"\0")
    return digest.hexdigest()


def _entries(folder: Path, above: Path) -> Iterator[tuple[Path, Path]]:
    """A harness follows a link to one of a task's parts. Any deeper one reaches the sandbox as a link."""
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        relative = above / path.name
        is_part = len(relative.parts) == 1 or relative.full_match("steps/*/tests")
        if path.name in _IGNORED:
            continue
        if path.is_dir() and (is_part or not path.is_symlink()):
            yield from _entries(path, relative)
        else:
            yield relative, path


def first_digest_of(folder: Path) -> str:
    """A task's hash as in a study of format 1, which sees neither linked folders nor executable bits."""
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        relative = path.relative_to(folder)
        if path.is_file() and _IGNORED.isdisjoint(relative.parts):
            digest.update(bytes(relative) + b"\0" + digest_of_file(path))
    return digest.hexdigest()


def digest_of_file(path: Path) -> bytes:
    """Read again only if the file has been touched."""
    status = path.stat()
    return _digest_of_file(path, status.st_ino, status.st_size, status.st_ctime_ns)


@lru_cache(maxsize=100_000)
def _digest_of_file(path: Path, *_version: int) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def hash_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:32]
