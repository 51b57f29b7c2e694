"""Each provider's error gets its cause from every caller, over HTTP and litellm's own routes."""

import asyncio
from contextlib import suppress
from unittest.mock import AsyncMock, Mock

import litellm
import pytest
from harbor.agents.terminus_2.terminus_2 import Terminus2
from harbor.llms.lite_llm import LiteLLM
from harbor.models.agent.context import AgentContext
from tenacity import Retrying

from gepa_terminus._util.provider_errors import describe
from gepa_terminus.causes import Cause, cause_of_provider_error
from gepa_terminus.harnesses._agent_run import AgentRecord, AgentRun
from gepa_terminus.harnesses._clock import AgentClock
from gepa_terminus.harnesses.harbor import _patches as patches
from gepa_terminus.harnesses.harbor._agent import Stopped
from gepa_terminus.harnesses.harbor._options import TrialRecord
from gepa_terminus.harnesses.harbor.host._agent import _ending_of
from gepa_terminus.harnesses.harbor.host._sandbox import ContextOverflowError
from gepa_terminus.harnesses.harbor.host.bridge import HostBridge
from gepa_terminus.harnesses.harbor.terminus import Terminus
from gepa_terminus.harnesses.tb import _model as structured
from gepa_terminus.harnesses.tb._agent import Terminus2Wrapper, TerminusWrapper
from tests.support.providers import CASES, any_route, reply_of

MESSAGES = [{"role": "user", "content": "Hello."}]
SCREEN = {
    "capture_pane.return_value": "$",
    "get_incremental_output.return_value": "$",
    "get_asciinema_timestamp.return_value": 0,
}


@pytest.fixture(scope="module")
def server():
    with any_route() as server:
        yield server


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    """Made-up credentials for every route, and no waiting between attempts."""
    for route in ("OPENAI", "ANTHROPIC", "GEMINI", "OPENROUTER", "AZURE", "DEEPSEEK"):
        monkeypatch.setenv(f"{route}_API_KEY", "made-up")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "made-up")
    monkeypatch.setenv("AWS_REGION_NAME", "us-east-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
    monkeypatch.setattr(litellm, "suppress_debug_info", True)
    monkeypatch.setattr(AgentClock, "_wait", lambda *_: 0)
    monkeypatch.setattr(structured, "_refused", {})
    for owner, name in [(LiteLLM, "_handle_litellm_error"), (Terminus2, "_query_llm")]:
        monkeypatch.setattr(owner, name, getattr(owner, name))  # To undo the next line.
    patches.apply()


def on_tb(kind):
    def cause(model, url, folder):
        agent = kind(model, api_base=url, patience=0)
        agent.perform_task("Do it.", Mock(**SCREEN), folder / "agent-logs")
        return AgentRecord.load(folder).stopped_by

    return cause


def harbors_terminus(model, url, folder):
    limits = {"max_input_tokens": 32768, "max_output_tokens": 1000}
    info = limits | {"input_cost_per_token": 0, "output_cost_per_token": 0} if "vllm" in model else None
    agent = Terminus(folder / "agent", model, api_base=url, patience=0, model_info=info)
    agent._session = AsyncMock(**SCREEN)
    with suppress(Exception):  # How it tells Harbor of a fault.
        asyncio.run(agent.run("Do it.", AsyncMock(), AgentContext()))
    return TrialRecord.load(folder).stopped_by


def host_agent(model, url, folder):
    bridge = HostBridge(folder, model)
    bridge.agent_run = AgentRun(TrialRecord(model_name=model), folder, AgentClock(None, 0), Stopped)
    bridge._writer = Mock()
    try:
        asyncio.run(bridge._on_complete(MESSAGES, {"api_base": url}))
    except ContextOverflowError as error:
        return _ending_of(error)[0]
    except Stopped:
        return bridge.agent_run.ending


def own_client(classify):
    def cause(model, url, _):
        retrying = Retrying(**AgentClock(None, 0).retries())
        try:
            reply = retrying(litellm.completion, model, MESSAGES, api_base=url, max_retries=0)
        except Exception as error:
            return classify(error)
        # litellm turns OpenAI's error for a cut-off reply into such a reply.
        return reply.choices[0].finish_reason == "length" and Cause.OUTPUT_OVERFLOW

    return cause


CALLERS = {
    "terminus-1": on_tb(TerminusWrapper),
    "terminus-2": on_tb(Terminus2Wrapper),
    "harbor": harbors_terminus,
    "host agent": host_agent,
    "host agent's own client": own_client(lambda error: _ending_of(error)[0]),
    "reflection": own_client(lambda error: cause_of_provider_error(describe(error))),
}


@pytest.mark.parametrize("caller", CALLERS)
def test_every_error_gets_its_cause(server, tmp_path, caller):
    causes = {}
    for number, (name, case) in enumerate(CASES.items()):
        server.reply = reply_of(case)
        folder = tmp_path / str(number)
        (folder / "agent").mkdir(parents=True)
        causes[name] = CALLERS[caller](case["model"], server.url, folder)
    assert causes == {name: case["expected"] for name, case in CASES.items()}


def test_an_earlier_calls_error_is_not_taken_for_this_ones(server):
    server.reply = reply_of(CASES["413 from a proxy"])
    try:
        litellm.completion("openai/local", MESSAGES, api_base=server.url, max_retries=0)
    except Exception:
        with pytest.raises(KeyError) as raised:
            {}["key"]
    assert describe(raised.value) == "KeyError: 'key'"
