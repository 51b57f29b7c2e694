"""The trials of two candidates on the same tasks, and each verdict on them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from gepa_terminus._comparison import Comparison, Goal, verdict_on
from gepa_terminus._util.hashing import hash_of
from gepa_terminus.evaluation._error_spending import with_level
from gepa_terminus.scheduler._job import Job
from gepa_terminus.scheduler._pool import Pool
from gepa_terminus.study._looks import Look, Looks
from gepa_terminus.study._store import SIDES, Purpose, name_of_pair
from gepa_terminus.task import Candidate, TerminalBenchTask
from gepa_terminus.trial import Trial

type Sides = tuple[list[Trial], list[Trial]]


class PairedTest:
    """Two candidates on some tasks. It makes their jobs, and judges their trials as one of a test's looks.

    The constructor only reads. In a study, the looks outlast the call, so a further call's are stricter.
    """

    def __init__(
        self,
        pool: Pool,
        tasks: Sequence[TerminalBenchTask],
        sides: tuple[Candidate, Candidate],
        purpose: Purpose,
        families: Mapping[str, str],
        goal: Goal = "solve",
        labels: tuple[str, str] = SIDES,
    ) -> None:
        self.pool, self.families = pool, families
        self.tasks = sorted(tasks, key=lambda task: -pool.expected_seconds(task.task_id))
        """The longest first."""
        self._sides, self._purpose, self.goal, self._labels = sides, purpose, goal, labels
        self.pair = name_of_pair(sides)
        study, models = pool.study, sorted({task.model_name for task in tasks})
        # No other pair reuses a pair's trials, so both sides run in one period. Releases up to 0.2.0 stored
        # no pair's name, and a pair that is found without one stays so.
        unnamed = study and all(
            any(study.graded(Job(candidate, task, purpose, side=side).key(study), 0) for task in tasks)
            for candidate, side in zip(sides, SIDES, strict=True)
        )
        self._stored_pair = "" if unnamed else self.pair
        name = purpose if purpose is Purpose.HELD_OUT else f"{purpose}/{self.pair}/{hash_of(models)}"
        stored = study and Looks.read(study, name)
        ids = hash_of(dict(sides[0])), hash_of(dict(sides[1]))
        self.is_new, self.record = not stored, stored or Looks(name=name, candidate_ids=ids, models=models)

    def jobs(self, task: TerminalBenchTask, turn: int = 0) -> list[Job]:
        """A job for each side, in the order of their start. The sides take turns at going first."""
        return [
            Job(candidate, task, self._purpose, self._stored_pair, side, label, turn, math.inf)
            for candidate, side, label in zip(self._sides, SIDES, self._labels, strict=True)
        ][:: -1 if turn % 2 else 1]

    @property
    def keys(self) -> set[str]:
        """Those under which the study, if there is one, keeps the trials."""
        study = self.pool.study
        return {job.key(study) for task in self.tasks for job in self.jobs(task) if study}

    def fixed_jobs(self, n_attempts: int) -> list[Job]:
        return [job for turn, task in enumerate(self.tasks * n_attempts) for job in self.jobs(task, turn)]

    def stored(self, attempts: float = math.inf) -> Sides:
        """The study's trials, up to so many graded ones a task and side, with the faults on the way."""
        sides: Sides = [], []
        if not (study := self.pool.study):
            return sides
        for task in self.tasks:
            for trials, job in zip(sides, self.jobs(task), strict=True):
                trials += study.tries(job.key(study), attempts)
        return sides

    def begin(self, judged: Iterable[tuple[str, Sides]]) -> None:
        """Store the record. A new one takes in `judged`: the pairs and trials that had verdicts before."""
        if self.is_new:
            for pair, trials in judged:
                look = self._look(trials, adaptive=False).model_copy(
                    update={"pair": pair or self.pair, "final": True}
                )
                self.record.looks.append(with_level(look, self.record.looks))
        self._save()

    def judged(self, trials: Sides) -> Look | None:
        """The look that gave the last verdict on just these trials, if any did."""
        now = self._look(trials, adaptive=False)
        same = (it for it in reversed(self.record.looks) if it.final and it.counts == now.counts)
        return next((it for it in same if (it.pair, it.goal) == (now.pair, now.goal)), None)

    def look_at(self, trials: Sides, *, adaptive: bool, progress: float = 1) -> Look:
        """Spend a look on these trials, unless they have had a verdict. `progress` is under 1 on the way."""
        look = self.judged(trials) or with_level(self._look(trials, adaptive), self.record.looks, progress)
        if not look.final and look.n_trials:
            self.record.looks.append(look)
            self._save()
        return look

    def compare(self, trials: Sides, look: Look) -> Comparison:
        task_ids = [task.task_id for task in self.tasks]
        return verdict_on(
            task_ids, *trials, self.families, goal=self.goal, level=look.level, adaptive=look.adaptive
        )

    def conclude(self, trials: Sides, look: Look) -> Comparison:
        """Give the verdict at a look's level, and keep it for reports."""
        look.final, look.counts = True, _counts(trials)
        self.record.verdict = verdict = self.compare(trials, look)
        self.record.confirming_from = None
        self._save()
        return verdict

    def _look(self, trials: Sides, adaptive: bool) -> Look:
        return Look(pair=self.pair, goal=self.goal, adaptive=adaptive, counts=_counts(trials), final=False)

    def _save(self) -> None:
        if self.pool.study:
            self.pool.study.set_note(self.record.note, self.record.model_dump(mode="json"))


def _counts(sides: Sides) -> dict[str, tuple[int, int, int, int]]:
    counts: dict[str, list[int]] = defaultdict(lambda: [0] * 4)
    for side, trials in enumerate(sides):
        for trial in trials:
            if trial.outcome != "ungraded":
                counts[f"{trial.model_name} {trial.task_id}"][2 * side + (trial.outcome == "failed")] += 1
    return {task: (a, b, c, d) for task, (a, b, c, d) in counts.items()}
