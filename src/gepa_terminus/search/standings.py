"""What each candidate has run and is running, and who leads."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from gepa_terminus.search.evidence import Evidence
from gepa_terminus.search.lineage import SEED
from gepa_terminus.trial import Trial


class Standings:
    def __init__(self, evidence: Evidence, n_attempts: int) -> None:
        self.evidence, self.lineage = evidence, evidence.lineage
        self.validation_size = len(evidence.val) * n_attempts
        self._n_attempts = n_attempts
        self._running: dict[int, Counter[int]] = defaultdict(Counter)
        self._given_up: dict[int, set[int]] = defaultdict(set)
        self._unvalidated: dict[int, list[int]] = {}

    def note_start(self, candidate: int, task: int) -> None:
        self._running[candidate][task] += 1
        self._unvalidated.pop(candidate, None)

    def note_end(self, candidate: int, task: int, tries: list[Trial]) -> None:
        self._running[candidate] -= Counter([task])
        for trial in tries:
            self.evidence.add(candidate, task, trial)
        if tries and tries[-1].outcome == "ungraded":
            self.give_up(candidate, task)
        self._unvalidated.pop(candidate, None)

    def give_up(self, candidate: int, task: int) -> None:
        """The task stayed ungraded, so the candidate is not run on it again."""
        self._given_up[candidate].add(task)
        self._unvalidated.clear()

    def is_open(self, candidate: int, task: int) -> bool:
        broken = not self.evidence.runs[task] and task in self._given_up[SEED]
        return not broken and task not in self._given_up[candidate]

    def running(self, candidate: int, tasks: Iterable[int] | None = None) -> int:
        counts = self._running[candidate]
        return counts.total() if tasks is None else sum(counts[task] for task in tasks)

    def finished(self, candidate: int) -> int:
        """Trials in its present race."""
        earlier = self.lineage.proposals[candidate].reopened_after or 0
        return self.evidence.n_graded(candidate) - earlier

    def started(self, candidate: int, task: int) -> int:
        return len(self.evidence.graded(candidate, task)) + self._running[candidate][task]

    def unvalidated(self, candidate: int) -> list[int]:
        """The validation trials that the candidate has yet to start."""
        if candidate not in self._unvalidated:
            tasks = (task for task in self.evidence.val if self.is_open(candidate, task))
            self._unvalidated[candidate] = [
                task for task in tasks for _ in range(self._n_attempts - self.started(candidate, task))
            ]
        return self._unvalidated[candidate]

    def is_validated(self, candidate: int) -> bool:
        return not (self.unvalidated(candidate) or self.running(candidate, self.evidence.val))

    def next_to_validate(self, candidate: int) -> int | None:
        """The longest first, so that the last to end is a short one."""
        return max(self.unvalidated(candidate), key=lambda task: self.evidence.seconds[task], default=None)

    def leader(self, affordable: float) -> int:
        """The most skilful accepted candidate whose validation could be finished with so many trials.

        With none to spend, this is the winner. So a partly evaluated candidate can lead, but never win.
        """
        ranked = sorted(self.lineage.with_status("accepted"), key=lambda c: -self.evidence.belief.skill(c))
        return next(c for c in ranked if c == SEED or len(self.unvalidated(c)) <= max(affordable, 0))
