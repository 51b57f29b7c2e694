"""What the built-in harnesses promise beyond `Harness`, seen through the adapter. The model is scripted."""

import itertools
import json
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from gepa_terminus import Cause, HarnessError, read_run
from gepa_terminus.demo._endpoint import completion, error
from tests.support.kits import (
    KITS,
    by_id,
    by_task,
    eventually,
    files_holding,
    processes_in,
    sandboxes_of,
    still_on_engine,
    task_of,
    text_of,
    turn_of,
)
from tests.support.providers import CASES, reply_of
from tests.support.scripted import PLANTED_KEY, act, flag_task, give_up, solve, tasks

pytestmark = [pytest.mark.engine, pytest.mark.usefixtures("workspace")]

SEED = {"instruction_prompt": "Work carefully."}


@pytest.fixture(params=KITS)
def kit_name(request):
    return request.param


@pytest.fixture
def kit(kit_name):
    return KITS[kit_name]


def trial_of(output):
    [trial] = read_run(output["path"])
    return trial


def test_each_of_several_candidates_reaches_the_model_unchanged_and_alone(kit, model):
    prompts = {
        "templates": "Keep {instruction} {0} {{x}} { $HOME ${a} %s {% raw %} {{ 7*7 }} {# c #} a=b \\n \\1",
        "layout": "  ```json\r\n{\"a\": 'b'}\r\n```\r\n\n\n\t慎重に 🙂 مرحبا \u2028 end  \n",
        "empty": "",
    }
    adapter = kit.adapter(map(flag_task, prompts))
    all_running = threading.Barrier(len(prompts))

    def respond(request):
        if not turn_of(request):
            all_running.wait(120)
        return solve(request)

    model.respond = respond
    items = [({"instruction_prompt": prompt}, tasks(name)) for name, prompt in prompts.items()]
    assert [result.scores for result in adapter.batch_evaluate(items)] == [[1], [1], [1]]
    for request in model.requests:
        counts = {name: text_of(request).count(prompt) for name, prompt in prompts.items() if prompt}
        assert counts == {name: int(name == task_of(request)) for name in counts}


def test_solved_failed_and_timed_out_trials_come_back_in_batch_order(kit, model):
    usage = {"prompt_tokens": 1000, "completion_tokens": 10, "total_tokens": 1010}
    model.respond = by_task(
        right=solve,
        wrong=give_up,
        late=lambda request: act(request, "touch flag\n"),
        slow=lambda request: completion(act(request, "sleep 1\n", seconds=1), usage=usage),
    )
    limited = [flag_task(name, agent_seconds=6) for name in ("late", "slow")]
    adapter = kit.adapter([flag_task("right"), flag_task("wrong"), *limited])

    result = adapter.evaluate(tasks("wrong", "slow", "right", "late"), SEED)

    assert [output["outcome"] for output in result.outputs] == ["failed", "failed", "solved", "solved"]
    assert result.scores == [0.25, 0.25, 1, 1]
    records = adapter.make_reflective_dataset(SEED, result, ["instruction_prompt"])["instruction_prompt"]
    wrong, slow, right, late = (record["Feedback"] for record in records)
    assert right == late == "Successfully solved the task!"
    assert wrong.startswith("Failed to solve the task. Reason: ")
    assert "test_flag_is_set: AssertionError: the flag file is missing" in wrong
    assert "declared success too early" in wrong
    assert "ran out of time" in slow
    assert "touch flag" in json.dumps(records[2]["Message History"])

    # Each turn takes a second or more, so an agent that stops at its limit has few of them.
    calls = sum(task_of(request) == "slow" for request in model.requests)
    assert 1 <= calls <= 7
    spent = by_id(result)["slow"]["usage"]
    assert (spent["input_tokens"], spent["output_tokens"]) == (1000 * calls, 10 * calls)
    assert spent["cost"] > 0


@pytest.mark.parametrize(
    ("refusal", "complaint"),
    [
        (error(401, f"Incorrect API key provided: {PLANTED_KEY}", "invalid_api_key"), "rejected the API key"),
        (error(429, "You exceeded your current quota.", "insufficient_quota"), "out of credit"),
        (error(404, "The model does not exist.", "model_not_found"), "does not know the model"),
    ],
    ids=["bad key", "no credit", "unknown model"],
)
def test_a_fault_that_would_hit_every_trial_is_raised_at_once(kit, model, workspace, refusal, complaint):
    model.respond = lambda _: refusal
    waits = "import pathlib, time\ndef test_slowly():\n    time.sleep(30)"
    adapter = kit.adapter([flag_task(tests=waits)])
    with pytest.raises(HarnessError, match=complaint) as raised:
        adapter.evaluate(tasks("flag"), SEED)
    assert len(model.requests) == 1
    assert not files_holding("1 passed", workspace), "it waited for the tests"
    assert not sandboxes_of(workspace)
    assert PLANTED_KEY not in str(raised.value)
    assert not files_holding(PLANTED_KEY, workspace)


def test_a_providers_error_gets_its_cause_in_a_real_trial(kit, model):
    expected = {"full": "vllm ctx2", "huge": "413 from a proxy", "flagged": "openrouter moderation"}

    def respond(request):
        is_summary = "Set the flag" not in text_of(request)
        return reply_of(CASES[expected["full" if is_summary else task_of(request)]])

    model.respond = respond
    result = kit.adapter(map(flag_task, expected)).evaluate(tasks(*expected), SEED)
    causes = [trial_of(output).cause for output in result.outputs]
    assert causes == [CASES[name]["expected"] for name in expected.values()]
    assert not any(output["retries"] for output in result.outputs)


