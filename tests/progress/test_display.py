import io
import logging
import sys
import threading
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from rich.console import Console

from gepa_terminus import compare, optimize
from gepa_terminus._util.text import one_line
from gepa_terminus.harnesses import Activity
from gepa_terminus.progress import _display as displaying
from gepa_terminus.progress import _display as screens
from gepa_terminus.progress._display import display
from gepa_terminus.progress._panel import Running, Snapshot, panel, status_lines
from tests.support.fake_harness import fake_adapter, made_up, task_names
from tests.support.scripted import PLANTED_KEY, tasks

NAMES = task_names(12)
SETS = tasks(*NAMES[:4]), tasks(*NAMES[4:7]), tasks(*NAMES[7:])
HOSTILE = "\x1b]0;title\x07\x1b[2J\x9b1A\u202e[bold red]a[/oops] :smile:"

pytestmark = pytest.mark.usefixtures("workspace")


class Tty(io.StringIO):
    def isatty(self):
        return True


def log_only_to(monkeypatch, *handlers):
    logger = logging.getLogger("gepa_terminus")
    monkeypatch.setattr(logger, "propagate", False)
    monkeypatch.setattr(logger, "handlers", list(handlers))
    return logger


def as_terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", Tty())
    return sys.stderr


def drawn(now, width=100, height=30):
    console = Console(file=io.StringIO(), width=width)
    console.print(panel(now, width, height))
    return console.file.getvalue()


def typing(command, count=1):
    return Snapshot("Title", running=[Running("job", "seed", 61, Activity("working", 7, command))] * count)


def search(adapter, **options):
    return optimize("old", *SETS, adapter=adapter, reflection_lm=lambda _: "```\nnew\n```", **options)


def likes_new(prompt, task):
    return "passed" if prompt == "new" else "wrong_answer"


def test_a_command_stays_text_and_holds_no_key(monkeypatch):
    monkeypatch.setenv("MY_API_KEY", PLANTED_KEY)
    now = typing(f"{HOSTILE} {PLANTED_KEY[:9]}\x1b[31m{PLANTED_KEY[9:]}\n")
    for shown in (drawn(now, 200), "\n".join(status_lines(now))):
        assert "␛]0;title␇\ufffd1A\ufffd[bold red]a[/oops] :smile: [redacted]" in shown


@given(st.text(st.characters()))
def test_any_text_becomes_one_line_without_controls(text):
    assert not {"Cc", "Cs", "Zl", "Zp"} & set(map(unicodedata.category, one_line(text)))


@pytest.mark.parametrize(("width", "height"), [(40, 12), (80, 24), (200, 50)])
def test_the_panel_fits_the_screen(width, height):
    lines = drawn(typing("長い " * 200, count=64), width, height).splitlines()
    assert len(lines) < height and {cell_len(line) for line in lines} == {width}
    assert " more" in lines[-2]


def test_optimize_prints_its_plan_before_any_trial_and_then_plain_lines(capsys):
    printed = []
    adapter = fake_adapter(
        lambda *args: printed.append(capsys.readouterr()) or likes_new(*args), n_concurrent=1
    )
    result = search(adapter, max_cost=20)
    printed.append(capsys.readouterr())
    log = "".join(part.err for part in printed)
    assert "The limit is $20.00" in printed[0].err
    assert not any(part.out for part in printed) and "\x1b" not in log
    assert log.count(" solved  ") + log.count(" failed  ") == result.n_trials
    assert "Candidate 1 is accepted" in log
    assert "Best: candidate 1, score 1.00 (seed 0.25) on 3 of 3 validation tasks" in log
    spent = result.usage.cost
    assert (
        f"{result.n_trials} ended, 0 left, 0 ungraded. Cost: ${spent:.2f} spent, ${20 - spent:.2f} left"
        in log
    )


def test_it_can_be_silenced(capsys):
    search(fake_adapter(likes_new), max_metric_calls=40, progress=False)
    compare(fake_adapter(likes_new), SETS[2], "old", "new", progress=False)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("activity", "words"), [(Activity("working", 3, "make\n"), "turn 3): $ make"), (None, "): running")]
)
def test_running_trials_are_shown_with_what_the_harness_knows(monkeypatch, activity, words):
    monkeypatch.setattr(displaying, "REFRESH_SECONDS", 0.01)
    seen, statuses = threading.Event(), []

    def show(self, now, *, last):
        statuses.append("\n".join(status_lines(now)))
        if len(now.running) == 2:
            seen.set()

    monkeypatch.setattr(screens.Log, "show", show)
    adapter = fake_adapter(lambda *args: seen.wait(30) and likes_new(*args), n_concurrent=2)
    if activity:
        adapter.harness.activity = lambda run, task_id: activity
    compare(adapter, SETS[2], "old", "new", n_attempts=1)
    first = next(status for status in statuses if status.count(words) == 2)
    assert "0 ended, 10 left" in first and "job-07 (baseline" in first and "job-07 (candidate" in first
    assert "baseline 0 of 5, candidate 5 of 5" in statuses[-1]


def test_an_unknown_cost_is_not_shown_as_nothing(capsys):
    compare(fake_adapter(lambda prompt, task: made_up(task, "passed", cost=None)), SETS[2], "old", "new")
    assert "Cost: unknown (no cost is known for 30 trials)" in capsys.readouterr().err


def test_a_cost_with_unknown_parts_gives_the_known_part(capsys):
    costs = iter([None, None])
    adapter = fake_adapter(lambda *args: made_up(args[1], likes_new(*args), cost=next(costs, 0.5)))
    known = (search(adapter, max_metric_calls=40).n_trials - 2) * 0.5
    assert f"Cost: at least ${known:.2f} (no cost is known for 2 trials)" in capsys.readouterr().err


def test_a_warning_is_shown_once_and_as_text(monkeypatch, capsys):
    log_only_to(monkeypatch)
    with display("", lambda: Snapshot("Title")):
        logging.getLogger("gepa_terminus.scheduler").warning("It said %s", HOSTILE)
    assert capsys.readouterr().err.count(one_line(HOSTILE)) == 1
    assert not logging.getLogger("gepa_terminus").handlers


def test_on_a_terminal_the_users_own_log_goes_above_the_panel(monkeypatch, capsys):
    terminal = as_terminal(monkeypatch)
    handler = logging.StreamHandler(terminal)
    logger = log_only_to(monkeypatch, handler)
    with display("The plan.", lambda: Snapshot("Title")):
        logger.warning("Mind this.")
        print("A result.")
    erase_line = "\x1b[2K"
    assert f"{erase_line}Mind this.\n" in terminal.getvalue()
    assert terminal.getvalue().endswith("\x1b[?25h") and handler.stream is terminal
    assert capsys.readouterr().out == "A result.\n"


def test_a_closed_pipe_does_not_end_the_run(monkeypatch):
    class Closed(io.StringIO):
        def write(self, text):
            raise BrokenPipeError

    adapter = fake_adapter(lambda *args: monkeypatch.setattr(sys, "stderr", Closed()) or likes_new(*args))
    assert compare(adapter, SETS[2], "old", "new").verdict == "improved"


def test_a_key_that_grep_has_coloured_is_still_a_key(monkeypatch):
    monkeypatch.setenv("MY_API_KEY", PLANTED_KEY)
    assert one_line(f"\x1b[01;31m\x1b[K{PLANTED_KEY[:3]}\x1b[m\x1b[K{PLANTED_KEY[3:]}") == "[redacted]"
