category: reports
difficulty: medium
instruction: |-
  Each line of /app/transfers.log has a time, a client and a byte count. Write /app/traffic.txt with one
  line for each client, in the form "CLIENT TOTAL_BYTES", the heaviest user first.
setup: |
  cat > transfers.log <<'END'
  09:00:04 kiosk 400
  09:00:09 office 9000
  09:01:30 laptop 70
  09:02:11 office 3500
  09:02:45 kiosk 450
  09:03:02 warehouse 2600
  09:04:18 laptop 25
  END
solution: |
  awk '{ total[$2] += $3 } END { for (client in total) print client, total[client] }' transfers.log |
    sort -k2,2nr > traffic.txt
mistake:
  habit: numbers-as-text
  attempt: |
    awk '{ total[$2] += $3 } END { for (client in total) print client, total[client] }' transfers.log |
      sort -k2,2r > traffic.txt
tests: |
  from pathlib import Path

  EXPECTED = [["office", "12500"], ["warehouse", "2600"], ["kiosk", "850"], ["laptop", "95"]]


  def rows():
      assert Path("/app/traffic.txt").is_file(), "the report was not written"
      return [line.split() for line in Path("/app/traffic.txt").read_text().strip().splitlines()]


  def test_totals():
      assert sorted(rows()) == sorted(EXPECTED), f"the totals are wrong: {rows()}"


  def test_ranking():
      totals = [int(row[-1]) for row in rows()]
      assert totals == sorted(totals, reverse=True), f"the clients are not ranked numerically: {totals}"
