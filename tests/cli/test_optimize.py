import itertools
import logging
from pathlib import Path

import pytest

from gepa_terminus import Usage
from gepa_terminus.reflection._lm import Reflector, Reply
from tests.support.fake_harness import made_up
from tests.support.scripted import MODEL, PLANTED_KEY

OPTIMIZE = f"optimize -d data -m {MODEL}"


def test_it_shows_the_plan_then_the_verdict_and_how_to_use_the_prompt(cli, harness, teacher):
    harness.command = lambda model, path: f"fake run {model} {path}"
    result = cli(f"{OPTIMIZE} --max-trials 60 --study night --require-gain")
    assert result.stderr.index("Estimated cost") < result.stderr.index("job-")
    assert "Held-out verdict, improved" in result.stdout
    assert f"Cost in all: ${0.05 * len(harness.calls):.2f}" in result.stdout
    assert f"fake run {MODEL} night/best_prompt.txt" in result.stdout
    assert Path("night/best_prompt.txt").read_text() == "Take care."
    assert "improved" in cli("report night --html out/report.html --csv out/trials.csv").stdout.lower()
    assert len(Path("out/trials.csv").read_text().splitlines()) == 1 + len(harness.calls)
    assert "Take care." in Path("out/report.html").read_text()


def test_the_same_command_resumes_without_a_study_option(cli, harness, monkeypatch):
    # One text over and over could cut the search short, and the same command would then carry it on.
    behave, numbers = harness.behave, itertools.count()
    monkeypatch.setattr(
        Reflector, "__call__", lambda *_: Reply(f"```\nTake care {next(numbers)}.\n```", Usage())
    )

    def runs_dry(prompt, task):
        return made_up(task, "no_credit") if len(harness.calls) == 6 else behave(prompt, task)

    harness.behave = runs_dry
    stopped = cli(f"{OPTIMIZE} --max-trials 60 -n 1 --json", expect=3)
    assert "out of credit" in stopped.json["error"] and "same command" in stopped.json["error"]
    finished = cli(f"{OPTIMIZE} --max-trials 60 --json").json
    assert (finished["verdict"], finished["n_trials"]) == ("improved", len(harness.calls))
    assert cli(f"{OPTIMIZE} --max-trials 60 --json").json["n_trials"] == finished["n_trials"]
    assert finished["n_trials"] == len(harness.calls)
    assert len(list(Path("studies").iterdir())) == 1


def test_the_default_study_follows_what_is_studied_and_not_the_budget(cli, harness):
    def study(more):
        return cli(f"{OPTIMIZE} --dry-run --json {more}").json["study"]

    Path("p.txt").write_text("Mine.")
    assert study("") == study("--max-cost 9 -n 2 --reflection-model openai/gpt-5") == study("-d ./data/")
    others = ["", "--prompt p.txt", "--seed 1", "--exclude job-03", "-m openai/gpt-5", "-k max_episodes=3"]
    assert len(set(map(study, others))) == len(others)


def test_a_dry_run_spends_and_writes_nothing(cli, harness, workspace):
    before = set(workspace.rglob("*"))
    result = cli(f"{OPTIMIZE} --dry-run")
    assert "the limit is $50 or 400 trials" in result.stdout and "Estimated cost: $" in result.stdout
    assert (harness.calls, set(workspace.rglob("*"))) == ([], before)


@pytest.mark.parametrize(
    ("more", "limits"),
    [
        ("", (50, 400)),
        ("-m openai/unlisted", (None, 200)),
        ("--max-cost 7", (7, None)),
        ("--max-trials 70", (None, 70)),
        (f"--max-cost 7 --price {MODEL}=0,0", (7, 400)),
    ],
)
def test_every_run_has_a_limit(cli, harness, more, limits):
    plan = cli(f"{OPTIMIZE} --dry-run --json {more}").json["plan"]
    assert (plan["max_cost"], plan["max_trials"]) == limits


def test_the_default_limit_is_not_spent_where_it_would_buy_no_proposal(cli, harness):
    assert "Set --max-cost" in cli(f"{OPTIMIZE} --price {MODEL}=30,100", expect=5).stderr
    assert not harness.calls


def test_json_is_alone_on_standard_output_and_quiet_is_silent(cli, harness, teacher):
    assert cli(f"{OPTIMIZE} --max-trials 60 --quiet --json").stderr == ""
    behave = harness.behave
    harness.behave = lambda *args: print("a library's advice") or behave(*args)
    noisy = cli(f"{OPTIMIZE} --max-trials 60 --seed 1 --json")
    assert noisy.json["prompt"] == "Take care." and "a library's advice" in noisy.stderr


