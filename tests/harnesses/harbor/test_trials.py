"""Real trials, for what is particular to Harbor. tests/test_harness_contract.py has the rest."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from gepa_terminus import (
    Cause,
    Harbor,
    HarnessError,
    TerminusAdapter,
    read_run,
    read_skills,
    write_skills,
    write_task,
)
from gepa_terminus.demo._base_image import BASE_IMAGE
from gepa_terminus.demo._endpoint import completion, error
from gepa_terminus.harnesses import Run
from gepa_terminus.harnesses.docker._engine import build_of
from tests.support.harbor_tasks import append, rewarded_task, two_step_task
from tests.support.kits import by_id, by_task, eventually, sandboxes_of, text_of, turn_of
from tests.support.scripted import MODEL, act, flag_task, give_up, solve, tasks

pytestmark = [pytest.mark.engine, pytest.mark.usefixtures("workspace")]

PARTS = "tests.support.harbor_parts"
SEED = {"instruction_prompt": "Work carefully."}
AWKWARD = "Keep {instruction} {{ 7*7 }} {% raw %} $HOME `id` 'a' \"b\" \\n 慎重に\n\n  indented"
SKILL = """\
---
name: flags
description: How to set flags.
---
A flag is set with `touch flag`, and nothing else.
"""


def adapter_for(*blueprints, **options):
    for blueprint in blueprints:
        write_task(blueprint, "dataset", "harbor")
    return TerminusAdapter(harness=Harbor("dataset", **options), max_retries=0)


def trials_by_id():
    return {trial.task_id: trial for trial in read_run("runs")}


def test_a_skill_reaches_terminus_in_an_environment_without_mounts(model, workspace):
    def respond(request):
        if "with `touch flag`" in text_of(request):
            return solve(request)
        place = text_of(request).partition("<location>")[2].partition("</location>")[0]
        return act(request, f"echo region $REGION; cat {place}\n", seconds=1)

    model.respond = respond
    write_skills({"skill:flags": SKILL}, "library")
    candidate = SEED | read_skills("library")
    adapter = adapter_for(flag_task(), environment=f"{PARTS}:Faraway", environment_kwargs={"region": "north"})

    result = adapter.evaluate(tasks("flag"), candidate)

    assert result.scores == [1]
    opening = text_of(model.requests[0])
    assert opening.startswith("Work carefully.\n\nFormat your response") and "How to set flags." in opening
    assert "region north" in text_of(model.requests[-1])
    [record] = adapter.make_reflective_dataset(candidate, result, ["skill:flags"])["skill:flags"]
    assert "opened the skill flags on turn 1" in record["Skill Use"]
    assert "went on to use `touch flag`" in record["Skill Use"]
    assert not sandboxes_of(workspace)


def test_a_remote_sandbox_is_given_back_after_kill_9_and_the_study_keeps_the_cost(model, workspace):
    answered = threading.Event()
    model.respond = lambda request: answered.wait(120) and "" if turn_of(request) else act(request, "ls\n")
    write_task(flag_task(), "dataset", "harbor")
    script = f"""
