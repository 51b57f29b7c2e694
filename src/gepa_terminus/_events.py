"""What a run announces as it goes. The display, the checkpoint and gepa's callbacks subscribe."""

from collections.abc import Callable
from dataclasses import dataclass

from gepa_terminus.harnesses import Activity
from gepa_terminus.trial import Totals, Trial

# The pool emits these three from any thread, under its lock, so a subscriber may only take note of them.


@dataclass(frozen=True)
class TrialStarted:
    job_id: int
    task_id: str
    label: str
    activity: Callable[[], Activity | None]
    """Says what the trial is doing now. It may read files."""


@dataclass(frozen=True)
class TrialEnded:
    job_id: int
    label: str
    side: str
    trial: Trial | None
    """None if it was cancelled before it cost anything."""


@dataclass(frozen=True)
class Spending:
    totals: Totals
    dollars: float | None
    """What counts against `max_cost`, reflection included. None where too little is known."""
    max_cost: float | None
    affordable: float
    """How many more trials the budget buys, running ones included."""
    open_jobs: int


# A search emits the rest from its own thread. It knows a candidate by its number, and the seed is 0.


@dataclass(frozen=True)
class SeedValidated: ...


@dataclass(frozen=True)
class Reflected:
    """The reflection model has replied, and is paid."""


@dataclass(frozen=True)
class Proposed:
    number: int
    parent: int


@dataclass(frozen=True)
class Decided:
    number: int
    accepted: bool
    reason: str


@dataclass(frozen=True)
class StandingsChanged:
    leader: int
    scores: tuple[float, float] | None
    """The leader's and the seed's, on the validation tasks that both have run."""
    n_shared: int
    n_val: int
    n_proposals: int
    n_accepted: int


@dataclass(frozen=True)
class SearchEnded:
    winner: int
    stop_reason: str
    cut_short: bool
    test_attempts: int


@dataclass(frozen=True)
class HeldOutTestEnded:
    final: bool
    """False if a later call can make up for an outage."""


type PoolEvent = TrialStarted | TrialEnded | Spending
type SearchEvent = SeedValidated | Reflected | Proposed | Decided | StandingsChanged | SearchEnded
type Event = PoolEvent | SearchEvent | HeldOutTestEnded


class Events:
    """Hands each event to each subscriber, in the order in which they subscribed."""

    def __init__(self, *subscribers: Callable[[Event], None]) -> None:
        self._subscribers = list(subscribers)

    def subscribe(self, subscriber: Callable[[Event], None]) -> None:
        self._subscribers.append(subscriber)

    def emit(self, event: Event) -> None:
        for subscriber in self._subscribers:
            subscriber(event)
