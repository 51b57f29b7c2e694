"""The limits of a command that spends money."""

from typing import NamedTuple

from gepa_terminus.cli import options
from gepa_terminus.pricing import Price
from gepa_terminus.search.budget import TYPICAL_TRIAL


class Limits(NamedTuple):
    max_trials: int | None
    max_cost: float | None
    notices: list[str]
    """What the plan must say of a limit that the user did not set."""


def limits_for(given: options.BudgetOptions, price: Price | None) -> Limits:
    trials, cost = given.max_trials, given.max_cost
    if trials is None and cost is None:
        if price is None:
            trials = options.DEFAULT_MAX_UNPRICED_TRIALS
            limit = f"{trials} trials"
        else:
            trials, cost = options.DEFAULT_MAX_TRIALS, options.DEFAULT_MAX_COST
            limit = f"${cost} or {trials} trials, whichever comes first"
        notice = f"No budget was given, so the limit is {limit}. Set --max-cost or --max-trials."
        return Limits(trials, cost, [notice])
    if trials is None and price and not price.of(TYPICAL_TRIAL):
        trials = options.DEFAULT_MAX_TRIALS
        return Limits(trials, cost, [f"Trials are free, so they are limited to {trials}. Set --max-trials."])
    return Limits(trials, cost, [])
