"""What the page shows, in headless Chromium."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import expect

from gepa_terminus import optimize, read_agent, write_agent
from gepa_terminus.report import Report, load_report
from gepa_terminus.task import PROMPT
from tests.report.studies import TEST, TRAIN, VAL, adapter_in
from tests.support.fake_harness import made_up
from tests.support.reruns import rerun

pytestmark = pytest.mark.browser

RECORDED = Path(__file__).parents[1] / "recorded"
PLOT = "[...Bokeh.index.all_views()].find((view) => view.frame)"


def test_a_study_from_its_verdict_to_a_transcript(visit, finished):
    study, result = finished
    page = visit(load_report(study))
    expect(page.locator("main > :first-child h1")).to_have_text("Improved")
    expect(page.locator("figure")).to_contain_text(f"{100 * result.comparison.difference:+.1f} points")
    expect(page.locator(".verdict")).to_contain_text("Change for a trial: cost +0%")
    assert page.locator("#prompt pre").first.text_content() == result.best_candidate[PROMPT]
    expect(page.locator(".tree .winner ins")).to_have_text(result.best_candidate[PROMPT].splitlines()[-1])
    assert page.locator(".grid .mark").count() == result.n_trials

    page.get_by_role("link", name="job-09, Seed, failed, wrong answer").first.click()
    expect(page.locator(".facts")).to_contain_text("Seedfailedheld-out")
    expect(page.locator(".turn .command")).to_have_text("ls")
    page.get_by_role("button", name="Tests").click()
    expect(page.locator(".checks li:has(.failed)")).to_have_text("test_goal", use_inner_text=True)
    expect(page.locator(".transcript")).to_be_hidden()


def test_a_candidate_shows_its_rival_its_lead_and_the_trials_behind_them(visit, crowded):
    findings = crowded.findings
    number, [race] = next((n, races) for n, races in findings.races.items() if n in findings.losses and n)
    page = visit(crowded, f"#candidate-{number}")
    first, last = page.locator(f"#candidate-{number} .decision").all()
    expect(first.locator("h3 a")).to_have_text(findings.candidates[race.decision.rival].name)
    expect(first).to_contain_text(f"{100 * race.decision.lead:+.1f} points, 95% interval")
    expect(first.locator(".mark")).to_have_count(sum(len(a + b) for a, b in race.trials.values()))
    expect(last).to_contain_text("Not the winner")
    expect(page.locator("#why-it-won tr")).to_have_count(len(findings.losses))


def test_a_pattern_names_the_edits_that_fixed_it(visit, finished):
    page = visit(load_report(finished[0]), "#pattern-wrong-answer")
    page.locator(".fixes a", has_text="Candidate 1").click()
    expect(page.locator("#candidate-1 .effect")).to_be_visible()
    expect(page.locator("#candidate-1 .effect")).to_contain_text("wrong-answer is gone from")


def test_a_folder_is_compared_file_by_file(visit, tmp_path):
    write_agent({PROMPT: "Be careful.", "file:finish.md": "Check.", "file:notes.md": "Old."}, tmp_path / "a")
    edit = (
        "WRITE bin/tool\n````\nls\n````\nAPPEND prompt.md\n````\nSo look, and wait.\n````\nDELETE finish.md"
    )
    options = {"reflection_lm": lambda _: edit, "max_metric_calls": 60, "alternatives": ["Be quick."]}
    with adapter_in(tmp_path) as adapter:
        optimize(read_agent(tmp_path / "a"), TRAIN, VAL, TEST, adapter=adapter, **options)
    page = visit(load_report(tmp_path / "study"))
    expect(page.locator("#prompt h2")).to_contain_text("The winning files")
    expect(page.locator("li:has(.alternative)")).to_have_id("candidate-1")
    files = page.locator("#candidate-2 .file")
    expect(files.locator("> summary")).to_have_text(
        ["finish.md deleted", "prompt.md edited", "bin/tool added"]
    )
    expect(files.last.locator("ins")).to_have_text("ls")


def test_the_chart_names_its_dots_leads_to_a_candidate_and_follows_the_theme(visit, finished):
    page = visit(load_report(finished[0]))
    chart = page.locator("#chart")
    expect(chart).to_have_attribute("data-drawn", "rgb(255, 255, 255)")
    points = json.loads(chart.get_attribute("data-chart"))["points"]
    names = f"{PLOT}.model.renderers.find((it) => it.glyph.type === 'Text').data_source.data.name"
    assert sorted(page.evaluate(names)) == sorted(point["name"] for point in points)
    place = f"([x, y]) => ({{x: {PLOT}.frame.x_scale.compute(x), y: {PLOT}.frame.y_scale.compute(y)}})"
    position = page.evaluate(place, [points[0]["x"], points[0]["rate"]["value"]])
    chart.hover(position=position)
    expect(page.get_by_text(points[0]["label"])).to_be_visible()
    chart.click(position=position)
    expect(page.locator("#candidate-0 pre")).to_be_visible()

    page.emulate_media(color_scheme="dark")
    expect(chart).to_have_attribute("data-drawn", "rgb(24, 27, 33)")
    expect(page.locator("body")).to_have_css("background-color", "rgb(16, 18, 22)")
    page.click("#theme")
    expect(chart).to_have_attribute("data-drawn", "rgb(255, 255, 255)")
    expect(chart.locator(".bk-Figure")).to_have_count(1)


def test_nothing_overflows_and_no_grid_scrolls_downward(visit, crowded):
    entries = crowded.findings.entries
    long = entries[0]._replace(trial=made_up("long-" * 40, "timeout", evidence="x" * 300, flag="y" * 300))
    page = visit(Report(replace(crowded.findings, entries=[*entries, long])), "#?dropped=1")
    page.evaluate("document.querySelectorAll('details').forEach((details) => (details.open = true))")
    page.locator("#flagged .mark").click()
    expect(page.locator("dialog .caveat")).to_contain_text("yyy")
    excess = "(all, way) => all.map((it) => it[`scroll${way}`] - it[`client${way}`])"
    assert not any(page.locator("html, section, dialog, .pane").evaluate_all(excess, "Width"))
    assert not any(page.locator(".scroll, .text").evaluate_all(excess, "Height"))


def test_text_stays_text(visit, unruly, markup):
    entries = [entry._replace(job=f"{markup}{i}") for i, entry in enumerate(unruly.findings.entries)]
    page, literal = visit(Report(replace(unruly.findings, entries=entries))), markup.partition("\x1b")[0]
    parts = (
        "#prompt summary",
        "#prompt pre",
        "#rates tbody",
        ".grid tbody",
        "#legend",
        "#patterns",
        "#flagged",
    )
    for selector in (*parts, "#failures", "[name=job]"):
        expect(page.locator(selector)).to_contain_text(literal)
    mark = page.locator(".grid .mark.failed")
    assert literal in mark.get_attribute("aria-label")
    mark.click()
    parts = "#trial-task", ".reason", ".facts", ".task", ".command", ".screen", ".outline", ".checks"
    for selector in (*parts, ".tests pre", "dialog .caveat"):
        expect(page.locator(selector)).to_contain_text(literal)
    page.fill("#find", literal)
    expect(page.locator("#found")).to_contain_text("1 of")
    page.goto(f"{page.url.partition('#')[0]}#{literal}?q={literal}")
    expect(page.locator("#matches")).to_contain_text("Matching")
    assert page.evaluate("[window.ran ?? 0, document.images.length]") == [0, 0]


def test_a_recorded_run_shows_commands_test_output_and_causes(visit):
    page = visit(load_report(RECORDED / "tb/packaged"))
    page.locator("#failures summary", has_text="The tests rejected").click()
    page.locator("#failures tr", has=page.get_by_text("wrong", exact=True)).locator(".mark").click()
    expect(page.locator(".tests pre")).to_contain_text("the flag file is missing")
    page.click("#close")
    page.locator('.grid tr:has([title="solved"]) .mark').click()
    expect(page.locator(".transcript .command")).to_have_text("touch flag")


def test_faults_that_all_came_from_one_job_say_so(visit, tmp_path):
    jobs = {"monday": ["wrong", "slow"], "tuesday": ["wrong", "no-credit", "low-balance"]}
    for job, names in jobs.items():
        for name in names:
            [trial] = RECORDED.glob(f"harbor/terminus/{name}__*")
            rerun(trial, tmp_path / "jobs" / job / trial.name)
    page = visit(load_report(tmp_path / "jobs"))
    expect(page.locator("#cause-no_credit summary")).to_contain_text("all in tuesday")
    expect(page.locator("#cause-wrong_answer")).to_contain_text("1 in monday, 1 in tuesday")
    page.select_option("[name=job]", "monday")
    expect(page.locator(".grid tbody th:visible")).to_have_text(["slow", "wrong"])
    page.locator(".grid tr:visible .mark:not(.faded)").last.click()
    expect(page.locator(".facts")).to_contain_text("job monday")
    expect(page.locator(".facts")).to_contain_text("said it was done")
    expect(page.locator(".task")).to_have_text("Set the flag for wrong.")
