"""Tells a sandbox that had to wait for the machine's processors, from Linux's pressure stall information."""

import re
import time
from contextlib import suppress
from pathlib import Path

from gepa_terminus.harnesses.machine.engine import docker

_SHARE = 1 / 3
_LEAST_SECONDS = 3
_CGROUPS = Path("/sys/fs/cgroup")


class Starvation:
    """Measures one container, from now on."""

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
