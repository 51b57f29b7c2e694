"""What the benchmarks have in common: ratios with their spread, and how results are shown and saved."""

import json
import os
import platform
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

RESULTS = Path("benchmarks/results")

type Rows = list[dict[str, Any]]


def mean_and_error(values: Sequence[float], scale: float = 1) -> str:
    """The mean, and the half-width of its 95% interval."""
    return f"{scale * np.mean(values):.1f} ± {scale * 1.96 * np.std(values, ddof=1) / len(values) ** 0.5:.1f}"


def ratio_and_range(tops: Sequence[float], bottoms: Sequence[float]) -> str:
    """The ratio of the medians, and the lowest and highest ratio of a pair."""
    ratios = np.divide(tops, bottoms)
    spread = f" ({ratios.min():.1f} to {ratios.max():.1f})" if len(ratios) > 1 else ""
    return f"{np.median(tops) / np.median(bottoms):.1f}x{spread}"


def publish(name: str, tables: Mapping[str, Rows]) -> None:
    console = Console(width=170)
    for title, rows in tables.items():
        table = Table(*rows[0], box=box.MARKDOWN)
        for row in rows:
            table.add_row(*map(str, row.values()))
        console.print(title, table)
    machine = {"cores": os.cpu_count(), "system": platform.platform(), "python": platform.python_version()}
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{name}.json").write_text(json.dumps({"machine": machine, "tables": tables}, indent=2))
