"""Learning from earlier runs, and working on one pattern at a time. All trials are made up."""

import re

import pytest

from gepa_terminus import Transcript, evaluate
from tests.support.fake_harness import fake_adapter, made_up
from tests.support.scripted import tasks
from tests.support.studies import NAMES, SEED, TEST, TRAIN, VAL, babbler, needs_habit, run, teach

pytestmark = pytest.mark.usefixtures("workspace")


def with_transcript(task, cause, said, **fields):
    messages = [{"role": "user", "content": f"Do {task}."}, {"role": "assistant", "content": said}]
    return made_up(task, cause, transcript=Transcript(messages=messages, actions=[said]), **fields)


def earlier_study(behave, model="openai/gpt-4o-mini", names=NAMES):
    with fake_adapter(behave, study_dir="earlier") as adapter:
        evaluate(adapter, tasks(*names, model_name=model), SEED, progress=False)
    return "earlier"


@pytest.mark.parametrize("strategy", ["race", "gepa"])
def test_the_first_reflection_precedes_every_trial_and_only_training_transcripts_reach_any(strategy):
    earlier = earlier_study(lambda _, task: with_transcript(task, "wrong_answer", f"echo earlier-{task}"))
    adapter, requests = fake_adapter(needs_habit), []

    def reflect(request):
        requests.append((len(adapter.harness.calls), request))
        return teach(request)

    result = run(adapter, reflect, prior_runs=[earlier], strategy=strategy)

    assert requests[0][0] == 0 and "a trial of an earlier run" in requests[0][1]
    shown = {task for _, request in requests for task in re.findall(r"earlier-(job-\d+)", request)}
    assert shown and shown <= {task.task_id for task in TRAIN}
    assert result.comparison.verdict == "improved"


@pytest.mark.parametrize("model", ["openai/gpt-4o-mini", "openai/gpt-5"])
def test_an_earlier_run_is_no_score_and_no_side_of_the_verdict(model):
    """The seed failed everything then, and passes most now. Edits do nothing."""
    earlier = earlier_study(lambda *_: "wrong_answer", model)
    adapter = fake_adapter(lambda _, task: "wrong_answer" if task in NAMES[:2] else "passed")

    result = run(adapter, babbler(), prior_runs=[earlier])

    assert result.comparison.verdict == "inconclusive" and result.best_score == 1
    assert {(SEED, task.task_id) for task in VAL} <= set(adapter.harness.calls)
    assert result.n_trials == len(adapter.harness.calls)


def test_a_held_out_task_under_a_training_tasks_old_name_is_not_shown():
    def renamed(_, task):
        instruction = f"Do {TEST[0].task_id if task == NAMES[0] else task}."
        return with_transcript(task, "wrong_answer", f"echo earlier-{task}", instruction=instruction)

    requests = []
    earlier = earlier_study(renamed, names=NAMES[:2])
    run(fake_adapter(needs_habit), lambda it: requests.append(it) or teach(it), prior_runs=earlier)
    assert set(re.findall(r"earlier-(job-\d+)", "".join(requests))) == {NAMES[1]}


def test_runs_of_other_tasks_are_refused_before_any_trial():
    earlier = earlier_study(lambda *_: "passed", names=["job-39"])
    adapter = fake_adapter(needs_habit, NAMES)
    with pytest.raises(ValueError, match="earlier has no graded trial of these tasks"):
        run(adapter, prior_runs=[earlier])
    assert not adapter.harness.calls


def test_each_reflection_has_one_pattern_the_broadest_fixable_first_and_remembers_its_edits():
    causes = dict(zip(NAMES, ["refusal"] * 4 + ["invalid_replies"] * 3 + ["context_overflow"], strict=False))

    def behave(_, task):
        return causes.get(task, "passed")

    requests, babble = [], babbler()
    run(
        fake_adapter(behave, n_concurrent=1),
        lambda it: requests.append(it) or babble(it),
        prior_runs=[earlier_study(behave)],
    )

    shown = [{causes[task] for task in re.findall(r"Do (job-\d+)", request)} for request in requests]
    assert shown[0] == {"invalid_replies"} and all(len(kinds) == 1 for kinds in shown)
    assert set().union(*shown) == set(causes.values())
    again = requests[shown.index(shown[0], 1)]
    assert "+Mind the aaaa." in again


@pytest.mark.parametrize("other", ["", "agent", "address", "model"])
def test_the_seeds_trials_are_taken_over_only_from_the_very_same_set_up(other, monkeypatch):
    earlier = earlier_study(needs_habit, "openai/gpt-5" if other == "model" else "openai/gpt-4o-mini")
    adapter = fake_adapter(needs_habit, study_dir="study")
    if other == "agent":
        adapter.harness.options["agent"] = "another"
    if other == "address":
        monkeypatch.setenv("OPENAI_API_BASE", "http://localhost:1/v1")

    result = run(adapter, prior_runs=[earlier])

    ran = {task for prompt, task in adapter.harness.calls if prompt == SEED}
    assert [task.task_id in ran for task in VAL] == [bool(other)] * len(VAL)
    assert {task.task_id for task in TEST} <= ran and result.n_trials == len(adapter.harness.calls)
    assert run(adapter).comparison == result.comparison and len(adapter.harness.calls) == result.n_trials
