"""Writes a task of the user's own, for either harness."""

from pathlib import Path
from typing import Literal

from gepa_terminus.blueprint import TaskBlueprint
from gepa_terminus.harnesses.harbor import authoring as harbor
from gepa_terminus.harnesses.tb import authoring as tb

type HarnessName = Literal["tb", "harbor"]

_WRITERS = {"tb": tb.write_task, "harbor": harbor.write_task}


def write_task(blueprint: TaskBlueprint, dataset_folder: str | Path, harness: HarnessName = "tb") -> Path:
    """Write the task into a folder named after it, over any earlier version, and return that folder."""
    if harness not in _WRITERS:
        raise ValueError(f"Unknown harness {harness!r}. Use {' or '.join(map(repr, _WRITERS))}.")
    return _WRITERS[harness](blueprint, dataset_folder)
