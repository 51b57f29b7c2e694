"""The base of our own agents on Harbor, and their model calls."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from pathlib import Path
from typing import Any

from harbor.agents.base import BaseAgent
from harbor.agents.installed.base import ApiError
from harbor.models.agent.context import AgentContext
from tenacity import AsyncRetrying

from gepa_terminus._util.provider_errors import describe
from gepa_terminus.causes import RULES, Cause, cause_of_provider_error
from gepa_terminus.harnesses import _meter as meter
from gepa_terminus.harnesses._agent_run import AgentRun
from gepa_terminus.harnesses._clock import AgentClock
from gepa_terminus.harnesses.harbor._options import TrialRecord

_POLL_SECONDS = 0.05


class Stopped(BaseException):
    """The agent's run is over. Not an `Exception`, since Terminus retries or swallows those."""


class AgentTimeoutError(Exception):
    """Harbor knows errors by name. Its own of this name would be reported with its longer limit."""


class NothingToTest(Exception):
    """The agent met a fault before it did anything, or the cost limit, so the tests are not run."""


async def call_model[T](agent_run: AgentRun, attempt: Callable[[], Awaitable[T]], request: object) -> T:
    async def within_limit() -> T:
        reserved = await asyncio.to_thread(agent_run.clock.reserve, request)
        try:
            return await attempt()
        finally:
            meter.release(reserved)

    agent_run.check()
    with agent_run.model_call() as retries:
        return await AsyncRetrying(**retries)(within_limit)


async def _supervise(agent_run: AgentRun, work: Coroutine[Any, Any, None]) -> None:
    """Run the agent until it ends or must end."""
    task = asyncio.create_task(work)
    try:
        while not (await asyncio.wait([task], timeout=_POLL_SECONDS))[0]:
            if agent_run.is_over:
                agent_run.check()
        task.result()
    except Stopped:
        pass
    except Exception as error:
        overflow = cause_of_provider_error(type(error).__name__) is Cause.CONTEXT_OVERFLOW
        agent_run.note_ending(Cause.CONTEXT_OVERFLOW if overflow else Cause.AGENT_CRASH, describe(error))
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


class SupervisedAgent(BaseAgent):
    """An agent whose clock stands still while the provider fails. Under `harbor run` it does not."""

    agent_run: AgentRun[TrialRecord]
    time_limit: float | None = None
    seconds_used: float = 0
    """Of that limit, by start.sh."""
    patience: float | None = None
    _record: TrialRecord | None = None

    def attach(self, record: TrialRecord, trial_folder: Path) -> None:
        self._record, self._trial_folder = record, trial_folder

    async def run_supervised(
        self, work: Callable[[], Coroutine[Any, Any, None]], context: AgentContext
    ) -> None:
        if self._record is None:
            self.attach(TrialRecord(model_name=self.model_name or ""), self.logs_dir.parent)
        record = self._record
        assert record
        if record.stopped_by and RULES[record.stopped_by].outcome == "ungraded":
            raise NothingToTest(record.error)
        agent_run = self.agent_run = AgentRun(
            record, self._trial_folder, AgentClock(self.time_limit, self.patience, self.seconds_used), Stopped
        )
        record.declared_done = False
        try:
            await _supervise(agent_run, work())
        finally:
            agent_run.save()
            if record.metered:
                context.n_input_tokens = agent_run.usage.total_input_tokens
                context.n_cache_tokens = agent_run.usage.cache_read_tokens
                context.n_output_tokens = agent_run.usage.output_tokens
                context.cost_usd = agent_run.usage.cost
        # Harbor, and so `harbor view`, learns of an ending only through an exception.
        if agent_run.ending is Cause.TIMEOUT:
            raise AgentTimeoutError(record.error)
        if agent_run.ending and RULES[agent_run.ending].outcome == "ungraded":
            fault = RuntimeError if agent_run.ending is Cause.AGENT_CRASH else ApiError
            may_pass = record.last_keys and agent_run.ending is not Cause.OVER_BUDGET
            raise (fault if may_pass else NothingToTest)(record.error)
