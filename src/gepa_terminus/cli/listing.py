"""The subcommand `tasks`."""

import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import typer
from rich import box
from rich.table import Table
from rich.text import Text

import gepa_terminus
from gepa_terminus.cli import inputs
from gepa_terminus.cli.session import Session, Status, shown
from gepa_terminus.cli.setup import Setup
from gepa_terminus.progress.text import count, duration, one_line
from gepa_terminus.search.splits import split_tasks


def tasks(out: Session, setup: Setup, *, split: str, seed: int, ids: bool) -> None:
    shares, infos = inputs.parse_split(split), [setup.runner.tasks()[name] for name in setup.task_ids]
    set_of: dict[str, str] = {}
    with suppress(ValueError):  # Too few to split.
        sets = split_tasks(setup.runner, "", task_ids=setup.task_ids, shares=shares, seed=seed)
        set_of = {task.task_id: name for name, members in sets._asdict().items() for task in members}
    if out.as_json:
        rows = [info.model_dump() | {"set": set_of.get(info.task_id)} for info in infos]
        out.emit({"harness": setup.harness_name, "tasks": rows})
    elif ids:
        out.say("\n".join(map(one_line, setup.task_ids)))
    else:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        table.add_column("task", overflow="fold")
        for heading in ("category", "difficulty", "time limit", "set"):
            table.add_column(heading, justify="right" if heading == "time limit" else "left")
        for info in infos:
            limit = duration(info.time_limit) if info.time_limit else ""
            cells = info.task_id, info.category, info.difficulty, limit, set_of.get(info.task_id, "")
            table.add_row(*(Text(one_line(cell)) for cell in cells))
        out.console.print(table)
        out.say(f"\n{count(len(infos), 'task')} for {setup.harness_name}.")


def check(out: Session, setup: Setup, *, output: Path) -> None:
    output, task_ids = output.expanduser(), setup.task_ids
    inputs.require_spared([setup.task_file], [output])
    _require_writable(output)
    verdicts = gepa_terminus.check_tasks(
        setup.runner,
        task_ids,
        n_attempts=setup.attempts,
        n_concurrent=setup.n_concurrent,
        progress=not out.quiet,
    ).values()
    sound = [verdict.task_id for verdict in verdicts if verdict.sound]
    for verdict in verdicts:
        if not verdict.sound:
            out.say(one_line(str(verdict)), prose=True)
            if verdict.path:
                out.say(f"  {one_line(shown(verdict.path))}", "dim")
    output.write_text(_task_list(verdicts), encoding="utf-8")
    rows = [verdict.summary() for verdict in verdicts]
    out.emit({"harness": setup.harness_name, "tasks": rows, "sound": sound, "output": output.absolute()})
    if not sound:
        out.warn("No task was found sound.")
        raise typer.Exit(Status.HARNESS)
    gap = "\n" * (len(sound) < len(verdicts))
    out.say(f"{gap}Sound: {len(sound)} of {count(len(verdicts), 'task')}. Use: --task-file {shown(output)}")


def _require_writable(output: Path) -> None:
    """Asked first, since a check can take hours."""
    output.parent.mkdir(parents=True, exist_ok=True)
    existed = output.exists(follow_symlinks=False)
    output.open("a").close()
    if not existed:
        output.unlink()


def _task_list(verdicts: Collection[gepa_terminus.TaskVerdict]) -> str:
    """The sound tasks as --task-file reads them, and the others as comments."""
    lines = [_pattern_for(verdict.task_id) for verdict in verdicts if verdict.sound]
    lines += [f"# {one_line(str(verdict))}" for verdict in verdicts if not verdict.sound]
    return "".join(f"{line}\n" for line in lines)


def _pattern_for(task_id: str) -> str:
    """Harbor takes any folder's name for an id, even one that would read as a pattern or a comment."""
    literal = re.sub(r"[\[*?#]|^ | $", r"[\g<0>]", task_id)
    return "".join(character if character.isprintable() else "?" for character in literal)
