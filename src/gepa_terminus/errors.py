"""The errors that end a run, as opposed to faults that cost one trial."""

import errno

from gepa_terminus.causes import RULES, Cause


class HarnessError(RuntimeError):
    """An error that stops every evaluation: a bad key, no credit, no Docker, an unknown task.

    The message names the cause and the cure. With a study, the same call carries on afterwards.
    """


class StudyError(HarnessError):
    """An error of a study that is locked, damaged, or was begun with other tasks or settings."""


class BudgetError(ValueError):
    """An error of a budget that cannot buy a single proposal, or cannot be held to."""


class ReflectionError(RuntimeError):
    """An error of a reflection model that keeps giving no candidate, so that trials would buy nothing."""


def raise_if_out_of_room(error: BaseException) -> None:
    """A disk can fill between any check and the next write, and a quota or the inodes can run out unseen."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        raise HarnessError(f"A disk is full ({error}). {RULES[Cause.DISK_FULL].cure}") from error
