"""Finds out, before anything is spent, whether an agent, an environment and some tasks can work together."""

import shutil
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

from harbor import TrialConfig
from harbor.agents.factory import AgentFactory
from harbor.environments.definition import require_agent_environment_definition
from harbor.environments.docker.docker import DockerEnvironment
from harbor.environments.factory import EnvironmentFactory
from harbor.models.task.task import Task
from harbor.models.trial.paths import TrialPaths
from harbor.utils.env import resolve_env_vars

from gepa_terminus.harnesses.digests import digest_of_agent, modules_of_agent
from gepa_terminus.harnesses.harbor.driver import takes_prompt, time_limits
from gepa_terminus.harnesses.harbor.episode import SupervisedAgent
from gepa_terminus.harnesses.harbor.plan import LOCAL_DOCKER, Setup
from gepa_terminus.harnesses.machine.engine import docker


def inspect_setup(options: dict[str, Any], task_folders: list[Path]) -> Setup:
    config = TrialConfig(**options, task={"path": task_folders[0]})
    agent = AgentFactory.get_agent_class_from_config(config.agent)
    agent.preflight(kwargs=config.agent.kwargs, env=resolve_env_vars(config.agent.env))
    kind, path = config.environment.type, config.environment.import_path
    environment = EnvironmentFactory.get_environment_class(kind, path)
    if path == LOCAL_DOCKER:  # The engine has been asked already, and with a better complaint.
        environment.parse_options(config.environment.kwargs)
    else:
        environment.preflight(kwargs=config.environment.kwargs)
    setup = Setup(
        source_digest=digest_of_agent(agent, version("harbor")),
        modules=modules_of_agent(agent),
        takes_prompt=takes_prompt(agent),
        takes_skills=agent.capabilities.skills,
        uses_meter=issubclass(agent, SupervisedAgent),
        on_local_docker=issubclass(environment, DockerEnvironment),
        broken_tasks={},
        unrunnable_tasks={},
        longest_seconds={},
    )
    for folder in task_folders:
        try:
            task = Task(folder)
            require_agent_environment_definition(
                task.paths.environment_dir,
                docker_image=task.config.environment.docker_image,
                extra_docker_compose_paths=config.environment.extra_docker_compose,
            )
        except Exception as error:
            setup.broken_tasks[folder.name] = f"{folder} is malformed: {error}"
            continue
        setup.longest_seconds[folder.name] = _longest_seconds(config, task)
        if need := _unmet_need(config, task, setup.on_local_docker):
            setup.unrunnable_tasks[folder.name] = need
    return setup


def _longest_seconds(config: TrialConfig, task: Task) -> float | None:
    agent = list(time_limits(config, task).values())
    default = config.verifier.override_timeout_sec or task.config.verifier.timeout_sec
    tests = sum(step.verifier.timeout_sec or default for step in task.config.steps or []) or default
    multiplier = config.verifier_timeout_multiplier or config.timeout_multiplier
    return sum(filter(None, agent)) + tests * multiplier if all(agent) else None


def _unmet_need(config: TrialConfig, task: Task, on_local_docker: bool) -> str:
    wanted, override = task.config.environment, config.environment.override_gpus
    gpus = wanted.gpus if override is None else override
    need = "a GPU" if gpus else "a TPU" if wanted.tpu else "Windows" if wanted.os == "windows" else ""
    if not need:
        return ""
    if on_local_docker:  # Harbor assumes that every engine has a GPU.
        has_gpu = shutil.which("nvidia-container-runtime-hook") or "nvidia" in docker("info").lower()
        return "" if gpus and has_gpu else need
    with tempfile.TemporaryDirectory() as scratch:
        try:
            EnvironmentFactory.create_environment_from_config(
                config.environment,
                environment_dir=task.paths.environment_dir,
                environment_name=task.short_name,
                session_id="inspection",
                trial_paths=TrialPaths(Path(scratch)),
                task_env_config=wanted,
            )
        except RuntimeError, ValueError:
            return need
    return ""
