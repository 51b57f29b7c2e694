"""The subcommands `doctor` and `clean`."""

from typing import Annotated, Literal

import typer
from rich.table import Table
from rich.text import Text

import gepa_terminus as gt
from gepa_terminus._util.text import one_line
from gepa_terminus.cli import _options as o
from gepa_terminus.cli._arguments import Arguments
from gepa_terminus.cli._session import Status, session

_STYLES = {"ok": "green", "skipped": "dim", "warning": "yellow", "failed": "bold red"}


@o.spread
def doctor(
    *,
    model: Annotated[
        list[str] | None,
        o.option(o.AGENT, "--model", "-m", metavar="NAME", help="A model to call once. Repeatable."),
    ] = None,
    harness: Annotated[Literal["tb", "harbor"], o.option(o.AGENT, help="Whose agent makes the call.")] = "tb",
    agent: o.AgentOptions,
    n_concurrent: o.Concurrency = 6,
    as_json: o.Json = False,
) -> None:
    """Check Docker, its networks, the disk, your keys and a model, with a cure for each fault."""
    with session(as_json=as_json) as out:
        given = Arguments(**vars(agent), harness=harness, n_concurrent=n_concurrent)
        findings = gt.doctor(given.runner, model or [], n_concurrent=given.n_concurrent)
        healthy = all(each.grade != "failed" for each in findings)
        out.emit({"ok": healthy, "checks": [each._asdict() for each in findings]})
        if not out.as_json:
            table = Table.grid(padding=(0, 2))
            for each in findings:
                said = Text.assemble(each.found, (f"\n{each.cure}" if each.cure else "", "italic"))
                table.add_row(Text(each.grade, _STYLES[each.grade]), Text(each.check, "bold"), said)
            table.columns[-1].overflow = "fold"
            out.console.print(table)
        if not healthy:
            raise typer.Exit(Status.HARNESS)


def clean(
    dry_run: Annotated[bool, o.flag(o.OUTPUT, "--dry-run", help="List them, and remove nothing.")] = False,
    as_json: o.Json = False,
) -> None:
    """Remove the containers, networks and volumes that your killed runs have left.

    It touches nothing of a run that is still going, of another user or of another program, and no study.
    """
    with session(as_json=as_json) as out:
        found = gt.clean(dry_run=dry_run)
        said = [
            f"{'Would remove' if dry_run else 'Removed'} the {it.kind} {one_line(it.name)}" for it in found
        ]
        out.say("\n".join(said) or "Nothing is left over.")
        out.emit({"leftovers": [each._asdict() for each in found], "removed": not dry_run})
