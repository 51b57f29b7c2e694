"""The command on the real harnesses, with a scripted model."""

import os
import subprocess
import sys
import sysconfig
import threading
from pathlib import Path

import pytest

from gepa_terminus import RecordedRuns, TerminalBench, TerminusAdapter, read_run, write_task
from gepa_terminus.harnesses.docker import _leftovers as ledger
from gepa_terminus.progress import _display as screens
from tests.support.kits import eventually, text_of, turn_of
from tests.support.scripted import MODEL, act, flag_task, solve, tasks

pytestmark = pytest.mark.engine


@pytest.mark.parametrize("harness", ["tb", "harbor"])
def test_evaluate_shows_the_agent_at_work_and_its_run_can_be_replayed(cli, model, monkeypatch, harness):
    write_task(flag_task(), "mes tâches", harness)
    own = Path("prompt-templates/instruction_prompt.txt")
    own.parent.mkdir()
    own.write_bytes(saved := "\ufeffSé {bref}.\r\n".encode())
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("state").absolute()))
    monkeypatch.setattr(screens, "STATUS_SECONDS", 0)
    seen, status_lines, were_it_dead = threading.Event(), screens.status_lines, []

    def spy(now):
        if "turn 1): $ echo first" in "".join(status_lines(now)):
            seen.set()
        return status_lines(now)

    def respond(request):
        if not turn_of(request):
            return act(request, "echo first\n")
        if eventually(seen.is_set, 30) and not were_it_dead:
            assert not ledger.find_leftovers()
            with monkeypatch.context() as patch:
                patch.setattr(ledger, "_lists_of_the_dead", lambda: Path("state").rglob("*.jsonl"))
                were_it_dead.extend(leftover.kind for leftover in ledger.find_leftovers())
        return solve(request)

    monkeypatch.setattr(screens, "status_lines", spy)
    model.respond = respond
    result = cli(f"evaluate -d 'mes tâches' -m {MODEL} --prompt {own} --study s --json")
    assert [trial["outcome"] for trial in result.json["trials"]] == ["solved"]
    assert "turn 1): $ echo first" in result.stderr
    assert were_it_dead == ["container", "network", "folder", "folder"]  # The run's, and the meter's.
    assert own.read_bytes() == saved

    replayed = TerminusAdapter(harness=RecordedRuns("s/runs"))
    assert replayed.evaluate(tasks("flag"), {"instruction_prompt": "Sé {bref}."}).scores == [1]


def test_the_printed_tb_command_runs_the_prompt(workspace, model):
    write_task(flag_task("printed-command"), "my tasks")
    Path("it's best.txt").write_text("Mind the {gap}.")
    command = TerminalBench("my tasks", agent_kwargs={"max_episodes": 2}).command(MODEL, "it's best.txt")
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    subprocess.run(command, shell=True, env=os.environ | {"PATH": path}, check=True, stdout=sys.stderr)
    assert [trial.outcome for trial in read_run("runs")] == ["solved"]
    assert "Mind the {gap}." in text_of(model.requests[0])
