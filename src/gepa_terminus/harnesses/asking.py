"""Asks a child process what only a process that has imported the harness can tell."""

import tempfile
from pathlib import Path
from typing import Any

from gepa_terminus.errors import HarnessError
from gepa_terminus.harnesses.files import read_json, read_text
from gepa_terminus.harnesses.launcher import Call, Command, Launcher
from gepa_terminus.redaction import redact

_LEAST_PATIENCE = 600


def ask_child(
    launcher: Launcher, function: str, args: list[str], cwd: Path, stall_seconds: float, trouble: str
) -> dict[str, Any]:
    """Call `module:name` with a file's path and `args`, and return the JSON object that it writes there.

    If it raises, or writes an `error`, that goes into `trouble` in place of `{}`.
    """
    with tempfile.TemporaryDirectory(prefix="gepa-terminus-") as name:
        scratch = Path(name)
        call = Call(function=function, args=[str(scratch / "answer"), *args])
        child = launcher.start(Command(call=call, cwd=cwd, log=scratch / "log"))
        try:
            child.wait(min(stall_seconds + _LEAST_PATIENCE, 86_400))  # A wait cannot be infinite.
        finally:
            child.stop()
        answer = read_json(scratch, "answer")
        if answer and "error" not in answer:
            return answer
        last_line = read_text(scratch, "log").strip().rpartition("\n")[2]
        error = answer.get("error") or last_line or "the harness did not start"
        raise HarnessError(trouble.replace("{}", redact(error).rstrip(".")))
