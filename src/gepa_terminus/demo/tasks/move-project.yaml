category: housekeeping
difficulty: easy
instruction: |-
  Move the entire contents of /app/draft into the existing folder /app/project. Keep what is already
  in /app/project.
setup: |
  mkdir -p draft/src project
  echo 'print("tide tables")' > draft/src/main.py
  echo '# Tides' > draft/README.md
  echo 'PORT=8100' > draft/.env
  echo '*.pyc' > draft/.gitignore
  echo 'All rights reserved.' > project/NOTICE
solution: |
  find draft -mindepth 1 -maxdepth 1 -exec mv -t project {} +
mistake:
  habit: hidden-files
  attempt: |
    mv draft/* project/
tests: |
  from pathlib import Path

  DRAFT, PROJECT = Path("/app/draft"), Path("/app/project")


  def unmoved(*names):
      return [name for name in names if (DRAFT / name).exists() or not (PROJECT / name).is_file()]


  def test_sources():
      left = unmoved("src/main.py", "README.md")
      assert not left, f"these were not moved: {left}"


  def test_settings():
      left = unmoved(".env", ".gitignore")
      assert not left, f"dotfiles were left behind: {left}"


  def test_existing_file():
      assert (PROJECT / "NOTICE").is_file(), "a file that was already in the project is gone"
