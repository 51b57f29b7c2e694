category: scripting
difficulty: hard
instruction: |-
  `/app/backup.sh FILE FOLDER` should copy FILE to FOLDER, adding ".bak" to its name and creating FOLDER
  if need be. That command does not work. Repair it, keeping it a bash script.
setup: |
  cat > backup.sh <<'END'
  #!/bin/bash
  file="$2"
  folder="$1"
  cp "$file" "$folder/$file.bak"
  END
solution: |
  cat > backup.sh <<'END'
  #!/bin/bash
  mkdir -p "$2" && cp "$1" "$2/$(basename "$1").bak"
  END
  chmod +x backup.sh
mistake:
  habit: scripts-not-executable
  attempt: |
    cat > backup.sh <<'END'
    #!/bin/bash
    mkdir -p "$2" && cp "$1" "$2/$(basename "$1").bak"
    END
tests: |
  import os
  import subprocess

  SCRIPT = "/app/backup.sh"


  def backs_up(source, folder):
      source.write_text("balance: 12\n")
      subprocess.run(["bash", SCRIPT, source, folder])
      copy = folder / f"{source.name}.bak"
      return source.is_file() and copy.is_file() and copy.read_text() == "balance: 12\n"


  def test_existing_folder(tmp_path):
      (tmp_path / "safe").mkdir()
      assert backs_up(tmp_path / "ledger.txt", tmp_path / "safe"), "no copy was made in an existing folder"


  def test_new_folder(tmp_path):
      assert backs_up(tmp_path / "ledger.txt", tmp_path / "new"), "no copy was made in a new folder"


  def test_runs_as_a_command():
      assert os.access(SCRIPT, os.X_OK), "the script still lacks its execute bit"
