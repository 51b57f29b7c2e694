"""A function's code as a syntax tree, which unlike its bytecode is the same on every version of Python."""

import __future__

import ast
import dis
import linecache
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from types import CodeType, FunctionType
from typing import Any

type Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_LAZY_ANNOTATIONS = __future__.annotations.compiler_flag


def nested(code: CodeType) -> Iterator[CodeType]:
    """A code object and all those inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def bytecode(value: Any) -> Any:
    """What a code object, or one of its constants, does. Its place in a file is left out."""
    match value:
        case CodeType():
            names = value.co_name, value.co_names, value.co_varnames, value.co_freevars, value.co_cellvars
            counts = value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount, value.co_flags
            steps = [
                (step.opname, bytecode(step.argval))
                for step, after in pairwise([*dis.get_instructions(value), None])
                if step and not (after and after.argval == "__firstlineno__")
            ]
            texts = [it for it in value.co_consts if isinstance(it, str)]  # No step loads a docstring.
            return [steps, value.co_exceptiontable, names, counts, texts]
        case tuple():
            return list(map(bytecode, value))
        case frozenset():
            return {"set": sorted(map(ascii, value))}
    return ascii(value)


def source_of(function: FunctionType) -> str:
    """The text of the file, notebook cell or `python -c` command that defined a function, or else nothing."""
    name = function.__code__.co_filename
    if name == "<string>" and sys.argv[:1] == ["-c"]:
        return sys.orig_argv[-len(sys.argv)]
    linecache.checkcache(name)
    return "".join(linecache.getlines(name, function.__globals__))


def body_of(code: CodeType, source: str) -> Any:
    """The syntax of a function's body as plain lists, or None if `source` does not compile to that code."""
    wanted = bytecode(code)
    for compiled, tree in _compiled(source, code.co_flags & _LAZY_ANNOTATIONS):
        same = compiled.co_name == code.co_name and bytecode(compiled) == wanted
        if same and (definition := _definition(compiled, tree)):
            return _plain(definition.body)
    return None


@lru_cache(maxsize=16)
def _compiled(source: str, flags: int) -> list[tuple[CodeType, ast.Module]]:
    flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    # The user saw any warnings when the code was first compiled.
    with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        whole = ast.parse(source)
        # A notebook compiles each statement alone, which can give other bytecode.
        trees = [whole, *(ast.Module([statement], []) for statement in whole.body)]
        return [
            (code, it) for it in trees for code in nested(compile(it, "", "exec", flags, dont_inherit=True))
        ]
    return []


def _definition(code: CodeType, tree: ast.Module) -> Definition | None:
    found: list[Any] = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
        and getattr(node, "name", "<lambda>") == code.co_name
        and [*getattr(node, "decorator_list", []), node][0].lineno == code.co_firstlineno
    ]
    if len(found) > 1:  # Lambdas on one line. The walk goes from the outside in.
        found = [node for node in found if isinstance(node, ast.Lambda) and _holds(node.body, code)][-1:]
    return found[0] if found else None


def _holds(body: ast.expr, code: CodeType) -> bool:
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    steps = (step for step in dis.get_instructions(code) if not step.opname.startswith("RETURN_V"))
    spans: list[Any] = [step.positions for step in steps if step.positions and step.positions.end_col_offset]
    inside = (start <= (line, column) and (last, stop) <= end for line, last, column, stop in spans)
    return bool(spans) and all(inside)


def _plain(node: Any) -> Any:
    """Like `ast.dump`, less the empty fields and empty pieces of f-strings in which versions differ."""
    match node:
        case ast.Constant():
            return ascii(node.value)
        case ast.JoinedStr():
            return ["JoinedStr", [piece for piece in _plain(node.values) if piece != "''"]]
        case ast.AST():
            return [
                type(node).__name__,
                {name: _plain(it) for name, it in sorted(ast.iter_fields(node)) if it},
            ]
        case list():
            return list(map(_plain, node))
    return node


def imports_in(code: CodeType, package: str) -> Iterator[str]:
    """The modules that a function's body may import. Its source need not be to hand."""
    for inner in nested(code):
        source = ""
        for step in dis.get_instructions(inner):
            if step.opname == "IMPORT_NAME":
                source = step.argval
                yield from filter(None, [source, package and source and f"{package}.{source}"])
            elif step.opname == "IMPORT_FROM":
                yield f"{source or package}.{step.argval}"
