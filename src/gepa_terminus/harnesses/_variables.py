"""Fills in `${NAME}` in a model's options at the moment of the call, so that only the name is stored."""

import inspect
import os
import re
from collections.abc import Callable, Mapping
from functools import cache, wraps
from typing import Any

from gepa_terminus._util.redaction import MARKED, VARIABLE

_ACCESS = re.compile(
    r"((^|_)(base|url|endpoint)|headers|_query|key(_id)?|token|secret|passw(or)?d|passphrase|credentials?"
    r"|auth(orization)?)$",
    re.I,
)
# A model or a task writes these, and must not get a variable's value by naming it.
_CONTENT = {"messages", "input", "tools", "functions", "response_format"}
_CALLS = ("completion", "acompletion", "responses", "aresponses")


def filled(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options with each variable's value in their addresses, headers and keys. Raises if one is unset."""
    return {name: value if name in _CONTENT else _fill(name, value, False) for name, value in options.items()}


def _fill(name: str, value: Any, access: bool) -> Any:
    access = access or bool(_ACCESS.search(name))
    if type(value) is dict:
        items = {inner: _fill(str(inner), item, access) for inner, item in value.items()}
        # litellm hands results back through some of the dicts that it is given.
        return value if all(items[inner] is item for inner, item in value.items()) else items
    return VARIABLE.sub(_value_of, value) if access and isinstance(value, str) else value


def _value_of(variable: re.Match[str]) -> str:
    if not (value := os.environ.get(variable[1], "").strip()):
        raise ValueError(f"An option names {variable[0]}, which is not set. Set it in the environment.")
    _mark(variable[1])
    return value


def mark_variables(options: Mapping[str, Any]) -> None:
    """Have the variables that these options name redacted, here and in child processes."""
    for name, value in options.items():
        if _ACCESS.search(str(name)):
            _mark(*VARIABLE.findall(str(value)))
        elif isinstance(value, Mapping):
            mark_variables(value)


def _mark(*names: str) -> None:
    marked = set(filter(None, os.environ.get(MARKED, "").split(",")))
    if not marked.issuperset(names):
        os.environ[MARKED] = ",".join(sorted(marked.union(names)))


@cache
def fill_in_model_calls() -> None:
    """Have litellm's functions fill in their options, whichever agent of this process calls them."""
    import litellm

    for name in _CALLS:
        setattr(litellm, name, _filling(getattr(litellm, name)))


def _filling(call: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(call)
    def fill_and_call(*args: Any, **options: Any) -> Any:
        return call(*args, **filled(options))

    return (
        inspect.markcoroutinefunction(fill_and_call) if inspect.iscoroutinefunction(call) else fill_and_call
    )
