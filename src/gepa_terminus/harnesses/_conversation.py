"""The steps that every agent's log is read into, and the transcript that they make."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

from gepa_terminus._util.files import parse_object, read_text, seconds_between
from gepa_terminus._util.redaction import redact
from gepa_terminus.harnesses._parts import START_HEADING, START_OUTPUT_FILE
from gepa_terminus.trial import Message, ToolCall, Transcript, Turn

DONE = "[The agent calls the task complete.]"
PARSE_ERROR = "Previous response had parsing errors"
"""How Terminus 2 answers a reply whose commands it did not run."""
WHOLE_LOG = "log"
"""The role of a step that holds a log whose turns cannot be told apart."""
CODE_BLOCK = re.compile(r"^```(?:bash|sh|mswea_bash_command)\n((?:(?!```).*\n)+)```", re.M)
SHELL_PROMPT = re.compile(r"(?:\([\w.-]{1,64}\) )?\b\w{1,32}+@[\w.-]{1,64}:[^\s#$]{1,200}[#$](?: |$)", re.M)

_XML_KEYSTROKES = re.compile(r"<keystrokes([^>]{0,100})>((?s:.*?))(?:</keystrokes>|\Z)")
_XML_DURATION = re.compile(r"duration=.(\d{1,6}(?:\.\d+)?)")
_XML_COMMANDS = re.compile(r"<commands>.*?(</commands>|\Z)|</?response>", re.S)
_EXIT_STATUS = re.compile(
    r"(?:^Exit [Cc]ode:? |^\[exit_code\] |^\[exit status |^Process exited with code |\bexited (?=\d+ in \d)"
    r'|<returncode>|"(?:returncode|exit_code)": ?'
    r"|^\[(?:The command completed|Command finished) with exit code )(-?\d{1,3})\b"
    r"|\bsucceeded in \d",
    re.M,
)
_EDGE_CHARS = 300
_LONGEST_SECONDS = 1e7


@dataclass
class Step:
    """One message, with the calls that it makes and what came back."""

    role: str
    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    output: str = ""
    timestamp: Any = None
    seconds: float | None = None
    calls_in_text: bool = False

    @property
    def is_turn(self) -> bool:
        return self.role == "assistant" and bool(self.text or self.calls)


def call_of(name: Any, arguments: Any) -> ToolCall:
    """A call as its shell command or its keys, and otherwise as the tool's name and its arguments."""
    match arguments:
        case {"keystrokes": str(keys), "duration": int(wait) | float(wait)} if 0 < wait < _LONGEST_SECONDS:
            return ToolCall(text=keys, keystrokes=True, wait=wait)
        case {"keystrokes": str(keys)}:
            return ToolCall(text=keys, keystrokes=True)
        case {"command": str(command)} | {"cmd": str(command)} if "path" not in arguments:  # Not an editor's.
            return ToolCall(text=command)
        case {"command": [_, "-c" | "-lc", str(command)]}:
            return ToolCall(text=command)
    return ToolCall(text=f"{name} {json.dumps(arguments, ensure_ascii=False)}", tool=True)


def calls_in(reply: str) -> list[ToolCall]:
    """The commands of a reply in the JSON or XML that Terminus and its derivatives ask for."""
    commands = _split_json(reply)[1].get("commands")
    if not isinstance(commands, list):
        commands = [
            {"keystrokes": keys, "duration": (wait := _XML_DURATION.search(attributes)) and float(wait[1])}
            for attributes, keys in _XML_KEYSTROKES.findall(reply)
        ]
    return [ToolCall(text=it) if isinstance(it, str) else call_of("command", it) for it in commands]


