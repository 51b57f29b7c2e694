"""A train_terminus.py of the user's own, under the real `tb`."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from gepa_terminus import Cause, HarnessError, read_run
from gepa_terminus.demo._endpoint import error
from tests.support.kits import by_task, eventually, files_holding, task_of, text_of, turn_of
from tests.support.scripted import PLANTED_KEY, act, flag_task, give_up, solve, tasks

pytestmark = [pytest.mark.engine, pytest.mark.usefixtures("own_agent")]

SEED = {"instruction_prompt": "Work carefully."}

_OTHER_PROCESS = """
from gepa_terminus import TerminalBench, TerminalBenchTask, TerminusAdapter
task = TerminalBenchTask(task_id="third", model_name="openai/gpt-4o-mini")
TerminusAdapter(harness=TerminalBench("dataset")).evaluate([task], {"instruction_prompt": "For {third}."})
"""

_OWN_MODEL_CLASS = """
        self._llm = type("OwnModel", (type(self._llm),), {})(model_name)
"""

_TYPIST = """
from terminal_bench.agents.base_agent import AgentResult, BaseAgent
from terminal_bench.terminal.models import TerminalCommand

class TerminusWrapper(BaseAgent):
    name = staticmethod(lambda: "typist")

    def perform_task(self, instruction, session, logging_dir=None):
        for command in ("sleep 4", "touch /late"):
            session.send_command(TerminalCommand(command=command, block=True, max_timeout_sec=float("inf")))
        return AgentResult()
