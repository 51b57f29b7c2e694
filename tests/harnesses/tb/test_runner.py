"""`TerminalBench`, `run_agent_tb` and `get_results`, under the real `tb`."""

import json
import logging
import tempfile
from pathlib import Path

import docker
import pytest
import yaml

from gepa_terminus import (
    HarnessError,
    TerminalBench,
    TerminusAdapter,
    get_results,
    read_run,
    run_agent_tb,
    write_task,
)
from gepa_terminus.demo._base_image import BASE_IMAGE
from tests.support.kits import by_id, by_task, sandboxes_of, still_on_engine, task_of, text_of
from tests.support.scripted import MODEL, act, flag_task, give_up, solve, tasks

pytestmark = pytest.mark.engine

SEED = {"instruction_prompt": "Work carefully."}


def contents_of(folder):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")
    }


def test_a_batch_may_mix_models_repeat_a_task_and_hold_malformed_ones(adapter_on, model, workspace, caplog):
    caplog.set_level(logging.INFO, "gepa_terminus")
    damage = {
        "not-yaml": ("task.yaml", "instruction: [", "task.yaml is malformed"),
        "no-instruction": ("task.yaml", "difficulty: easy", "instruction Field required"),
        "no-services": ("docker-compose.yaml", "version: '3'", "is not a whole task"),
    }
    adapter = adapter_on(flag_task("flag"), flag_task("flag.hard"), *map(flag_task, damage))
    for name, (file, text, _) in damage.items():
        Path("dataset", name, file).write_text(text)
    model.respond = lambda request: solve(request) if request.body["model"] == "gpt-4o" else give_up(request)
    able = tasks("flag", model_name="openai/gpt-4o")

    result = adapter.evaluate([*able, *tasks("flag.hard", "flag", *damage), *able], SEED)

    assert result.scores == [1, 0.25, 0.25, 0, 0, 0, 1]
    assert len(model.requests) == 3
    for name, (*_, complaint) in damage.items():
        assert by_id(result)[name]["outcome"] == "ungraded"
        assert complaint in by_id(result)[name]["reason"]
    assert caplog.text.count("Running: tb run ") == 2
    assert Path("prompt-templates/instruction_prompt.txt").read_text() == "Work carefully."
    assert not list(workspace.rglob("*.cast"))
    logs = "".join(log.read_text() for log in workspace.glob("runs/*/run.log"))
    assert " down\n" in logs
    assert "--rmi" not in logs


def test_a_task_with_several_services_runs_untouched_from_an_awkward_folder(model, workspace, monkeypatch):
    home = workspace / "my données $HOME"
    (home / "tmp").mkdir(parents=True)
    monkeypatch.chdir(home)
    monkeypatch.setattr(tempfile, "tempdir", str(home / "tmp"))
    checks = """
import os, pathlib, time
def test_the_mount(): assert pathlib.Path("/given/note").read_text() == "mounted"
def test_the_env_file(): assert pathlib.Path("/proc/1/environ").read_text().count("WORD=from-dotenv")
def test_the_helper_file(): assert pathlib.Path(__file__).with_name("data").joinpath("x").exists()
def test_the_other_service():
    while not os.path.exists("/shared/ready"): time.sleep(0.1)
"""
    task = write_task(flag_task(tests=checks), "dataset")
    files = {
        ".env": "WORD=from-dotenv",
        "given/note": "mounted",
        "tests/data/x": "",
        "side/Dockerfile": f"FROM {BASE_IMAGE}\nCOPY ready /ready",
        "side/ready": "",
    }
    for name, text in files.items():
        (task / name).parent.mkdir(exist_ok=True)
        (task / name).write_text(text)
    compose = yaml.safe_load((task / "docker-compose.yaml").read_text())
    client = compose["services"]["client"]
    client["volumes"] += ["./given:/given:ro", "shared:/shared"]
    client["environment"]["WORD"] = "${WORD}"
    client |= {"depends_on": ["side"], "networks": ["inner"], "labels": ["kept=yes"]}
    command = ["sh", "-c", "cp /ready /shared; sleep infinity"]
    compose["services"]["side"] = {"build": "side", "command": command, "volumes": ["shared:/shared"]}
    compose |= {"volumes": {"shared": None}, "networks": {"inner": {"internal": True}}}
    (task / "docker-compose.yaml").write_text(yaml.safe_dump(compose))
    before, sandboxes = contents_of(home / "dataset"), set()
    model.respond = lambda request: sandboxes.update(sandboxes_of(home)) or give_up(request)

    [output] = TerminusAdapter(harness=TerminalBench("dataset")).evaluate(tasks("flag"), SEED).outputs

    assert output["reason"] == "The tests passed: 4 of 4 checks"
    assert contents_of(home / "dataset") == before
    assert sandboxes
    assert not still_on_engine(sandboxes)
    assert not docker.from_env().volumes.list(filters={"name": Path(output["path"]).suffix[1:]})


