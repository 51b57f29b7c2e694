"""Runs two candidates side by side."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from gepa_terminus.adapter import TerminusAdapter
from gepa_terminus.errors import require_attempts
from gepa_terminus.rollouts.job import Job
from gepa_terminus.rollouts.keys import fingerprint
from gepa_terminus.rollouts.pool import Account, Pool
from gepa_terminus.rollouts.store import StudyReader
from gepa_terminus.rollouts.study import Study
from gepa_terminus.search.comparison import Comparison, Side
from gepa_terminus.search.families import families_of, keep_families
from gepa_terminus.search.tuned import tuned_on, warn_or_refuse
from gepa_terminus.search.watch import budget_for, plan_of_trials, watch_trials
from gepa_terminus.task import Candidate, TerminalBenchTask, as_candidate
from gepa_terminus.trial import Trial

SIDES = ("baseline", "candidate")
_PURPOSE = "compare"
_OWED_NOTE = "compare"


def compare(
    adapter: TerminusAdapter,
    tasks: Iterable[TerminalBenchTask],
    baseline: Candidate | str,
    candidate: Candidate | str,
    *,
    n_attempts: int = 3,
    max_cost: float | None = None,
    max_metric_calls: int | None = None,
    progress: bool = True,
) -> Comparison:
    """Run two prompts on the same tasks, and say whether the candidate solves more of them.

    The two take turns, so that a provider's bad hour hits both alike. Only the trials of this same pair
    are reused. Tasks on which a search is known to have tuned either prompt are left out, with a warning.

    Args:
        max_cost: The most dollars, with what a study's earlier calls spent on this pair.
        max_metric_calls: The most trials, counted likewise. At either limit, the verdict is on what was run.
        progress: Show the plan, and then each trial as it runs, on standard error.
    """
    require_attempts(n_attempts)
    distinct = list(dict.fromkeys(tasks))
    if not distinct:
        raise ValueError("There are no tasks to compare on. Give at least five.")
    sides = as_candidate(baseline), as_candidate(candidate)
    for side in sides:
        adapter.check(side, distinct)
    task_ids = {task.task_id for task in distinct}
    warn_or_refuse(tuned := tuned_on(task_ids, sides, adapter=adapter), task_ids)
    distinct = [task for task in distinct if task.task_id not in tuned]
    keep_families(adapter.study, families := families_of(task_ids, adapter.harness.tasks()))
    purpose = purpose_of_pair(adapter.study, _PURPOSE, sides, distinct)
    pairs = paired_jobs(adapter.pool, distinct, sides, n_attempts, purpose)
    jobs = [job for pair in pairs for job in pair]
    budget = budget_for(adapter.pool, jobs, max_metric_calls, max_cost)
    plan = plan_of_trials(adapter.pool, distinct, len(sides), n_attempts, budget)
    with (
        _owing(adapter.pool, distinct, sides, n_attempts, purpose),
        watch_trials(adapter.pool, "Comparing", plan, _side_of, budget, shown=progress),
    ):
        trials = run_in_turns(adapter, pairs, budget)
        budget.shortfall(jobs)
    return verdict_on(distinct, *trials, families)


def verdict_on(
    tasks: Iterable[TerminalBenchTask],
    baseline: list[Trial],
    candidate: list[Trial],
    families: Mapping[str, str],
) -> Comparison:
    """The comparison of a planned test. The tasks that its budget did not reach are left out."""
    if {trial.task_id for trial in baseline} & {trial.task_id for trial in candidate}:
        comparison = Comparison.of(baseline, candidate, families)
    else:
        sides = {"baseline": Side.of(baseline, []), "candidate": Side.of(candidate, [])}
        comparison = Comparison(interval=(-1, 1), detectable=1).model_copy(update=sides)
    left_out = {task.task_id for task in tasks}.difference(comparison.won, comparison.lost, comparison.tied)
    return comparison.model_copy(update={"left_out": tuple(sorted(left_out))})


def purpose_of_pair(
    study: Study | None, stage: str, sides: tuple[Candidate, Candidate], tasks: Sequence[TerminalBenchTask]
) -> str:
    """What a pair's trials are stored under. No other pair reuses them, so both sides run in one period.

    Releases up to 0.2.0 stored every pair under the bare stage, and a pair that is found there stays there.
    """
    if study and all(
        any(study.graded(study.key(side, task, f"{stage}/{name}"), 0) for task in tasks)
        for name, side in zip(SIDES, sides, strict=True)
    ):
        return stage
    return f"{stage}/{name_of_pair(sides)}"


def name_of_pair(sides: tuple[Candidate, Candidate]) -> str:
    return fingerprint([dict(side) for side in sides])[:12]


def owed_attempts(study: StudyReader) -> Counter[str]:
    """By trial key, the attempts that comparisons have set out to make and not yet finished."""
    return Counter(study.note(_OWED_NOTE))


@contextmanager
def _owing(
    pool: Pool,
    tasks: Sequence[TerminalBenchTask],
    sides: tuple[Candidate, Candidate],
    n_attempts: int,
    purpose: str,
) -> Iterator[None]:
    """Keeps a report from giving a verdict early. An error leaves the attempts owed."""
    if not (study := pool.study):
        yield
        return
    named = zip(SIDES, sides, strict=True)
    keys = {study.key(side, task, f"{purpose}/{name}") for name, side in named for task in tasks}
    lacking = Counter({key: n_attempts for key in keys if not study.graded(key, n_attempts - 1)})
    with pool.runtime.lock:
        study.set_note(_OWED_NOTE, owed_attempts(study) | lacking)
    yield
    with pool.runtime.lock:
        owed = owed_attempts(study).items()
        study.set_note(_OWED_NOTE, {key: n for key, n in owed if key not in keys or n > n_attempts})


def _side_of(job: Job) -> str:
    return job.purpose.rpartition("/")[2]


def paired_jobs(
    pool: Pool,
    tasks: Sequence[TerminalBenchTask],
    sides: tuple[Candidate, Candidate],
    n_attempts: int,
    purpose: str,
) -> list[list[Job]]:
    """The baseline's and the candidate's job for each turn."""
    longest_first = sorted(tasks, key=lambda task: -pool.expected_seconds(task.task_id))
    return [
        [
            Job(candidate, task, f"{purpose}/{name}", turn, retry_priority=math.inf)
            for name, candidate in zip(SIDES, sides, strict=True)
        ]
        for turn, task in enumerate(longest_first * n_attempts)
    ]


def run_in_turns(
    adapter: TerminusAdapter, pairs: list[list[Job]], account: Account | None = None
) -> tuple[list[Trial], list[Trial]]:
    """Every trial of each side, retried ones too. A budget that runs out leaves whole pairs behind."""
    pool = adapter.pool
    with pool.order(account) as order:
        pool.submit(
            order, ([job] for turn, pair in enumerate(pairs) for job in pair[:: -1 if turn % 2 else 1])
        )
        pool.wait(order)
    pool.vet_again(job for pair in pairs for job in pair)
    baseline, candidate = (_tries_of(jobs, adapter.study) for jobs in zip(*pairs, strict=True))
    return baseline, candidate


def _tries_of(jobs: Sequence[Job], study: Study | None) -> list[Trial]:
    tries = [trial for job in jobs for trial in job.tries]
    if study is None:
        return tries
    # A fault that repeats can count against a side, so one from before a restart is due too.
    attempts = Counter(map(study.key_of, jobs))
    faults = [trial for key, count in attempts.items() for trial in study.ungraded(key, count)]
    return [trial for trial in tries if trial.outcome != "ungraded"] + faults
