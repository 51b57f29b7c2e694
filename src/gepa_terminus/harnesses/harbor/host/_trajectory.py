"""A host agent's model calls and commands as an ATIF trajectory."""

import itertools
import json
from pathlib import Path
from typing import Any

from gepa_terminus._util.files import parse_object
from gepa_terminus.harnesses.harbor._trajectory import Json, field, objects, text_of

_LONGEST_TEXT = 20_000


class TrajectoryWriter:
    """A trajectory that is saved at each step.

    A command's output stands for what the model saw, until the next request shows what it did see.
    """

    def __init__(self, path: Path, model_name: str) -> None:
        self._path, self._model_name = path, model_name
        self._steps: list[Json] = []
        self._reply: Json | None = None
        self._reply_calls_tools = False
        self._call_numbers = itertools.count(1)

    def note_request(self, messages: list[Json]) -> None:
        replies = [i for i, message in enumerate(messages) if message.get("role") == "assistant"]
        if self._reply and replies:
            news = messages[replies[-1] + 1 :]
            self._reply["observation"] = {
                "results": [{"content": _cut(text_of(m.get("content")))} for m in news]
            }
            return
        # Commands that only prepared the first request go after it, since a conversation opens with its task.
        preparations, self._steps = ([], self._steps) if self._reply else (self._steps, [])
        for message in messages:
            source = {"system": "system", "developer": "system", "assistant": "agent"}.get(
                message["role"], "user"
            )
            self._add(source, text_of(message.get("content")))
        self._steps += preparations

    def note_reply(self, reply: Json) -> None:
        self._reply = self._add("agent", text_of(reply.get("content")))
        for call in objects(reply.get("tool_calls")):
            arguments = field(call, "function", "arguments")
            self._call(self._reply, str(field(call, "function", "name")), parse_object(arguments))
        self._reply_calls_tools = "tool_calls" in self._reply
        self.save()

    def note_command(self, name: str, arguments: Json, output: str) -> None:
        step = self._reply or self._add("agent", "")
        if not self._reply_calls_tools:
            self._call(step, name, arguments)
        step.setdefault("observation", {"results": []})["results"].append({"content": _cut(output)})
        self.save()

    def _add(self, source: str, message: str) -> Json:
        self._steps.append({"source": source, "message": message})
        return self._steps[-1]

    def _call(self, step: Json, name: str, arguments: dict[str, Any]) -> None:
        calls = step.setdefault("tool_calls", [])
        calls.append(
            {
                "tool_call_id": f"call_{next(self._call_numbers)}",
                "function_name": name,
                "arguments": {key: _cut(it) if isinstance(it, str) else it for key, it in arguments.items()},
            }
        )

    def save(self) -> None:
        agent = {"name": "host-agent", "version": "1", "model_name": self._model_name}
        trajectory = {
            "schema_version": "ATIF-v1.6",
            "session_id": "host",
            "agent": agent,
            "steps": [{"step_id": number} | step for number, step in enumerate(self._steps, start=1)],
        }
        if self._steps:
            draft = self._path.with_suffix(".draft")
            draft.write_text(json.dumps(trajectory))
            draft.replace(self._path)


def _cut(text: str) -> str:
    half = _LONGEST_TEXT // 2
    return text if len(text) <= _LONGEST_TEXT else f"{text[:half]}\n[... middle left out ...]\n{text[-half:]}"
