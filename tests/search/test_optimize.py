import itertools
import random
import shutil
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gepa_terminus import BudgetError, HarnessError, ReflectionError, StudyError
from gepa_terminus.task import PROMPT, TaskInfo
from tests.support.fake_harness import fake_adapter, made_up
from tests.support.scripted import tasks
from tests.support.studies import (
    HABITS,
    NAMES,
    SEED,
    TEST,
    TRAIN,
    VAL,
    babbler,
    coin,
    needs_habit,
    run,
    teach,
)


def test_it_learns_and_the_search_never_sees_the_held_out_tasks():
    requests, adapter = [], fake_adapter(needs_habit)
    result = run(adapter, lambda request: requests.append(request) or teach(request))
    assert all(habit in result.best_candidate[PROMPT] for habit in HABITS)
    assert (result.best_score, result.comparison.verdict, result.comparison.difference) == (1, "improved", 1)
    assert result.n_trials == len(adapter.harness.calls) < 150
    assert result.usage.cost == 0.5 * result.n_trials
    assert result.gepa_result.best_candidate == result.best_candidate
    held_out = [task in NAMES[14:] for _, task in adapter.harness.calls]
    assert held_out == sorted(held_out)
    assert not any(name in request for request in requests for name in NAMES[8:])
    assert "not counted" in str(result)


def test_no_test_set_means_no_comparison():
    assert run(fake_adapter(needs_habit), sets=(TRAIN, VAL)).comparison is None


def test_a_seed_that_stays_best_is_not_paid_to_be_compared_with_itself():
    adapter = fake_adapter(
        lambda prompt, task: needs_habit("look wait quote" if prompt == SEED else "", task)
    )
    result = run(adapter, babbler(), max_metric_calls=60)
    assert (result.best_candidate[PROMPT], result.comparison.verdict) == (SEED, "inconclusive")
    assert not any(task in NAMES[14:] for _, task in adapter.harness.calls)


def test_an_edit_that_fixes_training_tasks_and_breaks_easy_ones_does_not_win():
    adapter = fake_adapter(
        lambda prompt, task: "passed" if (prompt == SEED) == (task >= NAMES[2]) else "timeout"
    )
    assert run(adapter, babbler(), max_metric_calls=80).best_candidate[PROMPT] == SEED


@settings(max_examples=20)
@given(
    budget=st.integers(40, 120), slots=st.integers(1, 8), seed=st.integers(0, 99), faults=st.floats(0, 0.25)
)
def test_the_budget_holds_and_the_winner_ran_all_of_validation(budget, slots, seed, faults):
    rng, toss = random.Random(seed), coin(seed)
    adapter = fake_adapter(
        lambda *args: "provider" if rng.random() < faults else toss(*args), n_concurrent=slots
    )
    try:
        result = run(adapter, babbler(), max_metric_calls=budget)
    except BudgetError:
        assert faults
    else:
        run_by_winner = {
            task for prompt, task in adapter.harness.calls if prompt == result.best_candidate[PROMPT]
        }
        assert run_by_winner >= {VAL[place].task_id for place in result.gepa_result.val_subscores[0]}
    assert len(adapter.harness.calls) <= budget
    assert adapter.harness.most_slots <= slots


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"max_metric_calls": 30}, BudgetError, "too small for a single proposal"),
        ({"max_cost": 0.001}, BudgetError, "too small for a single proposal"),
        ({"max_metric_calls": None}, ValueError, "max_metric_calls, max_cost or both"),
        (
            {"max_cost": 9, "sets": (TRAIN, tasks("job-09", model_name="openai/mine"))},
            BudgetError,
            "no known price",
        ),
        ({"sets": (TRAIN, VAL, TEST + VAL[:1])}, ValueError, "valset and testset overlap in job-08"),
        ({"sets": (TRAIN, VAL, tasks("job-00.hard"))}, ValueError, "variant"),
        ({"sets": (TRAIN, [])}, ValueError, "at least one task"),
        ({"cache_evaluation": True}, TypeError, "no argument 'cache_evaluation'"),
        ({"wandb_project": "mine"}, TypeError, "no argument 'wandb_project'"),
        ({"stop_callbacks": [60]}, TypeError, "stop_callbacks"),
        ({"max_prompt_chars": -1}, ValueError, "max_prompt_chars"),
    ],
)
def test_what_cannot_work_is_refused_before_any_trial(options, error, message):
    adapter = fake_adapter(needs_habit)
    with pytest.raises(error, match=message):
        run(adapter, **options)
    assert adapter.harness.calls == []


