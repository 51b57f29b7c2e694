import random
import shutil
import sqlite3
from contextlib import closing

import gepa
import pytest

from gepa_terminus import HarnessError, compare
from gepa_terminus._events import Events
from gepa_terminus.evaluation._paired_test import PairedTest
from gepa_terminus.report import load_report
from gepa_terminus.study._store import Purpose
from gepa_terminus.task import PROMPT
from tests.report.studies import NAMES, SEED, TEST, TRAIN, VAL, adapter_in, needs_habit, search, shown, teach
from tests.support.scripted import tasks


def held_out(report):
    [verdict] = [verdict for verdict in report.findings.verdicts if verdict.stage == "held-out"]
    return verdict.comparison


def page_of(report, folder):
    report.write_html(folder / "page.html")
    return (folder / "page.html").read_text()


def test_a_finished_study_gives_what_optimize_returned(finished):
    study, result = finished
    report = load_report(study)
    content = report.as_dict()
    assert held_out(report) == result.comparison
    assert result.comparison.verdict == content["verdicts"][0]["verdict"] == "improved"
    assert f"Held-out verdict, {result.comparison}" in shown(report)
    assert content["candidates"][content["search"]["leader"]]["components"] == result.best_candidate
    assert (content["totals"]["trials"], content["totals"]["usage"]["cost"]) == (
        result.n_trials,
        result.usage.cost,
    )
    stages = {(row["stage"], row["task_id"]) for row in content["trials"]}
    assert {task for stage, task in stages if stage == "held-out"} == set(NAMES[8:])
    assert {task for stage, task in stages if stage == "validation"} == set(NAMES[4:8])


def test_a_study_is_found_from_its_file_and_from_the_folder_above(finished):
    study, result = finished
    for path in (study / "study.sqlite3", study.parent):
        assert held_out(load_report(path)) == result.comparison


def test_the_verdict_is_that_of_the_last_call_despite_faults_and_an_earlier_test(tmp_path):
    rng = random.Random(1)

    def noisy(prompt, task):
        return rng.choice([needs_habit(prompt, task)] * 6 + ["passed", "provider", "tests_timeout"])

    for budget in (40, 90):
        result = search(adapter_in(tmp_path, noisy), budget=budget)
        assert held_out(load_report(tmp_path / "study")) == result.comparison
    assert result.comparison.baseline.ungraded + result.comparison.candidate.ungraded


def test_attempts_beyond_those_that_the_test_took_stay_out_of_its_verdict(finished, tmp_path):
    study, result = finished
    shutil.copytree(study, tmp_path / "study")
    attempts = result.comparison.baseline.trials
    with adapter_in(tmp_path, lambda prompt, task: "passed") as adapter:
        sides = {PROMPT: SEED}, result.best_candidate
        jobs = PairedTest(adapter.pool, TEST[:2], sides, Purpose.HELD_OUT, {}).fixed_jobs(attempts)
        adapter.pool.run(([job] for job in jobs), None, Events())
    assert held_out(load_report(tmp_path / "study")) == result.comparison


def test_a_seed_that_stays_best_is_inconclusive(tmp_path):
    adapter = adapter_in(tmp_path, lambda prompt, task: needs_habit("look" if prompt == SEED else "", task))
    result = search(adapter, budget=30)
    report = load_report(tmp_path / "study")
    assert held_out(report) == result.comparison
    assert "No candidate did better than the seed" in page_of(report, tmp_path)


def test_a_study_in_use_has_no_verdict_until_its_test_is_over(tmp_path):
    seen = {}

    def look_in(prompt, task):
        if (stage := "test" if task in NAMES[8:] else "search") == "test" or not seen:
            seen[stage] = load_report(tmp_path / "study")
        return needs_habit(prompt, task)

    search(adapter_in(tmp_path, look_in), budget=36)
    assert not any(report.findings.verdicts for report in seen.values())
    assert "The search has not finished" in shown(seen["search"])
    assert "it has 15 trials so far" in shown(seen["test"])
    assert all("<h1>No verdict yet</h1>" in page_of(report, tmp_path) for report in seen.values())


def test_without_a_test_set_there_is_no_verdict(tmp_path):
    search(adapter_in(tmp_path), test=None, budget=16)
    report = load_report(tmp_path / "study")
    assert not report.findings.verdicts
    assert "It had no test set" in shown(report)


def test_trials_of_another_agent_stay_out_of_the_searchs_scores(tmp_path):
    with adapter_in(tmp_path, lambda prompt, task: "passed") as other:
        other.harness.options = {"agent": "another"}
        other.evaluate(VAL, {PROMPT: SEED})
    search(adapter_in(tmp_path), test=None, budget=16)
    content = load_report(tmp_path / "study").as_dict()
    assert content["candidates"][0]["score"]["value"] == 0
    assert [row["outcome"] for row in content["trials"] if row["stage"] == "other"] == ["solved"] * len(VAL)


