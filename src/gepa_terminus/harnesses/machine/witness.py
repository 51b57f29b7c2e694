"""Watches the local engine while one sandbox is up, from the process that runs the trial."""

import subprocess
from pathlib import Path
from threading import Event, Lock, Thread

from gepa_terminus.harnesses.machine import mishaps
from gepa_terminus.harnesses.machine.engine import docker, engine_start
from gepa_terminus.harnesses.machine.leftovers import PROJECT_LABEL
from gepa_terminus.harnesses.machine.starvation import Starvation

_PATROL_SECONDS = 10


class Witness:
    """Notes each mishap from now until `close`, which belongs between the tests and the sandbox's removal."""

    def __init__(self, project: str, container: str, trial_folder: Path) -> None:
        self._project, self._container, self._folder = project, container, trial_folder
        self._start, self._starvation = engine_start(), Starvation(container)
        self._closed, self._lock = Event(), Lock()
        self._events = self._subscribe()
        self._listener = Thread(target=self._listen, daemon=True)
        self._listener.start()
        Thread(target=self._patrol, daemon=True).start()

    def close(self) -> None:
        if not self._closed.is_set():
            self._inspect()
            with self._lock:
                self._closed.set()
                self._events.kill()
            self._listener.join()
            if self._starvation.occurred():
                mishaps.note(self._folder, mishaps.STARVED)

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
            mishaps.note(self._folder, mishaps.KILLED)
        elif docker("inspect", "--format={{.HostConfig.Memory}}", container).strip() == "0":
            mishaps.note(self._folder, mishaps.OUT_OF_MEMORY)  # A task's own limit is the agent's to keep.

    def _patrol(self) -> None:
        while not self._closed.wait(_PATROL_SECONDS):
            self._inspect()

    def _inspect(self) -> None:
        if mishaps.full_folder(self._folder):
            mishaps.note(self._folder, mishaps.DISK_FULL)
        # Asked from inside, since the engine may be in a virtual machine.
        match docker("exec", self._container, "stat", "-fc", "%b %a %S", "/").split():
            case [_, _, _] as numbers if all(map(str.isdecimal, numbers)):
                blocks, free_blocks, block_size = map(int, numbers)
                if mishaps.is_full(blocks * block_size, free_blocks * block_size):
                    mishaps.note(self._folder, mishaps.ENGINE_DISK_FULL)
            case _ if not self._engine_was_lost():
                # An engine on this machine needs room on its disk to start even that process.
                if mishaps.is_on_full_disk(docker("info", "--format={{.DockerRootDir}}").strip()):
                    mishaps.note(self._folder, mishaps.ENGINE_DISK_FULL)

    def _engine_was_lost(self) -> bool:
        if lost := engine_start() != self._start and not self._closed.is_set():
            mishaps.note(self._folder, mishaps.RESTARTED)
        return lost
