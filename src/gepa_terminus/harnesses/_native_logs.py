"""What an installed agent's own program logged, as JSON events or as text, into steps."""

import re
import shlex
from contextlib import suppress
from typing import Any

from gepa_terminus._util.files import parse_object
from gepa_terminus._util.text import inert
from gepa_terminus.harnesses._conversation import (
    CODE_BLOCK,
    WHOLE_LOG,
    Step,
    call_of,
    note_exit_status,
    note_times,
)
from gepa_terminus.trial import ToolCall

MAX_LOG_BYTES = 16 * 2**20

_OPENHANDS_ENTRY = r"\d\d:\d\d:\d\d - |\S+@\S+:"
_PRINTED_COMMANDS = {
    # Words by which to know the program, and how it prints a command.
    "<returncode>": CODE_BLOCK,  # mini-swe-agent
    "OpenAI Codex": re.compile(
        r"^(?:\[[\dT:-]+\] )?exec[ \n]((?:.*\n){0,300}?.*?) in /\S*(?=$| succeeded| exited)", re.M
    ),
    "| developer ─": re.compile(r"^─+ shell \| developer ─+\ncommand: (.+(?:\n.+)*)", re.M),  # Goose
    "Aider v": re.compile(r"^Running (.+)", re.M),
    "COMMAND:\n": re.compile(rf"^COMMAND:\n(.*(?:\n(?!{_OPENHANDS_ENTRY}).*)*)", re.M),
    "|  Bash ": re.compile(r"^\|  Bash +(.+)", re.M),  # OpenCode
}


def steps_in_log(log: str, ended: Any = None) -> list[Step]:
    """The steps of a log. One in no known format is a single step, with all of its text."""
    events = _Events()
    for line in log.split("\n"):
        if line.startswith("{"):
            events.add(parse_object(line))
    if not any(step.is_turn for step in events.steps):
        return _steps_in_text(inert(log).strip())
    note_times(events.steps, ended)
    return events.steps


def _steps_in_text(log: str) -> list[Step]:
    pattern = next((pattern for words, pattern in _PRINTED_COMMANDS.items() if words in log), None)
    before, *rest = pattern.split(log) if pattern else [log]
    steps: list[Step] = []
    for command, after in zip(rest[::2], rest[1::2], strict=True):
        call = ToolCall(text=_without_shell(command.strip()))
        note_exit_status(call, after)
        steps.append(Step("assistant", "" if steps else before.strip(), [call], after.strip()))
    return steps or ([Step(WHOLE_LOG, log)] if log else [])


def _without_shell(command: str) -> str:
    """Codex shows each command as the quoted argument of a shell."""
    with suppress(ValueError):
        match shlex.split(command) if re.match(r"\S*sh -l?c ", command) else []:
            case [_, _, script]:
                return script
    return command


class _Events:
    """Collects steps from the events of Claude Code, Codex and Cursor, and from OpenAI's chat messages."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._pending: dict[str, tuple[Step, ToolCall]] = {}
        self._timestamp = None

    def add(self, event: dict[str, Any]) -> None:
        self._timestamp = event.get("timestamp")
        match event:
            case {"isSidechain": True} | {"parent_tool_use_id": str()}:
                pass  # A subagent's work comes back as the result of the call that started it.
            case {"message": {"role": _} as message} | ({"role": _} as message):
                self._add_message(message)
            case {"type": "item.completed", "item": {"text": str(text)}}:
                self._say(text)
            case {"type": "item.completed", "item": {"type": "file_change", "changes": changes}}:
                self._call("", call_of("file_change", changes))
            case {"item": {"type": "command_execution", "id": key, "command": str(command)} as item}:
                if str(key) not in self._pending:
                    self._call(key, ToolCall(text=_without_shell(command)))
                if event.get("type") == "item.completed":
                    self._answer(key, item.get("aggregated_output"), item.get("exit_code"))
            case {"subtype": "started", "call_id": key, "tool_call": dict(tools)}:
                for name, tool in tools.items():
                    if isinstance(tool, dict):
                        self._call(key, call_of(name, tool.get("args")))
            case {"subtype": "completed", "call_id": key, "tool_call": dict(tools)}:
                results = [tool.get("result") for tool in tools.values() if isinstance(tool, dict)]
                self._answer(key, "\n".join(map(str, results)))

    def _add_message(self, message: dict[str, Any]) -> None:
        role, content, calls = message["role"], message.get("content"), message.get("tool_calls")
        if role == "tool":
            return self._answer(message.get("tool_call_id"), content)
        blocks = content if isinstance(content, list) else [{"text": content}]
        for block in blocks + (calls if isinstance(calls, list) else []):
            match block:
                case {"type": "tool_use", "id": key, "name": name, "input": arguments}:
                    self._call(key, call_of(name, arguments))
                case {"id": key, "function": {"name": name, "arguments": arguments}}:
                    self._call(key, call_of(name, parse_object(arguments) or arguments))
                case {"type": "tool_result", "tool_use_id": key}:
                    self._answer(key, block.get("content"), 0 if block.get("is_error") is False else None)
                case {"text": str(text)} | {"thinking": str(text)} if role == "assistant":
                    self._say(text)
                case {"text": str(text)}:
                    self.steps.append(Step("user", text, timestamp=self._timestamp))
        return None

    def _turn(self) -> Step:
        """The turn that is under way, which lasts until a call has been answered."""
        last = self.steps[-1] if self.steps else None
        if last is None or last.role != "assistant" or last.output:
            self.steps.append(Step("assistant", timestamp=self._timestamp))
        return self.steps[-1]

    def _say(self, text: str) -> None:
        step = self._turn()
        step.text = f"{step.text}\n{text}".strip()

    def _call(self, key: Any, call: ToolCall) -> None:
        step = self._turn()
        step.calls.append(call)
        self._pending[str(key)] = step, call

    def _answer(self, key: Any, content: Any, exit_status: Any = None) -> None:
        if str(key) not in self._pending:
            return
        step, call = self._pending.pop(str(key))
        parts = content if isinstance(content, list) else [{"text": content}]
        output = "\n".join(str(part.get("text") or "") for part in parts if isinstance(part, dict))
        step.output = f"{step.output}\n{output.strip() or '(no output)'}".strip()
        if exit_status not in range(256):
            note_exit_status(call, output)
        elif not call.get("tool"):
            call["exit_status"] = int(exit_status)