def test_plain_gepa_is_scored_on_the_tasks_that_its_candidates_share(tmp_path):
    with adapter_in(tmp_path) as adapter:
        options = {"adapter": adapter, "reflection_lm": teach, "max_metric_calls": 20}
        result = gepa.optimize({PROMPT: SEED}, TRAIN[:2], TEST, reflection_minibatch_size=1, **options)
        adapter.evaluate(TRAIN[:1], {PROMPT: "Lucky: look."})
    report = load_report(tmp_path / "study")
    *searched, lucky = report.as_dict()["candidates"]
    assert len(searched) == len(result.candidates) > 1
    assert searched[0]["score"]["value"] == 0 < searched[1]["score"]["value"]
    assert lucky["score"] is None
    assert lucky["name"] not in shown(report)
    assert "No held-out test is recorded" in page_of(report, tmp_path)


def test_each_compared_pair_has_its_own_verdict(tmp_path):
    with adapter_in(tmp_path) as adapter:
        comparison = compare(adapter, TEST, SEED, "look", n_attempts=1)
        report = load_report(tmp_path / "study")
        [verdict] = report.findings.verdicts
        assert "<h1>Inconclusive</h1>" in page_of(report, tmp_path)
        assert (verdict.stage, verdict.comparison) == ("comparison", comparison)
        second = compare(adapter, TEST[:1], "wait", "look, wait", n_attempts=1)
    verdicts = load_report(tmp_path / "study").findings.verdicts
    assert [verdict.comparison for verdict in verdicts] == [comparison, second]


def test_a_comparison_has_no_verdict_until_all_that_it_planned_is_done(tmp_path):
    def compared(prompt, n_attempts, credit=99):
        trials = iter(range(credit, -99, -1))
        with adapter_in(
            tmp_path, lambda *asked: needs_habit(*asked) if next(trials) > 0 else "no_credit"
        ) as a:
            return compare(a, TEST, SEED, prompt, n_attempts=n_attempts)

    def verdicts():
        return [verdict.comparison for verdict in load_report(tmp_path / "study").findings.verdicts]

    first = compared("look", 2)
    with pytest.raises(HarnessError):
        compared("look, wait", 2, credit=len(TEST) + 1)
    assert verdicts() == [first]
    assert "A comparison has no verdict yet" in shown(load_report(tmp_path / "study"))
    compared("look, wait", 1)  # It costs nothing, and settles for less than was planned.
    assert verdicts() == [first]

    second = compared("look, wait", 2)
    assert [comparison.interval for comparison in verdicts()] == [first.interval, second.interval]
    assert "no verdict yet" not in shown(load_report(tmp_path / "study"))


def test_a_study_that_has_no_trial_yet(tmp_path):
    with adapter_in(tmp_path) as adapter:
        adapter.study.open()
        report = load_report(tmp_path / "study")
    assert "Trials: 0" in shown(report)
    assert "No trial was graded" in page_of(report, tmp_path)


def test_a_folder_without_trials_is_an_error(tmp_path):
    with pytest.raises(ValueError, match="holds no trials"):
        load_report(tmp_path)
    with pytest.raises(FileNotFoundError, match="does not exist"):
        load_report(tmp_path / "missing")


def test_one_models_trials_never_make_a_gain_for_another(tmp_path):
    with adapter_in(tmp_path) as adapter:
        returned = []
        for model, cause, prompt in (("weak", "wrong_answer", "One."), ("strong", "passed", "Another.")):
            adapter.harness.behave = lambda *_, cause=cause: cause
            returned.append(compare(adapter, tasks(*NAMES, model_name=model), SEED, prompt, n_attempts=1))
    report = load_report(tmp_path / "study")
    assert [verdict.comparison for verdict in report.findings.verdicts] == returned
    assert [rate["solve_rate"]["value"] for rate in report.as_dict()["rates"]] == [0, 0, 1, 1]
    assert "Candidate 2, strong against Candidate 0, strong" in shown(report)


def test_a_test_that_the_budget_never_reached_has_no_task(finished, tmp_path):
    study = shutil.copytree(finished[0], tmp_path / "study")
    with closing(sqlite3.connect(study / "study.sqlite3")) as database, database:
        database.execute("DELETE FROM trials WHERE purpose LIKE 'held-out%'")
        database.execute("DELETE FROM notes WHERE name LIKE 'looks/%'")
    report = load_report(study)
    assert (held_out(report).verdict, len(held_out(report).left_out)) == ("inconclusive", len(TEST))
    assert "No task was graded on both sides" in page_of(report, tmp_path)
