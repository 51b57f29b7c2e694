"""Runs trials through Harbor's Python API, each in a child process."""

import importlib.util
import json
import logging
import math
import shlex
import time
from collections import deque
from collections.abc import Collection, Generator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from gepa_terminus._folder import write_skills
from gepa_terminus._util.arguments import require_known
from gepa_terminus._util.files import read_text
from gepa_terminus._util.redaction import redact, remember_secrets
from gepa_terminus.causes import Cause
from gepa_terminus.errors import HarnessError
from gepa_terminus.harnesses import Activity, Controls, Run
from gepa_terminus.harnesses import _prompt as prompt_file
from gepa_terminus.harnesses._launcher import Launcher
from gepa_terminus.harnesses._origin import PROMPT_FILE, keep_candidate
from gepa_terminus.harnesses._parts import require_files
from gepa_terminus.harnesses._runner import MachineGuard, Runner
from gepa_terminus.harnesses.docker._engine import require_engine
from gepa_terminus.harnesses.docker._leftovers import PROJECT_LABEL
from gepa_terminus.harnesses.harbor._dataset import REGISTRY_NAME, cache_folder, list_tasks
from gepa_terminus.harnesses.harbor._options import (
    AGENT_ERROR_FILE,
    CHILD,
    HOST,
    TERMINUS,
    Preflight,
    TrialRecord,
    TrialSpec,
    agent_flags,
    flags,
    trial_options,
)
from gepa_terminus.harnesses.harbor._process import (
    TrialProcess,
    activity_of,
    confirm_delivery,
    new_scratch,
    trial_name,
)
from gepa_terminus.harnesses.harbor.host._agent import HostAgent
from gepa_terminus.task import PROMPT, Candidate
from gepa_terminus.trial import Trial
from gepa_terminus.usage import Usage

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.03
_VERSION_PIN = "agent version"

_TIME_LIMITS = ("override_timeout_sec", "max_timeout_sec")


