"""`optimize` with a reflection model that is small, weak or badly set up."""

import re

import pytest

from gepa_terminus import HarnessError, ReflectionError
from gepa_terminus.demo._endpoint import completion, error, serve
from gepa_terminus.task import PROMPT
from gepa_terminus.trial import Transcript
from tests.support.fake_harness import fake_adapter, made_up
from tests.support.scripted import MODEL, PLANTED_KEY, ScriptedModel
from tests.support.studies import HABITS, SEED, needs_habit, run, teach

THOUGHT = "I will list the folder first and then decide which of the files the job is about."
SHORT = {"max_metric_calls": 45, "progress": False}


def talkative(prompt, task, turns=1):
    messages = [{"role": "user", "content": f"Do {task}."}]
    for turn in range(turns):
        screen = "\n".join(f"line {line} of screen {turn}" for line in range(40))
        messages += [
            {"role": "assistant", "content": f"{THOUGHT}\nls {turn}"},
            {"role": "user", "content": screen},
        ]
    return made_up(task, needs_habit(prompt, task), transcript=Transcript(messages=messages))


def named_teacher(request):
    text = request.messages[0]["content"]
    return teach(text) if "```" in text else "ok"


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda request: request, "copied the request"),
        (lambda request: request.partition("- Give advice")[2], "copied the request"),
        (lambda request: f"````\n{request.split('```')[3]}\n````", "copied the request or a transcript"),
        (lambda request: f"````\n{SEED}\n{THOUGHT}\n````", "copied the request or a transcript"),
        (lambda request: "````\nls 0\n````", "copied the request or a transcript"),
        (lambda request: "In Task 1 it listed a folder. In Task 2 it did too.", "retold the trials"),
        (lambda request: "````\nBe careful, and", "cut off"),
    ],
)
def test_a_malformed_reply_costs_no_trial_and_is_asked_for_again_with_the_reason(spoil, reason):
    def search(n_spoilt):
        adapter, requests = fake_adapter(talkative, n_concurrent=1), []

        def reflect(request):
            requests.append(request)
            return spoil(request) if len(requests) <= n_spoilt else teach(request)

        run(adapter, reflect, **SHORT)
        return requests, adapter.harness.calls

    (requests, calls), (_, clean_calls) = search(3), search(0)
    assert [reason in request for request in requests[:4]] == [False, True, True, True]
    assert len({tuple(re.findall(r"Do job-..", request)) for request in requests[:4]}) == 1
    assert {prompt for prompt, _ in calls} == {prompt for prompt, _ in clean_calls} != {SEED}


@pytest.mark.parametrize(("window", "n_full"), [(4096, 1), (None, 4)])
def test_a_model_that_cannot_rewrite_is_asked_for_worked_examples(window, n_full):
    requests = []

    def reflect(request):
        requests.append(request)
        if "worked example" not in request:
            return request
        habit = HABITS[int(re.search(r"Do job-(..)", request)[1]) % 4]
        return f"Sure!\n**Task:** Tidy up.\n\n```bash\n{habit}\n```\nThis command is"

    options = {"reflection_kwargs": {"max_input_tokens": window}, "progress": False}
    result = run(fake_adapter(needs_habit, n_concurrent=1), reflect, **options)
    assert sum("worked example" not in request for request in requests) == n_full
    assert result.best_candidate[PROMPT].startswith(f"{SEED}\n\nTask: Tidy up.\n```bash\n")
    assert "This command" not in result.best_candidate[PROMPT]
    assert result.comparison.verdict == "improved"


def test_the_request_fits_a_known_window():
    requests = []

    def reflect(request):
        requests.append(request)
        return teach(request)

    adapter = fake_adapter(lambda *case: talkative(*case, turns=60))
    result = run(adapter, reflect, reflection_kwargs={"max_input_tokens": 4096}, **SHORT)
    assert result.n_proposals
    assert 4000 < max(map(len, requests)) < 4096 * 2.3


def test_an_unknown_window_is_learnt_from_the_servers_refusals(model):
    full = error(400, "This model's maximum context length is 2048 tokens.", "context_length_exceeded")
    model.respond = lambda r: full if len(r.messages[0]["content"]) > 7000 else named_teacher(r)
    result = run(
        fake_adapter(lambda *case: talkative(*case, turns=60), n_concurrent=1), "openai/small", **SHORT
    )
    fitted = [len(request.messages[0]["content"]) <= 7000 for request in model.requests[1:]]
    assert result.n_proposals and not fitted[0]
    assert fitted == sorted(fitted)


@pytest.mark.parametrize(("name", "kind"), [("openai/gpt-5", ReflectionError), (MODEL, HarnessError)])
def test_a_wrong_key_costs_no_trial(model, name, kind):
    model.respond = lambda _: error(401, f"Incorrect API key provided: {PLANTED_KEY}")
    adapter = fake_adapter(needs_habit)
    with pytest.raises(kind, match=r"Set a valid key.*Incorrect API key") as raised:
        run(adapter, name, **SHORT)
    assert PLANTED_KEY not in str(raised.value)
    assert (adapter.harness.calls, len(model.requests)) == ([], 1)


def test_the_first_call_is_counted_and_is_made_by_no_dry_run_or_finished_study(model, tmp_path):
    usage = {"prompt_tokens": 10, "completion_tokens": 1}
    model.respond = lambda request: completion(named_teacher(request), usage=usage)
    with fake_adapter(needs_habit, study_dir=tmp_path) as adapter:
        run(adapter, MODEL, dry_run=True, **SHORT)
        assert not model.requests
        result, n_calls = run(adapter, MODEL, **SHORT), len(model.requests)
        assert run(adapter, MODEL, **SHORT).reflection_usage == result.reflection_usage
    assert result.reflection_usage.output_tokens == n_calls == len(model.requests)


@pytest.mark.parametrize(
    ("name", "own_address", "temperature"),
    [(MODEL, False, 0.3), ("openai/big", False, None), (MODEL, True, None)],
)
def test_transcripts_go_only_to_an_address_that_the_user_named(model, name, own_address, temperature):
    agents, own = ScriptedModel(), ScriptedModel()
    agents.respond = own.respond = named_teacher
    adapter = fake_adapter(needs_habit)
    with serve(agents) as agents_url, serve(own) as own_url:
        adapter.harness.agent_kwargs = {"api_base": agents_url, "temperature": 0.3, "max_episodes": 5}
        result = run(adapter, name, reflection_kwargs={"api_base": own_url} if own_address else None, **SHORT)
    called, spared = (own, agents) if own_address else (agents, own)
    assert result.n_proposals and not model.requests and not spared.requests
    assert {request.body.get("temperature") for request in called.requests} == {temperature}


def test_a_key_in_the_reflection_models_options_is_in_no_error(model):
    key = "gateway-key-90d1c7e3a5b24f68"
    model.respond = lambda request: error(401, f"Incorrect API key provided: {request.api_key}")
    with pytest.raises(ReflectionError, match=r"provided: \[redacted\]"):
        run(fake_adapter(needs_habit), "openai/gpt-5", reflection_kwargs={"api_key": key}, **SHORT)
