"""The stand-in as the reflection model: turn the failing checks' messages into general advice.

It knows nothing of the tasks. A mistake that the feedback does not describe is one that it cannot cure.
"""

import re

from gepa.strategies.instruction_proposal import InstructionProposalSignature

from gepa_terminus.demo.habits import HABITS

_GEPA_BEFORE_PROMPT, _GEPA_AFTER_PROMPT, _ = re.split(
    "<curr_param>|<side_info>", InstructionProposalSignature.default_prompt_template
)
_FENCED_BLOCK = re.compile(r"^(?P<fence>`{3,})\w*\n(?P<text>.*?)^(?P=fence)$", re.M | re.S)
# A record's feedback runs to the next heading, tag or fence.
_FAILURE = re.compile(r"Failed to solve the task\. Reason:.*?(?=^[#<`]|\Z)", re.M | re.S)
_CHECK_MESSAGE = re.compile(r"^ *- .+?: (.+)$", re.M)


def reflect(request: str) -> str:
    """Return the current prompt in a fenced block, with one more sentence for each newly seen habit."""
    prompt, records = _split_request(request)
    complaints = [
        message for failure in _FAILURE.findall(records) for message in _CHECK_MESSAGE.findall(failure)
    ]
    advice = [
        habit.advice
        for habit in HABITS
        if any(map(habit.is_mentioned_in, complaints)) and not habit.is_mentioned_in(prompt)
    ]
    new_prompt = "\n".join([prompt, *advice]).strip()
    return f"```\n{new_prompt}\n```"


def _split_request(request: str) -> tuple[str, str]:
    """The current prompt, which is the first fenced block, and the records that follow it."""
    if request.startswith(_GEPA_BEFORE_PROMPT):
        # gepa's fence cannot be told from one inside the prompt, so go by the words that follow it.
        prompt, _, records = request.removeprefix(_GEPA_BEFORE_PROMPT).partition(_GEPA_AFTER_PROMPT)
        return prompt.strip(), records
    block = _FENCED_BLOCK.search(request)
    return (block["text"].strip(), request[block.end() :]) if block else ("", request)
