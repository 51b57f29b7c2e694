"""Why a trial failed, in words: the reason, what the tests said, and plain facts about the episode."""

import re
from collections import Counter
from collections.abc import Sequence

from gepa_terminus._util.text import count, duration, inert
from gepa_terminus.causes import Cause
from gepa_terminus.harnesses._conversation import action_of
from gepa_terminus.harnesses._test_output import failed_tests, last_words, telling_line
from gepa_terminus.trial import Check, Transcript, Trial, Turn

_MOST_CHECKS = 8
_REPEATS_WORTH_NOTING = 3
_SHARE_WORTH_NOTING = 0.2
"""Three `ls` in fifty turns are no loop."""
_SLOWEST_TURNS = 3
_SLOW_SHARE = 0.1
_QUOTE_CHARS = 200
_TYPED_AT_PROMPT = re.compile(r"^\S+@\S+:\S*[#$] \S", re.M)


def explain(trial: Trial, transcript: Transcript) -> str:
    """The reason, the failing checks and plain facts about the episode. Empty for a solved trial."""
    if trial.outcome != "failed":
        return "" if trial.outcome == "solved" else f"Ungraded. {trial.reason}"
    output = inert(transcript.test_output)
    tests = _what_the_tests_said(trial, output)
    times = _where_the_time_went(transcript) if trial.cause is Cause.TIMEOUT else []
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
    failed: Sequence[Check] = [check for check in trial.checks if not check.passed]
    if failed:
        lines = [f"{len(failed)} of {len(trial.checks)} checks failed:"]
    else:
        failed = failed_tests(output)
        lines = [f"{count(len(failed), 'test')} failed:"] if failed else []
    for check in failed[:_MOST_CHECKS]:
        message = check.message.replace("\n", "\n  ")
        lines.append(f"- {check.name}: {message}" if message else f"- {check.name}")
    if len(failed) > _MOST_CHECKS:
        lines.append(f"- and {len(failed) - _MOST_CHECKS} more")
    if not any(check.message for check in failed) and (said := last_words(output)):
        lines += ["The tests printed:", *(f"  > {line}" for line in said)]
    return lines


def _where_the_time_went(transcript: Transcript) -> list[str]:
    turns = transcript.turns
    times = {number: turn["seconds"] for number, turn in enumerate(turns, start=1) if turn["seconds"]}
    total = transcript.seconds or sum(times.values())
    if not (turns and total):
        return []
    facts = [f"The agent worked for {duration(total)}, over {count(len(turns), 'turn')}."]
    slow = [
        number
        for number, seconds in Counter(times).most_common(_SLOWEST_TURNS)
        if seconds >= _SLOW_SHARE * total
    ]
    facts += [f"Turn {number} took {duration(times[number])}: {_deed(turns[number - 1])}." for number in slow]
    if times and not slow:
        facts.append(f"No turn took more than {duration(max(times.values()))}.")
    if (
        waited := sum(call.get("wait", 0) for turn in turns for call in turn["calls"])
    ) >= _SLOW_SHARE * total:
        facts.append(f"In all it asked to wait {duration(waited)} for its commands.")
    # Some logs time all but the last turn, and the one that the limit cut off is often missing.
    all_timed = all(turn["seconds"] is not None for turn in turns[1:-1])
    if times and all_timed and (rest := total - sum(times.values())) >= _SHARE_WORTH_NOTING * total:
        facts.append(
            f"Another {duration(rest)} passed outside the timed turns. On the last, {_deed(turns[-1])}."
        )
    return facts


def _deed(turn: Turn) -> str:
    if action := action_of(turn["calls"]).strip():
        return f"it sent {action[:_QUOTE_CHARS]!r}"
    return "it only waited" if turn["calls"] else "it sent no command"


def _facts(trial: Trial, transcript: Transcript) -> list[str]:
    facts, actions = [], transcript.actions
    if trial.declared_done and trial.cause is Cause.WRONG_ANSWER:
        when = f" on turn {len(actions)}" if actions else ""
        facts.append(f"The agent declared success too early: it called the task complete{when}.")
    typed = Counter(filter(None, map(str.strip, actions)))
    if actions and not typed and not _terminal_shows_commands(transcript):
        facts.append("The agent ran no command at all.")
    for action, times in typed.most_common(1):
        if times >= max(_REPEATS_WORTH_NOTING, _SHARE_WORTH_NOTING * len(actions)):
            quoted = repr(action[:_QUOTE_CHARS])
            facts.append(f"The agent repeated itself: it sent {quoted} on {times} of {len(actions)} turns.")
    return facts


def _terminal_shows_commands(transcript: Transcript) -> bool:
    """An agent may write its commands in a form that no reader knows."""
    screens = [message["content"] for message in transcript.messages[1:] if message["role"] == "user"]
    return any(map(_TYPED_AT_PROMPT.search, screens))
