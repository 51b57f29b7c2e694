"""The contract of `Harness`, which the two built-in harnesses and the example of a third all keep."""

import runpy
from pathlib import Path

import pytest

from gepa_terminus import HarnessError, TerminusAdapter, Trial, evaluate
from gepa_terminus.demo._endpoint import completion, error
from tests.support.kits import KITS, by_task, files_holding, task_of, text_of
from tests.support.scripted import PLANTED_KEY, flag_task, give_up, solve, tasks

pytestmark = [pytest.mark.engine, pytest.mark.usefixtures("workspace")]

EXAMPLE = Path(__file__).parents[2] / "examples/own_harness.py"
SEED = {"instruction_prompt": "Keep {instruction} {0} $HOME %s {{ 7*7 }} a=b \\n 慎重に."}


@pytest.fixture(params=[*KITS, "example"])
def adapter_on(request):
    if request.param in KITS:
        return lambda *args, **options: KITS[request.param].adapter(
            *args, agent_kwargs={"patience": 0}, **options
        )
    assert len(EXAMPLE.read_text().splitlines()) < 60
    one_shot = runpy.run_path(str(EXAMPLE))["OneShot"]
    return lambda blueprints, **options: TerminusAdapter(harness=one_shot(blueprints), **options)


def test_each_task_gets_one_trial_whose_outcome_tells_the_agent_from_the_faults(adapter_on, model, workspace):
    usage = {"prompt_tokens": 1000, "completion_tokens": 10, "total_tokens": 1010}
    model.respond = by_task(
        right=lambda request: completion(solve(request), usage=usage),
        wrong=give_up,
        untestable=solve,
        unbuildable=solve,
        down=lambda request: error(500, f"No backend took the key {request.api_key}."),
    )
    setups = {
        "right": "",
        "wrong": "",
        "unbuildable": "exit 7",
        "untestable": 'rm "$(command -v pytest)"',
        "down": "",
    }
    blueprints = [flag_task(name, setup=setup) for name, setup in setups.items()]
    with adapter_on(blueprints, max_retries=0, study_dir="study") as adapter:
        trials = {trial.task_id: trial for trial in evaluate(adapter, tasks(*setups), SEED).trials}
        causes = [trials[name].cause for name in setups]
        assert causes == ["passed", "wrong_answer", "sandbox", "tests_unreadable", "provider"]
        assert all(text_of(request).count(SEED["instruction_prompt"]) == 1 for request in model.requests)

        right, wrong = trials["right"], trials["wrong"]
        calls = sum(task_of(request) == "right" for request in model.requests)
        assert (right.usage.input_tokens, right.usage.output_tokens) == (1000 * calls, 10 * calls)
        assert right.usage.cost > 0
        assert "touch flag" in "".join(right.transcript.actions)
        assert "the flag file is missing" in wrong.reason and "Set the flag" in wrong.instruction
        assert Trial.model_validate_json(right.model_dump_json()).messages == right.messages
        assert not files_holding(PLANTED_KEY, workspace)

        n_requests = len(model.requests)
        assert evaluate(adapter, tasks("right", "wrong"), SEED).trials == [right, wrong]
        assert len(model.requests) == n_requests


def test_a_fault_that_would_hit_every_trial_ends_the_run(adapter_on, model):
    model.respond = lambda _: error(401, f"Incorrect API key provided: {PLANTED_KEY}", "invalid_api_key")
    with pytest.raises(HarnessError, match=r"rejected the API key.*\[redacted\]"):
        adapter_on([flag_task()]).evaluate(tasks("flag"), SEED)
    assert len(model.requests) == 1


def test_an_unknown_task_is_refused_with_the_nearest_id(adapter_on, model):
    adapter = adapter_on([flag_task("hello-world"), flag_task("other")])
    with pytest.raises(HarnessError, match=r"'helo-world' \(did you mean 'hello-world'\?\)"):
        adapter.evaluate(tasks("other", "helo-world"), SEED)
    for task_id in ("hello-*", "../dataset/other", "--help", "Other", "x" * 5000):
        with pytest.raises(HarnessError, match="has no task"):
            adapter.evaluate(tasks(task_id), SEED)
    assert not model.requests
