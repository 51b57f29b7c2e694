"""Runs one candidate on some tasks, and any other fixed list of jobs."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Literal, overload

from gepa_terminus._comparison import likely_detectable
from gepa_terminus._events import Events
from gepa_terminus._util.arguments import require_attempts
from gepa_terminus.adapter import TerminusAdapter
from gepa_terminus.evaluation._plan import Plan, log_plan, seconds_per_trial
from gepa_terminus.evaluation._tuned import tuned_on
from gepa_terminus.progress._display import displayed
from gepa_terminus.progress._progress import Progress
from gepa_terminus.report import Report
from gepa_terminus.scheduler._budget import Budget
from gepa_terminus.scheduler._job import Job
from gepa_terminus.study._store import Purpose
from gepa_terminus.task import CandidateLike, TerminalBenchTask, as_candidate


@overload
def evaluate(*arguments: Any, dry_run: Literal[True], **options: Any) -> Plan: ...
@overload
def evaluate(*arguments: Any, **options: Any) -> Report: ...
def evaluate(  # type: ignore[misc]
    adapter: TerminusAdapter,
    tasks: Iterable[TerminalBenchTask],
    candidate: CandidateLike,
    *,
    n_attempts: int = 1,
    max_cost: float | None = None,
    max_metric_calls: int | None = None,
    progress: bool = True,
    dry_run: bool = False,
) -> Report | Plan:
    """Run one candidate on the tasks, and report its solve rate and cost. To judge a change, use `compare`.

    With the adapter's `study_dir` set, the same call runs only the trials that are still missing.

    Args:
        max_cost: The most dollars, with what a study's earlier calls spent on these trials.
        max_metric_calls: The most trials, counted likewise. At either limit, the report has what was run.
        progress: Show the plan, and then each trial as it runs, on standard error.
        dry_run: Return the `Plan`, and call no model.
    """
    require_attempts(n_attempts)
    distinct, components = list(dict.fromkeys(tasks)), as_candidate(candidate)
    if not distinct:
        raise ValueError("There are no tasks to evaluate on. Give at least one.")
    adapter.check(components, distinct)
    tuned = tuned_on({task.task_id for task in distinct}, [candidate], adapter)
    warning = f"The prompt was tuned on {len(tuned)} of these tasks, so its score overstates it."
    jobs = [
        Job(components, task, Purpose.EVALUATE, priority=n) for n in range(n_attempts) for task in distinct
    ]
    plan, budget = plan_jobs(adapter, jobs, max_metric_calls, max_cost, [warning] * bool(tuned))
    if dry_run:
        return plan
    with announced("Evaluating", plan, progress=progress) as events:
        adapter.pool.run(([job] for job in jobs), budget, events)
        missed = budget.warn_of_missed(jobs)
    findings = Report.of([job.trial for job in jobs if job.trial], prompt=components).findings
    return Report(replace(findings, remarks=[missed] if missed else []))


def plan_jobs(
    adapter: TerminusAdapter,
    jobs: Sequence[Job],
    max_trials: int | None,
    max_cost: float | None,
    warnings: Sequence[str],
) -> tuple[Plan, Budget]:
    """The plan of a fixed list of jobs, and their budget, less what a study's earlier calls spent on them."""
    tasks, study = list(dict.fromkeys(job.task for job in jobs)), adapter.study
    budget = Budget(max_trials, max_cost, adapter.harness, {t.model_name for t in tasks}, adapter.pool.prices)
    keys = {job.key(study) for job in jobs if study}
    stored = [row.trial for row in study.trials() if row.key in keys] if study else []
    for trial in stored:
        budget.recall(trial)
    sides, done = len({job.side for job in jobs}), min(budget.totals.graded, len(jobs))
    attempts = len(jobs) // sides // len(tasks)
    trial_cost = budget.trial_cost if done else budget.typical_trial_cost
    seconds = seconds_per_trial(adapter.harness, tasks, (trial.seconds for trial in stored))
    plan = Plan(
        test_ids=tuple(task.task_id for task in tasks),
        n_test=len(tasks),
        test_attempts=attempts,
        max_trials=max_trials,
        max_cost=max_cost,
        trials=len(jobs),
        trial_cost=trial_cost if budget.priced else None,
        cost=len(jobs) * trial_cost if budget.priced else None,
        hours=math.ceil((len(jobs) - done) / adapter.n_concurrent) * seconds / 3600,
        detectable=likely_detectable(len(tasks), attempts) if sides > 1 else None,
        n_concurrent=adapter.n_concurrent,
        trials_done=done,
        warnings=tuple(warnings),
    )
    return plan, budget


@contextmanager
def announced(title: str, plan: Plan, *, progress: bool) -> Iterator[Events]:
    """Log the plan, and give the events of a run, which are displayed if `progress` is set."""
    log_plan(plan)
    with displayed(Progress(title, plan.trials) if progress else None, plan.summary) as events:
        yield events
