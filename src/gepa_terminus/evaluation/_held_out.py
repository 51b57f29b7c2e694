"""The test that ends a search: its share of the budget, and its verdict."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from gepa_terminus._comparison import Comparison, Goal, verdict_on
from gepa_terminus._events import Event, Events, HeldOutTestEnded
from gepa_terminus.causes import Cause
from gepa_terminus.evaluation._adaptive import AdaptiveTest
from gepa_terminus.evaluation._paired_test import PairedTest, Sides
from gepa_terminus.evaluation._plan import Plan
from gepa_terminus.progress._progress import name_of
from gepa_terminus.scheduler._budget import Budget, with_retries
from gepa_terminus.scheduler._pool import Pool
from gepa_terminus.study._checkpoint import SEED, SearchEnding
from gepa_terminus.study._store import SIDES, Purpose, StoredTrial
from gepa_terminus.task import Candidate, TerminalBenchTask

_SHARE = 0.3
_MOST_ATTEMPTS = 5
_OUTAGES = (Cause.PROVIDER, Cause.RATE_LIMIT, Cause.MACHINE, Cause.STARVED)


class HeldOutTest:
    """The comparison of a search's winner with its seed, on tasks that the search never saw.

    It is adaptive, and takes what the search leaves of the budget, up to five attempts a task on average.
    All the winners of one study share its chance of a false gain.
    """

    def __init__(
        self,
        pool: Pool,
        tasks: Sequence[TerminalBenchTask],
        baseline: Candidate,
        budget: Budget,
        *,
        needed_by_search: int,
        stored: Sequence[StoredTrial],
        families: Mapping[str, str],
        goal: Goal = "solve",
    ) -> None:
        self.tasks, self._families, self._goal = tasks, families, goal
        self.n_independent = len({families[task.task_id] for task in tasks})
        self._pool, self._budget, self._stored = pool, budget, stored
        self._baseline, self._needed_by_search = baseline, needed_by_search

    def attempts(self, total_trials: float) -> int:
        """For each task and side, on average: the test's share of a budget, and at least one."""
        share = min(_SHARE * total_trials, total_trials - self._needed_by_search, self.least * _MOST_ATTEMPTS)
        return max(int(share // self.least), 1) if self.tasks else 0

    @property
    def wanted(self) -> int:
        """The trials that the search holds back for it."""
        return with_retries(self.least * self.attempts(self._budget.total))

    @property
    def least(self) -> int:
        """The trials that it cannot do without. A winner's validation may borrow the rest."""
        return 2 * len(self.tasks)

    def affordable_attempts(self, winner: Candidate) -> int:
        """For each task and side, on average, with those that the winner has had."""
        if self.n_independent < Comparison.FEWEST_TASKS:
            return min(len(self.tasks), 1)
        keys = self._of(winner).keys
        in_hand = sum(row.key in keys and row.trial.outcome != "ungraded" for row in self._stored)
        return max(int(min((in_hand + self._budget.left) / self.least, _MOST_ATTEMPTS)), 1)

    def run(self, winner: Candidate, ending: SearchEnding, events: Events) -> Comparison | None:
        if not self.tasks or winner == self._baseline:
            events.emit(HeldOutTestEnded(final=True))
            return Comparison() if self.tasks else None
        test = self._of(winner, ending.winner)
        if ending.tested:
            events.emit(HeldOutTestEnded(final=True))
            task_ids = [task.task_id for task in self.tasks]
            # The verdict of an earlier release was not stored, and its attempts were fixed.
            return test.record.verdict or verdict_on(
                task_ids, *test.stored(ending.test_attempts), self._families
            )
        self._budget.release_reserve()
        test.begin(self._earlier_tests())
        spending = AdaptiveTest(test, self._budget, _MOST_ATTEMPTS)
        comparison = spending.run(events)
        outage = {it.task_id for job in spending.first_jobs for it in job.tries if it.cause in _OUTAGES}
        events.emit(HeldOutTestEnded(final=outage.isdisjoint(comparison.left_out) or self._budget.left < 1))
        return comparison

    def confirmation(
        self, winner: Candidate, ending: SearchEnding, budget: Budget, save: Callable[[Event], None]
    ) -> tuple[Plan, Callable[[Events], None]]:
        """The plan of spending a further budget, and the function that does so and tells `save`.

        What an interrupted call has spent counts against that budget.
        """
        test = self._of(winner, ending.winner)
        if test.record.verdict:
            test.goal = test.record.verdict.goal
        keys = test.keys
        if (judged := test.record.confirming_from) is None:
            test.record.confirming_from = judged = len(self._stored)
        earlier, since = (
            [row.trial for row in rows if row.key in keys]
            for rows in (self._stored[:judged], self._stored[judged:])
        )
        for trial in earlier:  # They tell what a trial costs.
            budget.recall(trial)
        budget.start_afresh()
        for trial in since:
            budget.recall(trial)
        spending = AdaptiveTest(test, budget)

        def run(events: Events) -> None:
            events.subscribe(save)
            if winner != self._baseline:
                test.begin(self._earlier_tests())
                spending.run(events)
                budget.require_known_costs()
            events.emit(HeldOutTestEnded(final=True))

        return spending.plan(
            "The seed won the search, so there is nothing to test." * (winner == self._baseline)
        ), run

    def _of(self, winner: Candidate, number: int = SEED) -> PairedTest:
        sides, labels = (self._baseline, winner), (name_of(SEED), name_of(number))
        return PairedTest(self._pool, self.tasks, sides, Purpose.HELD_OUT, self._families, self._goal, labels)

    def _earlier_tests(self) -> Iterator[tuple[str, Sides]]:
        """The name and the trials of each pair that the study has tested."""
        pairs: dict[str, Sides] = defaultdict(lambda: ([], []))
        for row in self._stored:
            if row.purpose.startswith(Purpose.HELD_OUT):
                _, *pair, side = row.purpose.split("/")
                pairs["".join(pair)][SIDES.index(side)].append(row.trial)
        yield from pairs.items()
