import os
import signal
import sys

import pytest

from gepa_terminus.harnesses._launcher import Call, Command, Launcher

LAUNCHER = Launcher(preload="json")


@pytest.fixture
def start(tmp_path):
    """Starts some Python, whose clean-up makes a folder."""

    def launch(code):
        run = Call(function="builtins:exec", args=[f"import os; {code}"])
        clean_up = Call(function="os:mkdir", args=["cleaned"])
        return LAUNCHER.start(Command(call=run, clean_up=clean_up, cwd=tmp_path, log=tmp_path / "log"))

    return launch


def test_a_command_gets_todays_environment_and_gives_its_status(start, tmp_path, monkeypatch):
    LAUNCHER.warm_up()
    monkeypatch.setenv("WORD", "later")
    assert start("os.system('echo $WORD'); os._exit(3)").wait() == 3
    assert (tmp_path / "log").read_text() == "later\n"
    assert (tmp_path / "cleaned").is_dir()


def test_stopping_ends_the_commands_own_children(start, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    child = start("os.system('sleep 600 > pipe')")
    with (tmp_path / "pipe").open() as pipe:
        assert child.wait(0) is None
        assert child.stop() == child.stop() == -signal.SIGKILL
        assert pipe.read() == ""  # The end comes only once `sleep` has gone.
    assert (tmp_path / "cleaned").is_dir()


def test_a_scheduler_that_terminates_every_process_still_gets_a_clean_up(start, tmp_path):
    child = start("os.kill(os.getppid(), 15); os.kill(os.getpid(), 15)")
    assert child.wait() == -signal.SIGTERM
    assert (tmp_path / "cleaned").is_dir()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can tie a group to its supervisor")
def test_a_command_and_its_children_do_not_outlive_a_killed_supervisor(start, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    child = start("os.system(f'exec > pipe; kill -9 {os.getppid()}; sleep 20; echo survived')")
    assert (tmp_path / "pipe").read_text() == ""
    assert child.wait() < 0
