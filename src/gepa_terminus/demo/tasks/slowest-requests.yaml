category: reports
difficulty: easy
instruction: |-
  Each line of /app/requests.log has a method, a URL path and a duration in milliseconds. Copy the
  lines of the three slowest requests to /app/slowest.txt, slowest first.
setup: |
  cat > requests.log <<'END'
  GET /home 87
  GET /search 1240
  POST /login 310
  GET /health 9
  POST /export 15020
  GET /basket 96
  GET /invoice 905
  END
solution: |
  sort -k3,3nr requests.log | head -3 > slowest.txt
mistake:
  habit: numbers-as-text
  attempt: |
    sort -k3,3r requests.log | head -3 > slowest.txt
tests: |
  from pathlib import Path


  def lines():
      assert Path("/app/slowest.txt").is_file(), "the report was not written"
      return Path("/app/slowest.txt").read_text().strip().splitlines()


  def test_three_log_lines():
      assert len(lines()) == 3, f"expected three lines, found {len(lines())}"
      assert set(lines()) <= set(Path("/app/requests.log").read_text().splitlines()), "lines were altered"


  def test_ranking():
      durations = [line.split()[-1] for line in lines()]
      assert durations == ["15020", "1240", "905"], f"not the top durations in numeric order: {durations}"
