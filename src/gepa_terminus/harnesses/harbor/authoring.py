"""Write a task blueprint as a folder that Harbor can run."""

import json
from pathlib import Path

from gepa_terminus.blueprint import WORKDIR, TaskBlueprint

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


def write_task(blueprint: TaskBlueprint, dataset_folder: str | Path) -> Path:
    """Write the task into a folder named after it, over any earlier version, and return that folder."""
    settings = _SETTINGS.format(task=blueprint, category=json.dumps(blueprint.category, ensure_ascii=False))
    files = {
        "task.toml": settings,
        "instruction.md": blueprint.instruction,
        "environment/Dockerfile": blueprint.dockerfile,
        "solution/solve.sh": blueprint.solution_script,
        "tests/test.sh": _RUN_TESTS,
        "tests/test_outputs.py": blueprint.tests,
    }
    folder = Path(dataset_folder) / blueprint.task_id
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return folder
