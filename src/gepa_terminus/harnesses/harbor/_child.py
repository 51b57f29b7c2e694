"""What runs in the launcher's child processes. Importing this is the slow part of starting Harbor."""

import asyncio
import json
import os
import shutil
import tempfile
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import litellm
import openai.resources  # noqa: F401
from harbor import DatasetConfig, TrialConfig
from harbor.agents.factory import AgentFactory
from harbor.environments.definition import require_agent_environment_definition
from harbor.environments.docker.docker import DockerEnvironment
from harbor.environments.factory import EnvironmentFactory
from harbor.llms.chat import Chat
from harbor.models.task.task import Task
from harbor.models.trial.paths import TrialPaths
from harbor.tasks.client import TaskClient
from harbor.utils.env import resolve_env_vars
from openai.types.chat import ChatCompletion

from gepa_terminus._util.redaction import scrub_folder
from gepa_terminus.harnesses._agent_run import INSTRUCTION, SCREEN, AgentRun, probe_with
from gepa_terminus.harnesses._agent_source import digest_of_agent, modules_of_agent
from gepa_terminus.harnesses._pins import adopt_context
from gepa_terminus.harnesses._variables import filled
from gepa_terminus.harnesses.docker._engine import docker
from gepa_terminus.harnesses.docker._leftovers import PROJECT_LABEL, sweep
from gepa_terminus.harnesses.harbor import _patches as patches
from gepa_terminus.harnesses.harbor._agent import Stopped, SupervisedAgent
from gepa_terminus.harnesses.harbor._driver import Driver, publish_logs, time_limits
from gepa_terminus.harnesses.harbor._options import LOCAL_DOCKER, TIDY_MARK, Preflight, TrialSpec
from gepa_terminus.harnesses.harbor.terminus import Terminus
from gepa_terminus.harnesses.harbor.with_folder import abilities_of, takes_option

os.environ["HARBOR_TELEMETRY"] = "0"
litellm.suppress_debug_info = True
# Left until first use, tokenizers and schemas would cost each trial a second of its agent's time.
for model in ("gpt-4", "gpt-4o"):
    with suppress(Exception):
        litellm.token_counter(model=model, text="warm")
litellm.ModelResponse(choices=[{"message": {"content": ""}}], usage={}).model_dump()
ChatCompletion.model_rebuild()


def run_trial(spec_file: str) -> None:
    spec = TrialSpec.model_validate_json(Path(spec_file).read_bytes())
    tempfile.tempdir = str(spec.scratch)  # Even a killed trial then leaves no temporary file.
    adopt_context(spec.scratch, spec.model_name)
    patches.apply()
    Driver(spec).run()


def clean_up(spec_file: str) -> None:
    """Remove what this trial, and no other, still has on the engine, and any key that reached its files."""
    spec = TrialSpec.model_validate_json(Path(spec_file).read_bytes())
    try:
        if spec.on_local_docker and not (spec.scratch / TIDY_MARK).exists():
            sweep(PROJECT_LABEL, spec.project_prefix)
        with suppress(OSError):  # The reader finds the logs in either place.
            publish_logs(spec.folder)
        spec.folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(spec.scratch / "console.log", spec.folder)
    finally:
        scrub_folder(spec.folder)
        shutil.rmtree(spec.scratch, ignore_errors=True)


def preflight(config: str, *task_folders: str) -> Preflight:
    options = json.loads(config)
    filled(options["agent"]["kwargs"])  # An unset variable would fail every trial.
    return run_preflight(options, [Path(folder) for folder in task_folders])


def download(dataset: str, registry: str, folder: str) -> dict[str, Any]:
    return asyncio.run(_download(dataset, registry, Path(folder)))


async def _download(dataset: str, registry: str, folder: Path) -> dict[str, Any]:
    name, _, version = dataset.partition("@")
    source = {"ref" if "/" in name else "version": version or None}
    if registry:
        source["registry_url" if "://" in registry else "registry_path"] = registry
    tasks = [task.get_task_id() for task in await DatasetConfig(name=name, **source).get_task_configs()]
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        draft = Path(scratch, "dataset")
        draft.mkdir()
        for result in (await TaskClient().download_tasks(tasks, output_dir=draft, export=True)).results:
            if not result.path.is_relative_to(draft):  # A registry may list local folders.
                shutil.copytree(result.path, draft / result.path.name)
        if not folder.exists():  # Another process may have been quicker.
            draft.rename(folder)
    return {"folder": str(folder)}


def probe(agent_name: str, agent_kwargs: str, model_name: str) -> dict[str, Any]:
    if agent_name != "terminus-2":
        return {"probe": None}

    def send(agent_run: AgentRun) -> None:
        agent._llm.agent_run = agent_run
        prompt = agent._prompt_template.format(instruction=INSTRUCTION, terminal_state=SCREEN)
        asyncio.run(Chat(agent._llm).chat(prompt, **agent._llm_call_kwargs))

    patches.apply()
    with tempfile.TemporaryDirectory() as logs:
        agent = Terminus(logs_dir=Path(logs), model_name=model_name, **json.loads(agent_kwargs))
        return {"probe": probe_with(send, model_name, Stopped)}


def run_preflight(options: dict[str, Any], task_folders: list[Path]) -> Preflight:
    config = TrialConfig(**options, task={"path": task_folders[0]})
    agent = AgentFactory.get_agent_class_from_config(config.agent)
    agent.preflight(kwargs=config.agent.kwargs, env=resolve_env_vars(config.agent.env))
    kind, path = config.environment.type, config.environment.import_path
    environment = EnvironmentFactory.get_environment_class(kind, path)
    if path == LOCAL_DOCKER:  # The engine has been asked already, and with a better complaint.
        environment.parse_options(config.environment.kwargs)
    else:
        environment.preflight(kwargs=config.environment.kwargs)
    setup = Preflight(
        source_digest=digest_of_agent(agent, version("harbor")),
        modules=modules_of_agent(agent),
        takes_prompt=takes_option(agent, "instruction_prompt_path"),
        abilities=abilities_of(agent),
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
