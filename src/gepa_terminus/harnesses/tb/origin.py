"""The agent and the prompt behind a `tb` trial."""

from pathlib import Path

from gepa_terminus.harnesses.files import read_json
from gepa_terminus.harnesses.origin import Origin
from gepa_terminus.task import PROMPT


def origin_of(folder: Path) -> Origin | None:
    for run in (folder.parent.parent, folder):  # A trial whose container never started has only its run's.
        if metadata := read_json(run, "run_metadata.json"):
            options = metadata.get("agent_kwargs")
            prompt = options.get(PROMPT) if isinstance(options, dict) else None
            return Origin.of(run, metadata.get("agent_name"), options, prompt)
    return None


def run_of(folder: Path) -> Path:
    """The run's folder, where no run_metadata.json marks it. A trial that is only listed has that path."""
    has_logs = any((folder / name).is_dir() for name in ("panes", "sessions", "agent-logs"))
    is_trial = has_logs or "is_resolved" in read_json(folder, "results.json")
    return folder.parent.parent if is_trial else folder
