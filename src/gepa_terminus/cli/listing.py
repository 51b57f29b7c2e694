"""The subcommand `tasks`."""

from contextlib import suppress

from rich import box
from rich.table import Table
from rich.text import Text

from gepa_terminus.cli import inputs
from gepa_terminus.cli.session import Session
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
