"""Takes one trial through Harbor, in a process of its own."""

import asyncio
import re
import shutil
import signal
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from pathlib import Path

from harbor import Trial, TrialConfig, TrialEvent
from harbor.agents.agent_auth_resolution import MissingModelCredentialError
from harbor.agents.base import BaseAgent
from harbor.agents.factory import AgentFactory
from harbor.agents.installed.base import BaseInstalledAgent
from harbor.models.task.task import Task
from harbor.models.trial.error_policy import ErrorPolicyOverride
from harbor.trial.hooks import TrialHookEvent

from gepa_terminus._folder import files_of, write_agent
from gepa_terminus._util.provider_errors import describe
from gepa_terminus._util.redaction import redact
from gepa_terminus.causes import Cause
from gepa_terminus.harnesses._clock import ALLOWANCE_SECONDS
from gepa_terminus.harnesses._parts import OPTION, needs_wrapper
from gepa_terminus.harnesses.harbor._agent import NothingToTest, SupervisedAgent
from gepa_terminus.harnesses.harbor._options import (
    AGENT_ERROR_FILE,
    FUNCTION_FILE,
    PRIVATE_LOGS,
    TIDY_MARK,
    WITH_FOLDER,
    TrialRecord,
    TrialSpec,
)
from gepa_terminus.harnesses.harbor._tampering import TamperGuard, remove_planted
from gepa_terminus.harnesses.harbor.host._agent import Worker, workers
from gepa_terminus.harnesses.harbor.host.bridge import HostBridge
from gepa_terminus.harnesses.harbor.terminus import Terminus
from gepa_terminus.harnesses.harbor.with_folder import abilities_of, takes_option
from gepa_terminus.task import PROMPT

# Others report a version in another form than their installers take: goose says 1.2.3, and wants v1.2.3.
REINSTALLABLE = {"claude-code", "codex", "gemini-cli", "mini-swe-agent", "opencode", "qwen-coder"}
_PLAIN_VERSION = re.compile(r"\d+(\.\d+)+[\w.+-]*")  # It comes from a container, and goes into a command.


def time_limits(config: TrialConfig, task: Task) -> dict[str, float | None]:
    """The agent's seconds on each step, as Harbor works them out. A single-step task has the one step ""."""
    steps = {step.name: step.agent.timeout_sec for step in task.config.steps or []} or {"": None}
    agent, multiplier = config.agent, config.agent_timeout_multiplier or config.timeout_multiplier
    bases = {
        name: agent.override_timeout_sec or own or task.config.agent.timeout_sec
        for name, own in steps.items()
    }
    return {
        name: base and min(base, agent.max_timeout_sec or base) * multiplier for name, base in bases.items()
    }


