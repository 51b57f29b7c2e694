from pathlib import Path

import pytest

from gepa_terminus import Usage
from tests.support.fake_harness import made_up
from tests.support.reruns import rerun
from tests.support.scripted import MODEL

ON_DATA = f"-d data -m {MODEL}"
RECORDED = Path(__file__).parents[1] / "recorded"


@pytest.fixture(autouse=True)
def prompts(workspace):
    Path("old.txt").write_text("Hurry.")
    Path("new.txt").write_text("Take care.")


def test_evaluate_pays_only_for_missing_trials_and_says_so(cli, harness):
    line = f"evaluate {ON_DATA} --prompt new.txt -t 'job-0[0-3]'"
    assert "100%" in cli(line).stdout
    assert sorted(harness.calls) == [("Take care.", f"job-0{n}") for n in range(4)]
    assert "Reused 4 trials" in cli(f"{line} --attempts 2").stdout
    assert len(harness.calls) == 8
    again = cli(f"{line} --attempts 2 --json").json
    assert (again["reused"], again["spent"], len(again["trials"])) == (8, 0, 8)


def test_evaluate_counts_the_cost_of_retries(cli, harness):
    harness.behave = lambda prompt, task: "provider" if len(harness.calls) == 1 else "passed"
    assert "this command spent $1.00" in cli(f"evaluate {ON_DATA} -t job-00").stdout


def test_evaluate_fails_if_nothing_was_graded(cli, harness):
    harness.behave = lambda prompt, task: made_up(task, "sandbox", evidence="no such image")
    assert "no such image" in cli(f"evaluate {ON_DATA} -t job-00", expect=3).stdout


def test_an_export_never_replaces_the_prompt(cli, harness):
    cli(f"evaluate {ON_DATA} --prompt new.txt --csv new.txt", expect=2)
    assert Path("new.txt").read_text() == "Take care."


def test_dry_runs(cli, harness):
    plan = cli(f"compare old.txt new.txt {ON_DATA} --price {MODEL}=0,100 --dry-run --json").json["plan"]
    assert plan == pytest.approx({"trials": 90, "cost": 81, "hours": 3.53, "detectable": 0.28}, abs=0.01)
    assert "15 trials" in cli(f"evaluate {ON_DATA} --dry-run").stdout
    assert not harness.calls and not Path("studies").exists()


def test_compare_runs_two_prompts_once(cli, harness):
    line = f"{ON_DATA} --attempts 1 -t 'job-0*' --require-gain --json"
    assert cli(f"compare old.txt new.txt {line}").json["reused"] == 0
    again = cli(f"compare old.txt new.txt {line}").json
    assert (again["verdict"], again["reused"], len(harness.calls)) == ("improved", 20, 20)
    assert cli(f"compare new.txt old.txt {line}", expect=7).json["verdict"] == "worse"


def test_compare_reads_two_finished_runs(cli, harness):
    for name in ("old", "new"):
        cli(f"evaluate {ON_DATA} --prompt {name}.txt --study {name} -t 'job-0*'")
    assert cli("compare old new").stdout.startswith("improved: solve rate 0% -> 100%")
    assert "not one of each" in cli("compare old new.txt", expect=2).stderr
    assert "does not exist" in cli("compare old absent", expect=2).stderr
    assert "Give --model" in cli("compare old.txt new.txt", expect=2).stderr


def test_a_prompt_is_not_compared_on_the_tasks_that_it_was_tuned_on(cli, harness, teacher):
    sets = cli(f"optimize {ON_DATA} --dry-run --json").json["tasks"]
    cli(f"optimize {ON_DATA} --max-trials 40 --study night")
    line = f"compare old.txt night/best_prompt.txt {ON_DATA} --attempts 1"
    assert cli(f"{line} --json").json["comparison"]["won"] == sets["test"]
    assert "tuned on all" in cli(f"{line} -t {sets['val'][0]}", expect=2).stderr
    assert "overstates" in cli(f"evaluate {ON_DATA} --prompt night/best_prompt.txt --dry-run").stderr
    assert "several prompts" in cli("compare night night", expect=2).stderr


def test_report_reads_a_harnesss_own_folders(cli):
    assert cli(f"report {RECORDED / 'tb/packaged'} --json").json["trials"]
    assert "holds no trials" in cli("report .", expect=2).stderr


def test_a_tuned_prompt_is_known_by_its_text_wherever_it_lies(cli, harness, teacher):
    sets = cli(f"optimize {ON_DATA} --dry-run --json").json["tasks"]
    cli(f"optimize {ON_DATA} --max-trials 40")
    Path("copy.txt").write_bytes(b"Take care.\r\n")
    assert cli(f"compare old.txt copy.txt {ON_DATA} --dry-run --json").json["tasks"] == sets["test"]
    assert not cli(f"evaluate {ON_DATA} --prompt old.txt --dry-run").stderr


