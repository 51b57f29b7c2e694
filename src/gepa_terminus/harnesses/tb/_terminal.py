"""An agent's view of a real `tb` terminal, which keeps it to its time limit."""

import time
from pathlib import Path
from typing import Any

from docker.models.containers import ExecResult
from terminal_bench.handlers.trial_handler import Task
from terminal_bench.registry.client import RegistryClient
from terminal_bench.terminal.tmux_session import TmuxSession

from gepa_terminus._util.files import read_json
from gepa_terminus.harnesses._agent_run import AgentRun

_CHANNEL = "turn"
_SHELL_START_SECONDS = 10


class AgentTerminal(TmuxSession):
    """The same tmux session, but blocking commands signal their end on a channel of their own.

    `tb` waits for the tests on the agent's channel. A command left running would signal it, and `tb` would
    read the tests' screen before they had finished.
    """

    _TMUX_COMPLETION_COMMAND = f"; tmux wait -S {_CHANNEL}"

    def __init__(self, session: TmuxSession) -> None:
        self.__dict__ = dict(vars(session))

    def _exec_run(self, cmd: list[str]) -> ExecResult:
        return super()._exec_run([*cmd[:-1], _CHANNEL] if cmd[-3:] == ["tmux", "wait", "done"] else cmd)

    def look_as_if_recorded(self) -> None:
        """Recording leaves the agent at a ready prompt in an inner shell, so that one `exit` is harmless."""
        if self._recording_path:
            return
        self.send_keys(["$SHELL", "Enter", "clear", "Enter"])
        deadline = time.monotonic() + _SHELL_START_SECONDS
        while time.monotonic() < deadline:
            screen = self.capture_pane().strip()
            if screen and "$SHELL" not in screen and "clear" not in screen:
                return
            time.sleep(0.02)


class Stopped(Exception):
    """The agent's run is over. Its record says why."""


def time_limit_of(trial_folder: Path) -> float | None:
    """`tb` does not tell an agent its limit, but the run's lock file leads to it. None outside a run."""
    lock = read_json(trial_folder.parent.parent, "tb.lock")
    if not lock:
        return None
    dataset, config = lock["dataset"], lock["run_config"]
    tasks = dataset["local_path"] or RegistryClient.CACHE_DIR / dataset["name"] / dataset["version"]
    limit = Task.from_yaml(Path(tasks, trial_folder.parent.name, "task.yaml")).max_agent_timeout_sec
    return config["global_agent_timeout_sec"] or limit * config["global_timeout_multiplier"]


class TimedSession:
    """A terminal that takes no keys after the time limit, and waits no longer than it."""

    def __init__(self, session: TmuxSession, agent_run: AgentRun) -> None:
        self.untimed = session
        self._agent_run = agent_run

    @property
    def seconds_left(self) -> float:
        return self._agent_run.clock.remaining

    def __getattr__(self, name: str) -> Any:
        return getattr(self.untimed, name)

    __class__ = property(lambda self: type(self.untimed))
    """So that it passes `isinstance(session, TmuxSession)`."""

    send_command = TmuxSession.send_command

    def send_keys(
        self,
        keys: str | list[str],
        block: bool = False,
        min_timeout_sec: float = 0,
        max_timeout_sec: float = 180,
    ) -> None:
        self._agent_run.admit()
        self._agent_run.note_action("".join(keys))
        remaining = min(max(self._agent_run.clock.remaining, 0.001), 86400)
        longest = min(max_timeout_sec, remaining) or remaining  # 0 s means "forever" to timeout(1).
        try:
            self.untimed.send_keys(keys, block, min(min_timeout_sec, remaining), longest)
        finally:
            self._agent_run.check()
