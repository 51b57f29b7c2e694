"""One live total of dollars, shared by the processes of all the trials that a cost limit covers."""

import shutil
import tempfile
import time
import uuid
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel

from gepa_terminus._pricing import Price, price_of, repriced
from gepa_terminus.harnesses.docker import _leftovers as ledger
from gepa_terminus.usage import Usage

_FILE_NAME = "meter.json"
_POLL_SECONDS = 0.05
_FIRST_CALL_SECONDS = 10
"""How long other calls wait for the first to show what a call costs."""
_CHARS_PER_TOKEN = 3
_MOST_NEW_TOKENS = 200_000


class OverBudgetError(Exception):
    """The next model call would pass the cost limit."""


class _Totals(BaseModel):
    left: float = 0
    """What the running trials may spend between them."""
    first_call: float | None = None
    """The dearest that a trial's first call has been."""
    spent: dict[str, float] = {}
    reserved: dict[str, list[float]] = {}


@contextmanager
def _totals_in(file: Path) -> Iterator[_Totals]:
    with FileLock(file.with_suffix(".lock"), poll_interval=0.002):
        totals = _Totals.model_validate_json(before := file.read_bytes())
        yield totals
        if (after := totals.model_dump_json().encode()) != before:
            with suppress(OSError):  # A full disk is noticed elsewhere, and ends the run.
                (draft := file.with_suffix(".draft")).write_bytes(after)
                draft.replace(file)


class Meter(BaseModel):
    """One trial's access to the total. Reserve before each model call, then charge it and release."""

    file: Path
    trial: str
    model_name: str
    prices: dict[str, Price]
    kept: float = 0
    """The dollars that it must leave for later trials."""
    _dearest: float | None = None
    _chars: int = 0

    def reserve(self, request_chars: int) -> float:
        """Set aside a call's likely cost, waiting if other calls hold the rest. Raises if it cannot fit."""
        price, started = price_of(self.model_name, self.prices), time.monotonic()
        tokens = min(max(request_chars - self._chars, 0) // _CHARS_PER_TOKEN, _MOST_NEW_TOKENS)
        growth = price.of(Usage(input_tokens=tokens)) if price else 0
        while True:
            with _totals_in(self.file) as totals:
                before, others = self._dearest, [each for own in totals.reserved.values() for each in own]
                cost = max(totals.first_call or 0, growth) if before is None else before + growth
                left = totals.left - self.kept - sum(totals.spent.values())
                if cost > left:
                    raise OverBudgetError(f"a call of about ${cost:.2f} would not fit in ${max(left, 0):.2f}")
                too_soon = totals.first_call is None and time.monotonic() - started < _FIRST_CALL_SECONDS
                if not others or (cost + sum(others) <= left and not too_soon):
                    totals.reserved.setdefault(self.trial, []).append(cost)
                    self._chars = request_chars
                    return cost
            time.sleep(_POLL_SECONDS)

    @property
    def has_room(self) -> bool:
        """Whether one more call like the trial's dearest would fit."""
        with _totals_in(self.file) as totals:
            return (self._dearest or 0) + sum(totals.spent.values()) <= totals.left - self.kept

    def charge(self, usage: Usage) -> None:
        cost = repriced(usage, self.model_name, self.prices).cost or 0
        with _totals_in(self.file) as totals:
            totals.spent[self.trial] = totals.spent.get(self.trial, 0) + cost
            if self._dearest is None:
                totals.first_call = max(totals.first_call or 0, cost)
            self._dearest = max(self._dearest or 0, cost)

    def release(self, reserved: float) -> None:
        with _totals_in(self.file) as totals, suppress(KeyError, ValueError):
            totals.reserved[self.trial].remove(reserved)


class SharedTotal:
    """The total, as the user's process keeps it."""

    def __init__(self) -> None:
        folder = Path(tempfile.mkdtemp(prefix="gepa-terminus-meter-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        # So that `gepa-terminus clean` removes it after a kill. No container has this label.
        ledger.note(ledger.Entry(label="gepa-terminus.meter", prefix=folder.name, scratch=folder))
        self._file = folder / _FILE_NAME
        self._file.write_text("{}")

    def meter(self, model_name: str, prices: dict[str, Price], kept: float = 0) -> Meter:
        return Meter(file=self._file, trial=uuid.uuid4().hex, model_name=model_name, prices=prices, kept=kept)

    def update(self, left: float, ended: Meter | None = None) -> float:
        """Say what running trials may spend, and take out one that has ended. Gives what that had spent."""
        with _totals_in(self._file) as totals:
            totals.left, name = left, ended.trial if ended else ""
            totals.reserved.pop(name, None)
            return totals.spent.pop(name, 0)

    def running(self) -> list[float]:
        """What each running trial has spent, of those that have made a call."""
        return list(_Totals.model_validate_json(self._file.read_bytes()).spent.values())


current: Meter | None = None
"""In a trial's process, its meter, if the trial is under a cost limit."""


def charge(usage: Usage) -> None:
    if current:
        current.charge(usage)


def release(reserved: float) -> None:
    if current:
        current.release(reserved)
