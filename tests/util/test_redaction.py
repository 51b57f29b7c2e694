import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gepa_terminus import Trial
from gepa_terminus._util.redaction import REDACTED, redact, redact_known, require_no_secrets, scrub_folder
from tests.support.scripted import PLANTED_KEY


@pytest.fixture(autouse=True, scope="module")
def _key_in_the_environment():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SOME_PROVIDER_API_KEY", f"{PLANTED_KEY}\n")
        yield


@given(st.text(), st.text(), st.integers(1, len(PLANTED_KEY) - 1), st.sampled_from(["", "\n", "\r\n"]))
def test_a_known_key_is_found_wherever_a_terminal_breaks_it(before, after, cut, line_break):
    key = PLANTED_KEY[:cut] + line_break + PLANTED_KEY[cut:]
    assert redact_known(before + key + after) == before + REDACTED + after
    assert json.loads(redact_known(json.dumps(f"{before} {key}{after}"))) == f"{before} {REDACTED}{after}"


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ("use sk-" + "a1" * 12 + " now", "use [redacted] now"),
        ("Authorization: Bearer " + "a1" * 12, "Authorization: Bearer [redacted]"),
        # pytest puts the id into a variable, where a URL's password would be a known secret.
        pytest.param("https://me:pa55@example.com/x", "https://[redacted]@example.com/x", id="url"),
        ('DB_PASSWORD="hunter2222"', 'DB_PASSWORD="[redacted]"'),
        ("-----BEGIN PRIVATE KEY-----\nAB+/\n-----END PRIVATE KEY-----\n$ ls", "[redacted]\n$ ls"),
        ("half a character \ud83d", "half a character ?"),
    ],
)
def test_what_looks_like_a_secret_goes_too(text, clean):
    assert redact(text) == clean == redact(clean)
    assert redact_known(text) == text


@pytest.mark.parametrize(
    "prefix",
    [
        "sk-",
        "xai-",
        "xoxb-",
        "xoxs-",
        "sk_live_",
        "rk_live_",
        "github_pat_",
        "gsk_",
        "ghp_",
        "ghr_",
        "hf_",
        "AIza",
        "AKIA",
        "ASIA",
    ],
)
def test_each_providers_keys_are_known_by_their_shape(prefix):
    assert redact(f"({prefix}{'Q' * (16 if prefix.endswith('IA') else 40)})") == f"({REDACTED})"


@pytest.mark.parametrize("value", ["password", "postgres", "123456789", "none", os.__file__])
def test_a_plain_word_or_path_in_a_secret_variable_is_left_in_task_ids_and_commands(monkeypatch, value):
    monkeypatch.setenv("DB_PASSWORD", value)
    assert redact(f"{value}-recovery") == f"{value}-recovery"


def test_a_reason_has_no_escape_code_and_no_key_that_one_had_split():
    trial = Trial(
        task_id="a", outcome="failed", evidence=f"\x1b[31m{PLANTED_KEY[:9]}\x1b[0m{PLANTED_KEY[9:]}\a"
    )
    assert trial.evidence == f"{REDACTED}\N{SYMBOL FOR BELL}"


def test_a_key_may_start_with_a_slash(monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "/k3y" * 10)
    assert redact("/k3y" * 10) == REDACTED


@pytest.mark.parametrize(
    "unit", ["://a", "://a:b", "sk-a ", "Bearer ", "API_KEY=x ", "-----BEGIN ", "a", PLANTED_KEY[:-1] + " "]
)
def test_long_runs_of_near_misses_are_left_alone(unit):
    """A pattern that rescanned the text from each near miss would not finish."""
    text = unit * (500_000 // len(unit))
    assert redact(text) == text


@pytest.mark.parametrize(
    "options", [{"api_key": "x"}, {"a": {"headers": {"Authorization": "x"}}}, {"a": [{"b": [PLANTED_KEY]}]}]
)
def test_an_option_that_holds_a_secret_is_refused_without_being_quoted(options):
    with pytest.raises(ValueError, match="environment variable") as raised:
        require_no_secrets({"max_tokens": 5} | options)
    assert PLANTED_KEY not in str(raised.value)


def test_scrubbing_keeps_other_bytes_and_follows_no_link(tmp_path):
    (tmp_path / "run/deep").mkdir(parents=True)
    (tmp_path / "run/deep/log").write_bytes(b"\xff\r\n" + PLANTED_KEY.encode() + b"\0")
    (tmp_path / "run/empty").touch()
    os.mkfifo(tmp_path / "run/pipe")
    (tmp_path / "mine").write_text(PLANTED_KEY)
    (tmp_path / "run/link").symlink_to(tmp_path / "mine")
    (tmp_path / "run/up").symlink_to(tmp_path)
    scrub_folder(tmp_path / "run")
    assert (tmp_path / "run/deep/log").read_bytes() == b"\xff\r\n[redacted]\0"
    assert (tmp_path / "mine").read_text() == PLANTED_KEY
