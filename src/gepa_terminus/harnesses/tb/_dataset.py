"""A folder of `tb` tasks."""

import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any

import yaml

from gepa_terminus.errors import HarnessError
from gepa_terminus.task import WORKDIR, TaskBlueprint, TaskInfo

DEFAULT_AGENT_SECONDS = 360.0
_RUNNABLE_NAME = re.compile(r"[a-z0-9][a-z0-9_.-]{0,99}")
_LOADER = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader

_RUN_TESTS = f"""\
#!/bin/bash
cd {WORKDIR}
pytest -rA --tb=short -p no:cacheprovider "$TEST_DIR/test_outputs.py"
"""

# tb fills in the variables.
_CLIENT_SERVICE = {
    "build": {"context": "."},
    "image": "${T_BENCH_TASK_DOCKER_CLIENT_IMAGE_NAME}",
    "container_name": "${T_BENCH_TASK_DOCKER_CLIENT_CONTAINER_NAME}",
    "command": ["sleep", "infinity"],
    "environment": {"TEST_DIR": "${T_BENCH_TEST_DIR}"},
    "volumes": [
        "${T_BENCH_TASK_LOGS_PATH}:${T_BENCH_CONTAINER_LOGS_PATH}",
        "${T_BENCH_TASK_AGENT_LOGS_PATH}:${T_BENCH_CONTAINER_AGENT_LOGS_PATH}",
    ],
}


def load_yaml(path: Path) -> dict[str, Any]:
    content = yaml.load(path.read_bytes(), _LOADER)
    if not isinstance(content, dict):
        raise ValueError(f"{path} is not a YAML mapping")
    return content


def cache_folder(name: str, version: str) -> Path:
    """Where `tb` keeps a registry dataset."""
    return Path.home() / ".cache/terminal-bench" / name / version


def list_tasks(folder: Path) -> dict[str, TaskInfo]:
    tasks = {path.parent.name: _describe(path) for path in sorted(folder.glob("*/task.yaml"))}
    if not tasks:
        raise HarnessError(f"{folder} holds no tasks. A dataset has a folder with a task.yaml for each task.")
    return tasks


def _describe(task_file: Path) -> TaskInfo:
    bare = TaskInfo(task_id=task_file.parent.name, folder=task_file.parent)
    try:
        task = load_yaml(task_file)
        texts = {key: str(task.get(key, "")) for key in ("instruction", "category", "difficulty")}
        limit = float(task.get("max_agent_timeout_sec", DEFAULT_AGENT_SECONDS))
    except yaml.YAMLError, ValueError, TypeError:
        return bare  # Its trials will be ungraded, and will say what is wrong with it.
    return bare.model_copy(update=texts | {"time_limit": limit})


def require_runnable(names: Collection[str], kind: str) -> None:
    """Task and run ids become container and Compose project names, with dashes for dots."""
    spellings = Counter(name.replace(".", "-") for name in set(names))
    for name in names:
        if not _RUNNABLE_NAME.fullmatch(name):
            raise HarnessError(
                f"tb cannot run the {kind} {name[:120]!r}. Rename it: start with a lower-case letter or a "
                "digit, go on with those and . _ - only, and keep to 100 characters."
            )
        if spellings[name.replace(".", "-")] > 1:
            raise HarnessError(
                f"The {kind} {name!r} differs from another only in . and -. Rename one of them."
            )


def task_files(blueprint: TaskBlueprint) -> dict[str, str]:
    settings = {
        "instruction": blueprint.instruction,
        "category": blueprint.category,
        "difficulty": blueprint.difficulty,
        "parser_name": "pytest",
        "max_agent_timeout_sec": blueprint.agent_seconds,
        "max_test_timeout_sec": blueprint.test_seconds,
    }
    return {
        "task.yaml": yaml.safe_dump(settings, sort_keys=False),
        "docker-compose.yaml": yaml.safe_dump({"services": {"client": _CLIENT_SERVICE}}, sort_keys=False),
        "Dockerfile": blueprint.dockerfile,
        "solution.sh": blueprint.solution_script,
        "run-tests.sh": _RUN_TESTS,
        "tests/test_outputs.py": blueprint.tests,
    }
