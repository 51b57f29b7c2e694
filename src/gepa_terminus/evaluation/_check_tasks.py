"""`check_tasks`: each task under its own solution, and under an agent that does nothing."""

import re
import threading
import time
import uuid
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from gepa_terminus._util.arguments import require_at_least, require_known
from gepa_terminus._util.text import count
from gepa_terminus.causes import Cause
from gepa_terminus.errors import HarnessError
from gepa_terminus.harnesses import Controls, Harness, HasControls, Run
from gepa_terminus.harnesses.docker._engine import found_no_network
from gepa_terminus.harnesses.docker._faults import OUT_OF_MEMORY
from gepa_terminus.progress._display import display
from gepa_terminus.progress._panel import Ended, Running, Snapshot
from gepa_terminus.task import PROMPT, TaskInfo
from gepa_terminus.trial import Totals, Trial
from gepa_terminus.usage import Usage

_NO_PROMPT = {PROMPT: ""}
_MACHINE_TRIES = 3

_DOES_NOTHING = re.compile(rb"#.*|set( +(-\w+|pipefail))+|")

type TaskStatus = Literal[
    "sound", "does_not_build", "passes_without_work", "flaky", "unsolvable", "no_solution", "unchecked"
]

_WORDS: dict[TaskStatus, str] = {
    "sound": "is sound",
    "does_not_build": "does not build",
    "passes_without_work": "passes with no work",
    "flaky": "gives changing verdicts",
    "unsolvable": "is not solved by its own solution",
    "no_solution": "has no solution",
    "unchecked": "could not be checked",
}
# What the engine says when it is down or full, cannot reach a registry, or has a port or name taken.
_ENGINE_FAULT = re.compile(
    r"connect to the docker (daemon|API)|no space left on device|dial tcp|toomanyrequests"
    r"|port is already allocated|bind: address already in use|already in use by container",
    re.I,
)


def check_tasks(
    harness: Harness,
    task_ids: Iterable[str] | None = None,
    *,
    n_attempts: int = 2,
    n_concurrent: int = 6,
    runs_dir: str | PathLike[str] = "runs",
    progress: bool = True,
) -> dict[str, TaskVerdict]:
    """Find the broken tasks of a dataset, with no model and no key. Returns each task's verdict by its id.

    A task is sound if its own solution always passes, and an agent that does nothing never does.

    Args:
        harness: `TerminalBench(...)` or `Harbor(...)`. Its environment and time limits apply, and its
            agent is not used. Of the `agent` section of Harbor's `trial_config`, only time limits apply.
        task_ids: Left out, every task of the dataset.
        n_attempts: Trials of each of the two agents on each task. One cannot show a changing verdict.
        n_concurrent: The most tasks that are checked at once.
        runs_dir: Where the trials go, in a new folder.
        progress: Show the trials as they run, on standard error.
    """
    require_at_least(1, n_attempts=n_attempts, n_concurrent=n_concurrent)
    if isinstance(task_ids, str):
        raise TypeError(f"task_ids is a list of ids, such as [{task_ids!r}].")
    if not isinstance(harness, HasControls):
        raise TypeError(f"Tasks are checked on TerminalBench or Harbor, not on a {type(harness).__name__}.")
    controls = harness.controls()
    chosen = list(dict.fromkeys(harness.tasks() if task_ids is None else task_ids))
    require_known(chosen, harness.tasks(), getattr(harness, "dataset", ""))
    folder = Path(runs_dir).expanduser().resolve() / f"check_{time.strftime('%Y%m%d%H%M%S')}"
    checker = _Checker(controls, chosen, n_attempts, folder)
    plan = f"Checking {count(len(chosen), 'task')}: up to {2 * n_attempts * len(chosen)} trials, no model."
    with closing(controls.oracle), closing(controls.nop):
        for agent in (controls.oracle, controls.nop):
            agent.check(_NO_PROMPT, [])
        with display(plan, checker.snapshot) if progress else nullcontext():
            return checker.run(n_concurrent)


