"""What one failed trial shows of its failure: in its cause, its behaviour, its terminal and its tests."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from gepa_terminus._util.text import duration, inert, one_line
from gepa_terminus.causes import Cause
from gepa_terminus.harnesses._conversation import SHELL_PROMPT, action_of
from gepa_terminus.harnesses._test_output import failed_tests, last_words
from gepa_terminus.reflection._error_lines import errors_in, family_of, keywords_of
from gepa_terminus.reflection._turns import Timing, deed_of, exchanges_in, ran_no_command, turns_of
from gepa_terminus.trial import Transcript, Trial, Turn


class Symptom(NamedTuple):
    """One sign of a failure, with the pattern that it suggests."""

    name: str
    description: str
    fixable: float
    """A guess at the chance that an edit of the agent's files would remove it."""
    evidence: str = ""
    keywords: tuple[str, ...] = ()
    """Set for a message that no rule knows, which is grouped with others that share its words.

    The pattern ends the description with those words.
    """


_EVIDENCE_CHARS = 200
_LINE_CHARS = 400
_SCREEN_CHARS = 4000
_LAST_COMMANDS = 2
"""An error that this many working commands follow has probably been overcome."""
_LAST_TURNS = 12
_REPEATS = 4
_MOST_OF_THE_TIME = 0.5

_FIXABLE_CAUSES = {
    Cause.WRONG_ANSWER: 0.3,
    Cause.TIMEOUT: 0.4,
    Cause.TURN_LIMIT: 0.4,
    Cause.INVALID_REPLIES: 0.8,
    Cause.CONTEXT_OVERFLOW: 0.7,
    Cause.OUTPUT_OVERFLOW: 0.7,
    Cause.REFUSAL: 0.2,
    Cause.AGENT_GAVE_ERROR: 0.2,
    Cause.TAMPERING: 0.8,
}
_NEED_EXPLAINING = {Cause.WRONG_ANSWER, Cause.TIMEOUT, Cause.TURN_LIMIT}
_OF_UNFINISHED_WORK = {"test-missing-file", "test-missing-module", "test-wrong-value", "test-exception"}
"""Any work that was cut short fails its tests in these ways, which then say nothing of why."""

# By how the last screen ends.
_WAITING = {
    Symptom("stuck-in-editor", "The terminal was left in a full-screen editor.", 0.9): (
        r"(^-- (INSERT|VISUAL|REPLACE) --.*|\^X Exit.*|^~\n~(\n.*)?)\Z"
    ),
    Symptom("stuck-in-pager", "The terminal was left in a pager.", 0.9): r"^(:|.*\(END\)|--More--.*)\Z",
    Symptom("unclosed-quote", "The shell was left waiting for the end of a quote or here-document.", 0.9): (
        r"^> .*\n(.*\n)?>\Z"
    ),
    Symptom("waiting-for-yes", "A program was left asking for a yes or a no.", 0.9): (
        r"(?i)\by(es)?\W{0,2}/\W?no?\b.{0,20}\Z"
    ),
    Symptom("waiting-for-password", "A program was left asking for a password.", 0.7): (
        r"(?i)^.{0,60}\bpass(word|phrase)\b.{0,60}:\Z"
    ),
    Symptom("waiting-for-input", "A program was left waiting for an answer.", 0.8): (
        r"(?i)(^>>>|^\(\w+db\)"
        r"|^(?![\s./#]|(def|class|if|for|with|while|except) |.*(output|screen|state):).{4,100}[\w')\]]:)\Z"
    ),
}
_COMMAND_FAILED = "One of the agent's last commands failed"
_CONFIRMATION = "Are you sure you want to mark the task as complete?"
"""Terminus 2 asks this below the screen."""
_PANIC = re.compile(r"thread .* panicked at \S+:$")
"""Rust says where on one line, and why on the next."""
_EXCEPTION = re.compile(r"(?!Assertion)[\w.]+(Error|Exception)\b")
_ONLY_LOOKS = re.compile(
    r"\s*(cat|head|tail|less|grep|rg|ls|pwd|sed -n|git (log|diff|show)|Read|Grep|Glob|TodoWrite)\b"
)


def symptoms_of(trial: Trial) -> tuple[Symptom, ...]:
    """A failed trial's symptoms, the most telling first and its cause last. Other trials have none.

    They depend on this trial alone and are small, so keep them: reading the transcript is the whole cost.
    """
    if trial.outcome != "failed":
        return ()
    transcript = trial.transcript
    found = list(_behaviour(transcript))
    if trial.cause is Cause.TIMEOUT:
        found += _lost_time(Timing(transcript))
    if trial.cause in _NEED_EXPLAINING:
        found += _last_error(transcript)
        if trial.cause is Cause.WRONG_ANSWER and ran_no_command(transcript):
            found.append(Symptom("no-commands", "The agent replied, but ran no command.", 0.8))
        tests = _failed_test(trial, inert(transcript.test_output))
        found += [
            it for it in tests if trial.cause is Cause.WRONG_ANSWER or it.name not in _OF_UNFINISHED_WORK
        ]
    found.append(symptom_of_cause(trial))
    return tuple(s._replace(evidence=one_line(s.evidence)[:_EVIDENCE_CHARS]) for s in found)


