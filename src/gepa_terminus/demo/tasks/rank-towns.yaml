category: reports
difficulty: easy
instruction: |-
  Write the rows of /app/towns.csv to /app/ranked.csv from the largest population to the smallest,
  keeping the header as the first line.
setup: |
  cat > towns.csv <<'END'
  town,population
  Ashby,9400
  Brookmere,120500
  Coldwell,860
  Dunmoor,31200
  Eastfold,7150
  END
solution: |
  { head -1 towns.csv; tail -n +2 towns.csv | sort -t, -k2,2nr; } > ranked.csv
mistake:
  habit: numbers-as-text
  attempt: |
    { head -1 towns.csv; tail -n +2 towns.csv | sort -t, -k2,2r; } > ranked.csv
tests: |
  import csv
  from pathlib import Path


  def rows(name="ranked.csv"):
      assert Path("/app", name).is_file(), f"{name} does not exist"
      return list(csv.reader(Path("/app", name).read_text().strip().splitlines()))


  def test_header():
      assert rows()[:1] == [["town", "population"]], "the first line is not the header"


  def test_same_towns():
      assert sorted(rows()) == sorted(rows("towns.csv")), "rows were lost, added or altered"


  def test_ranking():
      populations = [int(row[1]) for row in rows()[1:]]
      assert populations == [120500, 31200, 9400, 7150, 860], f"the rows are not sorted as numbers: {populations}"
