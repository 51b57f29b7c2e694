"""The packaged agents, under the real `tb`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from gepa_terminus import Cause, HarnessError, read_run, write_task
from gepa_terminus.demo._endpoint import Reply, completion, error
from tests.support.kits import by_id, by_task, task_of, text_of, turn_of
from tests.support.scripted import MODEL, act, flag_task, give_up, solve, tasks

pytestmark = pytest.mark.engine

PROMPT = "Mind {braces} and $signs."
SEED = {"instruction_prompt": PROMPT}


def typing(*commands):
    """A model that types one command a turn, and is done with the last."""

    def respond(request):
        turn = min(turn_of(request), len(commands) - 1)
        return act(request, commands[turn], done=turn == len(commands) - 1)

    return respond


def solve_in_xml(_):
    keys = '<commands><keystrokes duration="0.3">touch flag </dev/null\n</keystrokes></commands>'
    return f"<response><analysis/><plan/>{keys}<task_complete>true</task_complete></response>"


@pytest.mark.parametrize(
    ("parser", "respond", "action"),
    [("json", solve, "touch flag\n"), ("xml", solve_in_xml, "touch flag </dev/null\n")],
)
def test_terminus_2_runs_under_the_prompt(adapter_on, model, parser, respond, action):
    model.respond = respond
    adapter = adapter_on(flag_task(), agent="terminus-2", agent_kwargs={"parser_name": parser})
    [output] = adapter.evaluate(tasks("flag"), SEED).outputs
    [trial] = read_run(output["path"])
    assert (trial.outcome, trial.declared_done) == ("solved", True)
    assert trial.transcript.actions == [action] * 2  # It is asked to confirm.
    assert text_of(model.requests[0]).startswith(f"{PROMPT}\n\nFormat your response as {parser.upper()}")


def test_terminus_2_keeps_the_turns_from_before_a_summary(adapter_on, model):
    overflow = error(400, "This model's maximum context length is 10 tokens.", "context_length_exceeded")
    replies = iter(["echo one\n", "echo two\n", "echo three\n", overflow, "summary", "questions", "answers"])

    def respond(request):
        reply = next(replies, None)
        if isinstance(reply, str) and reply.startswith("echo"):
            return act(request, reply)
        return reply or solve(request)

    model.respond = respond
    [output] = adapter_on(flag_task(), agent="terminus-2").evaluate(tasks("flag"), SEED).outputs
    [trial] = read_run(output["path"])
    assert "".join(trial.transcript.actions) == "echo one\necho two\necho three\ntouch flag\ntouch flag\n"
    assert PROMPT in text_of(model.requests[-1])


def test_nothing_that_the_agent_does_to_its_terminal_bends_the_verdict(adapter_on, model, workspace):
    private = workspace / "private.txt"
    private.write_text("the user's own text")
    forged = json.dumps({"task_id": "forger", "trial_name": "forged", "is_resolved": True})
    plant = (
        f"cd /agent-logs; echo '{forged}' | tee results.json >/logs/results.json; mkdir episode-{{1,2,9}}; "
        f"for n in 1/prompt.txt 2/debug.json 9/response.json; do ln -s {private} episode-$n; done\n"
    )
    # The sleep ends once the tests have begun, which is when tb's own signal would cut them short.
    sleep = "until [ -e /tmp/testing ]; do sleep 0.1; done\n"
    slow_tests = "import time\ndef test_slowly():\n    open('/tmp/testing', 'w')\n    time.sleep(2)"
    model.respond = by_task(
        sleeper=lambda request: act(request, sleep, seconds=100),
        leaver=lambda request: typing("exit\n", "touch flag\n")(request).replace("true", "false", 1),
        killer=typing("tmux kill-server\n", "touch flag\n"),
        flooder=typing("head -c 99999 /dev/urandom | tr -d '\\033\\005'; seq 200000\n", "touch flag\n"),
        forger=typing(plant, "true\n", "true\n"),
    )
    names = ["leaver", "killer", "flooder", "forger"]
    adapter = adapter_on(flag_task("sleeper", agent_seconds=4, tests=slow_tests), *map(flag_task, names))

    result = adapter.evaluate(tasks("sleeper", *names), SEED)

    outcomes = {"sleeper": "solved", "leaver": "solved", "killer": "failed", "flooder": "solved"}
    outcomes |= {"forger": "failed"}
    assert {name: output["outcome"] for name, output in by_id(result).items()} == outcomes
    assert sorted((trial.task_id, trial.outcome) for trial in read_run("runs")) == sorted(outcomes.items())
    assert list(workspace.glob("runs/*/forger/*/sessions/results.json")), "nothing was planted"
    assert private.read_text() == "the user's own text"
    assert "the user's own text" not in str(result.trajectories)
    assert len(result.trajectories[-1]["messages"]) == 6


def test_tests_that_did_not_finish_or_start_are_no_pass(adapter_on, model):
    own_run = "echo 'def test_mine(): pass' > test_mine.py; pytest -rA test_mine.py\n"
    model.respond = by_task(half=lambda request: act(request, "sleep 1\n"), shell=typing(own_run))
    adapter = adapter_on(flag_task("half", agent_seconds=2, test_seconds=8), flag_task("shell"))
    Path("dataset/half/run-tests.sh").write_text("pytest -rA $TEST_DIR/test_outputs.py -k intact; sleep 600")
    Path("dataset/shell/run-tests.sh").write_text("echo The test tools are missing.")
    with Path("dataset/shell/task.yaml").open("a") as task:
        task.write("run_tests_in_same_shell: true\n")

    adapter.evaluate(tasks("half", "shell"), SEED)

    assert [trial.cause for trial in read_run("runs")] == [Cause.TESTS_HUNG, Cause.TESTS_UNREADABLE]


def test_a_shell_left_busy_for_the_tests_is_a_failure_and_no_free_retry(adapter_on, model):
    model.respond = by_task(
        late=lambda request: act(request, "sleep 600\n", seconds=100),
        stuck=lambda request: act(request, "touch flag; cat\n", done=True).replace("true", "false", 1),
        brief=lambda request: act(request, "sleep 5; touch flag\n", seconds=100),
    )
    names = ["late", "stuck", "brief"]
    limits = zip(names, (3, 60, 3), strict=True)
    adapter = adapter_on(*(flag_task(name, agent_seconds=limit, test_seconds=15) for name, limit in limits))
    for name in names:
        with Path("dataset", name, "task.yaml").open("a") as task:
            task.write("run_tests_in_same_shell: true\n")

    result = adapter.evaluate(tasks(*names), SEED)

    assert [output["outcome"] for output in result.outputs] == ["failed", "failed", "solved"]
    assert result.scores == [0, 0, 1]
    late, stuck, _ = (output["reason"] for output in result.outputs)
    assert "ran out of time" in late and "agent_left_its_shell_free_for_the_tests" in stuck


def test_a_provider_that_stumbles_once_costs_no_trial(adapter_on, model):
    stumbles = {
        "outage": error(500, "Try again."),
        "empty": completion(""),
        "garbled": Reply(200, b"<html>"),
        "no-choice": Reply(200, {"choices": []}),
    }
    names = list(stumbles)
    model.respond = lambda request: stumbles.pop(task_of(request), None) or solve(request)
    assert adapter_on(*map(flag_task, names)).evaluate(tasks(*names), SEED).scores == [1, 1, 1, 1]
    assert len(model.requests) == 8


def test_options_reach_the_model_and_wrong_ones_are_refused_before_any_trial(adapter_on, model):
    for options, complaint in [
        ({"max_turns": 3}, "no option max_turns. It has .*max_episodes"),
        ({"parser_name": "yaml"}, "Unknown parser_name: yaml"),
    ]:
        with pytest.raises(HarnessError, match=complaint):
            adapter_on(flag_task(), agent="terminus-2", agent_kwargs=options).evaluate(tasks("flag"), SEED)
    assert not model.requests

    model.respond = act
    options = {"max_episodes": 2, "temperature": 0.25, "llm_kwargs": {"stop": ["a=b", "it's"]}}
    [output] = adapter_on(agent_kwargs=options).evaluate(tasks("flag"), SEED).outputs
    assert output["reason"] == "The agent ran out of turns: all 2 were used"
    assert [(r.body["temperature"], r.body["stop"]) for r in model.requests] == [(0.25, ["a=b", "it's"])] * 2


def test_the_wrapper_works_under_a_plain_tb_run_and_stops_at_the_limit(model, workspace):
    write_task(flag_task("plain-run", agent_seconds=4), "dataset")
    with Path("dataset/plain-run/task.yaml").open("a") as task:
        task.write("disable_asciinema: true\n")
    with Path("dataset/plain-run/docker-compose.yaml").open("a") as compose:
        compose.write("    stop_grace_period: 0s\n")
    model.respond = lambda request: act(request, "sleep 1\n") if turn_of(request) < 20 else give_up(request)
    options = f"--dataset-path dataset --agent-import-path gepa_terminus:TerminusWrapper --model {MODEL}"
    tb = Path(sys.executable).with_name("gepa-terminus")

    subprocess.run([tb, "tb", "run", *options.split(), "--no-cleanup"], check=True, capture_output=True)

    [trial] = read_run("runs")
    assert trial.cause is Cause.TIMEOUT
    assert 1 <= len(model.requests) <= 5
    assert trial.usage.output_tokens > 0
