"""Gives an agent of the user's own what the packaged ones have, as far as its parts can be reached."""

import sys
from pathlib import Path
from typing import Any

from terminal_bench.agents.base_agent import AgentResult, BaseAgent
from terminal_bench.llms.lite_llm import LiteLLM
from terminal_bench.terminal.tmux_session import TmuxSession

from gepa_terminus.harnesses.clock import AgentClock
from gepa_terminus.harnesses.tb.agent import PromptedAgent
from gepa_terminus.harnesses.tb.episodes import says_done
from gepa_terminus.harnesses.tb.model import SupervisedModel
from gepa_terminus.harnesses.tb.reader import FAILURE_MODES
from gepa_terminus.harnesses.tb.supervision import Supervision, TimedSession, time_limit_of
from gepa_terminus.harnesses.tb.terminal import AgentTerminal
from gepa_terminus.usage import Usage


def supervised(agent: BaseAgent) -> BaseAgent:
    if isinstance(agent, PromptedAgent):
        return agent
    return TerminusGuest(agent) if type(getattr(agent, "_llm", None)) is LiteLLM else TimedGuest(agent)


class Guest(BaseAgent):
    def __init__(self, agent: BaseAgent) -> None:
        self._agent = agent

    @staticmethod
    def name() -> str:
        return "guest"

    @property
    def _timestamped_markers(self) -> list[tuple[float, str]]:
        return getattr(self._agent, "_timestamped_markers", [])


class TimedGuest(Guest):
    """Any agent. `tb` reports its timeout, but would let it type on and then grade the extra work."""

    def perform_task(self, instruction: str, session: TmuxSession, logging_dir: Path) -> AgentResult:
        terminal = AgentTerminal(session)
        terminal.look_as_if_recorded()
        supervision = Supervision("", AgentClock(time_limit_of(logging_dir.parent)), None)
        timed = TimedSession(terminal, supervision)
        return self._agent.perform_task(instruction=instruction, session=timed, logging_dir=logging_dir)


class GuestModel(SupervisedModel):
    count_tokens = LiteLLM.count_tokens  # The guest may act on the count.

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
            self.supervision.record.turns += 1
            self.supervision.record.declared_done = says_done(reply)
        return reply


class _GuestLoop(Guest):
    _llm: SupervisedModel

    def perform_task(self, instruction: str, session: TmuxSession, logging_dir: Path) -> AgentResult:
        supervision = self._llm.supervision
        try:
            result = self._agent.perform_task(
                instruction=instruction, session=session, logging_dir=logging_dir
            )
        finally:
            if supervision.record.last_keys and not supervision.record.opening:
                supervision.record.usage = Usage(cost=None)  # It asks its model by some other way.
        if result and (cause := FAILURE_MODES.get(result.failure_mode.value)):
            supervision.note_ending(cause, "")
        return result


class TerminusGuest(PromptedAgent, _GuestLoop):
    """An agent that calls its model as Terminus does. It runs in Terminus's place in a packaged agent."""

    def __init__(self, agent: Any) -> None:
        Guest.__init__(self, agent)
        agent._llm.__class__ = GuestModel  # In place, since the agent may have handed it on already.
        self._llm, self._model_name, self._patience = agent._llm, agent._llm._model_name, None
        self._max_episodes = getattr(agent, "_max_episodes", sys.maxsize)
