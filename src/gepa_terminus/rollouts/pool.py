"""One limit on running trials, across all candidates, models, attempts and threads."""

import heapq
import itertools
import logging
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from gepa_terminus.causes import Cause
from gepa_terminus.errors import HarnessError, StudyError
from gepa_terminus.harnesses import Harness, Observable, Run
from gepa_terminus.harnesses.machine.engine import found_no_network
from gepa_terminus.harnesses.machine.mishaps import raise_if_out_of_room
from gepa_terminus.harnesses.pins import has_answered, pin_answered
from gepa_terminus.pricing import Prices, repriced
from gepa_terminus.rollouts.first_answer import FirstAnswer, shows_answer
from gepa_terminus.rollouts.health import Health
from gepa_terminus.rollouts.job import Job
from gepa_terminus.rollouts.keys import fingerprint
from gepa_terminus.rollouts.runtime import Runtime
from gepa_terminus.rollouts.study import Study
from gepa_terminus.rollouts.vetting import Vetting
from gepa_terminus.trial import Trial
from gepa_terminus.usage import Usage

logger = logging.getLogger(__name__)


class Account(Protocol):
    """Pays for an order's trials. Its methods are called under the pool's lock."""

    def has_room(self) -> bool:
        """Whether another trial may start beside its running ones. If not, the queue waits for one to end."""

    def admit(self, job: Job) -> bool:
        """Asked just before each try of a job. A refused job is done."""

    def settle(self, job: Job, trial: Trial | None) -> None:
        """Told of each admitted try. `trial` is None if it was cancelled before it cost anything."""


@dataclass(eq=False)
class Order:
    """One caller's jobs, which an error ends together."""

    account: Account | None = None
    error: BaseException | None = None
    open_jobs: set[Job] = field(default_factory=set)
    claimed: Counter[str] = field(default_factory=Counter)
    """How many of the study's trials, by key, this order has had."""


@dataclass(eq=False)
class Flight:
    order: Order
    run: Run
    jobs: dict[str, Job]
    """By task id, until each one's trial ends."""
    started: float
    began_calm: bool

    @property
    def slots(self) -> int:
        return min(self.run.slots, len(self.jobs))


