"""A host agent: the user's function, and the process in which it runs. A thread could not be stopped."""

import inspect
import multiprocessing
import os
import pickle
import socket
import sys
import threading
import traceback
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from gepa_terminus._util.provider_errors import describe, is_from_model_client
from gepa_terminus.causes import Cause, cause_of_provider_error
from gepa_terminus.errors import HarnessError
from gepa_terminus.harnesses.harbor.host._fingerprint import fingerprint, modules_of
from gepa_terminus.harnesses.harbor.host._sandbox import Channel, ContextOverflowError, Sandbox
from gepa_terminus.task import Candidate

type HostFunction = Callable[[str, Candidate, Sandbox], object]


class Packed(NamedTuple):
    pickle: bytes
    digest: str
    modules: list[Path]


class HostAgent:
    """An agent of your own, as one synchronous function: `function(instruction, candidate, sandbox)`.

    Give it to `Harbor(agent=...)`. Each trial calls it in a new process, which is killed when the time is
    up. It may be defined anywhere, a notebook included, and is copied as it stands at the first evaluation.

    Args:
        function: Does the task through the `Sandbox`. What it returns is ignored.
        components: Names of the candidate's components that it reads, beyond the files of an agent's
            folder. Name `"file:finish.md"` here if it shows that file itself.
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


class Worker:
    """Loads the function at once, while the container starts, and then asks for its task."""

    def __init__(self, function_file: Path) -> None:
        self.control, theirs = socket.socketpair()
        processes = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        with theirs:
            self.process = processes.Process(target=_work, args=(function_file, theirs))  # type: ignore[attr-defined]
            self.process.start()

    def kill(self) -> None:
        self.process.kill()
        self.process.join()


@contextmanager
def workers(function_file: Path, count: int) -> Iterator[list[Worker]]:
    started = [Worker(function_file) for _ in range(count)]
    try:
        yield list(started)
    finally:
        for worker in started:
            worker.kill()


def _work(function_file: Path, control: socket.socket) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    channel, ending = Channel(control), None
    try:
        function = pickle.loads(function_file.read_bytes())
        instruction, candidate, *surroundings = channel.call("ready")
        function(instruction, candidate, Sandbox(channel, *surroundings))
    except BaseException as error:
        traceback.print_exc()
        ending = _ending_of(error)
    sys.stdout.flush()
    channel.call("end", ending)


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _ending_of(error: BaseException) -> tuple[Cause, str] | None:
    if isinstance(error, SystemExit) and not error.code:
        return None
    link: BaseException | None = error
    while link:
        if isinstance(link, ContextOverflowError):
            return Cause.CONTEXT_OVERFLOW, describe(link)
        if is_from_model_client(link):
            return cause_of_provider_error(describe(link)), describe(link)
        link = link.__cause__
    place = traceback.extract_tb(error.__traceback__)[-1]
    return Cause.AGENT_CRASH, f"{describe(error)} (in {place.name}, line {place.lineno})"
