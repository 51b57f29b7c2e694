"""Runs one candidate on some tasks."""

from collections.abc import Iterable
from dataclasses import replace

from gepa_terminus.adapter import TerminusAdapter
from gepa_terminus.errors import require_attempts
from gepa_terminus.report import Report
from gepa_terminus.rollouts.job import Job
from gepa_terminus.search.watch import budget_for, plan_of_trials, watch_trials
from gepa_terminus.task import Candidate, TerminalBenchTask, as_candidate

_PURPOSE = "evaluate"
"""Not the search's, whose trials chose the prompt and so flatter it."""


def evaluate(
    adapter: TerminusAdapter,
    tasks: Iterable[TerminalBenchTask],
    candidate: Candidate | str,
    *,
    n_attempts: int = 1,
    max_cost: float | None = None,
    max_metric_calls: int | None = None,
    progress: bool = True,
) -> Report:
    """Run one prompt on the tasks, and report its solve rate and cost.

    With the adapter's `study_dir` set, the same call runs only the trials that are still missing.

    Args:
        max_cost: The most dollars, with what a study's earlier calls spent on these trials.
        max_metric_calls: The most trials, counted likewise. At either limit, the report has what was run.
        progress: Show the plan, and then each trial as it runs, on standard error.
    """
    require_attempts(n_attempts)
    distinct, components, pool = list(dict.fromkeys(tasks)), as_candidate(candidate), adapter.pool
    if not distinct:
        raise ValueError("There are no tasks to evaluate on. Give at least one.")
    adapter.check(components, distinct)
    jobs = [Job(components, task, _PURPOSE, turn) for turn in range(n_attempts) for task in distinct]
    budget = budget_for(pool, jobs, max_metric_calls, max_cost)
    plan = plan_of_trials(pool, distinct, 1, n_attempts, budget)
    with watch_trials(pool, "Evaluating", plan, lambda _: "", budget, shown=progress):
        with pool.order(budget) as order:
            pool.submit(order, ([job] for job in jobs))
            pool.wait(order)
        shortfall = budget.shortfall(jobs)
    findings = Report.of([job.trial for job in jobs if job.trial], prompt=components).findings
    return Report(replace(findings, remarks=[shortfall] if shortfall else []))
