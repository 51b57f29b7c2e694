"""Which failures a reflection reads, and which training task to run to find more."""

from collections import Counter
from collections.abc import Collection, Iterable

import numpy as np

from gepa_terminus.reflection._patterns import Pattern
from gepa_terminus.search._focus import Focus
from gepa_terminus.search._reflections import Rejection
from gepa_terminus.search._results import Coverage, Results
from gepa_terminus.search._search import Search
from gepa_terminus.study._checkpoint import SEED
from gepa_terminus.trial import Trial

MINIBATCH = 3
_USES_OF_A_FAILURE = 2
"""Then the task is run again, so that one unlucky trial does not steer every proposal."""
_GENERATIONS = 3
"""How far back an ancestor's failure still serves, unless a later candidate has passed the task."""
_TURNS_OFF = 3
"""A task that a proposal was aimed at makes way for others for so many proposals."""


class Minibatches:
    def __init__(self, results: Results, coverage: Coverage, rng: np.random.Generator) -> None:
        self._results, self._coverage = results, coverage
        self._rng = rng
        self._focus = Focus(results.lineage)
        self._targets: list[int] = []
        self._patterns: dict[int, Pattern] = {}
        self._own_failures_only: set[int] = set()
        self._uses: Counter[tuple[int, int]] = Counter()
        """By the candidate that failed and the task."""
        self._times_shown: Counter[int] = Counter()
        for proposal in results.lineage.proposals[1:]:
            self.note_shown(proposal.parent or SEED, proposal.shown)

    def note_shown(self, parent: int, tasks: list[int]) -> None:
        self._targets += tasks[:1]
        self._times_shown.update(tasks)
        self._uses.update((self._results.last_to_try(parent, task), task) for task in tasks)

    def note_rejections(self, rejections: Iterable[Rejection]) -> None:
        for parent, tasks, was_read in rejections:
            if was_read:  # It found nothing to add, so the parent may have cured its ancestors' failures.
                self._own_failures_only.add(parent)
            else:  # No trial need be spent on replacing them.
                self._targets.clear()
                self._times_shown.subtract(tasks)
                self._uses.subtract((self._results.last_to_try(parent, task), task) for task in tasks)

    def failures(self, parent: int) -> dict[int, Trial]:
        """The next failures to reflect on, by task. The first is the one that the proposal is aimed at."""
        results = self._results
        generations = 0 if parent in self._own_failures_only else _GENERATIONS
        usable = {task: it for task, it in results.prior.failures.items() if not self._times_shown[task]}
        for candidate in reversed(results.lineage.line_of(parent)[: 1 + generations]):
            for task, trials in results.tried(candidate).items():
                if task in results.train:
                    failed = list(filter(results.needs_work, trials))
                    uses = _USES_OF_A_FAILURE if candidate == parent else 1
                    usable.pop(task, None)
                    if self._uses[candidate, task] < uses * len(failed):
                        usable[task] = failed[-1]
        chances, own = results.model.chances(parent), results.tried(parent)
        self._patterns = patterns = self._focus.patterns(usable)

        def rank(task: int) -> tuple[bool, float, bool, float]:
            promise = self._focus.promise(patterns[task])
            return self._had_turn(task), -promise, task not in own, self._times_shown[task] - chances[task]

        order = sorted(usable, key=rank)
        order = sorted(order, key=lambda task: patterns[task] is not patterns[order[0]])
        return {task: usable[task] for task in order[:MINIBATCH]}

    def take(self, parent: int, failures: dict[int, Trial]) -> tuple[dict[int, Trial], Pattern]:
        """Of what `failures` has just given, those that share the first one's pattern, and that pattern."""
        pattern = self._patterns[next(iter(failures))]
        alike = {task: trial for task, trial in failures.items() if self._patterns[task] is pattern}
        self.note_shown(parent, list(alike))
        return alike, pattern

    def _had_turn(self, task: int) -> bool:
        return task in self._targets[-_TURNS_OFF:]

    def n_lacking(self, in_hand: Collection[int]) -> int:
        """How many more failures the next reflection should wait for."""
        return (1 if self._targets else MINIBATCH) - sum(not self._had_turn(task) for task in in_hand)

    def task_to_try(self, parent: int, in_hand: Collection[int]) -> int | None:
        """A training task on which the parent may show a new failure. None if it passes them all."""
        results, coverage = self._results, self._coverage
        chances, passes_needed = results.model.chances(parent), 1 + results.noisy

        def may_fail(task: int) -> bool:
            latest = results.graded(parent, task)[-passes_needed:]
            passes = len(latest) == passes_needed and not any(map(results.needs_work, latest))
            taken = task in in_hand or coverage.running(parent, [task])
            return coverage.is_open(parent, task) and not (passes or taken)

        def priority(task: int) -> tuple[bool, bool, float]:
            untried = results.noisy or not results.graded(parent, task)
            # Dividing by the times shown brings every unsolved task its turn, however hopeless it looks.
            fixable_failure = (1 - chances[task]) * (chances[task] + 0.5) / (1 + self._times_shown[task])
            return untried, not self._had_turn(task), fixable_failure * self._rng.uniform(1, 1.2)

        return max(filter(may_fail, results.train), key=priority, default=None)


def reflect_on_prior_runs(search: Search) -> None:
    """Make a new search's first proposal from earlier runs' failures, before any trial is paid for."""
    is_new = len(search.lineage.proposals) == 1 and not search.budget.trials
    if not (is_new and search.spare > 0):
        return
    minibatches = Minibatches(search.results, search.coverage, np.random.default_rng(0))
    if failures := minibatches.failures(SEED):
        alike, pattern = minibatches.take(SEED, failures)
        search.reflections.start(SEED, alike, pattern=pattern)
        while search.wait():
            search.record()
