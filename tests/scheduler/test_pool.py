import logging
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gepa_terminus import HarnessError, Usage
from gepa_terminus.scheduler._throttle import Throttle
from gepa_terminus.trial import Transcript
from tests.support.fake_harness import fake_adapter, made_up, task_names
from tests.support.scripted import MODEL, tasks

CANDIDATE = {"instruction_prompt": "Be careful."}
NAMES = task_names(4)


@given(
    slots=st.integers(1, 5),
    attempts=st.integers(1, 2),
    batches=st.lists(st.lists(st.sampled_from(NAMES), max_size=6), min_size=1, max_size=3),
    faults=st.lists(st.sampled_from(["provider", "rate_limit", "tests_timeout", None]), max_size=8),
)
def test_any_work_keeps_to_the_limit_and_each_result_is_its_own(slots, attempts, batches, faults):
    def truth(prompt, task):
        return "passed" if (int(prompt) + NAMES.index(task)) % 2 else "wrong_answer"

    pending = iter(faults)
    adapter = fake_adapter(
        lambda *args: next(pending, None) or truth(*args), n_concurrent=slots, n_attempts=attempts
    )
    items = [({"instruction_prompt": str(number)}, tasks(*batch)) for number, batch in enumerate(batches)]
    results = adapter.batch_evaluate(items)

    assert adapter.harness.most_slots <= slots
    assert 0 < adapter.pool.idle_slots <= slots
    assert all(attempts <= count <= 3 * attempts for count in Counter(adapter.harness.calls).values())
    for number, (batch, result) in enumerate(zip(batches, results, strict=True)):
        assert [output["task_id"] for output in result.outputs] == batch
        for task, output, score in zip(batch, result.outputs, result.scores, strict=True):
            expected = 1 if truth(number, task) == "passed" else 0.25
            assert score == (0 if output["outcome"] == "ungraded" else expected)


def test_threads_share_the_one_limit():
    adapter = fake_adapter(lambda prompt, task: time.sleep(0.005) or "passed", n_concurrent=3)
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda _: adapter.evaluate(tasks(*NAMES[:2]), CANDIDATE), range(8)))
    assert [result.scores for result in results] == [[1, 1]] * 8
    assert adapter.harness.most_slots <= 3


def test_the_longest_trials_start_first():
    adapter = fake_adapter(
        lambda prompt, task: made_up(task, "passed", seconds=1 + NAMES.index(task)), n_concurrent=1
    )
    adapter.evaluate(tasks(*NAMES), CANDIDATE)
    adapter.batch_evaluate([(CANDIDATE, tasks(*NAMES[:2])), (CANDIDATE, tasks(*NAMES[2:]))])
    assert [task for _, task in adapter.harness.calls[4:]] == NAMES[::-1]


@pytest.mark.parametrize(("cause", "trials"), [("timeout", 1), ("sandbox", 3), ("tests_unreadable", 2)])
def test_only_ungraded_trials_are_retried_and_paid_faults_only_once(cause, trials):
    adapter = fake_adapter(lambda prompt, task: cause)
    adapter.evaluate(tasks("job-00"), CANDIDATE)
    assert len(adapter.harness.calls) == trials


@pytest.mark.parametrize(("cause", "cure"), [("bad_key", "valid key"), ("no_credit", "Add credit")])
def test_a_fault_that_hits_every_trial_raises_at_once(cause, cure):
    adapter = fake_adapter(lambda prompt, task: cause, n_concurrent=1)
    with pytest.raises(HarnessError, match=cure):
        adapter.batch_evaluate([(CANDIDATE, tasks(name)) for name in NAMES])
    assert len(adapter.harness.calls) == 1


def test_an_outage_raises_and_broken_tasks_do_not():
    names = task_names(30)
    with pytest.raises(HarnessError, match="in a row"):
        fake_adapter(lambda prompt, task: "provider").evaluate(tasks(*names), CANDIDATE)
    adapter = fake_adapter(lambda prompt, task: "sandbox" if task in names[:8] else "passed")
    assert sum(adapter.evaluate(tasks(*names), CANDIDATE).scores) == 22


def test_a_crash_in_the_harness_is_raised_and_the_pool_still_works():
    adapter = fake_adapter(lambda prompt, task: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        adapter.evaluate(tasks(*NAMES), CANDIDATE)
    adapter.harness.behave = lambda prompt, task: "passed"
    assert adapter.evaluate(tasks(*NAMES), CANDIDATE).scores == [1] * 4


def test_concurrency_backs_off_under_rate_limits_and_recovers():
    throttle = Throttle(8)
    slots = []
    for cause in ["rate_limit"] * 4 + ["passed"] * 9:
        throttle.note(made_up("a", cause))
        slots.append(throttle.slots)
    assert slots == [4, 2, 1, 1, 2, 3, 4, 5, 6, 7, 8, 8, 8]


@pytest.mark.parametrize(("cache_reads", "warnings"), [(0, 1), (10_000, 0)])
def test_long_conversations_without_cache_reads_warn_once(caplog, cache_reads, warnings):
    usage = Usage(input_tokens=90_000, cache_read_tokens=cache_reads)
    trial = made_up("a", "passed", usage=usage, model_name=MODEL, transcript=Transcript(actions=["ls"] * 9))
    with caplog.at_level(logging.WARNING):
        fake_adapter(lambda _, task: trial.replace(task_id=task)).evaluate(tasks(*NAMES), CANDIDATE)
    assert caplog.text.count("prompt caching") == warnings
