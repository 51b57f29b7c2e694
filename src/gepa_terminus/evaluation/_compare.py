"""Runs two candidates side by side, or compares two finished runs."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, Literal, overload

from gepa_terminus._comparison import Comparison, verdict_on
from gepa_terminus._events import Events
from gepa_terminus._util.arguments import require_attempts
from gepa_terminus.adapter import TerminusAdapter
from gepa_terminus.evaluation._evaluate import announced, plan_jobs
from gepa_terminus.evaluation._plan import Plan
from gepa_terminus.evaluation._splits import families_of
from gepa_terminus.evaluation._tuned import leave_out, tuned_on
from gepa_terminus.report import Report
from gepa_terminus.scheduler._budget import Budget
from gepa_terminus.scheduler._job import Job, Reserve
from gepa_terminus.scheduler._pool import Pool
from gepa_terminus.study._store import SIDES, Purpose, name_of_pair
from gepa_terminus.task import Candidate, CandidateLike, TerminalBenchTask, as_candidate
from gepa_terminus.trial import Trial

logger = logging.getLogger(__name__)


@overload
def compare(*arguments: Any, dry_run: Literal[True], **options: Any) -> Plan: ...
@overload
def compare(*arguments: Any, **options: Any) -> Comparison: ...
def compare(  # type: ignore[misc]
    adapter: TerminusAdapter,
    tasks: Iterable[TerminalBenchTask],
    baseline: CandidateLike,
    candidate: CandidateLike,
    *,
    n_attempts: int = 3,
    max_cost: float | None = None,
    max_metric_calls: int | None = None,
    progress: bool = True,
    dry_run: bool = False,
) -> Comparison | Plan:
    """Run two candidates on the same tasks, and say whether the second solves more. Use it to judge an edit.

    The two take turns, so that a provider's bad hour hits both alike. Only the trials of this same pair
    are reused. Tasks on which a search is known to have tuned either one are left out, with a warning.

    Args:
        max_cost: The most dollars, with what a study's earlier calls spent on this pair.
        max_metric_calls: The most trials, counted likewise. At either limit, the verdict is on what was run.
        progress: Show the plan, and then each trial as it runs, on standard error.
        dry_run: Return the `Plan`, and call no model.
    """
    require_attempts(n_attempts)
    distinct, study = list(dict.fromkeys(tasks)), adapter.study
    if not distinct:
        raise ValueError("There are no tasks to compare on. Give at least five.")
    sides = as_candidate(baseline), as_candidate(candidate)
    for side in sides:
        adapter.check(side, distinct)
    task_ids = {task.task_id for task in distinct}
    tuned = tuned_on(task_ids, [baseline, candidate], adapter)
    warnings = leave_out(tuned, task_ids)
    distinct = [task for task in distinct if task.task_id not in tuned]
    jobs = paired_jobs(adapter.pool, distinct, sides, n_attempts, Purpose.COMPARE)
    plan, budget = plan_jobs(adapter, jobs, max_metric_calls, max_cost, warnings)
    if dry_run:
        return plan
    families = families_of(task_ids, adapter.harness.tasks())
    keys = {job.key(study) for job in jobs if study}
    if study:
        study.keep_families(families)
        study.owe(keys, n_attempts)
    with announced("Comparing", plan, progress=progress) as events:
        trials = run_pairs(adapter.pool, jobs, budget, events)
        budget.warn_of_missed(jobs)
    if study:
        study.settle_owed(keys, n_attempts)
    return verdict_on(distinct, *trials, families)


def compare_runs(baseline: Report, candidate: Report, task_ids: Collection[str] | None = None) -> Comparison:
    """Compare two finished runs or evaluations, given as `load_report` reads them. It runs nothing.

    Unlike `Comparison.of`, it refuses a side that mixes prompts or models, and leaves out the tasks on which
    a search is known to have tuned either side.
    """
    first, second = sides = baseline.findings, candidate.findings
    for side in sides:
        if side.several_prompts or (len(side.models) > 1 and {*first.models} != {*second.models}):
            raise ValueError(
                f"{side.title} holds trials of several {'prompts' if side.several_prompts else 'models'}, "
                "which a verdict would mix. Give a folder inside it, or read its report."
            )
        if sum(bool(score.tally.graded) for score in side.scores) > max(len(side.models), 1):
            logger.warning("%s holds trials of several agents or options, counted together.", side.title)
    chosen = {*baseline.task_ids, *candidate.task_ids} if task_ids is None else set(task_ids)
    tuned = tuned_on(chosen, [each.components for side in sides for each in side.candidates], None)
    for warning in leave_out(tuned, chosen):
        logger.warning("%s", warning)
    return Comparison.of(first.total.on(chosen - tuned).trials, second.total.on(chosen - tuned).trials)


def paired_jobs(
    pool: Pool,
    tasks: Sequence[TerminalBenchTask],
    sides: tuple[Candidate, Candidate],
    n_attempts: int,
    purpose: Purpose,
    *,
    labels: tuple[str, str] = SIDES,
    reserve: Callable[[], Reserve] = Reserve,
) -> list[Job]:
    """Both sides' jobs in the order in which they are to start. The sides take turns at going first."""
    # No other pair reuses a pair's trials, so both sides run in one period. Releases up to 0.2.0 stored
    # no pair's name, and a pair that is found without one stays so.
    study, named = pool.study, list(zip(sides, SIDES, labels, strict=True))
    unnamed = study and all(
        any(study.graded(Job(candidate, task, purpose, side=side).key(study), 0) for task in tasks)
        for candidate, side, _ in named
    )
    pair = "" if unnamed else name_of_pair(sides)
    longest_first = sorted(tasks, key=lambda task: -pool.expected_seconds(task.task_id))
    return [
        Job(candidate, task, purpose, pair, side, label, turn, retry_priority=math.inf, reserve=reserve)
        for turn, task in enumerate(longest_first * n_attempts)
        for candidate, side, label in named[:: -1 if turn % 2 else 1]
    ]


def run_pairs(pool: Pool, jobs: list[Job], budget: Budget, events: Events) -> tuple[list[Trial], list[Trial]]:
    """Every trial of each side, retried ones too. A budget that runs out leaves whole pairs behind."""
    pool.run(([job] for job in jobs), budget, events)
    pool.recorder.audit_again(jobs)
    baseline, candidate = (_tries_of([job for job in jobs if job.side == side], pool) for side in SIDES)
    return baseline, candidate


def _tries_of(jobs: Sequence[Job], pool: Pool) -> list[Trial]:
    tries = [trial for job in jobs for trial in job.tries]
    if not (study := pool.study):
        return tries
    # A fault that repeats can count against a side, so one from before a restart is due too.
    attempts = Counter(job.key(study) for job in jobs)
    faults = [trial for key, count in attempts.items() for trial in study.ungraded(key, count)]
    return [trial for trial in tries if trial.outcome != "ungraded"] + faults