class Harbor(Runner):
    """The harness for Terminal-Bench 2 and later, installed agents and host agents. Needs the `harbor` extra.

    Args:
        dataset: `name@version` or `owner/name@version` in Harbor's registry, or a local folder of tasks.
        agent: `"terminus-2"`, another of Harbor's agents such as `"claude-code"`, an import path such as
            `"my_module:MyAgent"`, or a `HostAgent`.
        agent_kwargs: The agent's options, such as `{"max_turns": 20}`. For a key, write `${NAME}`.
        environment: `"docker"`, another of Harbor's providers such as `"modal"`, or an import path.
        environment_kwargs: The provider's options.
        trial_config: More fields of Harbor's `TrialConfig`, such as `{"timeout_multiplier": 2}`.
        reward_key: Which reward counts, where a task gives several and none is called `reward`.
        registry: The URL or path of a registry.json to use instead of Harbor's.
        stall_seconds: How long a trial may go beyond its task's time limits, building images or hanging,
            before it is ended. A task with no time limit for the agent is never ended.
    """

    launcher = Launcher(preload=CHILD)

    def __init__(
        self,
        dataset: str | PathLike[str] = "terminal-bench/terminal-bench-2-1",
        *,
        agent: str | HostAgent = "terminus-2",
        agent_kwargs: Mapping[str, Any] | None = None,
        environment: str = "docker",
        environment_kwargs: Mapping[str, Any] | None = None,
        trial_config: Mapping[str, Any] | None = None,
        reward_key: str | None = None,
        registry: str | PathLike[str] | None = None,
        stall_seconds: float = 3600,
    ) -> None:
        if not isinstance(agent, str | HostAgent):
            raise TypeError(
                f"agent is a {type(agent).__name__}. Give a name, module:Class or HostAgent(function)."
            )
        super().__init__(dataset, agent_kwargs, stall_seconds)
        self.agent, self.environment = agent, environment
        self.environment_kwargs = dict(environment_kwargs or {})
        self.trial_config = dict(trial_config or {})
        self.reward_key = reward_key
        self.registry = (
            str(registry if "://" in str(registry) else Path(registry).resolve()) if registry else ""
        )
        remember_secrets({"registry": self.registry})
        self._host = agent if isinstance(agent, HostAgent) else None
        self._agent_name = HOST if self._host else TERMINUS if agent == "terminus-2" else str(agent)
        self._options = trial_options(
            self._agent_name, self.agent_kwargs, environment, self.environment_kwargs, self.trial_config
        )
        self._preflight: Preflight | None = None
        self._inspected: set[str] = set()

    _list_tasks = staticmethod(list_tasks)

    def _download(self) -> Path:
        if not REGISTRY_NAME.fullmatch(self.dataset):
            raise HarnessError(
                f"The dataset {self.dataset!r} is neither a folder nor a registry name, "
                "such as terminal-bench@2.0."
            )
        folder = cache_folder(self.dataset, self.registry)
        if not folder.is_dir():
            trouble = f"{self.dataset} is not a folder, and cannot be downloaded: {{}}."
            self._query("download", [self.dataset, self.registry, str(folder)], trouble)
        return folder

    def _warm_up(self) -> None:
        if not importlib.util.find_spec("harbor"):
            raise HarnessError("Harbor is not installed. In a clone, run: pip install '.[harbor]'")
        self.launcher.warm_up()

    def _query(self, function: str, args: list[str], trouble: str) -> dict[str, Any]:
        self._warm_up()
        return super()._query(function, args, trouble)

    def _agent_info(self, task_ids: Collection[str] = ()) -> Preflight:
        """The set-up, for these tasks and earlier ones. All of a large dataset would take minutes."""
        with self._lock:
            new = [task_id for task_id in task_ids if task_id not in self._inspected]
            if self._preflight is None:
                self._warm_up()
                new = new or [next(iter(self.tasks()))]  # Harbor's configuration needs a task.
                if self.environment == "docker":
                    require_engine()
            elif not new:
                return self._preflight
            args = [json.dumps(self._options), *(str(self.tasks()[task_id].folder) for task_id in new)]
            trouble = f"Cannot run the agent {self.agent} on {self.environment}: {{}}."
            found = Preflight(**self._query("preflight", args, trouble))
            for complaint in found.broken_tasks.values():
                logger.warning("%s", complaint)
            self._preflight = self._preflight or found
            self._preflight.broken_tasks |= found.broken_tasks
            self._preflight.unrunnable_tasks |= found.unrunnable_tasks
            self._preflight.longest_seconds |= found.longest_seconds
            self._inspected.update(new)
            return self._preflight

    def check(self, candidate: Candidate, task_ids: Collection[str]) -> None:
        own = self._host.components if self._host else ()
        files = {name: text for name, text in candidate.items() if name not in own}
        require_files(files)
        require_known(task_ids, self.tasks(), self.dataset)
        if self._host:
            self._host.pack()
        preflight = self._agent_info(task_ids)
        preflight.abilities.require_usable(files, self.agent)
        unmet = preflight.unrunnable_tasks
        if needs := [f"{name} needs {unmet[name]}" for name in dict.fromkeys(task_ids) if name in unmet]:
            raise HarnessError(
                f"The environment {self.environment} cannot run every task: {', '.join(needs)}. "
                "Leave those out, or choose an environment that can, such as modal."
            )

    def settings(self) -> Mapping[str, Any]:
        return {
            "harness": "harbor",
            "agent": str(self.agent),
            "agent source": self._agent_info().source_digest
            + (self._host.pack().digest if self._host else ""),
            "trial_config": self._options,
            "reward_key": self.reward_key,
        }

    def modules(self) -> list[Path]:
        return self._host.pack().modules if self._host else super().modules()

    def run(self, run: Run) -> Generator[Trial]:
        with MachineGuard(run, on_engine=self.environment == "docker") as machine:
            yield from self._run_on(machine, run)

    def _run_on(self, machine: MachineGuard, run: Run) -> Generator[Trial]:
        broken = self._agent_info(run.task_ids).broken_tasks
        for task_id in filter(broken.__contains__, run.task_ids):
            yield Trial(task_id=task_id, cause=Cause.SANDBOX, evidence=broken[task_id], usage=Usage())
        waiting = deque(task_id for task_id in run.task_ids if task_id not in broken)
        run.folder.mkdir(parents=True, exist_ok=True)
        if PROMPT in run.candidate:
            prompt_file.show(run.prompt_path, run.candidate[PROMPT])
        keep_candidate(run.candidate, run.folder)
        skills = write_skills(run.candidate, run.folder / "skills")
        running: list[TrialProcess] = []
        try:
            while running or (waiting and not run.cancelled.is_set()):
                while waiting and len(running) < run.slots and not run.cancelled.is_set():
                    running.append(self._start(waiting.popleft(), run, skills, machine))
                time.sleep(_POLL_SECONDS)
                for process in list(running):
                    if run.cancelled.is_set():
                        process.stop()
                    if process.has_ended():
                        running.remove(process)
                        yield from machine.release(self._conclude(process, run))
        finally:
            for process in running:
                process.stop()
            while not all(process.has_ended() for process in running):
                time.sleep(_POLL_SECONDS)

    def _start(self, task_id: str, run: Run, skills: list[Path], machine: MachineGuard) -> TrialProcess:
        preflight, task = self._agent_info(), self.tasks()[task_id]
        spec = TrialSpec(
            config=self._options,
            task_id=task_id,
            task_folder=self._folder_of(task_id),
            instruction=task.instruction,
            candidate=dict(run.candidate),
            model_name=run.model_name,
            agent_version=run.pins.get(_VERSION_PIN, ""),
            reward_key=self.reward_key,
            prompt_file=run.folder / PROMPT_FILE if PROMPT in run.candidate else None,
            skills=skills,
            folder=run.folder / trial_name(task_id),
            scratch=new_scratch(),
            on_local_docker=preflight.on_local_docker,
        )
        machine.note(PROJECT_LABEL, spec.project_prefix, spec.scratch)
        patience = (preflight.longest_seconds[task_id] or math.inf) + self.stall_seconds
        function = self._host.pack().pickle if self._host else b""
        return TrialProcess(self.launcher, spec, function, self._cwd, patience, run)

    def _conclude(self, process: TrialProcess, run: Run) -> Trial:
        if error := read_text(process.spec.folder, AGENT_ERROR_FILE):
            raise HarnessError(
                f"Cannot build the agent {self.agent} for the model {process.spec.model_name}. "
                f"Check agent_kwargs and the model's name. The agent said: {error}"
            )
        trial, record = process.trial(), TrialRecord.load(process.spec.folder)
        if trial.outcome != "ungraded":
            confirm_delivery(
                self._agent_info().abilities.texts_to_confirm(run.candidate), trial, self._agent_name
            )
        if record and record.agent_version and trial.outcome != "ungraded":  # A broken release is not kept.
            pinned = run.pins.setdefault(_VERSION_PIN, record.agent_version)
            if record.agent_version != pinned:
                raise HarnessError(
                    f"The agent {self.agent} is now at version {record.agent_version}, and earlier trials "
                    f"ran {pinned}, so the scores would not mix. Give its version in agent_kwargs, and use "
                    "a new study_dir."
                )
        return trial

    def activity(self, run: Run, task_id: str) -> Activity:
        return activity_of(run, task_id)

    def command(
        self,
        model_name: str,
        prompt_path: str | PathLike[str],
        skills_folder: str | PathLike[str] | None = None,
    ) -> str:
        """The `harbor run` command that runs this agent on this dataset under a prompt file or a folder."""
        if self._host or self.trial_config:
            raise ValueError("`harbor run` has no flags for a HostAgent or a trial_config. Use the adapter.")
        if redact(self.registry) != self.registry:
            raise ValueError(
                "The registry's URL holds a secret, which a command would show. Use the adapter."
            )
        local = self._local_dataset
        words = ["--path", str(local)] if local else ["--dataset", self.dataset]
        if self.registry:
            words += ["--registry-url" if "://" in self.registry else "--registry-path", self.registry]
        custom = ":" in self._agent_name and self._agent_name != TERMINUS
        words += agent_flags(
            self._agent_name, Path(prompt_path).resolve(), self._agent_info() if custom else None
        )
        words += ["--model", model_name, *flags("--agent-kwarg", self.agent_kwargs)]
        words += ["--skill", str(Path(skills_folder).resolve())] if skills_folder else []
        words += ["--env", self.environment, *flags("--environment-kwarg", self.environment_kwargs)]
        return shlex.join(["HARBOR_TELEMETRY=0", "harbor", "run", *words])

    def controls(self) -> Controls:
        # Of the agent's settings only its time limits bear on a task. The others may ask for a key.
        config = {name: value for name, value in self.trial_config.items() if name != "user_agent"}
        config["agent"] = {
            name: value for name, value in config.get("agent", {}).items() if name in _TIME_LIMITS
        }
        same = {
            name: getattr(self, name)
            for name in ("environment", "environment_kwargs", "reward_key", "stall_seconds")
        }
        oracle, nop = (
            Harbor(self._dataset_folder, agent=it, trial_config=config, **same) for it in ("oracle", "nop")
        )
        return Controls(oracle, nop, solution_files=("solution/solve.*", "steps/*/solution/solve.*"))
