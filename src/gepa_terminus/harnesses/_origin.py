"""What a run folder says of the agent and the candidate that made its trials."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from gepa_terminus import _skills as skills
from gepa_terminus._util.files import read_json, read_text
from gepa_terminus.harnesses._parts import OPTION
from gepa_terminus.task import PROMPT, Candidate

PROMPT_FILE = "instruction_prompt.txt"
"""Where a run of ours keeps its prompt."""
CANDIDATE_FILE = "candidate.json"
"""Where it keeps a candidate that is more than a prompt."""


def keep_candidate(candidate: Candidate, folder: Path) -> None:
    if PROMPT in candidate:
        (folder / PROMPT_FILE).write_bytes(candidate[PROMPT].encode())
    if set(candidate) != {PROMPT}:
        (folder / CANDIDATE_FILE).write_text(json.dumps({"components": dict(candidate)}, indent=2))


def kept_candidate(folder: Path) -> dict[str, str] | None:
    components = read_json(folder, CANDIDATE_FILE).get("components")
    return {name: str(text) for name, text in components.items()} if isinstance(components, dict) else None


class Origin(NamedTuple):
    agent: str = ""
    components: tuple[tuple[str, str], ...] = ()
    options: str = ""
    setup: str = ""
    """What else the agent was given, such as skills that the run folder does not hold."""
    run: Path | None = None

    @classmethod
    def of(cls, run: Path, agent: Any, options: Any, other_prompt: Any) -> Origin:
        """`other_prompt` is what the harness itself recorded, for a run that was not ours."""
        prompt = read_text(run, PROMPT_FILE) or other_prompt
        components = {PROMPT: str(prompt)} if prompt else {}
        for path in sorted(run.glob(f"skills/*/{skills.FILE_NAME}")):
            components[skills.PREFIX + path.parent.name] = read_text(run, path.relative_to(run))
        kept = kept_candidate(run)
        # The path of a prompt tells runs apart only where its text is not known. It is never followed:
        # the file may have changed since, or be any file of the reader's.
        told = {PROMPT, f"{PROMPT}_path"} if prompt else set()
        told |= {OPTION} if prompt or kept is not None else set()
        rest = {n: v for n, v in options.items() if n not in told} if isinstance(options, dict) else {}
        name = str(agent or "").rpartition(":")[2]
        return cls(name, tuple((kept or components).items()), json.dumps(rest, sort_keys=True), run=run)
