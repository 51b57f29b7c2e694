category: housekeeping
difficulty: medium
instruction: |-
  Write /app/SHA256SUMS with the checksum of every file under /app/release, at any depth. Use paths
  relative to /app/release, so that `sha256sum -c /app/SHA256SUMS` succeeds when run in that folder.
setup: |
  mkdir -p release/lib release/docs
  echo 'import lib.core' > release/app.py
  echo 'VERSION = 3' > release/lib/core.py
  echo 'Unpack and run.' > release/docs/install.txt
  echo 'built from 7f3a9c1' > release/.build-info
solution: |
  cd release
  find . -type f -exec sha256sum {} + > ../SHA256SUMS
mistake:
  habit: hidden-files
  attempt: |
    cd release
    find * -type f -exec sha256sum {} + > ../SHA256SUMS
tests: |
  import subprocess
  from pathlib import Path


  def verified():
      check = subprocess.run(["sha256sum", "-c", "/app/SHA256SUMS"], cwd="/app/release", capture_output=True, text=True)
      assert check.returncode == 0, f"the checksums do not verify: {check.stderr.strip()}"
      return {str(Path(line.removesuffix(": OK"))) for line in check.stdout.splitlines()}


  def test_code_and_docs():
      missing = {"app.py", "lib/core.py", "docs/install.txt"} - verified()
      assert not missing, f"no checksum under these relative paths: {sorted(missing)}"


  def test_build_record():
      assert ".build-info" in verified(), "a file whose name starts with a dot has no checksum"
