"""A conversation, cut down to what a reader needs."""

import json
import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from gepa_terminus._util.files import parse_object
from gepa_terminus._util.redaction import redact
from gepa_terminus.trial import Message

_RUN_LINES = 3
"""This many lines in a row, seen before, are a repeat and not a coincidence."""
_SHORTEST_QUOTE = 40
_LONGEST_MESSAGE_SHARE = 4
_SHORTEST_LOOP = 5
_SCHEMA_BLOCK = re.compile(r'```json\n\{\n  "\$defs"[^`]*?\n\}\n```', re.S)


def condense(messages: Sequence[Message], *, task: str, prompt: str, budget: int) -> list[Message]:
    """State the task once, drop what repeats, and only then cut the middle to `budget` characters."""
    start = next((i for i, message in enumerate(messages) if message["role"] == "assistant"), len(messages))
    opening = "\n".join(message["content"] for message in messages[:start])
    statement = f"Task: {task}" if task else _without(opening, prompt).strip()
    history = [Message(role="user", content=statement)] if statement else []
    # The opening's last lines are a screen, but the rest is the prompt, the task and the reply format.
    boilerplate, previous = _runs(opening.splitlines()), ""
    for message in messages[start:]:
        content = message["content"]
        if message["role"] == "assistant":
            content = _compact(content)
        else:
            screen = _without(_without(content, prompt), task).strip()
            content = "[unchanged]" if screen == previous else _news(screen, boilerplate, previous)
            previous = screen
        history.append(Message(role=message["role"], content=content))
    return _fit([Message(role=m["role"], content=redact(m["content"])) for m in history], budget)


def _without(text: str, quoted: str) -> str:
    text = _SCHEMA_BLOCK.sub("[reply format]", text)
    return text.replace(quoted.strip(), "[as above]") if len(quoted.strip()) >= _SHORTEST_QUOTE else text


def _compact(reply: str) -> str:
    parsed = parse_object(reply)
    return json.dumps(parsed, ensure_ascii=False) if parsed else reply


def _runs(lines: Iterable[str]) -> set[tuple[str, ...]]:
    filled = [line.rstrip() for line in lines if line.strip()]
    return {tuple(filled[i : i + _RUN_LINES]) for i in range(len(filled) - _RUN_LINES + 1)}


def _news(screen: str, boilerplate: set[tuple[str, ...]], previous: str) -> str:
    """The screen without the lines that have only scrolled."""
    seen = _runs(previous.splitlines())
    lines = [line.rstrip() for line in screen.splitlines() if line.strip()]
    old: set[int] = set()
    for i in range(len(lines) - _RUN_LINES + 1):
        if (run := tuple(lines[i : i + _RUN_LINES])) in seen or run in boilerplate:
            old.update(range(i, i + _RUN_LINES))
    kept = [line if i not in old else "[...]" for i, line in enumerate(lines) if not {i - 1, i} <= old]
    return "\n".join(kept)


def _size(messages: list[Message]) -> int:
    return sum(len(message["content"]) for message in messages)


def _without_loops(history: list[Message]) -> list[Message]:
    """Of many turns in a row that do the same thing, keep the first two and the last."""
    turns: list[list[Message]] = [[]]
    for message in history:
        if message["role"] == "assistant":
            turns.append([])
        turns[-1].append(message)
    kept = turns[0]
    for _, alike in groupby(turns[1:], key=lambda turn: _deed(turn[0]["content"])):
        loop = list(alike)
        if len(loop) >= _SHORTEST_LOOP:
            loop[2:-1] = [
                [Message(role="user", content=f"[the same commands on {len(loop) - 3} more turns]")]
            ]
        kept += [message for turn in loop for message in turn]
    return kept


def _deed(reply: str) -> object:
    """What a reply does, without the reasoning, which a model rewords each time."""
    return parse_object(reply).get("commands", reply)


def _fit(history: list[Message], budget: int) -> list[Message]:
    if _size(history) > budget:
        history = _without_loops(history)
    if _size(history) <= budget:
        return history
    longest = budget // _LONGEST_MESSAGE_SHARE
    history = [Message(role=m["role"], content=cut_middle(m["content"], longest)) for m in history]
    gap = "[{} messages left out]"
    room = budget - len(gap.format(len(history)))
    head = _take(history, room // 3)
    tail = _take(history[: len(head) - 1 if head else None : -1], room - _size(head))
    left_out = len(history) - len(head) - len(tail)
    return [*head, *([Message(role="user", content=gap.format(left_out))] if left_out else []), *tail[::-1]]


def _take(messages: list[Message], room: int) -> list[Message]:
    for count, message in enumerate(messages):
        room -= len(message["content"])
        if room < 0:
            return messages[:count]
    return messages


def cut_middle(text: str, longest: int) -> str:
    if len(text) <= longest:
        return text
    gap = "\n[... middle left out ...]\n"
    keep = longest - len(gap)
    if keep <= 0:
        return text[len(text) - longest :]
    return text[: keep // 3] + gap + text[len(text) - (keep - keep // 3) :]
