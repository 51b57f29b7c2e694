"""Groups failed trials into patterns by their symptoms, with no model."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice, takewhile

from gepa_terminus.reflection._symptoms import Symptom, symptoms_of
from gepa_terminus.trial import Trial
from gepa_terminus.usage import Spent

_ENDING = re.compile(r"(?<=\w{3})(ies|ing|e[drs]|[sye])$")
_STEM_LETTERS = 6
_ALIKE = 0.24
"""The least mean cosine between a message and a cluster's. One word in four, or two in eight, is enough."""
_MOST_CLUSTERS = 50
"""A word counts only for its newest clusters, so that time stays linear however common it is."""
_MOST_WORDS = 4


@dataclass(frozen=True)
class Reading:
    """A model's account of why one trial failed. Find them in `Pattern.readings` after `diagnose(lm=...)`."""

    trial: Trial = field(repr=False)
    root_cause: str
    fixable: bool | None
    """Whether an edit of the agent's prompt, skills or scripts could prevent it. None if not said."""
    turns: dict[int, str]
    """The cited turns, counted from 1, each with the start of what the agent sent. All of them exist."""


@dataclass(frozen=True)
class Pattern:
    """Trials that went wrong in the same way. Find them in `Diagnosis.patterns`, to choose what to fix."""

    name: str
    description: str
    fixable: float
    """From 0 to 1, an estimate of the chance that an edit of the agent's files would remove it."""
    trials: tuple[Trial, ...] = field(repr=False)
    evidence: tuple[str, ...] = field(repr=False)
    """For each trial, the line that put it here."""
    readings: tuple[Reading, ...] = field(default=(), repr=False)

    @property
    def task_ids(self) -> list[str]:
        return sorted({trial.task_id for trial in self.trials})

    @property
    def spent(self) -> Spent:
        return Spent.of(trial.usage for trial in self.trials)

    @property
    def cost(self) -> float | None:
        """The dollars that the trials cost, or None if any is unknown. `spent` has the known part."""
        return None if (spent := self.spent).left_out else spent.known

    @property
    def root_cause(self) -> str:
        """That of the first reading. Empty without a model."""
        return self.readings[0].root_cause if self.readings else ""


def patterns_of(trials: Iterable[Trial]) -> list[Pattern]:
    """The patterns of the trials that failed. It reads each one's transcript once, and calls no model."""
    return group((trial, symptoms_of(trial)) for trial in trials)


def group(failures: Iterable[tuple[Trial, Sequence[Symptom]]]) -> list[Pattern]:
    """Put each trial, given with its `symptoms_of`, into one pattern. Those on the most tasks come first.

    A message that no rule knows makes a pattern once two tasks share it, and until then the trial's next
    symptom counts. Trials that are added at the end never rename a pattern.
    """
    clusters = _Clusters()
    trials = [(trial, [clusters.adopt(s) for s in symptoms]) for trial, symptoms in failures if symptoms]
    tasks: defaultdict[str, set[str]] = defaultdict(set)
    for trial, symptoms in trials:
        for symptom in takewhile(lambda it: it.keywords, symptoms):  # No later one can be chosen.
            tasks[symptom.name].add(trial.task_id)
    members: defaultdict[str, list[tuple[Trial, Symptom]]] = defaultdict(list)
    for trial, symptoms in trials:
        chosen = next(s for s in symptoms if not s.keywords or len(tasks[s.name]) > 1)
        members[chosen.name].append((trial, chosen))
    patterns = map(_pattern_of, members.values())
    return sorted(patterns, key=lambda p: (-len(p.task_ids), -len(p.trials), -p.fixable, p.name))


def _pattern_of(members: list[tuple[Trial, Symptom]]) -> Pattern:
    trials, symptoms = zip(*members, strict=True)
    first = symptoms[0]
    words = Counter(word for symptom in symptoms for word in symptom.keywords).most_common(_MOST_WORDS)
    usual = ", ".join(word for word, times in words if 2 * times > words[0][1])
    description = f"{first.description}: {usual}." if usual else first.description
    return Pattern(first.name, description, first.fixable, trials, tuple(s.evidence for s in symptoms))


class _Clusters:
    """Average linkage in one pass: a message joins the cluster that it is most like, or begins one.

    A cluster keeps the name of its first message, and counts each distinct message once.
    """

    def __init__(self) -> None:
        self._weights: defaultdict[tuple[str, str], dict[str, float]] = defaultdict(dict)
        """For each stem, its weight in each cluster, summed over the cluster's messages."""
        self._sizes: Counter[str] = Counter()
        self._names: dict[tuple[str, ...], str] = {}

    def adopt(self, symptom: Symptom) -> Symptom:
        if not symptom.keywords:
            return symptom
        key = symptom.name, *symptom.keywords
        if key not in self._names:
            self._names[key] = self._join(symptom)
        return symptom._replace(name=self._names[key])

    def _join(self, symptom: Symptom) -> str:
        source = symptom.name.partition("-")[0]  # A test's message never joins a command's.
        stems = dict.fromkeys(_ENDING.sub("", word)[:_STEM_LETTERS] for word in symptom.keywords)
        columns, weight = [self._weights[source, stem] for stem in stems], len(stems) ** -0.5
        likeness: defaultdict[str, float] = defaultdict(float)
        for column in columns:
            for name, total in islice(reversed(column.items()), _MOST_CLUSTERS):
                likeness[name] += weight * total / self._sizes[name]
        alike = (name for name in likeness if likeness[name] >= _ALIKE)
        name = max(alike, key=likeness.__getitem__, default=symptom.name)
        self._sizes[name] += 1
        for column in columns:
            column[name] = column.get(name, 0) + weight
        return name
