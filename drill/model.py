"""The scripted model, which knows each trial by its container's name and brings the faults about."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from drill import world
from drill.script import CALL_SECONDS
from gepa_terminus.demo._endpoint import Reply, Request, completion, error
from tests.support.kits import sandbox_of, task_of, text_of, turn_of
from tests.support.scripted import act


@dataclass
class Visit:
    """One trial, as the model saw it."""

    task_id: str
    manner: str
    fault: str = ""
    later_calls: int = 0
    """Requests after the agent's first commands, which is when a fault strikes."""


def _hang(request: Request) -> None:
    time.sleep(CALL_SECONDS + 1)


def _echo_key(request: Request) -> Reply:
    return error(500, f"No backend took the key {request.api_key}.")


def _slow_down(request: Request) -> Reply:
    return error(429, "Rate limit reached.", "rate_limit_exceeded")


ALWAYS = 10**6
PROVIDER_FAULTS: dict[str, tuple[int, Callable[[Request], Reply | None]]] = {
    "burst of 429s": (3, _slow_down),
    "lasting 429s": (ALWAYS, _slow_down),
    "one 500": (1, _echo_key),
    "lasting 500s": (ALWAYS, _echo_key),
    "hung call": (1, _hang),
    "one empty reply": (1, lambda _: completion("", usage={})),
    "lasting empty replies": (ALWAYS, lambda _: completion(None)),
    "reply that is no JSON": (1, lambda _: Reply(body=b"<html>Gateway</html>")),
    "reply with no choices": (1, lambda _: Reply(body={"choices": []})),
}
"""How many calls each fault spoils, and how."""
NO_CREDIT = "no credit"
FLOOD = "100 MB of output"
_FLOOD_KEYS = "head -c 100000000 /dev/zero | tr '\\0' x\n"


class Model:
    def __init__(
        self,
        arrived: Callable[[Visit], None],
        next_fault: Callable[[], str],
        strike: Callable[[str, str], None],
    ) -> None:
        """`strike` brings about a fault that is not the provider's, while the trial waits for a reply."""
        self.visits: dict[str, Visit] = {}
        self.has_credit = True
        self._arrived, self._next_fault, self._strike = arrived, next_fault, strike
        self._lock = threading.Lock()

    def __call__(self, request: Request) -> str | Reply:
        text, first = text_of(request), not turn_of(request)
        with self._lock:
            if (visit := self.visits.get(sandbox_of(request))) is None:
                visit = self.visits[sandbox_of(request)] = Visit(task_of(request), world.manner_in(text))
                self._arrived(visit)
            visit.later_calls += not first
            if (calls := visit.later_calls) == 1:
                visit.fault = self._next_fault()
        if not first and (spoilt := self._spoil(request, visit.fault, calls)):
            return spoilt
        if not self.has_credit:
            return error(429, "You exceeded your current quota.", "insufficient_quota")
        if not first:
            return act(request, done=True)
        keys = "touch flag\n" if world.is_solved(visit.manner, visit.task_id) else "true\n"
        # Terminus 2 asks whether the agent is sure, so each kind takes two turns.
        return act(request, keys, done="state_analysis" not in text)

    def _spoil(self, request: Request, fault: str, calls: int) -> str | Reply | None:
        if fault in PROVIDER_FAULTS:
            spoilt_calls, spoil = PROVIDER_FAULTS[fault]
            return spoil(request) if calls <= spoilt_calls else None
        if calls > 1 or not fault:
            return None
        if fault == FLOOD:
            return act(request, _FLOOD_KEYS, seconds=20)
        if fault == NO_CREDIT:
            self.has_credit = False
        else:
            self._strike(fault, sandbox_of(request))
        return None
