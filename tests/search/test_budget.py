import itertools

import pytest

from gepa_terminus import Price
from gepa_terminus.task import PROMPT
from tests.support.fake_harness import fake_adapter, made_up
from tests.support.studies import NAMES, SEED, TEST, any_edit_helps, babbler, needs_habit, run


class Paid:
    """A reflection function that keeps its cost, as `gepa.lm.LM` does."""

    def __init__(self, cost):
        self.total_cost, self._cost, self._babble = 0, cost, babbler()

    def __call__(self, request):
        self.total_cost += self._cost
        return self._babble(request)


@pytest.mark.parametrize("slots", [1, 6])
@pytest.mark.parametrize(("trial", "reflection"), [(0.5, 2), (0.01, 2), (0.01, 9), (0.01, 30)])
def test_the_cost_limit_covers_reflection_and_the_test(slots, trial, reflection):
    adapter = fake_adapter(
        lambda p, task: made_up(task, any_edit_helps(p, task), cost=trial), n_concurrent=slots
    )
    result = run(adapter, lm := Paid(reflection), max_cost=50)
    assert result.usage.cost == pytest.approx(trial * len(adapter.harness.calls) + lm.total_cost)
    assert 30 < result.usage.cost <= 50
    assert (result.comparison.n_tasks, result.comparison.verdict) == (10, "improved")


@pytest.mark.parametrize("reflection", [2, 6])
def test_free_trials_go_on_after_reflection_has_spent_the_dollars(reflection):
    adapter = fake_adapter(any_edit_helps, prices={TEST[0].model_name: Price(input=0, output=0)})
    result = run(adapter, lm := Paid(reflection), max_cost=5)
    assert lm.total_cost <= max(5, reflection)
    assert result.comparison.verdict == "improved"


@pytest.mark.parametrize("odd_one", [0, 20, NAMES[15]])
def test_one_trial_of_unknown_cost_ends_neither_the_search_nor_the_test(odd_one):
    counter = itertools.count()

    def behave(prompt, task):
        unknown = next(counter) == odd_one or (prompt, task) == (SEED, odd_one)
        return made_up(task, needs_habit(prompt, task), cost=None if unknown else 0.5)

    adapter = fake_adapter(behave, n_concurrent=1)
    result = run(adapter, max_cost=60)
    assert result.best_candidate[PROMPT] != SEED
    assert result.comparison.n_tasks == 10
    assert 0.5 * len(adapter.harness.calls) <= 60
