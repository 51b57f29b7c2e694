"""Every trial of a search, by candidate and task, and what they add up to."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from statistics import fmean

import numpy as np

from gepa_terminus._comparison import blamed_faults
from gepa_terminus.causes import Cause
from gepa_terminus.scoring import Scorer, is_built_in
from gepa_terminus.search._prior_runs import PriorRuns
from gepa_terminus.search._skill_model import EDIT_SPREAD
from gepa_terminus.study._checkpoint import SEED, Lineage
from gepa_terminus.task import TerminalBenchTask
from gepa_terminus.trial import Trial

_SHOWN_TASK_WEIGHT = 0.5
"""An edit was written to fix the failures that it saw, so its success on those counts for less."""


class Results:
    """The trials that have ended. Tasks are numbered: the training set first, then the validation set."""

    def __init__(
        self,
        lineage: Lineage,
        train: Sequence[TerminalBenchTask],
        val: Sequence[TerminalBenchTask],
        score: Scorer,
        prior_runs: Sequence[list[Trial]] = (),
    ) -> None:
        self.lineage, self.score = lineage, score
        self.tasks = [*train, *val]
        self.train, self.val = range(len(train)), range(len(train), len(self.tasks))
        self.prior = PriorRuns(prior_runs, self.tasks, len(train))
        self.model = self.prior.new_model()
        self.runs = np.zeros(len(self.tasks))
        """Graded trials of each task, under any candidate."""
        earlier = ([it.seconds or 0 for it in self.prior.trials[task]] for task in range(len(self.tasks)))
        self.seconds = np.array([fmean(seconds or [0]) for seconds in earlier])
        self.noisy = False
        """A candidate has failed a task that it or an ancestor passed. Until then, one trial is believed."""
        self._passed = dict(self.prior.passes)
        self._graded: list[dict[int, list[Trial]]] = [{}]
        self._scores: dict[tuple[int, int], list[float]] = defaultdict(list)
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
        self.model.add_child(self.lineage.proposals[number].parent or SEED, EDIT_SPREAD)

    def add(self, candidate: int, task: int, trial: Trial) -> None:
        if trial.outcome == "ungraded":
            self._ungraded[task].setdefault(candidate, []).append(trial)
        else:
            self._observe(candidate, task, trial)
        for suspect, faults in self._ungraded[task].items():
            self._blame(suspect, task, faults)

    def _blame(self, candidate: int, task: int, faults: list[Trial]) -> None:
        others = (
            self.graded(other, task) + self._ungraded[task].get(other, [])
            for other in range(len(self._graded))
            if other != candidate
        )
        due = max((blamed_faults(faults, theirs) for theirs in others), default=0)
        after_agent = [trial for trial in faults if trial.rule.after_agent]
        for fault in after_agent[self._blamed[candidate, task] : due]:
            self._blamed[candidate, task] += 1
            failure = fault.replace(cause=Cause.WRONG_ANSWER, evidence=fault.reason, reward=0)
            self._observe(candidate, task, failure)

    def _observe(self, candidate: int, task: int, trial: Trial) -> None:
        self._graded[candidate].setdefault(task, []).append(trial)
        if trial.outcome == "failed" and not self.noisy:
            line = (t for ancestor in self.lineage.line_of(candidate) for t in self.graded(ancestor, task))
            self.noisy = any(earlier.outcome == "solved" for earlier in line)
        if trial.outcome == "solved":
            self._passed[task] = trial
        self.runs[task] += 1
        self.seconds[task] += ((trial.seconds or 0) - self.seconds[task]) / self.runs[task]
        scale, score = self._scale, self.score(trial)
        self._scores[candidate, task].append(score)
        self._lowest, self._highest = min(self._lowest, score), max(self._highest, score)
        self._observed.append((candidate, task, score, trial.outcome == "failed"))
        if self._scale == scale:
            self._update_model(*self._observed[-1])
            return
        self.model, self._floors = self.prior.new_model(), {}
        for proposal in self.lineage.proposals[1 : len(self._graded)]:
            self.model.add_child(proposal.parent or SEED, EDIT_SPREAD)
        for observation in self._observed:
            self._update_model(*observation)

    @property
    def _scale(self) -> tuple[float, float]:
        """From 0 to 1, unless scores have been seen outside that."""
        return (0, 1) if self._lowest >= 0 and self._highest <= 1 else (self._lowest, self._highest)

    @property
    def worst_score(self) -> float:
        return min(self._lowest, 0)

    def _update_model(self, candidate: int, task: int, score: float, failed: bool) -> None:
        # Partial credit that a task always gives is no sign of skill, so success starts at its worst failure.
        if failed:
            self._floors[task] = min(self._floors.get(task, score), score)
        bottom, top = self._scale
        floor = min(self._floors.get(task, bottom), score)
        success = (score - floor) / (top - floor) if top > floor else not failed
        shown = task in self.lineage.proposals[candidate].shown
        self.model.observe(candidate, task, success, _SHOWN_TASK_WEIGHT if shown else 1)

    def needs_work(self, trial: Trial) -> bool:
        """Whether it failed, or it passed and a scoring function of the user's might have given it more."""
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
        return fmean(self._scores[candidate, task])

    def val_scores(self, candidate: int) -> dict[int, float]:
        """By place in the validation set, for the tasks that the candidate has a graded trial of."""
        tried = self._graded[candidate]
        return {task - self.val.start: self.mean_score(candidate, task) for task in self.val if task in tried}

    def comparable_scores(self, candidate: int, unrun: Collection[int] = ()) -> dict[int, float]:
        """Validation scores on the same tasks for every candidate: those graded for the seed.

        An ungraded task must decide nothing, so it gets the seed's score. An `unrun` one gets the lowest.
        """
        own = self.val_scores(candidate)
        return {
            place: own.get(place, self.worst_score if self.val[place] in unrun else seeds)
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
        ancestors = self.lineage.line_of(candidate)[1:]
        signs: Counter[int] = Counter()
        for task, trials in self._graded[candidate].items():
            if before := next(filter(None, (self.graded(ancestor, task) for ancestor in ancestors)), None):
                now, then = (fmean(trial.outcome == "solved" for trial in side) for side in (trials, before))
                signs[(now > then) - (now < then)] += 1
        return signs[1], signs[-1], signs[0]


class Coverage:
    """The trials that each candidate has started, and those of validation that it has yet to."""

    def __init__(self, results: Results, n_attempts: int) -> None:
        self.n_attempts = n_attempts
        self.validation_size = len(results.val) * n_attempts
        self._results = results
        self._running: dict[int, Counter[int]] = defaultdict(Counter)
        self._given_up: dict[int, set[int]] = defaultdict(set)
        self._unvalidated: dict[int, list[int]] = {}

    def note_start(self, candidate: int, task: int) -> None:
        self._running[candidate][task] += 1
        self._unvalidated.pop(candidate, None)

    def note_end(self, candidate: int, task: int, tries: list[Trial]) -> None:
        self._running[candidate] -= Counter([task])
        for trial in tries:
            self._results.add(candidate, task, trial)
        if tries and tries[-1].outcome == "ungraded":
            self.give_up(candidate, task)
        self._unvalidated.pop(candidate, None)

    def give_up(self, candidate: int, task: int) -> None:
        """Run the candidate no more on a task that stayed ungraded."""
        self._given_up[candidate].add(task)
        self._unvalidated.clear()

    def is_open(self, candidate: int, task: int) -> bool:
        broken = not self._results.runs[task] and task in self._given_up[SEED]
        return not broken and task not in self._given_up[candidate]

    def running(self, candidate: int, tasks: Iterable[int] | None = None) -> int:
        counts = self._running[candidate]
        return counts.total() if tasks is None else sum(counts[task] for task in tasks)

    def started(self, candidate: int, task: int) -> int:
        return len(self._results.graded(candidate, task)) + self._running[candidate][task]

    def missing(self, candidate: int, tasks: Iterable[int]) -> list[int]:
        """Each of these tasks, once for each attempt that the candidate has yet to start."""
        usable = (task for task in tasks if self.is_open(candidate, task))
        return [task for task in usable for _ in range(self.n_attempts - self.started(candidate, task))]

    def unvalidated(self, candidate: int) -> list[int]:
        if candidate not in self._unvalidated:
            self._unvalidated[candidate] = self.missing(candidate, self._results.val)
        return self._unvalidated[candidate]

    def is_validated(self, candidate: int) -> bool:
        return not (self.unvalidated(candidate) or self.running(candidate, self._results.val))
