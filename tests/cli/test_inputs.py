from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gepa_terminus import Price, write_task
from gepa_terminus._util.files import read_prompt
from gepa_terminus.cli import _inputs as inputs
from gepa_terminus.cli._arguments import harness_for
from tests.support.scripted import flag_task

PADDING = st.text(" \t\u00a0", max_size=2)


@given(st.sampled_from(["\n", "\r\n", "\r"]), st.sampled_from(["", "\ufeff"]), st.integers(0, 2), PADDING)
def test_files_read_the_same_however_they_were_saved(tmp_path_factory, newline, mark, blanks, padding):
    file = tmp_path_factory.mktemp("mes données") / "à lire.txt"

    def save(*lines):
        padded = [line + padding for line in [""] * blanks + list(lines) + [""] * blanks]
        file.write_bytes((mark + newline.join(padded)).encode())
        return file

    assert read_prompt(save("Sé {bref}.", "", "  # Look")) == "Sé {bref}.\n\n  # Look"
    assert inputs.read_task_list(save("# mine", f"{padding}a", "", "b-*  # slow")) == ["a", "b-*"]


@pytest.mark.parametrize("read", [read_prompt, inputs.read_task_list])
@pytest.mark.parametrize("content", ["é".encode("latin-1"), "a".encode("utf-16"), b"a\0b\0", b"", b" \r\n"])
def test_a_file_that_is_not_text_or_is_empty_is_named(tmp_path, read, content):
    (tmp_path / "odd.txt").write_bytes(content)
    with pytest.raises(ValueError, match=r"odd\.txt (is not UTF-8|is empty|names no task)"):
        read(tmp_path / "odd.txt")


def test_an_exact_id_is_not_a_pattern():
    assert inputs.matching(["a[1]"], ["a[1]", "a1"], "data") == {"a[1]"}


def test_option_values():
    kwargs = inputs.parse_kwargs(["turns=3", "url=http://h/?a=b", "record=False", 'llm={"a": 1}'])
    assert kwargs == {"turns": 3, "url": "http://h/?a=b", "record": False, "llm": {"a": 1}}
    assert inputs.parse_prices(["a/b=1,2,0.1"]) == {"a/b": Price(input=1, output=2, cache_read=0.1)}
    assert inputs.parse_split("1/1/0") == inputs.parse_split(".5/.5/0") == (0.5, 0.5, 0)


@pytest.mark.parametrize(
    ("dataset", "harness"), [("core==0.1.1", "tb"), ("bench@2.0", "harbor"), ("owner/bench-2-1", "harbor")]
)
def test_a_registry_name_tells_the_harness(workspace, dataset, harness):
    assert harness_for(dataset) == harness


@pytest.mark.parametrize("dataset", ["tasks", "./tasks", "/no/tasks", "~/no-such-tasks", ""])
def test_a_mistyped_folder_is_not_looked_for_in_a_registry(workspace, dataset):
    with pytest.raises(ValueError, match=r"neither a folder|holds no tasks"):
        harness_for(dataset)


@pytest.mark.parametrize("harness", ["tb", "harbor"])
def test_tasks_are_listed_and_chosen(cli, harness):
    for name in ("git-log", "git-push", "sort", "tar", "zip"):
        write_task(flag_task(name, category="[red]files"), "mes tâches", harness)
    Path("list.txt").write_bytes(b"\xef\xbb\xbfgit-*\r\n\r\n sort \r\n")
    line = "tasks -d 'mes tâches' --task-file list.txt -t zip --exclude '*push'"
    listed = cli(f"{line} --json").json
    assert listed["harness"] == harness
    assert {task["set"] for task in listed["tasks"]} == {"train", "val", "test"}
    assert cli(f"{line} --ids").stdout == "git-log\nsort\nzip\n"
    assert "[red]files" in cli(line).stdout
    assert "leaves no task" in cli(f"{line} --exclude '*'", expect=2).stderr
    assert "is one task" in cli("tasks -d 'mes tâches/zip'", expect=2).stderr


def test_a_folder_with_both_kinds_of_task_needs_a_choice(cli):
    for harness in ("tb", "harbor"):
        write_task(flag_task(), "both", harness)
    assert "--harness" in cli("tasks -d both", expect=2).stderr
    assert cli("tasks -d both --harness harbor --ids").stdout == "flag\n"
