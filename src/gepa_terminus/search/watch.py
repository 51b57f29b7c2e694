"""What the progress display is told of a search, and of a fixed list of trials."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from statistics import fmean
from typing import TYPE_CHECKING

from gepa_terminus.pricing import price_of
from gepa_terminus.progress.display import display
from gepa_terminus.progress.snapshot import Snapshot
from gepa_terminus.progress.tally import Namer, Tally
from gepa_terminus.progress.text import count
from gepa_terminus.rollouts.job import Job
from gepa_terminus.rollouts.pool import Pool
from gepa_terminus.search.budget import TYPICAL_TRIAL, Budget
from gepa_terminus.search.comparison import likely_detectable
from gepa_terminus.search.lineage import SEED
from gepa_terminus.search.plan import say_gain, say_time, typical_seconds
from gepa_terminus.task import TerminalBenchTask
from gepa_terminus.trial import Trial

if TYPE_CHECKING:
    from gepa_terminus.search.search import Search


class TalliedBudget(Budget):
    def __init__(self, max_metric_calls: int | None, max_cost: float | None) -> None:
        super().__init__(max_metric_calls, max_cost)
        self.tally = Tally()

    def admit(self, job: Job) -> bool:
        if admitted := super().admit(job):
            self.tally.start(job)
        return admitted

    def settle(self, job: Job, trial: Trial | None) -> None:
        super().settle(job, trial)
        self.tally.settle(job, trial)


def watch_search(search: Search, budget: TalliedBudget, *, shown: bool) -> AbstractContextManager[None]:
    return display(str(search.plan), _SearchWatch(search, budget).snapshot) if shown else nullcontext()


def budget_for(
    pool: Pool, jobs: Sequence[Job], max_metric_calls: int | None, max_cost: float | None
) -> TalliedBudget:
    """The budget of a fixed list of jobs, less what the study's earlier calls spent on the same."""
    budget = TalliedBudget(max_metric_calls, max_cost)
    budget.learn_prices({job.task.model_name for job in jobs}, pool)
    if study := pool.study:
        keys = set(map(study.key_of, jobs))
        for row in study.trials():
            if row.key in keys:
                budget.recall(row.trial)
    return budget


def watch_trials(
    pool: Pool, title: str, plan: str, name_of: Namer, budget: TalliedBudget, *, shown: bool
) -> AbstractContextManager[None]:
    return display(plan, lambda: budget.tally.snapshot(pool, title, name_of)) if shown else nullcontext()


def estimate(pool: Pool, tasks: Sequence[TerminalBenchTask], trials_each: int) -> float | None:
    """The dollars that these trials typically cost. None if a model has no known price."""
    prices = [price_of(task.model_name, pool.prices) for task in tasks]
    return trials_each * sum(price.of(TYPICAL_TRIAL) for price in prices if price) if all(prices) else None


def hours_for(pool: Pool, tasks: Sequence[TerminalBenchTask], trials_each: int) -> float:
    """The time that these trials typically take."""
    rounds = math.ceil(trials_each * len(tasks) / pool.n_concurrent)
    return rounds * typical_seconds([pool.harness.tasks()[task.task_id] for task in tasks]) / 3600


def plan_of_trials(
    pool: Pool, tasks: Sequence[TerminalBenchTask], n_prompts: int, n_attempts: int, budget: Budget
) -> str:
    dollars = estimate(pool, tasks, n_prompts * n_attempts)
    lines = [
        f"{count(n_prompts, 'prompt')} on {count(len(tasks), 'task')}, {count(n_attempts, 'attempt')} each: "
        f"{count(n_prompts * n_attempts * len(tasks), 'trial')}.",
        "The agent's model has no known price."
        if dollars is None
        else f"Estimated cost: ${dollars:,.2f} (typical of Terminal-Bench at this model's prices).",
        say_time(hours_for(pool, tasks, n_prompts * n_attempts), pool.n_concurrent),
    ]
    if n_prompts > 1:
        lines.append(say_gain(likely_detectable(len(tasks), n_attempts)))
    trials = n_prompts * n_attempts * len(tasks)
    by_cost = trials * budget.max_cost / dollars if budget.max_cost and dollars else trials
    if (covered := min(by_cost, budget.max_trials or trials)) < trials:
        lines.append(f"The budget is likely to end the run after about {count(int(covered), 'trial')}.")
    return "\n".join(lines)


