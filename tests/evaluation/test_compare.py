import pytest
from hypothesis import given
from hypothesis import strategies as st

from gepa_terminus import Comparison, compare
from tests.support.fake_harness import fake_adapter, made_up, task_names
from tests.support.scripted import tasks

CAUSES = {"1": "passed", "0": "wrong_answer", "?": "provider", "!": "tests_timeout"}


def trials(spelling, **fields):
    """A word for each task, and a character for each of its trials."""
    words = enumerate(spelling.split())
    return [made_up(f"t{task}", CAUSES[sign], **fields) for task, word in words for sign in word]


def test_a_clear_gain():
    comparison = Comparison.of(trials("0 0 0 0 0 0 0 0 1 1"), trials("1 1 1 1 1 1 1 1 1 1", cost=1))
    assert (comparison.verdict, comparison.difference) == ("improved", 0.8)
    assert comparison.interval == pytest.approx((0.393, 1), abs=0.001)
    assert (len(comparison.won), comparison.lost, comparison.tied) == (8, (), ("t8", "t9"))
    assert (comparison.baseline.usage.cost, comparison.candidate.usage.cost) == (5, 10)


def test_many_trials_of_few_tasks_show_nothing():
    comparison = Comparison.of(trials("0" * 50 + " " + "0" * 50), trials("1" * 50 + " " + "1" * 50))
    assert (comparison.verdict, comparison.interval) == ("inconclusive", (-1, 1))


def test_all_ties_leave_an_interval_and_say_what_could_have_shown():
    comparison = Comparison.of(trials("1 0 " * 10), trials("1 0 " * 10))
    assert comparison.interval[0] < -0.1 < 0.1 < comparison.interval[1] < comparison.detectable
    assert "could have shown" in str(comparison)


def test_ungraded_trials_decide_nothing():
    comparison = Comparison.of(trials("? ??? ?1 ! 1 1 1"), trials("1 1 1 1 1 1 1"))
    assert (comparison.difference, comparison.left_out) == (0, ("t0", "t1", "t3"))
    assert comparison.baseline.ungraded == 6


def test_a_fault_that_repeats_under_one_side_only_is_its_failure():
    comparison = Comparison.of(trials("1 !! !! ?"), trials("!! !! 1 !!"))
    assert (comparison.lost, comparison.won, comparison.left_out) == (("t0",), ("t2",), ("t1", "t3"))


def test_an_ungraded_model_does_not_tilt_a_mix_of_models():
    baseline = trials("1", model_name="strong") + trials("0", model_name="weak")
    candidate = trials("1", model_name="strong") + trials("?", model_name="weak")
    assert Comparison.of(baseline, candidate).difference == 0


def test_sets_with_no_task_in_common_are_refused():
    with pytest.raises(ValueError, match="no task in common"):
        Comparison.of([made_up("a", "passed")], [made_up("b", "passed")])


words = st.lists(st.text("10?!", min_size=1, max_size=3), min_size=1, max_size=12).map(" ".join)


@given(words, words)
def test_swapping_the_sides_mirrors_the_result(first, second):
    forth, back = Comparison.of(trials(first), trials(second)), Comparison.of(trials(second), trials(first))
    assert -1 <= forth.interval[0] <= forth.difference <= forth.interval[1] <= 1
    assert forth.interval == pytest.approx((-back.interval[1], -back.interval[0]))
    assert (forth.won, forth.left_out) == (back.lost, back.left_out)
    assert str(forth).startswith(forth.verdict)


def test_compare_takes_turns_and_reuses_nothing_from_the_search(tmp_path):
    adapter = fake_adapter(
        lambda prompt, task: "passed" if prompt == "new" else "timeout", n_concurrent=1, study_dir=tmp_path
    )
    batch = tasks(*task_names(6))
    adapter.evaluate(batch, {"instruction_prompt": "new"})
    adapter.harness.calls.clear()
    comparison = compare(adapter, batch, "old", {"instruction_prompt": "new"}, n_attempts=2)
    assert comparison.verdict == "improved"
    assert [prompt for prompt, _ in adapter.harness.calls] == ["old", "new", "new", "old"] * 6
    assert compare(adapter, batch, "old", "new", n_attempts=2) == comparison
    assert len(adapter.harness.calls) == 24


