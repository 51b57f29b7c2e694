"""The process in which the user's function runs. A thread could not be stopped."""

import multiprocessing
import os
import pickle
import socket
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gepa_terminus.causes import Cause, cause_of_provider_error
from gepa_terminus.harnesses.clock import describe
from gepa_terminus.harnesses.harbor.host.sandbox import ContextOverflowError, Line, Sandbox
from gepa_terminus.harnesses.http_errors import is_from_model_client


class Worker:
    """Loads the function at once, while the container starts, and then asks for its task."""

    def __init__(self, function_file: Path) -> None:
        self.switchboard, theirs = socket.socketpair()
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


def _work(function_file: Path, switchboard: socket.socket) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    line, ending = Line(switchboard), None
    try:
        function = pickle.loads(function_file.read_bytes())
        instruction, candidate, *surroundings = line.call("ready")
        function(instruction, candidate, Sandbox(line, *surroundings))
    except BaseException as error:
        traceback.print_exc()
        ending = _ending_of(error)
    sys.stdout.flush()
    line.call("end", ending)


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
