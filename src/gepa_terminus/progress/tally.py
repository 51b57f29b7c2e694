"""Keeps count of one order's trials."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable

from gepa_terminus.harnesses import Activity, Observable
from gepa_terminus.progress.snapshot import Ended, Running, Snapshot
from gepa_terminus.progress.text import Spent
from gepa_terminus.rollouts.job import Job
from gepa_terminus.rollouts.pool import Order, Pool
from gepa_terminus.trial import Trial

type Namer = Callable[[Job], str]


class Tally:
    """Reused trials never reach it, so it counts only what is paid for now."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._running: set[Job] = set()
        self._order: Order | None = None
        self._untold: list[tuple[Job, Trial]] = []
        self._outcomes: dict[str, Counter[str]] = defaultdict(Counter)
        self.spent = Spent()

    def start(self, job: Job) -> None:
        self._running.add(job)

    def settle(self, job: Job, trial: Trial | None) -> None:
        self._running.discard(job)
        if trial:
            self._untold.append((job, trial))
            self.spent = self.spent.plus(trial)

    def snapshot(self, pool: Pool, title: str, name_of: Namer) -> Snapshot:
        with pool.runtime.lock:
            untold, self._untold = self._untold, []
            flights = sorted(pool.flights, key=lambda flight: (flight.started, flight.run.task_ids))
            jobs = [(f, job) for f in flights for job in f.jobs.values() if job in self._running]
            self._order = jobs[0][0].order if jobs else self._order
            left = len(self._order.open_jobs) if self._order else None
        running = []
        for flight, job in jobs:  # Outside the lock, since it reads files.
            task_id, activity = job.task.task_id, None
            if job.cancelled:
                activity = Activity("stopping")
            elif isinstance(pool.harness, Observable):
                activity = pool.harness.activity(flight.run, task_id)
            running.append(Running(task_id, name_of(job), pool.runtime.now() - flight.started, activity))
        ended = [Ended(trial, name_of(job)) for job, trial in untold]
        for each in ended:
            self._outcomes[each.candidate][each.trial.outcome] += 1
        outcomes = sum(self._outcomes.values(), Counter[str]())
        return Snapshot(
            title=title,
            standing=("Solved", self._solved()),
            trials=outcomes.total(),
            trials_left=left,
            ungraded=outcomes["ungraded"],
            spent=self.spent,
            dollars=self.spent.known,
            seconds=time.monotonic() - self._started,
            seconds_left=self.seconds_for(left),
            running=running,
            news=list(ended),
        )

    def seconds_for(self, trials: int | None) -> float | None:
        """At the pace so far, with each running trial taken as half done. None until there is a pace."""
        ended, halves = sum(each.total() for each in self._outcomes.values()), len(self._running) / 2
        if trials is None or ended < max(len(self._running), 1):
            return None
        return (time.monotonic() - self._started) * max(trials - halves, 0) / (ended + halves)

    def _solved(self) -> str:
        sides = (
            f"{name} {each['solved']} of {each['solved'] + each['failed']}".strip()
            for name, each in sorted(self._outcomes.items())
        )
        return ", ".join(sides) or "nothing has ended yet"
