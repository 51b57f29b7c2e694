"""Token counts into dollars, by litellm's price list or by prices that the user gives."""

import importlib.util
import json
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, NonNegativeFloat

from gepa_terminus.usage import Usage


class Price(BaseModel):
    """A model's price, in dollars per million tokens. Cache reads and writes cost as input unless given.

    Give it to `TerminusAdapter(prices=...)` for a model that litellm does not list.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    input: NonNegativeFloat
    output: NonNegativeFloat
    cache_read: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None

    def of(self, usage: Usage) -> float:
        return (
            usage.input_tokens * self.input
            + usage.cache_read_tokens * (self.input if self.cache_read is None else self.cache_read)
            + usage.cache_write_tokens * (self.input if self.cache_write is None else self.cache_write)
            + usage.output_tokens * self.output
        ) / 1e6

    @staticmethod
    def listed(model_name: str) -> Price | None:
        """litellm's price of a model, or None if it has none."""
        listing = listing_of(model_name)
        rates = {
            ours: listing[key] * 1e6 for ours, key in _LITELLM_RATES.items() if listing.get(key) is not None
        }
        return Price(**rates) if {"input", "output"} <= rates.keys() else None


type Prices = Mapping[str, Price]

_LITELLM_RATES = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cache_read": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
}


@cache
def _shipped_price_list() -> dict[str, Any]:
    # Reading litellm's file takes milliseconds; importing litellm takes seconds.
    spec = importlib.util.find_spec("litellm")
    assert spec and spec.origin
    return json.loads(Path(spec.origin).with_name("model_prices_and_context_window_backup.json").read_bytes())


def listing_of(model_name: str) -> Mapping[str, Any]:
    """litellm's entry for a model, empty if it has none."""
    listings = getattr(sys.modules.get("litellm"), "model_cost", None) or _shipped_price_list()
    if model_name in listings:
        return listings[model_name]
    provider, _, bare_name = model_name.partition("/")
    listing = listings.get(bare_name, {})
    return listing if listing.get("litellm_provider", "").startswith(provider) else {}


def price_of(model_name: str, prices: Prices | None = None) -> Price | None:
    return (prices or {}).get(model_name) or Price.listed(model_name)


def priced(usage: Usage, model_name: str, prices: Prices | None = None) -> Usage:
    """The same tokens with their cost, which is None for a model without a price."""
    if usage == Usage(cost=None):
        return usage  # Nobody counted the tokens, which is not to say that there were none.
    price = price_of(model_name, prices)
    return usage.model_copy(update={"cost": price and price.of(usage)})


def repriced(usage: Usage, model_name: str, prices: Prices) -> Usage:
    """The user's price, where there is one, in place of the listed base rates.

    Where litellm charged more than those rates, for long contexts or priority, the same premium is added.
    """
    if model_name not in prices:
        return usage
    own, listed = priced(usage, model_name, prices), priced(usage, model_name).cost
    premium = round(usage.cost / listed, 9) if usage.cost and listed else 1
    explained = 1 < premium <= _dearest_tier(listing_of(model_name)) ** 2  # Both may apply at once.
    return own.model_copy(update={"cost": own.cost * premium}) if explained and own.cost else own


def _dearest_tier(listing: Mapping[str, Any]) -> float:
    """As a multiple of its base rate. A cost beyond any tier is an agent's own idea of the price."""
    bases = [base for base in _LITELLM_RATES.values() if listing.get(base)]
    rates = [(name, rate) for name, rate in listing.items() if isinstance(rate, float)]
    return max(
        (rate / listing[base] for base in bases for name, rate in rates if name.startswith(base)), default=1
    )


def usage_of_reply(reply: Mapping[str, Any], model_name: str) -> Usage:
    """The priced usage in a provider's reply, in OpenAI's format (litellm's too) or Anthropic's."""
    counts = reply.get("usage") or {}
    written = counts.get("cache_creation_input_tokens") or 0
    if "prompt_tokens" in counts:
        read = (counts.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
        fresh, output = max(counts["prompt_tokens"] - read - written, 0), counts.get("completion_tokens")
    else:
        read = counts.get("cache_read_input_tokens") or 0
        fresh, output = counts.get("input_tokens") or 0, counts.get("output_tokens")
    usage = Usage(
        input_tokens=fresh,
        cache_read_tokens=read,
        cache_write_tokens=written,
        output_tokens=output or 0,
        cost=None,
    )
    return priced(usage, model_name) if fresh or read or output else usage


def billed_usage(reply: Any, model_name: str, counts: dict[str, Any] | None = None) -> Usage:
    """`counts` stands in for the reply's own token counts, where those go by other names."""
    usage = usage_of_reply({"usage": counts} if counts else reply.model_dump(warnings=False), model_name)
    if usage == Usage(cost=None) and _is_empty(reply):
        return Usage()  # An unknown cost would end a study that has a max_cost.
    # litellm's own figure knows of price tiers and of what a router charged.
    return usage.model_copy(update={"cost": reply._hidden_params.get("response_cost") or usage.cost})


def priced_call(usage: Usage, model_name: str) -> Usage:
    """One call's tokens with their cost, at the rate for a request of that size."""
    import litellm  # Takes seconds, so only when it is needed.

    flat = priced(usage, model_name)
    with suppress(Exception):  # litellm raises a bare one for a model that it does not know.
        costs = litellm.cost_per_token(
            model_name,
            prompt_tokens=usage.total_input_tokens,
            completion_tokens=usage.output_tokens,
            cache_read_input_tokens=usage.cache_read_tokens,
            cache_creation_input_tokens=usage.cache_write_tokens,
        )
        return flat.model_copy(update={"cost": sum(costs) or flat.cost})
    return flat


def _is_empty(reply: Any) -> bool:
    choices = getattr(reply, "choices", None)
    return choices is not None and not any(c.message.content or c.message.tool_calls for c in choices)
