"""A paired test that repeats the tasks where two sides are likeliest to disagree, until it has an answer."""

import math
from collections import Counter
from dataclasses import dataclass, field

from gepa_terminus._comparison import MOST_ATTEMPTS, Comparison, likely_detectable
from gepa_terminus._events import Events
from gepa_terminus.evaluation._paired_test import PairedTest, Sides
from gepa_terminus.evaluation._plan import Plan, seconds_per_trial
from gepa_terminus.scheduler._budget import Budget
from gepa_terminus.scheduler._job import Job
from gepa_terminus.scheduler._pool import JobGroup
from gepa_terminus.study._looks import Look
from gepa_terminus.study._store import SIDES
from gepa_terminus.task import TerminalBenchTask
from gepa_terminus.trial import Trial

_PRIOR = 0.35
"""The passes, and the failures, that a task is taken to have before any trial. Most tasks never vary."""
_GROWTH_BETWEEN_LOOKS = 1.4
_LAST_EARLY_LOOK = 0.8


@dataclass(eq=False)
class _Task:
    """What the choice of the next pair may know of a task. It never knows which side passed."""

    task: TerminalBenchTask
    weight: float
    graded: list[int] = field(default_factory=lambda: [0, 0])
    passes: int = 0
    dollars: float = 0
    pairs: int = 0
    """Stored or asked for."""
    open_jobs: int = 0
    lost_jobs: int = 0
    """Those that ended with no graded trial."""

    def add(self, side: int, trial: Trial, usual_cost: float) -> None:
        self.graded[side] += trial.outcome != "ungraded"
        self.passes += trial.outcome == "solved"
        self.dollars += usual_cost if trial.usage.cost is None else trial.usage.cost

    @property
    def may_repeat(self) -> bool:
        """Not if it seems broken, nor with as many pairs running as have ended."""
        return max(self.open_jobs, 2 * self.lost_jobs) < 2 * min(self.graded)

    @property
    def worth(self) -> float:
        """The fall in the variance of the difference that one more pair brings, as in Neyman's allocation."""
        passes, total = self.passes + _PRIOR, sum(self.graded) + 2 * _PRIOR
        disagreement = passes * (total - passes) / (total * (total + 1))
        return self.weight**2 * disagreement / (self.pairs * (self.pairs + 1))

    def cost(self, usual_cost: float) -> float:
        """Of its next trial, in usual trials."""
        return (self.dollars / usual_cost + _PRIOR) / (sum(self.graded) + _PRIOR) if usual_cost else 1


