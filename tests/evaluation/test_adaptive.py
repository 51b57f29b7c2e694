"""`compare` with dollars to spend and no number of attempts."""

import random
from collections import Counter

import pytest

from gepa_terminus import BudgetError, HarnessError, Price, compare
from gepa_terminus.report import load_report
from tests.support.fake_harness import fake_adapter, made_up, task_names
from tests.support.scripted import MODEL, tasks

pytestmark = pytest.mark.usefixtures("workspace")

NAMES = task_names(12)
FLAKY = NAMES[:4]


def even_contest(costs=None):
    """On a flaky task the sides disagree every time, and win by turns. The other tasks always fail."""
    seen = Counter()

    def behave(prompt, task):
        seen[prompt, task] += 1
        passed = task in FLAKY and (seen[prompt, task] + NAMES.index(task)) % 2 == (prompt == "new")
        return made_up(task, "passed" if passed else "wrong_answer", cost=(costs or {}).get(task, 0.5))

    return behave


def compared(behave, sides=("old", "new"), names=NAMES, study=None, slots=1, prices=None, **options):
    with fake_adapter(behave, names, n_concurrent=slots, study_dir=study, prices=prices) as adapter:
        return compare(adapter, tasks(*names), *sides, progress=False, **options), adapter.harness.calls


def in_report():
    return [verdict.comparison for verdict in load_report("study").findings.verdicts]


@pytest.mark.parametrize("slots", [1, 64])
def test_repeats_go_where_the_sides_disagree_and_stay_within_the_limit(slots):
    comparison, calls = compared(even_contest(), max_cost=30, slots=slots)
    runs = Counter(task for _, task in calls)
    assert min(runs[task] for task in FLAKY) > max(runs[task] for task in NAMES[4:]) >= 2
    assert (
        Counter(t for prompt, t in calls if prompt == "old") + Counter(t for p, t in calls if p == "old")
        == runs
    )
    assert 27 <= 0.5 * len(calls) <= 30
    assert (comparison.verdict, comparison.claim) == ("inconclusive", "these tasks")


def test_a_cheap_task_is_repeated_more_than_a_dear_one():
    _, calls = compared(even_contest({FLAKY[0]: 0.05, FLAKY[1]: 2}), max_cost=40)
    runs = Counter(task for _, task in calls)
    assert runs[FLAKY[0]] > runs[FLAKY[2]] > runs[FLAKY[1]]


def test_the_choice_of_tasks_is_blind_to_which_side_leads():
    def lopsided():
        luck = {(prompt, task): random.Random(prompt + task) for prompt in ("old", "new") for task in NAMES}
        return lambda p, task: "passed" if luck[p, task].random() < 0.4 + 0.1 * (p == "new") else "timeout"

    (forth, calls), (back, mirrored) = (
        compared(lopsided(), sides, max_cost=30) for sides in (("old", "new"), ("new", "old"))
    )
    assert [task for _, task in calls] == [task for _, task in mirrored]
    assert forth.difference == -back.difference != 0


def test_a_task_counts_once_however_often_it_was_repeated():
    def behave(prompt, task):
        winner = {NAMES[0]: "new", NAMES[1]: "old"}.get(task)
        return made_up(
            task, "passed" if prompt == winner else "timeout", cost=0.01 if winner == "new" else 0.5
        )

    comparison, calls = compared(behave, max_cost=30)
    assert calls.count(("new", NAMES[0])) > 3 * calls.count(("new", NAMES[1]))
    assert (comparison.verdict, comparison.difference) == ("inconclusive", 0)


def test_a_clear_answer_ends_it_early_and_for_good():
    def behave(prompt, task):
        return "passed" if prompt == "new" else "timeout"

    comparison, calls = compared(behave, study="study", max_cost=100)
    assert (comparison.verdict, comparison.claim) == ("improved", "tasks like these")
    assert len(calls) < 50 and comparison.confidence > 0.99
    assert compared(behave, study="study", max_cost=500) == (comparison, [])
    assert in_report() == [comparison]


