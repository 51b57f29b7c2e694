"""The exceptions in a Harbor result into causes. Harbor's own `reward_valid` lets unlisted ones pass."""

import re
from pathlib import Path

from gepa_terminus.causes import Cause, cause_of_provider_error
from gepa_terminus.harnesses.files import read_text
from gepa_terminus.harnesses.last_words import WAITING_SHARE, Ending
from gepa_terminus.harnesses.verifier_output import telling_line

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
_SANDBOX_SERVICE = re.compile(r"Daytona|E2B|Modal|Runloop|Blaxel|Novita|Vercel|GKE|GRPC|Sandbox|ApiException")
_SERVICE_DOWN = re.compile(
    r"Bad Gateway|Service (Temporarily )?Unavailable|Gateway Time-?out|Internal Server Error"
    r"|Too Many Requests|RateLimit|(code|status|HTTP)\W{1,4}(429|5\d\d)\b|^\w+: \(?(429|5\d\d)\b"
    r"|Status(Code)?\.UNAVAILABLE|Server disconnected|Cannot connect to host|name resolution",
    re.I,
)
_LOGGED_FAILURE = re.compile(r"^Unknown Error in LLM interaction: (.*)", re.M)
_LEAST_BACKOFF_SECONDS = 4
_LATE_TESTS = re.compile(r"^Trial \S+ failed: (Verifier execution timed out.*)", re.M)


def ending_of(name: str, message: str) -> Ending:
    """How an exception raised during or after the agent's run ended the trial."""
    said = _without_command(message)
    cause = _BY_NAME.get(name)
    if _SANDBOX_SERVICE.match(name) and _SERVICE_DOWN.search(f"{name}: {said}"):
        cause = None if _quotes_terminal(message) else Cause.SANDBOX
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


def logged_outage(trial: Path, seconds: float | None) -> Ending | None:
    """The provider's fault behind a timeout of Harbor's Terminus, which retries on the agent's own time."""
    log = read_text(trial, "trial.log")
    if not (failures := list(_LOGGED_FAILURE.finditer(log))):
        return None
    later = log[failures[-1].end() :]
    # The trajectory is dumped after each turn, and once more at the end.
    recovered = "\nSending keys" in later or later.count("\nTrajectory dumped") > 1
    waited_long = seconds and len(failures) * _LEAST_BACKOFF_SECONDS >= WAITING_SHARE * seconds
    return (
        (cause_of_provider_error(failures[-1][1]), failures[-1][1]) if waited_long or not recovered else None
    )


def logged_late_tests(trial: Path) -> Ending | None:
    """The tests' timeout, which the result leaves out if the agent had raised first."""
    match = _LATE_TESTS.search(read_text(trial, "trial.log"))
    return (Cause.TESTS_TIMEOUT, match[1]) if match else None
