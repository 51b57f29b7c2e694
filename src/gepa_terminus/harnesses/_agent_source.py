"""Hashes of an agent's code, by which a study tells whether a stored trial still stands for it."""

import ast
import hashlib
import inspect
import sys
import sysconfig
import zipfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path

AGENTS_VERSION = 1
"""Of this package's own agents. Raise it when what they send changes, which ends users' studies."""
SOURCE = "source"
"""The method of a digest that is the same on every version of Python."""
_DIGEST_CHARS = 64

_LIBRARIES = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]
_ANY_LIBRARY = {"site-packages", "dist-packages"}
_NEVER_OWN = {"gepa_terminus", "harbor", "terminal_bench", "__main__"}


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


def is_installed(file: str | Path) -> bool:
    return any(Path(file).is_relative_to(folder) for folder in _LIBRARIES)


def own_files(modules: Iterable[str], packages: Collection[str] = ()) -> list[Path]:
    """The files of these modules and of all that they import, even inside a function.

    Installed packages are left out, apart from `packages`.
    """
    waiting, seen, files = list(modules), set(), set()
    while waiting:
        name = waiting.pop()
        top = name.partition(".")[0]
        if name in seen or top in _NEVER_OWN:
            continue
        seen.add(name)
        for found, spec in _specs_of(name):
            file = Path(spec.origin) if spec.has_location and spec.origin else None
            if (
                file
                and (is_installed(file) or not _ANY_LIBRARY.isdisjoint(file.parts))
                and top not in packages
            ):
                break
            if file and file not in files:
                files.add(file)
                waiting += _imported_by(
                    file, found if spec.submodule_search_locations else found.rpartition(".")[0]
                )
    return sorted(files)


def _specs_of(name: str) -> Iterator[tuple[str, ModuleSpec]]:
    """Of a module's packages and then of itself, as far as they exist."""
    found, *parts = name.split(".")
    with suppress(ImportError, ValueError):
        spec = find_spec(found)
        while spec:
            yield found, spec
            if not (parts and (folders := spec.submodule_search_locations)):
                return
            # By its bare name, since a namespace package would look for its parent among imported modules.
            found, spec = f"{found}.{parts[0]}", PathFinder.find_spec(parts.pop(0), list(folders))


def _imported_by(file: Path, package: str) -> Iterator[str]:
    with suppress(SyntaxError, ValueError):  # A compiled module has no source.
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and (package or not node.level):
                with suppress(ImportError):
                    source = resolve_name("." * node.level + (node.module or ""), package)
                    yield from (f"{source}.{alias.name}" for alias in node.names)
