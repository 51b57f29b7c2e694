category: scripting
difficulty: easy
instruction: |-
  Write a bash script, so that `/app/greet.sh Ada` prints "Hello, Ada!", and likewise for any other
  name. With no argument it prints "Hello, world!".
solution: |
  cat > greet.sh <<'END'
  #!/bin/bash
  printf 'Hello, %s!\n' "${1:-world}"
  END
  chmod +x greet.sh
mistake:
  habit: scripts-not-executable
  attempt: |
    cat > greet.sh <<'END'
    #!/bin/bash
    printf 'Hello, %s!\n' "${1:-world}"
    END
tests: |
  import os
  import subprocess

  SCRIPT = "/app/greet.sh"


  def greeting(*arguments):
      return subprocess.run(["bash", SCRIPT, *arguments], capture_output=True, text=True).stdout.strip()


  def test_with_a_name():
      assert greeting("Grace") == "Hello, Grace!", "the greeting does not use the name that was given"


  def test_without_a_name():
      assert greeting() == "Hello, world!", "the default greeting is wrong"


  def test_runs_as_a_command():
      assert os.path.isfile(SCRIPT), "the script was not written"
      assert os.access(SCRIPT, os.X_OK), "the script is not executable"
