"""A folder of Harbor tasks."""

import hashlib
import json
import re
import tomllib
from pathlib import Path
from urllib.parse import quote

from gepa_terminus.errors import HarnessError
from gepa_terminus.task import WORKDIR, TaskBlueprint, TaskInfo

_SIGNS_OF_A_TASK = ("task.toml", "instruction.md", "environment", "tests/test.sh")
_CANARY = re.compile(r"\A(?:[ \t]*(?:<!--|#).*canary.*\n)+\s*", re.I)
REGISTRY_NAME = re.compile(r"(?:\w[\w.-]*/)?\w[\w.-]*(?:@[\w.:-]+)?")

_SETTINGS = """\
[metadata]
category = {category}
difficulty = "{task.difficulty}"

[agent]
timeout_sec = {task.agent_seconds}

[verifier]
timeout_sec = {task.test_seconds}
"""

_RUN_TESTS = f"""\
#!/bin/bash
cd {WORKDIR}
pytest -rA --tb=short -p no:cacheprovider /tests/test_outputs.py
echo $(($? == 0)) > /logs/verifier/reward.txt
"""


def cache_folder(dataset: str, registry: str | None) -> Path:
    """Where a registry's dataset is kept after its one download."""
    name = quote(dataset, safe="@") + (
        f"-{hashlib.sha256(registry.encode()).hexdigest()[:12]}" if registry else ""
    )
    return Path.home() / ".cache/gepa-terminus/harbor" / name


def list_tasks(folder: Path) -> dict[str, TaskInfo]:
    """Malformed tasks too, which Harbor would pass over in silence."""
    if (folder / "task.toml").exists():
        raise HarnessError(f"{folder} is one task. Give the folder above it as the dataset.")
    tasks = [path for path in sorted(folder.iterdir()) if any((path / s).exists() for s in _SIGNS_OF_A_TASK)]
    if not tasks:
        raise HarnessError(
            f"{folder} holds no Harbor tasks. A dataset has a folder with a task.toml for each task. "
            "Tasks with a task.yaml run on TerminalBench(...)."
        )
    return {task.name: _describe(task) for task in tasks}


def _describe(task: Path) -> TaskInfo:
    try:
        config = tomllib.loads((task / "task.toml").read_text(encoding="utf-8"))
        limit = config.get("agent", {}).get("timeout_sec")
        steps = {task / "steps" / step["name"]: step.get("agent", {}) for step in config.get("steps", [])}
        limits = [agent.get("timeout_sec", limit) for agent in steps.values()] or [limit]
        parts = [(part / "instruction.md").read_text(encoding="utf-8") for part in steps or [task]]
        return TaskInfo(
            task_id=task.name,
            instruction="\n\n".join(_CANARY.sub("", part) for part in parts),
            category=str(config.get("metadata", {}).get("category", "")),
            difficulty=str(config.get("metadata", {}).get("difficulty", "")),
            time_limit=sum(limits) if all(limits) else None,
            folder=task,
        )
    except OSError, ValueError, LookupError, TypeError, AttributeError:
        return TaskInfo(task_id=task.name, folder=task)  # Its trials will say what is wrong with it.


def task_files(blueprint: TaskBlueprint) -> dict[str, str]:
    settings = _SETTINGS.format(task=blueprint, category=json.dumps(blueprint.category, ensure_ascii=False))
    return {
        "task.toml": settings,
        "instruction.md": blueprint.instruction,
        "environment/Dockerfile": blueprint.dockerfile,
        "solution/solve.sh": blueprint.solution_script,
        "tests/test.sh": _RUN_TESTS,
        "tests/test_outputs.py": blueprint.tests,
    }
