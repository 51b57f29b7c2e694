"""Findings for scripts and spreadsheets."""

import csv
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from gepa_terminus.progress.text import plain
from gepa_terminus.report.findings import Entry, Findings, Verdict
from gepa_terminus.usage import Usage

_COLUMNS = (
    *("task_id", "stage", "candidate", "model_name", "outcome", "cause", "reason", "reward"),
    *("checks_passed", "checks", "seconds", *Usage.model_fields, "path", "flag"),
)
_STARTS_A_FORMULA = ("=", "+", "-", "@")


def as_dict(findings: Findings) -> dict[str, Any]:
    search = findings.search
    content = {
        "title": findings.title,
        "caveats": findings.caveats,
        "verdicts": [_verdict(verdict) for verdict in findings.verdicts],
        "search": search and vars(search) | {"reflection_usage": search.reflection_usage.model_dump()},
        "totals": findings.total.as_dict(),
        "rates": [
            {"stage": stage, "candidate": number, "scope": scope} | tally.rates_as_dict() | tally.as_dict()
            for stage, number, tally, scope in findings.scores
        ],
        "candidates": [
            {"number": number, **vars(candidate), "score": standing.rate and standing.rate._asdict()}
            for number, (candidate, standing) in enumerate(
                zip(findings.candidates, findings.standings, strict=True)
            )
        ],
        "causes": {cause: len(entries) for cause, entries in findings.causes.items()},
        "trials": [_row(entry) for entry in findings.entries],
    }
    return _cleaned(content, cache(plain))


def write_csv(findings: Findings, path: Path) -> None:
    clean = cache(lambda text: _as_cell(plain(text)))
    # Without the byte-order mark, Excel reads UTF-8 as the machine's own code page.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, _COLUMNS)
        writer.writeheader()
        writer.writerows(_cleaned(_row(entry), clean) for entry in findings.entries)


def _as_cell(text: str) -> str:
    return f"'{text}" if text.lstrip().startswith(_STARTS_A_FORMULA) else text


def _verdict(verdict: Verdict) -> dict[str, Any]:
    comparison = verdict.comparison
    return verdict._asdict() | {
        "verdict": comparison.verdict,
        "comparison": comparison.model_dump(mode="json"),
    }


def _row(entry: Entry) -> dict[str, Any]:
    trial = entry.trial
    values = (
        *(trial.task_id, entry.stage, entry.candidate, trial.model_name, trial.outcome, trial.cause),
        *(trial.reason, trial.reward, trial.checks_passed, len(trial.checks), trial.seconds),
        *(*trial.usage.model_dump().values(), trial.path and str(trial.path), trial.flag),
    )
    return dict(zip(_COLUMNS, values, strict=True))


def _cleaned(value: Any, clean: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {clean(str(key)): _cleaned(item, clean) for key, item in value.items()}
    if isinstance(value, list):
        return [_cleaned(item, clean) for item in value]
    return clean(str(value)) if isinstance(value, str) else value
