"""The arithmetic of a verdict. A `level` is the chance of error at one end of an interval."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

type Pair = tuple[float, float]

FEWEST_TASKS = 5
MOST_ATTEMPTS = 100
"""In an adaptive test, for a task and side, on average."""
LEVEL = 0.025
_SELECTION = 1.08
"""Choosing tasks by their results makes the variance read about 5% low, in simulation. This covers that."""
_SPREAD_OF_GAINS = 0.05
"""The standard deviation of true gains about zero, before any trial. Real edits gain 2 to 8 points."""
_SPREAD_OVER_TASKS = 0.25
"""The assumed one of a gain between tasks, so that a few tasks may have a large mean gain."""
_NEXT_LEVEL = 0.01
"""About that of a second verdict on the same pair."""
_GROWTHS = np.geomspace(1.1, MOST_ATTEMPTS, 100)


class Estimate(NamedTuple):
    mean: float
    margin: float = 2
    """Half the width of its interval."""
    detectable: float = 1
    """The true difference that such an interval shows four times in five."""


def across_tasks(pairs: Sequence[Pair], attempts: float, level: float) -> Estimate:
    """The mean difference with its paired t interval, which holds for other tasks like these.

    Most tasks tie, so a sample can show no spread by luck. As in Agresti and Min's interval for paired
    proportions, the spread includes half an imagined win and half an imagined loss, each of one trial.
    """
    differences = _differences(pairs)
    count, mean, imagined = len(pairs), fmean(differences or [0]), 0.5 / max(attempts, 1)
    if count < FEWEST_TASKS:
        return Estimate(mean)
    squares = sum((gap - mean) ** 2 for gap in differences) + imagined * ((1 - mean) ** 2 + (1 + mean) ** 2)
    error = math.sqrt(squares / (count - 1 + 2 * imagined) / count)
    margin = stdtrit(count - 1, 1 - level) * error
    return Estimate(mean, margin, margin + stdtrit(count - 1, 0.8) * error)


def within_tasks(pairs: Sequence[Pair], variance: float, attempts: float, level: float) -> Estimate:
    """The mean difference with a normal interval for the luck of the trials alone. It holds for these tasks.

    `variance` is that of the sum of the differences. It is at least that of one disagreement, so that a
    sample of ties cannot look exact.
    """
    count, mean = len(pairs), fmean(_differences(pairs) or [0])
    if count < FEWEST_TASKS:
        return Estimate(mean)
    error = math.sqrt(max(_SELECTION * variance, 1 / max(attempts, 1))) / count
    return Estimate(mean, -ndtri(level) * error, (ndtri(0.8) - ndtri(level)) * error)


def _differences(pairs: Sequence[Pair]) -> list[float]:
    return [round(after - before, 12) for before, after in pairs]


def chance_variance(rates: Pair, counts: tuple[int, int]) -> float:
    """The variance of one task's difference if its passes fell to the sides by chance, as Mantel and Haenszel
    reckon it."""
    total = sum(counts)
    pooled = (rates[0] * counts[0] + rates[1] * counts[1]) / total
    return pooled * (1 - pooled) * total / (total - 1) * (1 / counts[0] + 1 / counts[1])


def ratio_of_means(pairs: Sequence[Pair], level: float) -> tuple[float, float, float] | None:
    """The second mean over the first, between the ends of a jackknife t interval on its logarithm.

    The jackknife keeps one dear task from deciding it. None for too few pairs, or if a mean rests on one.
    """
    if (count := len(pairs)) < FEWEST_TASKS or np.count_nonzero(pairs, axis=0).min() < 2:
        return None
    sums = np.sum(pairs, axis=0)
    error = np.diff(np.log(sums - np.array(pairs))).std() * math.sqrt(count - 1)
    ratio, factor = float(sums[1] / sums[0]), math.exp(min(stdtrit(count - 1, 1 - level) * error, 10))
    return round(ratio / factor, 9), round(ratio, 9), round(ratio * factor, 9)


def likely_gain(difference: float, error: float, n_tasks: int) -> float:
    """The posterior mean of the true gain: the measured one, drawn towards zero by as much as it is noisy."""
    prior = _SPREAD_OF_GAINS**2 + _SPREAD_OVER_TASKS**2 / max(n_tasks, 1)
    return difference * prior / (prior + error**2)


def growth_to_settle(difference: float, error: float, n_tasks: int, level: float, bar: float) -> float:
    """How many times its trials give a comparison an even chance of ending above `bar` or below zero.

    The chance is the posterior predictive one. Infinite if no test could grow so far.
    """
    trust = likely_gain(1, error, n_tasks)
    gain, doubt = trust * difference, trust * error**2
    new = _GROWTHS - 1
    means = (difference + new * gain) / _GROWTHS
    spreads = new / _GROWTHS * np.sqrt(doubt + error**2 / new)
    margins = -ndtri(min(_NEXT_LEVEL, 0.7 * level)) * error / np.sqrt(_GROWTHS)
    chances = ndtr((means - margins - bar) / spreads) + ndtr((-means - margins) / spreads)
    return next(map(float, _GROWTHS[chances >= 0.5]), math.inf)


def likely_detectable(n_tasks: int, attempts: float, *, adaptive: bool = False) -> float:
    """The gain that a comparison would show four times in five, judged before any trial. 1 if none.

    It solves the interval for a variance that is fitted to the power in `benchmarks.verdicts`: each task's
    noise, which attempts reduce, and the way that a gain falls on some tasks and not on others.
    """
    if n_tasks < FEWEST_TASKS:
        return 1
    attempts = max(attempts, 1)
    if adaptive:
        noise, room = 0.11 / (attempts - 0.4), n_tasks / 2.6**2
        return min((0.5 / attempts + math.sqrt(0.25 / attempts**2 + 4 * room * noise)) / (2 * room), 1)
    noise = (0.16 + 1 / n_tasks) / attempts
    room = n_tasks / (stdtrit(n_tasks - 1, 1 - LEVEL) + stdtrit(n_tasks - 1, 0.8)) ** 2 - 0.7
    return math.sqrt(noise / room) if room > noise else 1