class _Checker:
    """One check. Tasks run side by side, and each one's trials in turn, so that its image is built once.

    It does without the pool, which retries broken tasks and takes many of them for a broken machine.
    """

    def __init__(self, controls: Controls, task_ids: list[str], n_attempts: int, folder: Path) -> None:
        self._controls, self._task_ids, self._n_attempts = controls, task_ids, n_attempts
        self._folder = folder
        self._cancelled = threading.Event()
        self._started = time.monotonic()
        self._verdicts: dict[str, TaskVerdict] = {}
        self._running: dict[str, tuple[str, float]] = {}
        """By task id, the agent's name and when its trial started."""
        self._ended: list[Trial] = []
        self._news: deque[Ended | str] = deque()

    def run(self, n_concurrent: int) -> dict[str, TaskVerdict]:
        threads = ThreadPoolExecutor(n_concurrent)
        try:
            for checked in as_completed([threads.submit(self._check, name) for name in self._task_ids]):
                verdict = checked.result()
                self._verdicts[verdict.task_id] = verdict
                self._news.append(str(verdict))
        finally:
            self._cancelled.set()
            threads.shutdown(cancel_futures=True)
        return {task_id: self._verdicts[task_id] for task_id in self._task_ids}

    def _check(self, task_id: str) -> TaskVerdict:
        controls = self._controls
        try:
            controls.nop.check(_NO_PROMPT, [task_id])
        except HarnessError as refusal:  # It needs a GPU, say.
            return TaskVerdict(task_id, "unchecked", str(refusal))
        agents = {"oracle": controls.oracle, "nop": controls.nop}
        if not has_solution(controls, controls.oracle.tasks()[task_id]):
            del agents["oracle"]
        trials: dict[str, list[Trial]] = {"oracle": [], "nop": []}
        for name in [*agents] * self._n_attempts:
            trial = self._attempt(agents[name], name, task_id)
            trials[name].append(trial)
            if trial.cause is Cause.SANDBOX or is_machine_fault(trial):
                break
        return judge(task_id, **trials)

    def _attempt(self, agent: Harness, name: str, task_id: str) -> Trial:
        """A trial, run again after a fault of the machine, and once if its sandbox did not start."""
        machine_faults = failed_starts = 0
        while True:
            trial = self._run_trial(agent, name, task_id)
            trial.raise_if_fatal()
            if is_machine_fault(trial):
                machine_faults += 1
            elif trial.cause is Cause.SANDBOX:
                failed_starts += 1
            else:
                return trial
            if machine_faults == _MACHINE_TRIES or failed_starts == 2:
                return trial

    def _run_trial(self, agent: Harness, name: str, task_id: str) -> Trial:
        if self._cancelled.is_set():
            raise HarnessError("The check was cancelled.")
        run = Run(
            candidate=_NO_PROMPT,
            model_name="none",
            task_ids=(task_id,),
            slots=1,
            folder=self._folder / f"{name}_{uuid.uuid4().hex[:8]}",
            prompt_path=self._folder / "no-prompt.txt",
            cancelled=self._cancelled,
        )
        self._running[task_id] = name, time.monotonic()
        try:
            [trial] = agent.run(run)
        finally:
            del self._running[task_id]
        self._ended.append(trial)
        return trial.replace(usage=Usage())  # To Harbor, what these agents cost is unknown.

    def snapshot(self) -> Snapshot:
        now = time.monotonic()
        verdicts = self._verdicts.copy()  # Copies, since this runs in the display's thread.
        ended = self._ended.copy()
        by_task = Counter(trial.task_id for trial in ended)
        left = (max(2 * self._n_attempts - by_task[name], 1) for name in self._task_ids - verdicts.keys())
        sound = sum(verdict.sound for verdict in verdicts.values())
        return Snapshot(
            title="Checking tasks",
            standing=("Sound", f"{sound} of the {len(verdicts)} checked"),
            totals=Totals(len(ended), sum(trial.outcome == "ungraded" for trial in ended)),
            trials_left=sum(left),
            seconds=now - self._started,
            running=[
                Running(task, name, now - since) for task, (name, since) in self._running.copy().items()
            ],
            news=[self._news.popleft() for _ in range(len(self._news))],
        )


