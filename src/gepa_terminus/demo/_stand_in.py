"""A scripted stand-in for a language model. Its results say nothing of a real model's.

It lets the whole loop run with no key. As the agent it knows only the starter tasks, and makes typical
mistakes on them unless the prompt warns of those. As the reflection model it adds a warning for each kind
of mistake that the feedback describes. It keeps no state: the same request always gets the same reply.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass

from gepa.strategies.instruction_proposal import InstructionProposalSignature

from gepa_terminus.demo._endpoint import Request
from gepa_terminus.demo._starter import HABITS, Starter, habits_mentioned_in, starters

# A request for reflection quotes an agent's conversation, format and all. Its feedback tells it apart.
_FEEDBACK = re.compile(
    r"Failed to solve the task\. Reason:|Successfully solved the task!|^#+ Feedback$", re.M
)

MAX_WAITS = 40
_SCRIPT_ENDED = re.compile(r"exit status \d")

_GEPA_BEFORE_PROMPT, _GEPA_AFTER_PROMPT, _ = re.split(
    "<curr_param>|<side_info>", InstructionProposalSignature.default_prompt_template
)
_FENCED_BLOCK = re.compile(r"^(?P<fence>`{3,})\w*\n(?P<text>.*?)^(?P=fence)$", re.M | re.S)
# A record's feedback runs to the next heading, tag or fence.
_FAILURE = re.compile(r"Failed to solve the task\. Reason:.*?(?=^[#<`]|\Z)", re.M | re.S)
_CHECK_MESSAGE = re.compile(r"^ *- .+?: (.+)$", re.M)


def respond(request: Request) -> str:
    """Reply as the agent to a Terminus conversation, and as the reflection model to anything else."""
    messages = request.messages
    first_reply = next(
        (i for i, message in enumerate(messages) if message["role"] == "assistant"), len(messages)
    )
    opening = "\n\n".join(message["content"] for message in messages[:first_reply])
    reply_format = requested_format(opening)
    if reply_format is None or _FEEDBACK.search(opening):
        return reflect(opening)
    screens = [message["content"] for message in messages[first_reply:] if message["role"] == "user"]
    return reply_format(next_turn(opening, screens))


@dataclass(frozen=True)
class Turn:
    """One reply. Empty keystrokes wait for the terminal, and none at all end the episode."""

    analysis: str
    plan: str
    keystrokes: str | None = None


def next_turn(opening: str, screens: list[str]) -> Turn:
    """Decide from the opening message, which holds the prompt and the task, and the screens seen since."""
    # The last one named is the task: a prompt may quote another.
    position, starter = max(
        ((opening.rfind(starter.task.instruction), starter) for starter in starters()),
        key=lambda found: found[0],
    )
    if position < 0:
        return Turn("I am a scripted stand-in, and this is not one of the starter tasks.", "Give up.")
    if not screens:
        script = _choose_script(starter, prompt=opening[:position])
        keystrokes = f"bash <<'SCRIPT'\n{script}SCRIPT\necho \"exit status $?\"\n"
        return Turn("The shell is ready.", "Do the job with a short script.", keystrokes)
    if any(_SCRIPT_ENDED.search(screen) for screen in screens):
        return Turn("The script has ended.", "Nothing is left to do.")
    if len(screens) > MAX_WAITS:
        return Turn("The script has not ended.", "Give up.")
    return Turn("The script is still running.", "Wait for it.", keystrokes="")


def requested_format(opening: str) -> Callable[[Turn], str] | None:
    """The writer of the reply format that the opening message asks for, if it asks for one."""
    if "CommandBatchResponse" in opening:
        return _as_terminus_1
    if '"task_complete"' in opening and '"keystrokes"' in opening:
        return _as_terminus_2
    return None


def _choose_script(starter: Starter, prompt: str) -> str:
    warned_of = {habit.name for habit in habits_mentioned_in(prompt)}
    if starter.mistake and starter.mistake.habit not in warned_of:
        return starter.mistake.attempt
    return starter.task.solution


def _as_terminus_1(turn: Turn) -> str:
    command = {"keystrokes": turn.keystrokes, "is_blocking": True, "timeout_sec": 30}
    done = turn.keystrokes is None
    return json.dumps(
        {
            "state_analysis": turn.analysis,
            "explanation": turn.plan,
            "commands": [] if done else [command],
            "is_task_complete": done,
        }
    )


def _as_terminus_2(turn: Turn) -> str:
    command = {"keystrokes": turn.keystrokes, "duration": 0.3}
    done = turn.keystrokes is None
    return json.dumps(
        {
            "analysis": turn.analysis,
            "plan": turn.plan,
            "commands": [] if done else [command],
            "task_complete": done,
        }
    )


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
