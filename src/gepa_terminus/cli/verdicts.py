"""What `optimize` and `compare` do before and after a verdict."""

import typer

from gepa_terminus.cli.session import Session, Status
from gepa_terminus.progress.text import plain
from gepa_terminus.search.comparison import FEWEST_TASKS, Comparison

_STYLES = {"improved": "bold green", "worse": "bold red", "inconclusive": "bold yellow"}


def check_sample(out: Session, n_tasks: int, *, require_gain: bool) -> None:
    """Before anything is spent on a verdict that is certain to be inconclusive."""
    too_few = f"It takes at least {FEWEST_TASKS} unseen tasks to show a gain, and this test has {n_tasks}."
    if require_gain and n_tasks < FEWEST_TASKS:
        raise ValueError(f"{too_few} Give it more, or leave out --require-gain.")
    if 0 < n_tasks < FEWEST_TASKS:
        out.warn(too_few)


def say_verdict(out: Session, summary: str, comparison: Comparison | None) -> None:
    first, *rest = plain(summary).splitlines()
    out.say(first, _STYLES[comparison.verdict] if comparison else "bold", prose=True)
    for line in rest:
        out.say(line, prose=True)


def exit_unless_improved(comparison: Comparison | None) -> None:
    if comparison is None or comparison.verdict != "improved":
        raise typer.Exit(Status.NO_GAIN)
