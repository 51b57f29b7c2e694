"""A hash of a function that changes with the user's own code and data that it refers to, and nothing else.

A pickle differs from one process to the next, and a hash of the whole script would forfeit a study's trials
whenever its budget was edited. Code counts by its syntax, so the hash is the same on every version of Python.
Where the source is not to hand its bytecode counts, and the hash is labelled with the version.
"""

import dataclasses
import dis
import hashlib
import inspect
import sys
from argparse import Namespace
from collections import namedtuple
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import cached_property, partial
from logging import Logger
from pathlib import Path, PurePath
from re import Pattern
from types import (
    BuiltinFunctionType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
    UnionType,
)
from typing import Annotated, Any, ForwardRef, TypeAliasType, TypeVar, Union, get_args, get_origin

from gepa_terminus.harnesses._agent_source import SOURCE, is_installed, is_standard, labelled, own_files
from gepa_terminus.harnesses.harbor.host._syntax import body_of, bytecode, imports_in, nested, source_of

_PLAIN = (str, bytes, bool, int, float, complex, range, type(None), type(...))
_GLOBAL_READS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
_IMPLICIT_READS = ("__name__", "__annotations__")
_FORMS: dict[Any, str] = {Union: "Union", UnionType: "Union", Annotated: "Annotated"}
_DATACLASS_OPTIONS = ("init", "repr", "eq", "order", "frozen", "kw_only")
_BOOKKEEPING = ("_abc_impl", "_is_protocol", "_is_runtime_protocol")
_DESCRIPTORS = (MemberDescriptorType, type(vars(namedtuple("Pair", "first"))["first"]))


def fingerprint(function: Any) -> str:
    describer = _Describer()
    text = ascii(describer.describe(function))
    return labelled(hashlib.sha256(text.encode()).hexdigest(), describer.method)


def modules_of(function: Any) -> list[Path]:
    """The user's files that a function imports as it runs, or that the modules which it names import."""
    describer = _Describer()
    describer.describe(function)
    return own_files(describer.modules)


class _Describer:
    """Turns a value, and all of the user's that it refers to, into lists of text."""

    def __init__(self) -> None:
        self.method = SOURCE
        self.modules: set[str] = set()
        self._seen: dict[int, tuple[int, Any]] = {}

    def describe(self, value: Any) -> Any:
        if type(value) in _PLAIN:
            return ascii(value)
        if id(value) in self._seen:
            return self._seen[id(value)][0]
        self._seen[id(value)] = len(self._seen), value  # Held, so that no other object takes its id.
        if isinstance(value, set | frozenset):
            described = ["set", *sorted(map(self._describe_member, value))]
        else:
            described = list(map(self.describe, self._parts(value)))
        if _is_library(_home_of(value)):  # Whether equal tuples are one object is up to the interpreter.
            del self._seen[id(value)]
        return described

    def _describe_member(self, member: Any) -> str:
        """A set's order differs between processes, so no member may refer back to another."""
        before = dict(self._seen)
        described, self._seen = self.describe(member), before
        return ascii(described)

    def _parts(self, value: Any) -> list[Any]:
        if origin := get_origin(value):
            return [_FORMS.get(origin, origin), *get_args(value)]
        match value:
            case FunctionType() if not _is_library(_home_of(value)):
                return self._parts_of_function(value)
            case type() if not _is_library(value.__module__):
                return _parts_of_class(value)
            case ModuleType():
                self.modules.add(value.__name__)
                return _parts_of_module(value)
            case FunctionType() | BuiltinFunctionType() | type():
                return _parts_of_library_code(value)
        return _parts_of_data(value)

    def _parts_of_function(self, function: FunctionType) -> list[Any]:
        code, source = function.__code__, source_of(function)
        if (body := body_of(code, source)) is None:
            self.method = sys.implementation.cache_tag
            # A trial imports an edited module afresh, where a script's function is copied as it was.
            body = bytecode(code), source if function.__module__ != "__main__" else ""
        self.modules.update(imports_in(code, function.__globals__.get("__package__") or ""))
        reads = {
            step.argval
            for inner in nested(code)
            for step in dis.get_instructions(inner)
            if step.opname in _GLOBAL_READS and step.argval not in _IMPLICIT_READS
        }
        used = {name: function.__globals__[name] for name in sorted(reads & function.__globals__.keys())}
        wrapped = vars(function).get("__wrapped__")  # Its docstring may be the standard library's.
        doc = "" if wrapped and wrapped.__doc__ == function.__doc__ else function.__doc__
        parameters = inspect.getargs(code), code.co_argcount, code.co_posonlyargcount
        return [
            (function.__name__, inspect.cleandoc(doc or ""), ascii(parameters), ascii(body)),
            (inspect.iscoroutinefunction(function), function.__defaults__, function.__kwdefaults__),
            (_annotations_of(function), vars(function), used, _closure_of(function)),
        ]


