"""Faults of the machine, which a harness reports as the agent's.

Each is noted in the trial's folder, where the container cannot reach, so that every reader excuses it.
"""

import errno
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from gepa_terminus.causes import RULES, Cause
from gepa_terminus.errors import HarnessError
from gepa_terminus.harnesses.files import read_text
from gepa_terminus.trial import Trial

FILE_NAME = "mishap.txt"
_LEAST_FREE_BYTES = 10 * 2**20

RESTARTED = "the Docker engine stopped during the trial"
KILLED = "something outside the trial stopped one of its containers"
OUT_OF_MEMORY = "the machine ran out of memory and killed a process in the sandbox"
STARVED = "its sandbox waited for a processor for over a third of its time"
DISK_FULL = "no room was left for run folders or temporary files"
ENGINE_DISK_FULL = "no room was left in the Docker engine's storage"

_CAUSES = {
    RESTARTED: Cause.MACHINE,
    KILLED: Cause.MACHINE,
    OUT_OF_MEMORY: Cause.AGENT_CRASH,  # The agent may be what took the memory.
    STARVED: Cause.STARVED,
    DISK_FULL: Cause.DISK_FULL,
    ENGINE_DISK_FULL: Cause.DISK_FULL,
}


def note(trial_folder: Path, mishap: str) -> None:
    """The first one stands, since any later one may follow from it."""
    with suppress(OSError), (trial_folder / FILE_NAME).open("x") as file:
        file.write(mishap)


def excused(trial: Trial) -> Trial:
    """The trial, ungraded if a mishap was noted and the agent would have had the blame."""
    if trial.path and is_blamed(trial) and (trial.path / FILE_NAME).exists():
        mishap = read_text(trial.path, FILE_NAME)
        if mishap == STARVED and trial.cause not in (Cause.TIMEOUT, Cause.TESTS_HUNG, Cause.TESTS_TIMEOUT):
            return trial
        return excuse(trial, mishap if mishap in _CAUSES else DISK_FULL)  # A full disk leaves it empty.
    return trial


def is_blamed(trial: Trial) -> bool:
    """No fault makes tests pass, and other ungraded trials have a better reason already."""
    return trial.outcome == "failed" or trial.rule.after_agent


def excuse(trial: Trial, mishap: str) -> Trial:
    return trial.replace(cause=_CAUSES[mishap], evidence=mishap, reward=None, checks=())


def full_folder(folder: Path) -> Path | None:
    """That folder's nearest existing one, or the temporary folder, if its disk is full."""
    nearest = next(place for place in (folder, *folder.parents) if place.exists())
    return next(filter(is_on_full_disk, (nearest, Path(tempfile.gettempdir()))), None)


def is_on_full_disk(place: str | Path) -> bool:
    with suppress(OSError):
        disk = shutil.disk_usage(place)
        return is_full(disk.total, disk.free)
    return False


def is_full(total_bytes: int, free_bytes: int) -> bool:
    """A filesystem that keeps no count gives 0 for both."""
    return total_bytes > 0 and free_bytes < _LEAST_FREE_BYTES


def raise_if_out_of_room(error: BaseException) -> None:
    """A disk can fill between any check and the next write, and a quota or the inodes can run out unseen."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        raise HarnessError(f"A disk is full ({error}). {RULES[Cause.DISK_FULL].cure}") from error
