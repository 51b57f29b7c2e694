import ast
import json
import os
import re
import subprocess
import sys
import uuid
from collections import Counter
from pathlib import Path

import pytest
import yaml

from gepa_terminus import write_task
from gepa_terminus.demo._base_image import ensure_base_image
from gepa_terminus.demo._endpoint import serve
from gepa_terminus.demo._stand_in import respond
from gepa_terminus.demo._starter import HABITS, habits_mentioned_in, starter_tasks, starters

TASK_IDS = [task.task_id for task in starter_tasks()]


def test_each_habit_has_a_category_of_five_tasks():
    """A split that is stratified by category then puts every habit in every part."""
    groups = Counter(
        (starter.task.category, starter.mistake and starter.mistake.habit) for starter in starters()
    )
    assert len({category for category, _ in groups}) == len(groups)
    assert {habit: size for (_, habit), size in groups.items()} == {None: 4} | {
        habit.name: 5 for habit in HABITS
    }


@pytest.mark.parametrize("task", starter_tasks(), ids=TASK_IDS)
def test_a_task_has_a_few_checks_that_explain_themselves(task):
    nodes = list(ast.walk(ast.parse(task.tests)))
    assert (
        2 <= sum(isinstance(node, ast.FunctionDef) and node.name.startswith("test_") for node in nodes) <= 4
    )
    assert all(node.msg for node in nodes if isinstance(node, ast.Assert))


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """The starter tasks with no network, no recording and no wait for their containers to stop."""
    ensure_base_image()
    dataset = tmp_path_factory.mktemp("starter")
    for task in starter_tasks():
        folder = write_task(task, dataset)
        with (folder / "task.yaml").open("a") as settings:
            settings.write("disable_asciinema: true\n")
        compose = yaml.safe_load((folder / "docker-compose.yaml").read_text())
        compose["services"]["client"] |= {"network_mode": "none", "stop_grace_period": "0s"}
        (folder / "docker-compose.yaml").write_text(yaml.safe_dump(compose))
    return dataset


def tb_run(dataset, output, *options):
    """Run every task, and return the run's folder and each task's `is_resolved`."""
    run = output / f"starter-{uuid.uuid4().hex[:8]}"
    command = [Path(sys.executable).with_name("gepa-terminus"), "tb", "run"]
    command += ["--no-cleanup", "--dataset-path", dataset]
    command += ["--output-path", output, "--run-id", run.name, "--n-concurrent", "4", *options]
    offline = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "OPENAI_API_KEY": "stand-in"}
    subprocess.run(command, env=os.environ | offline, cwd=output, check=True)
    trials = json.loads((run / "results.json").read_text())["results"]
    return run, {trial["task_id"]: trial["is_resolved"] for trial in trials}


@pytest.mark.engine
@pytest.mark.parametrize(("agent", "resolved"), [("oracle", True), ("nop", False)])
def test_solutions_pass_and_doing_nothing_fails(dataset, tmp_path, agent, resolved):
    _, verdicts = tb_run(dataset, tmp_path, "--agent", agent)
    assert verdicts == dict.fromkeys(TASK_IDS, resolved)


@pytest.mark.engine
def test_the_unwarned_stand_in_fails_with_a_message_that_names_its_habit(dataset, tmp_path):
    with serve(respond) as url:
        model = ["--model", "openai/stand-in", "--agent-kwarg", f"api_base={url}"]
        run, verdicts = tb_run(dataset, tmp_path, "--agent", "terminus-1", *model)
    assert verdicts == {starter.task.task_id: starter.mistake is None for starter in starters()}
    for starter in starters():
        [pane] = run.glob(f"{starter.task.task_id}/*/panes/post-test.txt")
        messages = re.findall(r"^E +AssertionError: (.+)", pane.read_text(), re.M)
        named = [habit.name for message in messages for habit in habits_mentioned_in(message)]
        assert named == ([starter.mistake.habit] if starter.mistake else []), (starter.task.task_id, messages)