class AdaptiveTest:
    """One call's spending on a paired test: a pair of trials for each task, and then the most telling pairs.

    It stops at the end of its budget, at `most_attempts` pairs a task on average, or at a clear answer.
    """

    def __init__(self, test: PairedTest, budget: Budget, most_attempts: int = MOST_ATTEMPTS) -> None:
        self._test, self._pool, self._budget = test, test.pool, budget
        self._stored = test.stored()
        sizes = Counter(test.families[task.task_id] for task in test.tasks)
        look = test.judged(self._stored)
        self._is_settled = bool(look and test.compare(self._stored, look).is_settled)
        self._n_families = len(sizes)
        repeats = len(sizes) >= Comparison.FEWEST_TASKS and not self._is_settled
        self._most_pairs = len(test.tasks) * (most_attempts if repeats else 1)
        self._tasks = {task: _Task(task, 1 / sizes[test.families[task.task_id]]) for task in test.tasks}
        by_name = {(task.task_id, task.model_name): it for task, it in self._tasks.items()}
        for side, trials in enumerate(self._stored):
            for trial in trials:
                by_name[trial.task_id, trial.model_name].add(side, trial, budget.trial_cost)
        self.first_jobs: list[Job] = []
        """Those that give each task its first pair, and finish any pair that was interrupted."""
        self._open: list[Job] = []
        self._ended: list[Job] = []
        self._turn = self._n_pairs = 0
        verdicts = [look for look in test.record.looks if look.final and look.pair == test.pair]
        self._pairs_judged = verdicts[-1].n_trials // 2 if verdicts else 0

    @property
    def trials(self) -> Sides:
        """Each side's, with retried ones. A running job has none yet."""
        before, after = (
            stored + [trial for job in self._ended if job.side == side for trial in job.tries]
            for stored, side in zip(self._stored, SIDES, strict=True)
        )
        return before, after

    def plan(self, nothing_to_do: str = "") -> Plan:
        """What it would spend if no clear answer came. `nothing_to_do` is a reason why it will not run."""
        budget, tasks, slots = self._budget, self._test.tasks, self._pool.n_concurrent
        done, a_round = budget.totals.graded, 2 * len(tasks)
        trial_cost = budget.trial_cost if done else budget.typical_trial_cost
        by_cost = budget.max_cost / trial_cost if budget.max_cost and trial_cost else math.inf
        trials = max(int(min(by_cost, budget.max_trials or math.inf, 2 * self._most_pairs)), a_round, done)
        reason = nothing_to_do or "The verdict is clear already, so no task is repeated." * self._is_settled
        trials = done if reason else trials
        seen = (trial.seconds for side in self._stored for trial in side)
        seconds = seconds_per_trial(self._pool.harness, tasks, seen)
        return Plan(
            test_ids=tuple(sorted(task.task_id for task in tasks)),
            n_test=len(tasks),
            test_attempts=trials // a_round,
            adaptive=True,
            max_trials=budget.max_trials,
            max_cost=budget.max_cost,
            trials=trials,
            trial_cost=trial_cost if budget.priced else None,
            cost=trials * trial_cost if budget.priced else None,
            hours=math.ceil((trials - done) / slots) * seconds / 3600,
            detectable=likely_detectable(self._n_families, trials / a_round, adaptive=True),
            n_concurrent=slots,
            trials_done=done,
            warnings=(reason,) if reason else (),
        )

    def run(self, events: Events) -> Comparison:
        test = self._test
        with self._pool.group(self._budget, events) as group:
            look = self._spend(group)
        return test.conclude(self.trials, look or test.look_at(self.trials, adaptive=True))

    def _spend(self, group: JobGroup) -> Look | None:
        """Returns the look at which it stopped early, if it did."""
        for it in self._tasks.values():
            while it.pairs < (1 if self._is_settled else max(*it.graded, 1)):
                self.first_jobs += self._next_pair(it)
        self._submit(group, self.first_jobs)
        next_look = max(len(self._tasks), _GROWTH_BETWEEN_LOOKS * self._pairs_judged, self._pairs_ended)
        while self._fill(group):
            self._pool.wait(group, lambda: any(job.done for job in self._open))
            self._take_in()
            if self._pairs_ended >= next_look and all(job.done for job in self.first_jobs):
                next_look = _GROWTH_BETWEEN_LOOKS * self._pairs_ended
                if look := self._look_early(group):
                    return look
        group.jobs_to_come = 0
        self._pool.recorder.audit_again(self._ended)
        return None

    def _look_early(self, group: JobGroup) -> Look | None:
        test, done = self._test, self._pairs_ended - self._pairs_judged
        progress = done / (done + len(self._open) / 2 + self._pairs_left or 1)
        if not (self._pairs_left and 0 < progress < _LAST_EARLY_LOOK):
            return None
        look = test.look_at(self.trials, adaptive=True, progress=progress)
        if not test.compare(self.trials, look).is_settled:
            return None
        # The trials that end first are no fair sample, so the answer must stand with those under way.
        group.jobs_to_come = 0
        self._pool.wait(group)
        self._take_in()
        self._pool.recorder.audit_again(self._ended)
        return look if test.compare(self.trials, look).is_settled else None

    @property
    def _pairs_ended(self) -> int:
        return self._n_pairs - math.ceil(len(self._open) / 2)

    @property
    def _pairs_left(self) -> int:
        return max(int(min(self._budget.left / 2, self._most_pairs - self._n_pairs)), 0)

    def _fill(self, group: JobGroup) -> bool:
        """Give idle slots the pairs that are worth most for their cost. False once nothing is running."""
        usual = self._budget.trial_cost if self._budget.max_cost else 0
        while self._pairs_left and (self._pool.idle_slots > 0 or not self._open):
            # The budget takes every trial for a usual one, and a trial that it stops is money lost.
            excess = sum(max(self._tasks[job.task].cost(usual) - 1, 0) for job in self._open)
            room = self._budget.left - excess
            choices = [it for it in self._tasks.values() if it.may_repeat and 2 * it.cost(usual) <= room]
            if not choices:
                break
            best = max(choices, key=lambda it: it.worth / it.cost(usual))
            self._submit(group, self._next_pair(best))
        return bool(self._open)

    def _next_pair(self, it: _Task) -> list[Job]:
        """The jobs of a task's next pair, less any that the study has."""
        jobs = self._test.jobs(it.task, self._turn)
        jobs = [job for job in jobs if it.graded[SIDES.index(job.side)] <= it.pairs]
        it.pairs += 1
        it.open_jobs += len(jobs)
        self._n_pairs += 1
        self._turn += 1
        return jobs

    def _submit(self, group: JobGroup, jobs: list[Job]) -> None:
        for job in jobs:
            job.fresh = True
        self._open += jobs
        group.jobs_to_come = int(max(min(2 * self._pairs_left, self._budget.left - len(jobs)), 0))
        self._pool.submit(group, ([job] for job in jobs))

    def _take_in(self) -> None:
        for job in [job for job in self._open if job.done]:
            self._open.remove(job)
            self._ended.append(job)
            it = self._tasks[job.task]
            it.open_jobs -= 1
            it.lost_jobs += not job.trial or job.trial.outcome == "ungraded"
            for trial in job.tries:
                it.add(SIDES.index(job.side), trial, self._budget.trial_cost)
