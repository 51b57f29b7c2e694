"""A host agent's `Sandbox` as deepagents and LangChain expect it. Needs the `deepagents` extra."""

import errno
from collections.abc import Sequence
from typing import Any

try:
    from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
    from deepagents.backends.sandbox import BaseSandbox
except ModuleNotFoundError as missing:
    raise ImportError(
        "deepagents is not installed. In a clone, run: pip install '.[deepagents]'"
    ) from missing
from langchain_core.exceptions import ContextOverflowError as LangChainOverflowError
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, convert_to_openai_messages
from langchain_core.messages.ai import AIMessage
from langchain_core.output_parsers.openai_tools import make_invalid_tool_call, parse_tool_call
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import InstanceOf

from gepa_terminus._pricing import listing_of
from gepa_terminus.harnesses.harbor.host._sandbox import ContextOverflowError, Sandbox

_FILE_ERRORS = {
    errno.ENOENT: "file_not_found",
    errno.EACCES: "permission_denied",
    errno.EISDIR: "is_directory",
}
_REASONING = ("thinking_blocks", "reasoning_content")
"""Providers want these back with the tool calls that they led to."""


class SandboxBackend(BaseSandbox):
    """For `create_deep_agent(backend=...)`. Its file tools need python3 in the container."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox

    @property
    def id(self) -> str:
        return self._sandbox.name

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        try:
            ran = self._sandbox.execute(command, timeout=timeout)
        except ValueError as error:  # The model's mistake, which it should hear of.
            return ExecuteResponse(output=str(error), exit_code=2)
        return ExecuteResponse(output=ran.output, exit_code=ran.exit_code, truncated=ran.truncated)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [self._upload(path, content) for path, content in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [self._download(path) for path in paths]

    def _upload(self, path: str, content: bytes) -> FileUploadResponse:
        try:
            self._sandbox.upload_files({path: content})
        except OSError as error:
            return FileUploadResponse(path=path, error=_FILE_ERRORS.get(error.errno or 0, "invalid_path"))
        return FileUploadResponse(path=path)

    def _download(self, path: str) -> FileDownloadResponse:
        try:
            return FileDownloadResponse(path=path, content=self._sandbox.download_files([path])[0])
        except OSError as error:
            return FileDownloadResponse(path=path, error=_FILE_ERRORS.get(error.errno or 0, "invalid_path"))


class _Overflow(ContextOverflowError, LangChainOverflowError):
    """deepagents summarizes and tries again on LangChain's error."""


class SandboxChatModel(BaseChatModel):
    """The task's model, called through `sandbox.model`: `SandboxChatModel(sandbox, temperature=0)`."""

    sandbox: InstanceOf[Sandbox]
    options: dict[str, Any]

    def __init__(self, sandbox: Sandbox, **options: Any) -> None:
        window = listing_of(sandbox.model.name).get("max_input_tokens")
        fields = {"sandbox": sandbox, "options": options, "profile": window and {"max_input_tokens": window}}
        super().__init__(**fields)

    @property
    def _llm_type(self) -> str:
        return "gepa-terminus"

    def bind_tools(self, tools: Sequence[Any], *, tool_choice: Any = None, **options: Any) -> Any:
        if tool_choice in ("any", True):
            tool_choice = "required"
        elif isinstance(tool_choice, str) and tool_choice not in ("auto", "none", "required"):
            tool_choice = {"type": "function", "function": {"name": tool_choice}}
        return self.bind(tools=list(map(convert_to_openai_tool, tools)), tool_choice=tool_choice, **options)

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **options: Any,
    ) -> ChatResult:
        request = [
            converted
            | {key: message.additional_kwargs[key] for key in _REASONING & message.additional_kwargs.keys()}
            for message in messages
            for converted in convert_to_openai_messages([message])
        ]
        given = {name: value for name, value in ({"stop": stop} | options).items() if value}
        try:
            reply = self.sandbox.model.complete(request, **self.options | given)
        except ContextOverflowError as error:
            raise _Overflow(str(error)) from None
        return ChatResult(generations=[ChatGeneration(message=_as_message(reply))])


def _as_message(reply: dict[str, Any]) -> AIMessage:
    calls, invalid = [], []
    for call in reply.get("tool_calls") or []:
        try:
            calls.append(parse_tool_call(call))
        except ValueError as error:
            invalid.append(make_invalid_tool_call(call, str(error)))
    reasoning = {key: reply[key] for key in _REASONING if key in reply}
    return AIMessage(
        reply["content"], tool_calls=calls, invalid_tool_calls=invalid, additional_kwargs=reasoning
    )
