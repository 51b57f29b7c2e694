import json
import subprocess
import sys
from pathlib import Path

import gepa
import pytest

from gepa_terminus import HarnessError, Price, ReflectionError, TerminusAdapter, Trial, Usage
from gepa_terminus.task import PROMPT
from tests.support.fake_harness import fake_adapter, made_up, task_names
from tests.support.scripted import tasks

CANDIDATE = {"instruction_prompt": "Be careful."}
CAUSES = {"good": "passed", "bad": "wrong_answer", "broken": "sandbox"}


def by_name(**options):
    return fake_adapter(lambda prompt, task: CAUSES[task], CAUSES, **options)


def in_turn(*causes, **options):
    remaining = list(causes)
    return fake_adapter(lambda prompt, task: remaining.pop(0), ["a"], n_concurrent=1, **options)


def test_results_come_in_batch_order_with_the_promised_shapes():
    result = by_name().evaluate(tasks("bad", "broken", "good"), CANDIDATE, capture_traces=True)
    assert result.scores == [0.25, 0, 1]
    assert [output["outcome"] for output in result.outputs] == ["failed", "ungraded", "solved"]
    assert {"task_id", "outcome", "reason", "path"} <= result.outputs[0].keys()
    assert {"messages", "instruction_prompt", "failed_reason", "success"} <= result.trajectories[0].keys()
    assert json.loads(json.dumps([result.outputs, result.trajectories])) == [
        result.outputs,
        result.trajectories,
    ]


@pytest.mark.parametrize(
    ("scoring", "scores"),
    [("partial", [1, 0.25, 0]), ("resolved", [1, 0, 0]), ("checks", [2, 1, 0]), (lambda trial: 7, [7, 7, 0])],
)
def test_each_kind_of_scoring(scoring, scores):
    assert by_name(scoring=scoring).evaluate(tasks(*CAUSES), CANDIDATE).scores == scores


def test_a_fractional_reward_is_the_partial_score():
    adapter = in_turn(made_up("a", "wrong_answer", reward=0.8))
    assert adapter.evaluate(tasks("a"), CANDIDATE).scores == [0.8]


def test_a_score_that_is_no_number_is_refused():
    with pytest.raises(ValueError, match="finite"):
        by_name(scoring=lambda trial: float("nan")).evaluate(tasks("good"), CANDIDATE)


def test_an_empty_batch_runs_nothing():
    result = TerminusAdapter().evaluate([], CANDIDATE)
    assert (result.outputs, result.scores, result.trajectories) == ([], [], [])


def test_one_run_for_each_model_and_one_trial_for_a_repeated_task():
    adapter = by_name(n_concurrent=4)
    batch = tasks("good", "bad", "good") + tasks("good", model_name="openai/other")
    assert adapter.evaluate(batch, CANDIDATE).scores == [1, 0.25, 1, 1]
    runs = {run.model_name: run.task_ids for run in adapter.harness.runs}
    assert runs == {"openai/gpt-4o-mini": ("good", "bad"), "openai/other": ("good",)}


def test_attempts_are_averaged_over_the_graded_ones():
    adapter = in_turn("passed", "wrong_answer", "provider", n_attempts=3, max_retries=0, scoring="resolved")
    result = adapter.evaluate(tasks("a"), CANDIDATE)
    assert result.scores == [0.5]
    assert result.outputs[0]["attempts"] == ["solved", "failed", "ungraded"]


def test_retried_trials_count_in_the_cost_at_the_users_prices():
    adapter = in_turn("provider", "passed", prices={"openai/gpt-4o-mini": Price(input=1e4, output=1e5)})
    [output] = adapter.evaluate(tasks("a"), CANDIDATE).outputs
    assert (output["outcome"], output["retries"]) == ("solved", 1)
    assert output["usage"]["cost"] == adapter.usage.cost == 4


def test_reflection_sees_graded_trials_only():
    adapter = by_name()
    result = adapter.evaluate(tasks(*CAUSES), CANDIDATE, capture_traces=True)
    good, bad = adapter.make_reflective_dataset(CANDIDATE, result, ["instruction_prompt"])[
        "instruction_prompt"
    ]
    assert list(good) == ["Message History", "Instruction Prompt", "Feedback"]
    assert good["Feedback"] == "Successfully solved the task!"
    assert bad["Feedback"].startswith("Failed to solve the task. Reason: ")
    assert "test_goal" in bad["Feedback"]


def test_an_unknown_task_is_refused_before_anything_runs():
    adapter = by_name()
    with pytest.raises(HarnessError, match="did you mean 'good'"):
        adapter.batch_evaluate([(CANDIDATE, tasks("bad")), (CANDIDATE, tasks("god"))])
    assert adapter.harness.calls == []


@pytest.mark.parametrize("option", [{"n_concurrent": 0}, {"n_attempts": 1.5}, {"scoring": "best"}])
def test_bad_options_are_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        TerminusAdapter(**option)


