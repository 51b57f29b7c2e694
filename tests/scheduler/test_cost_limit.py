"""`max_cost` holds whatever a trial does."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gepa_terminus import BudgetError, Cause, Price, TerminusAdapter, Usage, compare, evaluate
from gepa_terminus._pricing import priced, priced_call
from gepa_terminus.demo._endpoint import completion
from gepa_terminus.harnesses._meter import OverBudgetError, SharedTotal
from gepa_terminus.reflection._lm import Reflector
from tests.support import studies
from tests.support.fake_harness import FakeHarness, fake_adapter, made_up, task_names
from tests.support.kits import KITS
from tests.support.scripted import MODEL, act, flag_task, tasks

TASKS = tasks(*task_names(40))
LONG_CONTEXT_MODEL = "gemini/gemini-2.5-pro"


@pytest.mark.engine
@pytest.mark.parametrize("name", KITS)
def test_looping_trials_stop_at_the_limit_and_are_no_score(name, model, workspace):
    usage = {"prompt_tokens": 10, "completion_tokens": 4000, "total_tokens": 4010}
    model.respond = lambda request: completion(act(request, "ls\n", seconds=0.1), usage=usage)
    names = ["first", "second", "third"]
    adapter = KITS[name].adapter(map(flag_task, names), prices={MODEL: Price(input=0, output=10)})
    trials = evaluate(adapter, tasks(*names), "Go on.", max_cost=1.5).findings.total.trials
    assert 1.4 < 0.04 * len(model.requests) <= 1.5
    assert adapter.usage.cost == pytest.approx(0.04 * len(model.requests))
    assert {trial.cause for trial in trials} == {Cause.OVER_BUDGET}


@given(st.lists(st.floats(0.2, 1.5), min_size=1, max_size=4), st.floats(2, 4))
def test_trials_that_share_a_total_never_pass_it(costs, limit):
    total, spent = SharedTotal(), []
    total.update(limit)

    def loop(meter, cost):
        with pytest.raises(OverBudgetError):
            while True:
                reserved = meter.reserve(100)
                meter.charge(Usage(cost=cost))
                spent.append(cost)
                meter.release(reserved)

    first, *others = sorted(costs, reverse=True)  # No call is dearer than the first that was seen.
    (opening := total.meter(MODEL, {})).charge(Usage(cost=first))
    with ThreadPoolExecutor() as threads:
        list(threads.map(loop, [opening, *(total.meter(MODEL, {}) for _ in others)], [first, *others]))
    assert limit - first - 0.01 < first + sum(spent) <= limit


def test_trials_whose_cost_comes_late_start_slowly_and_reserve_by_the_dearest():
    turns, running, seen, lock = itertools.count(), set(), [], threading.Lock()

    def behave(prompt, task):
        with lock:
            running.add(task)
            seen.append(len(running))
        time.sleep(0.02)
        running.remove(task)
        return made_up(task, "passed", cost=0.1 if next(turns) in range(1, 9) else 4)

    evaluate(adapter := fake_adapter(behave, n_concurrent=16), TASKS, "Go.", max_cost=20)
    assert seen[:2] == [1, 1]
    assert 15 < adapter.usage.cost <= 20


def test_a_runaway_trial_of_the_search_leaves_the_test_its_money():
    class Metered(FakeHarness):
        def uses_meter(self):
            return True

        def run(self, run):
            [trial] = super().run(run)
            cost = 0
            with suppress(OverBudgetError):
                while not cost or len(self.calls) == 70:
                    reserved = run.meter.reserve(100)
                    run.meter.charge(Usage(cost=0.5))
                    run.meter.release(reserved)
                    cost += 0.5
                yield trial
                return
            yield made_up(trial.task_id, "over_budget", cost=cost)

    adapter = TerminusAdapter(1, harness=Metered(studies.any_edit_helps))
    result = studies.run(adapter, studies.babbler(), max_cost=100)
    assert 95 < result.usage.cost <= 100
    assert (result.comparison.n_tasks, result.comparison.verdict) == (10, "improved")


def test_a_comparison_keeps_to_its_limit_over_all_its_calls(tmp_path):
    adapter = fake_adapter(lambda prompt, task: "passed" if prompt == "B" else "timeout", study_dir=tmp_path)
    first = compare(adapter, TASKS, "A", "B", max_cost=10)
    assert 8 < adapter.usage.cost <= 10
    assert (first.verdict, first.n_tasks + len(first.left_out)) == ("improved", 40)
    assert compare(adapter, TASKS, "A", "B", max_cost=10) == first
    assert compare(adapter, TASKS, "A", "B", max_cost=20).n_tasks > first.n_tasks
    assert 18 < adapter.usage.cost <= 20


def test_an_evaluation_says_what_its_limit_left_out():
    adapter = fake_adapter(lambda *_: "passed")
    assert (
        "35 of 40 still to run" in evaluate(adapter, TASKS, "Go.", max_metric_calls=5).as_dict()["caveats"][0]
    )
    with pytest.raises(BudgetError, match="no known price"):
        evaluate(adapter, tasks("job-00", model_name="openai/mine"), "Go.", max_cost=5)


@pytest.mark.parametrize("discount", [None, 0.5])
def test_reflection_pays_the_rate_of_its_service_tier(model, discount):
    reply = completion("ok", usage={"prompt_tokens": 10**6, "completion_tokens": 0, "total_tokens": 10**6})
    reply.body.update(service_tier="priority", model="gpt-5")
    model.respond = lambda _: reply
    prices = {"openai/gpt-5": Price(input=1.25 * discount, output=10)} if discount else {}
    usage = Reflector("openai/gpt-5", prices, {"service_tier": "priority"})("Hello.").usage
    assert usage.cost == pytest.approx(2.5 * (discount or 1))


def test_a_recorded_call_pays_the_rate_of_a_long_context():
    usage = Usage(input_tokens=300_000)
    assert priced_call(usage, LONG_CONTEXT_MODEL).cost == pytest.approx(
        2 * priced(usage, LONG_CONTEXT_MODEL).cost
    )
