"""What an agent whose model calls we do not see says that it used."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gepa_terminus.harnesses.harbor.trajectory import Json, documents, field, objects
from gepa_terminus.pricing import priced
from gepa_terminus.usage import Usage

_IN_RESULT = ("n_input_tokens", "n_cache_tokens", "n_output_tokens", "cost_usd")
_IN_STEP = ("prompt_tokens", "cached_tokens", "completion_tokens", "cost_usd")


def reported_usage(trial: Path, runs: Sequence[tuple[str, Json | None]], model_name: str) -> Usage:
    """The sum over the agent's runs, each given as its log folder and its `agent_result`."""
    return sum((_usage_of_run(trial, logs, totals, model_name) for logs, totals in runs), Usage())


def _usage_of_run(trial: Path, logs: str, totals: Json | None, model_name: str) -> Usage:
    trajectories = list(documents(trial, logs))
    metrics = [step.get("metrics") for document in trajectories for step in objects(document.get("steps"))]
    total, read, output, cost = (_amount(field(totals, key)) for key in _IN_RESULT)
    if not (total or read or cost):
        total, read, output, cost = (sum(_amount(field(step, key)) for step in metrics) for key in _IN_STEP)
    if not (total or read):
        # No call is without input, so output alone is some total, which must not be priced.
        return Usage(cost=cost or None)
    written = sum(_amount(field(step, "extra", "cache_creation_input_tokens")) for step in metrics)
    if trajectories:
        stated = field(trajectories[-1], "final_metrics", "extra", "total_cache_creation_input_tokens")
        written = _amount(stated) or written
    uncached = max(total - read, 0)
    usage = Usage(
        # Older versions of Harbor left cache writes out of the total.
        input_tokens=int(uncached - written if written <= uncached else uncached),
        cache_read_tokens=int(read),
        cache_write_tokens=int(written),
        output_tokens=int(output),
        cost=cost or None,
    )
    return usage if cost else priced(usage, model_name)


def _amount(value: Any) -> float:
    return value if isinstance(value, int | float) and 0 < value < 1e15 else 0
