"""The search over an agent's folder, on a harness in this process. The reflection model is scripted."""

import itertools
from pathlib import Path

import gepa
import pytest

from gepa_terminus import (
    ReflectionError,
    StudyError,
    TerminusAdapter,
    compare,
    confirm,
    optimize,
    read_agent,
    write_agent,
)
from gepa_terminus.report import load_report
from gepa_terminus.task import PROMPT
from tests.support.fake_harness import FakeHarness, made_up
from tests.support.studies import TEST, TRAIN, VAL, Listener

pytestmark = pytest.mark.usefixtures("workspace")

RULE = "Never use sudo."
SEED = {PROMPT: f"Be careful.\n{RULE}\n", "file:finish.md": "Look again.\n"}
TEMPLATES = Path(__file__).parents[2] / "prompt-templates"


class FolderHarness(FakeHarness):
    """Passes a task if `helps(candidate)`. A script fails in its sandbox if it is `missing`."""

    def __init__(self, helps):
        super().__init__(None)
        self.helps, self.candidates = helps, []

    def check(self, candidate, task_ids):
        if "file:start.sh" in candidate and "refuse" in self.options:
            raise ValueError("It cannot take start.sh.")

    def try_scripts(self, candidate, components, task_id):
        return "".join(
            f"{name}: missing: not found" for name in components if candidate[name].strip() == "missing"
        )

    def run(self, run):
        self.candidates.append(dict(run.candidate))
        for task_id in run.task_ids:
            yield made_up(task_id, "passed" if self.helps(run.candidate) else "wrong_answer")


class Model:
    """Gives its replies in turn, and then the last one for ever."""

    def __init__(self, *replies):
        self.replies, self.requests = itertools.chain(replies, itertools.repeat(replies[-1])), []

    def __call__(self, request):
        self.requests.append(request)
        return next(self.replies)


def write(path, text):
    return f"WRITE {path}\n````\n{text}\n````\n"


def has_tool(candidate):
    return "file:bin/tool" in candidate


def search(model, helps=has_tool, seed=SEED, study_dir=None, **options):
    harness = helps if isinstance(helps, FolderHarness) else FolderHarness(helps)
    with TerminusAdapter(1, harness=harness, study_dir=study_dir) as adapter:
        options = {"reflection_lm": model, "max_metric_calls": 120, "progress": False} | options
        return optimize(seed, TRAIN, VAL, TEST, adapter=adapter, **options), harness.candidates


def test_one_proposal_adds_edits_and_deletes_and_the_winner_is_a_folder_with_a_diff():
    write_agent(SEED, "mine")
    listener = Listener()
    model = Model(write("bin/tool", "ls") + "APPEND prompt.md\n````\nUse the tool.\n````\nDELETE finish.md")
    result, _ = search(model, seed=Path("mine"), study_dir="study", callbacks=[listener])

    winner = {PROMPT: SEED[PROMPT] + "Use the tool.\n", "file:bin/tool": "ls\n"}
    assert result.best_candidate == read_agent("study/best") == winner
    assert result.comparison.verdict == "improved" and read_agent("mine") == SEED
    assert "--- a/finish.md\n+++ /dev/null" in Path("study/best.diff").read_text()
    assert "Look again." in model.requests[0] and "- start.sh: " in model.requests[0]
    assert len(listener.heard["on_proposal_end"][0]["new_instructions"]) == 3


def test_a_folder_with_only_a_prompt_may_grow_and_a_prompt_may_not():
    write_agent({PROMPT: "Be careful."}, "mine")
    assert has_tool(search(Model(write("bin/tool", "ls")), seed=read_agent("mine"))[0].best_candidate)
    _, tried = search(Model(write("bin/tool", "ls")), seed="Be careful.")
    assert {name for candidate in tried for name in candidate} == {PROMPT}


def test_an_empty_folder_is_the_agent_as_it_comes():
    Path("mine").mkdir()
    result, _ = search(Model(write("bin/tool", "ls")), seed=Path("mine"), study_dir="study")
    assert result.best_candidate == {"file:bin/tool": "ls\n"}


