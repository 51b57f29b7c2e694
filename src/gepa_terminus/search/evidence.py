"""Every trial of a search, by candidate and task, and what they add up to."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from statistics import fmean

import numpy as np

from gepa_terminus.causes import Cause
from gepa_terminus.scoring import Scorer, is_built_in
from gepa_terminus.search.belief import Belief
from gepa_terminus.search.comparison import blamed_faults
from gepa_terminus.search.lineage import SEED, Lineage
from gepa_terminus.task import TerminalBenchTask
from gepa_terminus.trial import Trial

EDIT_SPREAD = 0.5
"""How far one edit is expected to move a candidate's skill: about 7 points of solve rate."""
_TAUGHT_TASK_WEIGHT = 0.5
"""An edit was written to fix the failures that it saw, so its success on those counts for less."""


class Evidence:
    """Tasks are numbered: the training set first, then the validation set."""

    def __init__(
        self,
        lineage: Lineage,
        train: Sequence[TerminalBenchTask],
        val: Sequence[TerminalBenchTask],
        score: Scorer,
    ) -> None:
        self.lineage, self.score = lineage, score
        self.tasks = [*train, *val]
        self.train, self.val = range(len(train)), range(len(train), len(self.tasks))
        self.belief = Belief(len(self.tasks))
        self.runs = np.zeros(len(self.tasks))
        """Graded trials of each task, under any candidate."""
        self.seconds = np.zeros(len(self.tasks))
        self.noisy = False
        """A candidate has failed a task that it or an ancestor passed. Until then, one trial is believed."""
        self._passed: dict[int, Trial] = {}
        self._graded: list[dict[int, list[Trial]]] = [{}]
        self._ungraded: dict[int, dict[int, list[Trial]]] = defaultdict(dict)
        self._blamed: Counter[tuple[int, int]] = Counter()
        self._floors: dict[int, float] = {}
        self._observed: list[tuple[int, int, float, bool]] = []
        self._lowest, self._highest = math.inf, -math.inf
        self._passing_is_all = is_built_in(score)
        for number in range(1, len(lineage.proposals)):
            self.add_candidate(number)

    def add_candidate(self, number: int) -> None:
        self._graded.append({})
        self.belief.add_child(self.lineage.proposals[number].parent or SEED, EDIT_SPREAD)

    def add(self, candidate: int, task: int, trial: Trial) -> None:
        if trial.outcome == "ungraded":
            self._ungraded[task].setdefault(candidate, []).append(trial)
        else:
            self._observe(candidate, task, trial)
        for suspect, faults in self._ungraded[task].items():
            self._blame(suspect, task, faults)

    def _blame(self, candidate: int, task: int, faults: list[Trial]) -> None:
        others = (
            self.graded(c, task) + self._ungraded[task].get(c, [])
            for c in range(len(self._graded))
            if c != candidate
        )
        due = max((blamed_faults(faults, theirs) for theirs in others), default=0)
        after_agent = [trial for trial in faults if trial.rule.after_agent]
        for fault in after_agent[self._blamed[candidate, task] : due]:
            self._blamed[candidate, task] += 1
            self._observe(
                candidate, task, fault.replace(cause=Cause.WRONG_ANSWER, evidence=fault.reason, reward=0)
            )

    def _observe(self, candidate: int, task: int, trial: Trial) -> None:
        trials = self._graded[candidate].setdefault(task, [])
        trials.append(trial)
        if trial.outcome == "failed" and not self.noisy:
            line = (t for elder in self.lineage.line_of(candidate) for t in self.graded(elder, task))
            self.noisy = any(earlier.outcome == "solved" for earlier in line)
        if trial.outcome == "solved":
            self._passed[task] = trial
        self.runs[task] += 1
        self.seconds[task] += ((trial.seconds or 0) - self.seconds[task]) / self.runs[task]
        scale, score = self._scale, self.score(trial)
        self._lowest, self._highest = min(self._lowest, score), max(self._highest, score)
        self._observed.append((candidate, task, score, trial.outcome == "failed"))
        if self._scale == scale:
            self._believe(*self._observed[-1])
            return
        self.belief, self._floors = Belief(len(self.tasks)), {}
        for proposal in self.lineage.proposals[1 : len(self._graded)]:
            self.belief.add_child(proposal.parent or SEED, EDIT_SPREAD)
        for observation in self._observed:
            self._believe(*observation)

    @property
    def _scale(self) -> tuple[float, float]:
        """From 0 to 1, unless scores have been seen outside that."""
        return (0, 1) if self._lowest >= 0 and self._highest <= 1 else (self._lowest, self._highest)

    def _believe(self, candidate: int, task: int, score: float, failed: bool) -> None:
        # Partial credit that a task always gives is no sign of skill, so success starts at its worst failure.
        if failed:
            self._floors[task] = min(self._floors.get(task, score), score)
        bottom, top = self._scale
        floor = min(self._floors.get(task, bottom), score)
        success = (score - floor) / (top - floor) if top > floor else not failed
        taught = task in self.lineage.proposals[candidate].shown
        self.belief.observe(candidate, task, success, _TAUGHT_TASK_WEIGHT if taught else 1)

    def needs_work(self, trial: Trial) -> bool:
        """It failed, or it passed and a scoring function of the user's might have given it more."""
        if trial.outcome == "failed" or self._passing_is_all:
            return trial.outcome == "failed"
        bottom, top = self._scale
        return self.score(trial) < top or bottom == top

    def graded(self, candidate: int, task: int) -> list[Trial]:
        return self._graded[candidate].get(task, [])

    def tried(self, candidate: int) -> dict[int, list[Trial]]:
        return self._graded[candidate]

    def n_graded(self, candidate: int) -> int:
        return sum(map(len, self._graded[candidate].values()))

    def mean_score(self, candidate: int, task: int) -> float:
        return fmean(map(self.score, self.graded(candidate, task)))

    def val_scores(self, candidate: int) -> dict[int, float]:
        """By place in the validation set, for the tasks that the candidate has a graded trial of."""
        tried = self._graded[candidate]
        return {task - self.val.start: self.mean_score(candidate, task) for task in self.val if task in tried}

    def comparable_scores(self, candidate: int, unrun: Collection[int] = ()) -> dict[int, float]:
        """Validation scores on the same tasks for every candidate: those graded for the seed.

        An ungraded task must decide nothing, so it gets the seed's score. An `unrun` one gets the lowest.
        """
        own, worst = self.val_scores(candidate), min(self._lowest, 0)
        return {
            place: own.get(place, worst if self.val[place] in unrun else seeds)
            for place, seeds in self.val_scores(SEED).items()
        }

    def val_mean(self, candidate: int, unrun: Collection[int] = ()) -> float:
        return fmean(self.comparable_scores(candidate, unrun).values())

    def last_to_try(self, candidate: int, task: int) -> int:
        """The candidate, or else its nearest ancestor, that has a graded trial of the task."""
        return next((c for c in self.lineage.line_of(candidate) if task in self._graded[c]), SEED)

    def last_pass(self, task: int) -> Trial | None:
        return self._passed.get(task)

    def changes(self, candidate: int) -> tuple[int, int, int]:
        """How many tasks an edit fixed, broke and left alone, against its nearest ancestor to try each."""
        elders = self.lineage.line_of(candidate)[1:]
        signs: Counter[int] = Counter()
        for task, trials in self._graded[candidate].items():
            if before := next(filter(None, (self.graded(elder, task) for elder in elders)), None):
                now, then = (fmean(trial.outcome == "solved" for trial in side) for side in (trials, before))
                signs[(now > then) - (now < then)] += 1
        return signs[1], signs[-1], signs[0]
