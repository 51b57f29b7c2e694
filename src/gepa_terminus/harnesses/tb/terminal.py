"""An agent's view of a real `tb` terminal."""

import time

from docker.models.containers import ExecResult
from terminal_bench.terminal.tmux_session import TmuxSession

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
