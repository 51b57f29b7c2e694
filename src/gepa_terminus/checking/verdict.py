"""What the trials of a task's solution, and of an agent that does nothing, say about the task."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from gepa_terminus.causes import Cause
from gepa_terminus.harnesses.machine.engine import found_no_network
from gepa_terminus.harnesses.machine.mishaps import OUT_OF_MEMORY
from gepa_terminus.trial import Trial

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


@dataclass(frozen=True)
class TaskVerdict:
    """Whether a task can tell work from no work. As text, it is a sentence with the evidence."""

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
