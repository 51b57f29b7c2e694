from pathlib import Path

from tests.support.fake_harness import made_up
from tests.support.scripted import MODEL

OPTIMIZE = f"optimize -d data -m {MODEL} --scoring resolved -n 1 --study night"


def test_an_inconclusive_search_gives_the_command_that_settles_it(cli, harness, teacher):
    unhelped = cli(f"{OPTIMIZE} --dry-run --json").json["tasks"]["test"][2:]
    harness.behave = lambda prompt, task: (
        "passed" if "Take care" in prompt and task not in unhelped else "timeout"
    )
    first = cli(f"{OPTIMIZE} --max-trials 26 --json").json
    assert first["verdict"] == "inconclusive"
    assert first["confirm"] in cli(f"{OPTIMIZE} --max-trials 26").stdout
    line = first["confirm"].removeprefix("gepa-terminus ")
    harness.calls.clear()
    assert "Estimated cost" in cli(f"{line} --dry-run").stdout
    assert not harness.calls
    result = cli(f"{line} --require-gain --json").json
    assert (result["verdict"], result["confirm"]) == ("improved", None)
    assert 0 < len(harness.calls) == result["n_trials"] - first["n_trials"]
    assert cli("report night --json").json["verdicts"][0]["comparison"] == result["comparison"]


def test_confirm_needs_a_study_and_a_limit(cli, harness):
    assert "Give --study" in cli("confirm -d data --max-cost 5", expect=2).stderr
    assert "--max-cost or --max-trials" in cli("confirm -d data --study night", expect=2).stderr
    assert "does not exist" in cli("confirm -d data --study night --max-cost 5", expect=2).stderr


def test_compare_adapts_only_to_a_sum_that_was_given_and_takes_a_goal(cli, harness):
    Path("old.txt").write_text("Think.")
    Path("new.txt").write_text("Hurry.")
    line = f"compare old.txt new.txt -d data -m {MODEL}"
    for more, adaptive in (("", False), ("--max-cost 50", True), ("--max-cost 50 --attempts 2", False)):
        assert ("likeliest to disagree" in cli(f"{line} {more} --dry-run").stdout) == adaptive
    harness.behave = lambda prompt, task: (
        made_up(task, "passed", seconds=3) if "Hurry" in prompt else made_up(task, "timeout", seconds=4)
    )
    said = cli(f"{line} --max-cost 400 --goal time --require-gain").stdout
    assert said.startswith("improved: time of a trial -25%")
