"""Which pattern of failures the next reflection works on."""

from collections import Counter
from collections.abc import Mapping

from gepa_terminus.reflection._patterns import Pattern, group
from gepa_terminus.reflection._symptoms import Symptom, symptom_of_cause, symptoms_of
from gepa_terminus.study._checkpoint import Lineage
from gepa_terminus.trial import Trial


class Focus:
    """Groups a search's failures as `diagnose` does, and rates each pattern as a target."""

    def __init__(self, lineage: Lineage) -> None:
        self._lineage = lineage
        # By `id`, since the search holds every trial for as long as it runs.
        self._symptoms: dict[int, tuple[Symptom, ...]] = {}
        self._grouped: list[int] = []
        self._patterns: dict[int, Pattern] = {}
        self._rated: tuple[int, Counter[str]] = 0, Counter()

    def patterns(self, failures: Mapping[int, Trial]) -> dict[int, Pattern]:
        """The pattern of each failure, by its task."""
        trials = [failures[task] for task in sorted(failures)]
        if self._grouped != (ids := list(map(id, trials))):
            for trial in trials:
                if id(trial) not in self._symptoms:
                    self._symptoms[id(trial)] = symptoms_of(trial) or (symptom_of_cause(trial),)
            found = group((trial, self._symptoms[id(trial)]) for trial in trials)
            self._grouped, self._patterns = ids, {id(trial): it for it in found for trial in it.trials}
        return {task: self._patterns[id(trial)] for task, trial in failures.items()}

    def promise(self, pattern: Pattern) -> float:
        """Its breadth times its fixability, shared among the edits that have been tried on it."""
        proposals = self._lineage.proposals
        if self._rated[0] != len(proposals):
            self._rated = len(proposals), Counter(proposal.pattern for proposal in proposals)
        return len(pattern.trials) * pattern.fixable / (1 + self._rated[1][pattern.name])
