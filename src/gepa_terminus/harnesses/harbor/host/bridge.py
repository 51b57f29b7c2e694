"""The Harbor agent that answers the calls of a host agent's process. Studies hold this path."""

import asyncio
import socket
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import litellm
from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.options import AgentOptions
from harbor.environments.base import BaseEnvironment
from harbor.llms.utils import add_anthropic_caching
from harbor.models.agent.context import AgentContext

from gepa_terminus._pricing import priced_call
from gepa_terminus._util.provider_errors import describe
from gepa_terminus._util.redaction import redact_known
from gepa_terminus.causes import Cause
from gepa_terminus.harnesses import _meter as meter
from gepa_terminus.harnesses._agent_run import EMPTY_REPLY
from gepa_terminus.harnesses.harbor._agent import Stopped, SupervisedAgent, call_model
from gepa_terminus.harnesses.harbor._trajectory import Json, text_of
from gepa_terminus.harnesses.harbor.host._agent import Worker
from gepa_terminus.harnesses.harbor.host._container import Container
from gepa_terminus.harnesses.harbor.host._sandbox import ContextOverflowError, Execution, SandboxError
from gepa_terminus.harnesses.harbor.host._trajectory import TrajectoryWriter
from gepa_terminus.task import Candidate
from gepa_terminus.usage import Usage

_POLL_SECONDS = 0.1


class HostOptions(AgentOptions):
    patience: float | None = None


