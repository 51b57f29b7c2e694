"""Tokens and dollars."""

from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

from gepa_terminus._util.text import count


class Usage(BaseModel):
    """The tokens and dollars that model calls consumed. Usages add up: `sum(usages, Usage())`."""

    model_config = ConfigDict(frozen=True)

    input_tokens: int = 0
    """Fresh input only: neither read from the provider's cache nor written to it."""
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0
    """Dollars, or None where any part is unknown."""

    @property
    def total_input_tokens(self) -> int:
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens

    @property
    def dollars(self) -> str:
        """The cost, for people to read."""
        return dollars(self.cost)

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            cache_read_tokens=self.cache_read_tokens + other.cache_read_tokens,
            cache_write_tokens=self.cache_write_tokens + other.cache_write_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cost=None if self.cost is None or other.cost is None else self.cost + other.cost,
        )


class Spent(NamedTuple):
    """A sum of money: the dollars that some trials are known to have cost, and how many it leaves out."""

    known: float = 0
    left_out: int = 0

    def plus(self, usage: Usage) -> Spent:
        return Spent(self.known + (usage.cost or 0), self.left_out + (usage.cost is None))

    @classmethod
    def of(cls, usages: Iterable[Usage]) -> Spent:
        return reduce(cls.plus, usages, cls())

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


def dollars(cost: float | None) -> str:
    return "unknown" if cost is None else f"${cost:,.{4 if 0 < cost < 0.1 else 2}f}"
