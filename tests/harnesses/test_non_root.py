"""Tasks whose image names a user other than root."""

import pytest
import yaml

from gepa_terminus import TerminalBench, TerminusAdapter, check_tasks
from tests.support.kits import KITS
from tests.support.scripted import flag_task, tasks

pytestmark = pytest.mark.engine

_TESTS = """
from pathlib import Path

def test_the_user_set_the_flag():
    assert Path("/app/flag").owner() == "worker"
"""


def write_unprivileged(kit):
    folder = kit.write_task(flag_task(setup="useradd -m worker; chown worker /app", tests=_TESTS), "dataset")
    [dockerfile] = folder.rglob("Dockerfile")
    dockerfile.write_text(dockerfile.read_text() + "USER worker\n")
    return folder


@pytest.mark.parametrize("kit", KITS.values(), ids=KITS)
def test_the_agent_and_the_solution_run_as_that_user(workspace, model, kit):
    write_unprivileged(kit)
    harness = kit.harness("dataset")
    [output] = TerminusAdapter(harness=harness).evaluate(tasks("flag"), {"instruction_prompt": "Go."}).outputs
    assert (output["outcome"], output["retries"]) == ("solved", 0), output["reason"]
    assert str(check_tasks(harness, n_attempts=1, progress=False)["flag"]) == "flag is sound."


def test_on_tb_that_user_is_recorded_and_runs_tests_that_share_its_shell(workspace, model):
    task_file = write_unprivileged(KITS["tb"]) / "task.yaml"
    settings = yaml.safe_load(task_file.read_text()) | {"run_tests_in_same_shell": True}
    task_file.write_text(yaml.safe_dump(settings))
    adapter = TerminusAdapter(harness=TerminalBench("dataset", record=True))
    [output] = adapter.evaluate(tasks("flag"), {"instruction_prompt": "Go."}).outputs
    assert (output["outcome"], output["retries"]) == ("solved", 0), output["reason"]
    [recording] = workspace.glob("runs/*/flag/*/sessions/agent.cast")
    assert "touch flag" in recording.read_text()
