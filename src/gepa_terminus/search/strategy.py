"""Which trial is most worth running next, and when a candidate has won or lost its race.

Each proposal races the leader on the tasks that best tell them apart. One that pulls ahead leads at once, and
is the parent of the next proposals. Only a candidate that has run the whole validation set can win the search.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from gepa_terminus.search.evidence import EDIT_SPREAD, Evidence
from gepa_terminus.search.lineage import SEED
from gepa_terminus.trial import Trial

MINIBATCH = 3
_USES_OF_A_FAILURE = 2
"""Then the parent runs the task again, so that one unlucky trial does not steer every proposal."""


@dataclass(frozen=True)
class Tuning:
    """The search's levers. The defaults were chosen on the replay benchmark, which switches each off in turn."""

    window: int = 4
    """The most trials that one racer has running. Further slots go to further proposals."""
    fewest_trials: int = 3
    most_trials: int = 10
    behind: float = 0.0
    """A racer is dropped below this lead, in units of a typical edit. The bar rises to half of `ahead`."""
    ahead: float = 0.4
    informative_tasks: bool = True
    haste: float = 0.25
    """How much short tasks are preferred: information is divided by seconds to this power."""
    reuse_failures: bool = True
    early_lead: bool = True
    """A racer may lead before it has run the whole validation set."""
    several_proposals: bool = True


