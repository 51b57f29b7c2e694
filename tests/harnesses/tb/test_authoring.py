import json
import subprocess
import sys

import pytest
from pydantic import ValidationError
from terminal_bench.handlers.trial_handler import Task, TaskPaths

from gepa_terminus import write_task
from gepa_terminus.task import TaskBlueprint

AWKWARD = "yes: {braces} $HOME \\n 'single' \"double\" 世界 🙂\n  # indented\n"


def blueprint(**changes):
    fields = {"task_id": "greet", "instruction": "Greet.", "tests": "def test_it(): ...", "image": "base:1"}
    return TaskBlueprint(**fields | changes)


def test_tb_reads_back_what_was_written(tmp_path):
    written = blueprint(
        instruction=AWKWARD,
        category="logs",
        difficulty="hard",
        agent_seconds=7,
        test_seconds=9,
        solution="ls",
    )
    paths = TaskPaths(write_task(written, tmp_path / "new" / "dataset"))
    task = Task.from_yaml(paths.task_config_path)
    assert paths.input_path == tmp_path / "new" / "dataset" / "greet"
    assert (task.instruction, task.category, task.difficulty) == (AWKWARD, "logs", "hard")
    assert (task.max_agent_timeout_sec, task.max_test_timeout_sec) == (7, 9)
    assert paths.solution_path.read_text().endswith("\nls\n")
    assert (paths.test_dir / "test_outputs.py").read_text() == written.tests
    assert "pytest -rA" in paths.run_tests_path.read_text()
    assert paths.docker_compose_path.is_file()


def test_the_setup_script_survives_the_dockerfile(tmp_path):
    folder = write_task(blueprint(setup=f"cat > note <<'END'\n{AWKWARD}END\nfalse\ntouch after"), tmp_path)
    *start, run = (folder / "Dockerfile").read_text().splitlines()
    assert start == ["FROM base:1", "WORKDIR /app"]
    assert subprocess.run(json.loads(run.removeprefix("RUN ")), cwd=tmp_path).returncode == 1
    assert (tmp_path / "note").read_text() == AWKWARD
    assert not (tmp_path / "after").exists()


def test_writing_again_replaces_the_task(tmp_path):
    write_task(blueprint(setup="touch old"), tmp_path)
    assert "RUN" not in (write_task(blueprint(), tmp_path) / "Dockerfile").read_text()


@pytest.mark.parametrize(
    "change",
    [
        {"task_id": "../up"},
        {"task_id": "Upper"},
        {"task_id": "any*"},
        {"image": "two words"},
        {"difficulty": "fiendish"},
        {"agent_seconds": 0},
        {"solutoin": "ls"},
    ],
)
def test_a_bad_blueprint_is_refused_by_field(change):
    with pytest.raises(ValidationError, match=next(iter(change))):
        blueprint(**change)


def test_writing_tasks_does_not_load_tb():
    code = "import sys, gepa_terminus.harnesses._authoring; print('terminal_bench' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
