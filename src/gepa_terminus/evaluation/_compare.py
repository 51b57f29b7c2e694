"""Runs two candidates side by side, or compares two finished runs."""

import logging
from collections.abc import Collection, Iterable, Sequence
from typing import Any, Literal, overload

from gepa_terminus._comparison import Comparison, Goal, require_goal
from gepa_terminus._events import Events
from gepa_terminus._util.arguments import require_attempts
from gepa_terminus.adapter import TerminusAdapter
from gepa_terminus.evaluation._adaptive import AdaptiveTest
from gepa_terminus.evaluation._evaluate import announced, plan_jobs
from gepa_terminus.evaluation._paired_test import PairedTest, Sides
from gepa_terminus.evaluation._plan import Plan
from gepa_terminus.evaluation._splits import families_of
from gepa_terminus.evaluation._tuned import leave_out, tuned_on
from gepa_terminus.report import Report
from gepa_terminus.scheduler._budget import Budget
from gepa_terminus.scheduler._job import Job
from gepa_terminus.study._store import SIDES, Purpose
from gepa_terminus.task import CandidateLike, TerminalBenchTask, as_candidate

logger = logging.getLogger(__name__)

_USUAL_ATTEMPTS = 3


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
    n_attempts: int | None = None,
    max_cost: float | None = None,
    max_metric_calls: int | None = None,
    goal: Goal = "solve",
    progress: bool = True,
    dry_run: bool = False,
) -> Comparison | Plan:
    """Run two candidates on the same tasks, and say whether the second is better. Use it to judge an edit.

    The two take turns, so that a provider's bad hour hits both alike. Only the trials of this same pair
    are reused. Tasks on which a search is known to have tuned either one are left out, with a warning.
    In a study, a call with a higher limit adds trials, and its verdict allows for the earlier ones.

    Args:
        n_attempts: Trials for each task and side. Left out, it is 3, unless there is a `max_cost` to spend:
            then tasks are repeated where the sides are likeliest to disagree, until the answer is clear.
        max_cost: The most dollars, with what a study's earlier calls spent on this pair.
        max_metric_calls: The most trials, counted likewise. At either limit, the verdict is on what was run.
        goal: `"solve"` asks whether it solves more. `"cost"` and `"time"` ask if it solves as much for less.
        progress: Show the plan, and then each trial as it runs, on standard error.
        dry_run: Return the `Plan`, and call no model.
    """
    require_attempts(attempts := _USUAL_ATTEMPTS if n_attempts is None else n_attempts)
    require_goal(goal)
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
    families = families_of(task_ids, adapter.harness.tasks())
    test = PairedTest(adapter.pool, distinct, sides, Purpose.COMPARE, families, goal)
    jobs = test.fixed_jobs(attempts)
    plan, budget = plan_jobs(adapter, jobs, max_metric_calls, max_cost, warnings)
    if goal == "cost" and budget.priced and not budget.typical_trial_cost:
        raise ValueError("The agent's model costs nothing, so no saving can be shown. Use the goal 'time'.")
    # Dollars do not limit free trials.
    is_adaptive = n_attempts is None and max_cost and (plan.trial_cost or max_metric_calls)
    if spending := AdaptiveTest(test, budget) if is_adaptive else None:
        plan, attempts = spending.plan().model_copy(update={"warnings": plan.warnings}), 1
    if dry_run:
        return plan
    keys = test.keys
    if study:
        was_judged = test.is_new and plan.trials_done and keys.isdisjoint(study.owed_attempts())
        test.begin([(test.pair, test.stored())] if was_judged else [])
        study.keep_families(families)
        study.owe(keys, attempts)
    with announced("Comparing", plan, progress=progress) as events:
        comparison = spending.run(events) if spending else _run_fixed(test, jobs, attempts, budget, events)
        if spending and comparison.verdict == "inconclusive":
            budget.require_known_costs()
        if spending and comparison.left_out:
            budget.warn_of_missed(spending.first_jobs, some_stored=bool(comparison.n_tasks))
    if study:
        study.settle_owed(keys, attempts)
    return comparison


def _run_fixed(
    test: PairedTest, jobs: Sequence[Job], attempts: int, budget: Budget, events: Events
) -> Comparison:
    """A budget that runs out leaves whole pairs behind."""
    test.pool.run(([job] for job in jobs), budget, events)
    test.pool.recorder.audit_again(jobs)
    budget.warn_of_missed(jobs)
    before, after = ([trial for job in jobs if job.side == side for trial in job.tries] for side in SIDES)
    # A fault that repeats can count against a side, so one from before a restart is due too.
    trials: Sides = test.stored(attempts) if test.pool.study else (before, after)
    return test.conclude(trials, test.look_at(trials, adaptive=False))


def compare_runs(
    baseline: Report, candidate: Report, task_ids: Collection[str] | None = None, *, goal: Goal = "solve"
) -> Comparison:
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
    return Comparison.of(
        first.total.on(chosen - tuned).trials, second.total.on(chosen - tuned).trials, goal=goal
    )
