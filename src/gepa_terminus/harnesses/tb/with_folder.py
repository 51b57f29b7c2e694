"""Any `tb` agent, with the parts of an agent's folder. Printed commands hold this module's path.

`--agent-import-path gepa_terminus.harnesses.tb.with_folder:MODULE:CLASS --agent-kwarg agent_folder=DIR`
runs one.
"""

import inspect
import shutil
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from docker.errors import DockerException
from terminal_bench.agents.agent_factory import AgentFactory
from terminal_bench.agents.base_agent import AgentResult, BaseAgent
from terminal_bench.agents.installed_agents.abstract_installed_agent import AbstractInstalledAgent
from terminal_bench.agents.terminus_1 import Terminus
from terminal_bench.agents.terminus_2.terminus_2 import Terminus2
from terminal_bench.terminal.tmux_session import TmuxSession

from gepa_terminus._folder import PROMPT, read_agent
from gepa_terminus.harnesses import _parts as parts
from gepa_terminus.harnesses._agent_source import classes_of
from gepa_terminus.harnesses._prompt import terminus_template
from gepa_terminus.harnesses.tb._agent import PromptedAgent
from gepa_terminus.harnesses.tb._terminal import TimedSession


def options_of(agent: type) -> set[str]:
    constructors = (vars(cls)["__init__"] for cls in classes_of(agent) if "__init__" in vars(cls))
    return {name for constructor in constructors for name in inspect.signature(constructor).parameters}


def abilities_of(agent: type[BaseAgent]) -> parts.Abilities:
    options, installed = options_of(agent), issubclass(agent, AbstractInstalledAgent)
    abilities = parts.Abilities.of(
        agent.name() if installed else "",
        terminus=issubclass(agent, Terminus | Terminus2),
        skills=True,
        own_files=parts.OPTION in options,
    )
    # A subclass with a constructor of its own may read the shared prompt file.
    abilities.prompt_in_task = installed and agent.__init__.__module__.startswith("terminal_bench.")
    return abilities


class WithFolder:
    """A base of an agent that is given a folder. It runs on the agent's clock."""

    stock: type[BaseAgent]
    _parts: parts.Parts

    def perform_task(
        self, instruction: str, session: TmuxSession, logging_dir: Path | None = None
    ) -> AgentResult:
        timed = type(session) is TimedSession
        terminal, left = (session.untimed, session.seconds_left) if timed else (session, None)
        self._install(terminal)
        self._finish, self._finishing = self._parts.finish, False
        output = _require(terminal, parts.start_command(left)) if self._parts.has_start else ""
        if logging_dir and self._parts.has_start:
            output = parts.keep_start_output(logging_dir.parent, output)
        if abilities_of(self.stock).prompt_in_task and (prompt := self._parts.candidate.get(PROMPT)):
            instruction += f"\n\n{prompt}"
        agent: Any = super()
        try:
            return agent.perform_task(
                instruction=instruction + self._parts.briefing(output, list_skills=True),
                session=session,
                logging_dir=logging_dir,
            )
        finally:
            with suppress(DockerException, OSError):  # Some tasks run their tests in the agent's shell.
                terminal.container.exec_run(["rm", "-rf", f"{parts.HOME}/bin"], user="root")

    def _install(self, terminal: TmuxSession) -> None:
        _require(terminal, parts.PREPARE, as_root=True)
        with self._parts.staged() as folder:
            terminal.copy_to_container(folder, container_dir=parts.HOME)
        for script, as_root in [(parts.SET_RIGHTS, True), *self._parts.placements(abilities_of(self.stock))]:
            _require(terminal, script, as_root=as_root)
        if self._parts.tools:
            terminal.send_keys([f"{parts.SET_PATH}; clear", "Enter"], block=True, max_timeout_sec=30)

    def _get_completion_confirmation_message(self, terminal_output: str) -> str:
        """Terminus 2 asks this whenever the model says that it is done."""
        terminus: Any = super()
        finish, self._finish = self._finish, ""
        return f"{terminus._get_completion_confirmation_message(terminal_output)}\n\n{finish}".rstrip()


class _WithFolderOnTerminus1(WithFolder):
    def _handle_llm_interaction(self, chat: Any, prompt: str, *args: Any, **kwargs: Any) -> Any:
        """Terminus 1 would stop at once when the model says that it is done."""
        terminus: Any = super()
        if self._finishing:
            prompt += f"\n\n{self._finish}\n\nIf the task is still complete, say so again."
            self._finish = ""
        reply = terminus._handle_llm_interaction(chat, prompt, *args, **kwargs)
        self._finishing = bool(self._finish and reply.is_task_complete)
        return reply.model_copy(update={"is_task_complete": False}) if self._finishing else reply


def _require(terminal: TmuxSession, script: str, *, as_root: bool = False) -> str:
    result = terminal.container.exec_run(["bash", "-c", script], user="root" if as_root else terminal._user)
    output: str = result.output.decode(errors="replace")
    if result.exit_code:
        raise RuntimeError(f"The agent's folder did not reach the sandbox: {output}")
    return output


@cache
def __getattr__(import_path: str) -> type[BaseAgent]:
    """The agent of this import path, with `WithFolder` among its bases."""
    if ":" not in import_path:
        raise AttributeError(import_path)
    stock = AgentFactory.get_agent_from_import_path(import_path)
    terminus = next((it for it in (Terminus, Terminus2) if issubclass(stock, it)), None)
    added = _WithFolderOnTerminus1 if terminus is Terminus else WithFolder

    def construct(self: Any, *, agent_folder: str, **options: Any) -> None:
        self._parts = parts.Parts(read_agent(agent_folder))
        if parts.OPTION in options_of(stock):  # What it writes there must not reach another trial.
            self._own_folder = tempfile.TemporaryDirectory()
            options[parts.OPTION] = shutil.copytree(agent_folder, self._own_folder.name, dirs_exist_ok=True)
        stock.__init__(self, **options)
        if terminus:
            self._prompt_template = terminus_template(self._parts.standing, self._prompt_template)

    # A packaged agent starts its clock before it calls Terminus, so the addition goes between the two.
    packaged = terminus and issubclass(stock, PromptedAgent)
    bases = (stock, type(added.__name__, (added, terminus), {})) if terminus and packaged else (added, stock)
    return type(stock.__name__, bases, {"stock": stock, "__init__": construct, "__module__": __name__})
