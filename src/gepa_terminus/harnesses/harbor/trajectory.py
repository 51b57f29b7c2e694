"""An agent's logs into a conversation: ATIF trajectories, or the episode folders of an old Terminus-2."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gepa_terminus.harnesses.files import read_json, read_text
from gepa_terminus.redaction import redact
from gepa_terminus.trial import Message

_COMMAND_ARGUMENTS = ("keystrokes", "command", "cmd")
_DONE = "mark_task_complete"

type Json = dict[str, Any]


def field(value: Any, *keys: str) -> Any:
    """What lies at a path of keys in JSON of any shape, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def objects(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def text_of(content: Any) -> str:
    """Content is text, or a list of text and image parts."""
    if isinstance(content, str):
        return content
    return "\n".join(str(part.get("text", f"[{part.get('type')}]")) for part in objects(content))


def documents(trial: Path, logs: str) -> Iterator[Json]:
    """The trajectory in the folder `logs` of a trial, and then each of its continuations."""
    name, seen = "trajectory.json", set()
    while name not in seen and (document := read_json(trial, f"{logs}/{name}")):
        yield document
        seen.add(name)
        following = document.get("continued_trajectory_ref")
        if isinstance(following, str) and Path(following).name == following and following.isprintable():
            name = following[-255:]


def steps_of(trial: Path, logs: str) -> list[Json]:
    """The main agent's steps, each once."""
    return [
        step
        for document in documents(trial, logs)
        for step in objects(document.get("steps"))
        if not (step.get("is_copied_context") or field(step, "extra", "is_sidechain"))
    ]


def ends_with_done(trial: Path, logs: str) -> bool:
    """Whether the last step calls the task complete. Trajectories are large, so this parses none."""
    text = read_text(trial, f"{logs}/trajectory.json")
    return text.rfind(f'"{_DONE}"') > text.rfind('"step_id"')


def _declares_done(step: Json) -> bool:
    return any(call.get("function_name") == _DONE for call in objects(step.get("tool_calls")))


def read_conversation(trial: Path, logs: str) -> tuple[list[Message], list[str]]:
    """The messages, and what the agent typed or called on each turn."""
    messages, actions = [], []
    for step in steps_of(trial, logs):
        said, source = text_of(step.get("message")), step.get("source")
        if source == "agent":
            calls = [call for call in objects(step.get("tool_calls")) if call.get("function_name") != _DONE]
            actions.append(redact("\n".join(map(_action, calls))))
            done = "[The agent calls the task complete.]" if _declares_done(step) else ""
            said = "\n".join(filter(None, [said, actions[-1] and f"Commands:\n{actions[-1]}", done]))
        results = objects(field(step, "observation", "results"))
        seen = "\n".join(filter(None, (text_of(result.get("content")) for result in results)))
        role = "assistant" if source == "agent" else "system" if source == "system" else "user"
        messages += [(role, said), ("user", seen)]
    if not messages:
        messages, actions = _episodes(trial, logs)
    return [Message(role=role, content=redact(text)) for role, text in messages if text], actions


def terminal_text(steps: list[Json]) -> str:
    """All that the agent typed, and all that its commands printed."""
    parts: list[str] = []
    for step in steps:
        parts += map(_action, objects(step.get("tool_calls")))
        parts += [text_of(result.get("content")) for result in objects(field(step, "observation", "results"))]
    return "\n".join(parts)


def _action(call: Json) -> str:
    commands = (field(call, "arguments", name) for name in _COMMAND_ARGUMENTS)
    command = next((command for command in commands if isinstance(command, str)), None)
    if command is not None:
        return command.removesuffix("\n")
    return f"{call.get('function_name')} {json.dumps(call.get('arguments'), ensure_ascii=False)}"


def _episodes(trial: Path, logs: str) -> tuple[list[tuple[str, str]], list[str]]:
    messages: list[tuple[str, str]] = []
    actions: list[str] = []
    while prompt := read_text(trial, (episode := f"{logs}/episode-{len(actions)}/") + "prompt.txt"):
        messages += [("user", prompt), ("assistant", read_text(trial, episode + "response.txt"))]
        commands = objects(read_json(trial, episode + "response.txt").get("commands"))
        actions.append(redact("\n".join(_action({"arguments": command}) for command in commands)))
    return messages, actions
