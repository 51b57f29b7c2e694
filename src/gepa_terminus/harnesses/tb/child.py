"""What runs in the launcher's child processes. Importing this is the slow part of starting `tb`."""

import hashlib
import inspect
import json
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import docker
import litellm
from terminal_bench.agents.agent_factory import AgentFactory
from terminal_bench.cli.tb.main import app
from terminal_bench.handlers.trial_handler import Task
from terminal_bench.llms.lite_llm import LiteLLM
from terminal_bench.registry.client import RegistryClient
from terminal_bench.utils.logger import logger as tb_logger

from gepa_terminus.harnesses.clock import describe
from gepa_terminus.harnesses.origin import PROMPT_FILE
from gepa_terminus.harnesses.tb.agent import PromptedAgent
from gepa_terminus.harnesses.tb.run_log import MODEL_ERROR
from gepa_terminus.harnesses.tb.staging import OWNER_LABEL
from gepa_terminus.redaction import redact_known, scrub_folder

_clean_for_debug_file = LiteLLM._clean_value


def tb(*argv: str) -> None:
    """The `tb` command itself."""
    litellm.failure_callback.append(_log_provider_error)
    LiteLLM._clean_value = _clean_and_redact
    sys.argv = list(argv)
    app(list(argv[1:]), prog_name=argv[0], standalone_mode=False)


def _clean_and_redact(model: LiteLLM, value: Any) -> Any:
    """A stock Terminus writes some providers' keys into debug.json, in a folder that the container mounts."""
    clean = _clean_for_debug_file(model, value)
    return redact_known(clean) if isinstance(clean, str) else clean


def _log_provider_error(call: dict[str, Any], *_: Any) -> None:
    """Put a failed call's error into the logs of a stock Terminus, which otherwise drops it."""
    if write_debug_file := call["litellm_params"].get("logger_fn"):
        error = describe(call["exception"])
        tb_logger.debug(MODEL_ERROR + redact_known(error))
        write_debug_file({"model": call["model"], "input": call["messages"], "exception": error})


def clean_up(owner: str, run_folder: str, scratch: str) -> None:
    """Remove what this run, and no other, still has on the engine, and any key that reached its files."""
    with suppress(Exception):  # With the engine gone there is nothing to ask, and the files still matter.
        if _remove_labelled(owner):
            time.sleep(1)  # The engine finishes creating what a killed Compose had asked for.
            _remove_labelled(owner)
    try:
        Path(run_folder).mkdir(exist_ok=True)  # A tb that could not start has made none.
        for name in (PROMPT_FILE, "console.log"):
            shutil.copy(Path(scratch, name), run_folder)
    finally:  # On a full disk too.
        shutil.rmtree(scratch)
        scrub_folder(Path(run_folder))


def _remove_labelled(owner: str) -> bool:
    client: Any = docker.from_env()
    ours = {"label": f"{OWNER_LABEL}={owner}"}
    containers = client.containers.list(all=True, filters=ours, sparse=True)
    for container in containers:
        with suppress(docker.errors.APIError):
            container.remove(force=True, v=True)
    networks = client.networks.list(filters=ours)
    for leftover in [*networks, *client.volumes.list(filters=ours)]:
        with suppress(docker.errors.APIError):
            leftover.remove()
    return bool(containers or networks)


def download(answer_file: str, name: str, version: str) -> None:
    Path(answer_file).write_text(
        json.dumps({"folder": str(RegistryClient().download_dataset(name, version))})
    )


def inspect_setup(answer_file: str, import_path: str, agent_kwargs: str, dataset: str) -> None:
    """Describe the agent, and name the tasks whose task.yaml would crash a whole run."""
    agent = AgentFactory.get_agent_from_import_path(import_path)
    classes = [cls for cls in agent.__mro__ if cls.__module__ not in ("builtins", "abc")]
    parameters = {
        name for cls in classes for name in inspect.signature(vars(cls).get("__init__", lambda: 0)).parameters
    }
    packaged = issubclass(agent, PromptedAgent)
    if packaged and (unknown := json.loads(agent_kwargs).keys() - parameters):
        options = sorted(
            parameters - {"self", "kwargs", "model_name", "instruction_prompt", "instruction_prompt_path"}
        )
        raise ValueError(f"The agent has no option {', '.join(sorted(unknown))}. It has {', '.join(options)}")
    if packaged and agent.__init__ is PromptedAgent.__init__:
        agent(model_name="openai/any", **json.loads(agent_kwargs))  # A wrong value would fail every trial.
    source = b"".join(Path(inspect.getfile(cls)).read_bytes() for cls in classes)
    answer = {
        "keeps_time": agent.perform_task is PromptedAgent.perform_task,
        "takes_prompt": "instruction_prompt_path" in parameters,
        "source_digest": hashlib.sha256(source).hexdigest(),
        "broken_tasks": dict(filter(None, map(_complaint, Path(dataset).glob("*/task.yaml")))),
    }
    Path(answer_file).write_text(json.dumps(answer))


def _complaint(task_file: Path) -> tuple[str, str] | None:
    try:
        Task.from_yaml(task_file)
    except Exception as error:
        return task_file.parent.name, f"{task_file} is malformed: {error}"
    return None