def test_a_prompt_was_also_tuned_on_what_its_seed_was_tuned_on(cli, harness, teacher):
    first = cli(f"optimize {ON_DATA} --dry-run --json").json["tasks"]
    cli(f"optimize {ON_DATA} --max-trials 40 --study monday")
    again = f"optimize {ON_DATA} --prompt monday/best_prompt.txt --seed 3 --study tuesday --max-trials 40"
    second = cli(f"{again} --dry-run --json").json["tasks"]
    cli(again)
    unseen = sorted({*first["test"]} & {*second["test"]})
    line = f"compare old.txt tuesday/best_prompt.txt {ON_DATA} --dry-run --json"
    assert cli(line).json["tasks"] == unseen == second["test"]


def test_finished_runs_are_compared_on_the_chosen_tasks(cli, harness):
    for name in ("old", "new"):
        cli(f"evaluate {ON_DATA} --prompt {name}.txt --study {name}")
    compared = cli("compare old new -t 'job-0*' --exclude job-00 --json").json["comparison"]
    assert compared["won"] == [f"job-0{n}" for n in range(1, 10)]
    assert "job-99" in cli("compare old new -t job-99", expect=2).stderr


def test_finished_runs_are_not_compared_on_the_tasks_that_a_prompt_was_tuned_on(cli, harness, teacher):
    sets = cli(f"optimize {ON_DATA} --dry-run --json").json["tasks"]
    cli(f"optimize {ON_DATA} --max-trials 40")
    for name in ("old", "new"):
        cli(f"evaluate {ON_DATA} --prompt {name}.txt --study {name}")
    assert cli("compare old new --json").json["comparison"]["won"] == sets["test"]


def test_a_folder_that_mixes_prompts_is_no_side_of_a_comparison(cli):
    for prompt in "AB":
        run = rerun(RECORDED / "tb/second", Path("mixed", prompt))
        (run / "instruction_prompt.txt").write_text(prompt)
    assert "several prompts" in cli("compare mixed/A mixed", expect=2).stderr
    (run / "instruction_prompt.txt").write_text("A")
    assert not cli("compare mixed/A mixed").stderr
    (run / "run_metadata.json").write_text('{"agent_name": "another"}')
    assert "several agents" in cli("compare mixed/A mixed").stderr


def test_a_folder_with_a_model_that_the_other_lacks_is_no_side_of_a_comparison(cli, harness):
    cli(f"evaluate {ON_DATA} -t job-00 --study one")
    for model in (MODEL, "openai/gpt-5"):
        cli(f"evaluate -d data -m {model} -t job-00 --study two")
    assert "several models" in cli("compare one two", expect=2).stderr
    cli("compare two two")


def test_a_prompt_is_not_run_against_itself(cli, harness):
    Path("same.txt").write_text("Hurry.\n")
    assert "the baseline itself" in cli(f"compare old.txt same.txt {ON_DATA}").stdout
    assert not harness.calls


@pytest.mark.parametrize("line", ["compare old.txt new.txt -t 'job-0[0-3]'", "optimize --split 2/2/1"])
def test_nothing_is_spent_on_a_gain_that_too_few_tasks_could_not_show(cli, harness, line):
    assert "at least 5" in cli(f"{line} {ON_DATA} --require-gain", expect=2).stderr
    assert not harness.calls
    assert "at least 5" in cli(f"{line} {ON_DATA} --dry-run").stderr


def test_a_price_for_another_model_is_not_ignored_in_silence(cli, harness):
    assert "gpt-4o-mini, which" in cli(f"evaluate {ON_DATA} --price gpt-4o-mini=9,9 --dry-run").stderr
    assert not cli(f"evaluate {ON_DATA} --price {MODEL}=9,9 --dry-run").stderr


@pytest.mark.parametrize("line", ["evaluate", "compare old.txt new.txt", "optimize --max-trials 40"])
def test_a_cost_with_unknown_parts_gives_the_known_part(cli, harness, teacher, line):
    costs, behave = iter([None]), harness.behave
    harness.behave = lambda *args: behave(*args).replace(usage=Usage(cost=next(costs, 0.5)))
    said = cli(f"{line} {ON_DATA}").stdout
    trials = len(harness.calls) / (2 if line.startswith("compare") else 1)  # Each side has its own cost.
    assert f"at least ${0.5 * (trials - 1):.2f} (no cost is known for 1 trial)" in said


@pytest.mark.parametrize("command", ["evaluate", "compare old.txt new.txt"])
def test_the_default_limit_is_that_of_optimize(cli, harness, command):
    harness.behave = lambda prompt, task: made_up(task, "passed", cost=4)
    said = cli(f"{command} {ON_DATA}").stderr
    assert "the limit is $50" in said
    assert 40 <= 4 * len(harness.calls) <= 50
    cli(f"{command} {ON_DATA} --max-cost 60")
    assert 50 < 4 * len(harness.calls) <= 60
