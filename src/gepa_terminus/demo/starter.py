"""The starter tasks: small terminal jobs that need no network, one YAML file each in tasks/."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import yaml

from gepa_terminus.blueprint import TaskBlueprint
from gepa_terminus.demo.base_image import BASE_IMAGE

_TASKS_FOLDER = Path(__file__).with_name("tasks")


@dataclass(frozen=True)
class Mistake:
    """The flawed script that the stand-in runs on a task, unless it is warned of the named habit."""

    habit: str
    attempt: str


@dataclass(frozen=True)
class Starter:
    """A task, and how the stand-in gets it wrong, if it does. The mistake never reaches a task's folder."""

    task: TaskBlueprint
    mistake: Mistake | None


def starter_tasks() -> list[TaskBlueprint]:
    """All starter tasks, in order of id."""
    return [starter.task for starter in starters()]


@cache
def starters() -> tuple[Starter, ...]:
    """All starter tasks with their mistakes, in order of id."""
    return tuple(_read_starter(path) for path in sorted(_TASKS_FOLDER.glob("*.yaml")))


def _read_starter(path: Path) -> Starter:
    fields = yaml.safe_load(path.read_text(encoding="utf-8"))
    mistake = Mistake(**fields.pop("mistake")) if "mistake" in fields else None
    return Starter(TaskBlueprint(task_id=path.stem, image=BASE_IMAGE, **fields), mistake)
