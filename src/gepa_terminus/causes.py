"""Why a trial ended as it did, and the one table that says what follows from each cause."""

import re
from enum import StrEnum
from typing import Literal, NamedTuple

type Outcome = Literal["solved", "failed", "ungraded"]


class Cause(StrEnum):
    PASSED = "passed"
    WRONG_ANSWER = "wrong_answer"
    TIMEOUT = "timeout"
    TURN_LIMIT = "turn_limit"
    INVALID_REPLIES = "invalid_replies"
    CONTEXT_OVERFLOW = "context_overflow"
    OUTPUT_OVERFLOW = "output_overflow"
    REFUSAL = "refusal"
    AGENT_GAVE_ERROR = "agent_gave_error"
    SANDBOX = "sandbox"
    PROVIDER = "provider"
    RATE_LIMIT = "rate_limit"
    UNFINISHED = "unfinished"
    MACHINE = "machine"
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
    Cause.SANDBOX: Rule("ungraded", "The task's sandbox could not be set up"),
    Cause.PROVIDER: Rule("ungraded", "The model's provider failed"),
    Cause.RATE_LIMIT: Rule("ungraded", "The model's provider was rate-limiting"),
    Cause.UNFINISHED: Rule("ungraded", "The harness left no readable result"),
    Cause.MACHINE: Rule("ungraded", "The machine failed the trial"),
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

# Providers disagree on status codes (exhausted credit comes as 400, 402, 403 or 429), so wording decides.
_PROVIDER_ERRORS = {
    Cause.NO_CREDIT: r"insufficient[_ ](quota|credits?|balance|funds)|credit balance|requires more credits"
    r"|exceeded your current quota(?!.*(RESOURCE_EXHAUSTED|retry in))|payment ?required|BudgetExceeded"
    r"|billing.hard.limit|key limit exceeded|(code|status)\W{1,4}402\b",
    Cause.BAD_KEY: r"AuthenticationError|(invalid|incorrect|missing)[_ ](x-)?api[_ -]key|api key not valid"
    r"|api_key client option must be set|missing credentials",
    Cause.UNKNOWN_MODEL: r"\bNotFoundError|model_?not_?found|LLM Provider NOT provided|not a valid model"
    r"|invalid model|model not exist|(unknown|unsupported) model",
    Cause.CONTEXT_OVERFLOW: r"ContextWindowExceeded|context_?length_?exceeded",
    Cause.REFUSAL: r"ContentPolicyViolation",
    Cause.RATE_LIMIT: r"RateLimit",
}


def cause_of_provider_error(error: str) -> Cause:
    """Classify the text of an error, class name included, that is known to come from a model call."""
    matches = (cause for cause, signs in _PROVIDER_ERRORS.items() if re.search(signs, error, re.I | re.S))
    return next(matches, Cause.PROVIDER)
