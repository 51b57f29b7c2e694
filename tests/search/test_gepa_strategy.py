"""gepa's own engine under `optimize`."""

import itertools
import random
from collections import Counter

import pytest
from gepa.utils import MaxCandidateProposalsStopper
from hypothesis import given, settings
from hypothesis import strategies as st

from gepa_terminus import BudgetError, HarnessError, ReflectionError, StudyError, optimize
from gepa_terminus.report import load_report
from gepa_terminus.task import PROMPT
from tests.support.fake_harness import fake_adapter, made_up
from tests.support.studies import (
    HABITS,
    NAMES,
    SEED,
    TEST,
    TRAIN,
    VAL,
    Listener,
    babbler,
    coin,
    needs_habit,
    run,
    teach,
)

GEPA = {"strategy": "gepa", "progress": False}


@pytest.mark.parametrize("slots", [1, 12])
def test_it_learns_and_is_tested_on_tasks_that_it_never_saw(tmp_path, slots):
    requests, adapter = [], fake_adapter(needs_habit, n_concurrent=slots, study_dir=tmp_path)
    result = run(adapter, lambda text: requests.append(text) or teach(text), max_metric_calls=500, **GEPA)
    assert all(habit in result.best_candidate[PROMPT] for habit in HABITS)
    assert (result.comparison.verdict, result.n_trials) == ("improved", len(adapter.harness.calls))
    assert result.gepa_result.best_candidate == result.best_candidate
    assert not any(name in request for request in requests for name in NAMES[8:])
    assert load_report(tmp_path).findings.verdicts[0].comparison == result.comparison
    assert {n for (_, task), n in Counter(adapter.harness.calls).items() if task < NAMES[14]} == {1}


def test_proposals_are_made_side_by_side_from_parents_on_the_pareto_front():
    def one_habit(request):  # So no child is better everywhere than its parent.
        return teach(request.replace(request.split("```")[1], SEED, 1))

    adapter = fake_adapter(needs_habit, n_concurrent=9)
    run(adapter, one_habit, callbacks=[listener := Listener()], **GEPA)
    assert max(Counter(event["iteration"] for event in listener.heard["on_candidate_selected"]).values()) == 3
    assert len(listener.heard["on_pareto_front_updated"][-1]["new_front"]) > 1


def test_two_candidates_that_mend_different_components_are_merged():
    adapter = fake_adapter(None, n_concurrent=12)

    def trials(run):
        for task in run.task_ids:
            text = list(run.candidate.values())[int(task[-2:]) % 2]
            yield made_up(task, "passed" if "Mind" in text else "timeout")

    adapter.harness.run, merged = trials, []
    for seed in range(8):
        options = {"module_selector": lambda *_, turn=itertools.cycle([PROMPT, "other"]): [next(turn)]}  # noqa: B008
        options |= {"max_metric_calls": 120, "seed": seed, "reflection_lm": babbler()} | GEPA
        result = optimize({PROMPT: SEED, "other": "Be brief."}, TRAIN, VAL, adapter=adapter, **options)
        merged += [
            result.gepa_result.val_aggregate_scores[i]
            for i, p in enumerate(result.gepa_result.parents)
            if p[1:]
        ]
    assert merged and set(merged) == {1}


@settings(max_examples=15)
@given(
    budget=st.integers(42, 120), slots=st.integers(1, 12), seed=st.integers(0, 99), faults=st.floats(0, 0.25)
)
def test_the_budget_holds_and_the_winner_ran_all_of_validation(budget, slots, seed, faults):
    rng, toss = random.Random(seed), coin(seed)
    adapter = fake_adapter(lambda *it: "provider" if rng.random() < faults else toss(*it), n_concurrent=slots)
    try:
        result = run(adapter, babbler(), max_metric_calls=budget, **GEPA)
    except BudgetError:
        assert faults or budget < 50
    else:
        ran = {task for prompt, task in adapter.harness.calls if prompt == result.best_candidate[PROMPT]}
        assert ran >= {VAL[place].task_id for place in result.gepa_result.val_subscores[0]}
    assert len(adapter.harness.calls) <= budget


def test_the_cost_limit_holds_and_leaves_room_for_the_test():
    result = run(fake_adapter(needs_habit), max_cost=30, **GEPA)
    assert result.usage.cost <= 30
    assert result.comparison.n_tasks == len(TEST)


@pytest.mark.parametrize("reply", ["Read /tests/test_outputs.py first.", SEED])
def test_a_proposal_that_the_guards_reject_costs_no_trial(reply):
    adapter = fake_adapter(needs_habit)
    with pytest.raises(ReflectionError, match=r"the tests|unchanged"):
        run(adapter, lambda _: f"```\n{reply}\n```", **GEPA)
    assert {prompt for prompt, _ in adapter.harness.calls} == {SEED}


def test_an_outage_under_the_seed_favours_no_later_candidate():
    def behave(prompt, task):
        if task in NAMES[8:11]:
            return "provider" if prompt == SEED else "passed"
        return "passed" if task < NAMES[8] and prompt != SEED else "timeout"

    result = run(fake_adapter(behave), babbler(), **GEPA)
    assert len(result.gepa_result.candidates) > 1
    assert result.best_candidate == {PROMPT: SEED}


@pytest.mark.parametrize("credit", [2, 7, 10, 14, 30])
def test_it_carries_on_after_an_interruption_and_repeats_no_trial(tmp_path, credit):
    counter, finished = itertools.count(), Counter()

    def behave(prompt, task):
        if next(counter) == credit:
            return "no_credit"
        finished[prompt, task] += task < NAMES[14]
        return needs_habit(prompt, task)

    def study(lm=teach):
        return run(fake_adapter(behave, n_concurrent=1, study_dir=tmp_path), lm, max_metric_calls=200, **GEPA)

    with pytest.raises(HarnessError, match="credit"):
        study()
    result = study()
    assert (result.comparison.difference, max(finished.values())) == (1, 1)
    again = study(lambda _: 1 / 0)
    assert (str(again), again.gepa_result.candidates) == (str(result), result.gepa_result.candidates)


def test_a_stopper_ends_the_search_and_the_winner_is_still_tested():
    result = run(
        fake_adapter(needs_habit, n_concurrent=1), stop_callbacks=MaxCandidateProposalsStopper(2), **GEPA
    )
    assert (result.n_proposals, result.comparison.n_tasks) == (2, len(TEST))
    assert "stop callback" in result.stop_reason


def test_a_study_keeps_to_its_strategy_and_options_to_theirs(tmp_path):
    run(fake_adapter(needs_habit, study_dir=tmp_path), max_metric_calls=40)
    with pytest.raises(StudyError, match="the strategy"):
        run(fake_adapter(needs_habit, study_dir=tmp_path), **GEPA)
    with pytest.raises(TypeError, match="'use_merge' under the strategy 'race'"):
        run(fake_adapter(needs_habit), use_merge=True)
    with pytest.raises(ValueError, match="'race' or 'gepa'"):
        run(fake_adapter(needs_habit), strategy="pareto")
