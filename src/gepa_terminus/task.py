"""What is evaluated: a task on a model, under a candidate."""

import re
from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel, ConfigDict

PROMPT = "instruction_prompt"
"""The candidate's component that holds the agent's prompt."""

SEED_PROMPT = """\
You are a careful terminal assistant.
End each command with a newline, or it will not run.
Check your work before you finish.
"""
"""Where a search starts if the user has no prompt of their own."""

type Candidate = Mapping[str, str]


def as_candidate(candidate: Candidate | str) -> dict[str, str]:
    return {PROMPT: candidate} if isinstance(candidate, str) else dict(candidate)


def family_of(task_id: str) -> str:
    """What the variants of a task have in common: `x` for `x`, `x.easy` and `x.hard`."""
    return re.split(r"\.(?=[a-z])", task_id)[0]


class TerminalBenchTask(BaseModel):
    """One task of the harness's dataset, and the litellm name of the model that attempts it."""

    model_config = ConfigDict(frozen=True)

    task_id: str
    model_name: str


class TaskInfo(BaseModel):
    """What a dataset says about one of its tasks."""

    model_config = ConfigDict(frozen=True)

    task_id: str
    instruction: str = ""
    category: str = ""
    difficulty: str = ""
    time_limit: float | None = None
    folder: Path | None = None
