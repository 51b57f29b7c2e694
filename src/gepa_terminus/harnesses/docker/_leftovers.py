"""What runs leave on the Docker engine, and a ledger by which a dead process's leftovers are told apart.

A process holds a lock on its own list for as long as it lives. Whatever is on no list, or on a locked one, is
somebody's work in progress, and is never touched. Images are kept.
"""

import fcntl
import os
import shutil
import threading
import time
import uuid
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import cache
from operator import methodcaller
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field, ValidationError

from gepa_terminus._util.redaction import scrub_folder
from gepa_terminus.harnesses.docker._engine import docker

PROJECT_LABEL = "com.docker.compose.project"

_KEPT_SECONDS = 90 * 86400
"""A list outlives a cleaning, since what it names may be on another engine than the one that was cleaned."""
_CLEAN_UP_SECONDS = 15
_guard = threading.Lock()


class Leftover(NamedTuple):
    kind: str
    name: str

    def remove(self) -> None:
        if self.kind == "folder":
            shutil.rmtree(self.name, ignore_errors=True)
        else:
            docker(
                self.kind, "rm", *(["--force", "--volumes"] if self.kind == "container" else []), self.name
            )


def labelled(label: str, is_ours: Callable[[str], bool]) -> list[Leftover]:
    """Containers, networks and volumes, in an order in which they can be removed."""
    found = []
    for kind in ("container", "network", "volume"):
        name, options = ("Names", ["--all"]) if kind == "container" else ("Name", [])
        row = f'{{{{.{name}}}}} {{{{.Label "{label}"}}}}'
        listing = docker(kind, "ls", *options, f"--filter=label={label}", "--format", row)
        rows = (line.partition(" ") for line in listing.splitlines())
        found += [Leftover(kind, name) for name, _, value in rows if is_ours(value)]
    return found


def remove_labelled(label: str, is_ours: Callable[[str], bool]) -> list[Leftover]:
    found = labelled(label, is_ours)
    for leftover in found:
        leftover.remove()
    return found


def sweep(label: str, prefix: str) -> None:
    """Clean up after a command that may have been killed."""
    for _ in range(2):
        removed = remove_labelled(label, lambda value: value.startswith(prefix))
        if all(leftover.kind == "volume" for leftover in removed):
            return
        time.sleep(1)  # The engine finishes creating what a killed Compose had asked for.


class Entry(BaseModel):
    label: str = Field(pattern=r"^[\w.-]+$")
    prefix: str = Field(min_length=12)
    """How that label's value starts, on each container, network and volume of one run and of no other."""
    scratch: Path
    run: Path | None = None


def _folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "gepa-terminus")


@cache
def _own_list(folder: Path) -> tuple[Path, FileLock]:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{uuid.uuid4().hex}.jsonl"
    lock = FileLock(path.with_suffix(".lock"), thread_local=False)
    lock.acquire()
    return path, lock


def note(entry: Entry) -> None:
    """Call before a run puts anything on the engine."""
    # A read-only home must not cost a trial.
    with _guard, suppress(OSError), _own_list(_folder())[0].open("a", encoding="utf-8") as file:
        print(entry.model_dump_json(), file=file)


def _lists_of_the_dead() -> Iterator[Path]:
    for path in sorted(_folder().glob("*.jsonl")):
        with suppress(Timeout), FileLock(path.with_suffix(".lock"), blocking=False):
            yield path


def _entries_of_the_dead() -> Iterator[Entry]:
    for path in _lists_of_the_dead():
        for line in path.read_bytes().splitlines():
            with suppress(ValidationError):  # Its process was killed while writing it.
                yield Entry.model_validate_json(line)


def find_leftovers() -> list[Leftover]:
    """What this user's ended processes have left, in an order in which it can be removed."""
    return _leftovers_of(list(_entries_of_the_dead()))


def remove_orphans(runs: Collection[Path]) -> None:
    """Remove what ended processes have left of these runs, and of no others."""
    remove_stranded([entry for entry in _entries_of_the_dead() if entry.run in runs], _CLEAN_UP_SECONDS)


def remove_stranded(entries: list[Entry], patience: float) -> None:
    """Clean up where no supervisor is going to. One that is still at work gets `patience` seconds."""
    deadline = time.monotonic() + patience
    while any(map(_is_supervised, entries)) and time.monotonic() < deadline:
        time.sleep(0.1)
    stranded = [entry for entry in entries if not _is_supervised(entry)]
    # A supervisor that got to the end has removed its scratch folder, and scrubbed the run's.
    unscrubbed = {entry.run for entry in stranded if entry.run and entry.scratch.exists()}
    for leftover in _leftovers_of(stranded):
        leftover.remove()
    for run in unscrubbed:
        scrub_folder(run)


def _is_supervised(entry: Entry) -> bool:
    """A supervisor holds the exclusive lock on its command's log. Asking takes a shared one, which no other
    asker can mistake for that."""
    try:
        with (entry.scratch / "console.log").open() as log:
            fcntl.flock(log, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _leftovers_of(entries: list[Entry]) -> list[Leftover]:
    found = []
    for label in sorted({entry.label for entry in entries}):
        prefixes = tuple(entry.prefix for entry in entries if entry.label == label)
        found += labelled(label, methodcaller("startswith", prefixes))
    folders = sorted({entry.scratch for entry in entries if entry.scratch.name.startswith("gepa-terminus-")})
    return found + [Leftover("folder", str(folder)) for folder in folders if folder.is_dir()]


def forget_old_lists() -> None:
    for path in list(_lists_of_the_dead()):
        if time.time() - path.stat().st_mtime > _KEPT_SECONDS:
            path.unlink()
            path.with_suffix(".lock").unlink(missing_ok=True)
