"""A trial into the number that gepa maximizes."""

import inspect
import math
from collections.abc import Callable
from functools import wraps
from typing import Literal

from gepa_terminus.trial import Trial

type Scorer = Callable[[Trial], float]
type Scoring = Literal["partial", "resolved", "checks"] | Scorer


def partial(trial: Trial) -> float:
    """1 if solved. Otherwise a fractional reward as it is, or half the share of checks passed."""
    if trial.outcome == "solved":
        return 1.0
    if trial.reward:
        return trial.reward
    return trial.checks_passed / len(trial.checks) / 2 if trial.checks else 0.0


def resolved(trial: Trial) -> float:
    return float(trial.outcome == "solved")


def checks(trial: Trial) -> float:
    return float(trial.checks_passed)


_SCORERS: dict[str, Scorer] = {"partial": partial, "resolved": resolved, "checks": checks}


def is_built_in(score: Scorer) -> bool:
    return inspect.unwrap(score) in _SCORERS.values()


def built_in(name: str) -> Scorer | None:
    return scorer(_SCORERS[name]) if name in _SCORERS else None


def scorer(scoring: Scoring) -> Scorer:
    """The function that `scoring` names. An ungraded trial scores 0 and never reaches a user's function."""
    function = scoring if callable(scoring) else _SCORERS.get(scoring)
    if function is None:
        raise ValueError(f"Unknown scoring {scoring!r}. Use {', '.join(_SCORERS)} or a function of a Trial.")

    @wraps(function)
    def score(trial: Trial) -> float:
        value = 0.0 if trial.outcome == "ungraded" else function(trial)
        if value is None or not math.isfinite(value):
            raise ValueError(
                f"The scoring function gave {value} for {trial.task_id}. Return a finite number."
            )
        return float(value)

    return score
