"""Keeps one episode of an agent within its time limit, and keeps its record."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import Any, NoReturn

from terminal_bench.handlers.trial_handler import Task
from terminal_bench.registry.client import RegistryClient
from terminal_bench.terminal.tmux_session import TmuxSession

from gepa_terminus.causes import Cause
from gepa_terminus.harnesses import meter
from gepa_terminus.harnesses.clock import AgentClock
from gepa_terminus.harnesses.files import read_json
from gepa_terminus.harnesses.record import AgentRecord
from gepa_terminus.redaction import redact
from gepa_terminus.usage import Usage


class Stopped(Exception):
    """The episode is over. The record says why."""


class Supervision:
    def __init__(self, model_name: str, clock: AgentClock, trial_folder: Path | None) -> None:
        self.clock = clock
        self.record = AgentRecord(model_name=model_name)
        self._trial_folder = trial_folder
        self._lock = Lock()  # An agent of the user's may call from several threads.
        self._calls_under_way = self._refusals = 0

    @property
    def is_over(self) -> bool:
        """A model call under way is paid for and may finish. If it fails, its time is given back."""
        return bool(self.record.stopped_by) or (self.clock.remaining <= 0 and not self._calls_under_way)

    @contextmanager
    def model_call(self) -> Iterator[None]:
        with self._lock:
            self._calls_under_way += 1
        try:
            yield
        finally:
            with self._lock:
                self._calls_under_way -= 1

    def note_usage(self, usage: Usage) -> None:
        with self._lock:
            self.record.usage += usage
        meter.charge(usage)

    def check(self) -> None:
        """Raise once the episode is over, and each time after: Terminus retries whatever is raised."""
        if self.record.stopped_by:
            raise Stopped(self.record.error)
        if self.clock.remaining <= 0:
            self.stop(Cause.TIMEOUT, f"its limit was {self.clock.limit:g} s")

    def admit(self) -> None:
        """`check` before an action. An agent that keeps trying is refused ever more slowly."""
        if self.record.stopped_by:
            self._refusals += 1
            time.sleep(min(2**self._refusals / 1000, 86400))
        self.check()

    def stop(self, cause: Cause, error: str) -> NoReturn:
        self.note_ending(cause, error)
        raise Stopped(self.record.error)

    def note_ending(self, cause: Cause, error: str) -> None:
        if not self.record.stopped_by:
            self.record.stopped_by, self.record.error = cause, redact(error)

    def save(self) -> None:
        self.record.rate_limits = self.clock.rate_limits
        if self._trial_folder:
            with self._lock:
                self.record.save(self._trial_folder)


def time_limit_of(trial_folder: Path) -> float | None:
    """`tb` does not tell an agent its limit, but the run's lock file leads to it. None outside a run."""
    lock = read_json(trial_folder.parent.parent, "tb.lock")
    if not lock:
        return None
    dataset, config = lock["dataset"], lock["run_config"]
    tasks = dataset["local_path"] or RegistryClient.CACHE_DIR / dataset["name"] / dataset["version"]
    limit = Task.from_yaml(Path(tasks, trial_folder.parent.name, "task.yaml")).max_agent_timeout_sec
    return config["global_agent_timeout_sec"] or limit * config["global_timeout_multiplier"]


class TimedSession:
    """A terminal that takes no keys after the time limit, and waits no longer than it."""

    def __init__(self, session: TmuxSession, supervision: Supervision) -> None:
        self._session = session
        self._supervision = supervision

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session, name)

    __class__ = property(lambda self: type(self._session))
    """So that it passes `isinstance(session, TmuxSession)`."""

    send_command = TmuxSession.send_command

    def send_keys(
        self,
        keys: str | list[str],
        block: bool = False,
        min_timeout_sec: float = 0,
        max_timeout_sec: float = 180,
    ) -> None:
        self._supervision.admit()
        self._supervision.record.last_keys = redact("".join(keys))[:200]
        self._supervision.save()
        remaining = min(max(self._supervision.clock.remaining, 0.001), 86400)
        longest = min(max_timeout_sec, remaining) or remaining  # 0 s means "forever" to timeout(1).
        try:
            self._session.send_keys(keys, block, min(min_timeout_sec, remaining), longest)
        finally:
            self._supervision.check()
