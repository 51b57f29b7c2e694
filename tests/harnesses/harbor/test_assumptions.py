"""The private names and habits of Harbor, litellm and LangChain that the package relies on.

Importing them takes seconds, so this runs with the slow tests, though it needs no container.
"""

import asyncio
import inspect
import os
import re
from unittest.mock import AsyncMock

import pytest

from tests.support.scripted import MODEL

pytestmark = [pytest.mark.engine, pytest.mark.filterwarnings("ignore")]  # The libraries warn on import.


def parameters_of(function):
    return list(inspect.signature(function).parameters)


def test_terminus_2_has_what_we_read_and_override(tmp_path):
    from harbor.agents.terminus_2.terminus_2 import Terminus2

    agent = Terminus2(logs_dir=tmp_path, model_name=MODEL, max_turns=7)
    assert (agent._max_episodes, agent._n_episodes, agent._pending_completion) == (7, 0, False)
    advice, _, frame = agent._prompt_template.partition("\n\n")
    assert ("{" not in advice, "{instruction}" in frame, "{terminal_state}" in frame) == (True, True, True)

    source = inspect.getsource(Terminus2)
    assert "self._llm = self._init_llm(" in source
    assert {"llm_backend", "llm_kwargs"} <= set(parameters_of(agent._init_llm))
    assert "await self._execute_commands(" in source
    assert parameters_of(agent._execute_commands) == ["commands", "session"]
    assert "await self._handle_llm_interaction(" in source
    assert parameters_of(agent._handle_llm_interaction)[:2] == ["chat", "prompt"]
    turn = "".join(inspect.getsource(agent._handle_llm_interaction).split())
    assert "return(commands,result.is_task_complete,feedback," in turn and '"ERROR:' in turn
    assert "Unknown Error in LLM interaction: " in source


def test_harbors_model_can_be_called_without_its_retries_and_shows_us_each_reply(model):
    from harbor.llms.lite_llm import LiteLLM

    seen = []

    class Watched(LiteLLM):
        def _extract_usage_info(self, response):
            seen.append(response._hidden_params["response_cost"])
            return super()._extract_usage_info(response)

    model.respond = lambda _: "Hello."
    llm = Watched(MODEL, api_base=os.environ["OPENAI_API_BASE"], timeout=30)
    assert llm._llm_kwargs == {"timeout": 30}
    assert hasattr(LiteLLM.call, "retry") and not hasattr(LiteLLM.call.__wrapped__, "retry")
    assert asyncio.run(LiteLLM.call.__wrapped__(llm, "Hello?")).content == "Hello."
    assert len(seen) == 1 and seen[0] > 0
    assert "self._extract_responses_usage_info(response)" in inspect.getsource(LiteLLM)


def test_harbors_docker_environment_has_what_our_exec_uses():
    from harbor.environments.docker.docker import DockerEnvironment

    from gepa_terminus.harnesses.harbor.local_docker import LocalDocker

    assert parameters_of(DockerEnvironment._merge_env) == ["self", "env"]
    assert parameters_of(DockerEnvironment._resolve_user) == ["self", "user"]
    assert parameters_of(LocalDocker.exec) == parameters_of(DockerEnvironment.exec)


def test_every_verdict_of_harbors_passes_through_one_method():
    from harbor import Trial

    source = inspect.getsource(Trial)
    assert source.count("verifier.verify()") == 1
    assert source.count("await self._verify_with_timeout(verifier, timeout_sec)") == 2


def test_the_agents_that_we_hold_to_a_version_install_the_one_asked_for(tmp_path):
    from harbor.agents.factory import AgentFactory
    from harbor.environments.base import ExecResult
    from harbor.models.trial.config import AgentConfig

    from gepa_terminus.harnesses.harbor._driver import REINSTALLABLE, ask_for_version, installed_version

    def agent_called(name, **options):
        config = AgentConfig(name=name, model_name=MODEL, kwargs=options)
        return AgentFactory.create_agent_from_config(config, logs_dir=tmp_path)

    for name in REINSTALLABLE:
        sandbox, agent = AsyncMock(), agent_called(name)
        sandbox.exec.return_value = ExecResult(stdout="9.9.9", return_code=0)
        ask_for_version(agent, "1.2.3")
        asyncio.run(agent.install(sandbox))
        assert re.search(r"(@|==)1\.2\.3", str(sandbox.exec.call_args_list)), name
        assert installed_version(agent) == "1.2.3"

    ask_for_version(chosen := agent_called("codex", version="2.0.0"), "1.2.3")
    assert installed_version(chosen) == "2.0.0"
    assert not installed_version(agent_called("codex", version="1.2.3 (and a warning)"))
    ask_for_version(other := agent_called("goose"), "1.2.3")
    assert not installed_version(other)


def test_langchain_asks_a_chat_model_for_what_ours_gives():
    pytest.importorskip("deepagents")
    from deepagents.backends.sandbox import BaseSandbox
    from langchain_core.language_models import BaseChatModel

    assert BaseChatModel.__abstractmethods__ == {"_generate", "_llm_type"}
    assert parameters_of(BaseChatModel._generate)[:4] == ["self", "messages", "stop", "run_manager"]
    assert BaseSandbox.__abstractmethods__ == {"id", "execute", "upload_files", "download_files"}