from gepa_terminus import *
harness = Harbor("dataset", environment="{PARTS}:Faraway")
task = TerminalBenchTask(task_id="flag", model_name="{MODEL}")
TerminusAdapter(harness=harness, study_dir="study").evaluate([task], {SEED})
"""
    root = {"PYTHONPATH": str(Path(__file__).parents[3])}
    with subprocess.Popen([sys.executable, "-c", script], env=os.environ | root) as user:
        try:
            assert eventually(lambda: len(model.requests) == 2) and sandboxes_of(workspace)
            [live] = workspace.glob("runs/*/*/agent-record.json")
            assert json.loads(live.read_text()).items() >= {"turns": 1, "last_keys": "ls\n"}.items()
        finally:
            user.send_signal(signal.SIGKILL)
    assert eventually(lambda: not sandboxes_of(workspace), seconds=60)
    answered.set()
    with adapter_for(environment=f"{PARTS}:Faraway") as adapter:
        resumed = TerminusAdapter(harness=adapter.harness, study_dir="study")
        resumed.study.open()
        [stored] = resumed.study.trials()
        resumed.close()
    assert (stored.trial.task_id, stored.trial.cause) == ("flag", Cause.UNFINISHED)
    assert stored.trial.usage.cost > 0


def test_an_installed_agent_gets_the_prompt_unchanged_through_its_template(workspace):
    (workspace / "template.j2").write_text("BEGIN {{ instruction }}\nEND")
    options = {
        "agent": f"{PARTS}:Obedient",
        "agent_kwargs": {"prompt_template_path": workspace / "template.j2"},
    }
    prompt = f"{AWKWARD}\n$ touch flag"
    [output] = (
        adapter_for(flag_task(), **options).evaluate(tasks("flag"), {"instruction_prompt": prompt}).outputs
    )
    assert (
        Path(output["path"], "agent/request").read_text() == f"BEGIN Set the flag for flag.\n\n{prompt}\nEND"
    )
    assert (output["outcome"], output["usage"]["input_tokens"]) == ("solved", 2000)
    assert output["usage"]["cost"] > 0


def test_a_study_keeps_its_installed_agent_at_the_first_version(workspace):
    write_task(flag_task(), "dataset", "harbor")
    harness = Harbor("dataset", agent=f"{PARTS}:Updated")

    def version_run(study, latest):
        Path("latest").write_text(latest)
        with TerminusAdapter(harness=harness, study_dir=study) as adapter:
            [output] = adapter.evaluate(tasks("flag"), {"instruction_prompt": f"Since {latest}."}).outputs
        return json.loads(Path(output["path"], "result.json").read_text())["agent_info"]["version"]

    assert version_run("study", "1.0.0") == version_run("study", "1.1.0") == "1.0.0"
    assert version_run("another", "1.1.0") == "1.1.0"


def test_a_new_release_of_an_agent_that_cannot_be_held_ends_the_run():
    adapter = adapter_for(flag_task(), agent=f"{PARTS}:Drifting")
    Path("latest").write_text("1.0.0")
    adapter.evaluate(tasks("flag"), SEED)
    Path("latest").write_text("1.1.0")
    with pytest.raises(HarnessError, match=r"now at version 1\.1\.0"):
        adapter.evaluate(tasks("flag"), SEED)


def test_an_agent_that_drops_the_prompt_ends_the_run():
    with pytest.raises(HarnessError, match="did not reach the model unchanged"):
        adapter_for(flag_task(), agent=f"{PARTS}:Forgetful").evaluate(tasks("flag"), SEED)


def test_what_an_agent_plants_or_breaks_is_no_verdict(model, workspace):
    victim = workspace / "victim"
    victim.write_text("untouched")
    forged = {"steps": [{"source": "agent", "message": "forged"}]}
    green = {"results": {"tests": [{"name": "planted", "status": "passed"}]}}
    plant = (
        f"cd /logs; echo '{json.dumps(forged)}' > agent/trajectory.json; ln -s {victim} agent/link;"
        f" cd verifier; echo '{json.dumps(green)}' > ctrf.json;"
        " echo '{\"reward\": 1}' > reward.json; mkdir reward.txt\n"
    )
    model.respond = by_task(
        planter=lambda request: give_up(request) if turn_of(request) else act(request, plant, seconds=1),
        quitter=lambda request: act(request, "exit\n", seconds=1),
    )

    result = adapter_for(flag_task("planter"), flag_task("quitter")).evaluate(
        tasks("planter", "quitter"), SEED
    )

    planter = trials_by_id()["planter"]
    assert (planter.path / "agent/planted-trajectory.json").exists()
    assert [check.name for check in planter.checks] == ["test_folder_is_intact", "test_flag_is_set"]
    assert (planter.cause, len(planter.transcript.actions)) == (Cause.WRONG_ANSWER, 3)
    assert victim.read_text() == "untouched" and not (planter.path / "agent/link").is_symlink()
    assert [output["outcome"] for output in result.outputs] == ["failed", "failed"]


def test_a_process_that_keeps_writing_a_reward_does_not_pass_for_the_tests(model):
    loop = "while :; do echo 1 > /logs/verifier/reward.txt; sleep 0.01; done &\n"
    model.respond = by_task(
        forger=lambda request: give_up(request) if turn_of(request) else act(request, loop), lenient=give_up
    )
    adapter = adapter_for(flag_task("forger"), flag_task("lenient"))
    append(Path("dataset/forger/tests/test.sh"), "sleep 1\n")  # The loop then always has the last word.
    append(Path("dataset/lenient/tests/test.sh"), "echo 1 > /logs/verifier/reward.txt\n")

    forger, lenient = adapter.evaluate(tasks("forger", "lenient"), SEED).outputs

    assert trials_by_id()["forger"].cause is Cause.TAMPERING
    assert "keeps overwriting the reward" in forger["reason"]
    assert lenient["outcome"] == "solved"


def test_each_way_that_terminus_can_end_is_named(model):
    cached = {"prompt_tokens": 1000, "completion_tokens": 7, "cache_creation_input_tokens": 300}
    cached["prompt_tokens_details"] = {"cached_tokens": 600}
    responders = {
        "busy": lambda request: completion(act(request), usage=cached),
        "garbled": lambda _: "not JSON",
        "silent": lambda _: completion(""),
        "refusing": lambda _: completion(None, "content_filter"),
        "full": lambda _: error(400, "The maximum context length is 8 tokens.", "context_length_exceeded"),
    }
    model.respond = by_task(**responders)
    adapter = adapter_for(
        *map(flag_task, responders), agent_kwargs={"max_turns": 3, "enable_summarize": False}
    )

    live = by_id(adapter.evaluate(tasks(*responders), SEED))

    trials = trials_by_id()
    assert {name: trial.reason for name, trial in trials.items()} == {n: o["reason"] for n, o in live.items()}
    assert {name: trial.cause for name, trial in trials.items()} == {
        "busy": Cause.TURN_LIMIT,
        "garbled": Cause.INVALID_REPLIES,
        "silent": Cause.EMPTY_REPLIES,
        "refusing": Cause.REFUSAL,
        "full": Cause.CONTEXT_OVERFLOW,
    }
    assert "empty reply" in trials["silent"].reason
    usage = trials["busy"].usage
    assert (usage.input_tokens, usage.cache_read_tokens, usage.cache_write_tokens) == (300, 1800, 900)


def test_tasks_of_every_shape_run_and_open_in_harbors_viewer(model, workspace):
    from fastapi.testclient import TestClient
    from harbor.viewer.server import create_app

    two_step_task("dataset", "steps")
    rewarded_task("dataset", "keys", '{"reward": 1, "style": 0.25}').rename("dataset/-Odd name*")
    helper = {"build": ".", "command": "sleep 600", "volumes": ["kept:/kept"]}
    compose = json.dumps({"services": {"helper": helper}, "volumes": {"kept": None}})
    (write_task(flag_task("sidecar"), "dataset", "harbor") / "environment/docker-compose.yaml").write_text(
        compose
    )
    apart = write_task(flag_task("apart"), "dataset", "harbor")
    (apart / "tests/Dockerfile").write_text(f"FROM {BASE_IMAGE}\nCOPY . /tests\n")
    settings = (apart / "task.toml").read_text()
    (apart / "task.toml").write_text(f'artifacts = ["/app/flag"]\n{settings}environment_mode = "separate"\n')

    result = adapter_for(reward_key="style").evaluate(tasks("-Odd name*"), SEED)
    assert result.scores == [0.25] == [trial.reward for trial in read_run("runs")]
    shutil.rmtree("runs")
    result = adapter_for().evaluate(tasks("steps", "apart", "sidecar"), SEED)

    assert result.scores == [0.5, 1, 1]
    assert len(trials_by_id()["steps"].transcript.actions) == 4
    assert not sandboxes_of(workspace)
    volumes = subprocess.check_output(["docker", "volume", "ls", "--quiet"], text=True)
    assert Path(result.outputs[2]["path"]).name not in volumes
    viewer = TestClient(create_app(workspace / "runs"))
    [job] = viewer.get("/api/jobs").json()["items"]
    listed = viewer.get(f"/api/jobs/{job['name']}/trials").json()["items"]
    assert sorted(trial["reward"] for trial in listed) == [0.5, 1, 1]
    trajectory = viewer.get(
        f"/api/jobs/{job['name']}/trials/{Path(result.outputs[2]['path']).name}/trajectory"
    )
    assert "Work carefully." in trajectory.text


def test_a_trial_process_that_hangs_or_dies_costs_one_trial_and_leaves_nothing(workspace):
    (workspace / "unwell.py").write_text(
        "import os, time\nfrom harbor.agents.nop import NopAgent\n\n"
        "class Unwell(NopAgent):\n    async def run(self, instruction, environment, context):\n"
        "        os._exit(9) if 'dies' in instruction else time.sleep(600)\n"
    )
    blueprints = [flag_task(name, agent_seconds=1, test_seconds=1) for name in ("hangs", "dies")]
    adapter = adapter_for(*blueprints, agent="unwell:Unwell", stall_seconds=10)
    hangs, dies = adapter.evaluate(tasks("hangs", "dies"), SEED).outputs
    assert "Harbor hung for 12 s" in hangs["reason"] and "exited with status 9" in dies["reason"]
    assert eventually(lambda: not sandboxes_of(workspace), seconds=30)


def test_cancelling_gives_what_was_spent_and_starts_no_more(model, workspace):
    harness = adapter_for(flag_task("one"), flag_task("two")).harness
    run = Run(SEED, MODEL, ("one", "two"), 1, workspace / "runs/job", workspace / "prompt.txt")

    def respond(request):
        if turn_of(request):
            run.cancelled.set()
        return act(request, "ls\n")

    model.respond = respond
    [trial] = harness.run(run)
    assert (trial.task_id, trial.cause, trial.usage.cost > 0) == ("one", Cause.UNFINISHED, True)
    assert (workspace / "prompt.txt").read_text() == "Work carefully."
    image = build_of(workspace / "dataset/one/environment").repository
    assert subprocess.check_output(["docker", "image", "ls", "--quiet", image]), "the image was not kept"
    assert not sandboxes_of(workspace)


def test_a_gpu_task_is_refused_on_an_engine_without_one():
    if "nvidia" in subprocess.check_output(["docker", "info"], text=True).lower():
        pytest.skip("this engine has a GPU")
    append(write_task(flag_task("train"), "dataset", "harbor") / "task.toml", "[environment]\ngpus = 1\n")
    with pytest.raises(HarnessError, match="train needs a GPU"):
        adapter_for(flag_task()).evaluate(tasks("flag", "train"), SEED)


def test_the_stated_command_runs_our_agent_under_harbor_itself(model, workspace):
    (workspace / "best prompt.txt").write_text(AWKWARD)
    (write_task(flag_task(), "dataset", "harbor") / "environment/docker-compose.yaml").write_text(
        "services: {main: {stop_grace_period: 0s}}"
    )
    command = Harbor("dataset", agent_kwargs={"max_turns": 5}).command(MODEL, "best prompt.txt")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    subprocess.run(command, shell=True, env=os.environ | {"PATH": path}, check=True, capture_output=True)
    assert text_of(model.requests[0]).startswith(AWKWARD)
    assert [(trial.task_id, trial.outcome) for trial in read_run("jobs")] == [("flag", "solved")]
