import pytest

from gepa_terminus._comparison import likely_detectable
from tests.support.fake_harness import fake_adapter
from tests.support.studies import needs_habit, run


def test_a_dry_run_gives_dollars_hours_and_the_gain_in_sight_and_runs_nothing():
    adapter = fake_adapter(
        needs_habit, n_concurrent=4, prices={"openai/gpt-4o-mini": {"input": 0, "output": 50}}
    )
    plan = run(adapter, lambda _: 1 / 0, max_metric_calls=200, dry_run=True)
    assert not adapter.harness.calls
    assert (plan.trials, plan.cost, plan.hours) == pytest.approx((200, 90, 200 * 848 / 4 / 3600))
    assert plan.detectable == likely_detectable(10, 3, adaptive=True)
    for words in ("$90.00", "11.8 hours", "true gain of 23 points"):
        assert words in str(plan)


def test_time_limits_and_then_the_studys_own_pace_set_the_hours(tmp_path):
    with fake_adapter(needs_habit, n_concurrent=1, study_dir=tmp_path) as adapter:
        infos = adapter.harness.infos
        infos |= {name: info.model_copy(update={"time_limit": 5}) for name, info in infos.items()}
        assert run(adapter, max_metric_calls=100, dry_run=True).hours == pytest.approx(1)
        done = run(adapter, max_metric_calls=50, progress=False).n_trials
        assert run(adapter, max_metric_calls=done + 1800, dry_run=True).hours == pytest.approx(0.5)


# Between the gains that docs/performance.md shows to be seen less and more often than four times in five.
@pytest.mark.parametrize(
    ("n_tasks", "attempts", "low", "high"),
    [(4, 5, 1, 1), (24, 1, 0.2, 0.4), (24, 3, 0.15, 0.2), (24, 5, 0.1, 0.15), (74, 3, 0.05, 0.1)],
)
def test_the_gain_in_sight_agrees_with_the_simulated_power(n_tasks, attempts, low, high):
    assert low <= likely_detectable(n_tasks, attempts) <= high
