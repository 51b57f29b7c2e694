"""An installed agent that meets its subscription's limit is not scored for it."""

import json
import shutil
import textwrap
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gepa_terminus import Cause, read_run
from gepa_terminus.harnesses._agent_output import provider_fault_in

RECORDED = Path(__file__).parents[1] / "recorded"


def result_event(text, is_error=True):
    return json.dumps({"type": "result", "is_error": is_error, "usage": {"x": "0" * 300}, "result": text})


LIMITS = [
    result_event("Claude AI usage limit reached|1767225600"),
    result_event("You've hit your limit · resets 3pm (UTC)"),
    result_event("5-hour limit reached ∙ resets 3pm"),
    result_event("You're out of extra usage"),
    json.dumps({"type": "turn.failed", "error": {"message": "You've hit your usage limit. Try again at 9."}}),
    "[2026-01-05T10:00:00] ERROR: You've hit your usage limit. Upgrade to Pro.\ntokens used: 0",
    "Weekly limit reached ∙ resets Monday",
]
OTHERS = [
    result_event("The script now prints 'usage limit reached'.", is_error=False),
    "I changed the message to say usage limit reached.",
    LIMITS[0] + "\n" + result_event("Done.", is_error=False),
]
OUTPUTS = [(output, True) for output in LIMITS] + [(output, False) for output in OTHERS]


@pytest.mark.parametrize(("output", "spent"), OUTPUTS)
def test_on_tb(tmp_path, output, spent):
    folder = shutil.copytree(next(RECORDED.glob("tb/stock/wrong/*")), tmp_path / "trial")
    shutil.rmtree(folder / "agent-logs")
    rows = [row for line in output.splitlines() for row in textwrap.wrap(line, 160, drop_whitespace=False)]
    screen = "\n".join(row.ljust(160) if row != rows[-1] and row[0] == "{" else row for row in rows)
    (folder / "panes/post-agent.txt").write_text(f"root@a:/app# claude -p\n{screen}\nroot@a:/app#\n\n")
    [trial] = read_run(folder)
    assert trial.cause is (Cause.NO_CREDIT if spent else Cause.WRONG_ANSWER)


@pytest.mark.parametrize(("output", "spent"), OUTPUTS)
def test_on_harbor(tmp_path, output, spent):
    folder = shutil.copytree(next(RECORDED.glob("harbor/terminus/wrong__*")), tmp_path / "trial")
    (folder / "agent-record.json").unlink(missing_ok=True)
    result = json.loads((folder / "result.json").read_text())
    message = f"Command failed (exit 1): claude -p 'Fix it'\nstdout: {output}\nstderr: A warning."
    result["exception_info"] = {"exception_type": "NonZeroAgentExitCodeError", "exception_message": message}
    (folder / "result.json").write_text(json.dumps(result))
    [trial] = read_run(folder)
    assert trial.cause is (Cause.NO_CREDIT if spent else Cause.AGENT_GAVE_ERROR)


def test_other_errors_of_the_provider_get_their_causes():
    said = ["Invalid API key · Please run /login", "API Error: 529 Overloaded", "API Error: 429 Slow down"]
    causes = [provider_fault_in(result_event(text))[0] for text in said]
    assert causes == [Cause.BAD_KEY, Cause.PROVIDER, Cause.RATE_LIMIT]


@given(st.lists(st.text() | st.sampled_from(LIMITS)), st.text() | st.sampled_from(LIMITS))
def test_nothing_before_or_inside_a_normal_ending_is_a_fault(earlier, answer):
    assert provider_fault_in("\n".join([*earlier, result_event(answer, is_error=False)])) is None
