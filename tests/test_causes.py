from pathlib import Path

import pytest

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


def test_the_documented_table_is_the_real_one():
    page = (Path(__file__).parents[1] / "docs/outcomes.md").read_text()
    for cause in Cause:
        assert f"| `{cause}` | {RULES[cause].outcome} | {RULES[cause].words}" in page
