"""Tokens and dollars."""

from pydantic import BaseModel, ConfigDict


class Usage(BaseModel):
    """What model calls consumed. Usages add up: `sum(usages, Usage())`."""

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
        return "unknown" if self.cost is None else f"${self.cost:,.{4 if 0 < self.cost < 0.1 else 2}f}"

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            cache_read_tokens=self.cache_read_tokens + other.cache_read_tokens,
            cache_write_tokens=self.cache_write_tokens + other.cache_write_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cost=None if self.cost is None or other.cost is None else self.cost + other.cost,
        )
