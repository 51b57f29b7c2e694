import pytest

from gepa_terminus import Check, Trial
from gepa_terminus.report import Report
from gepa_terminus.trial import Transcript
from tests.report.studies import adapter_in, search
from tests.support.scripted import PLANTED_KEY


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A study's folder, and what `optimize` returned."""
    folder = tmp_path_factory.mktemp("finished")
    return folder / "study", search(adapter_in(folder))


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
    fields = dict.fromkeys(["task_id", "evidence", "model_name", "instruction", "path"], text) | {
        "checks": [Check(name=text, passed=False, message=text)],
        "transcript": Transcript(messages=messages, test_output=text),
        "seconds": 3,
    }
    trials = [Trial(outcome=outcome, **fields) for outcome in ("failed", "solved")]
    return Report.of([*trials, Trial(task_id="other", outcome="solved", seconds=1)], prompt={text: text})
