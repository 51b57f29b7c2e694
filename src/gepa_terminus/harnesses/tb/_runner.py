"""Runs trials through the real `tb run`."""

import json
import logging
import shlex
import tempfile
import uuid
from collections.abc import Collection, Generator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from os import PathLike
from pathlib import Path
from typing import Any

import yaml

from gepa_terminus._folder import path_of, read_agent, write_agent
from gepa_terminus._util.arguments import require_known
from gepa_terminus._util.provider_errors import describe
from gepa_terminus.causes import Cause
from gepa_terminus.errors import HarnessError, raise_if_out_of_room
from gepa_terminus.harnesses import Activity, Controls, Run
from gepa_terminus.harnesses import _prompt as prompt_file
from gepa_terminus.harnesses._launcher import Call, Command, Launcher
from gepa_terminus.harnesses._origin import PROMPT_FILE, keep_candidate
from gepa_terminus.harnesses._parts import require_files
from gepa_terminus.harnesses._pins import write_context
from gepa_terminus.harnesses._runner import AgentInfo, MachineGuard, Runner
from gepa_terminus.harnesses._variables import fill_in_model_calls
from gepa_terminus.harnesses.docker._engine import Build, build_of, require_engine
from gepa_terminus.harnesses.tb._dataset import cache_folder, list_tasks, require_runnable
from gepa_terminus.harnesses.tb._options import agent_arguments, agent_flags, choose_agent, takes_folder
from gepa_terminus.harnesses.tb._progress import activity_of, follow
from gepa_terminus.harnesses.tb._staging import OWNER_LABEL, longest_trial, stage_task
from gepa_terminus.task import PROMPT, Candidate
from gepa_terminus.trial import Trial
from gepa_terminus.usage import Usage

logger = logging.getLogger(__name__)

_AGENTS = "gepa_terminus.harnesses.tb._control_agents"

_AGENT_FOLDER = "agent-folder"
CHILD = "gepa_terminus.harnesses.tb._child"


