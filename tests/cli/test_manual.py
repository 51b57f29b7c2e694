"""The examples of the README and the manual, run in order on a harness in this process."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import gepa.lm
import pytest
import typer

import gepa_terminus
from gepa_terminus import TaskInfo
from gepa_terminus.cli._app import app
from tests.support.fake_harness import made_up, task_names

ROOT = Path(__file__).parents[2]
RECORDED = ROOT / "tests/recorded/harbor/ours"
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```$", re.M | re.S)
PAGES = {
    str(page.relative_to(ROOT)): blocks
    for page in sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md")])
    if page.stem not in ("architecture", "development", "performance", "reliability")
    if (blocks := BLOCK.findall(page.read_text()))
}
SETS_UP_THE_MACHINE = re.compile(r"(make|source|export|pip|docker|gepa-terminus tb) ")
NEEDS_AN_ENGINE = re.compile(r"gepa-terminus (demo|doctor|tasks --check)")


def careful_is_better_and_cheaper(prompt, task_id):
    if "Take care" in prompt:
        return made_up(task_id, "passed", cost=0.02)
    return made_up(task_id, "passed" if task_id.endswith("0") else "wrong_answer", cost=0.05)


@pytest.fixture
def newcomer(harness, teacher, monkeypatch):
    """Has the files that the pages speak of. Every dataset is the one harness, and no model is called."""
    harness.behave = careful_is_better_and_cheaper
    harness.infos = {t: TaskInfo(task_id=t, instruction=f"Do {t}.") for t in [*task_names(40), "wrong"]}
    harness.command = lambda *_, **__: "harbor run"
    monkeypatch.setattr(gepa_terminus, "Harbor", lambda *_, **__: harness, raising=False)
    monkeypatch.setattr("gepa_terminus.adapter.TerminalBench", lambda: harness)
    monkeypatch.setattr(gepa_terminus, "ensure_base_image", lambda: None, raising=False)
    monkeypatch.setattr(gepa.lm, "LM", lambda name: lambda request: "```\nTake care.\n```")
    Path("data").rename("my-tasks")
    Path("examples").symlink_to(ROOT / "examples")
    shutil.copy(RECORDED / "instruction_prompt.txt", "old.txt")
    Path("new.txt").write_text("Take care.")
    Path("sound-tasks.txt").write_text("job-00\n")
    for day in ("monday", "tuesday"):
        shutil.copytree(RECORDED, f"runs/{day}")


@pytest.fixture
def follow(newcomer, cli):
    """Runs a page's examples. Gives the names that its Python defined, and what its commands printed."""

    def type_in(line):
        if SETS_UP_THE_MACHINE.match(line):
            return ""
        program, *words = shlex.split(line, comments=True)
        if program != "gepa-terminus":
            line = re.sub(r"^python\b", shlex.quote(sys.executable), line)
            return subprocess.check_output(line, shell=True, text=True)
        if NEEDS_AN_ENGINE.match(line):  # Only its options are checked here.
            typer.main.get_command(app).commands[words[0]].make_context(words[0], words[1:])
            return ""
        arguments, _, file = line.removeprefix(program).partition("  #")[0].partition(" > ")
        printed = cli(arguments).stdout
        if file:
            Path(file).write_text(printed)
        return printed

    def run(page):
        names, printed = {"__name__": "notebook"}, ""
        for language, code in PAGES[page]:
            if language == "python":
                exec(code, names)
            else:
                printed += "".join(map(type_in, code.replace("\\\n", "").splitlines()))
        return names, printed

    return run


CHECKED_BELOW = {"docs/tutorial.md", "docs/library.md", "docs/how-to/cheaper.md", "docs/how-to/own-agent.md"}


@pytest.mark.parametrize("page", sorted(PAGES.keys() - CHECKED_BELOW))
def test_a_pages_examples_run(follow, page):
    follow(page)


def test_the_tutorial_reaches_a_verdict_and_its_report(follow):
    _, printed = follow("docs/tutorial.md")
    assert "improved" in printed and Path("report.html").exists()
    assert Path("studies/first/best_prompt.txt").read_text().strip() == "Take care."


def test_plain_gepa_finds_the_better_prompt(follow):
    names, _ = follow("docs/library.md")
    assert names["result"].best_candidate == {"instruction_prompt": "Take care."}


def test_the_search_for_a_cheaper_agent_finds_one_that_solves_the_same_tasks(follow, harness):
    harness.behave = lambda prompt, task: made_up(
        task, "passed", cost=0.02 if "Take care" in prompt else 0.05
    )
    names, _ = follow("docs/how-to/cheaper.md")
    assert names["comparison"].cost.relative == pytest.approx(-0.6)


def test_the_own_agent_sends_the_winning_prompt_and_runs_the_reply(follow):
    names, _ = follow("docs/how-to/own-agent.md")
    sandbox = Mock(**{"model.complete.return_value": {"content": "ls"}})
    names["agent"]("List the files.", names["result"].best_candidate, sandbox)
    assert sandbox.model.complete.call_args.args[0][0]["content"] == "Take care."
    sandbox.execute.assert_called_once_with("ls", timeout=120)
