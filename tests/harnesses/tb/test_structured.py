"""A server that refuses structured output gets the format in the prompt."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st
from terminal_bench.agents.terminus_1 import CommandBatchResponse

from gepa_terminus.demo._endpoint import error
from gepa_terminus.harnesses._clock import AgentClock
from gepa_terminus.harnesses.tb import _model as structured
from gepa_terminus.harnesses.tb._model import SupervisedModel
from tests.support.kits import KITS, text_of
from tests.support.providers import refusing_format
from tests.support.scripted import MODEL, flag_task, solve, tasks


@pytest.fixture
def ask(monkeypatch):
    monkeypatch.setattr(structured, "_refused", {})
    monkeypatch.setattr(AgentClock, "_wait", lambda *_: 0)
    return lambda: SupervisedModel(MODEL, 0, None).call("Do it.", response_format=CommandBatchResponse)


def with_format(model):
    return [bool(request.body.get("response_format")) for request in model.requests]


@pytest.mark.parametrize("status", [400, 422, 500])
@pytest.mark.parametrize("message", ["json_schema is not supported", "Nein."])
def test_a_refusal_is_found_out_once_for_one_paid_reply(model, ask, status, message):
    model.respond = refusing_format(lambda _: "```json\n{}\n```", status, message)
    assert ask() == "{}"
    assert with_format(model).count(False) == 1
    model.requests.clear()
    assert ask() == "{}"
    assert with_format(model) == [False]
    assert "is_task_complete" in text_of(model.requests[0])


@pytest.mark.parametrize("length", range(1, 7))
@pytest.mark.parametrize("message", ["The grammar service is restarting.", "Nein."])
def test_an_outage_of_any_length_leaves_the_format_in_the_request(model, ask, length, message):
    calls = itertools.count()
    model.respond = lambda _: error(500, message) if next(calls) < length else "{}"
    ask()
    assert structured.is_refused(MODEL) is False
    assert with_format(model)[-1]


@given(st.text(), st.sampled_from(["```json\n{}\n```", "```\n{}```\n", "{}"]))
def test_only_the_fence_is_taken_off_a_reply(text, wrapping):
    reply = f"{{{text}}}"
    assert structured.without_fence(wrapping.format(reply)) == reply


@pytest.mark.engine
def test_a_study_decides_once_and_the_prompt_is_still_delivered(model, workspace, caplog):
    model.respond = refusing_format(solve)
    for prompt in ("Mind {braces}.", "Take care."):
        model.requests.clear()
        blueprints = [] if (workspace / "dataset").exists() else [flag_task()]
        with KITS["tb"].adapter(blueprints, study_dir="study") as adapter:
            assert adapter.evaluate(tasks("flag"), {"instruction_prompt": prompt}).scores == [1]
        assert prompt in text_of(model.requests[-1])
    assert with_format(model) == [False]
    assert caplog.text.count("refuses structured output") == 1
