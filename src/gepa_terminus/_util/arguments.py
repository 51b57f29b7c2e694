"""Checks of a caller's arguments, whose errors name the cure."""

import difflib
from collections.abc import Collection
from pathlib import Path

from gepa_terminus.errors import HarnessError

MOST_ATTEMPTS = 1000
MOST_FILE_BYTES = 10_000_000
"""About two and a half million tokens."""
_LARGEST_LIMIT = 10**9
"""Of trials or dollars. Far larger ones overflow the plan's arithmetic."""


def require_known(task_ids: Collection[str], known: Collection[str], dataset: str) -> None:
    """Raise for ids that the dataset lacks, each with its nearest match."""
    if unknown := [task_id for task_id in dict.fromkeys(task_ids) if task_id not in known]:
        hints = "; ".join(_with_hint(task_id, known) for task_id in unknown[:10])
        raise HarnessError(f"The dataset {dataset} has no task {hints}. An id is a task folder's exact name.")


def _with_hint(task_id: str, known: Collection[str]) -> str:
    nearest = difflib.get_close_matches(task_id.lower()[:200], known, n=1, cutoff=0)
    return f"{task_id!r} (did you mean {nearest[0]!r}?)" if nearest else repr(task_id)


def require_positive(**numbers: float) -> None:
    for name, number in numbers.items():
        if not number > 0:
            raise ValueError(f"{name} must be more than 0, not {number!r}.")


def require_at_least(least: int, **numbers: int) -> None:
    for name, number in numbers.items():
        if not isinstance(number, int) or number < least:
            raise ValueError(f"{name} must be a whole number of at least {least}, not {number!r}.")


def require_attempts(n_attempts: int) -> None:
    require_at_least(1, n_attempts=n_attempts)
    if n_attempts > MOST_ATTEMPTS:
        raise ValueError(
            f"n_attempts is {n_attempts:,}, and the most is {MOST_ATTEMPTS:,}. It counts the trials of each "
            "task, not of the whole run, so give a few, such as 3."
        )


def require_small(text_file: Path) -> None:
    """Raise, without reading it, if a file is too large to be a prompt, a skill or a list of tasks."""
    if (size := text_file.stat().st_size) > MOST_FILE_BYTES:
        raise ValueError(
            f"{text_file} is too large: it has {size / 1e6:,.1f} MB, and the most is "
            f"{MOST_FILE_BYTES / 1e6:.0f} MB. Check that it is the file you meant, or shorten it."
        )


def require_limits(max_metric_calls: int | None, max_cost: float | None) -> None:
    """Raise unless each limit is None or a number that a budget can count to."""
    if max_metric_calls is not None:
        require_at_least(1, max_metric_calls=max_metric_calls)
        if max_metric_calls > _LARGEST_LIMIT:
            raise ValueError("max_metric_calls is over a billion. Give the most trials to run, such as 400.")
    if max_cost is not None and not 0 < max_cost <= _LARGEST_LIMIT:
        raise ValueError(
            f"max_cost must be a positive number of dollars, up to a billion, not {max_cost!r}. "
            "Give the most to spend, such as 50."
        )
