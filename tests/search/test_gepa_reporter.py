import sys

import pytest
from gepa.utils import ScoreThresholdStopper

from gepa_terminus.task import PROMPT
from tests.support.fake_harness import fake_adapter
from tests.support.studies import NAMES, SEED, Listener, babbler, coin, needs_habit, run


@pytest.mark.parametrize("slots", [1, 6])
def test_after_a_stopper_gepa_still_hears_of_the_winner(slots):
    heard = (listener := Listener()).heard
    result = run(
        fake_adapter(needs_habit, n_concurrent=slots),
        callbacks=[listener],
        stop_callbacks=lambda state: bool(heard["on_candidate_accepted"]),
    )
    assert "stop callback" in result.stop_reason
    assert result.comparison.difference > 0
    assert len(heard["on_candidate_accepted"] + heard["on_candidate_rejected"]) == result.n_proposals
    [end] = heard["on_optimization_end"]
    assert result.gepa_result.candidates[end["best_candidate_idx"]] == result.best_candidate
    assert result.gepa_result.best_candidate == result.best_candidate


def test_a_stopper_does_not_take_a_few_passes_for_a_whole_validation_score():
    def behave(prompt, task):
        return "timeout" if prompt == SEED or task in (NAMES[0], *NAMES[12:14]) else "passed"

    result = run(fake_adapter(behave, n_concurrent=1), babbler(), stop_callbacks=[ScoreThresholdStopper(0.9)])
    assert result.best_score == pytest.approx(4 / 6)
    assert "stop callback" not in result.stop_reason


def test_a_stopper_sees_a_score_that_was_really_reached():
    result = run(fake_adapter(needs_habit, n_concurrent=1), stop_callbacks=[ScoreThresholdStopper(0.3)])
    assert "stop callback" in result.stop_reason
    assert result.best_score >= 0.3


@pytest.mark.parametrize("luck", range(4, 7))
def test_callbacks_hear_no_score_of_a_trial_that_never_ran(luck):
    run(fake_adapter(coin(luck), n_concurrent=1), babbler(), callbacks=[listener := Listener()])
    scores = [score for event in listener.heard["on_evaluation_end"] for score in event["scores"]]
    assert min(scores) == 0.25  # What a failed trial gets.


@pytest.mark.parametrize("tracker", ["wandb", "mlflow"])
def test_a_tracker_that_cannot_start_costs_no_trial(tracker, monkeypatch):
    monkeypatch.setitem(sys.modules, tracker, None)
    adapter = fake_adapter(needs_habit)
    with pytest.raises(ImportError, match=tracker):
        run(adapter, **{f"use_{tracker}": True})
    assert adapter.harness.calls == []


def test_a_logger_gets_gepas_lines():
    class Lines(list):
        log = list.append

    result = run(fake_adapter(needs_habit), logger=(lines := Lines()))
    assert any(result.best_candidate[PROMPT] in line for line in lines)
