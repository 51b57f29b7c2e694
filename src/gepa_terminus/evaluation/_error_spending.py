"""How strict each look at a test must be, so that all of them together give a false gain one time in twenty.

This is the error spending of Lan and DeMets (1983), "Discrete sequential boundaries for clinical trials",
Biometrika 70, 659-663. Each look is given a part of the 5%, and its boundary is where just that part of the
tests of two equal sides would cross for the first time.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

from gepa_terminus._comparison import LEVEL
from gepa_terminus.study._looks import Look

_TOTAL = 0.048
"""A little under 5%, since the intervals rest on the normal approximation."""
_FIRST_ADAPTIVE = 0.04
_LEAST = 1e-9
_STEP = 0.02
_GRID = np.arange(-300, 301) * _STEP


def with_level(look: Look, earlier: Sequence[Look], progress: float = 1) -> Look:
    """The look with its share of the error, and the level that spends it.

    The first verdict may spend 4%, or 2.5% if its attempts are fixed. The k-th may spend a k-th of what is
    left. A look on the way to a verdict, after a share `progress` of its trials, gets under an eighth.
    """
    verdicts = [it for it in earlier if it.final]
    before = verdicts[-1].error_spent if verdicts else 0
    first = _FIRST_ADAPTIVE if look.adaptive else LEVEL
    allowed = (_TOTAL - before) / (len(verdicts) + 1) if verdicts else first
    spent = earlier[-1].error_spent if earlier else 0
    error = max(before + allowed * (1 if progress >= 1 else progress**2 / 8) - spent, _LEAST)
    path = [look]
    for it in reversed(earlier):
        if 0 < it.n_trials < path[0].n_trials and it.leads_to(path[0]):
            path.insert(0, it)
    level = level_for(error, [(it.n_trials / look.n_trials, it.level) for it in path[:-1]])
    return look.model_copy(update={"level": level, "error_spent": spent + error})


def level_for(error: float, earlier: Sequence[tuple[float, float]]) -> float:
    """The level at which a Brownian motion first crosses at time 1 with the chance `error`.

    `earlier` has the time and the level of each look before, in order.
    """
    if not earlier:
        return error
    mass, now = (_GRID == 0).astype(float), 0.0
    for time, level in earlier:
        spread = math.sqrt(time - now)
        reach = min(math.ceil(6 * spread / _STEP), len(_GRID) // 2)
        kernel = np.diff(ndtr((np.arange(-reach, reach + 2) - 0.5) * _STEP / spread))
        below = np.clip((-ndtri(level) * math.sqrt(time) - _GRID) / _STEP + 0.5, 0, 1)
        mass, now = np.convolve(mass, kernel, "same") * below, time
    spread = math.sqrt(1 - now)
    boundary = brentq(lambda z: mass @ ndtr((_GRID - z) / spread) - error, 0, 12, xtol=1e-4)
    return max(float(ndtr(-boundary)), error)
