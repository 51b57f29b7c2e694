"""Hashes by which a study tells whether a stored trial still stands for a task and an agent."""

import hashlib
import inspect
import sys
import sysconfig
from pathlib import Path

SOURCE = "source"
"""The method of a digest that is the same on every version of Python."""
_DIGEST_CHARS = 64


def digest_of(folder: Path) -> str:
    """A hash of a task's files, which changes when the task does and not when it moves."""
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        relative = path.relative_to(folder)
        if path.is_file() and not {"__pycache__", ".pytest_cache", ".DS_Store"} & set(relative.parts):
            with path.open("rb") as file:
                digest.update(bytes(relative) + b"\0" + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def is_standard(module_name: str) -> bool:
    """Whether a module is of the standard library, and not a file of the user's under such a name."""
    if module_name.partition(".")[0] not in sys.stdlib_module_names:
        return False
    file = getattr(sys.modules.get(module_name), "__file__", None)
    return not file or Path(file).is_relative_to(sysconfig.get_path("stdlib"))


def classes_of(agent: type) -> list[type]:
    return [cls for cls in agent.__mro__ if cls.__module__ not in ("builtins", "abc", "typing")]


def digest_of_agent(agent: type, harness_version: str = "") -> str:
    """A hash of the files that define an agent's class and its bases, which may be this package's own.

    The standard library's files are left out. The first release hashed them, so such a digest is labelled.
    """
    classes = classes_of(agent)
    files = [Path(inspect.getfile(cls)) for cls in classes if not is_standard(cls.__module__)]
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, files)) + harness_version.encode()).hexdigest()
    return digest if len(files) == len(classes) else labelled(digest, SOURCE)


def labelled(digest: str, method: str) -> str:
    """A digest with the name of the method that made it. Only digests of one method can be compared."""
    return f"/{method}/{digest}"


def method_of(agent_source: str) -> str:
    """The method of the last digest in a harness's `agent source`. Empty if it has no label."""
    return agent_source.split("/")[1] if agent_source.count("/") == 2 else ""


def is_uncheckable(stored: str, current: str) -> bool:
    """Whether two values of `agent source` differ only in a last digest that was made by another method."""
    before, now = (source[:-_DIGEST_CHARS].partition("/")[0] for source in (stored, current))
    return bool(method_of(current)) and method_of(stored) != method_of(current) and before == now
