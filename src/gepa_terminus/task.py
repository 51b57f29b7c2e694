"""What is evaluated: a task on a model, under a candidate."""

import json
import re
from collections.abc import Mapping
from copy import copy
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat

from gepa_terminus._folder import PROMPT as PROMPT
from gepa_terminus._folder import AgentFolder, read_agent
from gepa_terminus._util.files import read_prompt

SEED_PROMPT = """\
You are a careful terminal assistant.
End each command with a newline, or it will not run.
Check your work before you finish.
"""
"""Where a search starts if the user has no prompt of their own."""

type Candidate = Mapping[str, str]
"""The texts that are being optimized, by the names of their components."""
type CandidateLike = Candidate | str | Path
"""A candidate, its prompt alone, or the path of that prompt's file or of an agent's folder."""

WORKDIR = "/app"


def as_candidate(candidate: CandidateLike) -> dict[str, str]:
    if isinstance(candidate, Path):
        return read_agent(candidate) if candidate.expanduser().is_dir() else {PROMPT: read_prompt(candidate)}
    if isinstance(candidate, AgentFolder):
        return copy(candidate)
    if isinstance(candidate, str) and candidate and Path(candidate).exists():
        raise ValueError(
            f"{candidate!r} would be the prompt's text. For that file, give Path({candidate!r})."
        )
    return {PROMPT: candidate} if isinstance(candidate, str) else dict(candidate)


def family_of(task_id: str) -> str:
    """What the variants of a task have in common: `x` for `x`, `x.easy` and `x.hard`."""
    return re.split(r"\.(?=[a-z])", task_id)[0]


class TerminalBenchTask(BaseModel):
    """One task of the harness's dataset, and the litellm name of the model that attempts it.

    Lists of these are the training, validation and test sets. `split_tasks` makes them.
    """

    model_config = ConfigDict(frozen=True)

    task_id: str
    model_name: str


class TaskInfo(BaseModel):
    """What a dataset says about one of its tasks. `Harness.tasks` gives one for each.

    The instruction lets the leak screen know the task, and the folder lets a study notice an edit.
    """

    model_config = ConfigDict(frozen=True)

    task_id: str
    instruction: str = ""
    category: str = ""
    difficulty: str = ""
    time_limit: float | None = None
    folder: Path | None = None


class TaskBlueprint(BaseModel):
    """The definition of a task of your own, which `write_task` turns into a folder for either harness.

    It needs no network. Its setup, agent, solution and tests all start in /app.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    task_id: str = Field(pattern=r"^[a-z0-9]+([._-][a-z0-9]+)*$")
    """Lower case, since it becomes the name of a folder, an image and a container."""

    instruction: str = Field(min_length=1)
    """What the agent is asked to do."""

    tests: str = Field(min_length=1)
    """The source of a pytest module. The task is solved when all of its tests pass."""

    image: str = Field(pattern=r"^\S+$")
    """The base image. It must have bash, tmux and pytest, and asciinema if trials are recorded."""

    solution: str = ""
    """A bash script that solves the task."""

    setup: str = ""
    """A bash script that runs when the image is built. Its first failing command fails the build."""

    category: str = "general"
    difficulty: Literal["easy", "medium", "hard"] = "easy"
    agent_seconds: PositiveFloat = 360
    test_seconds: PositiveFloat = 60

    @property
    def dockerfile(self) -> str:
        """The task's image. The setup script is inlined, so it is not left where the agent could read it."""
        lines = [f"FROM {self.image}", f"WORKDIR {WORKDIR}"]
        if self.setup:
            lines.append(f"RUN {json.dumps(['bash', '-ec', self.setup], ensure_ascii=False)}")
        return "\n".join(lines) + "\n"

    @property
    def solution_script(self) -> str:
        """The solution as a file that a harness's oracle agent can run."""
        return f"#!/bin/bash\nset -e\n{self.solution}\n"
