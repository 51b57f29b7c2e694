"""Runs the user's script, and runs it again after each kill, until the study is finished."""

import os
import random
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import docker

from drill import world
from drill.machine import OwnMachine
from drill.model import FLOOD, NO_CREDIT, PROVIDER_FAULTS, Model, Visit
from gepa_terminus.demo._endpoint import serve
from tests.support.kits import KITS, processes_in, sandboxes_of
from tests.support.scripted import PLANTED_KEY, flag_task

CTRL_C, SIGTERM, KILL = "Ctrl-C", "SIGTERM", "kill -9 of the script and its supervisors"
CRASH, NO_SUPERVISOR, NO_CONTAINER = "harness killed", "supervisors killed", "container killed"
FULL_DISK, FULL_ENGINE = "full disk", "full engine"
GENTLE_FAULTS = [NO_CREDIT, FLOOD, CRASH, NO_SUPERVISOR, NO_CONTAINER]
MACHINE_FAULTS = {
    "engine restart": OwnMachine.restart_engine,
    "engine hang": OwnMachine.hang_engine,
    "no networks": OwnMachine.use_up_networks,
    FULL_DISK: OwnMachine.fill_disk,
    FULL_ENGINE: OwnMachine.fill_engine_disk,
}
_SIGNALS = {CTRL_C: signal.SIGINT, SIGTERM: signal.SIGTERM, KILL: signal.SIGKILL}
_COMPLAINTS = {
    NO_CREDIT: ("out of credit",),
    FULL_DISK: ("is full", "the disk has room"),
    FULL_ENGINE: ("is full",),
}
_TRIALS_FOR_EACH_LARGE_FAULT = 250
_TRIALS_CUT_SHORT = 3
_MOST_SILENT_SECONDS = 180


class Night:
    """`kills` strike in the seed's validation, the races and the held-out test, in that order."""

    def __init__(
        self,
        folder: Path,
        harness: str,
        *,
        budget: int,
        kills: Sequence[str],
        slots: int = 4,
        fault_rate: float = 0,
        large_faults: Sequence[str] = (),
        seed: int = 0,
        machine: OwnMachine | None = None,
    ) -> None:
        self.folder, self.budget, self.machine = folder, budget, machine
        self.model = Model(self._kill_if_due, lambda: next(self._faults, ""), self._strike)
        self.kills_to_come = dict(zip(("validation", "racing", "held-out"), kills, strict=False))
        self.seconds_to_stop: dict[str, float] = {}
        self.sandboxes: set[str] = set()
        """The containers and networks that were there at a kill."""
        self.surprises: list[str] = []
        self.output = ""
        self._harness, self._slots = harness, slots
        self._faults = iter(_schedule(budget, fault_rate, large_faults, random.Random(seed)))
        self._struck: set[str] = set()
        self._killing = threading.Lock()

    def _kill_if_due(self, visit: Visit) -> None:
        number = len(self.model.visits)
        if visit.task_id.startswith("test"):
            phase, due = "held-out", sum(v.task_id.startswith("test") for v in self.model.visits.values()) > 2
        elif visit.manner == world.manner_in(world.SEED):
            phase, due = "validation", visit.task_id.startswith("val") and number > self._slots
        else:
            phase, due = "racing", number > self.budget * 0.4
        if due and phase in self.kills_to_come and not self._struck & _SIGNALS.keys():
            how = self.kills_to_come.pop(phase)
            self._struck.add(how)
            threading.Thread(target=self._kill, args=[how]).start()

    def _strike(self, fault: str, sandbox: str) -> None:
        self._struck.add(fault)
        if fault in (CRASH, NO_SUPERVISOR):
            self._kill_children(supervisors=fault == NO_SUPERVISOR)
        elif fault == NO_CONTAINER:
            with suppress(docker.errors.DockerException):  # Another fault may have got there first.
                docker.from_env().api.kill(sandbox)
        elif self.machine:
            MACHINE_FAULTS[fault](self.machine)

    def _kill(self, how: str) -> None:
        with self._killing:
            script, began = self._script, time.monotonic()
            if how == KILL:
                os.killpg(script.pid, signal.SIGSTOP)  # It must not get to notice the first deaths.
                with suppress(Exception):  # The engine may be restarting.
                    self.sandboxes |= sandboxes_of(self.folder)
                self._kill_children(supervisors=True)
            os.killpg(script.pid, _SIGNALS[how])  # A terminal signals the whole group.
            script.wait()
            self.seconds_to_stop[how] = time.monotonic() - began

    def _kill_children(self, *, supervisors: bool) -> None:
        """Of the forks that write to a trial's log, a harness leads its group and a supervisor does not."""
        for pid in processes_in(self.folder):
            with suppress(OSError):
                forked = b"launcher_server" in Path(f"/proc/{pid}/cmdline").read_bytes()
                logs = Path(f"/proc/{pid}/fd/1").readlink().name == "console.log"
                if forked and logs and (os.getpgid(pid) != pid) == supervisors:
                    os.kill(pid, signal.SIGKILL)

    def run(self) -> None:
        for names in world.task_sets(self.budget):
            for name in names:
                KITS[self._harness].write_task(flag_task(name), self.folder / "dataset")
        (self.folder / "tmp").mkdir()
        with serve(self.model) as url:
            while self._run_script(url) and not self.surprises:
                self.model.has_credit = True

    def _run_script(self, url: str) -> int:
        environment = {
            "OPENAI_API_BASE": url,
            "OPENAI_API_KEY": PLANTED_KEY,
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "PYTHONPATH": str(Path(__file__).parents[1]),
            "TMPDIR": str(self.folder / "tmp"),
            "XDG_STATE_HOME": str(self.folder / "state"),
        }
        self._struck = set()
        self._script = subprocess.Popen(
            [sys.executable, "-m", "drill.script", self._harness, str(self.budget), str(self._slots)],
            cwd=self.folder,
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        try:
            output = self._follow_script()
        finally:
            self._script.kill()
        self.output += output
        with self._killing:
            status = self._script.wait()
        if self.machine:
            self.machine.recover()
        struck = self._struck | ({NO_CREDIT} if not self.model.has_credit else set())
        killed = any(status == -_SIGNALS[how] for how in struck & _SIGNALS.keys())
        complaints = (words for fault in struck for words in _COMPLAINTS.get(fault, ()))
        if status and not killed and not any(words in output.splitlines()[-1] for words in complaints):
            self.surprises.append(f"status {status} after {sorted(struck)}: {output[-3000:]}")
        return status

    def _follow_script(self) -> str:
        while True:
            seen = len(self.model.visits)
            try:
                return self._script.communicate(timeout=_MOST_SILENT_SECONDS)[0]
            except subprocess.TimeoutExpired:
                if len(self.model.visits) == seen:
                    self.surprises.append(f"no trial started for {_MOST_SILENT_SECONDS} s")
                    self._script.kill()


def _schedule(budget: int, rate: float, large_faults: Sequence[str], rng: random.Random) -> list[str]:
    """Each trial's fault, in the order of their second requests."""
    large = [*large_faults] * max(budget // _TRIALS_FOR_EACH_LARGE_FAULT, 1)
    small = rng.sample(list(PROVIDER_FAULTS), len(PROVIDER_FAULTS)) * budget
    faults = large + small[: max(round(rate * budget) - len(large), 0)]
    # A kill or a large fault cuts several trials short, so the last places do not come up.
    places = int(budget * 0.9) - _TRIALS_CUT_SHORT * len(large)
    early = faults + [""] * (places - len(faults))
    rng.shuffle(early)
    return early
