import os

import pytest
from playwright.sync_api import expect

from gepa_terminus import Check, Trial
from gepa_terminus.report import Report, load_report
from gepa_terminus.trial import Transcript
from tests.report.browser import CHROMIUM, MISSING, chromium
from tests.report.studies import adapter_in, noisy_search, search
from tests.support.scripted import PLANTED_KEY

expect.set_options(timeout=15_000)


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        (pytest.fail if os.environ.get("REQUIRE_BROWSER") == "1" else pytest.skip)(MISSING)
    with chromium() as launched:
        yield launched


@pytest.fixture(params=[1280, 360], ids=["laptop", "phone"])
def width(request):
    return request.param


@pytest.fixture
def visit(browser, tmp_path, width):
    """Opens a report offline. Any error in the page, or any request that it makes, fails the test."""
    context, troubles = browser.new_context(offline=True, viewport={"width": width, "height": 720}), []
    file = tmp_path / "report.html"

    def open_page(report, address="", **options):
        report.write_html(file, **options)
        page = context.new_page()
        page.set_default_timeout(15_000)
        page.on("pageerror", troubles.append)
        page.on("console", lambda message: message.type == "error" and troubles.append(message.text))
        page.on("request", lambda r: r.url.startswith((file.as_uri(), "data:")) or troubles.append(r.url))
        page.goto(file.as_uri() + address)
        return page

    yield open_page
    context.close()
    assert not troubles


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A study's folder, and what `optimize` returned."""
    folder = tmp_path_factory.mktemp("finished")
    return folder / "study", search(adapter_in(folder))


@pytest.fixture(scope="session")
def crowded(tmp_path_factory):
    """The report of a search with many candidates, most of them dropped."""
    folder = tmp_path_factory.mktemp("crowded")
    noisy_search(folder)
    return load_report(folder / "study")


@pytest.fixture
def markup():
    """Text that means something to a spreadsheet, rich, HTML, a template and a terminal."""
    return (
        "=1+1 [/x][red]:smile: '\"></script></pre><img src=x onerror=window.ran=1>{{7*7}}\x1b]0;t\x07\u202e"
    )


@pytest.fixture
def unruly(markup, monkeypatch):
    """A report with that text, and two keys, wherever there is text."""
    monkeypatch.setenv("OPENAI_API_KEY", PLANTED_KEY)
    text = f"{markup} {PLANTED_KEY[:9]}\x1b[31m{PLANTED_KEY[9:]} sk-{'a1' * 12}"
    messages = [{"role": role, "content": text} for role in ("user", "assistant", "user", text)]
    fields = dict.fromkeys(["task_id", "evidence", "model_name", "instruction", "path", "flag"], text) | {
        "checks": [Check(name=text, passed=False, message=text)],
        "transcript": Transcript(messages=messages, actions=[text], test_output=text),
        "seconds": 3,
    }
    trials = [Trial(outcome=outcome, **fields) for outcome in ("failed", "solved")]
    return Report.of([*trials, Trial(task_id="other", outcome="solved", seconds=1)], prompt={text: text})
