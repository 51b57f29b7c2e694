"""The test that ends a search: its share of the budget, and its verdict."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from gepa_terminus.adapter import TerminusAdapter
from gepa_terminus.causes import Cause
from gepa_terminus.rollouts.keys import Stored
from gepa_terminus.search.budget import Budget, with_retries
from gepa_terminus.search.compare import SIDES, paired_jobs, purpose_of_pair, run_in_turns, verdict_on
from gepa_terminus.search.comparison import Comparison
from gepa_terminus.search.journal import HELD_OUT, Ending
from gepa_terminus.task import Candidate, TerminalBenchTask

_SHARE = 0.3
_MOST_ATTEMPTS = 5
_OUTAGES = (Cause.PROVIDER, Cause.RATE_LIMIT, Cause.MACHINE, Cause.STARVED)


class HeldOutTest:
    def __init__(
        self,
        adapter: TerminusAdapter,
        tasks: Sequence[TerminalBenchTask],
        baseline: Candidate,
        budget: Budget,
        *,
        needed_by_search: int,
        stored: Iterable[Stored],
        families: Mapping[str, str],
    ) -> None:
        self.tasks, self._families = tasks, families
        self.n_independent = len({families[task.task_id] for task in tasks})
        self._adapter, self._baseline, self._budget = adapter, baseline, budget
        self._needed_by_search = needed_by_search
        self._graded = Counter(row.key for row in stored if row.trial.outcome != "ungraded")

    def _purpose(self, winner: Candidate) -> str:
        return purpose_of_pair(self._adapter.study, HELD_OUT, (self._baseline, winner), self.tasks)

    def _already_run(self, winner: Candidate) -> list[int]:
        """For each side and task, the graded trials that an earlier test of this winner has left."""
        study, purpose = self._adapter.study, self._purpose(winner)
        return [
            self._graded[study.key(candidate, task, f"{purpose}/{side}")] if study else 0
            for side, candidate in zip(SIDES, (self._baseline, winner), strict=True)
            for task in self.tasks
        ]

    def _trials(self, attempts: int, in_hand: Sequence[int] = ()) -> int:
        """How many are still to be paid for."""
        return 2 * attempts * len(self.tasks) - sum(min(count, attempts) for count in in_hand)

    def attempts(self, total_trials: float) -> int:
        """For each task and side: the test's share of a budget, and at least one."""
        a_round = 2 * len(self.tasks)
        share = min(_SHARE * total_trials, total_trials - self._needed_by_search, a_round * _MOST_ATTEMPTS)
        return max(int(share // a_round), 1) if a_round else 0

    @property
    def wanted(self) -> int:
        """The trials that the search holds back for it."""
        return with_retries(self._trials(self.attempts(self._budget.total)))

    @property
    def least(self) -> int:
        """The trials that it cannot do without. A winner's validation may borrow the rest."""
        return self._trials(1)

    def affordable_attempts(self, winner: Candidate) -> int:
        """Never fewer than the winner has had, since a verdict must rest on all that was paid for."""
        has = self._already_run(winner)
        attempts = self.attempts(self._budget.total)
        while attempts > 1 and self._trials(attempts, has) > self._budget.left:
            attempts -= 1
        return max([attempts, *has])

    def run(self, winner: Candidate, ending: Ending) -> tuple[Comparison | None, bool]:
        """The comparison, and whether it is final."""
        if not self.tasks or winner == self._baseline:
            return Comparison() if self.tasks else None, True
        budget, sides = self._budget, (self._baseline, winner)
        budget.kept, budget.exhausted = lambda job: 0, False  # What was held back is free now.
        budget.held_back = lambda job: math.inf if ending.tested else 0  # A finished study runs nothing.
        pairs = paired_jobs(
            self._adapter.pool, self.tasks, sides, ending.test_attempts, self._purpose(winner)
        )
        trials = run_in_turns(self._adapter, pairs, budget)
        comparison = verdict_on(self.tasks, *trials, self._families)
        # Tasks lost to an outage can be made up for by the next call.
        outage = {t.task_id for side in trials for t in side if t.cause in _OUTAGES}
        return comparison, ending.tested or outage.isdisjoint(comparison.left_out) or budget.left < 1
