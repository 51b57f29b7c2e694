"""A Harbor trial's transcript: from the agent's trajectory, or else from its own logs."""

from pathlib import Path
from typing import Any

from gepa_terminus.harnesses._conversation import elapsed, transcript_of, with_start_output
from gepa_terminus.harnesses.harbor._checks import read_output
from gepa_terminus.harnesses.harbor._native import native_steps
from gepa_terminus.harnesses.harbor._options import PRIVATE_LOGS
from gepa_terminus.harnesses.harbor._trajectory import field, read_conversation
from gepa_terminus.trial import Transcript


def read_transcript(
    folder: Path, executions: dict[str, Any], agent_name: Any = None, *, native: bool = True
) -> Transcript:
    """The transcript of all stages. A verdict goes without `native` logs, so that it never needs Harbor."""
    steps, seconds = [], 0.0
    for prefix, execution in executions.items():
        private = f"{PRIVATE_LOGS}/{prefix}agent"
        logs = private if (folder / private).is_dir() else prefix + "agent"
        ended = field(execution, "finished_at")
        found = read_conversation(folder, logs, ended)
        if native and not any(step.is_turn for step in found):
            logged = native_steps(folder, logs, str(agent_name), ended)
            found = logged if logged and logged[0].role in ("user", "system") else found + logged
        steps += found
        seconds += elapsed(field(execution, "started_at"), ended) or 0
    output = "\n".join(read_output(folder, prefix + "verifier") for prefix in executions)
    return transcript_of(with_start_output(steps, folder), output, seconds or None)