class Pool:
    def __init__(
        self,
        harness: Harness,
        *,
        n_concurrent: int,
        runs_dir: Path,
        prompt_path: Path,
        max_retries: int = 2,
        prices: Prices | None = None,
        study: Study | None = None,
    ) -> None:
        self._vetting = study.vetting if study else Vetting(harness)
        self.harness, self.study, self.prices = harness, study, prices or {}
        self.n_concurrent, self.runtime = n_concurrent, Runtime()
        self.flights: set[Flight] = set()
        self.usage = Usage()
        """Of every trial that this pool ran, retried ones too."""
        self._runs_dir, self._prompt_path, self._max_retries = runs_dir, prompt_path, max_retries
        self._health = Health(n_concurrent)
        self._first_answers: dict[str, FirstAnswer] = defaultdict(lambda: FirstAnswer(n_concurrent))
        self._kept_pins: dict[str, str] = {}
        self._queue: list[tuple[float, float, int, Order, list[Job]]] = []
        self._arrivals = itertools.count()
        self._seconds: dict[str, float] = {}
        self._busy = 0

    @contextmanager
    def order(self, account: Account | None = None) -> Iterator[Order]:
        """Leaving the block cancels what is unfinished, and waits until nothing of it is running."""
        order = Order(account)
        try:
            try:
                yield order
            except Exception as error:
                self._let_paid_trials_end(order)
                raise_if_out_of_room(error)
                raise
        except BaseException:
            with self.runtime.lock:
                self.cancel(order, order.open_jobs)
                for flight in self.flights:
                    if flight.order is order:  # Even one that has given all its trials may be slow to exit.
                        flight.run.cancelled.set()
            raise
        finally:
            self.cancel(order, order.open_jobs)
            self.runtime.wait(lambda: all(flight.order is not order for flight in self.flights))

    def _let_paid_trials_end(self, order: Order) -> None:
        """A study can keep the trials that are running. A run of several would start more, so it is ended."""
        if self.study:
            with self.runtime.lock:
                order.error = order.error or HarnessError("The order has ended.")
                alone = {job for f in self.flights if len(f.run.task_ids) == 1 for job in f.jobs.values()}
                self.cancel(order, order.open_jobs - alone)
                if order.open_jobs:
                    logger.warning("Stopping once %d running trials have ended.", len(order.open_jobs))
            self.runtime.wait(lambda: not order.open_jobs)

    def submit(self, order: Order, groups: Iterable[Sequence[Job]]) -> None:
        """Queue jobs. A group shares one run of the harness: one candidate, one model, distinct tasks."""
        with self.runtime.lock:
            for group in groups:
                if jobs := [job for job in group if not self._reuse(order, job)]:
                    order.open_jobs.update(jobs)
                    self._enqueue(order, jobs)
            self._dispatch()

    def wait(self, order: Order, ready: Callable[[], Any] | None = None) -> None:
        """Block until `ready()`, or until all of the order's jobs are done. Raises the order's error."""
        self.runtime.wait(lambda: order.error or (ready() if ready else not order.open_jobs))
        if order.error:
            raise order.error

    def cancel(self, order: Order, jobs: Iterable[Job]) -> None:
        with self.runtime.lock:
            running = {job for flight in self.flights for job in flight.jobs.values()}
            for job in list(jobs):
                job.cancelled = True
                if job not in running:
                    self._finish(order, job)
            for flight in self.flights:
                if flight.jobs and all(job.cancelled for job in flight.jobs.values()):
                    flight.run.cancelled.set()
            self._dispatch()

    def vet_again(self, jobs: Iterable[Job]) -> None:
        """Fail the passes that later trials have shown to lack a check."""
        for job in jobs:
            if job.trial and job.trial.outcome == "solved" and not job.reused:
                vetted = self._vetting.vet(job.trial, self._runs_dir)
                if self.study and vetted.outcome != "solved":
                    self.study.amend(job.trial, vetted)
                job.tries[-1] = vetted

    @property
    def idle_slots(self) -> int:
        """Slots that neither a running nor a queued job will take."""
        queued = sum(not job.done for *_, jobs in self._queue for job in jobs)
        idle = self._health.slots - self._busy - queued
        return min(idle, 0) if queued else idle

    def expected_seconds(self, task_id: str) -> float:
        return self._seconds.get(task_id) or self.harness.tasks()[task_id].time_limit or 0

    @cached_property
    def _pins(self) -> dict[str, str]:
        return self.study.pins() if self.study else {}

    def _reuse(self, order: Order, job: Job) -> bool:
        if self.study is None or job.fresh:
            return False
        key = self.study.key_of(job)
        stored = self.study.graded(key, order.claimed[key])
        order.claimed[key] += 1
        if stored:
            job.tries, job.reused, job.done = [stored], True, True
            pin_answered(self._pins, job.task.model_name)
        return job.done

    def _enqueue(self, order: Order, jobs: list[Job]) -> None:
        for job in jobs:
            self._health.expect(job.task.task_id)
            self._first_answers[job.task.model_name].expect(job.task.task_id)
        seconds = sum(self.expected_seconds(job.task.task_id) for job in jobs)
        heapq.heappush(self._queue, (jobs[0].priority, -seconds, next(self._arrivals), order, jobs))

    def _dispatch(self) -> None:
        while self._queue:
            *_, order, group = self._queue[0]
            jobs, free = [job for job in group if not job.done], self._health.slots - self._busy
            # A run keeps the concurrency that it started with, so a group waits for all that it can use.
            wanted = min(len(jobs), self._health.slots)
            if (
                jobs
                and not order.error
                and (free < wanted or (order.account and not order.account.has_room()))
            ):
                return
            heapq.heappop(self._queue)
            for job in jobs:
                if order.error or (order.account and not order.account.admit(job)):
                    self._finish(order, job)
            if jobs := [job for job in jobs if not job.done]:
                self._launch(order, jobs, free)

    def _launch(self, order: Order, jobs: list[Job], slots: int) -> None:
        run = Run(
            candidate=jobs[0].candidate,
            model_name=jobs[0].task.model_name,
            task_ids=tuple(job.task.task_id for job in jobs),
            slots=slots,
            folder=self._runs_dir / f"temp_gepa_run_{time.strftime('%Y%m%d%H%M%S')}_{uuid.uuid4().hex[:8]}",
            prompt_path=self._prompt_path,
            pins=self._pins,
            meter=jobs[0].meter,
        )
        by_task = {job.task.task_id: job for job in jobs}
        flight = Flight(order, run, by_task, self.runtime.now(), self._health.calm)
        self.flights.add(flight)
        self._busy += flight.slots
        try:
            if self.study:
                self.study.note_launch(run.folder, jobs, may_change=order.account is None)
        except Exception as error:  # This thread may be another order's.
            order.error = order.error or error
            self._land(flight)
            return
        self.runtime.run(
            self.harness,
            run,
            lambda trial: self._on_trial(flight, trial),
            lambda end: self._on_end(flight, end),
        )

    def _on_trial(self, flight: Flight, trial: Trial) -> None:
        job, model = flight.jobs[trial.task_id], flight.run.model_name
        usage = repriced(trial.usage, model, self.prices)
        trial = self._vetting.vet(trial.replace(model_name=model, usage=usage), flight.run.folder)
        if shows_answer(trial):
            pin_answered(self._pins, model)
        if self.study:
            trial = self.study.add(flight.run.folder, trial)
            if (pins := dict(self._pins)) != self._kept_pins:
                self.study.keep_pins(pins)
                self._kept_pins = pins
        level = logging.WARNING if trial.outcome == "ungraded" and not job.cancelled else logging.INFO
        logger.log(level, "%s is %s. %s", trial.task_id, trial.outcome, trial.reason)
        with self.runtime.lock:
            self.usage += usage
            if trial.seconds and trial.outcome != "ungraded":
                self._seconds[trial.task_id] = trial.seconds
            self._release(flight, job, trial)
            if found_no_network(trial) and self._busy and not job.cancelled:
                self._health.make_do_with(self._busy)  # It waits for one of ours to end, and keeps its tries.
                self._enqueue(flight.order, [job])
            else:
                self._count_try(flight, job, trial)
            self._dispatch()

    def _count_try(self, flight: Flight, job: Job, trial: Trial) -> None:
        order = flight.order
        if not (job.cancelled and trial.cause is Cause.UNFINISHED):
            job.tries.append(trial)
            try:
                self._health.note(trial, began_calm=flight.began_calm, candidate=fingerprint(job.candidate))
                if not self._has_answered(trial.model_name):
                    self._first_answers[trial.model_name].note(
                        trial, last_try=not job.may_retry(self._max_retries)
                    )
            except HarnessError as error:
                order.error = order.error or error
        if job.tries and job.may_retry(self._max_retries):
            job.priority = job.priority if job.retry_priority is None else job.retry_priority
            self._enqueue(order, [job])
        else:
            self._finish(order, job)

    def _has_answered(self, model_name: str) -> bool:
        """Whether the model has replied in this pool's or the study's trials, running ones included."""
        if not has_answered(self._pins, model_name) and isinstance(self.harness, Observable):
            running = [
                (f.run, task) for f in self.flights if f.run.model_name == model_name for task in f.jobs
            ]
            # A first turn may be counted before its reply, and a command may come before any turn.
            activities = (self.harness.activity(*each) for each in running)
            if any(it.turn > 1 or (it.turn and it.command) for it in activities):
                pin_answered(self._pins, model_name)
        return has_answered(self._pins, model_name)

    def _on_end(self, flight: Flight, end: Future[None]) -> None:
        order = flight.order
        order.error = order.error or end.exception()
        if missing := [task_id for task_id, job in flight.jobs.items() if not job.cancelled]:
            order.error = order.error or HarnessError(f"The harness gave no trial of {missing[0]}.")
        self._land(flight)
        try:
            if self.study and not isinstance(end.exception(), StudyError):
                self.study.close_launch(flight.run.folder)
        except Exception as error:  # A full disk, say. Nobody but the order's owner can be told.
            order.error = order.error or error
        self._dispatch()

    def _land(self, flight: Flight) -> None:
        for job in list(flight.jobs.values()):
            self._release(flight, job, None)
            self._finish(flight.order, job)
        self.flights.remove(flight)

    def _release(self, flight: Flight, job: Job, trial: Trial | None) -> None:
        self._busy -= flight.slots
        del flight.jobs[job.task.task_id]
        self._busy += flight.slots
        if flight.order.account:
            flight.order.account.settle(job, trial)

    def _finish(self, order: Order, job: Job) -> None:
        job.done = True
        order.open_jobs.discard(job)
