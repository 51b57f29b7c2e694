"""Faults of the machine, which a harness reports as the agent's: an engine that restarts, a full disk."""

import math
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from gepa_terminus.causes import Cause
from gepa_terminus.errors import HarnessError
from gepa_terminus.harnesses import Run, ledger
from gepa_terminus.harnesses.engine import RESTART_SECONDS, engine_start, found_no_network, require_engine
from gepa_terminus.trial import Trial

RESTARTED = "the Docker engine stopped during the trial"
DISK_FULL = "the disk filled up during the trial"

_LEAST_FREE_BYTES = 10 * 2**20
_NETWORK_PAUSE_SECONDS = 10
_READING_DELAY_SECONDS = 5
"""How long after its end a trial may be handed over."""


class MachineWatch:
    """Surrounds one run. Entering waits for the engine, and leaving removes what a fault has stranded."""

    def __init__(self, run: Run, *, on_engine: bool = True) -> None:
        self._run, self._on_engine = run, on_engine
        self._entries: list[ledger.Entry] = []
        self._start = ""
        self._back_at = -math.inf
        self._troubled = self._paused = False

    def __enter__(self) -> Self:
        self._require_room()
        if self._on_engine:
            self._start = engine_start() or self._wait_for_engine()
        return self

    def __exit__(self, *_: object) -> None:
        if self._troubled:  # A supervisor that was killed, or that found no engine, has removed nothing.
            ledger.remove_stranded(self._entries, patience=0)

    def note(self, label: str, prefix: str, scratch: Path) -> None:
        """Call before putting anything on the engine."""
        self._entries.append(ledger.Entry(label=label, prefix=prefix, scratch=scratch, run=self._run.folder))
        ledger.note(self._entries[-1])

    def vet(self, trial: Trial) -> Iterator[Trial]:
        """Yield the trial once a retry could work, ungraded if the machine may have failed it."""
        began = time.monotonic() - (trial.seconds or math.inf) - _READING_DELAY_SECONDS
        self._troubled |= trial.outcome == "ungraded"
        try:
            self._note_restart()
        except HarnessError:
            yield _excused(trial, RESTARTED)
            raise
        if self._full_folder():
            yield _excused(trial, DISK_FULL)
            self._require_room()
            return
        if found_no_network(trial) and not self._paused:
            self._paused = True
            self._run.cancelled.wait(_NETWORK_PAUSE_SECONDS)
        yield _excused(trial, RESTARTED) if began < self._back_at else trial

    def _note_restart(self) -> None:
        if self._on_engine and engine_start() != self._start:
            self._troubled = True
            self._start = self._wait_for_engine()
            self._back_at = time.monotonic()

    def _wait_for_engine(self) -> str:
        require_engine(RESTART_SECONDS, self._run.cancelled)
        return engine_start()

    def _full_folder(self) -> Path | None:
        nearest = next(folder for folder in self._run.folder.parents if folder.exists())
        folders = (nearest, Path(tempfile.gettempdir()))
        return next((f for f in folders if shutil.disk_usage(f).free < _LEAST_FREE_BYTES), None)

    def _require_room(self) -> None:
        if folder := self._full_folder():
            raise HarnessError(
                f"The disk that holds {folder} is full. Make room, then run again. "
                "A study keeps its scores without the run folders."
            )


def _excused(trial: Trial, why: str) -> Trial:
    """No fault makes tests pass, and a bad key still has to end the run."""
    if trial.outcome == "solved" or trial.rule.cure:
        return trial
    return trial.replace(cause=Cause.UNFINISHED, evidence=why, reward=None, checks=())