def plain_gepa(adapter, reflection_lm, budget):
    names = task_names(8)
    return gepa.optimize(
        CANDIDATE,
        tasks(*names[:4]),
        tasks(*names[4:]),
        adapter=adapter,
        reflection_lm=reflection_lm,
        max_metric_calls=budget,
    )


def test_an_outage_in_the_seeds_validation_favours_no_later_candidate():
    def behave(prompt, task):
        if task in ("job-04", "job-05", "job-06"):
            return "provider" if prompt == CANDIDATE[PROMPT] else "passed"
        return "passed" if task < "job-04" and prompt != CANDIDATE[PROMPT] else "timeout"

    adapter, reflect = fake_adapter(behave), lambda _: "```\nAnother.\n```"
    assert plain_gepa(adapter, reflect, 16).val_aggregate_scores == [0, 0]
    assert adapter.batch_evaluate([({PROMPT: "Another."}, tasks("job-04"))])[0].scores == [1]
    adapter.harness.behave = lambda prompt, task: behave(prompt, task).replace("provider", "passed")
    assert plain_gepa(adapter, reflect, 16).val_aggregate_scores == [0.75, 0.75]


@pytest.mark.parametrize(("fault", "score"), [("provider", 1), ("empty_replies", 0.5)])
def test_a_later_candidate_loses_only_by_faults_of_its_own(fault, score):
    def behave(prompt, task):
        if prompt == CANDIDATE[PROMPT]:
            return "timeout" if task < "job-04" else "passed"
        return fault if task > "job-05" else "passed"

    result = plain_gepa(fake_adapter(behave), lambda _: "```\nAnother.\n```", 16)
    assert result.val_aggregate_scores[:2] == [1, score]


def test_outside_gepa_an_outage_changes_no_other_candidates_score():
    adapter = fake_adapter(lambda prompt, task: "provider" if prompt == CANDIDATE[PROMPT] else "passed")
    adapter.evaluate(tasks("job-01"), {PROMPT: "First."})
    assert adapter.evaluate(tasks("job-00"), CANDIDATE).scores == [0]
    assert adapter.evaluate(tasks("job-00"), {PROMPT: "Another."}).scores == [1]


def test_plain_gepa_reflects_on_partly_passed_tasks_and_improves():
    adapter = fake_adapter(lambda prompt, task: "passed" if "twice" in prompt else "wrong_answer")
    result = plain_gepa(adapter, lambda request: "```\nLook twice.\n```", 14)
    assert result.best_candidate == {"instruction_prompt": "Look twice."}


@pytest.mark.parametrize("reflection_lm", [lambda request: 1 / 0, lambda request: "```\nBe careful.\n```"])
def test_plain_gepa_is_stopped_when_reflection_gives_no_candidate(reflection_lm):
    adapter = fake_adapter(lambda prompt, task: "wrong_answer")
    with pytest.raises(ReflectionError, match="gepa's log"):
        plain_gepa(adapter, reflection_lm, 400)
    assert len(adapter.harness.calls) <= 4 + 5 * 6


def test_a_trial_survives_its_summary():
    trial = made_up("a", "timeout", evidence="its limit was 5 s")
    assert Trial(**json.loads(json.dumps(trial.summary()))) == trial


def test_the_library_loads_neither_litellm_nor_a_harness():
    script = (
        "import sys; from gepa_terminus import TerminusAdapter, compare, optimize, read_run;"
        "TerminusAdapter(); print({'litellm', 'terminal_bench', 'harbor'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_the_users_prices_do_not_make_uncounted_tokens_free():
    uncounted = made_up("a", "passed", usage=Usage(cost=None))
    adapter = in_turn(uncounted, prices={"openai/gpt-4o-mini": Price(input=1, output=1)})
    adapter.evaluate(tasks("a"), CANDIDATE)
    assert adapter.usage.cost is None


@pytest.mark.parametrize("lazy", [False, True])
def test_a_trial_survives_its_json(lazy):
    trial = made_up("a", "timeout", evidence="its limit was 5 s", path=Path("runs/a"), reward=None)
    if lazy:
        trial = trial.replace(
            usage=lambda usage=trial.usage: usage, transcript=lambda it=trial.transcript: it
        )
    copy = Trial.model_validate_json(trial.model_dump_json())
    assert (copy, copy.transcript, copy.reward) == (trial, trial.transcript, None)
    assert Trial(**trial.model_dump()).messages == trial.messages != []


@pytest.mark.parametrize("progress", [True, False])
def test_plain_gepa_shows_each_trial_and_a_call_of_ones_own_shows_none(capsys, progress):
    adapter = fake_adapter(
        lambda prompt, task: "passed" if "twice" in prompt else "timeout", progress=progress
    )
    plain_gepa(adapter, lambda request: "```\nLook twice.\n```", 14)
    log = capsys.readouterr().err
    assert log.count(" solved  ") + log.count(" failed  ") == progress * len(adapter.harness.calls)
    adapter.evaluate(tasks("job-00"), CANDIDATE)
    assert capsys.readouterr().err == ""
