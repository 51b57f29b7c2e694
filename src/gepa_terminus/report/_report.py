"""The report, and its forms for scripts and spreadsheets. The others load what they need on first use."""

import csv
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from gepa_terminus._util.arguments import require_at_least
from gepa_terminus._util.text import plain
from gepa_terminus.report._findings import Contender, Entry, Findings, Judgment, Verdict
from gepa_terminus.report._transcripts import TRANSCRIPT_CHARS
from gepa_terminus.task import Candidate, as_candidate
from gepa_terminus.trial import Trial
from gepa_terminus.usage import Usage

if TYPE_CHECKING:
    from rich.console import Console

_COLUMNS = (
    *("task_id", "stage", "candidate", "model_name", "outcome", "cause", "reason", "reward"),
    *("checks_passed", "checks", "seconds", *Usage.model_fields, "path", "flag"),
)
_STARTS_A_FORMULA = ("=", "+", "-", "@")


@dataclass(frozen=True, repr=False)
class Report:
    """The solve rates, costs and verdicts of some trials, to print or to write as HTML, CSV or JSON.

    Make one with `load_report`, `evaluate` or `Report.of`.
    """

    findings: Findings

    @classmethod
    def of(cls, trials: Iterable[Trial], prompt: Candidate | str | None = None) -> Self:
        """A report of trials in memory, all under one prompt. Each model gets a solve rate of its own."""
        given = list(trials)
        if not given:
            raise ValueError("There are no trials to report. Give at least one.")
        models = list(dict.fromkeys(trial.model_name for trial in given))
        components = {} if prompt is None else as_candidate(prompt)
        entries = [Entry(trial, models.index(trial.model_name)) for trial in given]
        return cls(Findings("Evaluation", entries, [Contender(m or "Trials", components) for m in models]))

    @property
    def trials(self) -> list[Trial]:
        return self.findings.total.trials

    @property
    def task_ids(self) -> list[str]:
        return list(self.findings.total.by_task)

    def show(self, console: Console | None = None) -> None:
        """Print a row for each task, the solve rates, the cost and the verdict."""
        from rich import get_console

        from gepa_terminus.report._terminal import show

        show(self.findings, console or get_console())

    def as_dict(self) -> dict[str, Any]:
        """Everything but the transcripts, ready for JSON. What is unknown is None."""
        return _as_dict(self.findings)

    def write_csv(self, path: str | PathLike[str]) -> None:
        """Write a row for each trial. What is unknown is empty."""
        _write_csv(self.findings, _with_folder(path))

    def write_html(self, path: str | PathLike[str], *, transcript_chars: int = TRANSCRIPT_CHARS) -> None:
        """Write one page that works offline. Its transcripts are cut to `transcript_chars` between them."""
        from gepa_terminus.report._html import render

        require_at_least(0, transcript_chars=transcript_chars)
        _with_folder(path).write_bytes(render(self.findings, transcript_chars).encode())


def load_report(path: str | PathLike[str], *, reward_key: str | None = None) -> Report:
    """A report of a study, even a running one, or of a `tb` run, a Harbor job, a trial or a folder of them.

    Nothing is locked or written. `reward_key` is as for `read_run`. A folder with exactly one study
    directly inside it is read as that study.
    """
    from gepa_terminus.report._reading import read_runs
    from gepa_terminus.study._store import FILE_NAME

    given = Path(path).expanduser()
    folder = (given.parent if given.is_file() else given).resolve()
    studies = [*folder.glob(FILE_NAME)] or [*folder.glob(f"*/{FILE_NAME}")]
    if len(studies) != 1:
        findings = read_runs(given, folder.name, reward_key)
        remark = "Run folders do not tell a search's trials from its held-out test, so these rates may mix "
        remark += "them. For a verdict, give the folder of a study."
        remarks = [remark] if studies or findings.several_prompts else []
        return Report(replace(findings, remarks=remarks + findings.remarks))

    from gepa_terminus.report._reading import read_study

    study = studies[0].parent
    named_alike = study != folder or study.name == "study"
    return Report(read_study(study, f"{study.parent.name}/{study.name}" if named_alike else study.name))


def _with_folder(path: str | PathLike[str]) -> Path:
    file = Path(path).expanduser()
    file.parent.mkdir(parents=True, exist_ok=True)
    return file


def _as_dict(findings: Findings) -> dict[str, Any]:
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
        "candidates": [_candidate(findings, number) for number in range(len(findings.candidates))],
        "causes": {cause: len(entries) for cause, entries in findings.causes.items()},
        "trials": [_row(entry) for entry in findings.entries],
    }
    return _cleaned(content, cache(plain))


def _write_csv(findings: Findings, path: Path) -> None:
    clean = cache(lambda text: _as_cell(plain(text)))
    # Without the byte-order mark, Excel reads UTF-8 as the machine's own code page.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, _COLUMNS)
        writer.writeheader()
        writer.writerows(_cleaned(_row(entry), clean) for entry in findings.entries)


def _as_cell(text: str) -> str:
    return f"'{text}" if text.lstrip().startswith(_STARTS_A_FORMULA) else text


def _candidate(findings: Findings, number: int) -> dict[str, Any]:
    def told(judgment: Judgment) -> dict[str, Any]:
        trials = {task_id: list(sides) for task_id, sides in judgment.trials.items()}
        return judgment.decision.model_dump(mode="json") | {"trials": trials, "chances": judgment.chances}

    rate, loss = findings.standings[number].rate, findings.losses.get(number)
    return {
        "number": number,
        **vars(findings.candidates[number]),
        "score": rate and rate._asdict(),
        "decisions": [told(race) for race in findings.races.get(number, [])],
        "against_winner": loss and told(loss),
    }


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
