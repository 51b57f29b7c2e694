"""Takes one trial through Harbor, in a process of its own."""

import asyncio
import inspect
import shutil
import signal
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from pathlib import Path

from harbor import Trial, TrialConfig, TrialEvent
from harbor.agents.agent_auth_resolution import MissingModelCredentialError
from harbor.agents.base import BaseAgent
from harbor.agents.factory import AgentFactory
from harbor.models.task.task import Task
from harbor.models.trial.error_policy import ErrorPolicyOverride
from harbor.trial.hooks import TrialHookEvent

from gepa_terminus.causes import Cause
from gepa_terminus.harnesses.clock import ALLOWANCE_SECONDS, describe
from gepa_terminus.harnesses.harbor.agent_version import ask_for_version, installed_version
from gepa_terminus.harnesses.harbor.episode import NothingToTest, SupervisedAgent
from gepa_terminus.harnesses.harbor.forgery import Guard, remove_planted
from gepa_terminus.harnesses.harbor.host.bridge import HostBridge
from gepa_terminus.harnesses.harbor.host.worker import Worker, workers
from gepa_terminus.harnesses.harbor.plan import AGENT_ERROR_FILE, FUNCTION_FILE, TIDY_MARK, Plan
from gepa_terminus.harnesses.harbor.record import PRIVATE_LOGS, TrialRecord
from gepa_terminus.harnesses.harbor.terminus import Terminus
from gepa_terminus.redaction import redact
from gepa_terminus.task import PROMPT


def takes_prompt(agent: type[BaseAgent]) -> bool:
    options = getattr(agent.options_model, "model_fields", {})
    return "instruction_prompt_path" in {*options, *inspect.signature(agent.__init__).parameters}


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
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.record = TrialRecord(
            task_id=plan.task_id,
            instruction=redact(plan.instruction),
            model_name=plan.model_name,
            reward_key=plan.reward_key,
        )
        self.config = TrialConfig(
            **plan.config,
            task={"path": plan.task_folder},
            trial_name=plan.folder.name,
            trials_dir=plan.folder.parent,
        )
        self.agent_class = AgentFactory.get_agent_class_from_config(self.config.agent)
        self.record.metered = issubclass(self.agent_class, Terminus)
        self.limits = time_limits(self.config, Task(plan.task_folder))
        self._deliver_candidate()
        if issubclass(self.agent_class, SupervisedAgent):
            self._take_over_clock()

    def _deliver_candidate(self) -> None:
        plan, agent = self.plan, self.config.agent
        agent.model_name = plan.model_name
        agent.skills = [*agent.skills, *map(str, plan.skills)]
        if issubclass(self.agent_class, HostBridge) or not plan.prompt_file:
            return
        if takes_prompt(self.agent_class):
            agent.kwargs["instruction_prompt_path"] = str(plan.prompt_file)
        elif plan.candidate[PROMPT]:
            self.config.extra_instructions.append(plan.candidate[PROMPT])

    def _take_over_clock(self) -> None:
        config = self.config
        config.override_error_policy[NothingToTest.__name__] = ErrorPolicyOverride(
            should_grade=False, has_valid_reward=False
        )
        if all(self.limits.values()):
            config.agent.override_timeout_sec = max(filter(None, self.limits.values())) + ALLOWANCE_SECONDS
            config.agent.max_timeout_sec, config.agent_timeout_multiplier = None, 1

    def run(self) -> None:
        self.plan.folder.mkdir(parents=True)
        self.record.save(self.plan.folder)
        forked: AbstractContextManager[list[Worker]] = nullcontext([])
        if issubclass(self.agent_class, HostBridge):
            # Forking is safe only before there is a loop or a thread.
            forked = workers(self.plan.scratch / FUNCTION_FILE, len(self.limits))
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
                (self.plan.folder / AGENT_ERROR_FILE).write_bytes(self.record.error.encode())
            self.plan.folder.joinpath("trial.log").touch()
            self.record.save(self.plan.folder)
            return
        ask_for_version(self.trial.agent, self.plan.agent_version)
        if isinstance(self.trial.agent, SupervisedAgent):
            self.trial.agent.attach(self.record, self.plan.folder)
        if isinstance(self.trial.agent, HostBridge):
            self.trial.agent.employ(idle, self.plan.candidate)
        self._guard = Guard(self.plan.instruction, self.plan.folder)
        self.trial._verify_with_timeout = partial(self._guard.verify, self.trial._verify_with_timeout)
        for event in TrialEvent:
            self.trial.add_hook(event, self._on_event)
        result = await self.trial.run()
        if result.verifier_result and not result.exception_info:
            (self.plan.scratch / TIDY_MARK).touch()

    def _would_hit_every_trial(self, error: Exception) -> bool:
        """Whether the agent raises the same error with no task in sight."""
        try:
            AgentFactory.run_preflight(self.config.agent)
            AgentFactory.create_agent_from_config(self.config.agent, logs_dir=self.plan.scratch)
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
            self.record.save(self.plan.folder)
        if hook.event is TrialEvent.AGENT_START and isinstance(agent, SupervisedAgent):
            step = hook.result.step_results[-1].step_name if hook.result.step_results else ""
            agent.time_limit = self.limits[step]
            agent.logs_dir = self.plan.folder / PRIVATE_LOGS / ("steps" if step else "") / step / "agent"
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
