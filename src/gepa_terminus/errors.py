"""The errors that end a run, as opposed to faults that cost one trial, and the checks of arguments."""

from pathlib import Path

MOST_ATTEMPTS = 1000
MOST_FILE_BYTES = 10_000_000
"""About two and a half million tokens."""


class HarnessError(RuntimeError):
    """Nothing can be evaluated: a bad key, no credit, no Docker, an unknown task.

    The message names the cause and the cure.
    """


class StudyError(HarnessError):
    """A study cannot be used: it is locked, damaged, or was begun with other tasks or settings."""


class BudgetError(ValueError):
    """The budget cannot buy a single proposal, or cannot be held to."""


class ReflectionError(RuntimeError):
    """Reflection keeps giving no usable candidate, so further trials would buy nothing."""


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