def has_solution(controls: Controls, task: TaskInfo) -> bool:
    """A script with no command, such as a blueprint without a solution gets, is none."""
    assert task.folder
    files = (path for pattern in controls.solution_files for path in task.folder.glob(pattern))
    lines = (line for path in files if path.is_file() for line in path.read_bytes().splitlines())
    return not all(_DOES_NOTHING.fullmatch(line.strip()) for line in lines)


@dataclass(frozen=True)
class TaskVerdict:
    """What `check_tasks` found of one task: whether it can tell work from no work.

    As text, it is a sentence with the evidence.
    """

    task_id: str
    status: TaskStatus
    evidence: str = ""
    path: Path | None = None
    """The folder of the trial that gave the evidence."""
    oracle: tuple[Trial, ...] = field(default=(), repr=False)
    """The trials of the task's own solution."""
    nop: tuple[Trial, ...] = field(default=(), repr=False)
    """The trials of the agent that does nothing."""

    @property
    def sound(self) -> bool:
        return self.status == "sound"

    def __str__(self) -> str:
        return f"{self.task_id} {_WORDS[self.status]}. {self.evidence}".rstrip()

    def summary(self) -> dict[str, Any]:
        """Ready for JSON."""
        return {
            "task_id": self.task_id,
            "status": self.status,
            "evidence": self.evidence,
            "path": self.path and str(self.path),
            "oracle": [trial.summary() for trial in self.oracle],
            "nop": [trial.summary() for trial in self.nop],
        }


def is_machine_fault(trial: Trial) -> bool:
    """Whether the trial says nothing about its task."""
    if trial.cause is Cause.SANDBOX:
        return found_no_network(trial) or bool(_ENGINE_FAULT.search(trial.evidence))
    return trial.cause in (Cause.MACHINE, Cause.STARVED, Cause.UNFINISHED) or trial.evidence == OUT_OF_MEMORY


def judge(task_id: str, oracle: Sequence[Trial], nop: Sequence[Trial]) -> TaskVerdict:
    """The gravest fault that the trials show. `oracle` is empty if the task has no solution."""
    status, evidence, trial = _finding(oracle, nop)
    return TaskVerdict(task_id, status, evidence, trial.path if trial else None, tuple(oracle), tuple(nop))


def _finding(oracle: Sequence[Trial], nop: Sequence[Trial]) -> tuple[TaskStatus, str, Trial | None]:
    fault = next(filter(is_machine_fault, [*oracle, *nop]), None)
    oracle, nop = ([trial for trial in trials if not is_machine_fault(trial)] for trials in (oracle, nop))
    unbuilt = [trial for trial in oracle + nop if trial.cause is Cause.SANDBOX]
    free = [trial for trial in nop if trial.outcome == "solved"]
    missed = [trial for trial in oracle if trial.outcome != "solved"]
    if unbuilt and unbuilt == oracle + nop:
        return "does_not_build", unbuilt[0].evidence or unbuilt[0].reason, unbuilt[0]
    if unbuilt:
        return "flaky", f"It started only some of the time: {unbuilt[0].evidence}", unbuilt[0]
    if free:
        status: TaskStatus = "passes_without_work" if free == nop else "flaky"
        return status, f"Doing nothing passed {len(free)} of {len(nop)} trials.", free[0]
    if missed == oracle and missed:
        return "unsolvable", missed[0].reason, missed[0]
    if missed:
        evidence = f"Its solution failed {len(missed)} of {len(oracle)} trials. {missed[0].reason}"
        return "flaky", evidence, missed[0]
    if fault:
        return "unchecked", fault.reason, fault
    if not oracle:
        return "no_solution", "It builds, and doing nothing fails, but nothing shows that it can pass.", None
    return "sound", "", None
