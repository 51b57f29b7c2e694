category: batch-jobs
difficulty: medium
instruction: |-
  The .csv files under /app/exports, at any depth, have Windows line endings. Convert them to Unix line
  endings in place. Do not touch files of other types.
setup: |
  mkdir -p exports/north 'exports/south coast'
  for name in totals.csv north/sales.csv 'south coast/sales.csv' 'north/late returns.csv' import.bat; do
    printf 'item,count\r\nrope,4\r\n' > "exports/$name"
  done
solution: |
  find exports -name '*.csv' -exec sed -i 's/\r$//' {} +
mistake:
  habit: spaces-in-names
  attempt: |
    sed -i 's/\r$//' $(find exports -name '*.csv')
tests: |
  from pathlib import Path

  EXPORTS = Path("/app/exports")


  def unconverted(*names):
      return [name for name in names if (EXPORTS / name).read_bytes() != b"item,count\nrope,4\n"]


  def test_main_exports():
      left = unconverted("totals.csv", "north/sales.csv")
      assert not left, f"these were not converted: {left}"


  def test_remaining_exports():
      left = unconverted("south coast/sales.csv", "north/late returns.csv")
      assert not left, f"paths with spaces were not converted: {left}"


  def test_other_types():
      assert (EXPORTS / "import.bat").read_bytes() == b"item,count\r\nrope,4\r\n", "a file of another type changed"
