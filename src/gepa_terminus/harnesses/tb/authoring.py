"""Write a task blueprint as a folder that `tb run --dataset-path` can run."""

from pathlib import Path

import yaml

from gepa_terminus.blueprint import WORKDIR, TaskBlueprint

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


def write_task(blueprint: TaskBlueprint, dataset_folder: str | Path) -> Path:
    """Write the task into a folder named after it, over any earlier version, and return that folder."""
    settings = {
        "instruction": blueprint.instruction,
        "category": blueprint.category,
        "difficulty": blueprint.difficulty,
        "parser_name": "pytest",
        "max_agent_timeout_sec": blueprint.agent_seconds,
        "max_test_timeout_sec": blueprint.test_seconds,
    }
    files = {
        "task.yaml": yaml.safe_dump(settings, sort_keys=False),
        "docker-compose.yaml": yaml.safe_dump({"services": {"client": _CLIENT_SERVICE}}, sort_keys=False),
        "Dockerfile": blueprint.dockerfile,
        "solution.sh": blueprint.solution_script,
        "run-tests.sh": _RUN_TESTS,
        "tests/test_outputs.py": blueprint.tests,
    }
    folder = Path(dataset_folder) / blueprint.task_id
    (folder / "tests").mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    return folder
