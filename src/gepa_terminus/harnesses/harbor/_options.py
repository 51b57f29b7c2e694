"""What the user's process and Harbor's tell each other: the configuration, one trial, and its record."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from gepa_terminus._folder import PROMPT, path_of, read_agent
from gepa_terminus._skills import PREFIX, skill_name
from gepa_terminus._util.files import read_json
from gepa_terminus._util.redaction import require_no_secrets
from gepa_terminus.harnesses._agent_run import AgentRecord
from gepa_terminus.harnesses._origin import Origin
from gepa_terminus.harnesses._parts import OPTION, needs_wrapper
from gepa_terminus.harnesses._runner import AgentInfo
from gepa_terminus.harnesses._variables import mark_variables
from gepa_terminus.harnesses.harbor._trajectory import field

CHILD = "gepa_terminus.harnesses.harbor._child"

TERMINUS = "gepa_terminus.harnesses.harbor.terminus:Terminus"
HOST = "gepa_terminus.harnesses.harbor.host.bridge:HostBridge"
WITH_FOLDER = "gepa_terminus.harnesses.harbor.with_folder"
LOCAL_DOCKER = "gepa_terminus.harnesses.harbor.local_docker:LocalDocker"

FUNCTION_FILE = "function.pickle"
AGENT_ERROR_FILE = "agent-error.txt"
"""In a trial's folder: why the agent cannot be built for any task."""
TIDY_MARK = "tidy"
"""In a trial's scratch folder: Harbor took the sandbox down itself."""

_OURS_TO_SET = {
    "": {"task", "trial_name", "trials_dir", "install_only", "source_trial"},
    "agent": {"name", "import_path", "model_name", "kwargs"},
    "environment": {"type", "import_path", "kwargs"},
    "agent_kwargs": {"model_name", "instruction_prompt_path", "agent_folder"},
}

type Options = dict[str, Any]

PRIVATE_LOGS = "host-logs"
"""Below a running trial's folder: our agents' logs, where nothing from the container can replace them."""


class Preflight(AgentInfo):
    """What Harbor makes of the agent, the environment and some tasks, before anything is spent."""

    on_local_docker: bool
    broken_tasks: dict[str, str]
    unrunnable_tasks: dict[str, str]
    longest_seconds: dict[str, float | None]
    """For each task, what its agent and its tests are allowed together."""


class TrialSpec(BaseModel):
    """All that one trial's process needs to know."""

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
    def agent_folder(self) -> Path:
        """This trial's own copy of the candidate's folder."""
        return self.scratch / "agent-folder"

    @property
    def project_prefix(self) -> str:
        """Harbor names the Compose projects of a trial, its separate verifiers' too, after the trial."""
        return f"{self.folder.name}__"


def trial_options(
    agent: str, agent_kwargs: Options, environment: str, environment_kwargs: Options, more: Options
) -> Options:
    """A `TrialConfig` as JSON, less the task, the model and the candidate."""
    given = {"": more, "agent_kwargs": agent_kwargs} | {
        key: more.get(key, {}) for key in ("agent", "environment")
    }
    for section, names in _OURS_TO_SET.items():
        if reserved := names & set(given[section]):
            where = section if section == "agent_kwargs" else f"trial_config {section}".strip()
            raise ValueError(f"Leave {reserved.pop()} out of {where}: it is set from the other arguments.")
    environment = LOCAL_DOCKER if environment == "docker" else environment
    options = more | {
        "agent": given["agent"] | {"name": agent, "kwargs": agent_kwargs},
        "environment": given["environment"]
        | {"import_path" if ":" in environment else "type": environment, "kwargs": environment_kwargs},
    }
    options = json.loads(json.dumps(options, default=str))
    require_no_secrets(options)
    mark_variables(options)
    return options


def flags(flag: str, values: Options) -> list[str]:
    """Harbor reads each value as JSON."""
    return [
        word for name, value in values.items() for word in (flag, f"{name}={json.dumps(value, default=str)}")
    ]


def agent_flags(agent: str, path: Path, custom: AgentInfo | None) -> list[str]:
    """The flags of `harbor run` that give an agent a prompt file or a folder. `custom` is a user's agent."""
    candidate = read_agent(path) if path.is_dir() else {PROMPT: ""}
    prompt = path / path_of(PROMPT) if path.is_dir() else path
    wrapped, own_files = needs_wrapper(candidate, native_skills=True), custom and custom.abilities.own_files
    if own_files and not path.is_dir():
        raise ValueError(f"{agent} takes an agent's folder. Give that, and not a file.")
    words = ["--agent", f"{WITH_FOLDER}:{agent}" if wrapped else agent]
    words += ["--agent-kwarg", f"{OPTION}={path}"] if wrapped or own_files else []
    if PROMPT in candidate and (agent == TERMINUS or (custom and custom.takes_prompt)):
        words += ["--agent-kwarg", f"instruction_prompt_path={prompt}"]
    elif PROMPT in candidate and not own_files:
        words += ["--extra-instruction-path", str(prompt)]
    skills = filter(None, map(skill_name, candidate))
    return words + [word for name in skills for word in ("--skill", str(path / "skills" / name))]


class TrialRecord(AgentRecord):
    """Rewritten at each turn, beside result.json, where the container cannot reach."""

    task_id: str = ""
    instruction: str = ""
    agent_version: str = ""
    reward_key: str | None = None
    phase: str = ""
    """Harbor's latest event, such as `agent-start`."""
    metered: bool = False
    """The agent's model calls go through us, so `usage` is complete."""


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
