"""The exceptions in a Harbor result into causes. Harbor's own `reward_valid` lets unlisted ones pass."""

import re
from pathlib import Path

from gepa_terminus.causes import Cause, cause_of_provider_error
from gepa_terminus.harnesses.files import read_text
from gepa_terminus.harnesses.last_words import provider_fault_in
from gepa_terminus.harnesses.verifier_output import telling_line

type Ending = tuple[Cause, str]

_BY_NAME = {
    "AgentTimeoutError": Cause.TIMEOUT,
    "NonZeroAgentExitCodeError": Cause.AGENT_GAVE_ERROR,
    "ContextWindowExceededError": Cause.CONTEXT_OVERFLOW,
    "ContextLengthExceededError": Cause.CONTEXT_OVERFLOW,
    "OutputTokenExceededError": Cause.OUTPUT_OVERFLOW,
    "OutputLengthExceededError": Cause.OUTPUT_OVERFLOW,
    "AgentSafetyRefusalError": Cause.REFUSAL,
    "ContentPolicyViolationError": Cause.REFUSAL,
    "AgentAuthenticationError": Cause.BAD_KEY,
    "ModelNotFoundError": Cause.UNKNOWN_MODEL,
    "ApiRateLimitError": Cause.RATE_LIMIT,
    "VerifierTimeoutError": Cause.TESTS_TIMEOUT,
    "RewardFileNotFoundError": Cause.TESTS_UNREADABLE,
    "RewardFileEmptyError": Cause.TESTS_UNREADABLE,
    "VerifierOutputParseError": Cause.TESTS_UNREADABLE,
    "AddTestsDirError": Cause.TESTS_UNREADABLE,
    "DownloadVerifierDirError": Cause.TESTS_UNREADABLE,
    "CancelledError": Cause.UNFINISHED,
}
_PROVIDER_NAME = re.compile(
    r"A(?i:pi)[A-Z]|UnknownApi|NetworkConnection|Timeout$|RateLimit|InternalServer|ServiceUnavailable|BadGateway"
    r"|BadRequest|PaymentRequired|Authentication|PermissionDenied|NotFound|Unprocessable|Unsupported|Budget"
)
_PROVIDER_WORDS = re.compile(
    r"litellm\.\w*(Error|Timeout)|Error code: \d{3}|API Error: ?\d{3}|(code|status)\W{1,4}402\b"
    r"|402\W{1,3}Payment Required|credit balance is too low",
    re.I,
)
_LOGGED_FAILURE = re.compile(r"^Unknown Error in LLM interaction: (.*)", re.M)
_RATE_LIMITED = re.compile(r'rate_limit_error|API Error: ?429|"error_status": ?429|litellm\.RateLimitError')
_LAST_CHARS = 4000


def ending_of(name: str, message: str) -> Ending:
    """How an exception raised during or after the agent's run ended the trial."""
    said = _without_command(message)
    cause = _BY_NAME.get(name)
    from_provider = _PROVIDER_WORDS.search(said) and not _quotes_terminal(message)
    if cause is Cause.AGENT_GAVE_ERROR and from_provider:
        cause = None
    if cause is None:
        known = _PROVIDER_NAME.match(name) or from_provider
        error = f"{name}: {said.replace('API Error', 'status')}"
        cause = cause_of_provider_error(error) if known else Cause.AGENT_CRASH
    return cause, said if name in said else f"{name}: {said}"


def setup_failure(name: str, message: str) -> Ending:
    if name == "CancelledError":
        return Cause.UNFINISHED, "it was cancelled"
    output = message.partition("Stdout: ")[2].rpartition(". Stderr: ")[0] or _without_command(message)
    return Cause.SANDBOX, f"{name}: {telling_line(output)}"


def _without_command(message: str) -> str:
    """An installed agent's error quotes its command, and so the task, before the agent's last words."""
    if not message.startswith("Command failed (exit"):
        return message
    output, _, errors = message.rpartition("\nstdout: ")[2].rpartition("\nstderr: ")
    lines = [line for line in f"{output}\n{errors}".splitlines() if line.strip() not in ("", "None")]
    return f"{message.partition(':')[0]}: {lines[-1] if lines else 'no output'}"


def _quotes_terminal(message: str) -> bool:
    return " keys: command=" in message or message.startswith("Docker compose command failed")


def spent_allowance(message: str, trial: Path, agent_logs: str) -> Ending | None:
    """An installed agent's report of a usage limit, most of whose wordings Harbor does not know."""
    streams = message.rpartition("\nstdout: ")[2].rpartition("\nstderr: ")[::2]
    logs = [
        read_text(trial, f"{agent_logs}/{log.name}") for log in sorted((trial / agent_logs).glob("*.txt"))
    ]
    faults = filter(None, map(provider_fault_in, [*(streams if "\nstdout: " in message else ()), *logs]))
    return next((fault for fault in faults if fault[0] is Cause.NO_CREDIT), None)


def provider_behind_timeout(trial: Path, agent_logs: str) -> Ending | None:
    """An agent that waits out a failing provider on its own time seems merely to have been slow."""
    if failures := _LOGGED_FAILURE.findall(read_text(trial, "trial.log")):
        return cause_of_provider_error(failures[-1]), failures[-1]
    for log in sorted((trial / agent_logs).glob("*.txt")):
        lines = read_text(trial, f"{agent_logs}/{log.name}")[-_LAST_CHARS:].splitlines()
        if line := next(filter(_RATE_LIMITED.search, lines), None):
            return Cause.RATE_LIMIT, line
    return None
