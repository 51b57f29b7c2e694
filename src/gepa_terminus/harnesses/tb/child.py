"""What runs in the launcher's child processes. Importing this is the slow part of starting `tb`."""

import inspect
import json
import shutil
import sys
from pathlib import Path

from terminal_bench.agents.agent_factory import AgentFactory
from terminal_bench.agents.failure_mode import FailureMode
from terminal_bench.agents.terminus_1 import Terminus
from terminal_bench.agents.terminus_2.terminus_2 import Terminus2
from terminal_bench.cli.tb import runs
from terminal_bench.handlers.trial_handler import Task, TrialHandler
from terminal_bench.registry.client import RegistryClient
from terminal_bench.terminal.terminal import Terminal
from terminal_bench.terminal.tmux_session import TmuxSession

from gepa_terminus.causes import Cause
from gepa_terminus.harnesses.clock import untried_model
from gepa_terminus.harnesses.digests import classes_of, digest_of_agent, modules_of_agent
from gepa_terminus.harnesses.machine.leftovers import sweep
from gepa_terminus.harnesses.meter import take_over
from gepa_terminus.harnesses.origin import PROMPT_FILE
from gepa_terminus.harnesses.pins import format_in_prompt, has_answered, read_pins
from gepa_terminus.harnesses.record import AgentRecord
from gepa_terminus.harnesses.tb import patches, structured
from gepa_terminus.harnesses.tb.agent import PromptedAgent
from gepa_terminus.harnesses.tb.program import app
from gepa_terminus.harnesses.tb.staging import OWNER_LABEL
from gepa_terminus.harnesses.variables import filled
from gepa_terminus.redaction import scrub_folder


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
    pins = read_pins(Path(scratch))
    if not has_answered(pins, model_name):
        untried_model.set()
    if (in_prompt := format_in_prompt(pins, model_name)) is not None:
        structured.settle(model_name, in_prompt)
    take_over(Path(scratch))
    patches.apply()
    runs.Harness = _Harness
    sys.argv = list(argv)
    app(list(argv[1:]), prog_name=argv[0], standalone_mode=False)


def clean_up(owner: str, run_folder: str, scratch: str) -> None:
    """Remove what this run, and no other, still has on the engine, and any key that reached its files."""
    sweep(OWNER_LABEL, owner)
    try:
        Path(run_folder).mkdir(exist_ok=True)  # A tb that could not start has made none.
        for name in (PROMPT_FILE, "console.log"):
            shutil.copy(Path(scratch, name), run_folder)
    finally:  # On a full disk too.
        scrub_folder(Path(run_folder))
        shutil.rmtree(scratch)


def download(answer_file: str, name: str, version: str) -> None:
    Path(answer_file).write_text(
        json.dumps({"folder": str(RegistryClient().download_dataset(name, version))})
    )


def inspect_setup(answer_file: str, import_path: str, agent_kwargs: str) -> None:
    """Describe the agent, and raise if it cannot take these options."""
    agent = AgentFactory.get_agent_from_import_path(import_path)
    filled(json.loads(agent_kwargs))  # An unset variable would fail every trial.
    constructors = (vars(cls)["__init__"] for cls in classes_of(agent) if "__init__" in vars(cls))
    parameters = {name for constructor in constructors for name in inspect.signature(constructor).parameters}
    packaged = issubclass(agent, PromptedAgent)
    if packaged and (unknown := json.loads(agent_kwargs).keys() - parameters):
        options = sorted(
            parameters - {"self", "kwargs", "model_name", "instruction_prompt", "instruction_prompt_path"}
        )
        raise ValueError(f"The agent has no option {', '.join(sorted(unknown))}. It has {', '.join(options)}")
    if packaged and agent.__init__ is PromptedAgent.__init__:
        agent(model_name="openai/any", **json.loads(agent_kwargs))  # A wrong value would fail every trial.
    answer = {
        "takes_prompt": "instruction_prompt_path" in parameters,
        "uses_meter": issubclass(agent, Terminus | Terminus2),
        "source_digest": digest_of_agent(agent),
        "modules": list(map(str, modules_of_agent(agent))),
    }
    Path(answer_file).write_text(json.dumps(answer))


def inspect_tasks(answer_file: str, *folders: str) -> None:
    """Say of each task why its task.yaml would crash a whole run, or "" if it would not."""
    complaints = {Path(folder).name: _complaint(Path(folder, "task.yaml")) for folder in folders}
    Path(answer_file).write_text(json.dumps({"complaints": complaints}))


def _complaint(task_file: Path) -> str:
    try:
        Task.from_yaml(task_file)
    except Exception as error:
        return f"{task_file} is malformed: {error}"
    return ""
