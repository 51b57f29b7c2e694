"""Keeps a run from starting on a machine that is not fit for it, and tidies up after one that failed it."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Self

from gepa_terminus.causes import RULES, Cause
from gepa_terminus.errors import HarnessError
from gepa_terminus.harnesses import Run
from gepa_terminus.harnesses.machine import ledger, mishaps
from gepa_terminus.harnesses.machine.engine import (
    RESTART_SECONDS,
    engine_start,
    found_no_network,
    require_engine,
)
from gepa_terminus.trial import Trial

_NETWORK_PAUSE_SECONDS = 10
_EXIT_SECONDS = 1
"""A dying process may hang up before it lets go of its lock."""


class MachineWatch:
    """Surrounds one run. Entering waits for the engine, and leaving removes what a fault has stranded."""

    def __init__(self, run: Run, *, on_engine: bool = True) -> None:
        self._run, self._on_engine = run, on_engine
        self._entries: list[ledger.Entry] = []
        self._troubled = self._paused = False

    def __enter__(self) -> Self:
        if folder := mishaps.full_folder(self._run.folder):
            raise HarnessError(f"The disk that holds {folder} is full. {RULES[Cause.DISK_FULL].cure}")
        self._start = self._engine_once_up()
        return self

    def __exit__(self, *_: object) -> None:
        # A supervisor that was killed, or that found no engine, has removed nothing.
        with suppress(HarnessError):  # The next run says that the engine is gone.
            unswept = any(entry.scratch.exists() for entry in self._entries)
            if self._troubled or unswept or self._engine_once_up() != self._start:
                ledger.remove_stranded(self._entries, _EXIT_SECONDS)

    def note(self, label: str, prefix: str, scratch: Path) -> None:
        """Call before putting anything on the engine."""
        self._entries.append(ledger.Entry(label=label, prefix=prefix, scratch=scratch, run=self._run.folder))
        ledger.note(self._entries[-1])

    def vet(self, trial: Trial) -> Iterator[Trial]:
        """Yield the trial once a retry could work."""
        # A remote sandbox has no witness, and a full disk may have had no room for a witness's note.
        if trial.path and mishaps.is_blamed(trial) and mishaps.full_folder(self._run.folder):
            mishaps.note(trial.path, mishaps.DISK_FULL)
            trial = mishaps.excuse(trial, mishaps.DISK_FULL)
        try:
            if trial.outcome == "ungraded":
                self._troubled = True
                self._wait_out(trial)
        finally:
            yield trial

    def _wait_out(self, fault: Trial) -> None:
        self._engine_once_up()
        if found_no_network(fault) and not self._paused:
            self._paused = True
            self._run.cancelled.wait(_NETWORK_PAUSE_SECONDS)

    def _engine_once_up(self) -> str:
        if not self._on_engine:
            return ""
        if start := engine_start():
            return start
        require_engine(RESTART_SECONDS, self._run.cancelled)
        return engine_start()
