"""The agent that gepa's adapter expects as train_terminus.py: Terminus 1, reading the fixed prompt file."""

from pathlib import Path
from typing import Any

from terminal_bench.agents.terminus_1 import Terminus


class TerminusWrapper(Terminus):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        prompt = Path("prompt-templates/instruction_prompt.txt").read_text()
        literal = prompt.replace("{", "{{").replace("}", "}}")
        self._prompt_template = literal + "\n\n{instruction}\n\n{response_schema}\n\n{terminal_state}"
