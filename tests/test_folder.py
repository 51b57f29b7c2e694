"""An agent's folder as a candidate."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gepa_terminus import read_agent, write_agent, write_skills
from gepa_terminus._folder import component_of, diff
from tests.support.scripted import PLANTED_KEY

pytestmark = pytest.mark.usefixtures("workspace")

FILES = {
    "prompt.md": "  Work carefully. \n\n",
    "CLAUDE.md": "慎重に",
    "start.sh": "ls\n",
    "bin/tool": "#!/bin/sh\n",
    "skills/a/SKILL.md": "---\nname: a\ndescription: b\n---\n",
    "skills/a/scripts/__init__.py": "",
    "my notes/deep.txt": "x\n",
}
PATHS = st.sampled_from([path for path in FILES if "SKILL" not in path and " " not in path])
CANDIDATES = st.dictionaries(PATHS.map(component_of), st.text("ab \n\\+-@\x0cé", min_size=1))


def make(folder, files, save=str.encode):
    for path, text in files.items():
        Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, path).write_bytes(save(text))
    return Path(folder)


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in Path(folder).rglob("*") if p.is_file()}


def test_a_clean_folder_comes_back_byte_for_byte_under_the_documented_names():
    candidate = read_agent(make("mine", FILES))
    assert {"instruction_prompt", "skill:a", "file:CLAUDE.md", "file:bin/tool"} < candidate.keys()
    write_agent(candidate, "copy")
    assert contents("copy") == contents("mine")
    assert os.access("copy/start.sh", os.X_OK) and os.access("copy/bin/tool", os.X_OK)


def test_a_folder_as_people_save_it_is_the_same_candidate(caplog):
    litter = {
        ".DS_Store": "\0",
        ".git/HEAD": "",
        "CLAUDE.md~": "",
        "bin/__pycache__/x.pyc": "\0",
        ".env": "A=1",
    }
    saved = make("saved", FILES | litter, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_agent(saved) == read_agent(make("clean", FILES))
    assert [".env" in message for message in caplog.messages] == [True]


@given(CANDIDATES, CANDIDATES)
def test_the_diff_turns_one_folder_into_the_other(before, after):
    with tempfile.TemporaryDirectory() as folder:
        write_agent(before, folder)
        if patch := diff(before, after):
            subprocess.run(
                ["git", "apply", "--whitespace=nowarn"], input=patch.encode(), cwd=folder, check=True
            )
        assert read_agent(folder) == after


@pytest.mark.parametrize(
    "path",
    [
        "../x",
        "/etc/x",
        "a/../../x",
        "a//b",
        "",
        ".bashrc",
        "a\\..\\b",
        "bin/a\nb",
        "bin/$(x)",
        "-rf",
        "a/" * 9 + "b",
    ],
)
def test_a_name_cannot_leave_the_folder(path, workspace):
    with pytest.raises(ValueError, match="cannot be a file"):
        write_agent({f"file:{path}": "x"}, "deep/mine")
    with pytest.raises(ValueError, match="cannot be a file"):
        write_skills({"skill:a": "x", f"file:skills/a/{path}": "x"}, "deep/skills")
    assert not contents(workspace)


@pytest.mark.parametrize(
    ("candidate", "complaint"),
    [
        ({"file:prompt.md": ""}, "is called 'instruction_prompt'"),
        ({"file:a": "", "file:A": ""}, "only in its case"),
        ({"file:bin": "", "file:bin/a": ""}, "both a file and a folder"),
        ({f"file:{number}": "" for number in range(501)}, "500 files"),
        ({"file:a": "é" * 2_600_000}, "5 MB"),
    ],
)
def test_components_that_no_folder_could_hold_are_refused(candidate, complaint):
    with pytest.raises(ValueError, match=complaint):
        write_agent(candidate, "mine")


def test_a_link_counts_only_if_it_stays_inside(workspace):
    folder = make("mine", {"AGENTS.md": "Lessons."})
    (folder / "CLAUDE.md").symlink_to("AGENTS.md")
    assert read_agent(folder)["file:CLAUDE.md"] == "Lessons."
    (folder / "bin").symlink_to(make("elsewhere", {"tool": "x"}).resolve())
    for use in (read_agent, lambda it: write_agent({"file:bin/tool": "y"}, it)):
        with pytest.raises(ValueError, match=r"bin is a link|AGENTS\.md is no part"):
            use(folder)
    assert Path("elsewhere/tool").read_text() == "x"


def test_a_file_that_is_no_text_or_holds_a_key_is_named(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", PLANTED_KEY)
    with pytest.raises(ValueError, match=r"logo\.png is not UTF-8"):
        read_agent(make("one", {"logo.png": "\0"}))
    with pytest.raises(ValueError, match=r"config\.json holds a key"):
        read_agent(make("two", {"config.json": PLANTED_KEY}))


def test_writing_over_a_folder_with_other_files_loses_nothing():
    before = contents(make("mine", FILES))
    with pytest.raises(ValueError, match="no part of this candidate"):
        write_agent({"instruction_prompt": "New."}, "mine")
    assert contents("mine") == before