def test_recording_is_available_and_changes_nothing_that_the_agent_sees(adapter_on, model):
    screens = []
    for record in (False, True):
        [output] = adapter_on(flag_task(), record=record).evaluate(tasks("flag"), SEED).outputs
        assert output["outcome"] == "solved"
        screens.append(text_of(model.requests[-1]).rpartition("The terminal now shows:")[2].strip())
    assert screens[0].endswith(":/app#")
    assert "\n" not in screens[0]
    assert screens[1].endswith((":/app#", "clear"))  # tb does not wait for its own `clear`.
    cast = Path(output["path"], "sessions/agent.cast").read_text().splitlines()
    assert any(json.loads(line)[1] == "m" for line in cast[1:])


def test_a_link_beside_the_recording_is_not_written_through(adapter_on, model, workspace):
    private = workspace / "private.txt"
    private.write_text("untouched")
    model.respond = lambda request: act(request, f"ln -s {private} /logs/agent.tmp; touch flag\n", done=True)
    assert adapter_on(flag_task(), record=True).evaluate(tasks("flag"), SEED).scores == [1]
    assert private.read_text() == "untouched"


def test_a_hung_tb_is_stopped_and_its_finished_trials_are_kept(adapter_on, model, workspace):
    Path("hanging.py").write_text(
        "import threading\nfrom gepa_terminus import TerminusWrapper\n"
        "class Agent(TerminusWrapper):\n"
        "    def _run_agent_loop(self, prompt, *args):\n"
        "        if 'for hung' in prompt: threading.Event().wait()\n"
        "        super()._run_agent_loop(prompt, *args)\n"
    )
    short = {"agent_seconds": 4, "test_seconds": 6}
    blueprints = [flag_task(name, **short) for name in ("hung", "fine")]
    adapter = adapter_on(*blueprints, agent="hanging:Agent")
    assert adapter.evaluate(tasks("fine"), SEED).scores == [1]
    adapter.harness.stall_seconds = 5

    hung, fine = adapter.evaluate(tasks("hung", "fine"), SEED).outputs

    assert (hung["outcome"], fine["outcome"]) == ("ungraded", "solved")
    assert "tb hung for 15 s" in hung["reason"]
    assert not sandboxes_of(workspace)


def test_a_crashed_tb_costs_its_open_trials_and_leaves_nothing(adapter_on, model, workspace):
    Path("crashing.py").write_text(
        "import os\nfrom gepa_terminus import TerminusWrapper\n"
        "class Agent(TerminusWrapper):\n"
        "    def _execute_commands(self, *_): os._exit(3)\n"
    )
    [output] = adapter_on(flag_task(), agent="crashing:Agent").evaluate(tasks("flag"), SEED).outputs
    assert output["outcome"] == "ungraded"
    assert "tb exited with status 3" in output["reason"]
    assert output["usage"]["output_tokens"] > 0
    assert not sandboxes_of(workspace)


def test_run_agent_tb_and_get_results_need_no_adapter(model, workspace):
    for name in ("right", "wrong"):
        write_task(flag_task(name), "dataset")
    model.respond = by_task(right=solve, wrong=give_up)

    assert run_agent_tb(["right", "wrong", "right"], "first", MODEL, "Be {brief}.", "dataset") == 0

    assert sorted(map(task_of, model.requests)) == ["right", "wrong"]
    assert get_results("right", "first")[:3] == (True, 2, "")
    success, passed, reason, messages = get_results("wrong", "first")
    assert (success, passed) == (False, 1)
    assert "the flag file is missing" in reason
    assert [message["role"] for message in messages] == ["user", "assistant"]
    assert messages[0]["content"].startswith("Be {brief}.")
    with pytest.raises(HarnessError, match="Use a new run id"):  # tb would resume it.
        run_agent_tb("right", "first", MODEL, "Another prompt.", "dataset")
    assert len(read_run("runs/first")) == 2
