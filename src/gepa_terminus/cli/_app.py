"""The command, and the list of its subcommands."""

from importlib.metadata import version
from typing import Annotated

import typer

import gepa_terminus as gt
from gepa_terminus.cli._confirming import confirm
from gepa_terminus.cli._diagnosing import diagnose
from gepa_terminus.cli._listing import tasks
from gepa_terminus.cli._machine import clean, doctor
from gepa_terminus.cli._measuring import compare, evaluate, report
from gepa_terminus.cli._optimizing import demo, optimize

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # They can show local variables, and so keys.
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(version("gepa-terminus"))
        raise typer.Exit


@app.callback()
def main(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Optimize a terminal agent's prompt with GEPA on Terminal-Bench. New here? Try doctor, then demo."""


for subcommand in (optimize, confirm, evaluate, compare, report, diagnose, tasks, demo, doctor, clean):
    app.command()(subcommand)


@app.command(
    add_help_option=False, context_settings={"allow_extra_args": True, "ignore_unknown_options": True}
)
def tb(context: typer.Context) -> None:
    """Run Terminal-Bench's own tb program, which does not start by itself on Python 3.14."""
    gt.TerminalBench.program(context.args)
