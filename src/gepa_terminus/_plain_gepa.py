"""What the adapter does for plain `gepa.optimize`: neutral scores for faults, and an end to stalled runs."""

import inspect
import traceback
from collections.abc import Iterable, Mapping, Sequence

from gepa_terminus.errors import ReflectionError
from gepa_terminus.reflection._proposer import MOST_FRUITLESS_REFLECTIONS
from gepa_terminus.task import Candidate, TerminalBenchTask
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
        excluded: The tasks that were so in the run that is being resumed, if one is.
    """

    def __init__(
        self,
        seed: Mapping[TerminalBenchTask, float | None],
        excluded: Iterable[TerminalBenchTask] | None = None,
    ) -> None:
        self._seed = {task: score for task, score in seed.items() if score is not None}
        self.excluded = set(seed.keys() - self._seed.keys() if excluded is None else excluded)
        self._parent: dict[TerminalBenchTask, float | None] = {}

    def end_iteration(self) -> None:
        self._parent = {}

    def of(self, task: TerminalBenchTask, score: float, tries: Sequence[Trial]) -> float:
        graded = any(trial.outcome != "ungraded" for trial in tries)
        parent = self._parent.setdefault(task, score if graded else None)
        stand_in = self._seed.get(task, parent)
        if stand_in is None or task in self.excluded:
            return 0
        repeats = sum(trial.rule.after_agent for trial in tries) > 1  # Then the fault is the candidate's.
        return score if graded or repeats else stand_in


def _trimmed(candidate: Candidate) -> dict[str, str]:
    # gepa trims what it extracts, so a prompt that only lost its last newline is nothing new.
    return {name: str(text).strip() for name, text in candidate.items()}


class StallGuard:
    """A guard that stops a run whose reflection is broken. gepa logs such errors and goes on spending."""

    def __init__(self) -> None:
        self._parents: list[dict[str, str]] = []
        """Reflected on in this iteration, with no child evaluated yet."""
        self._fruitless = 0

    def note_reflection(self, parent: Candidate) -> None:
        self._parents.append(_trimmed(parent))

    def note_evaluation(self, candidate: Candidate) -> None:
        if self._parents and _trimmed(candidate) not in self._parents:
            self._parents, self._fruitless = [], 0

    def end_iteration(self) -> None:
        self._fruitless += bool(self._parents)
        self._parents = []
        if self._fruitless >= MOST_FRUITLESS_REFLECTIONS:
            self._fruitless = 0
            raise ReflectionError(
                f"{MOST_FRUITLESS_REFLECTIONS} reflections in a row produced no new candidate. gepa's log "
                "has the cause (its printed output, or run_log.txt in run_dir). Check the reflection model's "
                "name, key and credit."
            )
