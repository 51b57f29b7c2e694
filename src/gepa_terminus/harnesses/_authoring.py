"""Writes a task of the user's own, for either harness."""

from pathlib import Path
from typing import Literal

from gepa_terminus.harnesses.harbor import _dataset as harbor
from gepa_terminus.harnesses.tb import _dataset as tb
from gepa_terminus.task import TaskBlueprint

type HarnessName = Literal["tb", "harbor"]

_FORMATS = {"tb": tb.task_files, "harbor": harbor.task_files}


def write_task(blueprint: TaskBlueprint, dataset_folder: str | Path, harness: HarnessName = "tb") -> Path:
    """Write a task of your own into a dataset's folder, over any earlier version, and return its folder."""
    if harness not in _FORMATS:
        raise ValueError(f"Unknown harness {harness!r}. Use {' or '.join(map(repr, _FORMATS))}.")
    folder = Path(dataset_folder) / blueprint.task_id
    for name, text in _FORMATS[harness](blueprint).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return folder
