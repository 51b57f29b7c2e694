"""The stand-in as the agent: run one script for the task, wait for it to end, and declare success."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass

from gepa_terminus.demo.habits import habits_mentioned_in
from gepa_terminus.demo.starter import Starter, starters

MAX_WAITS = 40
_SCRIPT_ENDED = re.compile(r"exit status \d")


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
