"""Finds the stored trials of an agent whose fingerprint was made by another method, and gives them new keys.

A trial's key hashes the agent's fingerprint. Two fingerprints of different methods, such as those of two
versions of Python's bytecode, say nothing of whether the agent changed, so only the user can tell.
"""

import json
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from gepa_terminus._util.files import read_json
from gepa_terminus._util.hashing import hash_of
from gepa_terminus.harnesses import Harness
from gepa_terminus.harnesses._agent_source import is_uncheckable, method_of
from gepa_terminus.harnesses._reading import origin_of
from gepa_terminus.study._store import StoredTrial, trial_key
from gepa_terminus.task import Candidate, TaskInfo, TerminalBenchTask
from gepa_terminus.trial import Trial

logger = logging.getLogger(__name__)

AGENT_SOURCE = "agent source"
_SETTINGS_OF_THE_SEARCH = ("scoring", "n_attempts", "keep", "edit", "alternatives")

type Settings = Mapping[str, Any]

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


class Agents(BaseModel):
    """What a study knows of the agents that ran its trials. It is the note `agents`."""

    unlisted_trials: int
    """How many trials are older than this note. Their settings are unknown, unless they are a search's."""
    settings: list[dict[str, Any]] = []
    """Those of each harness with a labelled fingerprint that has used the study."""
    successors: dict[str, str] = {}
    """For each fingerprint that the user has called unchanged, the one that took its place."""
    new_keys: dict[str, str] = {}
    """By former key, so that no rekeying loses anything."""

    def latest(self, source: str) -> str:
        while source in self.successors:
            source = self.successors[source]
        return source

    def confirm(self, former: str, current: str) -> None:
        self.successors.pop(current, None)  # It may be back, with the version of Python that it is of.
        self.successors[former] = current


@dataclass
class Rekeying:
    """The changes that give an agent its stored trials."""

    keys: dict[str, str] = field(default_factory=dict)
    """The new key for each old one."""
    settings: list[Settings] = field(default_factory=list)
    """The settings that those trials were stored under, where they are known."""
    unconfirmed: set[str] = field(default_factory=set)
    """The fingerprints of which the user has yet to say that they are this agent's."""

    @property
    def is_ambiguous(self) -> bool:
        """Whether several agents, or versions of one, left these trials."""
        return len(self.unconfirmed) > 1 or len(set(self.keys.values())) < len(self.keys)

    def owed(self, owed: Mapping[str, int], trials: list[StoredTrial]) -> dict[str, int]:
        """The attempts that comparisons have yet to finish, under the new keys.

        A key with no trial cannot be traced. The latest comparison owes for it, and so still has no verdict.
        """
        compared = [row.key for row in trials if row.purpose.startswith("compare/")]
        moved: dict[str, int] = {}
        for key, attempts in owed.items():
            traced = key if key in compared or not compared or compared[-1] not in self.keys else compared[-1]
            new = self.keys.get(traced, traced)
            moved[new] = max(attempts, moved.get(new, 0))
        return moved


def of_harness(settings: Settings) -> dict[str, Any]:
    """A search's settings, less those that are no part of a trial's key."""
    return {name: value for name, value in settings.items() if name not in _SETTINGS_OF_THE_SEARCH}


def plan_rekeying(
    harness: Harness,
    agents: Agents,
    manifest: Mapping[str, Any] | None,
    trials: list[StoredTrial],
    candidates: Mapping[str, Candidate],
    task_digest: Callable[[str], str],
) -> Rekeying:
    """What would have to be rekeyed, were the harness's agent unchanged."""
    current = harness.settings()
    source, new_settings = current[AGENT_SOURCE], hash_of(current)
    searched = [of_harness(manifest["settings"])] if manifest else []
    searched_digests = manifest["task_digests"] if manifest else {}
    known = {hash_of(it): it for it in [*searched, *agents.settings]}
    alike = {name: it for name, it in known.items() if _may_be(it, current, agents)}
    # Of several, the one that the user has confirmed is meant, or else the one that the search ran.
    latest = {name: agents.latest(it[AGENT_SOURCE]) for name, it in alike.items()}
    meant = source if source in latest.values() else searched and latest.get(hash_of(searched[0]))
    alike = {name: it for name, it in alike.items() if not meant or latest[name] == meant}
    plan = Rekeying(settings=list(alike.values()))
    plan.unconfirmed = {agents.latest(it[AGENT_SOURCE]) for it in plan.settings} - {source}

    # Where the first release's fingerprint of this agent is known, a key that lacks it is another agent's.
    unlisted = agents.latest(f"unlisted {current['agent']}")
    identified = any(not method_of(it[AGENT_SOURCE]) for it in plan.settings)
    changed = method_of(unlisted) == method_of(source) and unlisted != source
    rekeyed = set(agents.new_keys.values())
    traced, changes = set(), set()
    for row, (key, candidate_id, purpose, _, trial) in enumerate(trials):
        task = TerminalBenchTask(task_id=trial.task_id, model_name=trial.model_name)
        info, candidate = harness.tasks().get(task.task_id), candidates[candidate_id]
        digests = [task_digest(task.task_id)] if info else []
        digests += [searched_digests[task.task_id]] if task.task_id in searched_digests else []
        made = {trial_key(candidate, task, d, name, purpose): (d, name) for d in digests for name in known}
        if key in made:
            digest, name = made[key]
            if name in alike:
                traced.add(key)
                plan.keys[key] = trial_key(candidate, task, digest, new_settings, purpose)
        elif info and row < agents.unlisted_trials and not (identified or changed or key in rekeyed):
            if change := change_since(trial, current, info):
                changes.add((key, change))
            else:
                plan.keys[key] = trial_key(candidate, task, digests[0], new_settings, purpose)
    for key, _ in changes:  # One trial's run folder speaks for all of its key.
        plan.keys.pop(key, None)
    if changes:
        names = ", ".join(sorted({change for _, change in changes}))
        logger.warning("Some of the study's trials are not reused. Changed since they ran: %s.", names)
    if plan.keys.keys() - traced:
        plan.unconfirmed |= {unlisted} - {source}
    return plan


def _may_be(stored: Settings, current: Settings, agents: Agents) -> bool:
    """Whether stored settings are the current ones but for a fingerprint that may be of the same agent."""
    source, before = current[AGENT_SOURCE], stored.get(AGENT_SOURCE)
    if before in (None, source) or hash_of({**stored, AGENT_SOURCE: source}) != hash_of(current):
        return False
    latest = agents.latest(stored[AGENT_SOURCE])
    return latest == source or is_uncheckable(latest, source)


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
