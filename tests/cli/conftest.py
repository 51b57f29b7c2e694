import json
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

import gepa_terminus
from gepa_terminus import Usage
from gepa_terminus.cli._app import app
from gepa_terminus.reflection._lm import Reflector, Reply
from tests.support.fake_harness import FakeHarness, made_up, task_names


def needs_care(prompt, task_id):
    return made_up(task_id, "passed" if "Take care" in prompt else "wrong_answer", cost=0.05)


@pytest.fixture
def harness(workspace, monkeypatch):
    """The harness behind the dataset `data`, in this process. It passes a task if told to take care."""
    fake = FakeHarness(needs_care, task_names(15))
    Path("data/job-00").mkdir(parents=True)
    Path("data/job-00/task.yaml").touch()
    monkeypatch.setattr(gepa_terminus, "TerminalBench", lambda *_, **__: fake, raising=False)
    return fake


@pytest.fixture
def teacher(monkeypatch):
    """Stands for every reflection model, which spares these tests litellm's import."""
    reply = Reply("```\nTake care.\n```", Usage())
    monkeypatch.setattr(Reflector, "__call__", lambda self, request: reply)


@pytest.fixture
def cli(workspace):
    """Runs a command line, checks its exit code, and gives the result with any JSON parsed."""

    def run(line, expect=0):
        result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False, env={"COLUMNS": "200"})
        assert result.exit_code == expect, result.output
        result.json = json.loads(result.stdout) if "--json" in line else None
        return result

    return run