class Strategy:
    def __init__(self, evidence: Evidence, tuning: Tuning, n_attempts: int, seed: int) -> None:
        self.evidence, self.tuning, self.lineage = evidence, tuning, evidence.lineage
        self.running: dict[int, Counter[int]] = defaultdict(Counter)
        self._given_up: dict[int, set[int]] = defaultdict(set)
        """For each candidate, the tasks that stayed ungraded."""
        self._unvalidated: dict[int, list[int]] = {}
        self._n_attempts = n_attempts
        self._rng = np.random.default_rng(seed)
        self._shown = Counter((p.parent, task) for p in self.lineage.proposals for task in p.shown)

    def note_start(self, candidate: int, task: int) -> None:
        self.running[candidate][task] += 1
        self._unvalidated.pop(candidate, None)

    def note_end(self, candidate: int, task: int, tries: list[Trial]) -> None:
        self.running[candidate][task] -= 1
        for trial in tries:
            self.evidence.add(candidate, task, trial)
        if tries and tries[-1].outcome == "ungraded":
            self._given_up[candidate].add(task)
            self._unvalidated.clear()
        self._unvalidated.pop(candidate, None)

    def _count(self, candidate: int, task: int) -> int:
        return len(self.evidence.graded(candidate, task)) + self.running[candidate][task]

    def _is_open(self, candidate: int, task: int) -> bool:
        broken = not self.evidence.runs[task] and task in self._given_up[SEED]
        return not broken and task not in self._given_up[candidate]

    def unvalidated(self, candidate: int) -> list[int]:
        """The validation trials that the candidate has yet to start."""
        if candidate not in self._unvalidated:
            tasks = (task for task in self.evidence.val if self._is_open(candidate, task))
            self._unvalidated[candidate] = [
                task for task in tasks for _ in range(self._n_attempts - self._count(candidate, task))
            ]
        return self._unvalidated[candidate]

    def validating(self, candidate: int) -> bool:
        return any(self.running[candidate][task] for task in self.evidence.val)

    @property
    def validation_size(self) -> int:
        return len(self.evidence.val) * self._n_attempts

    def leader(self, affordable: float) -> int:
        """The most skilful accepted candidate whose validation could be finished with so many trials."""
        ranked = sorted(self.lineage.with_status("accepted"), key=lambda c: -self.evidence.belief.skill(c))
        return next(c for c in ranked if c == SEED or len(self.unvalidated(c)) <= max(affordable, 0))

    def longest(self, tasks: list[int]) -> int:
        return max(tasks, key=lambda task: self.evidence.seconds[task])

    def failures(self, parent: int) -> dict[int, Trial]:
        """The parent's failures to reflect on next, by task. Those least shown so far come first."""
        uses = _USES_OF_A_FAILURE if self.tuning.reuse_failures else 1
        usable = {}
        for task, trials in self.evidence.tried(parent).items():
            failed = [trial for trial in trials if self.evidence.needs_work(trial)]
            if task in self.evidence.train and self._shown[parent, task] < uses * len(failed):
                usable[task] = failed[-1]
        shown, chances = self._times_shown(), self.evidence.belief.chances(parent)
        order = sorted(usable, key=lambda task: shown[task] - chances[task])
        return {task: usable[task] for task in order[:MINIBATCH]}

    def note_shown(self, parent: int, tasks: list[int], times: int = 1) -> None:
        for task in tasks:
            self._shown[parent, task] += times

    def _times_shown(self) -> Counter[int]:
        shown: Counter[int] = Counter()
        for (_, task), times in self._shown.items():
            shown[task] += times
        return shown

    def scouting_task(self, parent: int) -> int | None:
        """A training task on which the parent may show a new failure. None if it passes them all."""
        passes_needed = 1 + self.evidence.noisy
        chances, shown, in_hand = (
            self.evidence.belief.chances(parent),
            self._times_shown(),
            self.failures(parent),
        )

        def promise(task: int) -> float:
            # Dividing by the times shown brings every unsolved task its turn, however hopeless it looks.
            return (1 - chances[task]) * (chances[task] + 0.2) / (1 + shown[task]) * self._rng.uniform(1, 1.2)

        def may_fail(task: int) -> bool:
            trials = self.evidence.graded(parent, task)
            passed = len(trials) >= passes_needed and not any(
                map(self.evidence.needs_work, trials[-passes_needed:])
            )
            return not (passed or task in in_hand or self.running[parent][task]) and self._is_open(
                parent, task
            )

        return max(filter(may_fail, self.evidence.train), key=promise, default=None)

    def racing_task(self, racer: int, leader: int, *, validation_only: bool) -> int | None:
        """The racer's next task. None while it should wait for results."""
        evidence, proposal = self.evidence, self.lineage.proposals[racer]
        started = sum(map(len, evidence.tried(racer).values())) + self.running[racer].total()
        missing = self.unvalidated(racer)
        if self._must_validate(racer, leader):
            return self.longest(missing) if missing else None
        if self.running[racer].total() >= self.tuning.window or started >= self._most_trials:
            return None
        if not started and self._is_open(racer, proposal.shown[0]):
            return proposal.shown[0]  # Did the edit fix the failure that it was written for?
        if missing and not any(self._count(racer, task) for task in evidence.val):
            # The validation task that has been run least: easy ones too get their turn to show a regression.
            return min(missing, key=lambda task: evidence.runs[task])
        worth = (
            evidence.belief.information(racer, leader)
            if self.tuning.informative_tasks
            else self._rng.random(len(evidence.tasks))
        )
        seconds = np.where(evidence.seconds, evidence.seconds, evidence.seconds.max() / 2 or 1)
        worth = worth / seconds**self.tuning.haste
        tasks = missing if validation_only else range(len(evidence.tasks))
        tasks = [
            t for t in tasks if self._is_open(racer, t) and (evidence.noisy or not self._count(racer, t))
        ]
        return max(tasks, key=lambda task: worth[task] / 2 ** self._count(racer, task), default=None)

    @property
    def _most_trials(self) -> int:
        return min(self.tuning.most_trials, len(self.evidence.tasks))

    def _standing(self, racer: int, leader: int) -> tuple[int, float]:
        finished = sum(map(len, self.evidence.tried(racer).values()))
        return finished, (
            self.evidence.belief.skill(racer) - self.evidence.belief.skill(leader)
        ) / EDIT_SPREAD

    def _must_validate(self, racer: int, leader: int) -> bool:
        finished, lead = self._standing(racer, leader)
        return not self.tuning.early_lead and (finished >= self._most_trials or lead >= self.tuning.ahead)

    def verdict(self, racer: int, leader: int, *, out_of_trials: bool = False) -> bool | None:
        """True to accept the racer, False to drop it, None to race on."""
        tuning, (finished, lead) = self.tuning, self._standing(racer, leader)
        if not self.running[racer].total() and self.racing_task(racer, leader, validation_only=False) is None:
            out_of_trials = True
        progress = 1 if out_of_trials else min(finished / self._most_trials, 1)
        if progress < 1 and finished < tuning.fewest_trials:
            return None
        if lead <= tuning.behind + (tuning.ahead / 2 - tuning.behind) * progress:
            return False
        validated = tuning.early_lead or not (self.unvalidated(racer) or self.running[racer].total())
        if self.evidence.val_scores(racer) and validated and (progress == 1 or lead >= tuning.ahead):
            return True
        return False if out_of_trials else None
