"""A hash of a function that changes with the user's own code and data that it refers to, and nothing else.

A pickle differs from one process to the next, and a hash of the whole script would forfeit a study's trials
whenever its budget was edited.
"""

import hashlib
import sys
import sysconfig
from collections.abc import Iterator
from enum import Enum
from functools import partial
from pathlib import Path, PurePath
from re import Pattern
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

_LIBRARIES = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]
_LIBRARIES.append(Path(__file__).parents[3])
_PLAIN = str | bytes | int | float | complex | PurePath | Enum | Pattern | range | None


def fingerprint(function: Any) -> str:
    return hashlib.sha256(repr(_describe(function, {})).encode()).hexdigest()


def _is_library(module_name: str | None) -> bool:
    file = getattr(sys.modules.get(module_name or ""), "__file__", None)
    if module_name == "__main__" or not file:
        return module_name in sys.builtin_module_names
    return any(Path(file).is_relative_to(folder) for folder in _LIBRARIES)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _describe(value: Any, seen: dict[int, Any]) -> Any:
    if isinstance(value, _PLAIN):
        return repr(value)
    if id(value) in seen:
        return "as above"
    seen[id(value)] = value  # Held, so that no other object takes its id.
    described = [_describe(part, seen) for part in _parts(value)]
    return sorted(described, key=repr) if isinstance(value, set | frozenset) else described


def _version_of(module_name: str | None) -> str:
    return str(getattr(sys.modules.get((module_name or "").partition(".")[0]), "__version__", ""))


def _parts(value: Any) -> list[Any]:
    match value:
        case list() | tuple() | set() | frozenset():
            return list(value)
        case dict():
            return list(value.items())
        case partial():
            return [value.func, value.args, value.keywords]
        case MethodType():
            return [value.__func__, value.__self__]
        case staticmethod() | classmethod():
            return [value.__func__]
        case property():
            return [value.fget]
        case CodeType():
            return [value.co_code, *value.co_names, *value.co_consts]
        case ModuleType():
            own = not _is_library(value.__name__) and getattr(value, "__file__", None)
            return [value.__name__, Path(own).read_bytes() if own else _version_of(value.__name__)]
        case FunctionType() | type() if _is_library(value.__module__):
            name = f"{value.__module__}.{value.__qualname__}"
            return [name, _version_of(value.__module__), getattr(value, "__wrapped__", None)]
        case FunctionType():
            used = {
                name: value.__globals__[name] for name in _names(value.__code__) if name in value.__globals__
            }
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return [value.__code__, value.__defaults__, value.__kwdefaults__, used, cells]
        case type():
            members = {
                name: it for name, it in vars(value).items() if callable(it) or not name.startswith("_")
            }
            return [value.__bases__, members]
    # A library's object may hold anything, so only what it wraps or was configured with counts.
    state = getattr(value, "__dict__", {})
    if _is_library(type(value).__module__):
        state = {name: it for name, it in state.items() if isinstance(it, str | FunctionType)}
    return [type(value), dict(state)]
