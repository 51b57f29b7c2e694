"""Hashes by which a study tells whether a stored trial still stands for a task and an agent."""

import hashlib
import inspect
from pathlib import Path


def digest_of(folder: Path) -> str:
    """A hash of a task's files, which changes when the task does and not when it moves."""
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        relative = path.relative_to(folder)
        if path.is_file() and not {"__pycache__", ".pytest_cache", ".DS_Store"} & set(relative.parts):
            with path.open("rb") as file:
                digest.update(bytes(relative) + b"\0" + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def classes_of(agent: type) -> list[type]:
    return [cls for cls in agent.__mro__ if cls.__module__ not in ("builtins", "abc", "typing")]


def digest_of_agent(agent: type, harness_version: str = "") -> str:
    """A hash of the files that define an agent's class and its bases, which may be this package's own."""
    source = b"".join(Path(inspect.getfile(cls)).read_bytes() for cls in classes_of(agent))
    return hashlib.sha256(source + harness_version.encode()).hexdigest()
