"""Scores for plain `gepa.optimize` under which a task that stays ungraded favours no candidate."""

from collections.abc import Iterable, Sequence

from gepa_terminus.task import TerminalBenchTask
from gepa_terminus.trial import Trial


class NeutralScores:
    """gepa needs a number for each task, and never asks for it again.

    An ungraded task gets the score that it last had, which in a minibatch is the parent's. If it has had
    none, it is 0 for every candidate: for the whole run if that was the seed's validation, and otherwise
    for the iteration. Outside a run of gepa, scores are left as they are.
    """

    def __init__(self) -> None:
        self.in_gepa = False
        self.void_for_run: set[TerminalBenchTask] = set()
        self._void: set[TerminalBenchTask] = set()
        self._latest: dict[TerminalBenchTask, float] = {}
        self._last_batch: dict[TerminalBenchTask, float | None] = {}

    def begin_batch(self) -> None:
        self._last_batch = {}

    def begin_run(self, void: Iterable[TerminalBenchTask] | None) -> None:
        """gepa has just validated the seed. `void` is that of the run which it resumes, if any."""
        self.in_gepa, self._void = True, set()
        self._latest = {task: score for task, score in self._last_batch.items() if score is not None}
        self.void_for_run = set(self._last_batch.keys() - self._latest.keys() if void is None else void)

    def end_iteration(self) -> None:
        self._void = set()

    def of(self, task: TerminalBenchTask, score: float, tries: Sequence[Trial]) -> float:
        graded = any(trial.outcome != "ungraded" for trial in tries)
        self._last_batch[task] = score if graded else None
        if not self.in_gepa:
            return score
        if not graded and task not in self._latest:
            self._void.add(task)
        if task in self._void or task in self.void_for_run:
            return 0
        if graded:
            self._latest[task] = score
        elif sum(trial.rule.after_agent for trial in tries) > 1:  # It repeats, so it is the candidate's.
            return score
        return self._latest[task]
