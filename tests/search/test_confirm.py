import sqlite3
from contextlib import closing

import pytest

from gepa_terminus import HarnessError, StudyError, confirm
from gepa_terminus.report import load_report
from tests.support.fake_harness import fake_adapter
from tests.support.studies import NAMES, SEED, TRAIN, VAL, babbler, run

pytestmark = pytest.mark.usefixtures("workspace")

HELD_OUT = NAMES[14:]


def small_gain(prompt, task):
    """Any edit wins the search, and two of the ten held-out tasks."""
    return "passed" if prompt != SEED and task in NAMES[4:16] else "timeout"


def trade(prompt, task):
    """The same, but it loses another two."""
    return "passed" if prompt == SEED and task in NAMES[16:18] else small_gain(prompt, task)


def adapter(behave, **options):
    return fake_adapter(behave, n_concurrent=1, study_dir="study", **options)


def search(behave, lm=lambda _: "Verify.", budget=40, **options):
    with adapter(behave, scoring="resolved") as it:
        return run(it, lm, max_metric_calls=budget, progress=False, **options)


def confirmed(behave, **options):
    with adapter(behave) as it:
        return confirm(it, progress=False, **options), it.harness.calls


def in_report():
    return load_report("study").findings.verdicts[0].comparison


def test_it_settles_an_inconclusive_search_with_held_out_trials_alone():
    first = search(small_gain)
    assert first.comparison.verdict == "inconclusive"
    assert "even chance" in str(first) and "confirm" in str(first)
    result, calls = confirmed(small_gain, max_cost=200)
    assert (result.comparison.verdict, result.comparison.difference) == ("improved", 0.2)
    assert {task for _, task in calls} <= set(HELD_OUT) and len(calls) < 100
    assert (result.best_candidate, result.best_score) == (first.best_candidate, first.best_score)
    assert (result.n_trials, result.usage.cost) == (
        first.n_trials + len(calls),
        first.usage.cost + len(calls) / 2,
    )
    assert in_report() == search(small_gain).comparison == result.comparison
    again, calls = confirmed(small_gain, max_cost=200)
    assert (again.comparison, calls) == (result.comparison, [])


@pytest.mark.parametrize("limit", [{"max_cost": 10.5}, {"max_metric_calls": 20}])
def test_each_call_adds_its_own_budget_and_is_stricter(limit):
    confidences = [search(trade).comparison.confidence]
    assert confirmed(trade, dry_run=True, **limit)[1] == []
    for _ in range(3):
        result, calls = confirmed(trade, **limit)
        assert 18 <= len(calls) <= 21
        confidences.append(result.comparison.confidence)
    assert confidences == sorted(set(confidences))


def test_an_interrupted_call_keeps_the_last_verdict_and_then_spends_only_the_rest():
    first, left = search(trade), iter(range(7, -1, -1))
    with pytest.raises(HarnessError, match="credit"):
        confirmed(lambda *asked: trade(*asked) if next(left) else "no_credit", max_metric_calls=20)
    assert in_report() == search(trade).comparison == first.comparison
    result, _ = confirmed(trade, max_metric_calls=20)
    assert 19 <= result.n_trials - first.n_trials <= 20


def test_a_search_that_was_cut_short_is_not_continued():
    first = search(
        trade, budget=100, stop_callbacks=lambda state: len(state.program_candidates) > 1, keep=["."]
    )
    result, calls = confirmed(trade, max_metric_calls=4)
    assert (len(calls), result.n_proposals, result.stop_reason) == (4, first.n_proposals, first.stop_reason)
    stages = [row["stage"] for row in load_report("study").as_dict()["trials"]]
    assert stages.count("held-out") == result.comparison.baseline.trials + result.comparison.candidate.trials


def test_a_new_winner_is_tested_with_what_is_left_of_the_error():
    def behave(prompt, task):
        return "passed" if "Better" in prompt and task in NAMES[:4] else trade(prompt, task)

    first = search(behave)
    second = search(behave, lambda _: "Better.", budget=110)
    assert first.best_candidate != second.best_candidate
    assert first.comparison.confidence < 0.93 < 0.99 <= second.comparison.confidence
    assert in_report() == second.comparison


def test_the_verdict_of_a_release_that_kept_no_looks_counts_as_the_first():
    search(trade)
    with closing(sqlite3.connect("study/study.sqlite3")) as database, database:
        database.execute("DELETE FROM notes WHERE name LIKE 'looks/%'")
    assert search(trade).comparison == in_report()
    assert in_report().confidence == 0.95
    result, _ = confirmed(trade, max_metric_calls=20)
    assert result.comparison.confidence > 0.975
    assert in_report() == result.comparison


def test_a_seed_that_won_is_not_tested():
    search(lambda *_: "timeout", babbler())
    result, calls = confirmed(trade, max_cost=5)
    assert (result.comparison.n_tasks, calls) == (0, [])


def test_what_cannot_be_confirmed_is_refused():
    with pytest.raises(ValueError, match="study_dir"):
        confirm(fake_adapter(trade), max_cost=5)
    with pytest.raises(StudyError, match="holds no study"):
        confirmed(trade, max_cost=5)
    with pytest.raises(HarnessError):
        search(lambda *_: "no_credit", sets=(TRAIN, VAL))
    with pytest.raises(StudyError, match="no search that has ended"):
        confirmed(trade, max_cost=5)
    search(trade, sets=(TRAIN, VAL))
    with pytest.raises(StudyError, match="no held-out tasks"):
        confirmed(trade, max_cost=5)
    with pytest.raises(ValueError, match="max_cost"):
        confirmed(trade)


def test_another_agent_is_refused():
    search(trade)
    with adapter(trade) as it, pytest.raises(StudyError, match="Changed: the agent"):
        it.harness.options = {"agent": "other"}
        confirm(it, max_cost=5)
