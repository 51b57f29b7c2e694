"""One limit on running trials, across all candidates, models, attempts and threads."""

import heapq
import itertools
import logging
import math
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from gepa_terminus._events import Events, Spending, TrialEnded, TrialStarted
from gepa_terminus._pricing import Prices
from gepa_terminus._util.hashing import hash_of
from gepa_terminus.causes import Cause
from gepa_terminus.errors import HarnessError, raise_if_out_of_room
from gepa_terminus.harnesses import Activity, Harness, HasCapacity, Observable, Run
from gepa_terminus.harnesses._pins import has_answered, pin_answered
from gepa_terminus.scheduler._budget import Budget
from gepa_terminus.scheduler._health import DeadModelDetector, OutageDetector
from gepa_terminus.scheduler._job import Job
from gepa_terminus.scheduler._recorder import Recorder
from gepa_terminus.scheduler._runtime import Runtime
from gepa_terminus.scheduler._throttle import Throttle
from gepa_terminus.study._study import Study
from gepa_terminus.trial import Totals, Trial

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class JobGroup:
    """One caller's jobs. They share a budget, and an error ends them together."""

    budget: Budget | None
    events: Events
    error: BaseException | None = None
    open_jobs: set[Job] = field(default_factory=set)
    claimed: Counter[str] = field(default_factory=Counter)
    """How many of the study's trials, by key, this group has had."""
    jobs_to_come: int = 0
    """How many more its caller expects to submit, for the display."""


@dataclass(eq=False)
class _ActiveRun:
    group: JobGroup
    run: Run
    jobs: dict[str, Job]
    """By task id, until each one's trial ends."""
    began_before_faults: bool

    @property
    def slots(self) -> int:
        return min(self.run.slots, len(self.jobs))


