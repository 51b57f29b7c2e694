"""The two agents that check a `tb` task. Neither calls a model."""

import time
from pathlib import Path
from typing import Any

from terminal_bench.agents.base_agent import AgentResult, BaseAgent
from terminal_bench.handlers.trial_handler import TaskPaths
from terminal_bench.terminal.models import TerminalCommand
from terminal_bench.terminal.tmux_session import TmuxSession

from gepa_terminus._util.provider_errors import describe
from gepa_terminus.causes import Cause
from gepa_terminus.harnesses._agent_run import AgentRecord
from gepa_terminus.harnesses.tb._terminal import Stopped, time_limit_of

_PAUSE_SECONDS = 3
"""What `tb` sleeps as it starts each of its two recordings. Solutions were written against that."""


class Nop(BaseAgent):
    """Does nothing. It takes a prompt file only so that runs need not take turns at the shared one."""

    def __init__(self, dataset: str, instruction_prompt_path: str = "", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._dataset = Path(dataset)

    @staticmethod
    def name() -> str:
        return "nop"

    def perform_task(self, instruction: str, session: TmuxSession, logging_dir: Path) -> AgentResult:
        trial_folder = logging_dir.parent
        record = AgentRecord(opening="No model was called.")
        try:
            self._work(session, trial_folder)
        except (Stopped, TimeoutError) as error:
            record.stopped_by, record.error = Cause.TIMEOUT, str(error)
        except Exception as error:
            record.stopped_by, record.error = Cause.AGENT_GAVE_ERROR, describe(error)
        record.save(trial_folder)
        return AgentResult()

    def _work(self, session: TmuxSession, trial_folder: Path) -> None:
        pass


class Oracle(Nop):
    """Runs the task's solution.sh, or types its solution.yaml.

    It reads them from the user's dataset. `tb`'s own oracle would need them in the staged task.
    """

    @staticmethod
    def name() -> str:
        return "oracle"

    def _work(self, session: TmuxSession, trial_folder: Path) -> None:
        solution = TaskPaths(self._dataset / trial_folder.parent.name).solution_path
        if solution.suffix == ".yaml":
            commands = TerminalCommand.from_yaml_list(solution)
        else:
            session.copy_to_container(solution.resolve(), "/oracle", solution.name)
            script = f"bash /oracle/{solution.name}"
            commands = [TerminalCommand(command=script, block=True, max_timeout_sec=float("inf"))]
        pause = min(_PAUSE_SECONDS, (time_limit_of(trial_folder) or 0) / 10)  # It is on the clock.
        time.sleep(pause)  # For the task's services to start.
        for command in commands:
            session.send_command(command)
        time.sleep(pause)  # For what the solution did not wait for.
