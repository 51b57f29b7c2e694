"""What the user's process and the child processes tell each other."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from gepa_terminus.harnesses.launcher import Launcher

CHILD = "gepa_terminus.harnesses.harbor.child"
LAUNCHER = Launcher(preload=CHILD)

TERMINUS = "gepa_terminus.harnesses.harbor.terminus:Terminus"
HOST = "gepa_terminus.harnesses.harbor.host.bridge:HostBridge"
LOCAL_DOCKER = "gepa_terminus.harnesses.harbor.local_docker:LocalDocker"

FUNCTION_FILE = "function.pickle"
AGENT_ERROR_FILE = "agent-error.txt"
"""In a trial's folder: why the agent cannot be built for any task."""
TIDY_MARK = "tidy"
"""In a trial's scratch folder: Harbor took the sandbox down itself."""


class Setup(BaseModel):
    """What only a process that has imported Harbor and the agent can tell."""

    source_digest: str
    modules: list[Path]
    takes_prompt: bool
    """The agent has the option `instruction_prompt_path`. Any other finds the prompt after its task."""
    takes_skills: bool
    uses_meter: bool
    on_local_docker: bool
    broken_tasks: dict[str, str]
    unrunnable_tasks: dict[str, str]
    longest_seconds: dict[str, float | None]
    """For each task, what its agent and its tests are allowed together."""


class Plan(BaseModel):
    """One trial."""

    config: dict[str, Any]
    """Harbor's `TrialConfig`, less the task, the model and the candidate."""
    task_id: str
    task_folder: Path
    instruction: str
    candidate: dict[str, str]
    model_name: str
    agent_version: str
    """Of an installed agent in earlier trials. Empty if there is none to keep to."""
    reward_key: str | None
    prompt_file: Path | None
    skills: list[Path]
    folder: Path
    scratch: Path
    on_local_docker: bool

    @property
    def project_prefix(self) -> str:
        """Harbor names the Compose projects of a trial, its separate verifiers' too, after the trial."""
        return f"{self.folder.name}__"
