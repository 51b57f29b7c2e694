"""A run at one moment."""

from dataclasses import dataclass, field

from gepa_terminus.harnesses import Activity
from gepa_terminus.progress.text import Spent
from gepa_terminus.trial import Trial


@dataclass(frozen=True)
class Running:
    task_id: str
    candidate: str
    seconds: float
    activity: Activity | None = None
    """None where the harness does not say."""


@dataclass(frozen=True)
class Ended:
    trial: Trial
    candidate: str


@dataclass(frozen=True)
class Snapshot:
    title: str
    standing: tuple[str, str] = ("", "")
    """A label, and how the candidates are doing."""
    trials: int = 0
    """Those that have ended."""
    trials_left: int | None = None
    """Running ones included. None while nothing says."""
    ungraded: int = 0
    spent: Spent = field(default_factory=Spent)
    """On the trials that have ended."""
    dollars: float | None = 0
    """What counts against `max_cost`, reflection included. None where too little is known."""
    max_cost: float | None = None
    seconds: float = 0
    seconds_left: float | None = None
    running: list[Running] = field(default_factory=list)
    idle: str = ""
    """What is going on if no trial is running."""
    news: list[Ended | str] = field(default_factory=list)
    """What has happened since the last snapshot."""
