"""One supervised run of an agent, on any harness: its clock, its model calls and its record."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Lock
from typing import Any, NoReturn, Self

from pydantic import BaseModel, ValidationError

from gepa_terminus._pricing import billed_usage
from gepa_terminus._util.files import read_json, write_atomically
from gepa_terminus._util.provider_errors import describe
from gepa_terminus._util.redaction import redact
from gepa_terminus.causes import RULES, Cause, cause_of_provider_error
from gepa_terminus.harnesses import _meter as meter
from gepa_terminus.harnesses._clock import AgentClock
from gepa_terminus.usage import Usage

FILE_NAME = "agent-record.json"

EMPTY_REPLY = "the model sent an empty reply"
MOST_CUT_OFFS = 10
"""Terminus 2 asks again after each reply that is cut off, and each is paid for at the output limit."""
_MOST_EMPTY_REPLIES = 3

INSTRUCTION = "There is nothing to do. Say that the task is complete."
SCREEN = "root@sandbox:/app#"
_OVERFLOWS = {
    "ContextLengthExceededError": Cause.CONTEXT_OVERFLOW,
    "OutputLengthExceededError": Cause.OUTPUT_OVERFLOW,
}


class AgentRecord(BaseModel):
    """What we know of an agent's run and no harness keeps. It is saved where the container cannot reach."""

    version: int = 1
    model_name: str = ""
    opening: str = ""
    """The first message, as it was sent to the model."""
    usage: Usage = Usage()
    turns: int = 0
    last_keys: str = ""
    rate_limits: int = 0
    declared_done: bool = False
    format_in_prompt: bool | None = None
    """Whether the server refuses structured output. None until a request with a format has shown it."""
    stopped_by: Cause | None = None
    error: str = ""

    def save(self, trial_folder: Path) -> None:
        write_atomically(trial_folder / FILE_NAME, self.model_dump_json(indent=2).encode())

    @classmethod
    def load(cls, trial_folder: Path) -> Self | None:
        content = read_json(trial_folder, FILE_NAME)
        try:
            return cls.model_validate(content) if content else None
        except ValidationError:
            return None


class EmptyReplyError(Exception):
    """An empty reply. It is retried like an outage, but each is paid for, so a run of them is final."""

    def __init__(self, count: int) -> None:
        super().__init__(EMPTY_REPLY)
        self.status_code = 422 if count >= _MOST_EMPTY_REPLIES else None


def refusal_of(choice: Any) -> str:
    """Why the model would not answer; empty if it did."""
    refusal = (getattr(choice.message, "provider_specific_fields", None) or {}).get("refusal")
    return refusal or ("finish_reason was content_filter" if choice.finish_reason == "content_filter" else "")


class AgentRun[Record: AgentRecord]:
    """One run of an agent, kept within its time limit. The steps of a multi-step trial share the record.

    Args:
        stop_error: What is raised into the agent once its run is over.
    """

    def __init__(
        self, record: Record, folder: Path | None, clock: AgentClock, stop_error: type[BaseException]
    ) -> None:
        self.record, self.clock = record, clock
        self.ending: Cause | None = None
        self.usage = Usage()
        self._folder, self._stop_error = folder, stop_error
        self._lock = Lock()  # An agent of the user's may call from several threads.
        self._earlier_rate_limits = record.rate_limits
        self._calls_under_way = self._empty_replies = self._refused_actions = 0

    @property
    def is_over(self) -> bool:
        """A model call under way is paid for and may finish. If it fails, its time is given back."""
        return bool(self.ending) or (self.clock.remaining <= 0 and not self._calls_under_way)

    def check(self) -> None:
        """Raise once the run is over, and each time after."""
        if self.ending or self.clock.remaining <= 0:
            self.stop(Cause.TIMEOUT, f"its limit was {self.clock.limit:g} s")

    def admit(self) -> None:
        """`check`, for an agent that retries whatever is raised. It is refused ever more slowly."""
        if self.ending:
            self._refused_actions += 1
            time.sleep(min(2**self._refused_actions / 1000, 86400))
        self.check()

    def stop(self, cause: Cause, error: str) -> NoReturn:
        self.note_ending(cause, error)
        raise self._stop_error(self.record.error)

    def note_ending(self, cause: Cause, error: str) -> None:
        """The first ending of a run stands. Of a trial's steps, a fault outweighs an earlier ending."""
        if self.ending is None:
            self.ending = cause
            if not self.record.stopped_by or RULES[cause].outcome == "ungraded":
                self.record.stopped_by, self.record.error = cause, redact(error)

    def note_action(self, keys: str) -> None:
        self.record.last_keys = redact(keys)[:200]
        self.save()

    def note_usage(self, usage: Usage) -> None:
        with self._lock:
            self.usage += usage
            self.record.usage += usage
        meter.charge(usage)

    def note_reply(self, reply: Any, counts: dict[str, Any] | None = None) -> None:
        """Count one of litellm's replies."""
        self.note_usage(billed_usage(reply, self.record.model_name, counts))

    def save(self) -> None:
        self.record.rate_limits = self._earlier_rate_limits + self.clock.rate_limits
        if self._folder:
            with self._lock:
                self.record.save(self._folder)

    def require_content(self, content: Any) -> None:
        """Have an empty reply asked for again."""
        self._empty_replies = 0 if content else self._empty_replies + 1
        if not content:
            raise EmptyReplyError(self._empty_replies)

    def stop_at_refusal(self, choice: Any) -> None:
        if choice and (refusal := refusal_of(choice)):
            self.stop(Cause.REFUSAL, refusal)

    @contextmanager
    def model_call(self) -> Iterator[dict[str, Any]]:
        """Surround a model call and its retries, and give the arguments for tenacity.

        A call that keeps failing ends the run. Only an overflow is raised, since agents recover from it.
        """
        with self._lock:
            self._calls_under_way += 1
        try:
            yield self.clock.retries() | {"before_sleep": lambda _: self.save()}
        except Exception as error:
            if (cause := cause_of_provider_error(describe(error))) is Cause.CONTEXT_OVERFLOW:
                raise
            self.stop(cause, describe(error))
        finally:
            with self._lock:
                self._calls_under_way -= 1
            self.save()


class Probe(BaseModel):
    """How one request went."""

    cause: Cause | None = None
    """None if the model answered."""
    error: str = ""
    format_in_prompt: bool = False


def probe_with(send: Callable[[AgentRun], object], model_name: str, stop_error: type[BaseException]) -> Probe:
    """It retries once, which a server's unexplained refusal of the format takes to show."""
    run = AgentRun(AgentRecord(model_name=model_name), None, AgentClock(60, patience=0), stop_error)
    try:
        with suppress(stop_error):
            send(run)
    except Exception as error:
        run.note_ending(_OVERFLOWS.get(type(error).__name__, Cause.AGENT_CRASH), str(error))
    return Probe(cause=run.ending, error=run.record.error, format_in_prompt=bool(run.record.format_in_prompt))
