"""An agent's logs into a conversation: ATIF trajectories, or the episode folders of an old Terminus-2."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from gepa_terminus._pricing import priced
from gepa_terminus._util.files import read_json, read_text
from gepa_terminus._util.redaction import redact
from gepa_terminus.trial import Message
from gepa_terminus.usage import Usage

_COMMAND_ARGUMENTS = ("keystrokes", "command", "cmd")
_DONE = "mark_task_complete"

type Json = dict[str, Any]

_IN_RESULT = ("n_input_tokens", "n_cache_tokens", "n_output_tokens", "cost_usd")
_IN_STEP = ("prompt_tokens", "cached_tokens", "completion_tokens", "cost_usd")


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


def reported_usage(trial: Path, runs: Sequence[tuple[str, Json | None]], model_name: str) -> Usage:
    """The sum over the agent's runs, each given as its log folder and its `agent_result`."""
    return sum((_usage_of_run(trial, logs, totals, model_name) for logs, totals in runs), Usage())


def _usage_of_run(trial: Path, logs: str, totals: Json | None, model_name: str) -> Usage:
    trajectories = list(documents(trial, logs))
    metrics = [step.get("metrics") for document in trajectories for step in objects(document.get("steps"))]
    total, read, output, cost = (_amount(field(totals, key)) for key in _IN_RESULT)
    if not (total or read or cost):
        total, read, output, cost = (sum(_amount(field(step, key)) for step in metrics) for key in _IN_STEP)
    if not (total or read):
        # No call is without input, so output alone is some total, which must not be priced.
        return Usage(cost=cost or None)
    written = sum(_amount(field(step, "extra", "cache_creation_input_tokens")) for step in metrics)
    if trajectories:
        stated = field(trajectories[-1], "final_metrics", "extra", "total_cache_creation_input_tokens")
        written = _amount(stated) or written
    uncached = max(total - read, 0)
    usage = Usage(
        # Older versions of Harbor left cache writes out of the total.
        input_tokens=int(uncached - written if written <= uncached else uncached),
        cache_read_tokens=int(read),
        cache_write_tokens=int(written),
        output_tokens=int(output),
        cost=cost or None,
    )
    return usage if cost else priced(usage, model_name)


def _amount(value: Any) -> float:
    return value if isinstance(value, int | float) and 0 < value < 1e15 else 0