def test_trials_that_prove_too_dear_stop_the_run_early():
    adapter = fake_adapter(needs_habit, n_concurrent=2)
    with pytest.raises(BudgetError, match="single proposal"):
        run(adapter, max_cost=10)
    assert len(adapter.harness.calls) <= 4


def test_a_cost_limit_is_not_pretended_for_an_agent_that_reports_no_usage():
    with pytest.raises(BudgetError, match="no usage"):
        run(fake_adapter(lambda prompt, task: made_up(task, "timeout", cost=None)), max_cost=100)


@pytest.mark.parametrize(
    ("lm", "cause"), [(lambda _: 1 / 0, "ZeroDivisionError"), (lambda _: SEED, "unchanged")]
)
def test_five_fruitless_reflections_stop_the_run_with_the_cause(lm, cause):
    adapter = fake_adapter(needs_habit)
    with pytest.raises(ReflectionError, match=cause):
        run(adapter, lm, max_metric_calls=1000)
    assert len(adapter.harness.calls) < 25


def test_a_gain_made_before_reflection_broke_is_still_tested():
    replies = iter(["Always look, wait and quote."])
    result = run(fake_adapter(needs_habit), lambda _: next(replies))
    assert result.comparison.verdict == "improved"
    assert "StopIteration" in result.stop_reason


def test_the_seeds_ungraded_trials_are_no_gain_for_others():
    def behave(prompt, task):
        return "provider" if prompt == SEED and task in NAMES[8:11] else needs_habit("look wait", task)

    result = run(fake_adapter(behave), babbler(), max_metric_calls=90)
    assert result.comparison.difference == 0
    assert result.gepa_result.val_aggregate_scores[0] == pytest.approx(0.75)


def test_a_finished_study_costs_nothing_and_a_larger_budget_continues_it(tmp_path):
    def adapter():
        return fake_adapter(coin(1), study_dir=tmp_path / "study", runs_dir=tmp_path / "runs")

    lm = babbler()
    first = run(adapter(), lm, max_metric_calls=70)
    shutil.rmtree(tmp_path / "runs", ignore_errors=True)
    again = run(idle := adapter(), lambda _: 1 / 0, max_metric_calls=70)
    assert idle.harness.calls == []
    assert (str(again), again.best_candidate, again.best_score) == (
        str(first),
        first.best_candidate,
        first.best_score,
    )
    assert again.gepa_result.candidates == first.gepa_result.candidates
    assert (tmp_path / "study/best_prompt.txt").read_text() == first.best_candidate[PROMPT]

    longer = run(busy := adapter(), lm, max_metric_calls=140)
    assert longer.n_proposals > first.n_proposals
    assert longer.n_trials == first.n_trials + len(busy.harness.calls) <= 140


@pytest.mark.parametrize("credit", [1, 9, 20, 35, 60])
def test_it_carries_on_after_the_credit_ran_out_and_repeats_no_trial(tmp_path, credit):
    counter, finished = itertools.count(), Counter()

    def behave(prompt, task):
        if next(counter) == credit:
            return "no_credit"
        finished[prompt, task] += 1
        return needs_habit(prompt, task)

    with pytest.raises(HarnessError, match="credit"):
        run(fake_adapter(behave, study_dir=tmp_path), max_metric_calls=130)
    result = run(fake_adapter(behave, study_dir=tmp_path), max_metric_calls=130)
    assert result.comparison.difference == 1
    assert finished.total() < result.n_trials <= 130
    assert {count for (_, task), count in finished.items() if task in NAMES[8:14]} == {1}
    sides = result.comparison.baseline, result.comparison.candidate
    tested = sum(count for (_, task), count in finished.items() if task in NAMES[14:])
    assert tested == sum(side.trials - side.ungraded for side in sides)


