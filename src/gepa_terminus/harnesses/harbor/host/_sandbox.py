"""What a host agent's function is given. Each method is a call to the trial's own process."""

import errno
import socket
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from gepa_terminus.usage import Usage

type ChatMessage = Mapping[str, Any]


@dataclass(frozen=True)
class Execution:
    output: str
    """Standard output and standard error together."""
    exit_code: int
    """124 if the command ran out of time."""
    truncated: bool = False


class SandboxError(RuntimeError):
    """The sandbox itself failed, as opposed to a command in it."""


class ContextOverflowError(RuntimeError):
    """The messages do not fit the model's context window. Shorten them, or let this end the trial."""


class Channel:
    """A channel to the trial's process. Each call has its own connection, so threads may call at once."""

    def __init__(self, control: socket.socket) -> None:
        self._control = control

    def call(self, method: str, *args: Any) -> Any:
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._control, [b"."], [theirs.fileno()])
        with Connection(ours.detach()) as connection:
            connection.send((method, args))
            answer = connection.recv()
        if isinstance(answer, Exception):
            raise answer
        return answer


def _plain(messages: Sequence[ChatMessage]) -> list[dict[str, Any]]:
    if not all(isinstance(message, Mapping) and "role" in message for message in messages):
        raise TypeError('Give a list of messages, each like {"role": "user", "content": "..."}.')
    return [dict(message) for message in messages]


def _checked(path: object) -> str:
    if "\0" in str(path):
        raise OSError(errno.EINVAL, "A path cannot hold a NUL character", path)
    return str(path)


class Model:
    """The task's model. Calls made or recorded here are what reflection sees and what the budget counts."""

    def __init__(self, channel: Channel, name: str) -> None:
        self._channel = channel
        self.name = name
        """Its litellm name."""

    def complete(self, messages: Sequence[ChatMessage], **options: Any) -> dict[str, Any]:
        """The model's next message, in OpenAI's format. `options`, such as `tools`, go to litellm.

        A failing call is retried off the agent's clock. If it keeps failing, the trial ends ungraded.
        """
        return self._channel.call("complete", _plain(messages), options)

    def record(
        self, messages: Sequence[ChatMessage], reply: ChatMessage | str, usage: Usage | None = None
    ) -> None:
        """Note a call that was made with a client of your own. A `usage` without a cost is priced for you."""
        message = {"role": "assistant", "content": reply} if isinstance(reply, str) else dict(reply)
        self._channel.call("record", _plain(messages), message, usage)


class Sandbox:
    """A host agent's access to its task's container, and to its `model`. The function is given one."""

    def __init__(
        self, channel: Channel, name: str, model_name: str, skills_folder: str | None, agent_folder: Path
    ) -> None:
        self._channel = channel
        self.name = name
        self.model = Model(channel, model_name)
        self.skills_folder = skills_folder
        """Where the container has the candidate's skills, if it has any."""
        self.agent_folder = agent_folder
        """This trial's own copy of the candidate's folder, on the host."""

    def execute(self, command: str, *, timeout: float | None = None) -> Execution:
        """Run a command in a new bash, in the task's working folder. Output is cut after a megabyte."""
        if not isinstance(command, str) or "\0" in command:
            raise ValueError(f"A command is text without NUL characters, not {command!r:.100}.")
        return self._channel.call("execute", command, timeout)

    def upload_files(self, files: Mapping[str, bytes | str] | Iterable[tuple[str, bytes | str]]) -> None:
        """Write files, given by path, and any folders above them. Raises `OSError` as `open` would."""
        for path, content in dict(files).items():
            self._channel.call(
                "upload", _checked(path), content.encode() if isinstance(content, str) else bytes(content)
            )

    def download_files(self, paths: Iterable[str]) -> list[bytes]:
        """The contents of some files. Raises `OSError` as `open` would."""
        if isinstance(paths, str):
            raise TypeError(f"Give a list of paths, such as [{paths!r}].")
        return [self._channel.call("download", _checked(path)) for path in paths]
