import numpy as np
import pytest
from scipy.special import ndtr, ndtri

from gepa_terminus.evaluation._error_spending import level_for, with_level
from gepa_terminus.study._looks import Look


def test_the_boundaries_are_the_published_ones():
    """Five equal looks under Lan and DeMets's function of the O'Brien-Fleming type, at 2.5% a side."""
    times = np.arange(1, 6) / 5
    errors = np.diff(2 - 2 * ndtr(ndtri(1 - 0.0125) / np.sqrt(times)), prepend=0)
    levels = []
    for now, error in zip(times, errors, strict=True):
        levels.append(level_for(error, list(zip(times / now, levels, strict=False))))
    assert -ndtri(levels) == pytest.approx([4.877, 3.357, 2.680, 2.290, 2.031], abs=0.005)


@pytest.mark.parametrize("adaptive", [True, False])
@pytest.mark.parametrize("new_winner_every", [1, 3, 99])
def test_all_the_looks_of_twelve_calls_spend_nearly_five_percent(adaptive, new_winner_every):
    rng, paths = np.random.default_rng(0), 200_000
    looks, crossed = [], np.zeros(paths, bool)
    for call in range(12):
        if call % new_winner_every == 0:
            total, trials = np.zeros(paths), 0
        for progress, step in ((0.6, 60), (1, 40)):
            total, trials = total + rng.normal(0, step**0.5, paths), trials + step
            fields = {"pair": str(call // new_winner_every), "counts": {"task": (trials, 0, 0, 0)}}
            look = Look(goal="solve", adaptive=adaptive, final=progress == 1, **fields)
            looks.append(with_level(look, looks, progress))
            crossed |= total / trials**0.5 > -ndtri(looks[-1].level)
    assert 0.044 < crossed.mean() < 0.049


def test_a_look_at_other_trials_gets_no_credit_for_the_first():
    def level_after(first, second):
        before, now = (Look(pair="", goal="solve", adaptive=False, counts=it) for it in (first, second))
        return with_level(now, [with_level(before, [])]).level

    assert level_after({"a": (5, 5, 5, 5)}, {"b": (9, 9, 9, 9)}) == pytest.approx(0.0115)
    assert level_after({"a": (5, 5, 5, 5)}, {"a": (9, 9, 9, 9)}) > 0.016
