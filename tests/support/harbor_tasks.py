"""Harbor tasks that a blueprint cannot describe."""

import shutil

from gepa_terminus import write_task
from tests.support.scripted import flag_task


def append(path, text):
    path.write_text(path.read_text() + text)


def rewarded_task(dataset, task_id, rewards):
    """A task whose tests print nothing, and write these rewards as JSON."""
    folder = write_task(flag_task(task_id), dataset, "harbor")
    (folder / "tests/test.sh").write_text(f"#!/bin/bash\necho '{rewards}' > /logs/verifier/reward.json\n")
    return folder


def two_step_task(dataset, task_id, **fields):
    """The first step asks for the flag, and the second for a file called second."""
    folder = write_task(flag_task(task_id, **fields), dataset, "harbor")
    for name in ("first", "second"):
        step = folder / "steps" / name
        shutil.copytree(folder / "tests", step / "tests")
        (step / "instruction.md").write_text(f"Set the flag for {task_id}. This is the {name} step.")
        append(folder / "task.toml", f'\n[[steps]]\nname = "{name}"\n')
    tests = folder / "steps/second/tests/test_outputs.py"
    tests.write_text(tests.read_text().replace("/app/flag", "/app/second"))
    shutil.rmtree(folder / "tests")
    (folder / "instruction.md").unlink()
    return folder
