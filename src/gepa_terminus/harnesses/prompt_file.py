"""The file at `instruction_prompt_path`, which every candidate, thread and process shares."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from gepa_terminus.errors import HarnessError
from gepa_terminus.harnesses.machine.mishaps import raise_if_out_of_room

_POLL_SECONDS = 0.05
_guard = threading.Lock()
_locks: dict[Path, FileLock] = {}
_readers: Counter[tuple[Path, str]] = Counter()


def show(path: Path, prompt: str) -> None:
    """Write the prompt for people to look at, unless some agent is relying on what the file holds now."""
    if _enter(path, prompt):
        _leave(path, prompt)


@contextmanager
def hold(path: Path, prompt: str, cancelled: threading.Event) -> Iterator[bool]:
    """Keep this prompt in the file. Runs of the same prompt share it; any other waits.

    Gives False if the wait was cancelled.
    """
    while not _enter(path, prompt):
        if cancelled.wait(_POLL_SECONDS):
            yield False
            return
    try:
        yield True
    finally:
        _leave(path, prompt)


def _enter(path: Path, prompt: str) -> bool:
    with _guard, suppress(Timeout):
        if not _readers[path, prompt]:
            _locks[path] = _lock_and_write(path, prompt)
        _readers[path, prompt] += 1
        return True
    return False


def _lock_and_write(path: Path, prompt: str) -> FileLock:
    lock = FileLock(f"{path}.lock", thread_local=False, blocking=False)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
        path.write_bytes(prompt.encode())
    except Timeout:
        raise
    except OSError as error:
        lock.release()
        raise_if_out_of_room(error)
        raise HarnessError(
            f"Cannot write the prompt ({error}). Choose another instruction_prompt_path."
        ) from None
    return lock


def _leave(path: Path, prompt: str) -> None:
    with _guard:
        _readers[path, prompt] -= 1
        if not _readers[path, prompt]:
            del _readers[path, prompt]
            _locks.pop(path).release()
