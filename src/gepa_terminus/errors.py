"""The errors that end a run, as opposed to faults that cost one trial."""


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
