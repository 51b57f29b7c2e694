"""A harness that plays back recorded trials, for tests that need no Docker, no key and no time."""

import threading
from collections import Counter, defaultdict
from collections.abc import Collection, Generator, Mapping
from os import PathLike
from typing import Any

from gepa_terminus._skills import read_skills
from gepa_terminus._util.arguments import require_known
from gepa_terminus.causes import Cause
from gepa_terminus.errors import HarnessError
from gepa_terminus.harnesses import Harness, Run
from gepa_terminus.harnesses._origin import PROMPT_FILE, kept_candidate
from gepa_terminus.harnesses._reading import read_run
from gepa_terminus.task import PROMPT, Candidate, TaskInfo, as_candidate
from gepa_terminus.trial import Trial

type _Components = frozenset[tuple[str, str]]


class RecordedRuns(Harness):
    """A harness that answers with recorded trials of the same candidate, task and model. Use it in tests.

    Anything that was not recorded raises `HarnessError`: no result is ever made up.

    Args:
        path: An adapter's `runs_dir`, one run folder, or any folder that holds some.
        prompt: The candidate of runs that do not name theirs, such as those of a plain `tb run`.
        repeat: Start over once a task's recordings are used up. Repeats are not independent trials, so
            an interval that is computed from them is too narrow.
    """

    def __init__(
        self, path: str | PathLike[str], *, prompt: Candidate | str | None = None, repeat: bool = False
    ) -> None:
        self.path, self.repeat = str(path), repeat
        self._trials: dict[_Components, dict[str, list[Trial]]] = defaultdict(dict)
        self._tasks: dict[str, TaskInfo] = {}
        self._played: Counter[tuple[_Components, str, str]] = Counter()
        self._lock = threading.Lock()
        # A run folder's name starts with its time, so a retry comes after the trial that it replaced.
        for trial in sorted(read_run(path), key=lambda trial: str(trial.path)):
            if trial.cause is Cause.UNFINISHED:
                continue
            candidate = prompt if (own := _candidate_of(trial)) is None else own
            if candidate is None:
                raise ValueError(f"Nothing says which prompt {trial.path} ran under. Give it as prompt=.")
            self._trials[_components(as_candidate(candidate))].setdefault(trial.task_id, []).append(trial)
            self._tasks[trial.task_id] = TaskInfo(task_id=trial.task_id, instruction=trial.instruction)

    def tasks(self) -> Mapping[str, TaskInfo]:
        return self._tasks

    def check(self, candidate: Candidate, task_ids: Collection[str]) -> None:
        require_known(task_ids, self._tasks, f"recorded in {self.path}")

    def settings(self) -> Mapping[str, Any]:
        return {"harness": "recorded runs", "path": self.path}

    def run(self, run: Run) -> Generator[Trial]:
        for task_id in run.task_ids:
            yield self._next(_components(run.candidate), task_id, run.model_name)

    def _next(self, candidate: _Components, task_id: str, model_name: str) -> Trial:
        if candidate not in self._trials:
            known = "; ".join(sorted(map(_describe, self._trials))[:5])
            raise self._missing(f"no trial under {_describe(candidate)}. It has trials under {known}")
        of_task = self._trials[candidate].get(task_id, [])
        trials = [trial for trial in of_task if trial.model_name in (model_name, "")]
        what = f"of {task_id} on {model_name} under {_describe(candidate)}"
        if not trials:
            models = ", ".join(sorted({trial.model_name for trial in of_task}))
            raise self._missing(f"no trial {what}" + (f", only on {models}" if models else ""))
        with self._lock:
            position = self._played[candidate, task_id, model_name]
            self._played[candidate, task_id, model_name] += 1
        if position >= len(trials) and not self.repeat:
            raise self._missing(
                f"no more trials {what} than the {len(trials)} played", ", or pass repeat=True"
            )
        return trials[position % len(trials)]

    def _missing(self, what: str, other_cure: str = "") -> HarnessError:
        return HarnessError(f"{self.path} has {what}. Record it on a real harness{other_cure}.")


def _candidate_of(trial: Trial) -> Candidate | None:
    """The run folder, one above a Harbor trial and two above a `tb` trial, keeps the candidate."""
    for folder in trial.path.parents[:2] if trial.path else ():
        if (kept := kept_candidate(folder)) is not None:
            return kept
        skills = read_skills(folder / "skills") if any(folder.glob("skills/*/SKILL.md")) else {}
        if (folder / PROMPT_FILE).is_file():
            return {PROMPT: (folder / PROMPT_FILE).read_bytes().decode(), **skills}
        if skills:
            return skills
    return None


def _components(candidate: Candidate) -> _Components:
    # git may check a recording out with other line endings.
    return frozenset((name, text.replace("\r\n", "\n")) for name, text in candidate.items())


def _describe(candidate: _Components) -> str:
    return " and ".join(
        f"the {name} {text if len(text) <= 80 else f'{text[:40]}...{text[-40:]}'!r}"
        for name, text in sorted(candidate)
    )
