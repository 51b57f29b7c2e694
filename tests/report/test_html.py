"""The page, in headless Chromium."""

import json
import os
from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import expect

from gepa_terminus.report import Report, load_report
from gepa_terminus.report._findings import Contender, Entry, Stage
from gepa_terminus.task import PROMPT
from gepa_terminus.trial import Transcript
from tests.report.browser import CHROMIUM, MISSING, chromium
from tests.support.fake_harness import made_up

pytestmark = pytest.mark.browser
expect.set_options(timeout=15_000)

RECORDED = Path(__file__).parents[1] / "recorded"
PLOT = "[...Bokeh.index.all_views()].find((view) => view.frame)"


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        (pytest.fail if os.environ.get("REQUIRE_BROWSER") == "1" else pytest.skip)(MISSING)
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a report offline. Any error in the page, or any request that it makes, fails the test."""
    context, troubles = browser.new_context(offline=True), []
    file = tmp_path / "report.html"

    def open_page(report, **options):
        report.write_html(file, **options)
        page = context.new_page()
        page.on("pageerror", troubles.append)
        page.on("console", lambda message: message.type == "error" and troubles.append(message.text))
        page.on("request", lambda r: r.url.startswith((file.as_uri(), "data:")) or troubles.append(r.url))
        page.goto(file.as_uri())
        return page

    yield open_page
    context.close()
    assert not troubles


def test_a_study_from_its_verdict_to_a_transcript(visit, finished):
    study, result = finished
    page = visit(load_report(study))
    expect(page.locator("main > :first-child h1")).to_have_text("Improved")
    expect(page.locator("figure")).to_contain_text(f"{100 * result.comparison.difference:+.1f} points")
    assert page.locator("#prompt pre").first.text_content() == result.best_candidate[PROMPT]
    expect(page.locator(".tree .winner ins")).to_have_text(result.best_candidate[PROMPT].splitlines()[-1])
    assert page.locator(".grid button.mark").count() == result.n_trials

    page.fill("#filter", "JOB-09")
    expect(page.locator(".grid tbody tr:visible")).to_have_count(1)
    page.locator(".grid button.mark:visible").first.click()
    expect(page.locator("dialog h2")).to_have_text("job-09 failed")
    expect(page.locator("#trial-facts")).to_contain_text("Seed · held-out")
    expect(page.locator("#transcript .agent")).to_contain_text("ls")
    page.get_by_role("button", name="Tests").click()
    expect(page.locator("#tests li:has(.failed)")).to_have_text("test_goal", use_inner_text=True)
    expect(page.locator("#transcript")).to_be_hidden()
    page.keyboard.press("ArrowRight")
    expect(page.locator("dialog h2")).to_have_text("job-09 solved")
    page.keyboard.press("Escape")
    expect(page.locator("dialog")).to_be_hidden()


def test_the_chart_leads_to_a_candidate_and_follows_the_theme(visit, finished):
    report = load_report(finished[0])
    page = visit(report)
    chart = page.locator("#chart")
    expect(chart).to_have_attribute("data-drawn", "rgb(255, 255, 255)")
    seed = json.loads(chart.get_attribute("data-chart"))["points"][0]
    place = f"([x, y]) => ({{x: {PLOT}.frame.x_scale.compute(x), y: {PLOT}.frame.y_scale.compute(y)}})"
    position = page.evaluate(place, [seed["x"], seed["rate"]["value"]])
    chart.hover(position=position)
    expect(page.get_by_text(seed["label"])).to_be_visible()
    chart.click(position=position)
    expect(page.locator("#candidate-0 pre")).to_be_visible()

    page.emulate_media(color_scheme="dark")
    expect(chart).to_have_attribute("data-drawn", "rgb(24, 27, 33)")
    expect(page.locator("body")).to_have_css("background-color", "rgb(16, 18, 22)")
    page.click("#theme")
    expect(chart).to_have_attribute("data-drawn", "rgb(255, 255, 255)")
    expect(chart.locator(".bk-Figure")).to_have_count(1)


def test_many_candidates_fold_away_and_fit_a_phone(visit, finished):
    findings = load_report(finished[0]).findings
    first = len(findings.candidates)
    dropped = [Contender(f"Candidate {first + i}", {PROMPT: "x" * 500}, 0, "dropped") for i in range(30)]
    entries = [Entry(made_up("long-" * 40, "timeout"), first + i, Stage.TRAINING) for i in range(30)]
    crowded = replace(findings, candidates=findings.candidates + dropped, entries=findings.entries + entries)
    page = visit(Report(crowded))
    page.set_viewport_size({"width": 360, "height": 700})
    expect(page.locator(".tree > li:visible")).to_have_count(first)
    for box in page.locator(".unfold").all():
        box.check()
    expect(page.locator(".tree > li:visible")).to_have_count(first + 30)
    page.evaluate("document.querySelectorAll('details').forEach((details) => (details.open = true))")
    page.locator(".grid .dropped button").last.click()
    expect(page.locator("#trial-reason")).to_have_text("The agent ran out of time.")
    widths = (
        "[...document.querySelectorAll('html, section, dialog')].map((e) => e.scrollWidth - e.clientWidth)"
    )
    assert not any(page.evaluate(widths))


def test_text_stays_text(visit, unruly, markup):
    page, literal = visit(unruly), markup.partition("\x1b")[0]
    for selector in ("#prompt h3", "#prompt pre", "#rates tbody", ".grid tbody", "#legend", ".cause"):
        expect(page.locator(selector)).to_contain_text(literal)
    page.locator(".grid button.failed").click()
    for selector in ("#trial-task", "#trial-reason", "#trial-facts", "#transcript", ".checks", "#tests pre"):
        expect(page.locator(selector)).to_contain_text(literal)
    assert page.evaluate("[window.ran ?? 0, document.images.length]") == [0, 0]


def test_a_recorded_run_shows_commands_test_output_and_causes(visit):
    page = visit(load_report(RECORDED / "tb/packaged"))
    page.locator(".cause summary", has_text="The tests rejected").click()
    page.locator(".cause li", has=page.get_by_text("wrong", exact=True)).locator("button").click()
    expect(page.locator("#tests pre")).to_contain_text("the flag file is missing")
    page.click("#close")
    page.locator('.grid tr:has([title="solved"]) button').click()
    expect(page.locator("#transcript .command")).to_have_text("touch flag")


def test_it_says_what_was_cut(visit):
    transcript = Transcript(messages=[{"role": "assistant", "content": "word " * 1000}] * 20)
    page = visit(Report.of([made_up("a", "timeout", transcript=transcript)]), transcript_chars=5000)
    expect(page.locator("footer")).to_contain_text("1 transcript lost")
    page.locator(".grid button").click()
    expect(page.locator("#trial-folder")).to_contain_text("Shortened from 100,000 characters")
    expect(page.locator("#transcript .gap")).to_contain_text("Messages left out")
