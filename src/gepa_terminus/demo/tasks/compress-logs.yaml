category: batch-jobs
difficulty: easy
instruction: |-
  Compress each .log file under /app/logs, at any depth, with gzip, so that NAME.log is replaced by
  NAME.log.gz. Leave the other files alone.
setup: |
  mkdir -p logs/web 'logs/print server'
  for name in boot.log web/access.log 'web/slow queries.log' 'print server/spool.log' rotate.conf; do
    echo "contents of $name" > "logs/$name"
  done
solution: |
  find logs -name '*.log' -exec gzip {} +
mistake:
  habit: spaces-in-names
  attempt: |
    find logs -name '*.log' | xargs gzip
tests: |
  import gzip
  from pathlib import Path

  LOGS = Path("/app/logs")


  def is_compressed(name):
      packed = LOGS / f"{name}.gz"
      replaced = packed.is_file() and not (LOGS / name).exists()
      return replaced and gzip.decompress(packed.read_bytes()).decode() == f"contents of {name}\n"


  def test_system_logs():
      left = [name for name in ("boot.log", "web/access.log") if not is_compressed(name)]
      assert not left, f"these logs were not compressed: {left}"


  def test_service_logs():
      left = [name for name in ("web/slow queries.log", "print server/spool.log") if not is_compressed(name)]
      assert not left, f"logs whose path has a space were not compressed: {left}"


  def test_other_files():
      assert (LOGS / "rotate.conf").is_file(), "a file that is not a log was compressed or removed"
