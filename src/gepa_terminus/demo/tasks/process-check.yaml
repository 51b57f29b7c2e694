category: scripting
difficulty: medium
instruction: |-
  A monitor will run `/app/is-running PIDFILE`. Write that bash script. It exits with 0 if the process
  whose id is in PIDFILE is alive, with 1 if it is not, and with 2 if PIDFILE does not exist.
solution: |
  cat > is-running <<'END'
  #!/bin/bash
  [ -f "$1" ] || exit 2
  kill -0 "$(cat "$1")" 2> /dev/null
  END
  chmod +x is-running
mistake:
  habit: scripts-not-executable
  attempt: |
    cat > is-running <<'END'
    #!/bin/bash
    [ -f "$1" ] || exit 2
    kill -0 "$(cat "$1")" 2> /dev/null
    END
tests: |
  import os
  import subprocess

  SCRIPT = "/app/is-running"


  def status(pidfile):
      return subprocess.run(["bash", SCRIPT, pidfile]).returncode


  def test_live_and_finished_processes(tmp_path):
      (tmp_path / "live.pid").write_text(f"{os.getpid()}\n")
      (tmp_path / "finished.pid").write_bytes(subprocess.check_output(["sh", "-c", "echo $$"]))
      assert status(tmp_path / "live.pid") == 0, "a live process does not give 0"
      assert status(tmp_path / "finished.pid") == 1, "a finished process does not give 1"


  def test_missing_pidfile(tmp_path):
      assert status(tmp_path / "absent.pid") == 2, "a missing file does not give 2"


  def test_runs_as_a_command():
      assert os.path.isfile(SCRIPT), "the script was not written"
      assert os.access(SCRIPT, os.X_OK), "the monitor would get 'Permission denied' from the script"
