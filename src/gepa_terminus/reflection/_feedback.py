"""Why a trial failed, in words: the reason, what the tests said, and plain facts about the episode."""

from collections import Counter

from gepa_terminus._util.text import count, duration, inert
from gepa_terminus.causes import Cause
from gepa_terminus.harnesses._test_output import failed_tests, last_words, telling_line
from gepa_terminus.reflection._turns import QUOTE_CHARS, Timing, deed_of, ran_no_command
from gepa_terminus.trial import Transcript, Trial

_MOST_CHECKS = 8
_REPEATS_WORTH_NOTING = 3
_SHARE_WORTH_NOTING = 0.2
"""Three `ls` in fifty turns are no loop."""
_SLOWEST_TURNS = 3
_SLOW_SHARE = 0.1


def explain(trial: Trial, transcript: Transcript) -> str:
    """The reason, the failing checks and plain facts about the episode. Empty for a solved trial."""
    if trial.outcome != "failed":
        return "" if trial.outcome == "solved" else f"Ungraded. {trial.reason}"
    output = inert(transcript.test_output)
    tests = _what_the_tests_said(trial, output)
    times = _where_the_time_went(Timing(transcript)) if trial.cause is Cause.TIMEOUT else []
    return "\n".join([_reason(trial, tests, output), *tests, *times, *_facts(trial, transcript)])


def _reason(trial: Trial, tests: list[str], output: str) -> str:
    """The reason, without evidence that the lines on the tests would say again."""
    evidence, quoted = trial.evidence, " ".join(telling_line(output).split())
    if any(not check.passed and evidence.startswith(f"{check.name} ") for check in trial.checks):
        evidence = ""
    elif quoted in " ".join(" ".join(tests).split()):
        evidence = evidence.removesuffix(quoted).strip()
    return f"{trial.rule.words}: {evidence}" if evidence else f"{trial.rule.words}."


def _what_the_tests_said(trial: Trial, output: str) -> list[str]:
    failed = failed_tests(trial.checks, output)
    if all(check.passed for check in trial.checks):
        lines = [f"{count(len(failed), 'test')} failed:"] if failed else []
    else:
        lines = [f"{len(failed)} of {len(trial.checks)} checks failed:"]
    for check in failed[:_MOST_CHECKS]:
        message = check.message.replace("\n", "\n  ")
        lines.append(f"- {check.name}: {message}" if message else f"- {check.name}")
    if len(failed) > _MOST_CHECKS:
        lines.append(f"- and {len(failed) - _MOST_CHECKS} more")
    if not any(check.message for check in failed) and (said := last_words(output)):
        lines += ["The tests printed:", *(f"  > {line}" for line in said)]
    return lines


def _where_the_time_went(timing: Timing) -> list[str]:
    if not (timing.turns and timing.total):
        return []
    slow = timing.slow_turns(_SLOW_SHARE)[:_SLOWEST_TURNS]
    facts = [
        f"The agent worked for {duration(timing.total)}, over {count(len(timing.turns), 'turn')}.",
        *slow,
    ]
    if timing.seconds and not slow:
        facts.append(f"No turn took more than {duration(max(timing.seconds.values()))}.")
    if timing.waited >= _SLOW_SHARE * timing.total:
        facts.append(f"In all it asked to wait {duration(timing.waited)} for its commands.")
    if timing.untimed >= _SHARE_WORTH_NOTING * timing.total:
        last = deed_of(timing.turns[-1])
        facts.append(
            f"Another {duration(timing.untimed)} passed outside the timed turns. On the last, {last}."
        )
    return facts


def _facts(trial: Trial, transcript: Transcript) -> list[str]:
    facts, actions = [], transcript.actions
    if trial.declared_done and trial.cause is Cause.WRONG_ANSWER:
        when = f" on turn {len(actions)}" if actions else ""
        facts.append(f"The agent declared success too early: it called the task complete{when}.")
    typed = Counter(filter(None, map(str.strip, actions)))
    if ran_no_command(transcript):
        facts.append("The agent ran no command at all.")
    for action, times in typed.most_common(1):
        if times >= max(_REPEATS_WORTH_NOTING, _SHARE_WORTH_NOTING * len(actions)):
            quoted = repr(action[:QUOTE_CHARS])
            facts.append(f"The agent repeated itself: it sent {quoted} on {times} of {len(actions)} turns.")
    return facts
