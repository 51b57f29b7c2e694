"""The work of an agent that left no usable trajectory, from its own files in the trial's log folder."""

import re
from contextlib import suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from gepa_terminus._util.files import read_text
from gepa_terminus.harnesses._conversation import Step
from gepa_terminus.harnesses._native_logs import MAX_LOG_BYTES, steps_in_log
from gepa_terminus.harnesses.harbor._trajectory import conversation_of, steps_of

_MOST_FOLDERS = 500
_MOST_FILES = 2000
_MOST_CHARS = 4 * MAX_LOG_BYTES
_RECORDS = (".json", ".jsonl", ".traj")
_PRINTED = (".txt", ".log", ".jsonl")
_NOT_LOGS = {"setup", "skills", "node_modules", ".git"}
_NOT_A_LOG = re.compile(r"trajectory\.json|(instruction|command|return-code|exit-code|.*prompt)\.txt")


def native_steps(trial: Path, logs: str, agent_name: str, ended: Any) -> list[Step]:
    """The steps by Harbor's converter for the agent, or else those of the log that shows the most."""
    files = _read_logs(trial, logs)
    if any(name.endswith(_RECORDS) or "\n{" in f"\n{text}" for name, text in files.items()):
        steps = _converted(files, agent_name, ended)
        if any(step.is_turn for step in steps):
            return steps
    readings = [steps_in_log(text, ended) for name, text in files.items() if name.endswith(_PRINTED)]
    return max(readings, key=_worth, default=[])


def _worth(steps: list[Step]) -> tuple[int, int, int]:
    timed = sum(step.seconds is not None for step in steps)
    return sum(len(step.calls) for step in steps), timed, sum(len(step.text) for step in steps)


def _read_logs(trial: Path, logs: str) -> dict[str, str]:
    files: dict[str, str] = {}
    root, room = trial / logs, _MOST_CHARS
    for folder, subfolders, names in islice(root.walk(), _MOST_FOLDERS):
        subfolders[:] = sorted(set(subfolders) - _NOT_LOGS)
        for name in sorted(names):
            if room <= 0 or len(files) >= _MOST_FILES:
                return files
            if name.endswith(_RECORDS + _PRINTED) and not _NOT_A_LOG.fullmatch(name):
                path = str((folder / name).relative_to(root))
                if text := read_text(trial, f"{logs}/{path}", MAX_LOG_BYTES):
                    files[path] = text
                    room -= len(text)
    return files


def _converted(files: dict[str, str], agent_name: str, ended: Any) -> list[Step]:
    """A converter writes beside the logs and follows links, so it gets a copy of the plain files."""
    # Harbor may be missing or not know the agent, and a garbled log can make a converter raise anything.
    with suppress(Exception), TemporaryDirectory() as scratch:
        from harbor.agents.factory import AgentFactory
        from harbor.models.agent.context import AgentContext
        from harbor.models.agent.name import AgentName

        folder = Path(scratch, "agent")
        agent = AgentFactory.create_agent_from_name(AgentName(agent_name), folder)
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
        agent.populate_context_post_run(AgentContext())
        return conversation_of(steps_of(Path(scratch), "agent"), ended)
    return []
