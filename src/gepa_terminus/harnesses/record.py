"""What our own agents know about their episode and no harness keeps."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError

from gepa_terminus.causes import Cause
from gepa_terminus.harnesses.files import read_json
from gepa_terminus.usage import Usage

FILE_NAME = "agent-record.json"


class AgentRecord(BaseModel):
    """Kept in the trial's own folder, which, unlike the agent's logs, the container cannot reach."""

    version: int = 1
    model_name: str = ""
    opening: str = ""
    """The first message, as it was sent to the model."""
    usage: Usage = Usage()
    turns: int = 0
    last_keys: str = ""
    rate_limits: int = 0
    declared_done: bool = False
    format_in_prompt: bool | None = None
    """Whether the server refuses structured output. None until a request with a format has shown it."""
    stopped_by: Cause | None = None
    error: str = ""

    def save(self, trial_folder: Path) -> None:
        draft = trial_folder / f".{FILE_NAME}"
        draft.write_bytes(self.model_dump_json(indent=2).encode())
        draft.replace(trial_folder / FILE_NAME)

    @classmethod
    def load(cls, trial_folder: Path) -> Self | None:
        content = read_json(trial_folder, FILE_NAME)
        try:
            return cls.model_validate(content) if content else None
        except ValidationError:
            return None
