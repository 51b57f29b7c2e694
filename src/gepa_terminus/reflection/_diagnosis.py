"""`diagnose`, and its result as text and as JSON."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from gepa_terminus._pricing import Prices
from gepa_terminus._util.arguments import require_limits
from gepa_terminus._util.redaction import remember_secrets
from gepa_terminus._util.text import count, one_line, percent
from gepa_terminus.causes import Cause
from gepa_terminus.reflection._lm import ReflectionLM
from gepa_terminus.reflection._patterns import Pattern, Reading, group, patterns_of
from gepa_terminus.reflection._readings import Readings
from gepa_terminus.reflection._symptoms import symptom_of_cause
from gepa_terminus.trial import Trial
from gepa_terminus.usage import Spent, Usage

_DETAILED_PATTERNS = 12
_EXAMPLES = 3
_MOST_TASKS = 8


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """The failures of some trials, grouped into patterns. Make one with `diagnose`, and print it."""

    trials: list[Trial]
    patterns: list[Pattern]
    """Each failed trial is in exactly one. Those on the most tasks come first."""
    ungraded: list[Pattern]
    """The ungraded trials by their cause. They are not counted as the agent's failures."""
    usage: Usage = field(default_factory=Usage)
    """What this call paid the model. Stored readings are free."""
    remarks: tuple[str, ...] = ()

    def as_dict(self) -> dict[str, Any]:
        """Everything but the transcripts, ready for JSON. What is unknown is None."""
        return {
            "trials": len(self.trials),
            "failed": _size(self.patterns),
            "patterns": [_pattern_as_dict(pattern) for pattern in self.patterns],
            "ungraded": [_pattern_as_dict(pattern) for pattern in self.ungraded],
            "usage": self.usage.model_dump(),
            "remarks": list(self.remarks),
        }

    def __repr__(self) -> str:
        return f"<Diagnosis of {count(len(self.trials), 'trial')}: {count(len(self.patterns), 'pattern')}>"

    def __str__(self) -> str:
        solved = {trial.task_id for trial in self.trials if trial.outcome == "solved"}
        blocks: list[Iterable[str]] = [self._headline(), _table(self.patterns)]
        blocks += [_details(pattern, solved) for pattern in self.patterns[:_DETAILED_PATTERNS]]
        if self.ungraded:
            blocks.append(["Ungraded trials, which are not counted as the agent's failures:"])
            blocks += [_details(pattern, set(), sized=True) for pattern in self.ungraded]
        return "\n\n".join(filter(None, map("\n".join, [*blocks, self.remarks])))

    def _headline(self) -> Iterator[str]:
        failed, ungraded = _size(self.patterns), _size(self.ungraded)
        n_tasks = len({trial.task_id for trial in self.trials})
        yield (
            f"{count(len(self.trials), 'trial')} of {count(n_tasks, 'task')}: "
            f"{len(self.trials) - failed - ungraded:,} solved, {failed:,} failed, {ungraded:,} ungraded."
        )
        failures = [trial for pattern in self.patterns for trial in pattern.trials]
        if failures:
            yield f"Cost of the failed trials: {Spent.of(trial.usage for trial in failures)}."
            yield f"How they ended: {_endings(failures)}."
        if done := sum(trial.declared_done for trial in failures):
            yield f"In {done:,} of them, the agent said that the task was complete."


def diagnose(
    trials: Iterable[Trial],
    *,
    lm: ReflectionLM | None = None,
    max_cost: float | None = None,
    lm_kwargs: Mapping[str, Any] | None = None,
    prices: Prices | None = None,
    readings_dir: str | PathLike[str] | None = None,
) -> Diagnosis:
    """Group failed trials into patterns: what goes wrong, on how many tasks, and at what cost.

    Use it on any finished run, before you pay for a search. It needs no model.

    >>> diagnose([Trial(task_id="hello-world", cause="timeout")]).patterns[0].name
    'timeout'

    Args:
        trials: From `read_run`, or a report's `trials`.
        lm: A litellm name, or a function from text to text. It reads up to three trials of each pattern and
            30 in all, and names their root causes. It does not change the grouping.
        max_cost: The most dollars to pay `lm` in this call. Left out, 1 if its price is known.
        lm_kwargs: Options for litellm, such as `api_base`, and the context window as `max_input_tokens`.
        prices: A `Price` for a model that litellm does not list, by its name.
        readings_dir: Where replies are stored, so that none is paid for twice. Left out,
            `~/.local/state/gepa-terminus/readings`. A function is known there by its name.
    """
    require_limits(None, max_cost)
    remember_secrets(lm_kwargs or {})
    given = list(trials)
    patterns = patterns_of(given)
    ungraded = group((trial, [symptom_of_cause(trial)]) for trial in given if trial.outcome == "ungraded")
    remarks = []
    if len(models := {trial.model_name for trial in given} - {""}) > 1:
        remarks.append(f"These trials mix {len(models)} models: {_listed(sorted(models))}.")
    if lm is None:
        return Diagnosis(given, patterns, ungraded, remarks=tuple(remarks))
    folder = Path(readings_dir).expanduser() if readings_dir else None
    readings = Readings(lm, lm_kwargs or {}, prices or {}, max_cost, folder)
    patterns = readings.add_to(patterns)
    read = count(sum(len(pattern.readings) for pattern in patterns), "trial")
    remarks.append(f"The model explained {read}. Cost of new readings: {readings.usage.dollars}.")
    if readings.n_unusable:
        remarks.append(f"It gave no usable reply for {count(readings.n_unusable, 'trial')}.")
    return Diagnosis(
        given, patterns, ungraded, readings.usage, tuple(filter(None, [*remarks, readings.stop_reason]))
    )