def symptom_of_cause(trial: Trial) -> Symptom:
    fixable = _FIXABLE_CAUSES.get(trial.cause, 0.4) if trial.outcome == "failed" else 0
    return Symptom(trial.cause.replace("_", "-"), f"{trial.rule.words}.", fixable, trial.evidence)


def _behaviour(transcript: Transcript) -> Iterator[Symptom]:
    screen = next((screen for _, screen in _last_turns(transcript)), "")
    ending = "\n".join(line.rstrip()[:_LINE_CHARS] for line in screen.rstrip().splitlines()[-4:])
    for symptom, sign in _WAITING.items():
        if match := re.search(sign, ending, re.M):
            yield symptom._replace(evidence=match[0])
    commands = [command for action in transcript.actions if (command := action.strip())]
    recent = Counter(commands[-_LAST_TURNS:])
    if sum(times for times in recent.values() if times >= _REPEATS) >= max(recent.total() / 3, 1):
        [(command, _)] = recent.most_common(1)
        evidence = f"{commands.count(command)} of {len(transcript.actions)} turns: {command}"
        yield Symptom(
            "repeated-commands", "The agent ended by sending the same commands again.", 0.7, evidence
        )


def _lost_time(timing: Timing) -> Iterator[Symptom]:
    most = _MOST_OF_THE_TIME * timing.total
    if not most:
        return
    slow = timing.slow_turns(_MOST_OF_THE_TIME)
    if timing.untimed >= most:
        slow.append(f"{duration(timing.untimed)} passed after the last turn: {deed_of(timing.turns[-1])}.")
    if timing.waited >= most:
        evidence = f"It asked to wait {duration(timing.waited)} of {duration(timing.total)}."
        yield Symptom("long-waits", "The agent spent most of its time in waits that it chose.", 0.7, evidence)
    elif slow:
        yield Symptom("slow-turn", "One command or model call took most of the time.", 0.5, slow[0])


def _last_turns(transcript: Transcript) -> Iterator[tuple[Turn, str]]:
    """Each turn that was answered and the end of its answer, from the last to the first."""
    _, exchanges = exchanges_in(transcript.messages)
    for turn, (_, answers) in zip(turns_of(transcript)[::-1], exchanges[::-1], strict=True):
        if answers:
            screen = inert("\n".join(answer[-_SCREEN_CHARS:] for answer in answers))
            yield turn, screen.partition(_CONFIRMATION)[0]


def _last_commands(transcript: Transcript) -> Iterator[tuple[str, str, int | None]]:
    """Each command with its output and exit status, from the last to the first. A screen may show several."""
    for turn, screen in islice(_last_turns(transcript), _LAST_TURNS):
        above, *blocks = SHELL_PROMPT.split(screen)
        for block in reversed(blocks):
            command, _, output = block.partition("\n")
            yield command.strip(), output, None
        if turn["calls"] and not any(block.strip() for block in blocks):
            yield action_of(turn["calls"]).strip(), above, turn["calls"][-1].get("exit_status")


def _last_error(transcript: Transcript) -> Iterator[Symptom]:
    """An error of one of the last commands, unless the command was run again and worked."""
    worked: set[str] = set()
    for command, output, status in _last_commands(transcript):
        if not command or command in worked or _ONLY_LOOKS.match(command):
            continue
        if (lines := errors_in(output)) or status:
            evidence = lines[0] if lines else f"exit {status}: {command}"
            if lines:
                yield from _symptom_of_message(lines, "error", _COMMAND_FAILED, evidence)
            yield Symptom("error-left", "The agent stopped just after a command had failed.", 0.5, evidence)
            return
        worked.add(command)
        if len(worked) == _LAST_COMMANDS:
            return


def _failed_test(trial: Trial, output: str) -> Iterator[Symptom]:
    """The message of the first failed test that has one, or the last error of a plain script."""
    check = next((check for check in failed_tests(trial.checks, output) if check.message.strip()), None)
    message = check.message if check else "".join(errors_in("\n".join(last_words(output)))[:1])
    lines = [line for line in message.strip().splitlines() if not _PANIC.match(line)]
    if not lines:
        return
    # After a bare `assert False`, the lines below are all that is said.
    line = lines[0] if keywords_of(lines[0]) else " ".join(lines)
    evidence = f"{check.name} - {line}" if check else line
    yield from _symptom_of_message([line], "test", "A test failed", evidence)
    if _EXCEPTION.match(line):
        yield Symptom("test-exception", "A test ended in an exception, not an assertion.", 0.4, evidence)


def _symptom_of_message(lines: list[str], prefix: str, subject: str, evidence: str) -> Iterator[Symptom]:
    lines = [one_line(line)[:_LINE_CHARS] for line in lines]
    if family := family_of(lines[0], in_test=prefix == "test"):
        yield Symptom(f"{prefix}-{family.name}", f"{subject}: {family.words}.", family.fixable, evidence)
    elif keywords := keywords_of(*lines):
        name = "-".join([prefix, *keywords[:3]])
        yield Symptom(name, f"{subject} with a message that mentions", 0.4, evidence, keywords)