def test_a_model_that_never_answers_ends_the_run_without_waiting_for_tests(kit, model, workspace):
    model.respond = lambda _: error(400, "The option top_k is not supported.")
    waits = "import time\ndef test_slowly():\n    time.sleep(30)"
    with pytest.raises(HarnessError, match=r"never answered.*api_base.*top_k is not supported"):
        kit.adapter([flag_task(tests=waits)]).evaluate(tasks("flag"), SEED)
    assert not files_holding("1 passed", workspace)
    assert not sandboxes_of(workspace)


def test_a_missing_engine_is_reported_with_the_cure(kit, model, workspace, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{workspace}/none")
    with pytest.raises(HarnessError, match=r"Docker does not answer.*start Docker"):
        kit.adapter([flag_task()]).evaluate(tasks("flag"), SEED)


def test_a_burst_of_rate_limits_is_ridden_out_off_the_clock(kit, model):
    limit, calls = 8, itertools.count()

    def respond(request):
        if next(calls) < 2:
            time.sleep(limit / 2)
            return error(429, "Rate limit reached.", "rate_limit_exceeded")
        return solve(request)

    model.respond = respond
    adapter = kit.adapter([flag_task(agent_seconds=limit)], agent_kwargs={"patience": 60})
    [output] = adapter.evaluate(tasks("flag"), SEED).outputs
    assert (output["outcome"], output["retries"]) == ("solved", 0)


def test_faults_are_ungraded_and_retried_and_do_not_sink_the_batch(kit, model):
    model.respond = by_task(
        fine=solve, untestable=solve, limited=lambda _: error(429, "Slow down.", "rate_limit_exceeded")
    )
    blueprints = [
        flag_task("fine"),
        flag_task("unbuildable", setup="exit 7"),
        flag_task("untestable", setup='rm "$(command -v pytest)"'),
        flag_task("limited"),
    ]
    adapter = kit.adapter(blueprints, agent_kwargs={"patience": 0}, max_retries=1)

    result = adapter.evaluate(tasks("fine", "unbuildable", "untestable", "limited"), SEED)

    assert result.scores == [1, 0, 0, 0]
    _, unbuildable, untestable, limited = result.outputs
    for output in (unbuildable, untestable, limited):
        assert (output["outcome"], output["retries"]) == ("ungraded", 1)
    assert "sandbox could not be set up" in unbuildable["reason"]
    assert "exit 7" in unbuildable["reason"]
    assert "pytest: command not found" in untestable["reason"]
    assert trial_of(limited).cause is Cause.RATE_LIMIT
    assert len(adapter.make_reflective_dataset(SEED, result, list(SEED))["instruction_prompt"]) == 1


def test_a_key_is_in_no_file_log_container_or_record(kit, model, workspace, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    for route in ("DEEPSEEK", "LM_STUDIO"):
        monkeypatch.setenv(f"{route}_API_BASE", os.environ["OPENAI_API_BASE"])
        monkeypatch.setenv(f"{route}_API_KEY", PLANTED_KEY)
    model.respond = by_task(
        curious=lambda request: act(request, "env | grep -c planted\n", done=turn_of(request) > 0),
        echoed=lambda request: error(500, f"No backend took the key {request.api_key}."),
    )
    adapter = kit.adapter(
        map(flag_task, ["curious", "echoed"]), agent_kwargs={"patience": 0}, max_retries=0, study_dir="study"
    )
    batch = tasks("curious", model_name="deepseek/deepseek-chat") + tasks(
        "echoed", model_name="lm_studio/stand-in"
    )

    with adapter:
        result = adapter.evaluate(batch, SEED)
        records = adapter.make_reflective_dataset(SEED, result, list(SEED))

    assert {request.api_key for request in model.requests} == {PLANTED_KEY}
    assert [output["outcome"] for output in result.outputs] == ["failed", "ungraded"]
    assert "No backend took the key [redacted]" in result.outputs[1]["reason"]
    assert any("\n0\n" in text_of(request) for request in model.requests), "the container has the key"
    assert PLANTED_KEY not in f"{result} {records} {caplog.text}"
    assert not files_holding(PLANTED_KEY, workspace)


_SCRIPT = """
import sys
from tests.support.kits import KITS
from tests.support.scripted import flag_task, tasks

KITS[sys.argv[1]].adapter([flag_task()]).evaluate(tasks("flag"), {"instruction_prompt": ""})
"""


def test_nothing_is_left_however_a_script_ends(kit_name, model, workspace):
    """The four scripts run side by side, since each has a harness to import."""
    endings = {"normal": None, "ctrl-c": signal.SIGINT, "term": signal.SIGTERM, "kill": signal.SIGKILL}
    may_answer = threading.Event()
    model.respond = lambda request: may_answer.wait(300) and solve(request)
    scripts = {}
    try:
        for name in endings:
            (workspace / name / "tmp").mkdir(parents=True)
            scripts[name] = subprocess.Popen(
                [sys.executable, "-c", _SCRIPT, kit_name],
                cwd=workspace / name,
                env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[2]), "TMPDIR": "tmp"},
                start_new_session=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        assert eventually(lambda: len(model.requests) == len(endings), seconds=300)
        sandboxes = sandboxes_of(workspace)
        assert len(sandboxes) >= len(endings)
        for name, number in endings.items():
            if number:
                os.killpg(scripts[name].pid, number)  # A terminal signals the whole group.
                assert scripts[name].wait(60) == -number
        may_answer.set()
        assert scripts["normal"].wait(120) == 0
    finally:
        may_answer.set()
        for script in scripts.values():
            script.kill()

    assert eventually(lambda: not still_on_engine(sandboxes), seconds=60)
    assert eventually(lambda: processes_in(workspace) <= {os.getpid()}, seconds=60)
    assert not list(workspace.glob("*/tmp/*"))