class TerminalBench(Runner):
    """The harness for Terminal-Bench 1 and tasks with a task.yaml, which `tb` runs. It is the default.

    Args:
        dataset: `name==version` in `tb`'s registry, or a local folder of tasks.
        agent: `"terminus-1"`, `"terminus-2"` or an import path such as `"my_module:MyAgent"`. Left out, it is
            the `TerminusWrapper` of a train_terminus.py in the working folder, or else Terminus 1.
        agent_kwargs: Arguments for the agent, such as `{"max_episodes": 20}`. For a key, write `${NAME}`.
        record: Keep asciinema recordings, at 6 s a trial.
        stall_seconds: How long a run may go beyond its tasks' time limits with no trial ending, before it
            is stopped. Building images and waiting for a failing provider both count.
    """

    launcher = Launcher(preload=CHILD)

    def __init__(
        self,
        dataset: str | PathLike[str] = "terminal-bench-core==0.1.1",
        *,
        agent: str | None = None,
        agent_kwargs: Mapping[str, Any] | None = None,
        record: bool = False,
        stall_seconds: float = 3600,
    ) -> None:
        super().__init__(dataset, agent_kwargs, stall_seconds)
        self.agent = choose_agent(agent, Path.cwd())
        self.record = record
        self._agent_arguments = agent_arguments(self.agent_kwargs)
        self._info: AgentInfo | None = None
        self._complaints: dict[str, str] = {}
        self._engine_seen = False
        self._built: set[Build] = set()

    _list_tasks = staticmethod(list_tasks)

    def _download(self) -> Path:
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
        return Path(self._query("download", [name, version], trouble)["folder"])

    def check(self, candidate: Candidate, task_ids: Collection[str]) -> None:
        require_files(candidate)
        self.launcher.warm_up()
        require_known(task_ids, self.tasks(), self.dataset)
        require_runnable(task_ids, "task")
        if not self._engine_seen:
            require_engine()
            self._engine_seen = True
        self._agent_info().abilities.require_usable(candidate, self.agent)
        self._inspect_tasks(task_ids)

    def _agent_info(self) -> AgentInfo:
        with self._lock:
            if self._info is None:
                args = [self.agent, json.dumps(self.agent_kwargs)]
                trouble = f"Cannot use the agent {self.agent}: {{}}."
                self._info = AgentInfo(**self._query("inspect_agent", args, trouble))
            return self._info

    def _inspect_tasks(self, task_ids: Collection[str]) -> None:
        """Have `tb` read the tasks that it has not yet. All of a large dataset would take minutes."""
        with self._lock:
            if new := [str(self._folder_of(name)) for name in task_ids if name not in self._complaints]:
                self._complaints |= self._query("inspect_tasks", new, "Cannot read the tasks: {}.")[
                    "complaints"
                ]

    def settings(self) -> Mapping[str, Any]:
        source = self._agent_info().source_digest
        return {
            "harness": "tb",
            "agent": self.agent,
            "agent source": source,
            "agent_kwargs": self.agent_kwargs,
        }

    def run(self, run: Run) -> Generator[Trial, None, int]:
        """Yield each trial as it ends, and return the exit status of `tb run`."""
        prompt = run.candidate.get(PROMPT, "")
        if not self._reads_shared_file:
            prompt_file.show(run.prompt_path, prompt)
            turn: AbstractContextManager[bool] = nullcontext(True)
        else:
            turn = prompt_file.hold(run.prompt_path, prompt, run.cancelled)
        with (
            turn as ready,
            tempfile.TemporaryDirectory(prefix="gepa-terminus-") as scratch,
            MachineGuard(run) as machine,
        ):
            return (yield from self._run_in(Path(scratch), run, machine)) if ready else 1

    @property
    def _reads_shared_file(self) -> bool:
        info = self._agent_info()
        return not (info.takes_prompt or info.abilities.own_files or info.abilities.prompt_in_task)

    def _run_in(self, scratch: Path, run: Run, machine: MachineGuard) -> Generator[Trial, None, int]:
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
        keep_candidate(run.candidate, scratch)
        write_agent(run.candidate, scratch / _AGENT_FOLDER)
        write_context(run, scratch)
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
        texts = self._agent_info().abilities.texts_to_confirm(run.candidate)
        child = self.launcher.start(command)
        try:
            for trial in follow(child, run, runnable, longest + self.stall_seconds, texts):
                if trial.outcome != "ungraded" and builds[trial.task_id].reusable:
                    self._built.add(builds[trial.task_id])
                yield from machine.release(trial)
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
            "--model": run.model_name,
            "--run-id": run.folder.name,
            "--output-path": run.folder.parent,
            "--n-concurrent": run.slots,
        }
        argv = ["tb", "run", *(str(word) for option in options.items() for word in option)]
        argv += [word for task_id in task_ids for word in ("--task-id", task_id)]
        argv += self._agent_arguments
        places = scratch / PROMPT_FILE, scratch / _AGENT_FOLDER
        argv += agent_flags(self.agent, self._agent_info(), run.candidate, *places)
        # tb's clean-up deletes the task's image and prunes the user's whole build cache, after every trial.
        return [*argv, "--no-cleanup"]

    def activity(self, run: Run, task_id: str) -> Activity:
        return activity_of(run, task_id)

    def command(self, model_name: str, prompt_path: str | PathLike[str]) -> str:
        """The `tb run` command that runs this agent on this dataset under a prompt file or a folder."""
        info, path = self._agent_info(), Path(prompt_path).resolve()
        candidate = read_agent(path) if path.is_dir() else {PROMPT: ""}
        if PROMPT in candidate and self._reads_shared_file:
            raise ValueError(f"{self.agent} takes no instruction_prompt_path, so no flag gives it a prompt.")
        if takes_folder(info, candidate) and not path.is_dir():
            raise ValueError(f"{self.agent} takes an agent's folder. Give that, and not a file.")
        local = self._local_dataset
        words = ["--dataset-path", str(local)] if local else ["--dataset", self.dataset]
        words += agent_flags(
            self.agent, info, candidate, path / path_of(PROMPT) if path.is_dir() else path, path
        )
        words += ["--model", model_name, *self._agent_arguments]
        # tb does not look for an agent in the working folder, and its clean-up prunes the whole build cache.
        search = (
            "" if self.agent.startswith("gepa_terminus:") else f"PYTHONPATH={shlex.quote(str(self._cwd))} "
        )
        return search + shlex.join(["gepa-terminus", "tb", "run", *words, "--no-cleanup"])

    @staticmethod
    def program(arguments: Sequence[str]) -> None:
        """Run the `tb` program in this process, and exit. It does not start by itself on Python 3.14."""
        from gepa_terminus.harnesses.tb._patches import app

        fill_in_model_calls()
        app(list(arguments), prog_name="gepa-terminus tb")

    def controls(self) -> Controls:
        dataset = self._dataset_folder
        options: dict[str, Any] = {"record": self.record, "stall_seconds": self.stall_seconds}
        oracle, nop = (
            TerminalBench(
                dataset, agent=f"{_AGENTS}:{name}", agent_kwargs={"dataset": str(dataset)}, **options
            )
            for name in ("Oracle", "Nop")
        )
        return Controls(oracle, nop, solution_files=("solution.sh", "solution.yaml"))
