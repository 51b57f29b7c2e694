"""Has an agent make its first request outside any trial, to see what its model says to it."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from gepa_terminus.causes import Cause
from gepa_terminus.harnesses.asking import ask_child
from gepa_terminus.harnesses.clock import AgentClock
from gepa_terminus.harnesses.launcher import Launcher

INSTRUCTION = "There is nothing to do. Say that the task is complete."
SCREEN = "root@sandbox:/app#"
_SECONDS = 60

_launcher_for = cache(Launcher)


class Probe(BaseModel):
    """How one request went."""

    cause: Cause | None = None
    """None if the model answered."""
    error: str = ""
    format_in_prompt: bool = False


def probe_agent(harness: str, agent: str, options: Mapping[str, Any], model_name: str) -> Probe | None:
    """None for an agent that calls its model by its own means. It needs no dataset and no engine."""
    module = f"{__package__}.{harness}.probe"
    args = [agent, json.dumps(options), model_name]
    trouble = f"Cannot use the agent {agent}: {{}}."
    answer = ask_child(_launcher_for(module), f"{module}:main", args, Path.cwd(), 0, trouble)["probe"]
    return None if answer is None else Probe(**answer)


def probe_clock() -> AgentClock:
    """Retries once, which a server's unexplained refusal of the format takes to show."""
    return AgentClock(_SECONDS, patience=0)


def write_answer(answer_file: str, probe: Probe | None) -> None:
    Path(answer_file).write_text(json.dumps({"probe": probe and probe.model_dump()}))