@pytest.mark.parametrize(
    ("own", "more"),
    [
        ("night/best_prompt.txt", ""),
        ("night/instruction_prompt.txt", ""),
        ("prompt-templates/instruction_prompt.txt", "--agent-reads prompt-templates/instruction_prompt.txt"),
    ],
)
def test_it_refuses_to_write_over_the_users_prompt_even_through_a_link(cli, harness, own, more):
    Path(own).parent.mkdir()
    Path(own).write_text("Mine.")
    Path("link.txt").symlink_to(own)
    for name in (own, "link.txt"):
        assert "would write over" in cli(f"{OPTIMIZE} --study night --prompt {name} {more}", expect=2).stderr
    assert Path(own).read_text() == "Mine."


def test_no_gain_can_fail_a_script(cli, harness, teacher):
    harness.behave = lambda prompt, task: made_up(task, "passed", cost=0.05)
    assert cli(f"{OPTIMIZE} --require-gain --json", expect=7).json["verdict"] == "inconclusive"


@pytest.mark.parametrize(
    ("more", "status", "words"),
    [
        ("--prompt absent.txt", 2, "absent.txt: No such file"),
        ("--prompt .", 2, "inside the agent's folder"),
        ("-t job-1", 2, "did you mean"),
        ("-t job-01", 2, "too few to split"),
        ("--split 50/50", 2, "three shares"),
        ("--max-cost -3", 2, "--max-cost must be a positive"),
        ("--max-cost nan", 2, "--max-cost must be a positive"),
        ("--price cheap", 2, "MODEL=IN,OUT"),
        ("-k turns", 2, "KEY=VALUE"),
        ("-m ' '", 2, "--model is empty"),
        ("--environment modal", 2, "only on Docker"),
        ("--study data/job-00/task.yaml", 2, "task.yaml"),
        ("--max-trials 3", 5, "too small for a single proposal"),
        ("--max-cost 5 -m openai/unlisted", 5, "Give --price openai/unlisted=IN,OUT"),
    ],
)
def test_a_mistake_gets_one_paragraph_and_costs_nothing(cli, harness, more, status, words):
    result = cli(f"{OPTIMIZE} {more}", expect=status)
    [paragraph] = result.stderr.splitlines()
    assert words in paragraph
    assert (result.stdout, harness.calls) == ("", [])


def test_a_study_that_was_begun_differently_is_refused(cli, harness, teacher):
    harness.behave = lambda prompt, task: "passed"
    cli(f"{OPTIMIZE} --study night")
    assert "use a new --study" in cli(f"{OPTIMIZE} --study night --seed 5", expect=4).stderr


def test_a_useless_reflection_model_has_its_own_status(cli, harness, monkeypatch):
    monkeypatch.setattr(Reflector, "__call__", lambda self, request: Reply("", Usage()))
    assert "reflection model" in cli(f"{OPTIMIZE} --max-trials 200", expect=6).stderr


def test_an_error_holds_no_key(cli, harness, model):
    def leak(prompt, task):
        raise ValueError(f"bad \x1b]0;title\x07 header {PLANTED_KEY}")

    harness.behave = leak
    result = cli(f"{OPTIMIZE} --json", expect=2)
    assert "header [redacted]" in result.stderr
    assert PLANTED_KEY not in result.output and "\x1b" not in result.output


@pytest.mark.parametrize("kind", [KeyError, ValueError])
def test_a_traceback_holds_no_key(cli, harness, model, monkeypatch, kind):
    def leak(prompt, task):
        raise kind(f"bad header {PLANTED_KEY}")

    harness.behave = leak
    monkeypatch.setenv("GEPA_TERMINUS_TRACEBACK", "1")
    result = cli(f"{OPTIMIZE} --json", expect=1 if kind is KeyError else 2)
    assert ", in leak\n" in result.stderr and "header [redacted]" in result.json["error"]
    assert PLANTED_KEY not in result.output


def test_a_quiet_runs_warnings_stay_text(cli, harness, monkeypatch):
    monkeypatch.setattr(logging.getLogger("gepa_terminus"), "propagate", False)  # To pytest's handlers.
    harness.behave = lambda prompt, task: made_up(task, "sandbox", evidence="no \x1b]0;title\x07 image")
    warned = cli(f"evaluate -d data -m {MODEL} -t job-00 --quiet", expect=3).stderr
    assert "title" in warned and "\x1b" not in warned


def test_a_prompt_that_proved_worse_is_not_recommended(cli, harness, teacher):
    held_out = cli(f"{OPTIMIZE} --dry-run --json").json["tasks"]["test"]
    harness.behave = lambda prompt, task: (
        "passed" if ("Take care" in prompt) != (task in held_out) else "timeout"
    )
    harness.command = lambda model, path: "fake run"
    said = cli(f"{OPTIMIZE} --max-trials 60").stdout
    assert "verdict, worse" in said and "Keep what you began with" in said and "fake run" not in said