def _home_of(value: Any) -> str:
    """The module that has the code of a function, a class or an object's class."""
    if isinstance(value, FunctionType):  # `functools.wraps` overwrites `__module__`.
        return value.__globals__.get("__name__", "")
    return (value if isinstance(value, type) else type(value)).__module__


def _is_library(module_name: str) -> bool:
    file = getattr(sys.modules.get(module_name), "__file__", None)
    if module_name == "__main__" or not file:
        return is_standard(module_name)
    return is_installed(file) or module_name.partition(".")[0] == "gepa_terminus"


def _library(module_name: str) -> str:
    """A library's module with its version, less what moves between releases of Python or of this package."""
    package = module_name.partition(".")[0]
    if is_standard(module_name):  # `pathlib.Path` was `pathlib._local.Path` for a time.
        return module_name.lstrip("_").partition("._")[0]
    if package == "gepa_terminus":
        return package
    return f"{module_name} {getattr(sys.modules.get(package), '__version__', '')}"


def _parts_of_library_code(value: Any) -> list[Any]:
    if hasattr(value, "__wrapped__") and not _is_library(_home_of(inspect.unwrap(value))):
        return [_library(_home_of(value)), value.__wrapped__]
    held = _closure_of(value).values() if isinstance(value, FunctionType) else ()
    owner = getattr(value, "__self__", None) if isinstance(value, BuiltinFunctionType) else None
    return [
        f"{_library(value.__module__ or 'builtins')}.{value.__qualname__}",
        None if isinstance(owner, ModuleType) else owner,
        [it for it in held if type(it) in _PLAIN or not _is_library(_home_of(it))],
    ]


def _parts_of_module(module: ModuleType) -> list[Any]:
    if _is_library(module.__name__):
        return [_library(module.__name__)]
    file = getattr(module, "__file__", None)
    homes = {it.__name__ if isinstance(it, ModuleType) else _home_of(it) for it in vars(module).values()}
    imported = [name for name in sorted(homes & sys.modules.keys()) if not _is_library(name)]
    return [
        module.__name__,
        Path(file).read_bytes() if file else None,
        [sys.modules[name] for name in imported if name != "__main__"],
    ]


def _parts_of_class(cls: type) -> list[Any]:
    members = {name: it for name, it in sorted(vars(cls).items()) if _is_written(name, it)}
    doc = cls.__doc__ or ""
    fields = [
        [it for it in (field.name, field.default, field.default_factory) if it is not dataclasses.MISSING]
        for field in getattr(cls, "__dataclass_fields__", {}).values()
    ]
    return [
        (cls.__name__, type(cls), cls.__bases__, members, _annotations_of(cls)),
        "" if doc.startswith(f"{cls.__name__}(") else inspect.cleandoc(doc),  # A dataclass makes one up.
        [getattr(getattr(cls, "__dataclass_params__", None), name, None) for name in _DATACLASS_OPTIONS],
        (fields, getattr(cls, "_field_defaults", None), getattr(cls, "__pydantic_fields__", None)),
        [(member.name, member.value) for member in cls] if issubclass(cls, Enum) else None,
    ]


