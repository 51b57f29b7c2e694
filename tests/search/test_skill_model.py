"""The skill model gives what one Gaussian over every task and candidate would."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from gepa_terminus.search._skill_model import SkillModel

N_TASKS, PARENTS = 4, [0, 1, 1]
TRIALS = st.tuples(st.integers(-2, 3), st.integers(0, N_TASKS - 1), st.booleans(), st.sampled_from([0.5, 1]))


def dense(trials):
    """The mean and covariance of four eases, the seed's and three children's skills, and two runs'."""
    steps = np.zeros((10, 11))
    steps[:4, :4], steps[:4, 10] = 2.5 * np.eye(4), 1.5
    for child, parent in enumerate(PARENTS, start=5):
        steps[child] = steps[4 + parent]
        steps[child, child] = 0.5
    steps[-1, 9], steps[-2, 8] = 1.5, 0.7
    mean, covariance = np.array([-0.5] * 4 + [0] * 6), steps @ steps.T
    for candidate, task, solved, weight in trials:
        picked, sign = np.eye(10)[task] + np.eye(10)[candidate + 4 * (candidate >= 0)], 2 * solved - 1
        gain, spread = covariance @ picked, np.sqrt(1 + picked @ covariance @ picked)
        z = sign * (mean @ picked) / spread
        surprise = norm.pdf(z) / norm.cdf(z)
        mean = mean + weight * sign * surprise * gain / spread
        covariance = covariance - weight * surprise * (surprise + z) * np.outer(gain, gain) / spread**2
    return mean, covariance


@given(st.lists(TRIALS, max_size=30))
def test_skills_and_chances_are_those_of_the_dense_model(trials):
    model = SkillModel(N_TASKS, [1.5, 0.7])
    for trial in trials:
        if trial[0] <= 0:
            model.observe(*trial)
    for parent in PARENTS:
        model.add_child(parent, 0.5)
    for trial in trials:
        if trial[0] > 0:
            model.observe(*trial)

    mean, covariance = dense(sorted(trials, key=lambda trial: trial[0] > 0))
    assert np.allclose([model.skill(candidate) for candidate in range(4)], mean[4:8])
    variance = 1 + covariance.diagonal()[:4] + 2 * covariance[7, :4] + covariance[7, 7]
    assert np.allclose(model.chances(3), norm.cdf((mean[:4] + mean[7]) / np.sqrt(variance)))
