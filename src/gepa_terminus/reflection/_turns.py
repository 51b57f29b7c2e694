"""A transcript turn by turn, and plain facts about its turns that feedback and diagnosis share."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from gepa_terminus._util.text import duration
from gepa_terminus.harnesses._conversation import SHELL_PROMPT, action_of, calls_in
from gepa_terminus.trial import Message, ToolCall, Transcript, Turn

QUOTE_CHARS = 200


class Exchange(NamedTuple):
    """One reply of the agent's, and the messages that came back."""

    reply: str
    answers: list[str]


def exchanges_in(messages: Sequence[Message]) -> tuple[str, list[Exchange]]:
    """All that comes before the first reply, and an exchange for each reply."""
    starts = [i for i, message in enumerate(messages) if message["role"] == "assistant"]
    texts = [message["content"] for message in messages]
    spans = pairwise([*starts, len(texts)])
    opening = "\n".join(texts[: starts[0] if starts else None])
    return opening, [Exchange(texts[start], texts[start + 1 : end]) for start, end in spans]


def turns_of(transcript: Transcript) -> list[Turn]:
    """A turn for each reply. An old study or a harness of one's own may have only actions or messages."""
    replies = [message["content"] for message in transcript.messages if message["role"] == "assistant"]
    if len(transcript.turns) == len(replies):
        return transcript.turns
    actions = transcript.actions if len(transcript.actions) == len(replies) else [""] * len(replies)
    return [
        Turn(calls=calls_in(reply) or ([ToolCall(text=action)] if action else []), seconds=None)
        for reply, action in zip(replies, actions, strict=True)
    ]


def ran_no_command(transcript: Transcript) -> bool:
    """Whether the agent took turns and ran nothing. Its terminal may show commands that no reader knows."""
    if not transcript.actions or any(map(str.strip, transcript.actions)):
        return False
    screens = (screen for exchange in exchanges_in(transcript.messages)[1] for screen in exchange.answers)
    typed = (after.partition("\n")[0] for screen in screens for after in SHELL_PROMPT.split(screen)[1:])
    return not any(map(str.strip, typed))


def deed_of(turn: Turn) -> str:
    if action := action_of(turn["calls"]).strip():
        return f"it sent {action[:QUOTE_CHARS]!r}"
    return "it only waited" if turn["calls"] else "it sent no command"


class Timing:
    """Where an agent's seconds went, as far as its log tells."""

    def __init__(self, transcript: Transcript) -> None:
        self.turns = transcript.turns
        self.seconds = {n: turn["seconds"] for n, turn in enumerate(self.turns, start=1) if turn["seconds"]}
        self.total = transcript.seconds or sum(self.seconds.values())
        self.waited = sum(call.get("wait", 0) for turn in self.turns for call in turn["calls"])

    @property
    def untimed(self) -> float:
        """The seconds outside the turns, if all are timed. The turn that a limit cut off is often missing."""
        all_timed = self.seconds and all(turn["seconds"] is not None for turn in self.turns[1:-1])
        return self.total - sum(self.seconds.values()) if all_timed else 0

    def slow_turns(self, share: float) -> list[str]:
        """A sentence on each turn that took this share of the time, the slowest first."""
        return [
            f"Turn {number} took {duration(seconds)}: {deed_of(self.turns[number - 1])}."
            for number, seconds in Counter(self.seconds).most_common()
            if seconds >= share * self.total
        ]