def _size(patterns: list[Pattern]) -> int:
    return sum(len(pattern.trials) for pattern in patterns)


def _endings(trials: Iterable[Trial]) -> str:
    causes = Counter(trial.cause.replace("_", " ") for trial in trials)
    return ", ".join(f"{times:,} {cause}" for cause, times in causes.most_common())


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_TASKS:,} more" if len(names) > _MOST_TASKS else ""
    return one_line(", ".join(names[:_MOST_TASKS])) + more


def _table(patterns: list[Pattern]) -> Iterator[str]:
    rows, failed = [["pattern", "tasks", "trials", "share", "cost", "fixable"]], _size(patterns)
    for pattern in patterns:
        sizes = (
            f"{len(pattern.task_ids):,}",
            f"{len(pattern.trials):,}",
            percent(len(pattern.trials) / failed),
        )
        chance = "likely" if pattern.fixable > 0.65 else "maybe" if pattern.fixable > 0.35 else "unlikely"
        rows.append([pattern.name, *sizes, pattern.spent.amount, chance])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells in rows if patterns else ():
        yield "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:], strict=True)])


def _details(pattern: Pattern, solved: set[str], *, sized: bool = False) -> Iterator[str]:
    size = f" ({count(len(pattern.trials), 'trial')}, cost {pattern.spent.amount})" if sized else ""
    yield f"{pattern.name}{size}: {pattern.description}"
    if len(pattern.task_ids) > _EXAMPLES:
        yield f"  Tasks: {_listed(pattern.task_ids)}"
    if {trial.cause for trial in pattern.trials} - {Cause.WRONG_ANSWER, pattern.name.replace("-", "_")}:
        yield f"  How they ended: {_endings(pattern.trials)}."
    if within_reach := [task_id for task_id in pattern.task_ids if task_id in solved]:
        yield f"  Solved in another trial: {_listed(within_reach)}"
    readings = {id(reading.trial): reading for reading in pattern.readings}
    examples: dict[str, tuple[Trial, str]] = {}
    pairs = zip(pattern.trials, pattern.evidence, strict=True)
    for trial, evidence in sorted(pairs, key=lambda pair: id(pair[0]) not in readings):
        examples.setdefault(trial.task_id, (trial, evidence))
    for trial, evidence in list(examples.values())[:_EXAMPLES]:
        yield "  " + one_line(f"{trial.task_id}: {evidence}" if evidence else trial.task_id)
        if reading := readings.get(id(trial)):
            yield from _explanation(reading)
        if trial.path:
            path = trial.path.relative_to(Path.cwd()) if trial.path.is_relative_to(Path.cwd()) else trial.path
            yield f"    {one_line(str(path))}"


def _explanation(reading: Reading) -> Iterator[str]:
    verdict = {True: " (fixable)", False: " (not fixable)", None: ""}[reading.fixable]
    yield f"    Root cause{verdict}: {reading.root_cause}"
    for turn, sent in reading.turns.items():
        yield f"    Turn {turn}: {sent}"
    if not reading.turns:
        yield "    The model cited no turn that it was shown."


def _pattern_as_dict(pattern: Pattern) -> dict[str, Any]:
    def where(trial: Trial) -> dict[str, Any]:
        return {"task_id": one_line(trial.task_id), "path": trial.path and one_line(str(trial.path))}

    return {
        "name": pattern.name,
        "description": pattern.description,
        "task_ids": list(map(one_line, pattern.task_ids)),
        "cost": pattern.cost,
        "known_cost": pattern.spent.known,
        "fixable": pattern.fixable,
        "root_cause": pattern.root_cause or None,
        "readings": [
            where(r.trial) | {"root_cause": r.root_cause, "fixable": r.fixable, "turns": list(r.turns)}
            for r in pattern.readings
        ],
        "trials": [
            where(trial) | {"cause": trial.cause.value, "evidence": evidence}
            for trial, evidence in zip(pattern.trials, pattern.evidence, strict=True)
        ],
    }
