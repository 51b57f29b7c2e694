"""Stops a plain `gepa.optimize` whose reflection is broken. gepa logs such errors and goes on spending."""

from gepa_terminus.errors import ReflectionError
from gepa_terminus.task import Candidate

MOST_FRUITLESS_REFLECTIONS = 5


class StallGuard:
    def __init__(self) -> None:
        self._evaluated: set[int] = set()
        self._reflected = False
        self._fruitless = 0

    def note_evaluation(self, candidate: Candidate) -> None:
        # gepa trims what it extracts, so a prompt that only lost its last newline is nothing new.
        identity = hash(frozenset((name, str(text).strip()) for name, text in candidate.items()))
        if identity not in self._evaluated:
            self._evaluated.add(identity)
            self._reflected, self._fruitless = False, 0

    def note_reflection(self) -> None:
        self._reflected = True

    def end_iteration(self) -> None:
        self._fruitless += self._reflected
        self._reflected = False
        if self._fruitless >= MOST_FRUITLESS_REFLECTIONS:
            self._fruitless = 0
            raise ReflectionError(
                f"{MOST_FRUITLESS_REFLECTIONS} reflections in a row produced no new candidate. gepa's log "
                "has the cause (its printed output, or run_log.txt in run_dir). Check the reflection model's "
                "name, key and credit."
            )
