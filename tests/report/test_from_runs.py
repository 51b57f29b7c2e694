import json
from pathlib import Path

import pytest

from gepa_terminus import read_run
from gepa_terminus.report import load_report
from gepa_terminus.task import PROMPT
from tests.report.studies import shown
from tests.support.reruns import rerun

RECORDED = Path(__file__).parents[1] / "recorded"


@pytest.mark.parametrize("run", ["tb/stock", "harbor/terminus"])
def test_a_run_has_a_row_for_each_task_and_one_solve_rate(run):
    trials, report = read_run(RECORDED / run), load_report(RECORDED / run)
    [rate] = report.as_dict()["rates"]
    solved = sum(trial.outcome == "solved" for trial in trials)
    assert rate["solve_rate"]["value"] == solved / sum(trial.outcome != "ungraded" for trial in trials)
    assert rate["solve_rate_with_ungraded"]["value"] == solved / len(trials)
    rows = [line.split()[:2] for line in shown(report).splitlines()]
    assert all([trial.task_id, trial.outcome] in rows for trial in trials)


def test_a_harbor_trial_of_ours_has_its_runs_prompt():
    run = RECORDED / "harbor/ours"
    [candidate] = load_report(next(run.glob("wrong*"))).as_dict()["candidates"]
    assert candidate["components"] == {PROMPT: (run / "instruction_prompt.txt").read_text()}


def test_runs_count_together_only_under_one_prompt_and_one_set_of_options(tmp_path):
    (tmp_path / "instruction_prompt.txt").write_text("The file that every candidate overwrites.")
    for number, (prompt, path) in enumerate([("A", "x"), ("A", "y"), ("B", "x"), ("", "x"), ("", "y")]):
        run = rerun(RECORDED / "tb/second", tmp_path / str(number))
        (run / "instruction_prompt.txt").write_text(prompt)
        (run / "run_metadata.json").write_text(
            json.dumps({"agent_kwargs": {"instruction_prompt_path": path}})
        )
    content = load_report(tmp_path).as_dict()
    assert [row["candidate"] for row in content["trials"]] == [0, 0, 1, 2, 3]
    assert [c["components"].get(PROMPT) for c in content["candidates"]] == ["A", "B", None, None]
    assert len({candidate["name"] for candidate in content["candidates"]}) == 4
    assert "held-out" in content["caveats"][0]


def test_other_peoples_runs(shared_data):
    report = load_report(shared_data / "public-runs")
    assert len(report.as_dict()["rates"]) == 4
    assert "Cost of trials: at least $0.82 (no cost is known for 9 trials)" in shown(report)
    assert "do not rank them" in shown(report)
