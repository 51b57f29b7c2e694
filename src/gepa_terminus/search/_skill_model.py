"""How good each candidate probably is, given every trial so far.

A candidate passes a task with probability Φ(the task's ease + the candidate's skill), and a child's skill is
its parent's plus a random step. All of these are kept in one Gaussian, updated trial by trial as in
TrueSkill. So a trial of any candidate sharpens every comparison on that task, a task that never changes its
verdict soon counts for little, and a lucky few trials move a candidate only a little way from its parent.
"""

import math

import numpy as np
from scipy.special import log_ndtr

EDIT_SPREAD = 0.5
"""How far one edit is expected to move a candidate's skill: about 7 points of solve rate."""
_EASE_MEAN = -0.5
_MEAN_EASE_SPREAD = 1.5
"""How hard the dataset is for this model is learnt too, or unseen tasks would look like a lack of skill."""
_EASE_SPREAD = 2.5
"""So wide because about 70% of real tasks give the same verdict on every run."""


class SkillModel:
    """A joint Gaussian belief about each task's ease and each candidate's skill."""

    def __init__(self, n_tasks: int) -> None:
        # Each task's ease, then each candidate's skill. The seed's is 0 by definition.
        self._n_tasks = n_tasks
        self._mean = np.append(np.full(n_tasks, _EASE_MEAN), 0)
        self._covariance = np.diag(np.append(np.full(n_tasks, _EASE_SPREAD**2), 0))
        self._covariance[:n_tasks, :n_tasks] += _MEAN_EASE_SPREAD**2

    def add_child(self, parent: int, step: float) -> None:
        rows = [*range(len(self._mean)), self._n_tasks + parent]
        self._mean = self._mean[rows]
        self._covariance = self._covariance[np.ix_(rows, rows)]
        self._covariance[-1, -1] += step**2

    def drop_last_child(self) -> None:
        """What its trials showed of the tasks stays."""
        self._mean, self._covariance = self._mean[:-1], self._covariance[:-1, :-1]

    def skill(self, candidate: int) -> float:
        return float(self._mean[self._n_tasks + candidate])

    def observe(self, candidate: int, task: int, success: float, weight: float = 1) -> None:
        """`success` is from 0 to 1. A `weight` below 1 counts the trial as part of one."""
        row = self._n_tasks + candidate
        gain = self._covariance[task] + self._covariance[row]
        spread = math.sqrt(1 + gain[task] + gain[row])
        z = (self._mean[task] + self._mean[row]) / spread
        pull = sharpening = 0.0
        for sign, share in ((1, success), (-1, 1 - success)):
            surprise = math.exp(-z * z / 2 - log_ndtr(sign * z)) / math.sqrt(2 * math.pi)
            pull += share * sign * surprise
            sharpening += share * surprise * (surprise + sign * z)
        self._mean += gain * (weight * pull / spread)
        self._covariance -= np.outer(gain, gain * (weight * sharpening / spread**2))

    def _by_task(self, candidate: int) -> tuple[np.ndarray, np.ndarray]:
        n, row, covariance = self._n_tasks, self._n_tasks + candidate, self._covariance
        variance = 1 + covariance.diagonal()[:n] + 2 * covariance[row, :n] + covariance[row, row]
        return (self._mean[:n] + self._mean[row]) / np.sqrt(variance), variance

    def chances(self, candidate: int) -> np.ndarray:
        """Of passing each task."""
        return np.exp(log_ndtr(self._by_task(candidate)[0]))

    def information(self, candidate: int, rival: int) -> np.ndarray:
        """For each task, how much one more trial of the candidate would tell of its lead over the rival."""
        z, variance = self._by_task(candidate)
        lead = self._covariance[self._n_tasks + candidate] - self._covariance[self._n_tasks + rival]
        bearing = lead[: self._n_tasks] + lead[self._n_tasks + candidate]
        return bearing**2 * np.exp(-z * z - log_ndtr(z) - log_ndtr(-z)) / variance
