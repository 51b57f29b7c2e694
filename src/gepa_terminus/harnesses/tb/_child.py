"""What runs in the launcher's child processes. Importing this is the slow part of starting `tb`."""

import inspect
import json
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from terminal_bench.agents.agent_factory import AgentFactory
from terminal_bench.agents.failure_mode import FailureMode
from terminal_bench.agents.terminus_1 import CommandBatchResponse, Terminus
from terminal_bench.agents.terminus_2.terminus_2 import Terminus2
from terminal_bench.cli.tb import runs
from terminal_bench.handlers.trial_handler import Task, TrialHandler
from terminal_bench.registry.client import RegistryClient
from terminal_bench.terminal.terminal import Terminal
from terminal_bench.terminal.tmux_session import TmuxSession

from gepa_terminus._folder import PROMPT, path_of, write_agent
from gepa_terminus._util.redaction import scrub_folder
from gepa_terminus.causes import Cause
from gepa_terminus.harnesses._agent_run import INSTRUCTION, SCREEN, AgentRecord, AgentRun, probe_with
from gepa_terminus.harnesses._agent_source import digest_of_agent, modules_of_agent
from gepa_terminus.harnesses._origin import CANDIDATE_FILE, PROMPT_FILE
from gepa_terminus.harnesses._parts import OPTION
from gepa_terminus.harnesses._pins import adopt_context, format_in_prompt
from gepa_terminus.harnesses._runner import AgentInfo
from gepa_terminus.harnesses._variables import filled
from gepa_terminus.harnesses.docker._leftovers import sweep
from gepa_terminus.harnesses.tb import _model as structured
from gepa_terminus.harnesses.tb import _patches as patches
from gepa_terminus.harnesses.tb._agent import PromptedAgent
from gepa_terminus.harnesses.tb._custom_agents import supervised
from gepa_terminus.harnesses.tb._patches import app
from gepa_terminus.harnesses.tb._staging import OWNER_LABEL
from gepa_terminus.harnesses.tb._terminal import Stopped
from gepa_terminus.harnesses.tb.with_folder import abilities_of, options_of


class _Harness(patches.SupervisingHarness):
    def _run_tests(
        self, terminal: Terminal, session: TmuxSession, trial_handler: TrialHandler
    ) -> FailureMode:
        """Skips the tests, which can take minutes, if a model call failed for good and they cannot matter."""
        record = AgentRecord.load(trial_handler.trial_paths.task_output_path) or AgentRecord()
        unanswered = record.stopped_by in (Cause.PROVIDER, Cause.RATE_LIMIT, Cause.EMPTY_REPLIES)
        if record.stopped_by is Cause.OVER_BUDGET or (unanswered and not (record.turns or record.last_keys)):
            return FailureMode.UNKNOWN_AGENT_ERROR
        return super()._run_tests(terminal, session, trial_handler)


def tb(scratch: str, model_name: str, *argv: str) -> None:
    """The `tb` command itself, told what the study's earlier runs found out about the model."""
    pins = adopt_context(Path(scratch), model_name)
    if (in_prompt := format_in_prompt(pins, model_name)) is not None:
        structured.settle(model_name, in_prompt)
    patches.apply()
    runs.Harness = _Harness
    sys.argv = list(argv)
    app(list(argv[1:]), prog_name=argv[0], standalone_mode=False)


def clean_up(owner: str, run_folder: str, scratch: str) -> None:
    """Remove what this run, and no other, still has on the engine, and any key that reached its files."""
    sweep(OWNER_LABEL, owner)
    try:
        Path(run_folder).mkdir(exist_ok=True)  # A tb that could not start has made none.
        for name in (PROMPT_FILE, CANDIDATE_FILE, "console.log"):
            with suppress(FileNotFoundError):
                shutil.copy(Path(scratch, name), run_folder)
    finally:  # On a full disk too.
        scrub_folder(Path(run_folder))
        shutil.rmtree(scratch)


def download(name: str, version: str) -> dict[str, Any]:
    return {"folder": RegistryClient().download_dataset(name, version)}


def inspect_agent(import_path: str, agent_kwargs: str) -> AgentInfo:
    """Describe the agent, and raise if it cannot take these options."""
    agent = AgentFactory.get_agent_from_import_path(import_path)
    filled(json.loads(agent_kwargs))  # An unset variable would fail every trial.
    parameters = options_of(agent)
    packaged = issubclass(agent, PromptedAgent)
    if packaged and (unknown := json.loads(agent_kwargs).keys() - parameters):
        options = sorted(
            parameters - {"self", "kwargs", "model_name", "instruction_prompt", "instruction_prompt_path"}
        )
        raise ValueError(f"The agent has no option {', '.join(sorted(unknown))}. It has {', '.join(options)}")
    if packaged and agent.__init__ is PromptedAgent.__init__:
        agent(model_name="openai/any", **json.loads(agent_kwargs))  # A wrong value would fail every trial.
    return AgentInfo(
        takes_prompt="instruction_prompt_path" in parameters,
        uses_meter=issubclass(agent, Terminus | Terminus2),
        abilities=abilities_of(agent),
        source_digest=digest_of_agent(agent),
        modules=modules_of_agent(agent),
    )


def inspect_tasks(*folders: str) -> dict[str, Any]:
    """Say of each task why its task.yaml would crash a whole run, or "" if it would not."""
    complaints = {Path(folder).name: _complaint(Path(folder, "task.yaml")) for folder in folders}
    return {"complaints": complaints}


def _complaint(task_file: Path) -> str:
    try:
        Task.from_yaml(task_file)
    except Exception as error:
        return f"{task_file} is malformed: {error}"
    return ""


class _Intercepted(BaseException):
    """Not an `Exception`, since Terminus retries those."""


class _IdleTerminal:
    def capture_pane(self, capture_entire: bool = False) -> str:
        return SCREEN

    get_incremental_output = capture_pane

    def is_session_alive(self) -> bool:
        return True


def probe(import_path: str, agent_kwargs: str, model_name: str) -> dict[str, Any]:
    kind, options = AgentFactory.get_agent_from_import_path(import_path), json.loads(agent_kwargs)
    if not issubclass(kind, Terminus | Terminus2):
        return {"probe": None}

    def send(agent_run: AgentRun) -> None:
        call = _first_call(agent)
        agent._llm.agent_run = agent_run
        agent._llm.call(**call)

    with tempfile.TemporaryDirectory() as folder:
        write_agent({PROMPT: "You work in a Linux terminal.\n"}, folder)
        given = {"instruction_prompt_path": str(Path(folder, path_of(PROMPT))), OPTION: folder}
        options |= {name: given[name] for name in given.keys() & inspect.signature(kind.__init__).parameters}
        agent = kind(model_name=model_name, **options)
        return {
            "probe": probe_with(send, model_name, Stopped)
            if isinstance(supervised(agent), PromptedAgent)
            else None
        }


def _first_call(agent: Any) -> dict[str, Any]:
    """The arguments with which the agent first calls its model."""
    # These stand for an agent of the user's that needs a real sandbox to get that far.
    call = {
        "prompt": INSTRUCTION,
        "response_format": CommandBatchResponse if isinstance(agent, Terminus) else None,
    }

    def intercept(prompt: str, **options: Any) -> NoReturn:
        call.update({"prompt": prompt, "response_format": None} | options)
        raise _Intercepted

    agent._llm.call = intercept
    with suppress(_Intercepted, Exception):
        agent.perform_task(INSTRUCTION, _IdleTerminal())
    del agent._llm.call
    return call
