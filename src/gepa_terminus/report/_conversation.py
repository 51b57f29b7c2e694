"""A transcript as a task and numbered turns, the same whichever harness and agent wrote it."""

import re
from dataclasses import dataclass
from itertools import groupby, takewhile
from typing import Self

from gepa_terminus._util.text import inert
from gepa_terminus.harnesses._conversation import DONE, PARSE_ERROR, action_of, reasoning_in
from gepa_terminus.reflection._turns import Exchange, exchanges_in, turns_of
from gepa_terminus.trial import ToolCall, Trial, Turn

_TASK = re.compile(r"^(?:Task Description|Instruction):\n", re.M)
_AFTER_TASK = re.compile(r"\n\n(?:Current terminal state:|Your response must be a JSON)")
"""These two are what Terminus puts around a task."""
_SLEEP = re.compile(r"sleep [\d.]+")
_LONGEST_CYCLE = 3
_FEWEST_REPEATS = 4
_SEARCHED_TURNS = 12
_SCREEN_CHARS = 4000


@dataclass(slots=True)
class NumberedTurn:
    """One reply of the agent's, and what came back."""

    number: int
    reply: str
    output: str
    calls: list[ToolCall]
    start: float | None
    """The seconds that the earlier turns took."""
    seconds: float | None
    repeat: bool = False
    """It is one of a stretch of turns that only send again what was just sent."""

    @property
    def size(self) -> int:
        return len(self.reply) + len(self.output)

    @property
    def sent(self) -> str:
        return action_of(self.calls)

    def parsed(self) -> tuple[str, list[ToolCall], bool]:
        """What the agent said, its calls, and whether it called the task complete."""
        if self.output.startswith(PARSE_ERROR):  # Nothing ran, and the reply's form is what went wrong.
            return self.reply, [], False
        said = reasoning_in(self.reply, self.calls)
        return said.removesuffix(DONE).strip(), self.calls, said.endswith(DONE)


@dataclass(frozen=True)
class Conversation:
    """All of a trial that the page shows at length."""

    task: str
    opening: str
    """What the agent was told before its first turn, unless that is only the task."""
    turns: list[NumberedTurn]
    test_output: str

    @classmethod
    def of(cls, trial: Trial) -> Self:
        transcript = trial.transcript
        opening, exchanges = exchanges_in(transcript.messages)
        before = takewhile(lambda message: message["role"] != "assistant", transcript.messages)
        asked = [message["content"] for message in before if message["role"] == "user"]
        task = trial.instruction or (_task_in(asked[-1]) if asked else "")
        turns = _turns(exchanges, turns_of(transcript))
        _mark_repeats(turns)
        return cls(task, "" if opening.strip() == task.strip() else opening, turns, transcript.test_output)

    def turn_that_printed(self, line: str) -> int | None:
        """The latest of the last turns whose output ends with this line in it. Otherwise, the last turn."""
        for turn in reversed(self.turns[-_SEARCHED_TURNS:] if line else []):
            if line in " ".join(inert(turn.output[-_SCREEN_CHARS:]).split()):
                return turn.number
        return len(self.turns) or None

    def turn_that_sent(self, command: str) -> int | None:
        """The first turn that sent just this, or else the first that sent it among other things."""
        words = " ".join(command.split())
        sent = {turn.number: " ".join(turn.sent.split()) for turn in self.turns}
        holding = [number for number, text in sent.items() if words in text]
        return min(holding, key=lambda number: sent[number] != words, default=None)


def _task_in(message: str) -> str:
    return _AFTER_TASK.split(_TASK.split(message, maxsplit=1)[-1], maxsplit=1)[0]


def _turns(exchanges: list[Exchange], details: list[Turn]) -> list[NumberedTurn]:
    turns, clock = [], 0.0
    for number, ((reply, answers), detail) in enumerate(zip(exchanges, details, strict=True), start=1):
        seconds = detail["seconds"]
        start = None if seconds is None else clock
        turns.append(NumberedTurn(number, reply, "\n".join(answers), detail["calls"], start, seconds))
        clock += seconds or 0
    return turns


def _mark_repeats(turns: list[NumberedTurn]) -> None:
    """The last turn of a stretch is no repeat, since its output shows how the wait or the loop ended."""
    any_calls = any(turn.calls for turn in turns)
    sent = [_SLEEP.sub("sleep", turn.sent).strip() if any_calls else turn.reply for turn in turns]
    for again, run in groupby(range(len(turns)), lambda i: sent[i] in sent[max(i - _LONGEST_CYCLE, 0) : i]):
        if again and len(places := list(run)) >= _FEWEST_REPEATS:
            for place in places[:-1]:
                turns[place].repeat = True
