"""The subcommand `diagnose`."""

import os
from pathlib import Path

import pytest

from tests.support.scripted import MODEL

RECORDED = Path(__file__).parents[1] / "recorded/harbor/terminus"


def test_a_study_is_diagnosed_without_a_model(cli, harness):
    cli(f"evaluate -d data -m {MODEL} -t 'job-0[0-4]' --study study")
    assert "5 trials of 5 tasks: 0 solved, 5 failed, 0 ungraded." in cli("diagnose study").stdout
    [pattern] = cli("diagnose study --json").json["patterns"]
    assert (pattern["name"], len(pattern["trials"]), pattern["cost"]) == ("wrong-answer", 5, 0.25)


def test_a_model_at_an_address_explains_a_run(cli, model, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    model.respond = lambda request: "Cause: It [bold]gave up.\nTurns: 1, 70\nFixable: no"
    [run] = RECORDED.glob("wrong__*")
    line = f"diagnose {run} --model openai/own --api-base {os.environ['OPENAI_API_BASE']}"
    assert "--max-cost cannot be held to" in cli(f"{line} --max-cost 1", expect=5).stderr
    assert "Root cause (not fixable): It [bold]gave up." in cli(f"{line} --price openai/own=1,2").stdout
    assert cli(f"{line} --json").json["patterns"][0]["readings"][0]["turns"] == [1]
    assert len(model.requests) == 1


@pytest.mark.parametrize("options", ["--max-cost 1", f"-m {MODEL} --max-cost 0", f"-m {MODEL} --price x=1,2"])
def test_a_wrong_option_is_refused(cli, model, options):
    cli(f"diagnose {RECORDED} {options}", expect=2)
    assert model.requests == []
