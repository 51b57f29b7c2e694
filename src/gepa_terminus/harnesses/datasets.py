"""What every harness does with a dataset."""

import difflib
from collections.abc import Collection

from gepa_terminus.errors import HarnessError


def require_known(task_ids: Collection[str], known: Collection[str], dataset: str) -> None:
    """Raise for ids that the dataset lacks, each with its nearest match."""
    if unknown := [task_id for task_id in dict.fromkeys(task_ids) if task_id not in known]:
        hints = "; ".join(_with_hint(task_id, known) for task_id in unknown[:10])
        raise HarnessError(f"The dataset {dataset} has no task {hints}. An id is a task folder's exact name.")


def _with_hint(task_id: str, known: Collection[str]) -> str:
    nearest = difflib.get_close_matches(task_id.lower()[:200], known, n=1, cutoff=0)
    return f"{task_id!r} (did you mean {nearest[0]!r}?)" if nearest else repr(task_id)
