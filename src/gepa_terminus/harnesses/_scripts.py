"""Checks of a candidate's scripts that need no model: their syntax, and one try in a sandbox."""

import logging
import os
import re
import shlex
import subprocess
import tempfile
import threading
import warnings
from collections.abc import Collection
from pathlib import Path

from gepa_terminus._folder import FILE, START, TOOLS, changed, is_code, path_of
from gepa_terminus._util.files import read_text
from gepa_terminus.errors import HarnessError
from gepa_terminus.harnesses import Harness, Run, TriesScripts
from gepa_terminus.harnesses._parts import HOME, START_OUTPUT_FILE
from gepa_terminus.task import Candidate

logger = logging.getLogger(__name__)

_TOOL_SECONDS = 10
# A tool may well refuse `--help`. It is broken if it could not start, hung, or says one of these.
_BROKEN = "command not found|syntax error|SyntaxError|ImportError|ModuleNotFoundError|NameError"
_TRY = f"""\
try() {{
    timeout -k 1 {_TOOL_SECONDS} bash -c '"$0" --help; exit' "{HOME}/$1" </dev/null >/tmp/.tried 2>&1
    status=$?
    [ $status = 0 ] && return
    [[ $status = 12[467] ]] || grep -Eq '{_BROKEN}' /tmp/.tried || return 0
    [ $status = 124 ] && echo "$1 --help was still running:" || echo "$1 --help ended with status $status:"
    tail -c 800 /tmp/.tried
}}
"""
_FAILED_START = re.compile(r"\[It (ended with status \d+|ran out of time)\.\]\Z")


def syntax_error(component: str, text: str) -> str:
    """What is wrong with a bash or Python script, which is parsed and never run. Empty for any other text."""
    path = path_of(component)
    first_line = text.partition("\n")[0] if text.startswith("#!") else ""
    if "python" in first_line or (not first_line and path.endswith(".py") and not is_code(component)):
        try:
            with warnings.catch_warnings(action="ignore"):
                compile(text, path, "exec", dont_inherit=True)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            return f"{path} has a syntax error: {error}"
    elif re.search(r"\b(ba)?sh\b", first_line) or (
        not first_line and (is_code(component) or path.endswith(".sh"))
    ):
        command = ["bash", "--norc", "-O", "extglob", "-n"]
        parsed = subprocess.run(
            command,
            input=text.encode(errors="replace"),
            capture_output=True,
            env={"PATH": os.environ.get("PATH", os.defpath)},
        )
        if parsed.returncode:
            said = parsed.stderr.decode(errors="replace").replace("bash: ", "").strip()[:300]
            return f"{path} has a syntax error{'' if first_line else ', as a bash script'}: {said}"
    return ""


def require_syntax(candidate: Candidate) -> None:
    for component in filter(is_runnable, candidate):
        if error := syntax_error(component, candidate[component]):
            raise ValueError(f"{error}. Correct it.")


def is_runnable(component: str) -> bool:
    """Whether it is start.sh or a tool. A folder below bin/ holds only what they use."""
    return is_code(component) and component.count("/") <= 1


def failure_of_scripts(harness: Harness, parent: Candidate, candidate: Candidate, task_id: str) -> str:
    """What fails in a sandbox, of the scripts that a candidate has changed. Empty if they cannot be tried."""
    scripts = [name for name in changed(parent, candidate) if is_runnable(name) and name in candidate]
    try:
        return (
            harness.try_scripts(candidate, scripts, task_id)
            if scripts and isinstance(harness, TriesScripts)
            else ""
        )
    except HarnessError as error:  # If it would hit the trials too, the first of those says so.
        logger.warning("A script could not be tried. %s", error)
        return ""


def try_scripts(idle: Harness, candidate: Candidate, components: Collection[str], task_id: str) -> str:
    """Run start.sh, and each tool with `--help`, in one task's sandbox. Says what failed, or nothing.

    `idle` is a harness whose agent does nothing. A sandbox that does not start says nothing of the scripts.
    """
    files = {name: text for name, text in candidate.items() if name.startswith((TOOLS, f"{FILE}skills/"))}
    if START in components:
        output = _output_of_start(idle, files | {START: candidate[START]}, task_id)
        if failed := _FAILED_START.search(output):
            return f"start.sh {failed[1]}:\n{output[: failed.start()][-800:].strip()}"
    tries = [f"try {shlex.quote(path_of(name))}" for name in components if name != START]
    return (
        _output_of_start(idle, files | {START: "\n".join([_TRY, *tries, "true"])}, task_id) if tries else ""
    )


def _output_of_start(idle: Harness, candidate: Candidate, task_id: str) -> str:
    with tempfile.TemporaryDirectory(prefix="gepa-terminus-", ignore_cleanup_errors=True) as scratch:
        run = Run(candidate, "none", (task_id,), 1, Path(scratch, "try"), Path(scratch, "prompt.txt"))
        threading.Thread(target=_cancel_once_tried, args=(run,), daemon=True).start()
        try:
            list(idle.run(run))
        finally:
            run.cancelled.set()
        return "".join(read_text(file.parent, file.name) for file in _outputs(run)).strip()


def _outputs(run: Run) -> list[Path]:
    return [*run.folder.glob(f"*/{START_OUTPUT_FILE}"), *run.folder.glob(f"*/*.*/{START_OUTPUT_FILE}")]


def _cancel_once_tried(run: Run) -> None:
    """The task's tests could take minutes, and would tell nothing."""
    while not run.cancelled.wait(0.1):
        if _outputs(run):
            run.cancelled.set()
