import random

import pytest

from gepa_terminus import Trial, Usage
from gepa_terminus.report._tally import Tally, solve_rate

OUTCOMES = {"+": "solved", "-": "failed", "?": "ungraded"}


def trials(*tasks):
    return [Trial(task_id=str(i), outcome=OUTCOMES[sign]) for i, signs in enumerate(tasks) for sign in signs]


def test_the_interval_is_wilsons():
    # scipy.stats.binomtest(3, 10).proportion_ci(method="wilson")
    assert solve_rate(trials(*"+++-------")) == pytest.approx((0.3, 0.107791, 0.603222, 10), abs=1e-6)


def test_repeats_of_a_task_neither_weigh_more_nor_narrow_the_interval():
    assert solve_rate(trials("+" * 20, "-", "--")) == solve_rate(trials("+", "-", "-"))


def test_the_interval_covers_the_true_rate_where_tasks_are_easy_or_hard():
    rng, made = random.Random(0), [trials(*["-+"] * 20)[i : i + 2] for i in range(0, 40, 2)]
    covered = 0
    for _ in range(300):
        chances = [rng.betavariate(0.15, 0.35) for _ in made]
        rate = solve_rate(t[rng.random() < p] for t, p in zip(made, chances, strict=True) for _ in range(5))
        covered += rate.low <= 0.3 <= rate.high
    assert covered >= 0.95 * 300


def test_ungraded_trials_count_in_one_rate_only():
    tally = Tally(trials("+", "-", "?", "?"))
    assert (tally.rate.value, tally.rate_with_ungraded.value) == (0.5, 0.25)
    assert Tally(trials("?")).rate is None


def test_an_estimate_makes_the_cost_unknown_and_stays_out_of_the_cache_hit_rate():
    usages = Usage(input_tokens=10, cache_read_tokens=90, cost=2), Usage(input_tokens=900, cost=None)
    tally = Tally(Trial(task_id="a", outcome="solved", usage=usage) for usage in usages)
    assert (tally.usage.cost, tally.mean_cost, tally.cache_hit_rate) == (None, None, 0.9)
    assert (str(tally.spent), tally.mean_dollars) == (
        "at least $2.00 (no cost is known for 1 trial)",
        "$2.00",
    )
