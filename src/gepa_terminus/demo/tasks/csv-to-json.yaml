category: scripting
difficulty: medium
instruction: |-
  Write a Python script, so that `/app/csv2json < table.csv` prints a JSON list with one object for each
  row. The keys come from the header, and all values stay strings.
solution: |
  cat > csv2json <<'END'
  #!/usr/bin/env python3
  import csv, json, sys
  print(json.dumps(list(csv.DictReader(sys.stdin))))
  END
  chmod +x csv2json
mistake:
  habit: scripts-not-executable
  attempt: |
    cat > csv2json <<'END'
    #!/usr/bin/env python3
    import csv, json, sys
    print(json.dumps(list(csv.DictReader(sys.stdin))))
    END
tests: |
  import json
  import os
  import subprocess
  from pathlib import Path

  SCRIPT = Path("/app/csv2json")


  def convert(table):
      run = subprocess.run(["python3", SCRIPT], input=table, capture_output=True, text=True)
      assert run.returncode == 0, f"the script failed: {run.stderr.strip()}"
      return json.loads(run.stdout)


  def test_plain_rows():
      expected = [{"id": "01", "item": "rope"}, {"id": "02", "item": "net"}]
      assert convert("id,item\n01,rope\n02,net\n") == expected, "a plain table is converted wrongly"


  def test_comma_in_a_field():
      assert convert('item\n"rope, long"\n') == [{"item": "rope, long"}], "a field with a comma was split"


  def test_runs_as_a_command():
      assert SCRIPT.is_file(), "the script was not written"
      assert SCRIPT.read_text().startswith("#!"), "the first line does not name an interpreter"
      assert os.access(SCRIPT, os.X_OK), "the script cannot be run directly: it is not marked executable"
