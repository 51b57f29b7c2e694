"""The agent and the prompt behind a Harbor trial."""

import json
from pathlib import Path
from typing import Any

from gepa_terminus.harnesses.files import read_json
from gepa_terminus.harnesses.harbor.trajectory import field
from gepa_terminus.harnesses.origin import Origin
from gepa_terminus.skills import PREFIX


def origin_of(folder: Path) -> Origin | None:
    if not (config := read_json(folder, "config.json")):
        return None
    agent, extra = config.get("agent"), config.get("extra_instructions")
    appended = "\n\n".join(map(str, extra)) if isinstance(extra, list) else ""
    options = field(agent, "kwargs")
    options = (options if isinstance(options, dict) else {}) | {
        "files": config.get("extra_instruction_paths")
    }
    origin = Origin.of(folder.parent, field(agent, "name") or field(agent, "import_path"), options, appended)
    return origin._replace(setup=_setup(config, origin))


def _setup(config: dict[str, Any], origin: Origin) -> str:
    """Defaults are left out, since only some versions of Harbor write them."""
    given = {name: field(config, "agent", name) for name in ("skills", "mcp_servers", "env")}
    if isinstance(given["skills"], list):
        # A run of ours holds its skills, so their text is known, and their paths differ from run to run.
        held = tuple(f"/skills/{name.removeprefix(PREFIX)}" for name, _ in origin.components)
        given["skills"] = sorted(str(path) for path in given["skills"] if not str(path).endswith(held))
    given |= {name: config.get(name) for name in ("timeout_multiplier", "agent_timeout_multiplier")}
    return json.dumps({name: value for name, value in given.items() if value and value != 1}, sort_keys=True)