class Driver:
    def __init__(self, spec: TrialSpec) -> None:
        self.spec = spec
        self.record = TrialRecord(
            task_id=spec.task_id,
            instruction=redact(spec.instruction),
            model_name=spec.model_name,
            reward_key=spec.reward_key,
        )
        self.config = TrialConfig(
            **spec.config,
            task={"path": spec.task_folder},
            trial_name=spec.folder.name,
            trials_dir=spec.folder.parent,
        )
        self.agent_class = AgentFactory.get_agent_class_from_config(self.config.agent)
        self.record.metered = issubclass(self.agent_class, Terminus)
        self.limits = time_limits(self.config, Task(spec.task_folder))
        self._deliver_candidate()
        if issubclass(self.agent_class, SupervisedAgent):
            self._take_over_clock()

    def _deliver_candidate(self) -> None:
        spec, agent = self.spec, self.config.agent
        agent.model_name = spec.model_name
        agent.skills = [*agent.skills, *map(str, spec.skills)]
        own_files = abilities_of(self.agent_class).own_files
        wrapped = needs_wrapper(spec.candidate, native_skills=True)
        if own_files or wrapped:
            write_agent(files_of(spec.candidate), spec.agent_folder)
        if wrapped or takes_option(self.agent_class, OPTION):
            agent.kwargs[OPTION] = str(spec.agent_folder)
        if wrapped:
            agent.name = f"{WITH_FOLDER}:{agent.name}"
        if spec.prompt_file and takes_option(self.agent_class, "instruction_prompt_path"):
            agent.kwargs["instruction_prompt_path"] = str(spec.prompt_file)
        elif spec.candidate.get(PROMPT) and not own_files:
            self.config.extra_instructions.append(spec.candidate[PROMPT])

    def _take_over_clock(self) -> None:
        config = self.config
        config.override_error_policy[NothingToTest.__name__] = ErrorPolicyOverride(
            should_grade=False, has_valid_reward=False
        )
        if all(self.limits.values()):
            config.agent.override_timeout_sec = max(filter(None, self.limits.values())) + ALLOWANCE_SECONDS
            config.agent.max_timeout_sec, config.agent_timeout_multiplier = None, 1

    def run(self) -> None:
        self.spec.folder.mkdir(parents=True)
        self.record.save(self.spec.folder)
        forked: AbstractContextManager[list[Worker]] = nullcontext([])
        if issubclass(self.agent_class, HostBridge):
            # Forking is safe only before there is a loop or a thread.
            forked = workers(self.spec.scratch / FUNCTION_FILE, len(self.limits))
        with forked as idle, suppress(asyncio.CancelledError):
            asyncio.run(self._run(idle))

    async def _run(self, idle: list[Worker]) -> None:
        this = asyncio.current_task()
        assert this
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, this.cancel)
        try:
            AgentFactory.run_preflight(self.config.agent)
            self.trial = await Trial.create(self.config)
        except Exception as error:
            no_key = isinstance(error, MissingModelCredentialError)
            self.record.stopped_by = Cause.BAD_KEY if no_key else Cause.SANDBOX
            self.record.error = redact(describe(error))
            if not no_key and self._would_hit_every_trial(error):
                (self.spec.folder / AGENT_ERROR_FILE).write_bytes(self.record.error.encode())
            self.spec.folder.joinpath("trial.log").touch()
            self.record.save(self.spec.folder)
            return
        ask_for_version(self.trial.agent, self.spec.agent_version)
        if isinstance(self.trial.agent, SupervisedAgent):
            self.trial.agent.attach(self.record, self.spec.folder)
        if isinstance(self.trial.agent, HostBridge):
            self.trial.agent.attach_workers(idle, self.spec.candidate, self.spec.agent_folder)
        self._guard = TamperGuard(self.spec.instruction, self.spec.folder)
        self.trial._verify_with_timeout = partial(self._guard.verify, self.trial._verify_with_timeout)
        for event in TrialEvent:
            self.trial.add_hook(event, self._on_event)
        result = await self.trial.run()
        if result.verifier_result and not result.exception_info:
            (self.spec.scratch / TIDY_MARK).touch()

    def _would_hit_every_trial(self, error: Exception) -> bool:
        """Whether the agent raises the same error with no task in sight."""
        try:
            AgentFactory.run_preflight(self.config.agent)
            AgentFactory.create_agent_from_config(self.config.agent, logs_dir=self.spec.scratch)
        except Exception as again:
            may_pass = isinstance(error, ConnectionError | TimeoutError)
            return describe(again) == describe(error) and not may_pass
        return False

    async def _on_event(self, hook: TrialHookEvent) -> None:
        agent = self.trial.agent
        if hook.event is TrialEvent.AGENT_START:
            self.record.agent_version = installed_version(agent)
            await self._guard.before_agent(self.trial.agent_environment)
        if hook.event is not TrialEvent.CANCEL:
            self.record.phase = hook.event.value
            self.record.save(self.spec.folder)
        if hook.event is TrialEvent.AGENT_START and isinstance(agent, SupervisedAgent):
            step = hook.result.step_results[-1].step_name if hook.result.step_results else ""
            agent.time_limit = self.limits[step]
            agent.logs_dir = self.spec.folder / PRIVATE_LOGS / ("steps" if step else "") / step / "agent"
            agent.logs_dir.mkdir(parents=True)
        if hook.event is TrialEvent.AGENT_END:
            await remove_planted(self.trial.agent_environment)


def publish_logs(trial_folder: Path) -> None:
    """Move our agent's logs to where Harbor's tools look, over whatever the container left there."""
    private = trial_folder / PRIVATE_LOGS
    for logs in [*private.glob("agent"), *private.glob("steps/*/agent")]:
        public = trial_folder / logs.relative_to(private)
        if public.is_symlink():
            public.unlink()
        public.mkdir(parents=True, exist_ok=True)
        for planted in [*public.glob("trajectory*.json"), *public.glob("episode-*")]:
            planted.rename(planted.with_name(f"planted-{planted.name}"))
        for path in list(logs.iterdir()):
            path.replace(public / path.name)
    shutil.rmtree(private, ignore_errors=True)


def installed_version(agent: BaseAgent) -> str:
    """After its set-up. Empty unless an installed agent has given a plain one."""
    version = agent.version() or ""
    installed = agent.name() in REINSTALLABLE or isinstance(agent, BaseInstalledAgent)
    return version if installed and _PLAIN_VERSION.fullmatch(version) else ""


def ask_for_version(agent: BaseAgent, version: str) -> None:
    """Before its set-up. Not through its options, by which reports tell one agent from another."""
    if version and agent.name() in REINSTALLABLE and not agent.version():
        agent._version = version
