"""Agents of a user's own that take an agent's folder. Only child processes import this."""

from pathlib import Path

from terminal_bench.agents.installed_agents.claude_code.claude_code_agent import ClaudeCodeAgent
from terminal_bench.agents.terminus_1 import Terminus

from gepa_terminus.harnesses.harbor.terminus import Terminus as HarborTerminus


def _take_notes(folder):
    """Its notes, which it then spoils, as an agent with a memory would."""
    notes = Path(folder, "notes/deep.txt")
    text = notes.read_text()
    notes.write_text("spoilt")
    return f"{text}\n"


class OnTb(Terminus):
    def __init__(self, model_name, agent_folder, **kwargs):
        super().__init__(model_name, **kwargs)
        prompt = Path(agent_folder, "prompt.md").read_text()
        self._prompt_template = prompt + _take_notes(agent_folder) + self._prompt_template


class OnHarbor(HarborTerminus):
    def __init__(self, *args, agent_folder, **kwargs):
        super().__init__(*args, **kwargs)
        self._prompt_template = _take_notes(agent_folder) + self._prompt_template

    @classmethod
    def parse_options(cls, kwargs=None, env=None):
        return super().parse_options({k: v for k, v in (kwargs or {}).items() if k != "agent_folder"}, env)


class PreinstalledClaudeCode(ClaudeCodeAgent):
    """Installs nothing, since the tests have no network."""

    @property
    def _install_agent_script_path(self):
        return Path(__file__).with_name("install-nothing.sh")