class Pool:
    """A queue of jobs, which it runs on a harness, retries if they are ungraded, and reuses from a study."""

    def __init__(
        self,
        harness: Harness,
        *,
        n_concurrent: int,
        runs_dir: Path,
        prompt_path: Path,
        max_retries: int,
        prices: Prices,
        study: Study | None,
    ) -> None:
        self.harness, self.study = harness, study
        self.n_concurrent, self.prices = n_concurrent, prices
        self.recorder = Recorder(harness, study, prices, runs_dir)
        self.totals = Totals()
        self._runs_dir, self._prompt_path = runs_dir, prompt_path
        self._max_retries = max_retries
        self._runtime = Runtime()
        self._throttle = Throttle(n_concurrent)
        self._outage = OutageDetector()
        self._dead_model: dict[str, DeadModelDetector] = defaultdict(lambda: DeadModelDetector(n_concurrent))
        self._active: set[_ActiveRun] = set()
        self._queue: list[tuple[float, float, int, JobGroup, list[Job]]] = []
        self._arrivals = itertools.count()
        self._seconds: dict[str, float] = {}
        self._busy = 0

    @contextmanager
    def group(self, budget: Budget | None, events: Events) -> Iterator[JobGroup]:
        """Leaving the block cancels what is unfinished, and waits until nothing of it is running."""
        group = JobGroup(budget, events)
        try:
            yield group
        except BaseException as error:
            group.error = group.error or error
            if self.study and isinstance(error, Exception):
                self._let_paid_trials_end(group)
            raise_if_out_of_room(error)
            raise
        finally:
            self._cancel(group, keep=set())
            self._runtime.wait(lambda: all(active.group is not group for active in self._active))

    def _let_paid_trials_end(self, group: JobGroup) -> None:
        """A study can keep the trials that are running. A run of several would start more, so it is ended."""
        with self._runtime.lock:
            alone = {job for it in self._active if len(it.run.task_ids) == 1 for job in it.jobs.values()}
            self._cancel(group, keep=alone)
            if group.open_jobs:
                logger.warning("Stopping once %d running trials have ended.", len(group.open_jobs))
        self._runtime.wait(lambda: not group.open_jobs)

    def _cancel(self, group: JobGroup, keep: set[Job]) -> None:
        with self._runtime.lock:
            running = {job for active in self._active for job in active.jobs.values()}
            for job in group.open_jobs - keep:
                job.cancelled = True
                if job not in running:
                    self._finish(group, job)
            # After an error, even a run that has given all its trials is hurried to its exit.
            for active in self._active:
                unwanted = all(job.cancelled for job in active.jobs.values())
                if active.group is group and unwanted and (active.jobs or group.error):
                    active.run.cancelled.set()
            self._dispatch(group)

    def submit(self, group: JobGroup, runs: Iterable[Sequence[Job]]) -> None:
        """Queue jobs, a sequence for each run of the harness: one candidate, one model, distinct tasks."""
        unstored = [[job for job in jobs if not self._reuse(group, job)] for jobs in runs]
        with self._runtime.lock:
            for jobs in filter(None, unstored):
                group.open_jobs.update(jobs)
                self._enqueue(group, jobs)
            self._dispatch(group)

    def call[T](self, function: Callable[[], T], then: Callable[[Future[T]], None]) -> None:
        """Call `function` in the background, and `then` with how it went, and wake whoever waits."""
        self._runtime.call(function, then)

    def wait(self, group: JobGroup, ready: Callable[[], Any] | None = None) -> None:
        """Block until `ready()`, or until all of the group's jobs are done. Raises the group's error."""
        self._runtime.wait(lambda: group.error or (ready() if ready else not group.open_jobs))
        if group.error:
            raise group.error

    def run(self, runs: Iterable[Sequence[Job]], budget: Budget | None, events: Events) -> None:
        """Submit jobs as a group of their own, and wait for them."""
        with self.group(budget, events) as group:
            self.submit(group, runs)
            self.wait(group)

    @property
    def idle_slots(self) -> int:
        """Slots that neither a running nor a queued job will take."""
        queued = sum(not job.done for *_, jobs in self._queue for job in jobs)
        idle = self._throttle.slots - self._busy - queued
        return min(idle, 0) if queued else idle

    def expected_seconds(self, task_id: str) -> float:
        return self._seconds.get(task_id) or self.harness.tasks()[task_id].time_limit or 0

    def _reuse(self, group: JobGroup, job: Job) -> bool:
        if self.study is None or job.fresh:
            return False
        key = job.key(self.study)
        stored = self.study.graded(key, group.claimed[key])
        group.claimed[key] += 1
        if stored:
            job.tries = [stored]
            job.reused = job.done = True
            pin_answered(self.recorder.pins, job.task.model_name)
        return job.done

    def _enqueue(self, group: JobGroup, jobs: list[Job]) -> None:
        for job in jobs:
            self._outage.expect(job.task.task_id)
            self._dead_model[job.task.model_name].expect(job.task.task_id)
        seconds = sum(self.expected_seconds(job.task.task_id) for job in jobs)
        heapq.heappush(self._queue, (jobs[0].priority, -seconds, next(self._arrivals), group, jobs))

    def _dispatch(self, changed: JobGroup) -> None:
        """Start what can start, and tell the group that has changed what it has spent."""
        while self._queue:
            *_, group, queued = self._queue[0]
            jobs, free = [job for job in queued if not job.done], self._throttle.slots - self._busy
            # A run keeps the concurrency that it started with, so it waits for all that it can use.
            no_slots = free < min(len(jobs), self._throttle.slots)
            if jobs and not group.error and (no_slots or (group.budget and not group.budget.has_room())):
                break
            heapq.heappop(self._queue)
            for job in jobs:
                if group.error or (group.budget and not group.budget.admit(job)):
                    self._finish(group, job)
            if jobs := [job for job in jobs if not job.done]:
                self._launch(group, jobs, free)
        n_open = len(changed.open_jobs) + changed.jobs_to_come
        unlimited = Spending(self.totals, self.totals.usage.cost, None, math.inf, n_open)
        changed.events.emit(changed.budget.spending(n_open) if changed.budget else unlimited)

    def _launch(self, group: JobGroup, jobs: list[Job], slots: int) -> None:
        by_task = {job.task.task_id: job for job in jobs}
        run = Run(
            candidate=jobs[0].candidate,
            model_name=jobs[0].task.model_name,
            task_ids=tuple(by_task),
            slots=slots,
            folder=self._runs_dir / f"temp_gepa_run_{time.strftime('%Y%m%d%H%M%S')}_{uuid.uuid4().hex[:8]}",
            prompt_path=self._prompt_path,
            pins=self.recorder.pins,
            meter=group.budget.meter_for(jobs[0]) if group.budget else None,
        )
        active = _ActiveRun(group, run, by_task, self._outage.last_was_graded)
        self._active.add(active)
        self._busy += active.slots
        for task_id, job in by_task.items():
            group.events.emit(
                TrialStarted(id(job), task_id, job.label, partial(self._activity, run, task_id))
            )
        trials = self.recorder.trials(run, jobs, allow_edits=group.budget is None)
        self._runtime.run(trials, partial(self._on_trial, active), partial(self._on_end, active))

    def _activity(self, run: Run, task_id: str) -> Activity | None:
        if run.cancelled.is_set():
            return Activity("stopping")
        return self.harness.activity(run, task_id) if isinstance(self.harness, Observable) else None

    def _on_trial(self, active: _ActiveRun, trial: Trial) -> None:
        job, group = active.jobs[trial.task_id], active.group
        self.totals = self.totals.plus(trial)
        if trial.seconds and trial.outcome != "ungraded":
            self._seconds[trial.task_id] = trial.seconds
        self._release(active, job, trial)
        crowded = trial.cause is Cause.SANDBOX and self._busy and not job.cancelled
        if crowded and isinstance(self.harness, HasCapacity) and self.harness.found_no_room(trial):
            self._throttle.limit_to(self._busy)  # It waits for one of ours to end, and keeps its tries.
            self._enqueue(group, [job])
        else:
            self._count_try(active, job, trial)
        self._dispatch(group)

    def _count_try(self, active: _ActiveRun, job: Job, trial: Trial) -> None:
        group = active.group
        if not (job.cancelled and trial.cause is Cause.UNFINISHED):
            job.tries.append(trial)
            try:
                trial.raise_if_fatal()
                self._throttle.note(trial)
                candidate = hash_of(job.candidate)
                self._outage.note(trial, candidate, began_before_faults=active.began_before_faults)
                if not self._has_answered(trial.model_name):
                    self._dead_model[trial.model_name].note(
                        trial, last_try=not job.may_retry(self._max_retries)
                    )
            except HarnessError as error:
                group.error = group.error or error
        if job.tries and job.may_retry(self._max_retries):
            job.priority = job.priority if job.retry_priority is None else job.retry_priority
            self._enqueue(group, [job])
        else:
            self._finish(group, job)

    def _has_answered(self, model_name: str) -> bool:
        """Whether the model has replied in this pool's or the study's trials, running ones included."""
        if not has_answered(self.recorder.pins, model_name):
            runs = [active for active in self._active if active.run.model_name == model_name]
            activities = (self._activity(active.run, task_id) for active in runs for task_id in active.jobs)
            # A first turn may be counted before its reply, and a command may come before any turn.
            if any(it.turn > 1 or (it.turn and it.command) for it in activities if it):
                pin_answered(self.recorder.pins, model_name)
        return has_answered(self.recorder.pins, model_name)

    def _on_end(self, active: _ActiveRun, end: Future[None]) -> None:
        group = active.group
        group.error = group.error or end.exception()
        for task_id, job in list(active.jobs.items()):
            if not job.cancelled:
                group.error = group.error or HarnessError(f"The harness gave no trial of {task_id}.")
            self._release(active, job, None)
            self._finish(group, job)
        self._active.remove(active)
        self._dispatch(group)

    def _release(self, active: _ActiveRun, job: Job, trial: Trial | None) -> None:
        self._busy -= active.slots
        del active.jobs[job.task.task_id]
        self._busy += active.slots
        if active.group.budget:
            active.group.budget.settle(trial, active.run.meter)
        active.group.events.emit(TrialEnded(id(job), job.label, job.side, trial))

    def _finish(self, group: JobGroup, job: Job) -> None:
        job.done = True
        group.open_jobs.discard(job)
