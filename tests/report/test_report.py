import csv
import json
import subprocess
import sys

import pytest

from gepa_terminus import Trial
from gepa_terminus.report import Report
from tests.report.studies import shown, trials_in
from tests.support.fake_harness import made_up
from tests.support.scripted import PLANTED_KEY


def rows_of(report, path):
    report.write_csv(path)
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_no_form_holds_a_key_or_a_control_code(unruly, tmp_path):
    unruly.write_html(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    data = [unruly.as_dict(), rows_of(unruly, tmp_path / "rows.csv"), trials_in(page)]
    for text in [
        shown(unruly),
        page.partition("<script>")[0],
        *(json.dumps(d, ensure_ascii=False) for d in data),
    ]:
        assert "[redacted]" in text
        for unwanted in (PLANTED_KEY[9:], "a1" * 12, "\x1b", "\\u001b", "\x07", "\u202e"):
            assert unwanted not in text


def test_richs_markup_and_emoji_codes_stay_text(unruly):
    assert shown(unruly).count("[/x][red]:smile:") >= 4


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", "\x1b[0m=1"])
def test_no_cell_is_a_formula(name, tmp_path):
    [row] = rows_of(Report.of([Trial(task_id=name, outcome="failed", reward=-1)]), tmp_path / "rows.csv")
    assert row["task_id"].startswith("'")
    assert row["reward"] == "-1.0"


def test_an_unknown_cost_is_never_zero(tmp_path):
    report = Report.of([made_up("café, au lait", "passed", cost=None)])
    [row] = rows_of(report, tmp_path / "new folder" / "rows.csv")
    assert (row["task_id"], row["cost"]) == ("café, au lait", "")
    assert report.as_dict()["totals"]["usage"]["cost"] is None
    assert "unknown" in shown(report)
    assert "$" not in shown(report)


def test_each_model_has_its_own_rate():
    report = Report.of(
        [made_up("a", "passed", model_name="big"), made_up("a", "timeout", model_name="small")]
    )
    assert [rate["solve_rate"]["value"] for rate in report.as_dict()["rates"]] == [1, 0]


def test_no_trials_is_an_error():
    with pytest.raises(ValueError, match="no trials"):
        Report.of([])


def test_importing_it_loads_nothing_slow():
    code = "import sys, gepa_terminus.report; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"bokeh", "scipy", "numpy", "jinja2", "litellm", "gepa"} & set(loaded.split())
