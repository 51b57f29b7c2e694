import shutil
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from gepa_terminus import HarnessError, Price, StudyError, read_run
from gepa_terminus.study._store import FORMAT_VERSION, StudyReader
from gepa_terminus.task import TaskInfo
from tests.support.fake_harness import fake_adapter, task_names
from tests.support.scripted import tasks
from tests.support.stored_study import run_stored_study

CANDIDATE = {"instruction_prompt": "Be careful."}
BATCH = tasks("job-00")


@pytest.fixture
def adapter_of(tmp_path):
    return lambda cause="passed", **options: fake_adapter(lambda *_: cause, study_dir=tmp_path, **options)


def test_without_a_study_every_evaluation_is_fresh():
    adapter = fake_adapter(lambda *_: "passed")
    for _ in range(2):
        adapter.evaluate(BATCH, CANDIDATE)
    assert len(adapter.harness.calls) == 2


def test_a_stored_trial_is_reused_whole(adapter_of):
    with adapter_of("wrong_answer") as first, adapter_of() as second:
        assert first.evaluate(BATCH, CANDIDATE) == second.evaluate(BATCH, CANDIDATE)
    assert second.harness.calls == []


def test_one_stored_trial_never_stands_for_several_attempts(adapter_of):
    adapter_of("wrong_answer").evaluate(BATCH, CANDIDATE)
    adapter = adapter_of(n_attempts=4, scoring="resolved")
    assert adapter.evaluate(BATCH, CANDIDATE).scores == [0.75]
    assert len(adapter.harness.calls) == 3


@pytest.mark.parametrize("changed", ["prompt", "model", "task", "agent", "ungraded"])
def test_nothing_is_reused_across_a_change(adapter_of, changed):
    adapter_of("provider" if changed == "ungraded" else "wrong_answer").evaluate(BATCH, CANDIDATE)
    adapter = adapter_of()
    if changed == "task":
        adapter.harness.infos["job-00"] = TaskInfo(task_id="job-00", instruction="Something else.")
    if changed == "agent":
        adapter.harness.options = {"agent": "other"}
    batch = tasks("job-00", model_name="openai/other") if changed == "model" else BATCH
    candidate = {"instruction_prompt": "Be careful. "} if changed == "prompt" else CANDIDATE
    assert adapter.evaluate(batch, candidate).scores == [1]


def test_trials_that_finished_before_the_credit_ran_out_are_kept(adapter_of):
    names, adapter = task_names(5), adapter_of(n_concurrent=1)
    adapter.harness.behave = lambda prompt, task: "no_credit" if task >= names[3] else "passed"
    with pytest.raises(HarnessError):
        adapter.evaluate(tasks(*names), CANDIDATE)
    again = adapter_of()
    assert again.evaluate(tasks(*names), CANDIDATE).scores == [1] * 5
    assert [task for _, task in again.harness.calls] == names[3:]


def test_a_trial_that_a_killed_process_left_is_taken_in_at_the_users_price(adapter_of, tmp_path):
    run = shutil.copytree(Path(__file__).parents[1] / "recorded/tb/packaged", tmp_path / "run")
    solved = next(trial for trial in read_run(run) if trial.outcome == "solved")
    [task] = tasks(solved.task_id, model_name="acme/own")
    options = {"task_ids": [task.task_id], "prices": {"acme/own": Price(input=0, output=1e6)}}
    with adapter_of(**options) as killed:
        killed.study.open()
        killed.study.note_launch(run, CANDIDATE, [task], "search", allow_edits=True)
    with adapter_of(**options) as adapter:
        [output] = adapter.evaluate([task], CANDIDATE).outputs
    assert adapter.harness.calls == []
    assert output["usage"]["cost"] == solved.usage.output_tokens > 0


def test_a_launch_that_cannot_be_stored_ends_its_own_call_and_no_other(adapter_of, monkeypatch):
    adapter = adapter_of(n_concurrent=1)
    note_launch = adapter.study.note_launch

    def refuse_one(folder, candidate, launched, *more):
        if launched == tasks("job-01"):
            raise StudyError("The disk is full.")
        note_launch(folder, candidate, launched, *more)

    monkeypatch.setattr(adapter.study, "note_launch", refuse_one)
    with ThreadPoolExecutor(2) as threads:
        one, other = (threads.submit(adapter.evaluate, tasks(name), CANDIDATE) for name in task_names(2))
    assert (one.result().scores, str(other.exception())) == ([1], "The disk is full.")


def test_a_slow_write_holds_up_no_other_trial(adapter_of, monkeypatch):
    adapter, other_ended = adapter_of(n_concurrent=2), threading.Event()
    note_launch = adapter.study.note_launch

    def slow_for_one(folder, candidate, launched, *more):
        assert launched != tasks("job-00") or other_ended.wait(30)
        note_launch(folder, candidate, launched, *more)

    monkeypatch.setattr(adapter.study, "note_launch", slow_for_one)
    adapter.harness.behave = lambda prompt, task: other_ended.set() or "passed"
    results = adapter.batch_evaluate([(CANDIDATE, tasks(name)) for name in task_names(2)])
    assert [result.scores for result in results] == [[1], [1]]


def test_another_process_is_refused_until_the_study_is_closed(adapter_of, tmp_path):
    script = (
        "import sys, pathlib; from gepa_terminus.study._study import Study;"
        "Study(pathlib.Path(sys.argv[1]), None).open()"
    )
    command = [sys.executable, "-c", script, tmp_path]
    with adapter_of() as adapter:
        adapter.evaluate(BATCH, CANDIDATE)
        assert "Another process is using" in subprocess.run(command, capture_output=True, text=True).stderr
    assert subprocess.run(command).returncode == 0


def test_a_later_format_is_refused(adapter_of, tmp_path):
    with closing(sqlite3.connect(tmp_path / "study.sqlite3")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(StudyError, match="Upgrade"):
        adapter_of().evaluate(BATCH, CANDIDATE)


def test_a_damaged_study_is_refused_and_left_alone(adapter_of, tmp_path):
    (tmp_path / "study.sqlite3").write_text("not a database" * 100)
    with pytest.raises(StudyError, match="Cannot use the study"):
        adapter_of().evaluate(BATCH, CANDIDATE)
    assert (tmp_path / "study.sqlite3").read_text() == "not a database" * 100


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_study_of_each_released_format_opens_whole(tmp_path, version):
    dump = Path(__file__).parents[1] / f"recorded/study-format-{version}.sql"
    with closing(sqlite3.connect(tmp_path / "study.sqlite3")) as database:
        database.executescript(dump.read_text())
    result, calls = run_stored_study(tmp_path)
    assert calls == []
    assert (result.best_candidate, result.comparison.verdict) == (
        {"instruction_prompt": "Look twice."},
        "improved",
    )
    stored = StudyReader(tmp_path).trials()
    assert result.usage.cost == 0.5 * len(stored)
    assert all(row.trial.messages and row.trial.task_id in row.trial.instruction for row in stored)
