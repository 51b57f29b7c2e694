"""The arguments of `Harbor(...)` as Harbor's own configuration, and as a `harbor run` command."""

import json
from typing import Any

from gepa_terminus.harnesses.harbor.plan import LOCAL_DOCKER
from gepa_terminus.harnesses.variables import mark_variables
from gepa_terminus.redaction import require_no_secrets

_OURS_TO_SET = {
    "": {"task", "trial_name", "trials_dir", "install_only", "source_trial"},
    "agent": {"name", "import_path", "model_name", "kwargs"},
    "environment": {"type", "import_path", "kwargs"},
    "agent_kwargs": {"model_name", "instruction_prompt_path"},
}

type Options = dict[str, Any]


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
