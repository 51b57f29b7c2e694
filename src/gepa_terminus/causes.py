"""Why a trial ended as it did, and the one table that says what follows from each cause."""

import re
from collections.abc import Container
from enum import StrEnum
from typing import Literal, NamedTuple

type Outcome = Literal["solved", "failed", "ungraded"]


class Cause(StrEnum):
    """Why a trial ended as it did. Each cause has one outcome: solved, failed or ungraded.

    Read it from `Trial.cause`, for example to tell a timeout from a wrong answer in a scoring function.
    """

    PASSED = "passed"
    WRONG_ANSWER = "wrong_answer"
    TIMEOUT = "timeout"
    TURN_LIMIT = "turn_limit"
    INVALID_REPLIES = "invalid_replies"
    CONTEXT_OVERFLOW = "context_overflow"
    OUTPUT_OVERFLOW = "output_overflow"
    REFUSAL = "refusal"
    AGENT_GAVE_ERROR = "agent_gave_error"
    TESTS_HUNG = "tests_hung"
    TAMPERING = "tampering"
    SANDBOX = "sandbox"
    PROVIDER = "provider"
    RATE_LIMIT = "rate_limit"
    UNFINISHED = "unfinished"
    MACHINE = "machine"
    STARVED = "starved"
    OVER_BUDGET = "over_budget"
    EMPTY_REPLIES = "empty_replies"
    AGENT_CRASH = "agent_crash"
    TESTS_UNREADABLE = "tests_unreadable"
    TESTS_TIMEOUT = "tests_timeout"
    BAD_KEY = "bad_key"
    NO_CREDIT = "no_credit"
    UNKNOWN_MODEL = "unknown_model"
    DISK_FULL = "disk_full"


class Rule(NamedTuple):
    outcome: Outcome
    words: str
    after_agent: bool = False
    """The agent may have brought this fault about, so a repeat under one candidate counts against it."""
    cure: str = ""
    """Set where the fault would hit every trial, which ends the run."""


RULES: dict[Cause, Rule] = {
    Cause.PASSED: Rule("solved", "The tests passed"),
    Cause.WRONG_ANSWER: Rule("failed", "The tests rejected the agent's work"),
    Cause.TIMEOUT: Rule("failed", "The agent ran out of time"),
    Cause.TURN_LIMIT: Rule("failed", "The agent ran out of turns"),
    Cause.INVALID_REPLIES: Rule("failed", "The agent's replies were not in the required format"),
    Cause.CONTEXT_OVERFLOW: Rule("failed", "The conversation outgrew the model's context window"),
    Cause.OUTPUT_OVERFLOW: Rule("failed", "A reply was cut off at the model's output limit"),
    Cause.REFUSAL: Rule("failed", "The model refused to go on"),
    Cause.AGENT_GAVE_ERROR: Rule("failed", "The agent stopped with an error of its own"),
    Cause.TESTS_HUNG: Rule("failed", "The tests ran out of time on the agent's work"),
    Cause.TAMPERING: Rule("failed", "The agent interfered with the tests"),
    Cause.SANDBOX: Rule("ungraded", "The task's sandbox could not be set up"),
    Cause.PROVIDER: Rule("ungraded", "The model's provider failed"),
    Cause.RATE_LIMIT: Rule("ungraded", "The model's provider was rate-limiting"),
    Cause.UNFINISHED: Rule("ungraded", "The harness left no readable result"),
    Cause.MACHINE: Rule("ungraded", "The machine failed the trial"),
    Cause.STARVED: Rule("ungraded", "The time ran out on a machine that was too busy"),
    Cause.OVER_BUDGET: Rule("ungraded", "The trial was stopped at the cost limit"),
    Cause.EMPTY_REPLIES: Rule("ungraded", "The model kept replying with nothing", after_agent=True),
    Cause.AGENT_CRASH: Rule("ungraded", "The agent's program or its sandbox crashed", after_agent=True),
    Cause.TESTS_UNREADABLE: Rule("ungraded", "The tests gave no verdict", after_agent=True),
    Cause.TESTS_TIMEOUT: Rule("ungraded", "The tests ran out of time", after_agent=True),
    Cause.BAD_KEY: Rule(
        "ungraded",
        "The provider rejected the API key",
        cure="Set a valid key in the provider's environment variable, such as OPENAI_API_KEY.",
    ),
    Cause.NO_CREDIT: Rule(
        "ungraded",
        "The provider account is out of credit",
        cure="Add credit or raise the account's quota, then run again.",
    ),
    Cause.UNKNOWN_MODEL: Rule(
        "ungraded",
        "The provider does not know the model",
        cure="Check the model's name, which litellm expects as provider/model, and that your key may use it.",
    ),
    Cause.DISK_FULL: Rule(
        "ungraded",
        "A disk is full",
        cure="Make room, then run again. A study keeps its scores without the run folders and images.",
    ),
}

