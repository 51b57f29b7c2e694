"""A user's own Terminus, which does one unusual thing on each task, as the task's name says."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from terminal_bench.agents.base_agent import AgentResult
from terminal_bench.llms.lite_llm import LiteLLM
from terminal_bench.terminal.tmux_session import TmuxSession

from tests.support.own_agent import TerminusWrapper
from tests.support.scripted import MODEL

SHARED_MODEL = LiteLLM(MODEL)


class HabitualAgent(TerminusWrapper):
    def __init__(self, model_name, **kwargs):
        super().__init__(model_name, **kwargs)
        self._llm = SHARED_MODEL

    def perform_task(self, instruction, session, logging_dir=None):
        assert isinstance(session, TmuxSession)
        habit = getattr(self, re.search(r"for (\w+)", instruction)[1])
        return habit(session, logging_dir) or super().perform_task(instruction, session, logging_dir)

    def stubborn(self, session, _):
        while True:
            with suppress(Exception):
                session.send_keys(["sleep 1", "Enter"], block=True)

    def impatient(self, session, _):
        session.send_keys(["sleep 5", "Enter"], block=True, max_timeout_sec=0.1)

    def mounting(self, session, logging_dir):
        (logging_dir / "solution.sh").write_text("touch flag")
        session.send_keys(["bash /agent-logs/solution.sh", "Enter"], block=True)
        return AgentResult()

    def threaded(self, *_):
        with ThreadPoolExecutor(8) as threads:
            list(threads.map(self._llm.call, [self._prompt_template] * 16))

    def independent(self, *_):
        self._llm = LiteLLM(MODEL)
