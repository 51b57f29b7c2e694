"""Which failures a reflection reads, and which training task to run to find more."""

from collections import Counter
from collections.abc import Collection

import numpy as np

from gepa_terminus.search.lineage import SEED
from gepa_terminus.search.standings import Standings
from gepa_terminus.search.tuning import Tuning
from gepa_terminus.trial import Trial

MINIBATCH = 3
_USES_OF_A_FAILURE = 2
"""Then the task is run again, so that one unlucky trial does not steer every proposal."""
_GENERATIONS = 3
_TURNS_OFF = 3
"""A task that a proposal was aimed at makes way for others for so many proposals."""


class Minibatches:
    def __init__(self, standings: Standings, tuning: Tuning, rng: np.random.Generator) -> None:
        self._standings, self._evidence, self._tuning, self._rng = standings, standings.evidence, tuning, rng
        self._targets: list[int] = []
        self._own_failures_only: set[int] = set()
        self._uses: Counter[tuple[int, int]] = Counter()
        """By the candidate that failed and the task."""
        self._times_shown: Counter[int] = Counter()
        for proposal in standings.lineage.proposals[1:]:
            self.note_shown(proposal.parent or SEED, proposal.shown)

    def note_shown(self, parent: int, tasks: list[int]) -> None:
        self._targets.append(tasks[0])
        self._times_shown.update(tasks)
        self._uses.update((self._evidence.last_to_try(parent, task), task) for task in tasks)

    def note_unread(self, parent: int, tasks: list[int]) -> None:
        """The reflection failed before it read them, so no trial need be spent on replacing them."""
        self._targets.clear()
        self._times_shown.subtract(tasks)
        self._uses.subtract((self._evidence.last_to_try(parent, task), task) for task in tasks)

    def note_fruitless(self, parent: int) -> None:
        """The reflection found nothing to add. Ancestors' failures may be ones that the parent has cured."""
        self._own_failures_only.add(parent)

    def failures(self, parent: int) -> dict[int, Trial]:
        """What to reflect on next, by task. The first is the one that the proposal is aimed at."""
        evidence, reuse = self._evidence, self._tuning.reuse_failures
        # A recent ancestor's failure serves too, unless a later one has passed the task.
        inherits = reuse and parent not in self._own_failures_only
        recent = evidence.lineage.line_of(parent)[: 1 + _GENERATIONS] if inherits else [parent]
        usable: dict[int, Trial] = {}
        for candidate in reversed(recent):
            for task, trials in evidence.tried(candidate).items():
                if task in evidence.train:
                    failed = list(filter(evidence.needs_work, trials))
                    uses = _USES_OF_A_FAILURE if reuse and candidate == parent else 1
                    usable.pop(task, None)
                    if self._uses[candidate, task] < uses * len(failed):
                        usable[task] = failed[-1]
        chances, own = evidence.belief.chances(parent), evidence.tried(parent)
        order = sorted(
            usable, key=lambda t: (self._had_turn(t), t not in own, self._times_shown[t] - chances[t])
        )
        return {task: usable[task] for task in order[:MINIBATCH]}

    def _had_turn(self, task: int) -> bool:
        return task in self._targets[-_TURNS_OFF:]

    def shortfall(self, in_hand: Collection[int]) -> int:
        """How many more failures the next reflection should wait for."""
        wanted = 1 if self._targets and self._tuning.reuse_failures else MINIBATCH
        return wanted - sum(not self._had_turn(task) for task in in_hand)

    def scouting_task(self, parent: int, in_hand: Collection[int]) -> int | None:
        """A training task on which the parent may show a new failure. None if it passes them all."""
        evidence, standings = self._evidence, self._standings
        chances, passes_needed = evidence.belief.chances(parent), 1 + evidence.noisy

        def may_fail(task: int) -> bool:
            latest = evidence.graded(parent, task)[-passes_needed:]
            passes = len(latest) == passes_needed and not any(map(evidence.needs_work, latest))
            return standings.is_open(parent, task) and not (
                passes or task in in_hand or standings.running(parent, [task])
            )

        def promise(task: int) -> tuple[bool, bool, float]:
            # Dividing by the times shown brings every unsolved task its turn, however hopeless it looks.
            fixable_failure = (1 - chances[task]) * (chances[task] + 0.5)
            untried = evidence.noisy or not evidence.graded(parent, task)
            return (
                untried,
                not self._had_turn(task),
                fixable_failure / (1 + self._times_shown[task]) * self._rng.uniform(1, 1.2),
            )

        return max(filter(may_fail, evidence.train), key=promise, default=None)
