"""An OpenAI-compatible chat endpoint on loopback, whose replies come from a Python function."""

import json
import os
import threading
import time
import traceback
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from unittest import mock

CHAT_PATH = "/v1/chat/completions"
CHARACTERS_PER_TOKEN = 4


@dataclass(frozen=True)
class Request:
    """One chat request: its JSON, and the bearer token that came with it."""

    body: dict[str, Any]
    api_key: str = ""

    @cached_property
    def messages(self) -> list[dict[str, str]]:
        """The conversation, with each content as plain text."""
        return [
            {"role": message["role"], "content": _as_text(message.get("content"))}
            for message in self.body["messages"]
        ]


@dataclass(frozen=True)
class Reply:
    """An HTTP response, sent as it is. A dict is sent as JSON."""

    status: int = 200
    body: dict[str, Any] | bytes = b""
    headers: dict[str, str] = field(default_factory=dict)


type Respond = Callable[[Request], str | Reply]


def completion(
    text: str | None,
    finish_reason: str = "stop",
    usage: dict[str, Any] | None = None,
    tool_calls: list[dict[str, Any]] | None = None,
) -> Reply:
    """A chat completion. Without `usage`, only the tokens of `text` are counted."""
    message: dict[str, Any] = {"role": "assistant", "content": text}
    if tool_calls:
        message["tool_calls"] = tool_calls
    return Reply(
        body={
            "id": f"chatcmpl-{uuid.uuid4().hex}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": "stand-in",
            "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
            "usage": _estimate_usage("", text or "") if usage is None else usage,
        }
    )


def error(status: int, message: str, code: str | None = None) -> Reply:
    """A provider's error, in OpenAI's format."""
    kind = code or ("server_error" if status >= 500 else "invalid_request_error")
    return Reply(status, {"error": {"message": message, "type": kind, "param": None, "code": code}})


@contextmanager
def serve(respond: Respond) -> Iterator[str]:
    """Answer chat requests with `respond` on a free port, and yield the base URL, which ends in /v1.

    Each connection has its own thread. If `respond` raises, the client gets a 500 that names the exception.
    """
    with _Server(("127.0.0.1", 0), partial(_Handler, respond)) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


class _Server(ThreadingHTTPServer):
    request_queue_size = 128  # The default of 5 resets connections when many trials start together.


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def __init__(self, respond: Respond, *args: Any) -> None:
        self._respond = respond
        with suppress(ConnectionError):  # An agent that runs out of time hangs up.
            super().__init__(*args)

    def do_POST(self) -> None:
        reply = self._answer(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        payload = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        headers = {"Content-Type": "application/json", "Content-Length": str(len(payload))}
        self.send_response(reply.status)
        for name, value in (headers | {name.title(): value for name, value in reply.headers.items()}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(payload)

    def _answer(self, payload: bytes) -> Reply:
        if self.path != CHAT_PATH:
            return error(404, f"Only {CHAT_PATH} is served, not {self.path}.")
        try:
            request = Request(
                json.loads(payload), self.headers.get("Authorization", "").removeprefix("Bearer ")
            )
            prompt = "".join(message["content"] for message in request.messages)
        except ValueError, KeyError, TypeError:
            return error(400, "The body must be a JSON object with a list of chat messages.")
        try:
            answer = self._respond(request)
        except Exception as fault:
            traceback.print_exc()
            return error(500, f"The scripted model raised {fault!r}.")
        return (
            answer if isinstance(answer, Reply) else completion(answer, usage=_estimate_usage(prompt, answer))
        )

    def log_message(self, format: str, *args: Any) -> None:
        """Keep the access log off the user's terminal."""


def _as_text(content: str | list[dict[str, Any]] | None) -> str:
    if isinstance(content, list):
        return "".join(block.get("text", "") for block in content)
    return content or ""


def _estimate_usage(prompt: str, answer: str) -> dict[str, int]:
    read, written = (1 + len(text) // CHARACTERS_PER_TOKEN for text in (prompt, answer))
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}


def openai_names_served_at(url: str, key: str) -> AbstractContextManager[object]:
    """Within the block, every `openai/...` name goes to `url`, in this process and its trials."""
    settings = {"OPENAI_API_BASE": url, "OPENAI_BASE_URL": url, "OPENAI_API_KEY": key}
    return mock.patch.dict(os.environ, settings, LITELLM_LOCAL_MODEL_COST_MAP="True")
