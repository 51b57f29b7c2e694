"""Why a trial failed, in words."""

from collections import Counter

from gepa_terminus.causes import Cause
from gepa_terminus.trial import Transcript, Trial

SOLVED = "Successfully solved the task!"
FAILED = "Failed to solve the task. Reason: "

_MOST_CHECKS = 8
_REPEATS_WORTH_NOTING = 3
_SHARE_WORTH_NOTING = 0.2
"""Three `ls` in fifty turns are no loop."""


def explain(trial: Trial, transcript: Transcript) -> str:
    """The reason, the failing checks and plain facts about the episode. Empty for a solved trial."""
    if trial.outcome != "failed":
        return "" if trial.outcome == "solved" else f"Ungraded. {trial.reason}"
    checks = _failing_checks(trial)
    # Evidence that only quotes a check would be said twice.
    quotes_check = any(trial.evidence.startswith(f"{check.name} ") for check in trial.checks)
    reason = f"{trial.rule.words}." if checks and quotes_check else trial.reason
    return "\n".join([reason, *checks, *_facts(trial, transcript.actions)])


def _failing_checks(trial: Trial) -> list[str]:
    failed = [check for check in trial.checks if not check.passed]
    if not failed:
        return []
    lines = [f"{len(failed)} of {len(trial.checks)} checks failed:"]
    for check in failed[:_MOST_CHECKS]:
        message = check.message.replace("\n", "\n  ")
        lines.append(f"- {check.name}: {message}" if message else f"- {check.name}")
    if len(failed) > _MOST_CHECKS:
        lines.append(f"- and {len(failed) - _MOST_CHECKS} more")
    return lines


def _facts(trial: Trial, actions: list[str]) -> list[str]:
    facts = []
    if trial.declared_done and trial.cause is Cause.WRONG_ANSWER:
        when = f" on turn {len(actions)}" if actions else ""
        facts.append(f"The agent declared success too early: it called the task complete{when}.")
    typed = Counter(filter(None, map(str.strip, actions)))
    if actions and not typed:
        facts.append("The agent ran no command at all.")
    for action, count in typed.most_common(1):
        if count >= max(_REPEATS_WORTH_NOTING, _SHARE_WORTH_NOTING * len(actions)):
            facts.append(
                f"The agent repeated itself: it sent {action[:200]!r} on {count} of {len(actions)} turns."
            )
    return facts
