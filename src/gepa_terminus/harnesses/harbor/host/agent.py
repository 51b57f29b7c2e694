"""The user's function, packed for its journey to each trial's process."""

import inspect
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

from gepa_terminus.errors import HarnessError
from gepa_terminus.harnesses.harbor.host.fingerprint import fingerprint, modules_of
from gepa_terminus.harnesses.harbor.host.sandbox import Sandbox
from gepa_terminus.task import Candidate

type HostFunction = Callable[[str, Candidate, Sandbox], object]


class Packed(NamedTuple):
    pickle: bytes
    digest: str
    modules: list[Path]


class HostAgent:
    """An agent written as one synchronous function: `function(instruction, candidate, sandbox)`.

    Each trial calls it in a new process, which is killed when the time is up. It may be defined anywhere,
    a notebook included, and is copied as it stands when the first evaluation begins.

    Args:
        function: Does the task through the `Sandbox`. What it returns is ignored.
        components: Names of the candidate's components that it reads, beyond the prompt and skills.
    """

    def __init__(self, function: HostFunction, *, components: Collection[str] = ()) -> None:
        if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
            raise TypeError(
                "A HostAgent's function must be synchronous. Wrap a coroutine in asyncio.run(...)."
            )
        try:
            inspect.signature(function).bind("instruction", "candidate", "sandbox")
        except TypeError:
            raise TypeError("A HostAgent takes a function of (instruction, candidate, sandbox).") from None
        self.function = function
        self.components = (components,) if isinstance(components, str) else tuple(components)
        self._packed: Packed | None = None

    def pack(self) -> Packed:
        if self._packed is None:
            import cloudpickle  # Part of the harbor extra.

            try:
                function = self.function
                self._packed = Packed(
                    cloudpickle.dumps(function), fingerprint(function), modules_of(function)
                )
            except Exception as error:
                raise HarnessError(
                    f"{self} cannot be copied to another process ({error}). "
                    "Create clients, locks and open files inside the function."
                ) from error
        return self._packed

    def __repr__(self) -> str:
        return f"HostAgent({getattr(self.function, '__name__', type(self.function).__name__)})"
