import threading
from types import SimpleNamespace

import pytest
import tenacity

from gepa_terminus.harnesses import _clock as clock
from gepa_terminus.harnesses._clock import ALLOWANCE_SECONDS, AgentClock


class Time:
    now = 0.0

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def time(monkeypatch):
    made_up = Time()
    for module in (clock, tenacity):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: made_up.now))
    return made_up


def failure(status, text="", **headers):
    error = RuntimeError(text)
    error.status_code, error.litellm_response_headers = status, headers
    return error


def call(agent_clock, time, *errors):
    """One model call, each attempt at which takes 5 s."""
    left = list(errors)

    def attempt():
        time.sleep(5)
        if left:
            raise left.pop(0)

    tenacity.Retrying(**agent_clock.retries(), sleep=time.sleep)(attempt)


def test_only_the_successful_attempt_counts_against_the_limit(time):
    agent_clock = AgentClock(100)
    call(agent_clock, time, failure(429, "RateLimitError", **{"retry-after": "20"}), failure(500))
    assert time.now > 35
    assert (agent_clock.remaining, agent_clock.rate_limits) == (pytest.approx(95), 1)


@pytest.mark.parametrize(
    "error", [failure(429, "insufficient_quota"), failure(400), failure(401, "invalid api key")]
)
def test_a_fault_that_will_not_pass_is_not_retried(time, error):
    with pytest.raises(RuntimeError):
        call(AgentClock(100), time, error)
    assert time.now == 5


def test_a_paid_conversation_is_waited_for_longer_than_a_first_call(time):
    outage = [failure(503, **{"retry-after": "0"})] * 100
    with pytest.raises(RuntimeError):
        call(AgentClock(300), time, *outage)
    assert 60 <= time.now < 100
    time.now, agent_clock = 0, AgentClock(300)
    call(agent_clock, time)
    with pytest.raises(RuntimeError):
        call(agent_clock, time, *outage)
    assert 300 <= time.now < 345


def test_the_time_given_back_stays_within_the_harnesss_allowance(time):
    agent_clock = AgentClock(1000)
    with pytest.raises(RuntimeError):
        while agent_clock.remaining > 0:
            call(agent_clock, time, failure(500, **{"retry-after": "50"}))
    assert time.now < 1000 + ALLOWANCE_SECONDS


@pytest.mark.parametrize(
    ("error", "patience", "least", "most"),
    [
        (failure(500), None, 12, 18),
        (failure(429, "RateLimitError"), None, 60, 100),
        (failure(500), 40, 40, 80),
    ],
    ids=["outage", "rate limit", "chosen patience"],
)
def test_a_model_that_has_never_answered_is_soon_given_up(time, monkeypatch, error, patience, least, most):
    monkeypatch.setattr(clock, "untried_model", threading.Event())
    clock.untried_model.set()
    with pytest.raises(RuntimeError):
        call(AgentClock(300, patience), time, *[error] * 100)
    assert least <= time.now < most
    call(AgentClock(300), time)
    assert not clock.untried_model.is_set()
