import os
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import typer

from gepa_terminus.cli._app import app
from tests.support.scripted import MODEL


def test_help_and_completion_load_nothing_slow():
    command = [sys.executable, "-X", "importtime", "-m", "gepa_terminus.cli"]
    helped = subprocess.run([*command, "optimize", "--help"], capture_output=True, text=True, check=True)
    imported = set(re.findall(r"\| +(\w+)$", helped.stderr, re.M))
    assert "typer" in imported
    assert not imported & {"gepa", "litellm", "terminal_bench", "harbor", "scipy", "numpy", "docker"}
    asking = {
        "_GEPA_TERMINUS_COMPLETE": "complete_bash",
        "COMP_WORDS": "gepa-terminus opt",
        "COMP_CWORD": "1",
    }
    completed = subprocess.run(command, env=os.environ | asking, capture_output=True, text=True)
    assert completed.stdout.split() == ["optimize"]


def test_the_manual_names_every_subcommand_and_option():
    manual = (Path(__file__).parents[2] / "docs/command.md").read_text()
    for name, command in typer.main.get_command(app).commands.items():
        assert f"`{name}`" in manual
        flags = {flag for option in command.params for flag in option.opts if flag.startswith("--")}
        assert not flags - set(re.findall(r"--[\w-]+", manual))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_stops_the_run_and_keeps_its_trials(cli, harness, number, request):
    usual = signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL
    before = signal.signal(number, usual)  # A background job starts with some of them ignored.
    request.addfinalizer(lambda: signal.signal(number, before))

    def behave(prompt, task):
        if len(harness.calls) == 3:
            signal.pthread_kill(threading.main_thread().ident, number)
            assert harness.runs[-1].cancelled.wait(30)
            return "unfinished"
        return "passed"

    harness.behave, line = behave, f"evaluate -d data -m {MODEL} -t 'job-0[0-4]' -n 1 --json"
    assert "Stopped. Every finished trial is kept" in cli(line, expect=128 + number).stderr
    assert signal.getsignal(number) is usual
    assert cli(line).json["reused"] == 2
