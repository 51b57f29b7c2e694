"""What every subcommand shares: its output, its signals, and how an error becomes a message and a status."""

import io
import json
import logging
import os
import re
import shlex
import signal
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from enum import IntEnum
from pathlib import Path
from typing import Any

import typer
from rich.console import Console
from rich.text import Text

import gepa_terminus as gt
from gepa_terminus._util.text import one_line, plain
from gepa_terminus.errors import BudgetError, HarnessError, ReflectionError, StudyError

DEBUG_VARIABLE = "GEPA_TERMINUS_TRACEBACK"


class Status(IntEnum):
    BUG = 1
    BAD_INPUT = 2
    HARNESS = 3
    STUDY = 4
    BUDGET = 5
    REFLECTION = 6
    NO_GAIN = 7


_STATUSES = {
    StudyError: Status.STUDY,
    HarnessError: Status.HARNESS,
    BudgetError: Status.BUDGET,
    ReflectionError: Status.REFLECTION,
    ValueError: Status.BAD_INPUT,
    OSError: Status.BAD_INPUT,
}
# The library's messages name its arguments, and here the cure is a flag.
_FLAGS = {
    r'TerminusAdapter\(prices=\{"(.*?)": Price\(.*?\)\}\)': r"--price \1=IN,OUT",
    r"(?<![\w/.-])study_dir\b": "--study",
    r"(?<![\w/.-])max_cost\b": "--max-cost",
    r"(?<![\w/.-])max_metric_calls\b": "--max-trials",
    r"(?<![\w/.-])n_attempts(?= is| must)": "--attempts",
    r"(?<![\w/.-])agent_kwargs\b": "--agent-kwarg",
    r"(TerminusAdapter\((\.\.\., )?)?agent_unchanged=True(?(1)\))": "--agent-unchanged",
    r"Choose fewer tasks\.(?= A few)": "Choose fewer with --task, --task-file or --exclude.",
    r"(?<![\w/.-])reward_key\b": "--reward-key",
}


class _Signalled(KeyboardInterrupt):
    """Unwinds a run just as Ctrl-C does."""


class _OneLine(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return one_line(super().format(record))


class Session:
    """Results go to standard output, and everything else to standard error."""

    def __init__(self, *, as_json: bool, quiet: bool) -> None:
        self.as_json, self.quiet = as_json, quiet
        self.console = Console(file=sys.stdout, highlight=False)
        self.resume_hint = ""
        """Set once there is something to resume."""

    def note(self, text: str) -> None:
        if not self.quiet:
            _tell(text)

    def warn(self, text: str) -> None:
        _tell(f"Warning: {text}", "yellow")

    @contextmanager
    def relaying_warnings(self) -> Iterator[None]:
        """Print the library's warnings as the command's own, where no display is there to take them."""
        handler = logging.StreamHandler(sys.stderr)
        handler.setFormatter(_OneLine("Warning: %(message)s"))
        logging.getLogger("gepa_terminus").addHandler(handler)
        try:
            yield
        finally:
            logging.getLogger("gepa_terminus").removeHandler(handler)

    def say(self, text: str = "", style: str = "", *, prose: bool = False) -> None:
        """Only prose is wrapped, so that paths and commands can be copied."""
        if not self.as_json:
            self.console.print(Text(text, style), soft_wrap=not (prose and self.console.is_terminal))

    def emit(self, result: Mapping[str, Any]) -> None:
        if self.as_json:
            print(json.dumps(result, indent=2, default=str), file=self.console.file, flush=True)

    def will_resume(self, study: Path, how: str = "Run the same command to carry on.") -> None:
        self.resume_hint = f"Every finished trial is kept in {shown(study)}. {how}"

    def fail(self, message: str, status: int) -> typer.Exit:
        for pattern, flag in _FLAGS.items():
            message = re.sub(pattern, flag, message)
        if self.resume_hint and status not in (Status.STUDY, Status.BUDGET):
            message = f"{message.rstrip('.')}. {self.resume_hint}"
        with suppress(OSError):  # The terminal may be what has gone.
            _tell(message, "red" if status < 128 else "")
            self.emit({"error": one_line(message), "exit_code": status})
        return typer.Exit(status)


@contextmanager
def session(*, as_json: bool, quiet: bool = False) -> Iterator[Session]:
    if isinstance(sys.stdout, io.TextIOWrapper):  # An accent in a path must not cost a night's result.
        sys.stdout.reconfigure(errors="backslashreplace")
    this = Session(as_json=as_json, quiet=quiet)
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(sys.stderr))  # litellm, for one, prints advice.
        if logging.lastResort:  # It prints the warnings that no display takes, which quote a terminal.
            logging.lastResort.setFormatter(_OneLine())
            stack.callback(logging.lastResort.setFormatter, None)
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is signal.SIG_DFL:  # nohup must go on ignoring a hang-up.
                stack.callback(signal.signal, number, signal.signal(number, _raise_signalled))
        try:
            yield this
        except KeyboardInterrupt as interrupt:
            number = interrupt.args[0] if isinstance(interrupt, _Signalled) else signal.SIGINT
            raise this.fail("Stopped.", 128 + number) from None
        except BrokenPipeError, typer.Exit:
            raise
        except Exception as error:
            status = next(
                (status for kind, status in _STATUSES.items() if isinstance(error, kind)), Status.BUG
            )
            if status is Status.BUG or os.environ.get(DEBUG_VARIABLE):
                print(plain(traceback.format_exc()), file=sys.stderr)  # People paste it into bug reports.
            raise this.fail(f"Error: {_describe(error)}", status) from None


def _tell(text: str, style: str = "") -> None:
    """Wrapped for a person, and on one line for a log."""
    Console(stderr=True).print(Text(one_line(text), style), soft_wrap=not sys.stderr.isatty())


def _raise_signalled(number: int, _frame: object) -> None:
    raise _Signalled(number)


def _describe(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"Cannot use {error.filename}: {error.strerror}. Check the path and its permissions."
    return str(error)


def shown(path: Path) -> str:
    """Short, and ready to be pasted into a shell."""
    path = path.absolute()
    return shlex.quote(str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path))


_STYLES = {"improved": "bold green", "worse": "bold red", "inconclusive": "bold yellow"}


def check_sample(out: Session, plan: gt.Plan, *, require_gain: bool) -> None:
    """Before anything is spent on a verdict that is certain to be inconclusive."""
    n_tasks, fewest = plan.n_test, gt.Comparison.FEWEST_TASKS
    too_few = f"It takes at least {fewest} unseen tasks to show a gain, and this test has {n_tasks}."
    if require_gain and n_tasks < fewest:
        raise ValueError(f"{too_few} Give it more, or leave out --require-gain.")
    if 0 < n_tasks < fewest:
        out.warn(too_few)


def say_verdict(out: Session, summary: str, comparison: gt.Comparison | None) -> None:
    first, *rest = plain(summary).splitlines()
    out.say(first, _STYLES[comparison.verdict] if comparison else "bold", prose=True)
    for line in rest:
        out.say(line, prose=True)


def exit_unless_improved(comparison: gt.Comparison | None) -> None:
    if comparison is None or comparison.verdict != "improved":
        raise typer.Exit(Status.NO_GAIN)
