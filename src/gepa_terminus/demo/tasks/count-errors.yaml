category: scripting
difficulty: easy
instruction: |-
  Write a bash script, so that `/app/count-errors FILE` prints how many lines of the log FILE have the
  level ERROR. The level is the second field of a line, as in /app/sample.log.
setup: |
  printf '08:00 INFO started\n08:05 ERROR disk full\n08:06 INFO last ERROR cleared\n' > sample.log
solution: |
  cat > count-errors <<'END'
  #!/bin/bash
  awk '$2 == "ERROR" { count++ } END { print count + 0 }' "$1"
  END
  chmod +x count-errors
mistake:
  habit: scripts-not-executable
  attempt: |
    cat > count-errors <<'END'
    #!/bin/bash
    awk '$2 == "ERROR" { count++ } END { print count + 0 }' "$1"
    END
tests: |
  import os
  import subprocess

  SCRIPT = "/app/count-errors"


  def count(folder, log):
      (folder / "day.log").write_text(log)
      return subprocess.run(["bash", SCRIPT, folder / "day.log"], capture_output=True, text=True).stdout.strip()


  def test_mixed_log(tmp_path):
      log = "01:00 ERROR no route\n01:01 WARN retry after ERROR\n01:02 ERROR gave up\n"
      assert count(tmp_path, log) == "2", "the count is wrong for a log with two errors and a warning"


  def test_clean_log(tmp_path):
      assert count(tmp_path, "01:00 INFO fine\n") == "0", "a log with no errors does not give 0"


  def test_runs_as_a_command():
      assert os.path.isfile(SCRIPT), "the script was not written"
      assert os.access(SCRIPT, os.X_OK), "the script has no execute permission"
