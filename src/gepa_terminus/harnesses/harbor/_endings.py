"""Why a Harbor trial ended, from its exceptions and its agent's logs. Harbor scores many faults as 0."""

import os
import re
from functools import cached_property
from pathlib import Path

from gepa_terminus._util.files import read_json, read_text
from gepa_terminus.causes import Cause, cause_of_provider_error
from gepa_terminus.harnesses._agent_output import (
    WAITING_SHARE,
    TrialEnding,
    final_error_in,
    outage_in,
    provider_fault_in,
)
from gepa_terminus.harnesses._test_output import telling_line
from gepa_terminus.harnesses.harbor._trajectory import Json, field, steps_of, terminal_text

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

_COMMAND = re.compile(r"command-(\d{1,4})")
_EXIT_CODE = re.compile(r"Command failed \(exit (\d+)\)")
_NOT_RUNNABLE = ("126", "127")
_BRIEF_CHARS = 5000
"""An agent that printed more had probably been at work, whatever it counted."""


def ending_of(name: str, message: str) -> TrialEnding:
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


def setup_failure(name: str, message: str) -> TrialEnding:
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


def logged_outage(trial: Path, seconds: float | None) -> TrialEnding | None:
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


def logged_late_tests(trial: Path) -> TrialEnding | None:
    """The tests' timeout, which the result leaves out if the agent had raised first."""
    match = _LATE_TESTS.search(read_text(trial, "trial.log"))
    return (Cause.TESTS_TIMEOUT, match[1]) if match else None


class AgentLogs:
    """The log folder of one run of an agent, with its `agent_result` and the message of its exception."""

    def __init__(self, trial: Path, logs: str, totals: Json | None, message: str = "") -> None:
        self._trial = trial
        self._logs = logs
        self._totals = totals
        self._message = message
        try:
            self._names = sorted(os.listdir(f"{trial}/{logs}"))  # noqa: PTH208
        except OSError, ValueError:
            self._names = []

    def provider_fault(self, *, exited_badly: bool) -> TrialEnding | None:
        """The provider's error that the agent ended with. Words need an exit code or a record behind them."""
        for output in self._outputs:
            event = provider_fault_in(output, plain=False)
            fault = event or provider_fault_in(output) or final_error_in(output)
            backed = fault and (event or exited_badly or self._gave_up or self._had_no_reply)
            if fault and backed and not self.is_quoted(fault[1]):
                return fault
        if not self._gave_up:
            return None
        said = str(self._exit_record.get("submission")).partition("\n")[0]
        return final_error_in(said) or final_error_in(f"{self._exit_record['exit_status']}: {said}")

    def outage(self, seconds: float | None) -> TrialEnding | None:
        """An agent that waits out a failing provider on its own time seems merely to have been slow."""
        return next(filter(None, (outage_in(text, seconds, self.is_quoted) for text in self._outputs)), None)

    def never_started(self) -> bool:
        """Whether an agent that exited with an error is known to have had no reply from its model."""
        code = _EXIT_CODE.match(self._message)
        return self._is_blank and (self._had_no_reply or bool(code and code[1] in _NOT_RUNNABLE))

    def unraised_exit(self) -> TrialEnding | None:
        """A non-zero exit, of which old versions of Harbor raise nothing and keep only the code."""
        for command in self._commands[-1:]:
            code = self._read(f"{command}/return-code.txt").strip()
            if code not in ("", "0"):
                said = telling_line(self._read(f"{command}/stdout.txt") + self._read(f"{command}/stderr.txt"))
                return Cause.AGENT_CRASH if self._is_blank else Cause.AGENT_GAVE_ERROR, f"exit {code}: {said}"
        return None

    def is_quoted(self, words: str) -> bool:
        """Whether the trajectory shows these words in a command, or in what one printed."""
        return " ".join(words.split())[:100] in self._terminal

    def _read(self, name: str) -> str:
        return read_text(self._trial, f"{self._logs}/{name}")

    @cached_property
    def _commands(self) -> list[str]:
        numbers = sorted(int(match[1]) for match in map(_COMMAND.fullmatch, self._names) if match)
        return [f"command-{number}" for number in numbers]

    @cached_property
    def _outputs(self) -> list[str]:
        """What the agent's program printed, from each place where it is kept."""
        _, quoted, streams = self._message.rpartition("\nstdout: ")
        files = [name for name in self._names if name.endswith(".txt") and name != "instruction.txt"]
        files += [f"{command}/{name}.txt" for command in self._commands[-1:] for name in ("stdout", "stderr")]
        return list(
            filter(
                None, [*(streams.rpartition("\nstderr: ")[::2] if quoted else ()), *map(self._read, files)]
            )
        )

    @cached_property
    def _steps(self) -> list[Json]:
        return steps_of(self._trial, self._logs)

    @cached_property
    def _terminal(self) -> str:
        return " ".join(terminal_text(self._steps).split())

    @property
    def _did_work(self) -> bool:
        counted = any(field(self._totals, key) for key in ("n_input_tokens", "n_output_tokens", "cost_usd"))
        return counted or any(step.get("source") == "agent" for step in self._steps)

    @property
    def _had_no_reply(self) -> bool:
        """Some agents keep neither counts nor a trajectory, which shows nothing."""
        return bool(field(self._totals, "n_input_tokens") == 0 or self._steps) and not self._did_work

    @property
    def _is_blank(self) -> bool:
        return not self._did_work and all(len(output) < _BRIEF_CHARS for output in self._outputs)

    @cached_property
    def _exit_record(self) -> Json:
        """How mini-swe-agent and SWE-agent say that they ended, since they exit with 0 either way."""
        names = [name for name in self._names if name.endswith((".trajectory.json", ".traj.json", ".traj"))]
        info = read_json(self._trial, f"{self._logs}/{names[0]}").get("info") if names else None
        return info if isinstance(info, dict) else {}

    @property
    def _gave_up(self) -> bool:
        return str(self._exit_record.get("exit_status")).endswith(("Error", "Timeout"))
