"""The agent and the prompt behind a Harbor trial."""

from pathlib import Path

from gepa_terminus.harnesses.files import read_json
from gepa_terminus.harnesses.harbor.trajectory import field
from gepa_terminus.harnesses.origin import Origin


def origin_of(folder: Path) -> Origin | None:
    if not (config := read_json(folder, "config.json")):
        return None
    agent, extra = config.get("agent"), config.get("extra_instructions")
    appended = "\n\n".join(map(str, extra)) if isinstance(extra, list) else ""
    options = field(agent, "kwargs")
    options = (options if isinstance(options, dict) else {}) | {
        "files": config.get("extra_instruction_paths")
    }
    return Origin.of(folder.parent, field(agent, "name") or field(agent, "import_path"), options, appended)
