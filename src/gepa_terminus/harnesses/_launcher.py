"""Runs commands in child processes that are forked from one which has done the slow imports already.

A supervisor outlives each command. When the command ends or is stopped, or this process dies in any way, it
ends the command's process group and cleans up. See `_launcher_server.py`.
"""

import os
import pkgutil
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_json

from gepa_terminus._util.files import read_json, read_text
from gepa_terminus._util.provider_errors import describe
from gepa_terminus._util.redaction import redact, remember_env_files
from gepa_terminus.errors import HarnessError

CHILD_MARKER = "GEPA_TERMINUS_CHILD"
_LOST = -1

_LEAST_PATIENCE = 600


class Call(BaseModel):
    """A function, as `module:name`, and its arguments."""

    function: str
    args: list[str]


class Command(BaseModel):
    call: Call
    cwd: Path
    log: Path
    clean_up: Call | None = None
    grace_seconds: float = 0
    """How long a stopped command has, after SIGTERM, to end by itself."""
    import_path: list[str] = []
    environment: dict[str, str | None] = {}
    """What has changed here since the server started. None removes a variable."""


class Child:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._status: int | None = None

    def wait(self, timeout: float | None = None) -> int | None:
        """The exit status, or None while the command or its clean-up is still going."""
        if self._status is None and self._connection.poll(timeout):
            self._status = _LOST
            with self._connection, suppress(EOFError, OSError):
                self._status = int(self._connection.recv_bytes())
        return self._status

    def interrupt(self) -> None:
        """Begin to end the command."""
        with suppress(OSError):
            self._connection.send_bytes(b"stop")

    def stop(self) -> int | None:
        """End the command, and return once it has been cleaned up after."""
        self.interrupt()
        return self.wait()


class Launcher:
    """One server process, started on first use. It exits when this process does."""

    def __init__(self, preload: str) -> None:
        self._preload = preload
        self._lock = threading.Lock()
        self._server: subprocess.Popen[bytes] | None = None

    def warm_up(self) -> None:
        """Begin the imports, without waiting for them."""
        if os.environ.get(CHILD_MARKER):
            raise HarnessError(
                "Importing the agent's module starts trials of its own. "
                'Put that script\'s work under `if __name__ == "__main__":`.'
            )
        with self._lock:
            if self._server is None or self._server.poll() is not None:
                self._start_server()

    def _start_server(self) -> None:
        self._requests, theirs = socket.socketpair()
        self._environment = dict(os.environ)
        with theirs:
            # -P keeps the working folder from shadowing libraries; a session of its own keeps Ctrl-C ours.
            self._server = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__name__}_server", self._preload],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env=self._environment | {CHILD_MARKER: "1"},
                start_new_session=True,
            )

    def start(self, command: Command) -> Child:
        self.warm_up()
        remember_env_files()  # This process stores what the command prints.
        ours, theirs = socket.socketpair()
        with self._lock, theirs:
            socket.send_fds(self._requests, [b"."], [theirs.fileno()])
            then, now = self._environment, dict(os.environ)
        changes = {name: now.get(name) for name in then | now if now.get(name) != then.get(name)}
        search = [str(command.cwd), *filter(None, map(str, sys.path))]
        connection = Connection(ours.detach())
        request = command.model_copy(update={"environment": changes, "import_path": search})
        connection.send_bytes(request.model_dump_json().encode())
        return Child(connection)

    def query(
        self, function: str, args: list[str], cwd: Path, stall_seconds: float, trouble: str
    ) -> dict[str, Any]:
        """Call a function of the preloaded module in a child, and give the JSON object that it returns.

        If it raises, its error goes into `trouble` in place of `{}`.
        """
        with tempfile.TemporaryDirectory(prefix="gepa-terminus-") as name:
            scratch = Path(name)
            call = Call(function=f"{__name__}:_answer", args=[name, f"{self._preload}:{function}", *args])
            child = self.start(Command(call=call, cwd=cwd, log=scratch / "log"))
            try:
                child.wait(min(stall_seconds + _LEAST_PATIENCE, 86_400))  # A wait cannot be infinite.
            finally:
                child.stop()
            if (answer := read_json(scratch, "answer")) and "error" not in answer:
                return answer
            last_line = read_text(scratch, "log").strip().rpartition("\n")[2]
            error = answer.get("error") or last_line or "the harness did not start"
            raise HarnessError(trouble.replace("{}", redact(error).rstrip(".")))


def _answer(scratch: str, function: str, *args: str) -> None:
    """The child's side of `Launcher.query`."""
    try:
        answer = pkgutil.resolve_name(function)(*args)
    except (Exception, SystemExit) as error:  # Harbor's preflight checks exit.
        answer = {"error": str(error) if isinstance(error, SystemExit | ValueError) else describe(error)}
    Path(scratch, "answer").write_bytes(to_json(answer))
