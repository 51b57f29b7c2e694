"""Trials that were paid for before the search began. Most are only hints."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path

from gepa_terminus._util.hashing import hash_of
from gepa_terminus.adapter import TerminusAdapter
from gepa_terminus.report import load_report
from gepa_terminus.search._skill_model import EDIT_SPREAD, SkillModel
from gepa_terminus.study._borrowing import borrow_trials
from gepa_terminus.study._checkpoint import Checkpoint
from gepa_terminus.study._store import Purpose
from gepa_terminus.task import Candidate, TaskInfo, TerminalBenchTask
from gepa_terminus.trial import Trial

type Paths = Iterable[str | PathLike[str]]

_MOST_TRIALS = 3
"""Of one task in one run. More would make the model surer of the task than another prompt's trials can."""
_OTHER_MODEL_SPREAD = 1.5
_OTHER_MODEL_WEIGHT = 0.5


def take_up(
    paths: Paths, adapter: TerminusAdapter, seed: Candidate, tasks: Sequence[TerminalBenchTask]
) -> list[list[Trial]]:
    """Give a new study the seed's own trials of the search's tasks, and return the others as hints."""
    folders = [Path(it).expanduser() for it in ([paths] if isinstance(paths, str | PathLike) else paths)]
    runs, study = _read(folders, adapter.harness.tasks()), adapter.study
    if not (runs and study):
        return runs
    for folder in folders if not Checkpoint.read(study) else ():
        borrow_trials(study, folder, seed, tasks)
    own = {hash_of(row.trial.summary()) for row in study.trials() if row.purpose == Purpose.SEARCH}
    return list(filter(None, ([it for it in run if hash_of(it.summary()) not in own] for run in runs)))


def _read(paths: list[Path], tasks: Mapping[str, TaskInfo]) -> list[list[Trial]]:
    """The graded trials of these tasks, as one list for each run or study and model."""
    runs: dict[tuple[str, str], list[Trial]] = defaultdict(list)
    owners = defaultdict(set)
    for info in tasks.values():
        owners[info.instruction.strip()].add(info.task_id)
    for path in paths:
        graded = [trial for trial in load_report(path).trials if trial.outcome != "ungraded"]
        # Tasks may have been renamed since, and a held-out one must not pass for a training task.
        usable = [
            trial
            for trial in graded
            if trial.task_id in tasks
            and trial.task_id in (owners.get(trial.instruction.strip()) or [trial.task_id])
        ]
        if not usable:
            raise ValueError(f"{path} has no graded trial of these tasks. Give runs of the same dataset.")
        for trial in usable:
            runs[str(path), trial.model_name].append(trial)
    return list(runs.values())


class PriorRuns:
    """What earlier runs say of a search's tasks, which are known by their places in `tasks`.

    The first `n_train` are the training tasks, and only their trials are kept for reflection.
    """

    def __init__(self, runs: Sequence[list[Trial]], tasks: Sequence[TerminalBenchTask], n_train: int) -> None:
        self.trials: dict[int, list[Trial]] = defaultdict(list)
        """Those of the task's own model come last."""
        self._verdicts: list[tuple[bool, list[tuple[int, bool]]]] = []
        self._n_tasks = len(tasks)
        models = {task.model_name for task in tasks}
        for run in sorted(runs, key=lambda run: run[0].model_name in models):
            of_task = defaultdict(list)
            for trial in run:
                of_task[trial.task_id].append(trial)
            verdicts = []
            for place, task in enumerate(tasks):
                self.trials[place] += of_task[task.task_id]
                verdicts += [(place, it.outcome == "solved") for it in of_task[task.task_id][:_MOST_TRIALS]]
            self._verdicts.append((run[0].model_name in models, verdicts))
        self.failures = self._last(n_train, "failed")
        self.passes = self._last(n_train, "solved")

    def _last(self, n_train: int, outcome: str) -> dict[int, Trial]:
        return {task: it for task in range(n_train) for it in self.trials[task] if it.outcome == outcome}

    def new_model(self) -> SkillModel:
        """A model that knows how easy each task was. Each run has a skill of its own, and not the seed's."""
        spreads = [EDIT_SPREAD if same_model else _OTHER_MODEL_SPREAD for same_model, _ in self._verdicts]
        model = SkillModel(self._n_tasks, spreads)
        for run, (same_model, verdicts) in enumerate(self._verdicts, start=1):
            for task, solved in verdicts:
                model.observe(-run, task, solved, 1 if same_model else _OTHER_MODEL_WEIGHT)
        return model
