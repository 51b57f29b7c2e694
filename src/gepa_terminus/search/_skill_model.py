"""How good each candidate probably is, given every trial so far.

A candidate passes a task with probability Φ(the task's ease + the candidate's skill), and a child's skill is
its parent's plus a random step. All of these are kept in one Gaussian, updated trial by trial as in
TrueSkill. So a trial of any candidate sharpens every comparison on that task, a task that never changes its
verdict soon counts for little, and a lucky few trials move a candidate only a little way from its parent.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import log_ndtr, ndtr

EDIT_SPREAD = 0.5
"""How far one edit is expected to move a candidate's skill: about 7 points of solve rate."""
_EASE_MEAN = -0.5
_MEAN_EASE_SPREAD = 1.5
"""How hard the dataset is for this model is learnt too, or unseen tasks would look like a lack of skill."""
_EASE_SPREAD = 2.5
"""So wide because about 70% of real tasks give the same verdict on every run."""


class SkillModel:
    """A joint Gaussian belief about each task's ease and each candidate's skill.

    Given the shared terms, which are the mean ease and the skills, the tasks are independent. So no matrix of
    all pairs of tasks is kept, and a trial costs time in proportion to the tasks.

    Args:
        earlier_runs: The spread of each earlier run's skill around the seed's. Those runs are numbered from
            -1 downward.
    """

    def __init__(self, n_tasks: int, earlier_runs: Sequence[float] = ()) -> None:
        # The shared terms are the mean ease, the earlier runs, and the candidates. The seed's skill is 0.
        spreads = np.array([_MEAN_EASE_SPREAD, *reversed(earlier_runs), 0])
        self._seed = len(spreads) - 1
        self._shared_mean, self._shared_covariance = np.zeros(len(spreads)), np.diag(spreads**2)
        self._ease = np.full(n_tasks, _EASE_MEAN)
        self._variance = np.full(n_tasks, _EASE_SPREAD**2 + _MEAN_EASE_SPREAD**2)
        # Each task's regression on the shared terms, what that leaves over, and its covariance with them.
        self._slopes = np.zeros((n_tasks, len(spreads)))
        self._slopes[:, 0] = 1
        self._residual = np.full(n_tasks, _EASE_SPREAD**2)
        self._cross = self._slopes @ self._shared_covariance

    def add_child(self, parent: int, step: float) -> None:
        terms = [*range(len(self._shared_mean)), self._seed + parent]
        self._shared_mean, self._cross = self._shared_mean[terms], self._cross[:, terms]
        self._shared_covariance = self._shared_covariance[np.ix_(terms, terms)]
        self._shared_covariance[-1, -1] += step**2
        self._slopes = np.pad(self._slopes, ((0, 0), (0, 1)))

    def skill(self, candidate: int) -> float:
        return float(self._shared_mean[self._seed + candidate])

    def observe(self, candidate: int, task: int, success: float, weight: float = 1) -> None:
        """`success` is from 0 to 1. A `weight` below 1 counts the trial as part of one."""
        term = self._seed + candidate
        # The covariance of this trial's ease plus skill with the shared terms, and with each task's ease.
        shared = self._cross[task] + self._shared_covariance[term]
        tasks = self._slopes @ shared
        tasks[task] += self._residual[task]
        variance = tasks[task] + shared[term]
        spread = math.sqrt(1 + variance)
        z = (self._ease[task] + self._shared_mean[term]) / spread
        pull = sharpening = 0.0
        for sign, share in ((1, success), (-1, 1 - success)):
            surprise = math.exp(-z * z / 2 - log_ndtr(sign * z)) / math.sqrt(2 * math.pi)
            pull += weight * share * sign * surprise / spread
            sharpening += weight * share * surprise * (surprise + sign * z) / spread**2
        self._ease += pull * tasks
        self._shared_mean += pull * shared
        self._variance -= sharpening * tasks**2
        self._cross -= np.outer(tasks, sharpening * shared)
        self._shared_covariance -= np.outer(shared, sharpening * shared)
        # As if ease plus skill had been measured, with this precision relative to the task's own.
        precision = self._residual[task] * sharpening / (1 - sharpening * variance)
        self._slopes[task, term] -= precision
        self._slopes[task] /= 1 + precision
        self._residual[task] /= 1 + precision

    def _by_task(self, candidate: int) -> tuple[np.ndarray, np.ndarray]:
        term = self._seed + candidate
        variance = 1 + self._variance + 2 * self._cross[:, term] + self._shared_covariance[term, term]
        return (self._ease + self._shared_mean[term]) / np.sqrt(variance), variance

    def chances(self, candidate: int) -> np.ndarray:
        """Of passing each task."""
        return np.exp(log_ndtr(self._by_task(candidate)[0]))

    def lead(self, candidate: int, rival: int) -> tuple[float, float, float]:
        """How much more of the tasks the candidate passes than the rival, and the 95% interval's ends."""
        own, other, shared = self._seed + candidate, self._seed + rival, self._shared_covariance
        gap = self.skill(candidate) - self.skill(rival)
        margin = 1.96 * math.sqrt(shared[own, own] + shared[other, other] - 2 * shared[own, other])
        z, variance = self._by_task(rival)
        value, low, high = (
            float(np.mean(ndtr(z + step / np.sqrt(variance)) - ndtr(z)))
            for step in (gap, gap - margin, gap + margin)
        )
        return value, low, high

    def information(self, candidate: int, rival: int) -> np.ndarray:
        """For each task, how much one more trial of the candidate would tell of its lead over the rival."""
        z, variance = self._by_task(candidate)
        own, other, shared = self._seed + candidate, self._seed + rival, self._shared_covariance
        bearing = self._cross[:, own] - self._cross[:, other] + shared[own, own] - shared[own, other]
        return bearing**2 * np.exp(-z * z - log_ndtr(z) - log_ndtr(-z)) / variance