def _is_written(name: str, member: Any) -> bool:
    """Whether a class's member is the user's, and not one of those that each version of Python adds."""
    function = member.__func__ if isinstance(member, staticmethod | classmethod) else member
    if isinstance(function, FunctionType) and isinstance(function := inspect.unwrap(function), FunctionType):
        generated = function.__code__.co_qualname.startswith("__create_fn__") or "__annotate" in name
        if generated or _home_of(function).startswith("namedtuple_"):
            return False
        return not (name.startswith("_") and _is_library(_home_of(function)))
    return not (name[0] == name[-1] == "_" or name in _BOOKKEEPING or isinstance(member, _DESCRIPTORS))


def _parts_of_data(value: Any) -> list[Any]:
    match value:
        case list() | tuple():
            return [type(value), *value, *getattr(value, "__dict__", {}).items()]
        case dict() | MappingProxyType():
            extras = getattr(value, "default_factory", None), *getattr(value, "__dict__", {}).items()
            return [type(value), *value.items(), *extras]
        case partial():
            return [value.func, value.args, value.keywords]
        case MethodType():
            return [value.__func__, value.__self__]
        case staticmethod() | classmethod():
            return [type(value), value.__func__]
        case property():
            return [value.fget, value.fset, value.fdel]
        case cached_property():
            return [value.func]
        case Enum():
            return [type(value), value.name, value.value]
        case Pattern():
            return [value.pattern, value.flags]
        case PurePath():
            return [type(value), str(value)]
        case ForwardRef():
            return [value.__forward_arg__]
        case TypeAliasType():
            return [value.__name__, value.__value__]
        case TypeVar():
            return [value.__name__]
        case Logger():
            return [value.name]
        case _ if type(value).__module__ == "typing":
            return [getattr(value, "_name", None)]
    return [type(value), _state_of(value)]


def _state_of(value: Any) -> Any:
    state: Any = (
        object.__getstate__(value) if hasattr(value, "__dict__") or hasattr(value, "__slots__") else {}
    )
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    state = (attributes or {}) | slots
    if not _is_library(_home_of(value)) or isinstance(value, SimpleNamespace | Namespace):
        return state, value.__getnewargs__() if isinstance(value, str | bytes | int | float) else ()
    if not state:  # A value that is written in C, such as a date, a deque or an array.
        with suppress(TypeError):
            _, arguments, *rest = value.__reduce__()
            return arguments, [list(it) if isinstance(it, Iterator) else it for it in rest]
    # A library's object may hold anything, so only what it wraps or was configured with counts.
    names = sorted(name for name in state if name == "__wrapped__" or not name.startswith("__"))
    return {name: state[name] for name in names if _is_setting(state[name], not name.startswith("_"))}


def _is_setting(value: Any, public: bool) -> bool:
    if public and isinstance(value, list | tuple | set | frozenset | dict):
        members = value.values() if isinstance(value, Mapping) else value
        return bool(value) and all(_is_setting(it, public) for it in members)
    if public and isinstance(value, FunctionType):
        return not is_standard(_home_of(value))
    if public and (isinstance(value, int | float) or dataclasses.is_dataclass(value)):
        return True
    return isinstance(value, str) or not _is_library(_home_of(value))


def _closure_of(function: FunctionType) -> dict[str, Any]:
    held = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable is not set yet.
            held[name] = cell.cell_contents
    return held


def _annotations_of(value: Any) -> Any:
    """Libraries turn annotations into the schemas that a model sees."""
    try:
        return inspect.get_annotations(value)
    except NameError:  # They are evaluated lazily, and may name what only a type checker imports.
        import annotationlib

        return annotationlib.get_annotations(value, format=annotationlib.Format.STRING)
