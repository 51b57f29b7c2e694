"""The conversation in a trial's agent-logs/episode-N/ folders."""

import json
import os
import re
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

from gepa_terminus._pricing import usage_of_reply
from gepa_terminus._util.files import MAX_JSON_BYTES, parse_object, read_json, read_text
from gepa_terminus.harnesses._conversation import elapsed
from gepa_terminus.trial import Message
from gepa_terminus.usage import Usage

_EPISODE = re.compile(r"episode-(\d{1,9})")
_DONE = re.compile(r'task_complete("\s*:|>)\s*"?true', re.I)
_TAIL_BYTES = 2**14
_CUT_OFF = re.compile(r'"(finish|stop)_?reason": ?"(length|max_tokens)"', re.I)


class Episodes:
    def __init__(self, trial_folder: Path) -> None:
        self._folder = trial_folder
        names: list[str] = []
        with suppress(OSError):
            names = os.listdir(f"{trial_folder}/agent-logs")  # noqa: PTH208
        numbers = sorted(int(match[1]) for match in map(_EPISODE.fullmatch, names) if match)
        self._episodes = [f"agent-logs/episode-{number}" for number in numbers]

    def __len__(self) -> int:
        return len(self._episodes)

    def _debug(self, episode: str) -> dict[str, Any]:
        return read_json(self._folder, f"{episode}/debug.json")

    def _logged(self, episode: str, *keys: str) -> Any:
        """One of these fields of a debug.json. Its start holds the whole history, so its end comes first."""
        for limit in (_TAIL_BYTES, MAX_JSON_BYTES):
            text = read_text(self._folder, f"{episode}/debug.json", limit)
            for label in (f'"{key}":' for key in keys):
                with suppress(ValueError, RecursionError):
                    return json.JSONDecoder().raw_decode(text[text.rindex(label) + len(label) :].lstrip())[0]
        return None

    def _reply(self, episode: str) -> str:
        reply = read_text(self._folder, f"{episode}/response.json")
        return reply or read_text(self._folder, f"{episode}/response.txt")

    @cached_property
    def _model_name(self) -> Any:
        return next(filter(None, (self._debug(episode).get("model") for episode in self._episodes)), None)

    @property
    def opening(self) -> str | None:
        """Everything in the first request, or None if it was not logged."""
        sent = _messages_of(self._debug(self._episodes[0])) if self else []
        return "\n".join(message["content"] for message in sent) if sent else None

    @property
    def unanswered(self) -> bool:
        return bool(self) and not self._reply(self._episodes[-1])

    @property
    def last_error(self) -> str:
        return str(self._debug(self._episodes[-1]).get("exception", "")) if self else ""

    @property
    def cut_off(self) -> bool:
        """The last reply reached the model's output limit."""
        reply = self._debug(self._episodes[-1]).get("original_response") if self else ""
        return bool(_CUT_OFF.search(str(reply)))

    @property
    def declared_done(self) -> bool:
        return bool(self) and says_done(self._reply(self._episodes[-1]))

    def messages(self) -> list[Message]:
        """The last logged request that holds the whole history, and whatever followed it.

        Terminus 2 replaces its history with a summary from time to time.
        """
        later: list[Message] = []
        for earlier_turns, episode in reversed(list(enumerate(self._episodes))):
            if reply := self._reply(episode):
                if parsed := parse_object(reply):  # Terminus 1 saves it indented, and not as it was sent.
                    reply = json.dumps(parsed, ensure_ascii=False)
                later.append({"role": "assistant", "content": reply})
            history = _messages_of(self._debug(episode))
            if history and sum(message["role"] == "assistant" for message in history) >= earlier_turns:
                return history + later[::-1]
            prompt = read_text(self._folder, f"{episode}/prompt.txt")
            later += [Message(role="user", content=prompt)] if prompt else history[-1:]
        return later[::-1]

    def seconds(self) -> list[float | None]:
        """How long each answered episode took, from its request to the next."""
        starts = (self._logged(it, "api_call_start_time", "start_time") for it in self._episodes)
        times = pairwise([*starts, None])
        return [elapsed(*pair) for it, pair in zip(self._episodes, times, strict=True) if self._reply(it)]

    def usage(self, model_name: str, estimate: Usage) -> Usage:
        """The provider's own counts if every turn's were kept, and otherwise `tb`'s estimate."""
        total = Usage()
        for episode in self._episodes:
            reply = parse_object(self._logged(episode, "original_response"))
            if isinstance(reply.get("usage"), dict):
                try:
                    total += usage_of_reply(reply, model_name or str(self._model_name))
                except TypeError, ValueError, AttributeError, OverflowError:
                    return estimate
            elif self._reply(episode):
                return estimate
        return total if self else estimate


def says_done(reply: str) -> bool:
    return bool(_DONE.search(reply))


def _messages_of(debug: dict[str, Any]) -> list[Message]:
    sent: list[Any] = next(
        (debug[key] for key in ("input", "messages") if isinstance(debug.get(key), list)), []
    )
    return [
        Message(role=str(message.get("role")), content=text_of(message.get("content")))
        for message in sent
        if isinstance(message, dict)
    ]


def text_of(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(map(_text_of_block, content))
    return _text_of_block(content)


def _text_of_block(block: Any) -> str:
    if isinstance(block, dict):
        return str(block["text"]) if "text" in block else json.dumps(block.get("input", block))
    return "" if block in (None, "None") else str(block)  # tb logs null as "None".
