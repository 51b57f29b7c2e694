"""Stops a plain `gepa.optimize` whose reflection is broken. gepa logs such errors and goes on spending."""

from gepa_terminus.errors import ReflectionError
from gepa_terminus.task import Candidate

MOST_FRUITLESS_REFLECTIONS = 5


def _trimmed(candidate: Candidate) -> dict[str, str]:
    # gepa trims what it extracts, so a prompt that only lost its last newline is nothing new.
    return {name: str(text).strip() for name, text in candidate.items()}


class StallGuard:
    def __init__(self) -> None:
        self._parents: list[dict[str, str]] = []
        """Reflected on in this iteration, with no child evaluated yet."""
        self._fruitless = 0

    def note_reflection(self, parent: Candidate) -> None:
        self._parents.append(_trimmed(parent))

    def note_evaluation(self, candidate: Candidate) -> None:
        if self._parents and _trimmed(candidate) not in self._parents:
            self._parents, self._fruitless = [], 0

    def end_iteration(self) -> None:
        self._fruitless += bool(self._parents)
        self._parents = []
        if self._fruitless >= MOST_FRUITLESS_REFLECTIONS:
            self._fruitless = 0
            raise ReflectionError(
                f"{MOST_FRUITLESS_REFLECTIONS} reflections in a row produced no new candidate. gepa's log "
                "has the cause (its printed output, or run_log.txt in run_dir). Check the reflection model's "
                "name, key and credit."
            )
