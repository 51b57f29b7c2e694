"""The local demo's agent, and the prompt that it starts with."""

import re

from gepa_terminus import Sandbox
from gepa_terminus.task import PROMPT, Candidate

SEED_PROMPT = "You are a careful terminal assistant. Do the task with shell commands, in a bash code block."

SAMPLING = {"repeat_penalty": 1.0}
"""By default the server penalizes repeated tokens, and commands must repeat the task's file names."""

_CODE_BLOCK = re.compile(r"```[^\n]*\n(.*?)(?:```|\Z)", re.S)
_END_OF_BLOCK = "\n```\n\n"
"""What follows is never run, and would take half of the model's time."""


def run_first_code_block(instruction: str, candidate: Candidate, sandbox: Sandbox) -> None:
    """Ask the model once, and run the first code block of its reply."""
    messages = [{"role": "system", "content": candidate[PROMPT]}, {"role": "user", "content": instruction}]
    reply = sandbox.model.complete(
        messages, temperature=0.2, max_tokens=200, stop=[_END_OF_BLOCK], **SAMPLING
    )
    if block := _CODE_BLOCK.search(reply["content"]):
        sandbox.execute(block[1], timeout=10)
