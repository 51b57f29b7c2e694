"""The `tb` agent of a study in tests/recorded/e2aa08e/. It hashes this file, which must not change."""

from terminal_bench.agents.base_agent import AgentResult, BaseAgent


class Idle(BaseAgent):
    def __init__(self, instruction_prompt_path=None, **kwargs):
        super().__init__(**kwargs)

    @staticmethod
    def name():
        return "idle"

    def perform_task(self, instruction, session, logging_dir=None):
        return AgentResult()
