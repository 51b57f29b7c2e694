"""What every harness does with a dataset."""

import difflib
import hashlib
from collections.abc import Collection
from pathlib import Path

from gepa_terminus.errors import HarnessError


def require_known(task_ids: Collection[str], known: Collection[str], dataset: str) -> None:
    """Raise for ids that the dataset lacks, each with its nearest match."""
    if unknown := [task_id for task_id in dict.fromkeys(task_ids) if task_id not in known]:
        hints = "; ".join(_with_hint(task_id, known) for task_id in unknown[:10])
        raise HarnessError(f"The dataset {dataset} has no task {hints}. An id is a task folder's exact name.")


def _with_hint(task_id: str, known: Collection[str]) -> str:
    nearest = difflib.get_close_matches(task_id.lower()[:200], known, n=1, cutoff=0)
    return f"{task_id!r} (did you mean {nearest[0]!r}?)" if nearest else repr(task_id)


def digest_of(folder: Path) -> str:
    """A hash of a task's files, which changes when the task does and not when it moves."""
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        relative = path.relative_to(folder)
        if path.is_file() and not {"__pycache__", ".pytest_cache", ".DS_Store"} & set(relative.parts):
            with path.open("rb") as file:
                digest.update(bytes(relative) + b"\0" + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
