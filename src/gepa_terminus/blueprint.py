"""One definition of a task, from which each harness's task folder is written."""

import json
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat

WORKDIR = "/app"


class TaskBlueprint(BaseModel):
    """A terminal task that needs no network. Its setup, agent, solution and tests all start in /app."""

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
