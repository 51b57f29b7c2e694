"""The report itself. Each form of it loads what it needs on first use."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from gepa_terminus.errors import require_at_least
from gepa_terminus.report import export
from gepa_terminus.report.findings import Contender, Entry, Findings
from gepa_terminus.report.transcripts import TRANSCRIPT_CHARS
from gepa_terminus.task import Candidate, as_candidate
from gepa_terminus.trial import Trial

if TYPE_CHECKING:
    from rich.console import Console


@dataclass(frozen=True, repr=False)
class Report:
    """Make one with `load_report` or `Report.of`."""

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

    def show(self, console: Console | None = None) -> None:
        """Print a row for each task, the solve rates, the cost and the verdict."""
        from rich import get_console

        from gepa_terminus.report.terminal import show

        show(self.findings, console or get_console())

    def as_dict(self) -> dict[str, Any]:
        """Everything but the transcripts, ready for JSON. What is unknown is None."""
        return export.as_dict(self.findings)

    def write_csv(self, path: str | PathLike[str]) -> None:
        """Write a row for each trial. What is unknown is empty."""
        export.write_csv(self.findings, _with_folder(path))

    def write_html(self, path: str | PathLike[str], *, transcript_chars: int = TRANSCRIPT_CHARS) -> None:
        """Write one page that works offline. Its transcripts are cut to `transcript_chars` between them."""
        from gepa_terminus.report.html import render

        require_at_least(0, transcript_chars=transcript_chars)
        _with_folder(path).write_bytes(render(self.findings, transcript_chars).encode())


def load_report(path: str | PathLike[str], *, reward_key: str | None = None) -> Report:
    """A report of a study, even a running one, or of a `tb` run, a Harbor job, a trial or a folder of them.

    Nothing is locked or written. `reward_key` is as for `read_run`.
    """
    from gepa_terminus.report.from_runs import read_runs
    from gepa_terminus.rollouts.store import FILE_NAME

    given = Path(path).expanduser()
    folder = (given.parent if given.is_file() else given).resolve()
    studies = [*folder.glob(FILE_NAME)] or [*folder.glob(f"*/{FILE_NAME}")]
    if len(studies) != 1:
        findings = read_runs(given, folder.name, reward_key)
        remark = "Run folders do not tell a search's trials from its held-out test, so these rates may mix "
        remark += "them. For a verdict, give the folder of a study."
        remarks = [remark] if studies or findings.several_prompts else []
        return Report(replace(findings, remarks=remarks + findings.remarks))

    from gepa_terminus.report.from_study import read_study

    study = studies[0].parent
    named_alike = study != folder or study.name == "study"
    return Report(read_study(study, f"{study.parent.name}/{study.name}" if named_alike else study.name))


def _with_folder(path: str | PathLike[str]) -> Path:
    file = Path(path).expanduser()
    file.parent.mkdir(parents=True, exist_ok=True)
    return file