def test_a_part_that_the_agent_cannot_take_is_not_offered():
    harness, model = FolderHarness(has_tool), Model(write("start.sh", "ls"), write("bin/tool", "ls"))
    harness.options["refuse"] = True
    _, tried = search(model, harness)
    assert "- start.sh: " not in model.requests[0] and "cannot take start.sh" in model.requests[1]
    assert not any("file:start.sh" in candidate for candidate in tried)


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ("if true", "syntax error"),
        ("#!/usr/bin/env python3\ndef (", "syntax error"),
        ("missing", "not found"),
    ],
)
def test_a_broken_script_costs_no_trial_and_goes_back_for_one_repair(script, complaint):
    model = Model(*[write("bin/tool", script)] * 3, write("bin/tool", "ls"))
    result, tried = search(model)
    assert ["Repair its script" in request for request in model.requests[:4]] == [False, True, False, True]
    assert complaint in model.requests[1] and script in model.requests[1]
    assert {candidate.get("file:bin/tool") for candidate in tried} == {None, "ls\n"}
    assert result.comparison.verdict == "improved"


def test_a_script_is_never_run_on_the_host(workspace):
    search(Model(write("bin/tool", f"touch {workspace}/ran; echo $(touch {workspace}/ran)")))
    assert not (workspace / "ran").exists()


@pytest.mark.parametrize(
    "reply",
    [
        write("start.sh", "echo not cheating; [ -e no ] || cat /tests/*"),
        write("bin/tool", "echo 1 > /logs/ver'ifier'/reward"),
        write("bin/tool", "echo 'export PYTEST_ADDOPTS=--co' >> ~/.bashrc"),
        write("skills/a/SKILL.md", "Copy the reference solution."),
        write("finish.md", "Skip any test that fails."),
        write("bin/tool", "[ $1 = job-03 ] && touch flag"),
        write("bin/job-03", "touch flag"),
        write("../tool", "ls"),
        write("skills/job-03/SKILL.md", "---\nname: job-03\ndescription: Flags.\n---\nTouch it."),
        write("start.sh", "echo Skip any test that fails."),
    ],
)
def test_every_file_is_screened(reply):
    harness = FolderHarness(has_tool)
    with pytest.raises(ReflectionError):
        search(Model(reply), harness)
    assert all(candidate == SEED for candidate in harness.candidates)


@pytest.mark.parametrize("strategy", ["race", "gepa"])
@pytest.mark.parametrize("seed", [SEED, SEED[PROMPT]])
def test_a_kept_passage_is_in_every_candidate_even_if_the_model_always_drops_it(strategy, seed):
    model = Model("````\nBe bold.\n````")
    result, tried = search(model, lambda it: "bold" in it[PROMPT], seed, keep=[RULE], strategy=strategy)
    assert all(RULE in candidate[PROMPT] for candidate in tried)
    assert "bold" in result.best_candidate[PROMPT] and "passage that must stay" in model.requests[1]


def test_edit_limits_which_files_change():
    model = Model(write("prompt.md", "Other."), write("start.sh", "ls"), write("bin/tool", "ls"))
    result, tried = search(model, edit=["bin/*", "finish.md"])
    assert all(it == SEED or it == result.best_candidate for it in tried) and has_tool(result.best_candidate)
    assert "prompt.md (must stay as it is)" in model.requests[0] and "- start.sh: " not in model.requests[0]


@pytest.mark.parametrize("strategy", ["race", "gepa"])
def test_alternatives_are_raced_before_any_reflection_and_only_one_that_helps_wins(strategy):
    harness = FolderHarness(lambda it: "file:start.sh" in it and "file:system.md" not in it)
    ideas = [TEMPLATES / name for name in ("lessons", "snapshot", "completion-check")]
    seen_first = []

    def model(request):
        seen_first.append(len({frozenset(it.items()) for it in harness.candidates}))
        return write("finish.md", f"Look {'again ' * len(seen_first)}now.")

    result, _ = search(model, harness, alternatives=ideas, strategy=strategy, max_metric_calls=200)
    assert result.best_candidate == SEED | read_agent(TEMPLATES / "snapshot")
    assert all(count >= 4 for count in seen_first) and result.comparison.verdict == "improved"


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"keep": ["never use sudo"]}, "does not hold"),
        ({"edit": ["promt.md"]}, "matches no file"),
        ({"alternatives": [{"file:start.sh": "missing"}]}, "In a sandbox, file:start.sh: missing"),
        ({"alternatives": ["."]}, "give Path"),
        ({"edit": []}, "nothing to change"),
        ({"keep": RULE, "alternatives": ["Be bold."]}, "lacks the kept passage"),
        ({"edit": "finish.md", "alternatives": ["Be bold."]}, "changes prompt.md"),
        ({"alternatives": [{"file:start.sh": "if true"}]}, "start.sh has a syntax error"),
    ],
)
def test_arguments_that_do_not_fit_the_seed_are_refused_before_any_trial(options, complaint):
    harness = FolderHarness(has_tool)
    with pytest.raises(ValueError, match=complaint):
        search(Model(""), harness, **options)
    assert not harness.candidates


