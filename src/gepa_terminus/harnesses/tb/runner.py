"""Runs trials through the real `tb run`."""

import json
import logging
import shlex
import tempfile
import threading
import uuid
from collections.abc import Collection, Generator, Mapping
from contextlib import AbstractContextManager, nullcontext
from os import PathLike
from pathlib import Path
from typing import Any

import yaml

from gepa_terminus.causes import Cause
from gepa_terminus.errors import HarnessError, require_positive
from gepa_terminus.harnesses import Activity, Run, prompt_file
from gepa_terminus.harnesses.asking import ask_child
from gepa_terminus.harnesses.clock import describe
from gepa_terminus.harnesses.datasets import require_known
from gepa_terminus.harnesses.launcher import Call, Command
from gepa_terminus.harnesses.machine.engine import require_engine
from gepa_terminus.harnesses.machine.images import Build, build_of
from gepa_terminus.harnesses.machine.mishaps import raise_if_out_of_room
from gepa_terminus.harnesses.machine.watch import MachineWatch
from gepa_terminus.harnesses.meter import hand_over
from gepa_terminus.harnesses.origin import PROMPT_FILE
from gepa_terminus.harnesses.pins import write_pins
from gepa_terminus.harnesses.tb.activity import activity_of
from gepa_terminus.harnesses.tb.command import command_for
from gepa_terminus.harnesses.tb.dataset import cache_folder, list_tasks, require_runnable
from gepa_terminus.harnesses.tb.setup import CHILD, LAUNCHER, Setup, agent_arguments, choose_agent
from gepa_terminus.harnesses.tb.staging import OWNER_LABEL, longest_trial, stage_task
from gepa_terminus.harnesses.tb.watching import watch
from gepa_terminus.task import PROMPT, Candidate, TaskInfo
from gepa_terminus.trial import Trial
from gepa_terminus.usage import Usage

logger = logging.getLogger(__name__)


