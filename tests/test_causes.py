import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gepa_terminus._util.provider_errors import codes_in
from gepa_terminus.causes import RULES, Cause, cause_of_provider_error


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        ("litellm.RateLimitError: You exceeded your current quota, check your plan", Cause.NO_CREDIT),
        ("litellm.BadRequestError: Your credit balance is too low", Cause.NO_CREDIT),
        ('litellm.APIError: {"error": {"code": 402}}', Cause.NO_CREDIT),
        ("RateLimitError: You exceeded your current quota.\nPlease retry in 20s", Cause.RATE_LIMIT),
        ("litellm.AuthenticationError: invalid x-api-key", Cause.BAD_KEY),
        ("litellm.BadRequestError: API key not valid", Cause.BAD_KEY),
        ("litellm.BadRequestError: LLM Provider NOT provided", Cause.UNKNOWN_MODEL),
        ("litellm.NotFoundError: no such thing", Cause.UNKNOWN_MODEL),
        ("litellm.ContextWindowExceededError: too long", Cause.CONTEXT_OVERFLOW),
        ("litellm.ContentPolicyViolationError: flagged", Cause.REFUSAL),
        ("FileNotFoundError: certificate.pem", Cause.PROVIDER),
        ("litellm.InternalServerError: request 4021 took 402 ms", Cause.PROVIDER),
        ("litellm.Timeout: Request timed out", Cause.PROVIDER),
    ],
)
def test_a_providers_wording_decides_the_cause(error, cause):
    assert cause_of_provider_error(error) is cause


@given(
    sign=st.sampled_from(
        [
            ("401", Cause.BAD_KEY),
            ("404", Cause.UNKNOWN_MODEL),
            ("413", Cause.CONTEXT_OVERFLOW),
            ("503", Cause.PROVIDER),
            ("429 insufficient_quota", Cause.NO_CREDIT),
            ("500 exceed_context_size_error", Cause.CONTEXT_OVERFLOW),
        ]
    ),
    words=st.lists(st.text() | st.sampled_from(["invalid api key", "no credits", "status 402", "flagged"])),
)
def test_a_plain_status_or_code_outweighs_any_words(sign, words):
    assert cause_of_provider_error(f"APIError: [HTTP {sign[0]}] {' '.join(words)}") is sign[1]


@given(message=st.text() | st.just('"code": "planted"'), code=st.from_regex(r"[a-z]{3,9}_x", fullmatch=True))
def test_codes_come_from_an_errors_fields_and_never_from_its_message(message, code):
    body = {"error": {"message": message, "type": "error", "details": [{"reason": code}]}}
    assert codes_in(json.dumps(body)) == [code]


def test_a_request_that_the_error_quotes_decides_nothing():
    error = "BadRequestError: [HTTP 400] {'msg': 'Field required', 'input': 'curl: invalid_api_key'}"
    assert cause_of_provider_error(error) is Cause.PROVIDER


def test_the_documented_table_is_the_real_one():
    page = (Path(__file__).parents[1] / "docs/outcomes.md").read_text()
    for cause in Cause:
        assert f"| `{cause}` | {RULES[cause].outcome} | {RULES[cause].words}" in page
