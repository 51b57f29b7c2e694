"""A user's own agent, written for the reference adapter. Tests copy it to train_terminus.py."""

from pathlib import Path

from terminal_bench.agents.terminus_1 import Terminus


class TerminusWrapper(Terminus):
    def __init__(self, model_name, **kwargs):
        super().__init__(model_name, **kwargs)
        prompt = Path("prompt-templates/instruction_prompt.txt").read_text()
        literal = prompt.replace("{", "{{").replace("}", "}}")
        self._prompt_template = literal + "\nJob: {instruction}\nGive a state_analysis.\n{terminal_state}"
