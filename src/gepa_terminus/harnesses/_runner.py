"""What the two built-in harnesses share: a dataset, questions to a child process, and a guarded machine."""

import json
import threading
from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel

from gepa_terminus._util.arguments import require_positive
from gepa_terminus.causes import RULES, Cause
from gepa_terminus.errors import HarnessError
from gepa_terminus.harnesses import Controls, Harness, Run
from gepa_terminus.harnesses._agent_run import Probe
from gepa_terminus.harnesses._launcher import Launcher
from gepa_terminus.harnesses._parts import Abilities
from gepa_terminus.harnesses._scripts import try_scripts
from gepa_terminus.harnesses.docker import _faults as faults
from gepa_terminus.harnesses.docker import _leftovers as ledger
from gepa_terminus.harnesses.docker._engine import (
    RESTART_SECONDS,
    engine_start,
    found_no_network,
    require_engine,
)
from gepa_terminus.task import Candidate, TaskInfo
from gepa_terminus.trial import Trial

_NETWORK_PAUSE_SECONDS = 10
_EXIT_SECONDS = 1
"""A dying process may hang up before it lets go of its lock."""


class AgentInfo(BaseModel):
    """What only a process that has imported the harness and the agent can tell."""

    source_digest: str
    modules: list[Path]
    takes_prompt: bool
    """The agent has the option `instruction_prompt_path`, so each run can give it a file of its own."""
    uses_meter: bool
    abilities: Abilities


class Runner(Harness):
    """A harness whose library is imported only in child processes, which one launcher forks."""

    launcher: ClassVar[Launcher]

    def __init__(
        self, dataset: str | PathLike[str], agent_kwargs: Mapping[str, Any] | None, stall_seconds: float
    ) -> None:
        require_positive(stall_seconds=stall_seconds)
        self.dataset, self.stall_seconds = str(dataset), stall_seconds
        self.agent_kwargs = dict(agent_kwargs or {})
        self._cwd = Path.cwd()
        self._lock = threading.RLock()
        self._tasks: dict[str, TaskInfo] = {}

    @abstractmethod
    def _list_tasks(self, folder: Path) -> dict[str, TaskInfo]: ...

    @abstractmethod
    def _download(self) -> Path:
        """The folder of the dataset that a registry has under this name."""

    @abstractmethod
    def _agent_info(self) -> AgentInfo: ...

    @property
    def _local_dataset(self) -> Path | None:
        folder = self._cwd / Path(self.dataset).expanduser()
        return folder if folder.is_dir() else None

    def tasks(self) -> Mapping[str, TaskInfo]:
        with self._lock:
            self._tasks = self._tasks or self._list_tasks((self._local_dataset or self._download()).resolve())
            return self._tasks

    def _folder_of(self, task_id: str) -> Path:
        folder = self.tasks()[task_id].folder
        assert folder
        return folder

    @property
    def _dataset_folder(self) -> Path:
        return self._folder_of(next(iter(self.tasks()))).parent

    def _query(self, function: str, args: list[str], trouble: str) -> dict[str, Any]:
        """Call a function of the harness's `_child.py`."""
        return self.launcher.query(function, args, self._cwd, self.stall_seconds, trouble)

    @abstractmethod
    def controls(self) -> Controls: ...

    def try_scripts(self, candidate: Candidate, components: Collection[str], task_id: str) -> str:
        return try_scripts(self._idle, candidate, components, task_id)

    @cached_property
    def _idle(self) -> Harness:
        return self.controls().nop

    def uses_meter(self) -> bool:
        return self._agent_info().uses_meter

    def modules(self) -> list[Path]:
        return self._agent_info().modules

    def found_no_room(self, trial: Trial) -> bool:
        return found_no_network(trial)

    def probe(self, model_name: str) -> Probe | None:
        """Have the agent make its first request, with no dataset and no engine.

        None for an agent that calls its model by its own means.
        """
        agent = str(getattr(self, "agent", ""))
        args = [agent, json.dumps(self.agent_kwargs), model_name]
        answer = self._query("probe", args, f"Cannot use the agent {agent}: {{}}.")["probe"]
        return answer and Probe(**answer)


class MachineGuard:
    """A guard around one run. Entering waits for the engine, and leaving removes what is stranded."""

    def __init__(self, run: Run, *, on_engine: bool = True) -> None:
        self._run, self._on_engine = run, on_engine
        self._entries: list[ledger.Entry] = []
        self._troubled = self._paused = False

    def __enter__(self) -> Self:
        if folder := faults.full_folder(self._run.folder):
            raise HarnessError(f"The disk that holds {folder} is full. {RULES[Cause.DISK_FULL].cure}")
        self._start = self._engine_once_up()
        return self

    def __exit__(self, *_: object) -> None:
        # A supervisor that was killed, or that found no engine, has removed nothing.
        with suppress(HarnessError):  # The next run says that the engine is gone.
            unswept = any(entry.scratch.exists() for entry in self._entries)
            if self._troubled or unswept or self._engine_once_up() != self._start:
                ledger.remove_stranded(self._entries, _EXIT_SECONDS)

    def note(self, label: str, prefix: str, scratch: Path) -> None:
        """Call before putting anything on the engine."""
        self._entries.append(ledger.Entry(label=label, prefix=prefix, scratch=scratch, run=self._run.folder))
        ledger.note(self._entries[-1])

    def release(self, trial: Trial) -> Iterator[Trial]:
        """Yield the trial once a retry could work."""
        # A remote sandbox has no monitor, and a full disk may have had no room for a monitor's note.
        if trial.path and faults.is_blamed(trial) and faults.full_folder(self._run.folder):
            faults.note(trial.path, faults.DISK_FULL)
            trial = faults.excuse(trial, faults.DISK_FULL)
        try:
            if trial.outcome == "ungraded":
                self._troubled = True
                self._wait_out(trial)
        finally:
            yield trial

    def _wait_out(self, fault: Trial) -> None:
        self._engine_once_up()
        if found_no_network(fault) and not self._paused:
            self._paused = True
            self._run.cancelled.wait(_NETWORK_PAUSE_SECONDS)

    def _engine_once_up(self) -> str:
        if not self._on_engine:
            return ""
        if start := engine_start():
            return start
        require_engine(RESTART_SECONDS, self._run.cancelled)
        return engine_start()