def test_a_gain_on_one_task_is_claimed_for_these_tasks_only():
    comparison, _ = compared(
        lambda p, task: "passed" if (p, task) == ("new", NAMES[0]) else "timeout", max_cost=90
    )
    assert (comparison.verdict, comparison.claim) == ("improved", "these tasks")
    assert "about these tasks" in str(comparison)


def test_sides_that_never_differ_do_not_use_up_a_large_budget():
    comparison, calls = compared(lambda *_: "passed", names=task_names(200), max_cost=1000)
    assert comparison.is_settled and comparison.trials_to_settle is None
    assert len(calls) < 1000


def test_the_same_call_costs_nothing_and_a_larger_one_is_stricter():
    behave = even_contest()
    first, calls = compared(behave, study="study", max_cost=20)
    assert first.confidence == pytest.approx(0.92, abs=0.003)
    assert compared(behave, study="study", max_cost=20) == (first, [])
    second, more = compared(behave, study="study", max_cost=40)
    assert second.confidence > 0.97
    assert second.baseline.trials + second.candidate.trials == len(calls + more) <= 80
    assert in_report() == [second]


@pytest.mark.parametrize("credit", [5, 31])
def test_an_interrupted_comparison_has_no_verdict_and_carries_on(credit):
    behave, left = even_contest(), iter(range(credit, -1, -1))
    with pytest.raises(HarnessError, match="credit"):
        compared(lambda *asked: behave(*asked) if next(left) else "no_credit", study="study", max_cost=25)
    assert in_report() == []
    comparison, calls = compared(behave, study="study", max_cost=25)
    before, after = comparison.baseline, comparison.candidate
    assert before.trials - before.ungraded == after.trials - after.ungraded == (credit + len(calls)) / 2
    assert before.usage.cost + after.usage.cost <= 25
    assert comparison.confidence < 0.93
    assert in_report() == [comparison]


def test_a_broken_task_is_not_repeated():
    behave = even_contest()
    comparison, calls = compared(
        lambda p, task: "sandbox" if task == NAMES[5] else behave(p, task), max_cost=30
    )
    assert (comparison.left_out, calls.count(("new", NAMES[5]))) == ((NAMES[5],), 3)


def test_faults_that_give_one_side_second_chances_are_no_gain():
    def verdict(luck):
        def behave(prompt, task):
            return luck.choice(["passed", "tests_timeout" if prompt == "new" else "wrong_answer"])

        return compared(behave, max_cost=60)[0].verdict

    assert "improved" not in [verdict(random.Random(seed)) for seed in range(5)]


def test_a_budget_that_does_not_reach_every_task_says_so(caplog):
    comparison, _ = compared(even_contest(), max_cost=8)
    assert comparison.left_out and "budget ran out" in caplog.text
    with pytest.raises(BudgetError, match="ran out"):
        compared(even_contest(), max_cost=1e-9)


def test_too_few_tasks_are_not_repeated_and_free_trials_get_three_attempts():
    assert len(compared(even_contest(), names=FLAKY, max_cost=100)[1]) == 8
    free = {MODEL: Price(input=0, output=0)}
    assert len(compared(even_contest(), prices=free, max_cost=100)[1]) == 72


def test_the_plan_is_of_the_whole_budget():
    plan, calls = compared(
        even_contest(), prices={MODEL: Price(input=0, output=50)}, max_cost=45, dry_run=True
    )
    assert (plan.adaptive, plan.trials, plan.cost, calls) == (
        True,
        pytest.approx(100, abs=1),
        pytest.approx(45, abs=0.5),
        [],
    )
    assert "likeliest to disagree" in str(plan)


def test_several_models_have_one_verdict_in_the_report():
    with fake_adapter(even_contest(), NAMES, study_dir="study") as adapter:
        both = tasks(*NAMES) + tasks(*NAMES, model_name="openai/gpt-4o")
        comparison = compare(adapter, both, "old", "new", max_cost=40, progress=False)
    assert in_report() == [comparison]
    load_report("study").write_html("page.html")
