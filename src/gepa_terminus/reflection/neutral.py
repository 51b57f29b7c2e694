"""Scores for plain `gepa.optimize` under which a task that stays ungraded favours no candidate."""

import inspect
import traceback
from collections.abc import Iterable, Mapping, Sequence

from gepa_terminus.task import TerminalBenchTask
from gepa_terminus.trial import Trial


def is_called_by_gepa() -> bool:
    """gepa does not tell an adapter when its run is over."""
    frames = traceback.walk_stack(inspect.currentframe())
    return any(frame.f_globals.get("__name__", "").startswith("gepa.") for frame, _ in frames)


class NeutralScores:
    """The scores of one run of gepa, which needs a number for each task and never asks for it again.

    An ungraded task gets the seed's validation score, or in a minibatch the parent's score. Where the seed
    or the parent was itself ungraded, the task is 0 for every candidate, for the run or for the iteration.

    Args:
        seed: The seed's score on each validation task, and None where it was ungraded.
        void: The tasks that were so in the run that is being resumed, if one is.
    """

    def __init__(
        self, seed: Mapping[TerminalBenchTask, float | None], void: Iterable[TerminalBenchTask] | None = None
    ) -> None:
        self._seed = {task: score for task, score in seed.items() if score is not None}
        self.void = set(seed.keys() - self._seed.keys() if void is None else void)
        self._parent: dict[TerminalBenchTask, float | None] = {}

    def end_iteration(self) -> None:
        self._parent = {}

    def of(self, task: TerminalBenchTask, score: float, tries: Sequence[Trial]) -> float:
        graded = any(trial.outcome != "ungraded" for trial in tries)
        parent = self._parent.setdefault(task, score if graded else None)
        stand_in = self._seed.get(task, parent)
        if stand_in is None or task in self.void:
            return 0
        repeats = sum(trial.rule.after_agent for trial in tries) > 1  # Then the fault is the candidate's.
        return score if graded or repeats else stand_in
