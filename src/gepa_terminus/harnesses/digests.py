"""Hashes by which a study tells whether a stored trial still stands for a task and an agent."""

import hashlib
import inspect
import sys
import sysconfig
import zipfile
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from gepa_terminus.harnesses.imports import own_files

AGENTS_VERSION = 1
"""Of this package's own agents. Raise it when what they send changes, which ends users' studies."""
SOURCE = "source"
"""The method of a digest that is the same on every version of Python."""
_DIGEST_CHARS = 64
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


def is_standard(module_name: str) -> bool:
    """Whether a module is of the standard library, and not a file of the user's under such a name."""
    if module_name.partition(".")[0] not in sys.stdlib_module_names:
        return False
    file = getattr(sys.modules.get(module_name), "__file__", None)
    return not file or Path(file).is_relative_to(sysconfig.get_path("stdlib"))


def classes_of(agent: type) -> list[type]:
    return [cls for cls in agent.__mro__ if cls.__module__ not in ("builtins", "abc", "typing")]


def digest_of_agent(agent: type, harness_version: str = "") -> str:
    """A hash of the files that define an agent's class and its bases. Ours count by their declared version.

    The standard library's files are left out. The first release hashed them, so such a digest is labelled.
    """
    classes = classes_of(agent)
    sources = [_source_of(cls) for cls in classes if not is_standard(cls.__module__)]
    digest = hashlib.sha256(b"".join(sources) + harness_version.encode()).hexdigest()
    return digest if len(sources) == len(classes) else labelled(digest, SOURCE)


def _source_of(cls: type) -> bytes:
    if cls.__module__.partition(".")[0] != "gepa_terminus":
        return Path(inspect.getfile(cls)).read_bytes()
    # Stored keys hash version 1's files together with the user's, so only those very bytes lead to them.
    with zipfile.ZipFile(Path(__file__).with_name("agents-version-1.zip")) as released:
        if AGENTS_VERSION == 1 and cls.__module__ in released.namelist():
            return released.read(cls.__module__)
    return f"{cls.__name__} {AGENTS_VERSION}".encode()


def modules_of_agent(agent: type) -> list[Path]:
    """The user's files that an agent's class runs. An installed agent's own package counts as such."""
    homes = [cls.__module__ for cls in classes_of(agent) if not is_standard(cls.__module__)]
    return own_files(homes, packages=[agent.__module__.partition(".")[0]])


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
