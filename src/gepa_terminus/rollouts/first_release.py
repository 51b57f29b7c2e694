"""Checks a trial of the first release against today's settings, by what its run folder says.

Outside a search, that release stored only one hash of the settings and the agent's fingerprint together.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gepa_terminus.harnesses.files import read_json
from gepa_terminus.harnesses.reading import origin_of
from gepa_terminus.task import TaskInfo
from gepa_terminus.trial import Trial

_OVERWRITTEN = {
    "agent_timeout_multiplier",
    "override_timeout_sec",
    "max_timeout_sec",
    "override_error_policy",
    "extra_instructions",
    "skills",
    "env",
}
"""Fields of Harbor's configuration that a trial's config.json does not give as the user did."""


def change_since(trial: Trial, settings: Mapping[str, Any], task: TaskInfo) -> str:
    """The name of something that has changed since a trial ran. Empty if nothing shows a change."""
    if not trial.path or not (origin := origin_of(trial.path)).agent:
        return ""
    kwargs = {name: it for name, it in json.loads(origin.options).items() if it is not None}
    config, options = read_json(trial.path, "config.json"), settings.get("trial_config", {})
    if bool(config) != bool(options):
        return "the harness"
    if options and origin.agent != options["agent"]["name"].rpartition(":")[2]:
        return "the agent"
    if not options:  # `tb`, whose record has the agent's options and some of ours.
        return "" if _agrees(settings.get("agent_kwargs", {}), kwargs) else "the agent_kwargs"
    if kwargs.keys() - options["agent"].get("kwargs", {}).keys() - {"instruction_prompt_path", "files"}:
        return "the agent_kwargs"
    if not _agrees({"timeout_multiplier": 1, **options}, config):
        return "the trial_config"
    if task.folder and _is_edited(task.folder, trial.path):
        return "the files of a task"
    record = read_json(trial.path, "agent-record.json")
    return "the reward_key" if record and record.get("reward_key") != settings.get("reward_key") else ""


def _agrees(given: Any, recorded: Any) -> bool:
    """Whether a record, which also has the defaults, holds everything that is given."""
    if isinstance(given, dict) and isinstance(recorded, dict):
        return all(name in _OVERWRITTEN or _agrees(it, recorded.get(name)) for name, it in given.items())
    if isinstance(given, list) and isinstance(recorded, list):
        return len(given) == len(recorded) and all(map(_agrees, given, recorded, strict=True))
    return bool(given == recorded)


def _is_edited(task_folder: Path, trial_folder: Path) -> bool:
    from dirhash import dirhash  # It comes with Harbor.

    if not (checksum := read_json(trial_folder, "result.json").get("task_checksum")):
        return False
    # Harbor leaves a task's ignored files out of its checksum, so a difference alone shows no edit.
    ended = (trial_folder / "result.json").stat().st_mtime
    touched = any(path.lstat().st_mtime > ended for path in [task_folder, *task_folder.rglob("*")])
    return touched and checksum != dirhash(task_folder, "sha256")
