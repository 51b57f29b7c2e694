"""An open trial, in headless Chromium."""

import re

import pytest
from playwright.sync_api import expect

from gepa_terminus.report import Report, load_report
from tests.report.studies import transcript
from tests.support.fake_harness import made_up

pytestmark = pytest.mark.browser

LOG = "\n".join(f"line {number}" for number in range(200))


@pytest.fixture
def long():
    """A trial of 169 turns, of which 125 only wait, and a short one of the same task."""
    work = [(f"make part{number}", LOG) for number in range(40)]
    waits = [("sleep 30", "a needle" if number == 60 else "") for number in range(125)]
    ending = [("ls", "a"), ("jq . a", "bash: jq: command not found"), ("cat a", LOG), ("pwd", "/")]
    turns = transcript(*work, *waits, *ending, test_output=LOG)
    return Report.of([made_up("a", "wrong_answer", transcript=turns), made_up("a", "passed")])


def turn(page, number):
    return page.locator(f'[data-turn="{number}"]')


def scrolled_past(page, pixels):
    page.wait_for_function("(pixels) => document.querySelector('.transcript').scrollTop > pixels", arg=pixels)


def test_turns_have_numbers_and_times_and_a_wait_is_folded(visit, long):
    page = visit(long, "#trial-0")
    expect(turn(page, 8).locator("h3")).to_have_text("Turn 8at 1:10, took 10s")
    expect(page.locator(".repeats > summary")).to_have_text(
        "Turns 42–164: 123 more turns of the same commands, 20m 30s"
    )
    expect(page.locator(".turn:visible")).to_have_count(169 - 123)
    newest = turn(page, 1).locator(".screen > .text")
    expect(newest).to_have_text(re.compile(r"^line 184\n.*line 199$", re.S))
    assert newest.evaluate("(text) => text.scrollHeight === text.clientHeight")


def test_the_outline_leads_to_a_turn_which_a_reload_keeps(visit, long):
    page = visit(long, "#trial-0")
    page.get_by_role("button", name="Outline").click()
    page.locator(".outline a", has_text="make part29").click()
    expect(turn(page, 30).locator("h3")).to_be_in_viewport()
    expect(page.locator(".outline [aria-current]")).to_contain_text("make part29")
    page.reload()
    expect(turn(page, 30).locator("h3")).to_be_in_viewport()


def test_a_pattern_leads_to_the_turn_that_it_cites(visit, long):
    page = visit(long, "#pattern-repeated-commands")
    page.locator("#patterns .mark").click()
    expect(turn(page, 41).locator(".tag")).to_have_text("repeated-commands")
    expect(turn(page, 41).locator(".command")).to_be_in_viewport()


def test_search_finds_what_is_folded_and_steps_through_it(visit, long):
    page = visit(long, "#trial-0")
    page.locator(".transcript").press("/")
    page.keyboard.type("NEEDLE")
    expect(page.locator("#found")).to_have_text("1 of 1")
    expect(turn(page, 101).locator(".screen")).to_be_in_viewport()
    page.fill("#find", "part3")
    page.keyboard.press("Enter")
    expect(page.locator("#found")).to_have_text("2 of 11")
    expect(turn(page, 31).locator(".command")).to_be_in_viewport()
    page.keyboard.press("Shift+Enter")
    page.keyboard.press("Shift+Enter")
    expect(page.locator("#found")).to_have_text("11 of 11")
    page.keyboard.press("ArrowRight")
    expect(page).to_have_url(re.compile("#trial-0$"))


def test_each_tab_keeps_its_place(visit, long):
    page = visit(long, "#trial-0?turn=5")
    expect(turn(page, 5).locator("h3")).to_be_in_viewport()
    turn(page, 20).scroll_into_view_if_needed()
    for name in ("Tests", "Transcript"):
        page.get_by_role("button", name=name, exact=True).click()
    expect(turn(page, 20)).to_be_in_viewport()


def test_keys_scroll_and_only_plain_arrows_change_the_trial(visit, long):
    page = visit(long)
    page.locator(".grid .mark").first.click()
    expect(page.locator(".transcript")).to_be_focused()
    page.keyboard.press("Space")
    scrolled_past(page, 400)
    page.locator("#close").press("PageDown")
    scrolled_past(page, 800)
    for keys in ("Shift+ArrowRight", "Alt+ArrowRight", "Control+ArrowRight"):
        page.keyboard.press(keys)
        assert page.evaluate("location.hash") == "#trial-0"
    page.keyboard.press("ArrowRight")
    expect(page.locator(".facts .tag")).to_have_text("solved")
    expect(page.locator(".transcript")).to_be_focused()


@pytest.mark.parametrize("width", [1280])
def test_a_selection_that_ends_outside_the_panel_leaves_it_open(visit, long):
    page = visit(long, "#trial-0")
    page.locator(".task").hover()
    page.mouse.down()
    page.mouse.move(20, 300)
    page.mouse.up()
    assert page.evaluate("document.querySelector('dialog').open")
    page.mouse.click(20, 300)
    expect(page.locator("dialog")).to_be_hidden()


def test_the_seed_and_the_winner_are_shown_side_by_side(visit, finished, width):
    report = load_report(finished[0])
    page = visit(report)
    page.get_by_role("link", name="job-09, side by side").click()
    winner = report.findings.candidates[report.findings.search.leader].name
    expect(page.locator(".facts b")).to_have_text(["Seed", winner])
    expect(page.locator(".facts .tag")).to_have_text(["failed", "solved"])
    first, second = (side.bounding_box() for side in page.locator(".side").all())
    along, across = ("x", "y") if width > 1000 else ("y", "x")
    assert first[along] < second[along]
    assert first[across] == second[across]
    page.reload()
    page.get_by_role("button", name="Tests").click()
    expect(page.locator(".checks:visible")).to_have_count(2)
    page.click("#beside")
    expect(page.locator(".facts b")).to_have_text([winner])
    page.locator(".facts a").click()
    expect(page.locator(".tree .winner summary").first).to_be_focused()


def test_it_says_what_was_cut(visit, long):
    page = visit(long, "#trial-0?turn=30", transcript_chars=20_000)
    expect(page.locator("footer")).to_contain_text("1 transcript lost")
    expect(page.locator(".folder")).to_contain_text("Shortened from")
    expect(page.locator(".gap.targeted")).to_contain_text("turns left out")
    expect(turn(page, 169)).to_be_attached()