NO_ANSWER_CURE = (
    "Check that the server is up, that api_base is its address, and that it takes the agent's options."
)

USAGE_LIMIT = (
    r"(hit|reached|exceeded) (your|the) ([\w-]+ ){0,3}(usage|session|weekly|daily|monthly|spend\w*) limit"
    r"|hit your limit|(usage|session|hour|weekly|daily|monthly|opus|sonnet) limit (has been )?reached"
    r"|out of (extra )?usage|exhausted your daily quota"
)
"""How providers and their agents say that a subscription's allowance is used up."""

_UNKNOWN = 0
_ANY = range(600)
_REFUSED = (_UNKNOWN, *range(400, 500))
_INVALID = (_UNKNOWN, 400, 403, 422)
_LIMITED = (_UNKNOWN, 402, 429)


class _Sign(NamedTuple):
    cause: Cause
    statuses: Container[int]
    pattern: str = ""


# The first that fits decides. Words only choose among the causes that the status leaves open.
_SIGNS = (
    _Sign(Cause.OVER_BUDGET, _ANY, r"\AOverBudgetError"),
    _Sign(Cause.EMPTY_REPLIES, _ANY, r"\AEmptyReplyError"),
    # The error's type or code, and litellm's class.
    _Sign(
        Cause.NO_CREDIT, _ANY, r"insufficient_(quota|credit|balance|funds)|credit_balance|budget_?exceeded"
    ),
    _Sign(Cause.NO_CREDIT, _ANY, r"billing_(error|hard_limit|not_active)|usage_limit_reached"),
    _Sign(Cause.BAD_KEY, _ANY, r"invalid_api_key|api_key_invalid|ExpiredToken|UnrecognizedClient"),
    _Sign(Cause.UNKNOWN_MODEL, _ANY, r"model_?not_?found|DeploymentNotFound|model_decommissioned"),
    _Sign(Cause.CONTEXT_OVERFLOW, _ANY, r"context_?(window|length)_?exceeded|exceed_context_size"),
    _Sign(Cause.CONTEXT_OVERFLOW, _ANY, r"request_too_large|(string|array)_above_max_length"),
    _Sign(Cause.REFUSAL, _ANY, r"content_?policy_?violation|content_filter|cyber_policy|flagged_input"),
    # Statuses with one meaning.
    _Sign(Cause.BAD_KEY, [401]),
    _Sign(Cause.UNKNOWN_MODEL, [404]),
    _Sign(Cause.CONTEXT_OVERFLOW, [413]),
    # A limit that this request can never meet, one that lasts for hours, and one that soon passes.
    _Sign(Cause.CONTEXT_OVERFLOW, _REFUSED, r"(request|payload|entity|body) (is )?too large"),
    _Sign(Cause.NO_CREDIT, _LIMITED, r"per[ _-]?(day|week|month)|daily|weekly|monthly|limit: 0\b"),
    _Sign(Cause.NO_CREDIT, _LIMITED, r"retry-after \d{5}"),
    _Sign(
        Cause.RATE_LIMIT,
        [402, 429],
        r"per[ _-]?(min|sec)|in.flight|retry.(in|after) \d|try again in [\d.]+m?s",
    ),
    _Sign(Cause.NO_CREDIT, [402]),
    _Sign(
        Cause.NO_CREDIT,
        _REFUSED,
        rf"{USAGE_LIMIT}|ApiUsageLimit|payment ?required|unpaid invoice|key limit exceeded|billing.hard.limit"
        r"|(insufficient|out of|no|more|all available) (quota|credits?|balance|funds)\b(?! were)"
        r"|credit balance|(credits?|balance|funds) (\w+ ){0,2}(depleted|exhausted|too low|used up)"
        r"|spend(ing)? (cap|limit)|exceeded your current quota(?!.*(RESOURCE_EXHAUSTED|retry in))",
    ),
    _Sign(Cause.RATE_LIMIT, [429]),
    # Local servers report a full context with a 500 too.
    _Sign(
        Cause.CONTEXT_OVERFLOW,
        [*_INVALID, 500],
        r"(exceed\w*|(long|larg|great)er than|maximum) (\S+ ){0,4}context (length|size|window|limit)"
        r"|(exceed\w*|(long|larg|great)er than) (\S+ ){0,2}\S*max\w*.model.len"
        r"|context (length|size|window|limit) (\w+ ){0,3}(exceeded|full)"
        r"|(prompt|input|conversation) (is )?too long|input token count.{0,30} exceeds",
    ),
    _Sign(Cause.OUTPUT_OVERFLOW, _INVALID, r"output limit was reached"),
    _Sign(
        Cause.REFUSAL,
        _INVALID,
        r"\bflagged\b|moderation|content (filter|management|policy)|usage polic|safety (system|filter)",
    ),
    _Sign(
        Cause.BAD_KEY,
        _INVALID,
        r"(invalid|incorrect|missing|expired)[_ ](x-)?api[_ -]key|api.key (\w+ )?(not valid|invalid|expired)"
        r"|api_key client option must be set|missing credentials|AuthenticationError",
    ),
    _Sign(
        Cause.UNKNOWN_MODEL,
        _INVALID,
        r"LLM Provider NOT provided|(not a valid|invalid|unknown|unsupported|no such) model"
        r"|model (\S+ )?(does )?not (exist|found)|model (id\w*|name) is invalid|access to (the |this )?model"
        r"|inference profile",
    ),
    _Sign(
        Cause.RATE_LIMIT, _INVALID, r"RateLimit|rate.limit (exceeded|reached)|Throttling|too many requests"
    ),
    # A firewall objects to what one request holds, and says nothing of the key.
    _Sign(Cause.PROVIDER, [403], r"<html|<!doctype|firewall|blocked"),
    _Sign(Cause.BAD_KEY, [403]),
)
_STATUSES = (r"\[HTTP (\d{3})\b", r"(?:code|status)\W{1,4}([45]\d\d)\b")
_STATUS_OF_CLASS = {
    r"(\b|Agent)AuthenticationError": 401,
    r"\bPermissionDeniedError": 403,
    r"\bNotFoundError": 404,
    r"RateLimitError": 429,
}
_QUOTED_REQUEST = re.compile(r"""(?<=input["']):.*""", re.S)


def cause_of_provider_error(error: str) -> Cause:
    """Classify an error that is known to come from a model call, given as `describe` or a log words it."""
    error = _QUOTED_REQUEST.sub("", error)  # It holds the agent's screen, which may say anything.
    status = _status_in(error)
    for sign in _SIGNS:
        if status in sign.statuses and re.search(sign.pattern, error, re.I | re.S):
            return sign.cause
    return Cause.PROVIDER


def _status_in(error: str) -> int:
    for pattern in _STATUSES:
        if match := re.search(pattern, error):
            return int(match[1])
    return next((status for name, status in _STATUS_OF_CLASS.items() if re.search(name, error)), _UNKNOWN)
