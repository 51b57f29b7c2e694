"""Gives an agent of the user's own what the packaged ones have, as far as its parts can be reached."""

import copy
from concurrent.futures import Future, wait
from pathlib import Path
from threading import Thread
from typing import Any

from terminal_bench.agents.base_agent import AgentResult, BaseAgent
from terminal_bench.agents.terminus_1 import Terminus
from terminal_bench.agents.terminus_2.terminus_2 import Terminus2
from terminal_bench.llms.lite_llm import LiteLLM
from terminal_bench.terminal.tmux_session import TmuxSession

from gepa_terminus._util.provider_errors import describe
from gepa_terminus.causes import Cause
from gepa_terminus.harnesses._agent_run import AgentRecord, AgentRun
from gepa_terminus.harnesses._clock import AgentClock
from gepa_terminus.harnesses.tb._agent import PromptedAgent
from gepa_terminus.harnesses.tb._episodes import says_done
from gepa_terminus.harnesses.tb._logs import FAILURE_MODES
from gepa_terminus.harnesses.tb._model import SupervisedModel
from gepa_terminus.harnesses.tb._terminal import AgentTerminal, Stopped, TimedSession, time_limit_of

_POLL_SECONDS = 0.2
_GRACE_SECONDS = 2


def supervised(agent: BaseAgent) -> BaseAgent:
    if isinstance(agent, PromptedAgent):
        return agent
    model = getattr(agent, "_llm", None)
    stock_model = type(model) is LiteLLM and "call" not in vars(model)
    return (
        CustomTerminus(agent)
        if isinstance(agent, Terminus | Terminus2) and stock_model
        else TimedAgent(agent)
    )


class CustomAgent(BaseAgent):
    def __init__(self, agent: BaseAgent) -> None:
        self._agent = agent

    @staticmethod
    def name() -> str:
        return "custom"

    @property
    def _timestamped_markers(self) -> list[tuple[float, str]]:
        return getattr(self._agent, "_timestamped_markers", [])

    def _perform(self, agent_run: AgentRun, **task: Any) -> AgentResult:
        """In a thread that can be left behind, since the agent may hang, or swallow the order to stop."""
        outcome: Future[AgentResult] = Future()

        def work() -> None:
            try:
                outcome.set_result(self._agent.perform_task(**task))
            except BaseException as error:
                outcome.set_exception(error)

        Thread(target=work, daemon=True).start()
        while not wait([outcome], _POLL_SECONDS).done:
            if agent_run.is_over and not wait([outcome], _GRACE_SECONDS).done and agent_run.is_over:
                agent_run.check()
        return outcome.result()


class TimedAgent(CustomAgent):
    """Any agent. `tb` reports its timeout, but would let it type on and then grade the extra work."""

    def perform_task(self, instruction: str, session: TmuxSession, logging_dir: Path) -> AgentResult:
        terminal = AgentTerminal(session)
        terminal.look_as_if_recorded()
        agent_run = AgentRun(AgentRecord(), None, AgentClock(time_limit_of(logging_dir.parent)), Stopped)
        timed = TimedSession(terminal, agent_run)
        return self._perform(agent_run, instruction=instruction, session=timed, logging_dir=logging_dir)


class CustomModel(SupervisedModel):
    count_tokens = LiteLLM.count_tokens  # The agent may act on the count.

    def call(
        self,
        prompt: str,
        message_history: list[Any] | None = None,
        response_format: Any = None,
        logging_path: Path | None = None,
        **options: Any,
    ) -> str:
        reply = super().call(prompt, message_history, response_format, logging_path, **options)
        if logging_path:  # Terminus logs its turns, and not its summaries.
            self.agent_run.record.turns += 1
            self.agent_run.record.declared_done = says_done(reply)
        return reply


class _CustomLoop(CustomAgent):
    _llm: SupervisedModel

    def perform_task(self, instruction: str, session: TmuxSession, private_logs: Path) -> AgentResult:
        """The agent keeps the folder that its container mounts. Only Terminus's episodes go elsewhere."""
        agent_run, mounted = self._llm.agent_run, private_logs.with_name("agent-logs")
        set_up_episode = self._agent._setup_episode_logging
        self._agent._setup_episode_logging = lambda logs, number: set_up_episode(
            logs and private_logs, number
        )
        try:
            result = self._perform(agent_run, instruction=instruction, session=session, logging_dir=mounted)
        except TimeoutError as error:  # From a blocking command, which `tb` too takes for a timeout.
            agent_run.stop(Cause.TIMEOUT, describe(error))
        finally:
            if not any(private_logs.iterdir()):  # It wrote its episodes itself, so they are not planted ones.
                for episode in list(mounted.glob("episode-*")):
                    episode.rename(private_logs / episode.name)
        if result and (cause := FAILURE_MODES.get(result.failure_mode.value)):
            agent_run.note_ending(cause, "")
        return result


class CustomTerminus(PromptedAgent, _CustomLoop):
    """A subclass of `tb`'s Terminus. It runs in Terminus's place in a packaged agent."""

    def __init__(self, agent: Any) -> None:
        CustomAgent.__init__(self, agent)
        self._llm = agent._llm = copy.copy(agent._llm)  # Several trials may have shared it.
        self._llm.__class__ = CustomModel
        self._model_name, self._max_episodes, self._patience = (
            self._llm._model_name,
            agent._max_episodes,
            None,
        )
