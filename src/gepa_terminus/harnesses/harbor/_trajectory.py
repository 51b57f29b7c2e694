"""An agent's logs into a conversation: ATIF trajectories, or the episode folders of an old Terminus-2."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from gepa_terminus._pricing import priced
from gepa_terminus._util.files import read_json, read_text
from gepa_terminus.harnesses._conversation import (
    CODE_BLOCK,
    DONE,
    PARSE_ERROR,
    Step,
    call_of,
    calls_in,
    note_exit_status,
    note_times,
)
from gepa_terminus.trial import ToolCall
from gepa_terminus.usage import Usage

_ROLES = {"agent": "assistant", "system": "system"}
_PLACEHOLDER = re.compile(r"Executed \S+ \S+|\(tool use\)")
"""What Harbor's converters put for the message of a step that only calls a tool."""
_APPENDED = re.compile(r"^\[(stdout|stderr|exit_code|interrupted|is_image|metadata|error)\](?: |$)", re.M)
_COPY_CHARS = 200
"""The model may have been shown only the start of a long output."""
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


def read_conversation(trial: Path, logs: str, ended: Any = None) -> list[Step]:
    """The steps in the folder `logs` of a trial, whose agent `ended` at that time."""
    steps = conversation_of(steps_of(trial, logs), ended)
    return steps if any(step.is_turn for step in steps) else _episodes(trial, logs) or steps


def conversation_of(trajectory: list[Json], ended: Any) -> list[Step]:
    steps = list(map(_step, trajectory))
    if not any(step.calls for step in steps):  # Some agents log their replies as the model wrote them.
        for step, after in zip(steps, [*steps[1:], Step("")], strict=False):
            answer = step.output or (after.text if after.role == "user" else "")
            if step.is_turn and not answer.startswith(PARSE_ERROR):
                blocks = CODE_BLOCK.findall(step.text) if answer else []
                step.calls = calls_in(step.text) or [ToolCall(text=block) for block in blocks]
                step.calls_in_text = True
                for call in step.calls[-1:]:
                    note_exit_status(call, answer)
    steps = _whole_turns(steps)
    note_times(steps, ended)
    return steps


def _whole_turns(steps: list[Step]) -> list[Step]:
    """Harbor may give Claude Code's words and the call that they announce a step each."""
    turns: list[Step] = []
    for step in steps:
        last = turns[-1] if turns else Step("")
        if step.calls and last.is_turn and not (last.calls or last.output):
            step.text = f"{turns.pop().text}\n{step.text}".strip()
        turns.append(step)
    return turns


def _step(step: Json) -> Step:
    role = _ROLES.get(str(step.get("source")), "user")
    results = objects(field(step, "observation", "results"))
    made = objects(step.get("tool_calls")) if role == "assistant" else []
    calls = [_call(call, step, results) for call in made if call.get("function_name") != _DONE]
    said, reasoning = text_of(step.get("message")), text_of(step.get("reasoning_content"))
    parts = [
        "" if reasoning.strip() in said else reasoning,
        "" if calls and _PLACEHOLDER.fullmatch(said) else said,
        DONE if len(calls) < len(made) else "",
    ]
    outputs = (_said_once(text_of(result.get("content"))) for result in results)
    text, output = "\n".join(filter(None, parts)), "\n".join(filter(None, outputs))
    return Step(role, text, calls, output, step.get("timestamp"))


def _call(made: Json, step: Json, results: list[Json]) -> ToolCall:
    call = call_of(made.get("function_name"), made.get("arguments"))
    alone = len(step["tool_calls"]) == 1
    for result in results:
        if alone or result.get("source_call_id") == made.get("tool_call_id", ""):
            extra = result.get("extra") or (alone and step.get("extra"))
            if field(extra, "tool_result_is_error") is False and not call.get("tool"):
                call["exit_status"] = 0
            else:
                note_exit_status(call, text_of(result.get("content")))
    return call


def _said_once(output: str) -> str:
    """A tool's result without the copies of it that Harbor appends for Claude Code."""
    shown, *appended = _APPENDED.split(output)
    labels = appended[::2]
    is_harbors = len(set(labels)) == len(labels) and (not shown or shown.endswith("\n\n"))
    if not (labels and is_harbors):
        return output
    news = [
        f"[{label}] {text.strip()}"
        for label, text in zip(labels, appended[1::2], strict=True)
        if label != "metadata" and text.strip()[:_COPY_CHARS] not in shown
    ]
    return "\n".join([shown.strip(), *news]).strip()


def terminal_text(steps: list[Json]) -> str:
    """All that the agent typed, and all that its commands printed."""
    parts: list[str] = []
    for step in steps:
        calls = objects(step.get("tool_calls"))
        parts += [call_of(call.get("function_name"), call.get("arguments"))["text"] for call in calls]
        parts += [text_of(result.get("content")) for result in objects(field(step, "observation", "results"))]
    return "\n".join(parts)


def _episodes(trial: Path, logs: str) -> list[Step]:
    steps: list[Step] = []
    while prompt := read_text(trial, (episode := f"{logs}/episode-{len(steps) // 2}/") + "prompt.txt"):
        reply = read_text(trial, episode + "response.txt")
        steps += [Step("user", prompt), Step("assistant", reply, calls_in(reply), calls_in_text=True)]
    return steps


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
