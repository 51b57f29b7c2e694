"""What a run's other files say and its results leave out: run.log, the agent's screen and the metadata."""

import re
from functools import cached_property
from pathlib import Path

from gepa_terminus._util.files import parse_object, read_json, read_text
from gepa_terminus.causes import Cause
from gepa_terminus.harnesses._agent_output import (
    TrialEnding,
    final_error_in,
    provider_fault_in,
    unending_retries_in,
)
from gepa_terminus.harnesses._native_logs import MAX_LOG_BYTES
from gepa_terminus.harnesses._origin import Origin
from gepa_terminus.harnesses._test_output import telling_line
from gepa_terminus.task import PROMPT

MODEL_ERROR = "Error in LLM interaction: "
_NEXT_ENTRY = r"(?=\nRunning docker compose command|\nHarness execution failed|\nSending keys|\Z)"

_FULL_ROW = re.compile(r"^(.{160})\n(?!\{\"type\"|\S+@\S+:)", re.M)
"""A row that the terminal broke, unless an event or the shell's prompt comes next."""
_COLUMNS = 160
_EVENT = re.compile(r'^\{"(?:type|role)".*(?:\n(?!\{"(?:type|role)"|\S+@\S+:\S*[#$]).*)*', re.M)
"""A JSON event, with all the rows up to the next one."""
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

FAILURE_MODES = {
    "agent_timeout": Cause.TIMEOUT,
    "fatal_llm_parse_error": Cause.INVALID_REPLIES,
    "context_length_exceeded": Cause.CONTEXT_OVERFLOW,
    "output_length_exceeded": Cause.OUTPUT_OVERFLOW,
    "agent_installation_failed": Cause.SANDBOX,
    "unknown_agent_error": Cause.AGENT_CRASH,
    "unknown": Cause.AGENT_CRASH,
}


class RunLog:
    def __init__(self, run_folder: Path) -> None:
        self._folder = run_folder

    @cached_property
    def _text(self) -> str:
        return read_text(self._folder, "run.log")

    def _last(self, pattern: str) -> str:
        return next(reversed(re.findall(pattern, self._text, re.M)), "")

    def harness_error(self, task_id: str, trial_name: str) -> str:
        project = re.escape(trial_name.replace(".", "-"))
        compose = self._last(rf"^Command: docker compose -p {project} .*\n((?s:.*?)){_NEXT_ENTRY}")
        compose = re.sub(r"^STD(OUT|ERR): ", "", compose, flags=re.M)
        return telling_line(compose) or self._last(
            rf"^Harness execution failed for .*\b{re.escape(task_id)}: (.*)"
        )

    def agent_error(self, task_id: str) -> str | None:
        """What the agent raised, which may be an empty text; None if nothing was logged."""
        found = re.findall(rf"^Error running agent for task {re.escape(task_id)}: ?(.*)", self._text, re.M)
        return found[-1] if found else None

    def missed_agent_limit(self, task_id: str) -> float | None:
        """The agent's time limit, if `tb` says that an attempt at the task ran into it."""
        return self._missed_limit("Agent", task_id)

    def missed_test_limit(self, task_id: str) -> float | None:
        """The same for the tests. The result hides their timeout where the agent, too, ended badly."""
        return self._missed_limit("Test command", task_id)

    def _missed_limit(self, who: str, task_id: str) -> float | None:
        limit = self._last(rf"^{who} timed out after (\d+(?:\.\d+)?)s for task {re.escape(task_id)}\.$")
        return float(limit) if limit else None

    @cached_property
    def provider_error(self) -> str:
        """The last failed model call. The log does not say whose it was."""
        return self._last(rf"{MODEL_ERROR}(litellm\..*)") or self._last(rf"{MODEL_ERROR}(RetryError.*)")

    @property
    def rules_out_provider_error(self) -> bool:
        return bool(self._text) and not self.provider_error


def agent_screen(trial_folder: Path) -> str:
    """What the agent's terminal showed, without the installation and with its broken rows joined again."""
    screen = read_text(trial_folder, "panes/post-agent.txt", MAX_LOG_BYTES)
    screen = _FULL_ROW.sub(r"\1", _EVENT.sub(_joined_event, screen))
    if _INSTALLED.search(screen):  # The first command after the set-up starts the agent, and quotes the task.
        screen = _SETUP.sub("", screen).partition(_ENTER)[2] or screen
    lines = screen.replace(_ENTER, "").strip().split("\n")
    return "\n".join(lines[:-1] if _PROMPT.fullmatch(lines[-1]) else lines)


def _joined_event(match: re.Match[str]) -> str:
    """tmux drops the spaces at a row's end, so a row of an event may look short."""
    rows = match[0].split("\n")
    last = max((i for i, row in enumerate(rows) if row.endswith("}")), default=0)
    event = "".join(row if not row.isascii() else row.ljust(_COLUMNS) for row in rows[:last]) + rows[last]
    return "\n".join([event, *rows[last + 1 :]]) if parse_object(event) else match[0]


def fault_on_screen(trial_folder: Path, *, timed_out: bool, counted_tokens: bool) -> TrialEnding | None:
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


def _failure_to_start(output: str, screen: str) -> TrialEnding | None:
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


def origin_of(folder: Path) -> Origin | None:
    for run in (folder.parent.parent, folder):  # A trial whose container never started has only its run's.
        if metadata := read_json(run, "run_metadata.json"):
            options = metadata.get("agent_kwargs")
            prompt = options.get(PROMPT) if isinstance(options, dict) else None
            return Origin.of(run, metadata.get("agent_name"), options, prompt)
    return None


def run_of(folder: Path) -> Path:
    """The run's folder, where no run_metadata.json marks it. A trial that is only listed has that path."""
    has_logs = any((folder / name).is_dir() for name in ("panes", "sessions", "agent-logs"))
    is_trial = has_logs or "is_resolved" in read_json(folder, "results.json")
    return folder.parent.parent if is_trial else folder
