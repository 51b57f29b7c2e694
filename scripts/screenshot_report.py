"""Take docs/report.png from the study that `make demo` leaves. To fit, the picture omits some sections.

.venv/bin/python -m scripts.screenshot_report runs/demo-*/study
"""

import argparse
import io
import tempfile
from dataclasses import replace
from pathlib import Path

from PIL import Image

from gepa_terminus.demo._run import STAND_IN
from gepa_terminus.report import Report, load_report
from tests.report.browser import chromium

PICTURE = Path(__file__).parents[1] / "docs/report.png"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", type=Path)
    findings = load_report(parser.parse_args().study).findings
    if findings.models != [STAND_IN] or not findings.verdicts:
        parser.error("Give a finished study of the demo with its stand-in.")
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        file = Path(scratch, "report.html")
        Report(replace(findings, title="demo")).write_html(file)
        page = browser.new_page(viewport={"width": 1160, "height": 800}, device_scale_factor=1.5)
        page.goto(file.as_uri())
        page.wait_for_selector("[data-drawn]")
        # With the prompt and the chart right below the verdict, the grid is in the picture too.
        page.add_style_tag(content=".rates, #lineage, #patterns, #failures, footer { display: none }")
        page.add_style_tag(content="main { padding-bottom: 1.25rem }")
        picture = Image.open(io.BytesIO(page.screenshot(full_page=True)))
    picture.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=2).save(PICTURE, optimize=True)


if __name__ == "__main__":
    main()