def test_faults_of_stored_attempts_that_are_not_used_do_not_count_against_the_baseline(tmp_path):
    names = task_names(6)
    stories = {name: iter(["passed", *["agent_crash", "passed"] * 2]) for name in names}

    def behave(prompt, task):
        return next(stories[task]) if prompt == "old" else "passed"

    with fake_adapter(behave, n_concurrent=1, study_dir=tmp_path) as adapter:
        sides = [
            compare(adapter, tasks(*names), "old", "new", n_attempts=attempts, progress=False).baseline
            for attempts in (3, 1)
        ]
    assert [side.ungraded for side in sides] == [12, 0]


def test_more_attempts_in_a_study_give_a_stricter_interval_and_the_same_call_the_same(tmp_path):
    with fake_adapter(lambda *_: "passed", study_dir=tmp_path) as adapter:
        found = [
            compare(adapter, tasks(*task_names(6)), "old", "new", n_attempts=n, progress=False).confidence
            for n in (1, 2, 3, 2, 1)
        ]
    assert 0.95 == found[0] == found[4] < found[1] == found[3] < found[2]


def test_every_verdict_gives_the_change_in_cost_and_time():
    comparison = Comparison.of(trials("1 0 " * 5, cost=2, seconds=10), trials("1 0 " * 5, cost=1, seconds=15))
    assert (comparison.cost.relative, comparison.time.relative) == (-0.5, 0.5)
    assert (comparison.cost.verdict, comparison.time.verdict) == ("improved", "worse")
    assert "cost -50% (-50% to -50%), time +50%" in str(comparison)
    for cost in (None, 0):
        assert Comparison.of(trials("1 " * 9, cost=cost), trials("1 " * 9)).cost is None


def test_a_saving_on_one_task_is_not_shown():
    baseline = [*trials("1 " * 9), made_up("dear", "passed", cost=50)]
    change = Comparison.of(baseline, [*trials("1 " * 9), made_up("dear", "passed")]).cost
    assert change.relative < -0.9 and change.verdict == "inconclusive"


@pytest.mark.parametrize(
    ("candidate", "cost", "verdict"),
    [
        ("111 " * 60, 0.25, "improved"),
        ("111 " * 60, 0.5, "inconclusive"),
        ("111 " * 60, 1, "worse"),
        ("111 " * 58 + "000 " * 2, 0.25, "inconclusive"),
        ("111 " * 45 + "000 " * 15, 0.25, "worse"),
    ],
)
def test_a_saving_is_a_gain_only_if_as_much_is_solved(candidate, cost, verdict):
    assert Comparison.of(trials("111 " * 60), trials(candidate, cost=cost), goal="cost").verdict == verdict


def test_faults_make_no_saving_on_either_side():
    assert Comparison.of(trials("?1 " * 9), trials("1 " * 9)).cost.verdict == "inconclusive"
    assert Comparison.of(trials("1 " * 9), trials("!1 " * 9, cost=0.3)).cost.verdict == "inconclusive"


def test_an_unknown_goal_is_refused_before_any_trial():
    with pytest.raises(ValueError, match="Unknown goal 'speed'"):
        compare(fake_adapter(lambda *_: 1 / 0), tasks("job-00"), "old", "new", goal="speed")


def test_a_nearer_miss_takes_less_to_settle():
    far, near = (
        Comparison.of(trials("1 " + "0 " * 39), trials("0 " + "1 " * n + "0 " * (39 - n))) for n in (2, 5)
    )
    assert 0 < far.likely_gain < near.likely_gain < near.difference
    assert far.trials_to_settle > near.trials_to_settle == 2 * near.cost_to_settle
    assert f"${near.cost_to_settle:.2f}" in str(near)
