"""Finds the files of the user's own modules that an agent imports, without importing any."""

import ast
import sysconfig
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path

_LIBRARIES = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]
_ANY_LIBRARY = {"site-packages", "dist-packages"}
_NEVER_OWN = {"gepa_terminus", "harbor", "terminal_bench", "__main__"}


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
