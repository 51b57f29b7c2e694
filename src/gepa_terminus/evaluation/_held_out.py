"""The test that ends a search: its share of the budget, and its verdict."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from gepa_terminus._comparison import Comparison, verdict_on
from gepa_terminus._events import Events, HeldOutTestEnded
from gepa_terminus.causes import Cause
from gepa_terminus.evaluation._compare import paired_jobs, run_pairs
from gepa_terminus.progress._progress import name_of
from gepa_terminus.scheduler._budget import Budget, with_retries
from gepa_terminus.scheduler._job import Reserve
from gepa_terminus.scheduler._pool import Pool
from gepa_terminus.study._checkpoint import SEED, SearchEnding
from gepa_terminus.study._store import Purpose, StoredTrial
from gepa_terminus.task import Candidate, TerminalBenchTask

_SHARE = 0.3
_MOST_ATTEMPTS = 5
_OUTAGES = (Cause.PROVIDER, Cause.RATE_LIMIT, Cause.MACHINE, Cause.STARVED)


class HeldOutTest:
    """The comparison of a search's winner with its seed, on tasks that the search never saw."""

    def __init__(
        self,
        pool: Pool,
        tasks: Sequence[TerminalBenchTask],
        baseline: Candidate,
        budget: Budget,
        *,
        needed_by_search: int,
        stored: Iterable[StoredTrial],
        families: Mapping[str, str],
    ) -> None:
        self.tasks, self._families = tasks, families
        self.n_independent = len({families[task.task_id] for task in tasks})
        self._pool, self._budget = pool, budget
        self._baseline, self._needed_by_search = baseline, needed_by_search
        self._graded = Counter(row.key for row in stored if row.trial.outcome != "ungraded")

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
        one_round = paired_jobs(self._pool, self.tasks, (self._baseline, winner), 1, Purpose.HELD_OUT)
        in_hand = [self._graded[job.key(self._pool.study)] for job in one_round if self._pool.study]
        attempts = self.attempts(self._budget.total)
        while attempts > 1 and self._trials(attempts, in_hand) > self._budget.left:
            attempts -= 1
        return max([attempts, *in_hand])

    def run(self, winner: Candidate, ending: SearchEnding, events: Events) -> Comparison | None:
        if not self.tasks or winner == self._baseline:
            events.emit(HeldOutTestEnded(final=True))
            return Comparison() if self.tasks else None
        self._budget.release_reserve()
        jobs = paired_jobs(
            self._pool,
            self.tasks,
            (self._baseline, winner),
            ending.test_attempts,
            Purpose.HELD_OUT,
            labels=(name_of(SEED), name_of(ending.winner)),
            reserve=lambda: Reserve(math.inf if ending.tested else 0),  # A finished study runs nothing.
        )
        trials = run_pairs(self._pool, jobs, self._budget, events)
        comparison = verdict_on(self.tasks, *trials, self._families)
        outage = {trial.task_id for side in trials for trial in side if trial.cause in _OUTAGES}
        complete = outage.isdisjoint(comparison.left_out)
        events.emit(HeldOutTestEnded(final=ending.tested or complete or self._budget.left < 1))
        return comparison