"""


def test_candidates_and_processes_take_turns_at_the_fixed_file(adapter_on, model):
    names = ["first", "second", "third"]
    adapter = adapter_on(*map(flag_task, names))
    items = [({"instruction_prompt": f"For {{{name}}}."}, tasks(name)) for name in names[:2]]
    adapter.check(*items[0])
    file = Path("prompt-templates/instruction_prompt.txt")
    in_file = {}

    def respond(request):
        in_file[task_of(request)] = file.read_text()
        return solve(request)

    model.respond = respond
    with subprocess.Popen([sys.executable, "-c", _OTHER_PROCESS]) as other:
        assert eventually(file.exists)  # The other process has the file, and its agent has yet to read it.
        assert [result.scores for result in adapter.batch_evaluate(items)] == [[1], [1]]
    assert other.returncode == 0
    expected = {name: f"For {{{name}}}." for name in names}
    assert {task_of(request): text_of(request).partition("\n")[0] for request in model.requests} == expected
    assert in_file == expected


@pytest.fixture
def own_model_class(own_agent):
    """The agent then calls its model out of our reach."""
    own_agent.write_text(own_agent.read_text() + _OWN_MODEL_CLASS)


def test_an_own_terminus_is_timed_metered_and_guarded_as_a_packaged_one(adapter_on, model, workspace):
    private = workspace / "private.txt"
    private.write_text("untouched")
    plant = f"mkdir /agent-logs/episode-1; ln -s {private} /agent-logs/episode-1/prompt.txt\n"
    refused_turns = set()

    def throttled(request):
        if (turn := turn_of(request)) in refused_turns:
            return solve(request) if turn else act(request)
        refused_turns.add(turn)
        time.sleep(5)
        return error(429, "Rate limit reached.", "rate_limit_exceeded")

    model.respond = by_task(
        slow=lambda request: act(request, "sleep 1\n") if turn_of(request) < 12 else solve(request),
        planter=lambda request: give_up(request) if turn_of(request) else act(request, plant),
        throttled=throttled,
    )
    adapter = adapter_on(
        flag_task("slow", agent_seconds=4), flag_task("planter"), flag_task("throttled", agent_seconds=10)
    )

    adapter.evaluate(tasks("slow", "planter", "throttled"), SEED)

    planter, slow, throttled = read_run("runs")
    assert (slow.cause, slow.usage.cost > 0) == (Cause.TIMEOUT, True)
    assert (planter.cause, planter.declared_done, len(planter.messages)) == (Cause.WRONG_ANSWER, True, 4)
    assert (throttled.outcome, throttled.rate_limits) == ("solved", 2)
    assert private.read_text() == "untouched"


def test_an_own_terminus_keeps_its_habits(adapter_on, model, own_agent):
    own_agent.write_text("from tests.support.habitual_agent import HabitualAgent as TerminusWrapper")
    expected = {
        "stubborn": Cause.TIMEOUT,
        "impatient": Cause.TIMEOUT,
        "mounting": Cause.PASSED,
        "threaded": Cause.PASSED,
        "independent": Cause.PASSED,
    }
    adapter = adapter_on(
        *(flag_task(name, agent_seconds=3 if name == "stubborn" else 60) for name in expected)
    )

    adapter.evaluate(tasks(*expected), SEED)

    trials = {trial.task_id: trial for trial in read_run("runs")}
    assert {name: trial.cause for name, trial in trials.items()} == expected
    assert trials["independent"].messages and trials["independent"].usage.cost > 0
    assert trials["threaded"].usage.output_tokens == 17 * trials["independent"].usage.output_tokens


def test_any_other_agent_is_stopped_at_the_limit_and_cannot_cut_the_tests_short(adapter_on, own_agent):
    own_agent.write_text(_TYPIST)
    slow_tests = "import os, time\ndef test_late():\n    time.sleep(4)\n    assert os.path.exists('/late')"
    [output] = adapter_on(flag_task(agent_seconds=2, tests=slow_tests)).evaluate(tasks("flag"), SEED).outputs
    assert output["reason"].startswith("The agent ran out of time: test_late")
    assert output["usage"]["cost"] is None


@pytest.mark.usefixtures("own_model_class")
def test_a_bad_key_is_named_and_is_never_written(adapter_on, model, workspace, monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_BASE", os.environ["OPENAI_API_BASE"])
    monkeypatch.setenv("DEEPSEEK_API_KEY", PLANTED_KEY)
    while_running = []

    def respond(request):
        if not turn_of(request):
            return act(request)
        while_running.extend(files_holding(PLANTED_KEY, next(workspace.rglob("agent-logs"))))
        return error(401, f"Incorrect API key provided: {request.api_key}", "invalid_api_key")

    model.respond = respond
    with pytest.raises(HarnessError, match=r"rejected the API key.*provided: \[redacted\]"):
        adapter_on(flag_task()).evaluate(tasks("flag", model_name="deepseek/deepseek-chat"), SEED)
    assert len(list(workspace.rglob("debug.json"))) == 2
    assert not while_running, "the container could have read the key"
    assert not files_holding(PLANTED_KEY, workspace)


@pytest.mark.usefixtures("own_model_class")
def test_exhausted_credit_is_told_from_a_timeout_and_from_a_planted_error(
    adapter_on, model, own_agent, workspace
):
    # Terminus would otherwise wait 24 s between its nine attempts.
    with own_agent.open("a") as script:
        script.write(
            "\nimport terminal_bench.llms.lite_llm as tb\ntb.LiteLLM.call.retry.sleep = lambda _: 0\n"
        )
    plant = (
        """cd /agent-logs; mkdir episode-9; echo '{"exception": "invalid_api_key"}' >episode-9/debug.json\n"""
    )
    no_credit = error(429, "You exceeded your current quota.", "insufficient_quota")
    no_credit.headers["retry-after-ms"] = "60"
    model.respond = by_task(forger=lambda request: act(request, plant, done=True), broke=lambda _: no_credit)
    adapter = adapter_on(flag_task("forger"), flag_task("broke", agent_seconds=0.5))

    [output] = adapter.evaluate(tasks("forger"), SEED).outputs
    assert Path(output["path"], "agent-logs/episode-9/debug.json").exists()
    assert [trial.cause for trial in read_run(output["path"])] == [Cause.WRONG_ANSWER]

    with pytest.raises(HarnessError, match="out of credit"):
        adapter.evaluate(tasks("broke"), SEED)
    assert "agent_timeout" in next(workspace.glob("runs/*/broke/*/results.json")).read_text()


def test_an_agent_that_ignores_the_prompt_is_an_error_and_not_a_score(adapter_on, model, own_agent):
    own_agent.write_text("from terminal_bench.agents.terminus_1 import Terminus as TerminusWrapper")
    with pytest.raises(HarnessError, match="did not reach the model"):
        adapter_on(flag_task()).evaluate(tasks("flag"), SEED)


def test_an_agent_that_cannot_be_built_says_why(adapter_on, model, own_agent):
    own_agent.write_text(own_agent.read_text().replace("instruction_prompt.txt", "missing.txt"))
    [output] = adapter_on(flag_task()).evaluate(tasks("flag"), SEED).outputs
    assert output["reason"].startswith("The agent's program or its sandbox crashed")
    assert "No such file or directory: 'prompt-templates/missing.txt'" in output["reason"]


@pytest.mark.parametrize(
    ("addition", "complaint"),
    [(_OTHER_PROCESS, 'under `if __name__ == "__main__":`'), ("import absent", "No module named 'absent'")],
    ids=["no main guard", "import error"],
)
def test_a_script_that_cannot_be_imported_is_refused(adapter_on, model, own_agent, addition, complaint):
    own_agent.write_text(own_agent.read_text() + addition)
    with pytest.raises(HarnessError, match=complaint):
        adapter_on(flag_task("third")).evaluate(tasks("third"), SEED)
    assert not model.requests
