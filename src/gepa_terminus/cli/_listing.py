"""The subcommand `tasks`."""

import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from rich import box
from rich.table import Table
from rich.text import Text

import gepa_terminus as gt
from gepa_terminus._util.text import count, duration, one_line
from gepa_terminus.cli import _inputs as inputs
from gepa_terminus.cli import _options as o
from gepa_terminus.cli._arguments import Arguments
from gepa_terminus.cli._session import Session, Status, session, shown


@o.spread
def tasks(
    *,
    chosen: o.TaskOptions,
    split: o.Split = o.DEFAULT_SPLIT,
    seed: o.Seed = 0,
    ids: Annotated[bool, o.flag(o.OUTPUT, "--ids", help="Only the ids, as --task-file takes them.")] = False,
    check: Annotated[
        bool, o.flag(o.CHECK, "--check", help="Run each task's solution, and an agent that does nothing.")
    ] = False,
    attempts: Annotated[int, o.option(o.CHECK, min=1, metavar="N", help="Trials of each of the two.")] = 2,
    n_concurrent: o.Concurrency = 6,
    environment: o.Environment = "docker",
    output: Annotated[
        Path, o.option(o.CHECK, metavar="FILE", help="Where the sound tasks are listed, for --task-file.")
    ] = Path("sound-tasks.txt"),
    as_json: o.Json = False,
    quiet: o.Quiet = False,
) -> None:
    """List a dataset's tasks, and the set that optimize would put each in.

    With --check, find the tasks that are broken. That needs Docker, and no model.
    """
    with session(as_json=as_json, quiet=quiet) as out:
        given = Arguments(
            **vars(chosen), attempts=attempts, n_concurrent=n_concurrent, environment=environment
        )
        if check:
            _check(out, given, output)
        else:
            _list(out, given, split, seed, ids)


def _list(out: Session, given: Arguments, split: str, seed: int, ids: bool) -> None:
    shares, infos = inputs.parse_split(split), [given.runner.tasks()[name] for name in given.task_ids]
    set_of: dict[str, str] = {}
    with suppress(ValueError):  # Too few to split.
        sets = gt.split_tasks(given.runner, "", task_ids=given.task_ids, shares=shares, seed=seed)
        set_of = {task.task_id: name for name, members in sets._asdict().items() for task in members}
    if out.as_json:
        rows = [info.model_dump() | {"set": set_of.get(info.task_id)} for info in infos]
        out.emit({"harness": given.harness_name, "tasks": rows})
    elif ids:
        out.say("\n".join(map(one_line, given.task_ids)))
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
        out.say(f"\n{count(len(infos), 'task')} for {given.harness_name}.")


def _check(out: Session, given: Arguments, output: Path) -> None:
    output, task_ids = output.expanduser(), given.task_ids
    inputs.require_spared([given.task_file], [output])
    _require_writable(output)
    verdicts = gt.check_tasks(
        given.runner,
        task_ids,
        n_attempts=given.attempts,
        n_concurrent=given.n_concurrent,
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
    out.emit({"harness": given.harness_name, "tasks": rows, "sound": sound, "output": output.absolute()})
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


def _task_list(verdicts: Collection[gt.TaskVerdict]) -> str:
    """The sound tasks as --task-file reads them, and the others as comments."""
    lines = [_pattern_for(verdict.task_id) for verdict in verdicts if verdict.sound]
    lines += [f"# {one_line(str(verdict))}" for verdict in verdicts if not verdict.sound]
    return "".join(f"{line}\n" for line in lines)


def _pattern_for(task_id: str) -> str:
    """Harbor takes any folder's name for an id, even one that would read as a pattern or a comment."""
    literal = re.sub(r"[\[*?#]|^ | $", r"[\g<0>]", task_id)
    return "".join(character if character.isprintable() else "?" for character in literal)
