"""What a harness is to the rest of the library. Only the folders below know a harness's formats."""

from abc import abstractmethod
from collections.abc import Collection, Generator, Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from threading import Event
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

from gepa_terminus.harnesses._meter import Meter
from gepa_terminus.task import Candidate, TaskInfo
from gepa_terminus.trial import Trial


@dataclass(frozen=True)
class Run:
    """A request to a harness: one trial of each of some distinct tasks, under one candidate, on one model.

    You meet one only in the `run` method of a harness of your own.
    """

    candidate: Candidate
    model_name: str
    task_ids: tuple[str, ...]
    slots: int
    """How many of the trials may run at once."""
    folder: Path
    """Where the results go: absolute, uniquely named and not there yet."""
    prompt_path: Path
    """The user's `instruction_prompt_path`, which agents of their own may read."""
    cancelled: Event = field(default_factory=Event)
    pins: dict[str, str] = field(default_factory=dict)
    """What the harness finds out and must then keep to, such as a version. A study's runs all share it."""
    meter: Meter | None = None
    """Under a cost limit, where each model call is to be reserved and charged."""


class Harness(Protocol):
    """What runs trials: a dataset, an agent and their sandboxes. Subclass it for a harness of your own.

    Only `tasks`, `settings` and `run` are required. The pool adds retries, the study, the budget and the
    display. examples/own_harness.py is a whole one.
    """

    @abstractmethod
    def tasks(self) -> Mapping[str, TaskInfo]:
        """The dataset's tasks by id."""

    def check(self, candidate: Candidate, task_ids: Collection[str]) -> None:
        """Raise, before anything is spent, if these could not run. Called often, so quick after the first."""
        return

    @abstractmethod
    def settings(self) -> Mapping[str, Any]:
        """Everything but the candidate, task and model that bears on a result, ready for JSON."""

    @abstractmethod
    def run(self, run: Run) -> Generator[Trial, None, Any]:
        """Yield each task's trial as it ends. Several threads may be in here at once.

        A fault of one trial, a bad key too, is an ungraded `Trial`, and is not retried here. Once the run is
        cancelled or the generator closed, stop soon and leave nothing running. A trial cut short is
        `UNFINISHED`, with what it had cost, and may be left out if that is nothing.
        """

    def close(self) -> None:
        """Release what is held between runs. The harness may be used again afterwards."""
        return


class Controls(NamedTuple):
    """One dataset under two agents that need no model, whose results on a sound task are known."""

    oracle: Harness
    """Runs each task's own solution."""
    nop: Harness
    """Does nothing."""
    solution_files: tuple[str, ...]
    """Patterns, below a task's folder, of what the oracle runs."""


type Phase = Literal["starting", "working", "testing", "stopping"]


class Activity(NamedTuple):
    phase: Phase
    turn: int = 0
    command: str = ""
    """What the agent typed last."""


@runtime_checkable
class Observable(Protocol):
    """Optional: a harness that can tell the progress display what a trial is doing."""

    def activity(self, run: Run, task_id: str) -> Activity:
        """Called twice a second for each running trial, from another thread."""


@runtime_checkable
class Metered(Protocol):
    """Optional: a harness that can stop a trial at the cost limit."""

    def uses_meter(self) -> bool:
        """Whether its agent's model calls go through `Run.meter`."""


@runtime_checkable
class HasModules(Protocol):
    """Optional: a harness whose agent runs files of the user's."""

    def modules(self) -> Collection[Path]:
        """Those files. A study reuses a trial only while they are unchanged."""


@runtime_checkable
class HasCommand(Protocol):
    """Optional: a harness with a command of its own."""

    def command(self, model_name: str, prompt_path: str | PathLike[str]) -> str:
        """The shell command that runs the dataset under a prompt file or a folder, or else `ValueError`."""


@runtime_checkable
class HasControls(Protocol):
    """Optional: a harness whose tasks `check_tasks` can check."""

    def controls(self) -> Controls:
        """New harnesses on the same tasks and sandboxes. Its own agent is not loaded."""


@runtime_checkable
class TriesScripts(Protocol):
    """Optional: a harness that can try a proposal's scripts before a trial is paid for."""

    def try_scripts(self, candidate: Candidate, components: Collection[str], task_id: str) -> str:
        """Run these components once in a task's sandbox, with no model. Says what failed, or nothing."""


@runtime_checkable
class HasCapacity(Protocol):
    """Optional: a harness whose machine holds only so many sandboxes."""

    def found_no_room(self, trial: Trial) -> bool:
        """Whether the trial failed to start for that reason, so that it should wait for another to end."""
