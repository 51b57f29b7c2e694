"""Which agent `tb run` is given, and with what options."""

import ast
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gepa_terminus._util.redaction import require_no_secrets
from gepa_terminus.harnesses._parts import OPTION, needs_wrapper
from gepa_terminus.harnesses._runner import AgentInfo
from gepa_terminus.harnesses._variables import mark_variables
from gepa_terminus.task import PROMPT, Candidate

_WITH_FOLDER = "gepa_terminus.harnesses.tb.with_folder"
_PACKAGED_AGENTS = {
    "terminus-1": "gepa_terminus:TerminusWrapper",
    "terminus-2": "gepa_terminus:Terminus2Wrapper",
}


def choose_agent(agent: str | None, working_folder: Path) -> str:
    """The agent's import path."""
    if agent is None:
        own = _names_wrapper(working_folder / "train_terminus.py")
        return "train_terminus:TerminusWrapper" if own else _PACKAGED_AGENTS["terminus-1"]
    if agent not in _PACKAGED_AGENTS and ":" not in agent:
        raise ValueError(f"Unknown agent {agent!r}. Use {', '.join(_PACKAGED_AGENTS)} or module:Class.")
    return _PACKAGED_AGENTS.get(agent, agent)


def _names_wrapper(script: Path) -> bool:
    # Parsed and not imported: it may be the very script that is running.
    nodes = ast.walk(ast.parse(script.read_bytes(), script)) if script.is_file() else ()
    return any(
        "TerminusWrapper" in (getattr(node, key, None) for key in ("name", "asname", "id")) for node in nodes
    )


def agent_arguments(agent_kwargs: Mapping[str, Any]) -> list[str]:
    """`tb` splits each `key=value` at every `=`, and reads the value as a Python literal."""
    if reserved := agent_kwargs.keys() & {"model_name", "instruction_prompt"}:
        raise ValueError(f"Leave {reserved.pop()} out of agent_kwargs: the task and the candidate give it.")
    plain = json.loads(json.dumps(agent_kwargs, default=str))
    require_no_secrets(plain)
    mark_variables(plain)
    return [word for key, value in plain.items() for word in ("--agent-kwarg", f"{key}={_literal(value)}")]


def _literal(value: Any) -> str:
    if isinstance(value, str) and value.startswith("/") and "=" not in value:
        return value  # No literal starts with a slash, so a path can go as it is.
    return repr(value).replace("=", r"\x3d")


def takes_folder(info: AgentInfo, candidate: Candidate) -> bool:
    """Whether the candidate must go to the agent as a folder."""
    return (
        info.abilities.own_files
        or info.abilities.prompt_in_task
        or needs_wrapper(candidate, native_skills=False)
    )


def agent_flags(agent: str, info: AgentInfo, candidate: Candidate, prompt: Path, folder: Path) -> list[str]:
    """The flags that name the agent and give it a candidate, which is in these two places."""
    wrapped = takes_folder(info, candidate)
    paths = {OPTION: folder} if wrapped else {}
    paths |= {"instruction_prompt_path": prompt} if info.takes_prompt and PROMPT in candidate else {}
    return ["--agent-import-path", f"{_WITH_FOLDER}:{agent}" if wrapped else agent, *agent_arguments(paths)]
