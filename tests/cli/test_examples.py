"""The examples other than Harbor's. The model is scripted, and most run on a harness in this process."""

import runpy
import sys
from pathlib import Path

import pytest

from gepa_terminus.task import TaskInfo
from tests.support.fake_harness import task_names
from tests.support.scripted import act


@pytest.fixture
def example(workspace, monkeypatch, capsys):
    def run(name):
        monkeypatch.setattr(sys, "argv", [name])
        runpy.run_path(str(Path(__file__).parents[2] / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_quick_start(example, harness, teacher):
    printed = example("quick_start.py")
    assert "verdict, improved" in printed and printed.endswith("Take care.\n")


def test_two_models(example, harness, teacher):
    assert example("two_models.py").count(", improved: ") == 2
    assert len({run.model_name for run in harness.runs}) == 2


def test_a_prompt_per_kind(example, harness, teacher):
    kinds = ["files"] * 12 + ["git"] * 12 + ["games"]
    harness.infos = {t: TaskInfo(task_id=t, category=k) for t, k in zip(task_names(25), kinds, strict=True)}
    printed = example("prompt_per_kind.py")
    assert printed.count("verdict, improved") == 2 and "games: too few tasks" in printed
    assert [path.parent.name for path in sorted(Path().rglob("best_prompt.txt"))] == ["files", "git"]


@pytest.mark.engine
def test_own_tasks(example, model):
    model.respond = lambda request: act(request, "sort -u emails.txt > unique.txt\n", done=True)
    assert example("own_tasks.py").startswith("unique-emails: solved.")
