"""Untrusted text made safe to show, and figures put into words."""

from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

from gepa_terminus.escapes import inert
from gepa_terminus.redaction import redact
from gepa_terminus.trial import Trial
from gepa_terminus.usage import Usage

_MOST_FLAGS = 5


def plain(text: str) -> str:
    """Without secrets, and without anything that a terminal would obey."""
    return redact(inert(text))  # In this order, since a colour code may lie in the middle of a key.


def all_plain(texts: Iterable[str]) -> list[str]:
    """`plain` of each, several times faster for many short texts."""
    joined = redact("".join(f"{inert(text)}\n\0" for text in texts))
    return [text.removesuffix("\n") for text in joined.split("\0")[:-1]]


def one_line(text: str) -> str:
    return " ".join(plain(text).split())


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def compact(number: int) -> str:
    for size, letter in ((10**9, "B"), (10**6, "M"), (10**3, "k")):
        if number >= size:
            return f"{number / size:.1f}{letter}"
    return str(number)


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.0%}"


def dollars(cost: float | None) -> str:
    return Usage(cost=cost).dollars


class Spent(NamedTuple):
    """The dollars that some trials are known to have cost, and how many of them that leaves out."""

    known: float = 0
    left_out: int = 0

    def plus(self, trial: Trial) -> Spent:
        cost = trial.usage.cost
        return Spent(self.known + (cost or 0), self.left_out + (cost is None))

    @classmethod
    def on(cls, trials: Iterable[Trial]) -> Spent:
        return reduce(cls.plus, trials, cls())

    @property
    def amount(self) -> str:
        if not self.left_out:
            return dollars(self.known)
        return f"at least {dollars(self.known)}" if self.known else "unknown"

    @property
    def gap(self) -> str:
        return f"no cost is known for {count(self.left_out, 'trial')}" if self.left_out else ""

    def __str__(self) -> str:
        return f"{self.amount} ({self.gap})" if self.left_out else self.amount


def say_flagged(trials: Iterable[Trial]) -> str:
    """The trials that have a `flag`, for people to read. Empty if there is none."""
    flagged = [f"{trial.task_id} ran `{trial.flag}`" for trial in trials if trial.flag]
    shown = "; ".join(list(dict.fromkeys(flagged))[:_MOST_FLAGS])
    return (
        shown
        and f"{count(len(flagged), 'trial')} went to the tests, the solution or the reward: {plain(shown)}."
    )


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "unknown"
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60:,}h {minutes % 60:02}m"
    return f"{minutes}m {rest:02}s" if minutes else f"{rest}s"
