"""Keeps our own agents within their time limit, makes their model calls, and keeps their record."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from pathlib import Path
from typing import Any, NoReturn

from harbor.agents.base import BaseAgent
from harbor.agents.installed.base import ApiError
from harbor.models.agent.context import AgentContext
from tenacity import AsyncRetrying

from gepa_terminus.causes import RULES, Cause, cause_of_provider_error
from gepa_terminus.harnesses import meter
from gepa_terminus.harnesses.clock import AgentClock, describe
from gepa_terminus.harnesses.harbor.record import TrialRecord
from gepa_terminus.harnesses.replies import EmptyReplyError, billed_usage, refusal_of
from gepa_terminus.redaction import redact, redact_known
from gepa_terminus.usage import Usage

_POLL_SECONDS = 0.05


class Stopped(BaseException):
    """The episode is over. Not an `Exception`, since Terminus retries or swallows those."""


class AgentTimeoutError(Exception):
    """Harbor knows errors by name. Its own of this name would be reported with its longer limit."""


class NothingToTest(Exception):
    """The agent met a fault before it did anything, or the cost limit, so the tests are not run."""


class Episode:
    """One run of an agent. A multi-step trial has one for each step, and they share the record."""

    def __init__(self, record: TrialRecord, folder: Path, clock: AgentClock) -> None:
        self.record, self.clock = record, clock
        self.ending: Cause | None = None
        self.usage = Usage()
        self._folder = folder
        self._earlier_rate_limits = record.rate_limits
        self._calls_in_flight = 0
        self._empty_replies = 0

    def save(self) -> None:
        self.record.rate_limits = self._earlier_rate_limits + self.clock.rate_limits
        self.record.save(self._folder)

    def note_action(self, keys: str) -> None:
        self.record.last_keys = redact_known(keys)[:200]
        self.save()

    def note_usage(self, usage: Usage) -> None:
        self.usage += usage
        self.record.usage += usage
        self.record.metered = True
        meter.charge(usage)

    def note_reply(self, reply: Any, counts: dict[str, Any] | None = None) -> None:
        """Count one of litellm's replies."""
        self.note_usage(billed_usage(reply, self.model_name, counts))

    @property
    def model_name(self) -> str:
        return self.record.model_name

    def note_ending(self, cause: Cause, error: str) -> None:
        if self.ending is None:
            self.ending = cause
            if not self.record.stopped_by or RULES[cause].outcome == "ungraded":
                self.record.stopped_by, self.record.error = cause, redact(error)

    def stop(self, cause: Cause, error: str) -> NoReturn:
        self.note_ending(cause, error)
        raise Stopped

    def check(self) -> None:
        if self.ending or self.clock.remaining <= 0:
            self.stop(Cause.TIMEOUT, f"its limit was {self.clock.limit:g} s")

    def require_content(self, content: Any, choice: Any = None) -> None:
        """Stop at a refusal, and have an empty reply asked for again."""
        if choice and (refusal := refusal_of(choice)):
            self.stop(Cause.REFUSAL, refusal)
        self._empty_replies = 0 if content else self._empty_replies + 1
        if not content:
            raise EmptyReplyError(self._empty_replies)

    async def call_model[T](self, attempt: Callable[[], Awaitable[T]], request: object) -> T:
        """Retry a failing call off the clock. Only an overflow is raised, since agents recover from it."""

        async def within_limit() -> T:
            reserved = await asyncio.to_thread(self.clock.reserve, request)
            try:
                return await attempt()
            finally:
                meter.release(reserved)

        self.check()
        self._calls_in_flight += 1
        try:
            retrying = AsyncRetrying(**self.clock.retries(), before_sleep=lambda _: self.save())
            return await retrying(within_limit)
        except Exception as error:
            cause = cause_of_provider_error(describe(error))
            if cause is Cause.CONTEXT_OVERFLOW:
                raise
            self.stop(cause, describe(error))
        finally:
            self._calls_in_flight -= 1
            self.save()

    async def supervise(self, work: Coroutine[Any, Any, None]) -> None:
        """Run the agent until it ends or must end. A model call under way is paid for, and may finish."""
        task = asyncio.create_task(work)
        try:
            while not (await asyncio.wait([task], timeout=_POLL_SECONDS))[0]:
                if self.ending or not self._calls_in_flight:
                    self.check()
            task.result()
        except Stopped:
            pass
        except Exception as error:
            overflow = cause_of_provider_error(type(error).__name__) is Cause.CONTEXT_OVERFLOW
            self.note_ending(Cause.CONTEXT_OVERFLOW if overflow else Cause.AGENT_CRASH, describe(error))
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)


class SupervisedAgent(BaseAgent):
    """An agent whose clock stands still while the provider fails. Under `harbor run` it does not."""

    episode: Episode
    time_limit: float | None = None
    patience: float | None = None
    _record: TrialRecord | None = None

    def attach(self, record: TrialRecord, trial_folder: Path) -> None:
        self._record, self._trial_folder = record, trial_folder

    async def run_episode(self, work: Callable[[], Coroutine[Any, Any, None]], context: AgentContext) -> None:
        if self._record is None:
            self.attach(TrialRecord(model_name=self.model_name or ""), self.logs_dir.parent)
        record = self._record
        assert record
        if record.stopped_by and RULES[record.stopped_by].outcome == "ungraded":
            raise NothingToTest(record.error)
        episode = self.episode = Episode(
            record, self._trial_folder, AgentClock(self.time_limit, self.patience)
        )
        record.declared_done = False
        try:
            await episode.supervise(work())
        finally:
            episode.save()
            if record.metered:
                context.n_input_tokens = episode.usage.total_input_tokens
                context.n_cache_tokens = episode.usage.cache_read_tokens
                context.n_output_tokens = episode.usage.output_tokens
                context.cost_usd = episode.usage.cost
        # Harbor, and so `harbor view`, learns of an ending only through an exception.
        if episode.ending is Cause.TIMEOUT:
            raise AgentTimeoutError(record.error)
        if episode.ending and RULES[episode.ending].outcome == "ungraded":
            fault = RuntimeError if episode.ending is Cause.AGENT_CRASH else ApiError
            may_pass = record.last_keys and episode.ending is not Cause.OVER_BUDGET
            raise (fault if may_pass else NothingToTest)(record.error)