def reasoning_in(reply: str, calls: list[ToolCall]) -> str:
    """A reply without the calls that it makes, and without the syntax around them."""
    before, fields, after = _split_json(reply)
    if isinstance(fields.get("commands"), list):
        said = [value for value in fields.values() if isinstance(value, str)]
        done = fields.get("task_complete") is True or fields.get("is_task_complete") is True
        parts = [before.rstrip().removesuffix("```json"), *said, after.strip("`\n"), DONE * done]
        return "\n".join(filter(str.strip, parts))
    action = action_of(calls)
    if not calls:
        return json.dumps(whole, ensure_ascii=False) if (whole := parse_object(reply)) else reply
    if f"Commands:\n{action}" in reply:
        return "\n".join(filter(None, map(str.strip, reply.rsplit(f"Commands:\n{action}", 1))))
    reply = CODE_BLOCK.sub(lambda block: "" if block[1].strip() in action else block[0], reply)
    return "" if reply.strip() == action.strip() else _XML_COMMANDS.sub("", reply).strip()


def _split_json(reply: str) -> tuple[str, dict[str, Any], str]:
    start, end = reply.find("{"), reply.rfind("}") + 1
    return reply[:start], parse_object(reply[start:end]), reply[end:]


def action_of(calls: Iterable[ToolCall]) -> str:
    return "\n".join(call["text"].removesuffix("\n") for call in calls)


def note_exit_status(call: ToolCall, output: str) -> None:
    """Give a shell command the status that the agent's tool put at either end of its output."""
    if call.get("tool") or call.get("keystrokes"):
        return
    if match := _EXIT_STATUS.search(output[:_EDGE_CHARS]) or _EXIT_STATUS.search(output[-_EDGE_CHARS:]):
        call["exit_status"] = int(match[1] or 0)


def note_times(steps: list[Step], ended: Any = None) -> None:
    """Give each turn its seconds, from the timestamps and the time at which the agent `ended`.

    Most agents stamp a turn before its commands run. Terminus stamps it afterwards, and some of its
    derivatives do not, so there the waits that the turns asked for tell which it is.
    """
    stamps = [None, *(step.timestamp for step in steps), ended]
    gaps = [elapsed(start, end) for start, end in pairwise(stamps)]
    waits = [sum(call.get("wait", 0) for call in step.calls) for step in steps]

    def misfits(times: list[float | None]) -> int:
        return sum(time is not None and time < wait for time, wait in zip(times, waits, strict=True))

    times = min(gaps[:-1], gaps[1:], key=misfits) if any(waits) else gaps[1:]
    for step, seconds in zip(steps, times, strict=True):
        step.seconds = seconds


def elapsed(start: Any, end: Any) -> float | None:
    seconds = seconds_between(start, end)
    return seconds if seconds is not None and 0 <= seconds < _LONGEST_SECONDS else None


def with_start_output(steps: list[Step], trial: Path) -> list[Step]:
    """The steps, and what start.sh printed if they lack it. Many logs leave out the first message."""
    printed = read_text(trial, START_OUTPUT_FILE)
    if not printed or any(START_HEADING in step.text for step in steps if step.role == "user"):
        return steps
    first = next((i for i, step in enumerate(steps) if step.role in ("assistant", WHOLE_LOG)), len(steps))
    return [*steps[:first], Step("user", f"{START_HEADING}\n{printed}"), *steps[first:]]


def turn_of(calls: list[ToolCall], seconds: float | None) -> Turn:
    return Turn(calls=[{**call, "text": redact(call["text"])} for call in calls], seconds=seconds)


def transcript_of(steps: list[Step], test_output: str, seconds: float | None) -> Transcript:
    messages, turns = [], []
    for step in steps:
        text = step.text
        if step.is_turn:
            turns.append(turn_of(step.calls, step.seconds))
            if not step.calls_in_text and (action := action_of(step.calls)):
                said, done = text.removesuffix(DONE).strip(), DONE * text.endswith(DONE)
                text = "\n".join(filter(None, [said, f"Commands:\n{action}", done]))
            text = text or "[The agent waits.]"
        messages += [("assistant" if step.role == WHOLE_LOG else step.role, text), ("user", step.output)]
    return Transcript(
        messages=[Message(role=role, content=redact(text)) for role, text in messages if text],
        actions=[action_of(turn["calls"]) for turn in turns],
        turns=turns,
        seconds=seconds,
        test_output=redact(test_output),
    )
