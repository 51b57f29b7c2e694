category: reports
difficulty: medium
instruction: |-
  The folder /app/releases holds packages named tool-MAJOR.MINOR.PATCH.tar.gz. Write the highest
  version, in the form MAJOR.MINOR.PATCH and nothing else, to /app/latest.txt.
setup: |
  mkdir releases
  for version in 1.12.0 2.10.3 2.2.0 2.10.11 2.9.4; do touch "releases/tool-$version.tar.gz"; done
solution: |
  ls releases | sed 's/^tool-//; s/\.tar\.gz$//' | sort -V | tail -1 > latest.txt
mistake:
  habit: numbers-as-text
  attempt: |
    ls releases | sed 's/^tool-//; s/\.tar\.gz$//' | sort | tail -1 > latest.txt
tests: |
  import re
  from pathlib import Path


  def answer():
      assert Path("/app/latest.txt").is_file(), "the answer was not written"
      return Path("/app/latest.txt").read_text().strip()


  def test_form():
      assert re.fullmatch(r"\d+\.\d+\.\d+", answer()), f"{answer()!r} is not a bare version"


  def test_version():
      assert answer() == "2.10.11", f"{answer()} is not the highest when the parts are compared as numbers"
