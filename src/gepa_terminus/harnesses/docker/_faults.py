"""Faults of the machine, which a harness reports as the agent's.

Each is noted in the trial's folder, where the container cannot reach, so that every reader excuses it.
"""

import re
import shutil
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from threading import Event, Lock, Thread

from gepa_terminus._util.files import read_text
from gepa_terminus.causes import Cause
from gepa_terminus.harnesses.docker._engine import docker, engine_start
from gepa_terminus.harnesses.docker._leftovers import PROJECT_LABEL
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

_POLL_SECONDS = 10

_SHARE = 1 / 3
_LEAST_SECONDS = 3
_CGROUPS = Path("/sys/fs/cgroup")


def note(trial_folder: Path, fault: str) -> None:
    """The first one stands, since any later one may follow from it."""
    with suppress(OSError), (trial_folder / FILE_NAME).open("x") as file:
        file.write(fault)


def excused(trial: Trial) -> Trial:
    """The trial, ungraded if a fault was noted and the agent would have had the blame."""
    if trial.path and is_blamed(trial) and (trial.path / FILE_NAME).exists():
        fault = read_text(trial.path, FILE_NAME)
        if fault == STARVED and trial.cause not in (Cause.TIMEOUT, Cause.TESTS_HUNG, Cause.TESTS_TIMEOUT):
            return trial
        return excuse(trial, fault if fault in _CAUSES else DISK_FULL)  # A full disk leaves it empty.
    return trial


def is_blamed(trial: Trial) -> bool:
    """No fault makes tests pass, and other ungraded trials have a better reason already."""
    return trial.outcome == "failed" or trial.rule.after_agent


def excuse(trial: Trial, fault: str) -> Trial:
    return trial.replace(cause=_CAUSES[fault], evidence=fault, reward=None, checks=())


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


class SandboxMonitor:
    """Notes each fault of the machine until `close`, which comes before the sandbox's removal."""

    def __init__(self, project: str, container: str, trial_folder: Path) -> None:
        self._project, self._container, self._folder = project, container, trial_folder
        self._start, self._starvation = engine_start(), Starvation(container)
        self._closed, self._lock = Event(), Lock()
        self._events = self._subscribe()
        self._listener = Thread(target=self._listen, daemon=True)
        self._listener.start()
        Thread(target=self._poll, daemon=True).start()

    def close(self) -> None:
        if not self._closed.is_set():
            self._inspect()
            with self._lock:
                self._closed.set()
                self._events.kill()
            self._listener.join()
            if self._starvation.occurred():
                note(self._folder, STARVED)

    def _subscribe(self) -> subprocess.Popen[str]:
        # Only a request to the engine gives a kill event, and a sandbox cannot make one.
        filters = [f"label={PROJECT_LABEL}={self._project}", "event=kill", "event=oom"]
        words = [
            "docker",
            "events",
            "--format={{.Action}} {{.Actor.ID}}",
            *(f"--filter={f}" for f in filters),
        ]
        return subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)

    def _listen(self) -> None:
        while True:
            with self._events:
                for line in self._events.stdout or ():
                    self._judge_event(*line.split())
            # A proxy in front of the engine may also end a quiet stream.
            if self._closed.is_set() or self._engine_was_lost() or self._closed.wait(1):
                return
            with self._lock:
                if self._closed.is_set():
                    return
                self._events = self._subscribe()

    def _judge_event(self, action: str, container: str) -> None:
        if action == "kill":
            note(self._folder, KILLED)
        elif docker("inspect", "--format={{.HostConfig.Memory}}", container).strip() == "0":
            note(self._folder, OUT_OF_MEMORY)  # A task's own limit is the agent's to keep.

    def _poll(self) -> None:
        while not self._closed.wait(_POLL_SECONDS):
            self._inspect()

    def _inspect(self) -> None:
        if full_folder(self._folder):
            note(self._folder, DISK_FULL)
        # Asked from inside, since the engine may be in a virtual machine.
        match docker("exec", self._container, "stat", "-fc", "%b %a %S", "/").split():
            case [_, _, _] as numbers if all(map(str.isdecimal, numbers)):
                blocks, free_blocks, block_size = map(int, numbers)
                if is_full(blocks * block_size, free_blocks * block_size):
                    note(self._folder, ENGINE_DISK_FULL)
            case _ if not self._engine_was_lost():
                # An engine on this machine needs room on its disk to start even that process.
                if is_on_full_disk(docker("info", "--format={{.DockerRootDir}}").strip()):
                    note(self._folder, ENGINE_DISK_FULL)

    def _engine_was_lost(self) -> bool:
        if lost := engine_start() != self._start and not self._closed.is_set():
            note(self._folder, RESTARTED)
        return lost


class Starvation:
    """A measure of one container's waits for a processor, from Linux's pressure stall information."""

    def __init__(self, container: str) -> None:
        self._container, self._started = container, time.monotonic()
        self._machines = _stalled(Path("/proc/pressure/cpu"), "some")

    def occurred(self) -> bool:
        """Whether others' work kept all of its ready processes off the processors for a third of its life.

        Its own processes do not count against each other, and nor does the task's own limit.
        """
        enough = max(_SHARE * (time.monotonic() - self._started), _LEAST_SECONDS)
        if _stalled(Path("/proc/pressure/cpu"), "some") - self._machines < enough:
            return False
        pid, _, name = docker("inspect", "--format={{.State.Pid}} {{.Id}}", self._container).partition(" ")
        with suppress(OSError, TypeError):  # An engine in a virtual machine has no such process here.
            groups = Path(f"/proc/{pid}/cgroup").read_text()
            group = re.search(rf"^0::/(.*{name.strip()}.*)", groups, re.M)[1]  # type: ignore[index]
            stalled = sum(_stalled(_CGROUPS / at / group / "cpu.pressure", "full") for at in ("", "unified"))
            throttled = _number(_CGROUPS / group / "cpu.stat", "throttled_usec ") / 1e6
            throttled += _number(_CGROUPS / "cpu" / group / "cpu.stat", "throttled_time ") / 1e9
            return stalled - throttled >= enough
        return False


def _stalled(file: Path, kind: str) -> float:
    return _number(file, f"{kind} .*total=") / 1e6


def _number(file: Path, label: str) -> int:
    """0 where the system keeps no such count."""
    with suppress(OSError):
        if match := re.search(rf"^{label}(\d+)", file.read_text(), re.M):
            return int(match[1])
    return 0
