"""A subscriber that turns a run's events into snapshots for the display."""

import math
import time
from collections import Counter, defaultdict, deque

from gepa_terminus import _events as events
from gepa_terminus._util.text import count
from gepa_terminus.progress._panel import Ended, Running, Snapshot
from gepa_terminus.trial import Totals


def name_of(number: int) -> str:
    return f"candidate {number}" if number else "seed"


class Progress:
    """Takes events on any thread, and reads them only in `snapshot`, on the display's.

    Args:
        planned: The trials that a search expects its budget to buy, until some have shown their cost.
    """

    def __init__(self, title: str, planned: int | None = None) -> None:
        self._title, self._planned = title, planned
        self._started = time.monotonic()
        self._inbox: deque[tuple[events.Event, float]] = deque()
        self._running: dict[int, tuple[events.TrialStarted, float]] = {}
        self._outcomes: dict[str, Counter[str]] = defaultdict(Counter)
        self._spending = events.Spending(Totals(), 0, None, math.inf, 0)
        self._standings: events.StandingsChanged | None = None
        self._searching = False

    def __call__(self, event: events.Event) -> None:
        self._inbox.append((event, time.monotonic()))

    def snapshot(self) -> Snapshot:
        news = [self._read(*self._inbox.popleft()) for _ in range(len(self._inbox))]
        now, spending, standings = time.monotonic(), self._spending, self._standings
        left, title = self._trials_left(), self._title
        if standings:
            title += f": {count(standings.n_proposals, 'proposal')}, {standings.n_accepted} accepted"
        return Snapshot(
            title=title,
            standing=("Best", _best(standings)) if standings else ("Solved", self._solved()),
            totals=spending.totals,
            trials_left=left,
            dollars=spending.dollars,
            max_cost=spending.max_cost,
            seconds=now - self._started,
            seconds_left=self._seconds_for(left),
            running=[
                Running(trial.task_id, trial.label, now - since, trial.activity())
                for trial, since in self._running.values()
            ],
            idle="waiting for the reflection model" if self._searching and spending.totals.trials else "",
            news=list(filter(None, news)),
        )

    def _read(self, event: events.Event, when: float) -> Ended | str | None:
        """Take in an event, and give what is to be said of it."""
        match event:
            case events.TrialStarted():
                self._running[event.job_id] = event, when
            case events.TrialEnded():
                del self._running[event.job_id]
                if event.trial:
                    self._outcomes[event.side][event.trial.outcome] += 1
                    return Ended(event.trial, event.label)
            case events.Spending():
                self._spending = event
            case events.StandingsChanged():
                self._searching |= not self._standings
                self._standings = event
            case events.Proposed(number, parent):
                return f"Candidate {number} is proposed, from {name_of(parent)}."
            case events.Decided(number, accepted, reason):
                return f"Candidate {number} is {'accepted' if accepted else 'dropped'}: {reason}."
            case events.SearchEnded(winner, stop_reason):
                self._title, self._searching = "Testing on held-out tasks", False
                return f"The search is over, because {stop_reason}. Its choice: {name_of(winner)}."
            case events.HeldOutTestEnded():
                self._title = "Finished"
        return None

    def _trials_left(self) -> int | None:
        spending = self._spending
        left = spending.affordable if self._searching else spending.open_jobs
        if self._searching and self._planned is not None and not spending.totals.graded:
            left = min(left, max(self._planned - spending.totals.trials, len(self._running)))
        return None if left == math.inf else int(left)

    def _seconds_for(self, trials: int | None) -> float | None:
        """At the pace so far, with each running trial taken as half done. None until there is a pace."""
        ended, halves = sum(each.total() for each in self._outcomes.values()), len(self._running) / 2
        if trials is None or ended < max(len(self._running), 1):
            return None
        return (time.monotonic() - self._started) * max(trials - halves, 0) / (ended + halves)

    def _solved(self) -> str:
        sides = (
            f"{name} {each['solved']} of {each['solved'] + each['failed']}".strip()
            for name, each in sorted(self._outcomes.items())
        )
        return ", ".join(sides) or "nothing has ended yet"


def _best(standings: events.StandingsChanged) -> str:
    if not standings.scores:
        return f"{name_of(standings.leader)}, not validated yet"
    score, seeds = standings.scores
    against = f" (seed {seeds:.2f})" if standings.leader else ""
    tasks = f"{standings.n_shared} of {standings.n_val} validation tasks"
    return f"{name_of(standings.leader)}, score {score:.2f}{against} on {tasks}"