@pytest.mark.parametrize("change", ["seed candidate", "valset's tasks", "model", "agent", "files of job-03"])
def test_a_changed_study_is_refused_by_name(tmp_path, change):
    run(fake_adapter(needs_habit, study_dir=tmp_path), max_metric_calls=40)
    adapter = fake_adapter(needs_habit, study_dir=tmp_path)
    if change == "agent":
        adapter.harness.options = {"agent": "other"}
    if change.startswith("files"):
        adapter.harness.infos["job-03"] = TaskInfo(task_id="job-03", instruction="Something else.")
    val = {"valset's tasks": VAL[1:], "model": tasks(*NAMES[8:14], model_name="openai/gpt-4o")}.get(
        change, VAL
    )
    with pytest.raises(StudyError, match=change):
        run(adapter, sets=(TRAIN, val, TEST), seed_prompt="Other." if change.startswith("seed") else SEED)
    assert adapter.harness.calls == []


def test_a_winners_ungraded_validation_tasks_do_not_raise_its_score():
    def behave(prompt, task):
        if task in NAMES[8:10]:
            return "timeout" if prompt == SEED else "provider"
        return "passed" if task >= NAMES[8] or prompt != SEED else "timeout"

    result = run(fake_adapter(behave), babbler(), sets=(TRAIN, VAL))
    assert result.best_candidate[PROMPT] != SEED
    assert result.best_score == result.gepa_result.val_aggregate_scores[0] == pytest.approx(4 / 6)


@pytest.mark.parametrize("slots", [1, 6, 32])
def test_the_smallest_budget_that_is_accepted_buys_a_tested_proposal(slots):
    with pytest.raises(BudgetError, match="takes 37 trials"):
        run(fake_adapter(needs_habit), max_metric_calls=36)
    result = run(
        fake_adapter(needs_habit, n_concurrent=slots), lambda _: " ".join(HABITS), max_metric_calls=37
    )
    assert (result.comparison.n_tasks, result.comparison.verdict) == (10, "improved")


def test_a_cost_limit_that_looks_hopeless_risks_one_trial():
    adapter = fake_adapter(needs_habit, n_concurrent=32)
    with pytest.raises(BudgetError, match="single proposal"):
        run(adapter, max_cost=0.7)
    assert len(adapter.harness.calls) == 1


@pytest.mark.parametrize("habit", HABITS)
def test_an_edit_that_helps_only_tasks_that_it_was_not_written_for_can_still_win(habit):
    result = run(fake_adapter(needs_habit, n_concurrent=1), lambda _: f"Always {habit}.")
    assert result.best_candidate[PROMPT] == f"Always {habit}."


@pytest.mark.parametrize("offset", [0, 1, 10])
def test_a_scoring_function_steers_on_any_scale(offset):
    def behave(prompt, task):
        return made_up(task, "passed", cost=0.9 if prompt == SEED else 0.1)

    adapter = fake_adapter(behave, scoring=lambda trial: offset - trial.usage.cost)
    result = run(adapter, babbler(), sets=(TRAIN, VAL), max_metric_calls=40)
    assert result.best_score == pytest.approx(offset - 0.1)
    assert result.gepa_result.best_candidate == result.best_candidate


def test_broken_held_out_tasks_do_not_use_up_the_others_trials():
    adapter = fake_adapter(
        lambda prompt, task: "sandbox" if task in NAMES[14:16] else needs_habit(prompt, task)
    )
    comparison = run(adapter, lambda _: " ".join(HABITS), max_metric_calls=40).comparison
    assert (comparison.n_tasks, comparison.left_out) == (8, tuple(NAMES[14:16]))


def test_held_out_tasks_lost_to_an_outage_are_made_up_for(tmp_path):
    def outage(prompt, task):
        return "provider" if task in NAMES[14:16] else needs_habit(prompt, task)

    assert run(fake_adapter(outage, study_dir=tmp_path), max_metric_calls=300).comparison.n_tasks == 8
    assert run(fake_adapter(needs_habit, study_dir=tmp_path), max_metric_calls=300).comparison.n_tasks == 10


def test_a_dropped_text_that_is_proposed_again_gets_a_second_race(tmp_path):
    unlucky = iter(["timeout"] * 8)  # Its whole first race.

    def behave(prompt, task):
        return "timeout" if prompt == SEED else next(unlucky, "passed")

    def search():
        adapter = fake_adapter(behave, n_concurrent=1, study_dir=tmp_path)
        return run(adapter, lambda _: "Verify.", sets=(TRAIN, VAL))

    for result in (search(), search()):
        assert (result.best_candidate[PROMPT], result.n_proposals) == ("Verify.", 1)
        assert result.gepa_result.candidates == [{PROMPT: SEED}, {PROMPT: "Verify."}]
