"""History, links, reloading, the filter and the keyboard, in headless Chromium."""

import re

import pytest
from playwright.sync_api import expect

from gepa_terminus.report import Report
from tests.support.fake_harness import made_up

pytestmark = pytest.mark.browser

ROWS = ".grid tbody th:visible"


@pytest.fixture
def run():
    return Report.of(
        [
            made_up("job49", "passed"),
            made_up("job49", "timeout"),
            made_up("job5", "wrong_answer", evidence="the port is closed"),
            made_up("job50", "provider", evidence="HTTP 502"),
            made_up("job50", "passed", flag="cat /tests/test.sh"),
        ]
    )


def test_back_closes_a_trial_and_forward_opens_it_again(visit, run):
    page = visit(run)
    mark, start = page.locator(".grid .mark").nth(1), page.url
    mark.click()
    page.click("#next")
    expect(page).to_have_url(f"{start}#trial-1")
    page.go_back()
    expect(page.locator("dialog")).to_be_hidden()
    expect(page.locator(".grid .mark").nth(2)).to_be_focused()
    page.go_forward()
    expect(page.locator(".reason")).to_have_text("The agent ran out of time.")
    page.keyboard.press("Escape")
    expect(page).to_have_url(start)
    expect(page.locator("dialog")).to_be_hidden()


def test_a_link_opens_a_trial_and_closing_it_stays_on_the_page(visit, run):
    page = visit(run, "#trial-2?pane=tests")
    expect(page.locator(".checks")).to_be_visible()
    page.click("#close")
    expect(page).to_have_url(re.compile("#tasks$"))
    expect(page.locator('.grid [data-trial="2"]')).to_be_in_viewport()


@pytest.mark.parametrize("address", ["#trial-99", "#%E0?q=%", "#index", "#trial-1?turn=x&pane=y&beside=1"])
def test_a_damaged_link_does_no_harm(visit, run, address):
    page = visit(run, address)
    expect(page.locator("dialog[open]")).to_have_count(address.startswith("#trial-1") + 0)
    expect(page.locator("h1")).to_be_attached()


def test_a_reload_keeps_the_trial_the_filter_and_the_theme(visit, run):
    page = visit(run)
    page.click("#theme")
    page.fill("[name=q]", "job5")
    page.select_option("[name=outcome]", "ungraded")
    page.locator(".grid .mark.ungraded").click()
    page.reload()
    expect(page.locator(".reason")).to_contain_text("HTTP 502")
    page.click("#close")
    expect(page.locator("dialog")).to_be_hidden()
    expect(page.locator("[name=q]")).to_have_value("job5")
    expect(page.locator(ROWS)).to_have_text(["job50"])
    expect(page.locator("body")).to_have_css("background-color", "rgb(16, 18, 22)")


def test_the_filter_still_holds_after_a_visit_to_another_page(visit, run):
    page = visit(run)
    page.fill("[name=q]", "job49")
    page.goto("about:blank")
    page.go_back()
    expect(page.locator("[name=q]")).to_have_value("job49")
    expect(page.locator(ROWS)).to_have_text(["job49"])


def test_the_filter_takes_words_outcomes_causes_and_patterns(visit, run):
    page = visit(run)
    expect(page.locator(ROWS)).to_have_text(["job5", "job49", "job50"])
    page.fill("[name=q]", "PORT closed")
    expect(page.locator(ROWS)).to_have_text(["job5"])
    expect(page.locator("#failures summary:visible")).to_have_text([re.compile("tests rejected")])
    page.click("#clear")
    for name, value, rows, sections in [
        ("outcome", "solved", ["job49", "job50"], ["Tasks", "Flagged trials"]),
        ("outcome", "flagged", ["job50"], ["Tasks", "Flagged trials"]),
        ("cause", "provider", ["job50"], ["Tasks", "Failures by cause"]),
        ("pattern", "timeout", ["job49"], ["Tasks", "Failure patterns", "Failures by cause"]),
    ]:
        page.select_option(f"[name={name}]", value)
        expect(page.locator(ROWS)).to_have_text(rows)
        expect(page.locator("#filtered h2:visible")).to_have_text(sections)
        page.click("#clear")
    page.fill("[name=q]", "nothing like it")
    expect(page.locator("#filtered :is(h2, h3, th):visible")).to_have_count(0)
    expect(page.locator("#matches")).to_contain_text("No trial matches")
    page.locator("nav a", has_text="Failures").click()
    expect(page.locator("#failures h2")).to_be_in_viewport()


def test_a_link_to_a_dropped_candidate_opens_it(visit, crowded):
    number = max(n for n, it in enumerate(crowded.findings.candidates) if it.status == "dropped")
    page = visit(crowded, f"#candidate-{number}")
    expect(page.locator(f"#candidate-{number} .decision").first).to_be_in_viewport()
    expect(page.locator(".tree > .dropped:visible")).to_have_count(1)
    page.locator(f"#candidate-{number} .mark").first.click()
    page.go_back()
    expect(page.locator(f"#candidate-{number} .mark").first).to_be_focused()


def test_dropped_candidates_are_shown_or_skipped_everywhere_at_once(visit, crowded):
    page = visit(crowded)
    row = page.locator('[data-stage="validation"] tbody tr').first
    assert row.locator(".dropped .mark").count()
    shown = row.locator(".mark:visible").evaluate_all("(marks) => marks.map((mark) => mark.hash)")
    row.locator(".mark").first.click()
    for address in shown:
        expect(page).to_have_url(re.compile(f"{address}$"))
        page.locator("#next").press("Enter")
    expect(page.locator("#next")).to_be_disabled()
    expect(page.locator("#next")).to_be_focused()
    page.click("#close")
    expect(page).not_to_have_url(re.compile("trial-"))
    first, second = page.locator("[name=dropped]").all()
    first.check()
    expect(second).to_be_checked()
    expect(row.locator(".dropped .mark").first).to_be_visible()
    second.uncheck()
    expect(first).not_to_be_checked()
    expect(page.locator(".tree > .dropped:visible")).to_have_count(0)


def test_a_grid_is_one_tab_stop_and_takes_the_arrow_keys(visit, crowded):
    page = visit(crowded)
    held_out, validation = (page.locator(f'[data-stage="{it}"]') for it in ("held-out", "validation"))
    rows = held_out.locator("tbody tr")
    page.locator("#filter [name=dropped]").focus()
    for key, target in [
        ("Tab", rows.nth(0).locator(".mark").first),
        ("ArrowDown", rows.nth(1).locator(".mark").first),
        ("ArrowRight", rows.nth(1).locator(".mark").nth(1)),
        ("End", rows.nth(1).locator(".mark").last),
        ("PageDown", rows.last.locator(".mark").last),
        ("Tab", validation.locator(".mark").first),
        ("ArrowUp", validation.get_by_role("link", name="Seed", exact=True)),
        ("Shift+Tab", rows.last.locator(".mark").last),
    ]:
        page.keyboard.press(key)
        expect(target).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator(".transcript")).to_be_focused()
    page.keyboard.press("Escape")
    expect(rows.last.locator(".mark").last).to_be_focused()
