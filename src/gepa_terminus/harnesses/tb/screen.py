"""What the terminal shows of an installed agent. `tb` takes any exit of its program for finishing."""

import re
from pathlib import Path

from gepa_terminus.causes import Cause
from gepa_terminus.harnesses.files import read_text
from gepa_terminus.harnesses.last_words import Ending, final_error_in, provider_fault_in, unending_retries_in

_FULL_ROW = re.compile(r"^(.{160})\n(?!\{\"type\"|\S+@\S+:)", re.M)
"""A row that the terminal broke, unless an event or the shell's prompt comes next."""
_INSTALLED = re.compile(r"/installed-agent/|^INSTALL_(SUCCESS|FAIL)", re.M)
_SETUP = re.compile(r"source /installed-agent/.*")
_ENTER = "; tmux wait -S done"
"""What `tb` puts after each command that it waits for."""
_PROMPT = re.compile(r"^(\(\S+\) )?\S+@\S+:\S*[#$]", re.M)
_NOT_RUNNABLE = re.compile(
    r"-?(?:ba)?sh: (\S+): (?:command not found|No such file|Permission denied|cannot execute).*"
)
_NOT_LOADABLE = re.compile(
    r"(/usr/bin/)?env: \S+: No such file.*|\S+: error while loading shared libraries.*"
    r"|\S+: \S+: version .GLIBC.*|\S*python[\d.]*: No module named.*"
    r"|Traceback \(most recent call last\):\n(  .*\n)+(ModuleNotFound|Import)Error: .*"
    r"|node:internal/modules/.*\n(.*\n){0,4}Error.*: Cannot find (module|package) (?s:.*)"
)
_BAD_ARGUMENTS = re.compile(
    r"(usage: .*\n(.*\n){0,30})?(\S+: )?error: (unknown|unrecognized|unexpected|no such) (option|argument).*",
    re.I,
)
_TRACEBACK = "Traceback (most recent call last)"


def fault_on_screen(trial_folder: Path, *, timed_out: bool, counted_tokens: bool) -> Ending | None:
    """The fault that kept the agent from starting, or that its provider ended it with."""
    screen = _FULL_ROW.sub(r"\1", read_text(trial_folder, "panes/post-agent.txt"))
    if fault := provider_fault_in(screen):
        return fault
    if counted_tokens or not _INSTALLED.search(screen):
        return None  # Any other agent types into this terminal, so none of it is its program's word.
    rest = _SETUP.sub("", screen).partition(_ENTER)[2]
    if timed_out:
        # Nothing here tells a command's output from the agent's, so only a run of retries at the end counts.
        return unending_retries_in(rest)
    outputs = [_PROMPT.split(part)[0].strip() for part in rest.split(_ENTER)]
    output = "\n".join(filter(None, outputs))
    crashed = _TRACEBACK in output and final_error_in(output, lines=1)
    return crashed or _failure_to_start(output, screen)


def _failure_to_start(output: str, screen: str) -> Ending | None:
    """The error must be all that was printed, since an agent that did run may quote any."""
    if len(output) > 5000:
        return None
    missing = [_NOT_RUNNABLE.fullmatch(line) for line in output.splitlines()]
    if missing and all(match and _was_run(match[1], screen) for match in missing):
        return Cause.SANDBOX, f"the agent was not installed: {output}"
    if _NOT_LOADABLE.fullmatch(output):
        return Cause.SANDBOX, f"the agent was not installed: {output[-300:]}"
    if _BAD_ARGUMENTS.match(output):  # The prompt is one of the arguments, so this may be its doing.
        return Cause.AGENT_CRASH, output[-300:]
    return None


def _was_run(program: str, screen: str) -> bool:
    name = re.escape(program.rpartition("/")[2])
    return bool(re.search(rf"([#$|]|&&) (\w+=\S* )*(\S*/)?{name} ", screen))
