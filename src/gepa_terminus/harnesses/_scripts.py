"""Checks of a candidate's scripts that need no model: their syntax, and one try in a sandbox."""

import os
import re
import shlex
import subprocess
import tempfile
import threading
import warnings
from collections.abc import Collection
from pathlib import Path

from gepa_terminus._folder import FILE, START, TOOLS, is_code, path_of
from gepa_terminus._util.files import read_text
from gepa_terminus.harnesses import Harness, Run
from gepa_terminus.harnesses._parts import HOME, START_OUTPUT_FILE
from gepa_terminus.task import Candidate

_TOOL_SECONDS = 10
_START_SECONDS = 40
_TRIED_START = f"{TOOLS}tried/start.sh"
# A tool may well refuse `--help`. It is broken if it could not start, hung, or says one of these.
_BROKEN = "command not found|syntax error|SyntaxError|ImportError|ModuleNotFoundError|NameError"
_TRY = """\
try() {{
    timeout -k 1 $2 bash -c '"$@"; exit' - "${{@:4}}" </dev/null >/tmp/.tried 2>&1; status=$?
    [ $status = 0 ] && return
    [ $3 = strict ] || [[ $status = 12[467] ]] || grep -Eq '{broken}' /tmp/.tried || return 0
    [ $status = 124 ] && echo "$1 was still running after $2 s:" || echo "$1 ended with status $status:"
    tail -c 800 /tmp/.tried
}}
"""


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


def try_scripts(idle: Harness, candidate: Candidate, components: Collection[str], task_id: str) -> str:
    """Run start.sh, and each tool with `--help`, in one task's sandbox. Says what failed, or nothing.

    `idle` is a harness whose agent does nothing. A sandbox that does not start says nothing of the scripts.
    """
    lines = [_TRY.format(broken=_BROKEN)]
    if START in components:
        lines.append(f"try start.sh {_START_SECONDS} strict {HOME}/bin/tried/*")
    tools = (shlex.quote(path_of(name)) for name in components if name != START)
    lines += [f"try {tool} {_TOOL_SECONDS} lenient {HOME}/{tool} --help" for tool in tools]
    files = {name: text for name, text in candidate.items() if name.startswith(TOOLS)}
    files |= {_TRIED_START: candidate.get(START, ""), f"{FILE}start.sh": "\n".join([*lines, "exit 0\n"])}
    idle.check(files, [task_id])
    with tempfile.TemporaryDirectory(prefix="gepa-terminus-", ignore_cleanup_errors=True) as scratch:
        run = Run(files, "none", (task_id,), 1, Path(scratch, "try"), Path(scratch, "prompt.txt"))
        threading.Thread(target=_cancel_once_tried, args=(run,), daemon=True).start()
        try:
            list(idle.run(run))
        finally:
            run.cancelled.set()
        return (
            "".join(read_text(it.parent, it.name) for it in _outputs(run)).replace("bin/tried/", "").strip()
        )


def _outputs(run: Run) -> list[Path]:
    return [*run.folder.glob(f"*/{START_OUTPUT_FILE}"), *run.folder.glob(f"*/*.*/{START_OUTPUT_FILE}")]


def _cancel_once_tried(run: Run) -> None:
    """The task's tests could take minutes, and would tell nothing."""
    while not run.cancelled.wait(0.1):
        if _outputs(run):
            run.cancelled.set()
