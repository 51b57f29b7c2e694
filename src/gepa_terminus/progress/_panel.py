"""A run at one moment, and how it looks. A task's or an agent's words go in as `Text`, with no markup."""

import math
from dataclasses import dataclass, field

from rich import box
from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from gepa_terminus._util.text import duration, one_line
from gepa_terminus.causes import Cause
from gepa_terminus.harnesses import Activity
from gepa_terminus.trial import Totals, Trial
from gepa_terminus.usage import dollars

_COLOURS = {"solved": "green", "failed": "red", "ungraded": "yellow"}
_PHASES = {
    "starting": "starting the sandbox",
    "working": "the agent is at work",
    "testing": "running the tests",
    "stopping": "stopping",
}
_LINES_BESIDE_TRIALS = 10
_NARROW = 72


@dataclass(frozen=True)
class Running:
    task_id: str
    candidate: str
    seconds: float
    activity: Activity | None = None
    """None where the harness does not say."""


@dataclass(frozen=True)
class Ended:
    trial: Trial
    candidate: str


@dataclass(frozen=True)
class Snapshot:
    title: str
    standing: tuple[str, str] = ("", "")
    """A label, and how the candidates are doing."""
    totals: Totals = field(default_factory=Totals)
    trials_left: int | None = None
    """Running ones included. None while nothing says."""
    dollars: float | None = 0
    """What counts against `max_cost`, reflection included. None where too little is known."""
    max_cost: float | None = None
    seconds: float = 0
    seconds_left: float | None = None
    running: list[Running] = field(default_factory=list)
    idle: str = ""
    """What is going on if no trial is running."""
    news: list[Ended | str] = field(default_factory=list)
    """What has happened since the last snapshot."""


def panel(now: Snapshot, width: int, height: int) -> Panel:
    """Never taller than the screen, where redrawing would leave copies of it behind."""
    parts: list[RenderableType] = [_standing(now), _gauges(now, width)]
    if now.running:
        shown = now.running[: max(height - _LINES_BESIDE_TRIALS, 1)]
        parts += ["", _running(shown, width)]
        if hidden := len(now.running) - len(shown):
            parts.append(Text(f"and {hidden} more", "dim"))
    elif now.idle:
        parts += ["", Text(now.idle, "dim italic")]
    title = Text(now.title, "bold not dim")
    return Panel(Group(*parts), title=title, title_align="left", box=box.ROUNDED, border_style="dim")


def _standing(now: Snapshot) -> Text:
    label, text = now.standing
    return Text.assemble((f"{label:8}", "bold"), one_line(text), no_wrap=True, overflow="ellipsis")


def _gauges(now: Snapshot, width: int) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", width=6)
    money_left = None if now.max_cost is None or now.dollars is None else max(now.max_cost - now.dollars, 0)
    for label, used, left, text in (
        ("Trials", now.totals.trials, now.trials_left, _trials(now)),
        ("Cost", now.dollars or 0, money_left, _cost(now)),
        ("Time", now.seconds, now.seconds_left, _time(now)),
    ):
        total, done = (1, 0) if left is None else (used + left or 1, used)
        bar = ProgressBar(total, done, width // 4, complete_style="cyan", finished_style="cyan")
        text.no_wrap, text.overflow = True, "ellipsis"
        grid.add_row(label, *([bar] if width >= _NARROW else []), text)
    return grid


def _trials(now: Snapshot) -> Text:
    left = "" if now.trials_left is None else f", {now.trials_left:,} left"
    return Text.assemble(
        f"{now.totals.trials:,} ended{left}, ",
        (f"{now.totals.ungraded} ungraded", "yellow" * bool(now.totals.ungraded)),
    )


def _cost(now: Snapshot) -> Text:
    if now.dollars is None:
        return Text(str(now.totals.spent))
    left = f", ${max(now.max_cost - now.dollars, 0):,.2f} left" if now.max_cost else ""
    return Text(
        (str(now.totals.spent) if now.totals.spent.left_out else f"{dollars(now.dollars)} spent") + left
    )


def _time(now: Snapshot) -> Text:
    minutes = math.ceil((now.seconds_left or 0) / 60)
    left = f", about {duration(60 * minutes).removesuffix(' 00s')} left" if minutes else ""
    return Text(f"{duration(now.seconds)} gone{left}")


def _running(trials: list[Running], width: int) -> Table:
    table = Table(box=None, header_style="dim", pad_edge=False, expand=True)
    table.add_column("task", no_wrap=True, min_width=min(width // 5, 20), max_width=width // 4)
    table.add_column("prompt" if trials[0].candidate else "", no_wrap=True, style="cyan")
    table.add_column("time", no_wrap=True, justify="right")
    table.add_column("turn", no_wrap=True, justify="right")
    table.add_column("latest command", no_wrap=True, ratio=1)
    for each in trials:
        turn = each.activity and each.activity.turn
        task = Text(one_line(each.task_id))
        table.add_row(task, Text(each.candidate), duration(each.seconds), str(turn or ""), _doing(each))
    return table


def _doing(trial: Running) -> Text:
    if trial.activity is None:
        return Text("running", "dim italic")
    if trial.activity.phase == "working" and trial.activity.command.strip():
        return Text.assemble(("$ ", "dim"), one_line(trial.activity.command.strip().replace("\n", " ⏎ ")))
    return Text(_PHASES[trial.activity.phase], "dim italic")


def line(news: Ended | str) -> Text:
    if isinstance(news, str):
        return Text(one_line(news), "bold")
    trial = news.trial
    took = "" if trial.seconds is None else duration(trial.seconds)
    cost = "" if trial.usage.cost is None else trial.usage.dollars
    text = Text.assemble(
        (f"{trial.outcome:9}", _COLOURS[trial.outcome]),
        f"{one_line(trial.task_id):24} ",
        (news.candidate and f"{news.candidate:12} ", "cyan"),
        (f"{took:>7} {cost:>7}  {one_line(_why(trial))}", "dim"),
    )
    text.rstrip()
    return text


def _why(trial: Trial) -> str:
    if trial.cause is Cause.WRONG_ANSWER:
        return trial.evidence
    # The pool's warning has the evidence for an ungraded trial.
    return {"solved": "", "failed": trial.reason, "ungraded": f"{trial.rule.words}."}[trial.outcome]


def status_lines(now: Snapshot) -> list[str]:
    """The panel's contents, for a log file."""
    label, standing = now.standing
    lines = [f"{now.title}. {label}: {one_line(standing)}."]
    lines.append(f"Trials: {_trials(now)}. Cost: {_cost(now)}. Time: {_time(now)}.")
    for each in now.running:
        turn = f"turn {each.activity.turn}" if each.activity and each.activity.turn else ""
        details = ", ".join(filter(None, [each.candidate, duration(each.seconds), turn]))
        lines.append(f"  {one_line(each.task_id)} ({details}): {_doing(each)}")
    return lines