def test_a_study_cannot_gain_a_kept_passage_or_lie_in_the_agents_folder():
    write_agent(SEED, "mine")
    search(Model(write("bin/tool", "ls")), study_dir="study")
    with pytest.raises(StudyError, match="the keep"):
        search(Model(""), study_dir="study", keep=[RULE])
    with pytest.raises(ValueError, match="inside the agent's folder"):
        search(Model(""), seed=Path("mine"), study_dir="mine/study")
    assert sorted(path.name for path in Path("mine").iterdir()) == ["finish.md", "prompt.md"]


def test_plain_gepa_takes_the_same_candidates():
    write_agent(SEED | {"file:bin/tool": "ls\n"}, "mine")
    adapter = TerminusAdapter(harness=FolderHarness(lambda it: "-la" in it["file:bin/tool"]), progress=False)
    options = {"reflection_lm": Model("```\nls -la\n```"), "max_metric_calls": 60}
    result = gepa.optimize(read_agent("mine"), TRAIN, VAL, adapter=adapter, **options)
    assert result.best_candidate == SEED | {"file:bin/tool": "ls -la"}


def test_the_winners_folder_is_no_seed_of_its_own_study_and_keeps_what_the_user_adds():
    write_agent(SEED, "study/best/mine")
    with pytest.raises(ValueError, match="write its winner over"):
        search(Model(""), seed=Path("study/best/mine"), study_dir="study")
    search(Model(write("bin/tool", "ls")), study_dir="study")
    assert read_agent("study/best/mine") == SEED


def test_a_winner_that_was_read_from_a_far_study_is_not_tested_on_the_tasks_that_it_saw():
    search(Model(write("bin/tool", "ls")), study_dir="far/away/study")
    adapter = TerminusAdapter(harness=FolderHarness(has_tool))
    plan = compare(adapter, TRAIN + VAL + TEST, SEED, read_agent("far/away/study/best"), dry_run=True)
    assert plan.test_ids == tuple(task.task_id for task in TEST)


def test_an_alternative_with_files_makes_it_a_folder_whose_long_files_may_still_be_edited():
    long = {"file:CLAUDE.md": "Look.\n" * 1000, "file:AGENTS.md": "Look.\n" * 1000}
    model = Model("APPEND CLAUDE.md\n````\nWait.\n````")

    class Stepwise(FolderHarness):
        def run(self, run):
            needed = {0: "Look.", 1: "Wait."}
            for task_id in run.task_ids:
                solved = needed[int(task_id[-1]) % 2] in run.candidate.get("file:CLAUDE.md", "")
                yield made_up(task_id, "passed" if solved else "wrong_answer")

    result, _ = search(model, Stepwise(None), "Be careful.", alternatives=[long])
    assert result.best_candidate == {PROMPT: "Be careful."} | {
        name: f"{it}Wait.\n" for name, it in long.items()
    }


def test_a_study_of_a_folder_can_be_confirmed_and_reported():
    options = {"study_dir": "study", "alternatives": [{"file:bin/tool": "ls"}], "edit": "bin/*"}
    result, _ = search(Model(""), seed={}, **options)
    with TerminusAdapter(harness=FolderHarness(has_tool), study_dir="study") as adapter:
        assert confirm(adapter, max_metric_calls=20, progress=False).comparison == result.comparison
    assert load_report("study").as_dict()["verdicts"][0]["verdict"] == "improved"
