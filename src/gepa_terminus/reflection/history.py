"""A conversation, cut down to what a reader needs."""

import json
import re
from collections.abc import Iterable, Sequence

from gepa_terminus.redaction import redact
from gepa_terminus.trial import Message

_RUN_LINES = 3
"""This many lines in a row, seen before, are a repeat and not a coincidence."""
_SHORTEST_QUOTE = 40
_LONGEST_MESSAGE_SHARE = 4
_SCHEMA_BLOCK = re.compile(r'```json\n\{\n  "\$defs".*?\n\}\n```', re.S)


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
    try:
        return json.dumps(json.loads(reply), ensure_ascii=False)
    except (ValueError, RecursionError):
        return reply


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


def _fit(history: list[Message], budget: int) -> list[Message]:
    if sum(len(message["content"]) for message in history) <= budget:
        return history
    longest = budget // _LONGEST_MESSAGE_SHARE
    history = [Message(role=m["role"], content=cut_middle(m["content"], longest)) for m in history]
    gap = "[{} messages left out]"
    room = budget - len(gap.format(len(history)))
    head = _take(history, room // 3)
    tail = _take(history[: len(head) - 1 if head else None : -1], room - sum(len(m["content"]) for m in head))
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
    keep = max(longest - len(gap), 0)
    return text[: keep // 3] + gap + text[len(text) - (keep - keep // 3) :]