class TerminalBench:
    """Terminal-Bench 1, run by `tb`.

    Args:
        dataset: `name==version` in `tb`'s registry, or a local folder of tasks.
        agent: `"terminus-1"`, `"terminus-2"` or an import path such as `"my_module:MyAgent"`. Left out, it is
            the `TerminusWrapper` of a train_terminus.py in the working folder, or else Terminus 1.
        agent_kwargs: Arguments for the agent, such as `{"max_episodes": 20}`. For a key, write `${NAME}`.
        record: Keep asciinema recordings, at 6 s a trial.
        stall_seconds: How long a run may go beyond its tasks' time limits with no trial ending, before it
            is stopped. Building images and waiting for a failing provider both count.
    """

    def __init__(
        self,
        dataset: str | PathLike[str] = "terminal-bench-core==0.1.1",
        *,
        agent: str | None = None,
        agent_kwargs: Mapping[str, Any] | None = None,
        record: bool = False,
        stall_seconds: float = 3600,
    ) -> None:
        require_positive(stall_seconds=stall_seconds)
        self.dataset = str(dataset)
        self.agent = choose_agent(agent, Path.cwd())
        self.agent_kwargs = dict(agent_kwargs or {})
        self.record = record
        self.stall_seconds = stall_seconds
        self._agent_arguments = agent_arguments(self.agent_kwargs)
        self._cwd = Path.cwd()
        self._lock = threading.RLock()
        self._tasks: dict[str, TaskInfo] = {}
        self._setup: Setup | None = None
        self._complaints: dict[str, str] = {}
        self._engine_seen = False
        self._built: set[Build] = set()

    def tasks(self) -> Mapping[str, TaskInfo]:
        with self._lock:
            self._tasks = self._tasks or list_tasks(self._locate_dataset())
            return self._tasks

    def _locate_dataset(self) -> Path:
        if (local := self._cwd / Path(self.dataset).expanduser()).is_dir():
            return local.resolve()
        name, _, version = self.dataset.partition("==")
        if not (name and version):
            raise HarnessError(
                f"The dataset {self.dataset!r} is neither a folder nor a registry name with its version, "
                "such as terminal-bench-core==0.1.1."
            )
        if version != "head" and any(cache_folder(name, version).glob("*/task.yaml")):
            return cache_folder(name, version)
        trouble = (
            f"Cannot download {self.dataset}: {{}}. Check its name and the network, or give a local folder."
        )
        return Path(self._ask("download", [name, version], trouble)["folder"])

    def _ask(self, function: str, args: list[str], trouble: str) -> dict[str, Any]:
        return ask_child(LAUNCHER, f"{CHILD}:{function}", args, self._cwd, self.stall_seconds, trouble)

    def check(self, candidate: Candidate, task_ids: Collection[str]) -> None:
        if set(candidate) != {PROMPT}:
            raise ValueError(f"On tb a candidate has the one component {PROMPT!r}, not {sorted(candidate)}.")
        LAUNCHER.warm_up()
        require_known(task_ids, self.tasks(), self.dataset)
        require_runnable(task_ids, "task")
        if not self._engine_seen:
            require_engine()
            self._engine_seen = True
        self._inspect()
        self._inspect_tasks(task_ids)

    def _inspect(self) -> Setup:
        with self._lock:
            if self._setup is None:
                args = [self.agent, json.dumps(self.agent_kwargs)]
                trouble = f"Cannot use the agent {self.agent}: {{}}."
                self._setup = Setup(**self._ask("inspect_setup", args, trouble))
            return self._setup

    def _inspect_tasks(self, task_ids: Collection[str]) -> None:
        """Have `tb` read the tasks that it has not yet. All of a large dataset would take minutes."""
        with self._lock:
            if new := [str(self._folder_of(name)) for name in task_ids if name not in self._complaints]:
                self._complaints |= self._ask("inspect_tasks", new, "Cannot read the tasks: {}.")[
                    "complaints"
                ]

    def _folder_of(self, task_id: str) -> Path:
        folder = self.tasks()[task_id].folder
        assert folder
        return folder

    def settings(self) -> Mapping[str, Any]:
        source = self._inspect().source_digest
        return {
            "harness": "tb",
            "agent": self.agent,
            "agent source": source,
            "agent_kwargs": self.agent_kwargs,
        }

    def uses_meter(self) -> bool:
        return self._inspect().uses_meter

    def modules(self) -> list[Path]:
        return self._inspect().modules

    def run(self, run: Run) -> Generator[Trial, None, int]:
        """Yield each trial as it ends, and return the exit status of `tb run`."""
        prompt = run.candidate[PROMPT]
        if self._inspect().takes_prompt:
            prompt_file.show(run.prompt_path, prompt)
            turn: AbstractContextManager[bool] = nullcontext(True)
        else:
            turn = prompt_file.hold(run.prompt_path, prompt, run.cancelled)
        with (
            turn as ready,
            tempfile.TemporaryDirectory(prefix="gepa-terminus-") as scratch,
            MachineWatch(run) as machine,
        ):
            return (yield from self._run_in(Path(scratch), run, machine)) if ready else 1

    def _run_in(self, scratch: Path, run: Run, machine: MachineWatch) -> Generator[Trial, None, int]:
        owner = uuid.uuid4().hex
        machine.note(OWNER_LABEL, owner, scratch)
        self._inspect_tasks(run.task_ids)
        runnable = []
        builds = {task_id: build_of(self._folder_of(task_id)) for task_id in run.task_ids}
        for task_id in run.task_ids:
            if complaint := self._stage(task_id, scratch / "tasks", owner, builds[task_id]):
                yield Trial(task_id=task_id, cause=Cause.SANDBOX, evidence=complaint, usage=Usage())
            else:
                runnable.append(task_id)
        if not runnable:
            return 1
        (scratch / PROMPT_FILE).write_bytes(run.candidate[PROMPT].encode())
        write_pins(run.pins, scratch)
        hand_over(run.meter, scratch)
        argv = self._command_line(run, runnable, scratch)
        argv += ["--no-rebuild"] if self._built.issuperset(map(builds.get, runnable)) else []
        logger.info("Running: %s", shlex.join(argv))
        run.folder.parent.mkdir(parents=True, exist_ok=True)
        command = Command(
            call=Call(function=f"{CHILD}:tb", args=[str(scratch), run.model_name, *argv]),
            clean_up=Call(function=f"{CHILD}:clean_up", args=[owner, str(run.folder), str(scratch)]),
            cwd=self._cwd,
            log=scratch / "console.log",
        )
        longest = max(longest_trial(scratch / "tasks" / task_id) for task_id in runnable)
        child = LAUNCHER.start(command)
        try:
            for trial in watch(child, run, runnable, longest + self.stall_seconds):
                if trial.outcome != "ungraded" and builds[trial.task_id].reusable:
                    self._built.add(builds[trial.task_id])
                yield from machine.vet(trial)
        finally:
            status = child.stop()
        return status or 0

    def _stage(self, task_id: str, dataset: Path, owner: str, build: Build) -> str:
        """Stage a task, or say what is wrong with it."""
        if complaint := self._complaints[task_id]:
            return complaint
        source = self._folder_of(task_id)
        try:
            stage_task(source, dataset, owner=owner, repository=build.repository, record=self.record)
        except (OSError, yaml.YAMLError, ValueError, LookupError, AttributeError, TypeError) as error:
            raise_if_out_of_room(error)
            return f"{source} is not a whole task: {describe(error)}"
        return ""

    def _command_line(self, run: Run, task_ids: list[str], scratch: Path) -> list[str]:
        options = {
            "--dataset-path": scratch / "tasks",
            "--agent-import-path": self.agent,
            "--model": run.model_name,
            "--run-id": run.folder.name,
            "--output-path": run.folder.parent,
            "--n-concurrent": run.slots,
        }
        argv = ["tb", "run", *(str(word) for option in options.items() for word in option)]
        argv += [word for task_id in task_ids for word in ("--task-id", task_id)]
        argv += self._agent_arguments
        if self._inspect().takes_prompt:
            argv += agent_arguments({"instruction_prompt_path": str(scratch / PROMPT_FILE)})
        # tb's clean-up deletes the task's image and prunes the user's whole build cache, after every trial.
        return [*argv, "--no-cleanup"]

    def activity(self, run: Run, task_id: str) -> Activity:
        return activity_of(run, task_id)

    def command(self, model_name: str, prompt_path: str | PathLike[str]) -> str:
        """The `tb run` command that runs this agent on this dataset under the prompt in a file."""
        if not self._inspect().takes_prompt:
            raise ValueError(f"{self.agent} takes no instruction_prompt_path, so no flag gives it a prompt.")
        options = self._agent_arguments
        return command_for(self.dataset, self.agent, options, model_name, Path(prompt_path), self._cwd)

    def close(self) -> None:
        """Nothing is held between runs."""