def _name(number: int) -> str:
    return "seed" if number == SEED else f"candidate {number}"


class _SearchWatch:
    """Reads the search from the display's thread, so it copies each list before it looks at it."""

    def __init__(self, search: Search, budget: TalliedBudget) -> None:
        self._search, self._budget, self._lineage = search, budget, search.lineage
        self._score = cache(search.evidence.score)  # A user's function may be slow.
        self._planned = search.plan.trials
        self._told = len(self._lineage.proposals), len(self._lineage.decided)
        self._told_of_ending = search.journal.notes.ending is not None

    def snapshot(self) -> Snapshot:
        budget, pool, ending = self._budget, self._search.adapter.pool, self._search.journal.notes.ending
        now = budget.tally.snapshot(pool, self._title(), self._name_of)
        with pool.runtime.lock:
            ended, left = budget.trials - budget.running, max(budget.left, 0) + budget.running
        if ending:
            left = 0 if ending.tested else min(left, now.trials_left or 0)
        elif ended == budget.ungraded and self._planned is not None:  # No trial has shown its cost yet.
            left = min(left, max(self._planned - ended, budget.running))
        trials_left = None if left == math.inf else int(left)
        return dataclasses.replace(
            now,
            standing=("Best", self._best()),
            idle="waiting for the reflection model" if ended and not ending else "",
            trials=ended,
            trials_left=trials_left,
            ungraded=budget.ungraded,
            spent=budget.spent,
            dollars=None if budget.unpriced else budget.dollars,
            max_cost=budget.max_cost,
            seconds_left=budget.tally.seconds_for(trials_left),
            news=[*now.news, *self._news()],
        )

    def _title(self) -> str:
        ending, accepted = self._search.journal.notes.ending, len(self._lineage.with_status("accepted")) - 1
        stage = (
            "Searching" if ending is None else "Finished" if ending.tested else "Testing on held-out tasks"
        )
        return f"{stage}: {count(len(self._lineage.proposals) - 1, 'proposal')}, {accepted} accepted"

    def _name_of(self, job: Job) -> str:
        return _name(
            [proposal.candidate for proposal in list(self._lineage.proposals)].index(dict(job.candidate))
        )

    def _scores(self, number: int) -> dict[int, float]:
        evidence = self._search.evidence
        trials = {task: list(evidence.graded(number, task)) for task in evidence.val}
        return {task: fmean(map(self._score, each)) for task, each in trials.items() if each}

    def _best(self) -> str:
        """The leader and the seed on the same tasks: means over different ones can show a false gain."""
        leader = self._search.journal.notes.leader
        own, seeds = self._scores(leader), self._scores(SEED)
        if not (both := own.keys() & seeds.keys()):
            return f"{_name(leader)}, not validated yet"
        score, before = (fmean(scores[task] for task in both) for scores in (own, seeds))
        against = "" if leader == SEED else f" (seed {before:.2f})"
        tasks = f"{len(both)} of {len(self._search.evidence.val)} validation tasks"
        return f"{_name(leader)}, score {score:.2f}{against} on {tasks}"

    def _news(self) -> Iterator[str]:
        decided, proposals = list(self._lineage.decided), list(self._lineage.proposals)
        (n_proposed, n_decided), self._told = self._told, (len(proposals), len(decided))
        for number in range(n_proposed, len(proposals)):
            yield f"Candidate {number} is proposed, from {_name(proposals[number].parent or SEED)}."
        for number in decided[n_decided:]:
            yield f"Candidate {number} is {proposals[number].status}: {proposals[number].reason}."
        if (ending := self._search.journal.notes.ending) and not self._told_of_ending:
            self._told_of_ending = True
            yield f"The search is over, because {ending.stop_reason}. Its choice: {_name(ending.winner)}."