class HostBridge(SupervisedAgent):
    capabilities = AgentCapabilities(atif=True, skills=True)
    options_model = HostOptions
    options: HostOptions

    @staticmethod
    def name() -> str:
        return "host-agent"

    def version(self) -> str:
        return "1"

    def attach_workers(self, workers: list[Worker], candidate: Candidate, folder: Path) -> None:
        """Take one process for each of the task's steps."""
        self._idle, self._candidate = workers, dict(candidate)
        self._folder = folder
        self.patience = self.options.patience

    async def setup(self, environment: BaseEnvironment) -> None:
        """Wait for the function's imports, which are no part of its time."""
        for worker in self._idle:
            await _has_news(worker)

    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        worker = self._idle.pop()
        surroundings = environment.session_id, self.model_name, self.skills_dir, self._folder
        self._task = (instruction, self._candidate, *surroundings)
        self._container = Container(environment)
        self._writer = TrajectoryWriter(self.logs_dir / "trajectory.json", self.model_name or "")
        self._last_reply_empty = self._ended = False
        try:
            await self.run_supervised(lambda: self._serve(worker), context)
        finally:
            self._writer.save()

    async def _serve(self, worker: Worker) -> None:
        calls = set()
        try:
            while await _has_news(worker) and (descriptors := socket.recv_fds(worker.control, 1, 1)[1]):
                calls.add(call := asyncio.create_task(self._answer(Connection(descriptors[0]), worker)))
                call.add_done_callback(calls.discard)
        finally:
            worker.kill()
            for call in list(calls):
                call.cancel()
        if not self._ended:
            self.agent_run.stop(Cause.AGENT_CRASH, f"its process died with status {worker.process.exitcode}")

    async def _answer(self, connection: Connection, worker: Worker) -> None:
        try:
            method, args = await asyncio.to_thread(connection.recv)
            if method != "end":
                self.agent_run.check()
            answer = await getattr(self, f"_on_{method}")(*args)
        except Stopped:
            worker.kill()  # First, so that the function gets no error that it might handle.
            return
        except EOFError:  # The call could not be sent, and the function has been told so.
            return
        except (OSError, ContextOverflowError, SandboxError) as error:
            answer = error
        except Exception as error:
            answer = SandboxError(describe(error))
        if isinstance(answer, SandboxError):  # A function that shrugged it off would be scored for it.
            self.agent_run.note_ending(Cause.AGENT_CRASH, describe(answer))
        if self._ended:
            worker.kill()  # It may have left threads running.
        with suppress(OSError):
            await asyncio.to_thread(connection.send, answer)

    async def _on_ready(self) -> tuple[Any, ...]:
        return self._task

    async def _on_end(self, ending: tuple[Cause, str] | None) -> None:
        self._ended = True
        if ending:
            self.agent_run.note_ending(*ending)
        elif self._last_reply_empty:
            self.agent_run.note_ending(Cause.EMPTY_REPLIES, EMPTY_REPLY)
        self.agent_run.record.declared_done = not self.agent_run.ending

    async def _on_execute(self, command: str, timeout: float | None) -> Execution:
        self.agent_run.note_action(command)
        try:
            result = await self._container.execute(command, timeout)
        except BaseException:
            self._writer.note_command("execute", {"command": command}, "[The command did not finish.]")
            raise
        status = f"\n[exit status {result.exit_code}]" if result.exit_code else ""
        self._writer.note_command("execute", {"command": command}, result.output + status)
        return result

    async def _on_upload(self, path: str, content: bytes) -> None:
        self.agent_run.note_action(f"(upload {path})")
        await self._container.upload(path, content)
        self._writer.note_command("upload", {"path": path}, f"{len(content)} bytes written")

    async def _on_download(self, path: str) -> bytes:
        content = await self._container.download(path)
        self._writer.note_command("download", {"path": path}, f"{len(content)} bytes read")
        return content

    async def _on_complete(self, messages: list[Json], options: dict[str, Any]) -> Json:
        agent_run = self.agent_run
        agent_run.record.metered = True
        self._note_request(messages)
        model = options.get("model", agent_run.record.model_name)
        defaults = agent_run.clock.call_options | {"model": model, "drop_params": True}
        marked = "cache_control" in str(messages)
        request = (
            defaults | options | {"messages": messages if marked else add_anthropic_caching(messages, model)}
        )

        async def attempt() -> Json:
            reply = await litellm.acompletion(**request | {"stream": False})
            agent_run.note_reply(reply)
            choice = reply.choices[0]
            if choice.finish_reason != "length" or choice.message.content:
                agent_run.stop_at_refusal(choice)
                agent_run.require_content(choice.message.content or choice.message.tool_calls)
            elif not choice.message.tool_calls:
                agent_run.stop(Cause.OUTPUT_OVERFLOW, "finish_reason was length, and the reply was empty")
            return {"content": ""} | choice.message.model_dump(exclude_none=True, warnings=False)

        try:
            message = await call_model(agent_run, attempt, messages)
        except Exception as overflow:
            raise ContextOverflowError(describe(overflow)) from None
        self._note_reply(message)
        return message

    async def _on_record(self, messages: list[Json], reply: Json, usage: Usage | None) -> None:
        if usage and not usage.cost:
            usage = priced_call(usage, self.agent_run.record.model_name)
        had_room = not meter.current or meter.current.has_room
        self.agent_run.record.metered = True
        self.agent_run.note_usage(usage or Usage(cost=None))
        self._note_request(messages)
        self._note_reply(reply)
        if not had_room:
            self.agent_run.stop(Cause.OVER_BUDGET, "its own client's last call did not fit")

    def _note_request(self, messages: list[Json]) -> None:
        record = self.agent_run.record
        record.opening = record.opening or redact_known(
            "\n".join(text_of(m.get("content")) for m in messages)
        )
        self._writer.note_request(messages)

    def _note_reply(self, reply: Json) -> None:
        self._last_reply_empty = not (reply.get("content") or reply.get("tool_calls"))
        self._writer.note_reply(reply)
        self.agent_run.record.turns += 1
        self.agent_run.save()


async def _has_news(worker: Worker) -> bool:
    """Wait until the worker calls, or has ended. A process that it forked may be holding its socket open."""
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(worker.control, readable.set)
    try:
        while not readable.is_set() and worker.process.is_alive():
            with suppress(TimeoutError):
                await asyncio.wait_for(readable.wait(), _POLL_SECONDS)
    finally:
        loop.remove_reader(worker.control)
    return readable.is_set()
