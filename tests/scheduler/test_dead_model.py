"""A model that has never answered ends the run. One that has is waited for."""

import pytest

from gepa_terminus import HarnessError, Usage
from gepa_terminus.harnesses import Activity
from gepa_terminus.harnesses._pins import has_answered
from gepa_terminus.scheduler._health import DeadModelDetector
from tests.support.fake_harness import fake_adapter, made_up, task_names
from tests.support.scripted import MODEL, tasks

CANDIDATE = {"instruction_prompt": "Be careful."}


def unanswered(_, task):
    return made_up(task, "provider", evidence="Connection refused", usage=Usage())


@pytest.mark.parametrize("slots", [1, 6])
@pytest.mark.parametrize("count", [1, 2, 4, 30])
def test_a_dead_model_ends_the_run_in_the_second_round(count, slots):
    adapter = fake_adapter(unanswered, n_concurrent=slots)
    with pytest.raises(HarnessError, match=r"never answered.*api_base.*Connection refused"):
        adapter.evaluate(tasks(*task_names(count)), CANDIDATE)

    detector = DeadModelDetector(slots)
    for task in task_names(count):
        detector.expect(task)
    with pytest.raises(HarnessError, match=f"in {min(count, slots) + 1} trials"):
        for task in task_names(count) * 3:
            detector.note(unanswered("", task), last_try=False)


def test_it_does_so_without_retries_and_beside_a_broken_task():
    def behave(prompt, task):
        return made_up(task, "sandbox", usage=Usage()) if task == "job-00" else unanswered(prompt, task)

    with pytest.raises(HarnessError, match="never answered"):
        fake_adapter(behave, max_retries=0).evaluate(tasks(*task_names(3)), CANDIDATE)


@pytest.mark.parametrize("count", [1, 4, 30])
def test_an_outage_of_one_round_is_survived(count):
    first_round = dict.fromkeys(task_names(6), unanswered)
    adapter = fake_adapter(lambda prompt, task: first_round.pop(task, lambda *_: "passed")(prompt, task))
    assert adapter.evaluate(tasks(*task_names(count)), CANDIDATE).scores == [1] * count


@pytest.mark.parametrize("slots", [1, 6])
def test_one_refused_task_does_not_end_the_run(slots):
    def behave(prompt, task):
        return unanswered(prompt, task) if task == "job-00" else "passed"

    adapter = fake_adapter(behave, n_concurrent=slots, n_attempts=2)
    assert adapter.evaluate(tasks(*task_names(2)), CANDIDATE).scores == [0, 1]


def test_an_answer_in_a_running_trial_counts():
    adapter = fake_adapter(unanswered)
    adapter.harness.activity = lambda run, task: Activity("working", 1, "ls")
    assert adapter.evaluate(tasks(*task_names(2)), CANDIDATE).scores == [0, 0]


def test_a_resumed_study_knows_that_its_model_has_answered(tmp_path):
    with fake_adapter(lambda *_: "passed", study_dir=tmp_path) as adapter:
        adapter.evaluate(tasks("job-00"), CANDIDATE)
    with fake_adapter(unanswered, study_dir=tmp_path) as adapter:
        assert adapter.evaluate(tasks("job-01"), CANDIDATE).scores == [0]
        assert has_answered(adapter.harness.runs[0].pins, MODEL)
        with pytest.raises(HarnessError, match="openai/other has never answered"):
            adapter.evaluate(tasks("job-01", model_name="openai/other"), CANDIDATE)
