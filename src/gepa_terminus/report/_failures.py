"""The trials that went wrong: by cause, by pattern and by flag, in rows of trials that say the same."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from gepa_terminus.causes import RULES, Cause
from gepa_terminus.reflection._patterns import group
from gepa_terminus.reflection._symptoms import Symptom, symptoms_of
from gepa_terminus.report._conversation import Conversation
from gepa_terminus.report._findings import Findings
from gepa_terminus.report._tally import grouped, natural
from gepa_terminus.trial import Trial


class Line(NamedTuple):
    """Trials of one task and job of which the same is said."""

    words: str
    job: str
    places: list[int]


class Group(NamedTuple):
    """One cause or pattern, with its tasks, the worst hit first."""

    name: str
    words: str
    outcome: str
    places: list[int]
    tasks: dict[str, list[Line]]
    jobs: list[tuple[str, int]]
    """With their numbers of trials, the most first."""


class Citation(NamedTuple):
    """A trial's pattern, and where the trial shows it."""

    pattern: str
    evidence: str
    turn: int | None
    """None if it shows in the tests."""


class PatternFinder:
    """`diagnose` with no model, a trial at a time, so that the page reads each transcript only once."""

    def __init__(self) -> None:
        self._symptoms: list[tuple[Symptom, ...]] = []
        self._turns: list[dict[str, int | None]] = []

    def add(self, trial: Trial, conversation: Conversation) -> None:
        symptoms = symptoms_of(trial)
        turns = {it.evidence: _turn_of(it, conversation) for it in symptoms[:-1]}
        if symptoms and trial.cause is not Cause.WRONG_ANSWER:  # It was cut short, so the end tells most.
            turns.setdefault(symptoms[-1].evidence, len(conversation.turns) or None)
        self._symptoms.append(symptoms)
        self._turns.append(turns)

    def found(self, findings: Findings) -> tuple[list[Group], dict[int, Citation]]:
        """The patterns of the entries that were added, and by its place each failed trial's citation."""
        trials = [trial.model_copy() for trial in findings.total.trials]  # One may be in there twice.
        place_of = {id(trial): place for place, trial in enumerate(trials)}
        groups, citations = [], {}
        for pattern in group(zip(trials, self._symptoms, strict=True)):
            places = [place_of[id(trial)] for trial in pattern.trials]
            for place, evidence in zip(places, pattern.evidence, strict=True):
                citations[place] = Citation(pattern.name, evidence, self._turns[place].get(evidence))
            tasks = _by_task(findings, places, lambda place: citations[place].evidence)
            groups.append(
                Group(pattern.name, pattern.description, "failed", places, tasks, _jobs(findings, places))
            )
        return groups, citations


def _turn_of(symptom: Symptom, conversation: Conversation) -> int | None:
    """A symptom names no turn, so it is found from the evidence."""
    if symptom.name.startswith("test-"):
        return None
    if symptom.name == "repeated-commands" or symptom.evidence.startswith("exit "):
        return conversation.turn_that_sent(symptom.evidence.partition(": ")[2]) or len(conversation.turns)
    if symptom.name == "long-waits" and conversation.turns:
        return max(conversation.turns, key=lambda it: sum(call.get("wait", 0) for call in it.calls)).number
    if named := re.match(r"Turn (\d+) took", symptom.evidence):
        return int(named[1])
    return conversation.turn_that_printed(symptom.evidence)


def by_cause(findings: Findings) -> Iterator[Group]:
    trials = findings.total.trials
    members = grouped(range(len(trials)), lambda place: trials[place].cause)
    for cause in findings.causes:
        rule, places = RULES[cause], members[cause]
        tasks = _by_task(findings, places, lambda place: trials[place].evidence)
        yield Group(cause, rule.words, rule.outcome, places, tasks, _jobs(findings, places))


def flagged(findings: Findings) -> dict[str, list[Line]]:
    trials = findings.total.trials
    places = [place for place, trial in enumerate(trials) if trial.flag]
    return _by_task(findings, places, lambda place: trials[place].flag)


def lines_of(findings: Findings, places: Iterable[int], words: Callable[[int], str]) -> list[Line]:
    alike = grouped(places, lambda place: (words(place), findings.entries[place].job))
    return [Line(*key, same) for key, same in alike.items()]


def _by_task(findings: Findings, places: list[int], words: Callable[[int], str]) -> dict[str, list[Line]]:
    tasks = grouped(places, lambda place: findings.entries[place].trial.task_id)
    worst_first = sorted(tasks, key=lambda task_id: (-len(tasks[task_id]), natural(task_id)))
    return {task_id: lines_of(findings, tasks[task_id], words) for task_id in worst_first}


def _jobs(findings: Findings, places: list[int]) -> list[tuple[str, int]]:
    return Counter(job for place in places if (job := findings.entries[place].job)).most_common()
