"""The private names and habits of terminal-bench and litellm that the package relies on.

Importing them takes seconds, so this runs with the slow tests, though it needs no container.
"""

import inspect
import os

import pytest

from gepa_terminus._util.provider_errors import describe
from gepa_terminus.causes import Cause, cause_of_provider_error
from gepa_terminus.demo._endpoint import error
from tests.support.scripted import MODEL

pytestmark = [pytest.mark.engine, pytest.mark.filterwarnings("ignore")]  # The libraries warn on import.


def test_terminal_bench_has_what_we_subclass_and_replace():
    from terminal_bench.agents.terminus_1 import Terminus
    from terminal_bench.agents.terminus_2.terminus_2 import Terminus2
    from terminal_bench.harness.harness import Harness
    from terminal_bench.llms.lite_llm import LiteLLM
    from terminal_bench.registry.client import RegistryClient
    from terminal_bench.terminal.tmux_session import TmuxSession

    from gepa_terminus.harnesses.tb._dataset import cache_folder
    from gepa_terminus.harnesses.tb._logs import MODEL_ERROR

    one, two = Terminus(MODEL), Terminus2(MODEL)
    for agent in (one, two):
        assert {"_llm", "_prompt_template", "_max_episodes", "_timestamped_markers"} <= vars(agent).keys()
        assert callable(agent._handle_llm_interaction)
        assert "self._setup_episode_logging(logging_dir, episode)" in inspect.getsource(type(agent))
        assert MODEL_ERROR in inspect.getsource(type(agent))
    assert (one._max_episodes, two._pending_completion) == (50, False)
    advice, _, frame = two._prompt_template.partition("\n\n")
    assert ("{" not in advice, "{instruction}" in frame, "{terminal_state}" in frame) == (True, True, True)

    names = {"_model_name", "_temperature", "_api_base", "_supports_response_format", "_prompt_template"}
    assert names <= vars(one._llm).keys()
    assert "self._clean_value(model_call_dict)" in inspect.getsource(LiteLLM._init_logger_fn)

    assert TmuxSession._TMUX_COMPLETION_COMMAND == "; tmux wait -S done"
    blocking = "".join(inspect.getsource(TmuxSession._send_blocking_keys).split())
    assert 'self._exec_run(["timeout",f"{max_timeout_sec}s","tmux","wait","done"])' in blocking
    assert isinstance(TmuxSession._recording_path, property)

    logged = ["Harness execution failed for", "Error running agent for task", "Test command timed out after"]
    assert all(line in inspect.getsource(Harness) for line in logged)
    assert cache_folder("name", "1") == RegistryClient.CACHE_DIR / "name" / "1"


def test_tb_calls_what_we_patch_with_the_names_that_we_expect():
    from terminal_bench.cli.tb import runs
    from terminal_bench.harness import harness

    assert "harness = Harness(" in inspect.getsource(runs.create)
    source = "".join(inspect.getsource(harness.Harness).split())
    calls = [
        "withspin_up_terminal(client_container_name=",
        "sessions_logs_path=trial_handler.trial_paths.sessions_path,",
        "self._create_agent_for_task(trial_handler.task_id)",
        "self._run_agent(session=session,agent=task_agent,trial_handler=trial_handler,)",
        "logging_dir=trial_handler.trial_paths.agent_logging_dir,timeout_sec=agent_timeout_sec,agent=agent,",
        "self._run_tests(terminal=terminal,session=session,trial_handler=trial_handler,)",
        "self._parse_results(trial_handler=trial_handler,post_test_pane=post_test_pane,)",
        "test_timeout_sec=self._global_test_timeout_sec",
        "trial_handler.task.max_test_timeout_sec*self._global_timeout_multiplier",
        "self._run_trial(trial_handler)",
        'trial_handler.trial_paths.sessions_path/"agent.cast"',
    ]
    assert [call for call in calls if call not in source] == []


def test_litellm_prices_replies_and_passes_on_what_a_provider_said(model):
    import litellm

    def ask():
        messages = [{"role": "user", "content": "Hello"}]
        return litellm.completion(MODEL, messages, api_base=os.environ["OPENAI_API_BASE"], max_retries=0)

    assert ask()._hidden_params["response_cost"] > 0

    limited = error(429, "Slow down.")
    limited.headers["retry-after"] = "7"
    model.respond = lambda _: limited
    with pytest.raises(litellm.RateLimitError) as raised:
        ask()
    assert (raised.value.status_code, raised.value.litellm_response_headers["retry-after"]) == (429, "7")
    assert str(raised.value).startswith("litellm.")
    assert cause_of_provider_error(describe(raised.value)) is Cause.RATE_LIMIT
    assert len(model.requests) == 2


def test_a_wrapper_can_be_built_alone(workspace):
    from terminal_bench.agents.agent_name import AgentName
    from terminal_bench.agents.terminus_1 import Terminus

    from gepa_terminus import Terminus2Wrapper, TerminusWrapper

    assert TerminusWrapper(model_name=MODEL)._prompt_template == Terminus(MODEL)._prompt_template
    assert Terminus2Wrapper(MODEL, instruction_prompt="{x}").instruction_prompt == "{x}"
    assert not list(workspace.iterdir())
    # `tb runs resume` takes one of these names for the stock agent.
    assert not {TerminusWrapper.name(), Terminus2Wrapper.name()} & {name.value for name in AgentName}
