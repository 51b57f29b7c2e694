"""Runs a harness, and prices, audits and stores each of its trials. It needs none of the pool's lock."""

import logging
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from functools import cached_property
from pathlib import Path

from gepa_terminus._pricing import Prices, repriced
from gepa_terminus.errors import StudyError
from gepa_terminus.harnesses import Harness, Run
from gepa_terminus.harnesses._audit import CheckAudit
from gepa_terminus.harnesses._pins import Pins, pin_answered
from gepa_terminus.scheduler._health import check_caching
from gepa_terminus.scheduler._job import Job
from gepa_terminus.study._study import Study
from gepa_terminus.trial import Trial

logger = logging.getLogger(__name__)


class Recorder:
    def __init__(self, harness: Harness, study: Study | None, prices: Prices, runs_dir: Path) -> None:
        self._harness, self._study = harness, study
        self._prices, self._runs_dir = prices, runs_dir
        self._audit = study.audit if study else CheckAudit(harness)
        self._kept_pins: Pins = {}
        self._caching_checked: set[str] = set()

    @cached_property
    def pins(self) -> Pins:
        return self._study.pins() if self._study else {}

    def trials(self, run: Run, jobs: Sequence[Job], *, allow_edits: bool) -> Generator[Trial]:
        study = self._study
        if study:
            tasks = [job.task for job in jobs]
            study.note_launch(run.folder, run.candidate, tasks, jobs[0].stored_purpose, allow_edits)
        try:
            with closing(self._harness.run(run)) as trials:
                for trial in trials:
                    yield self._record(run, trial)
        except StudyError:
            study = None  # The launch stays open, so that the next start reads its trials from their folders.
            raise
        finally:
            if study:
                study.close_launch(run.folder)

    def _record(self, run: Run, trial: Trial) -> Trial:
        model = run.model_name
        usage = repriced(trial.usage, model, self._prices)
        trial = self._audit.audit(trial.replace(model_name=model, usage=usage), run.folder)
        if trial.outcome != "ungraded" or usage.output_tokens:
            pin_answered(self.pins, model)
        if self._study:
            trial = self._study.add(run.folder, trial)
            if (pins := dict(self.pins)) != self._kept_pins:
                self._study.keep_pins(pins)
                self._kept_pins = pins
        level = (
            logging.WARNING if trial.outcome == "ungraded" and not run.cancelled.is_set() else logging.INFO
        )
        logger.log(level, "%s is %s. %s", trial.task_id, trial.outcome, trial.reason)
        if model not in self._caching_checked and check_caching(trial):
            self._caching_checked.add(model)
        return trial

    def audit_again(self, jobs: Iterable[Job]) -> None:
        """Fail the passes that later trials have shown to lack a check."""
        for job in jobs:
            if job.trial and job.trial.outcome == "solved" and not job.reused:
                audited = self._audit.audit(job.trial, self._runs_dir)
                if self._study and audited.outcome != "solved":
                    self._study.amend(job.trial, audited)
                job.tries[-1] = audited
