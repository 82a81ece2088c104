"""The quick tests in floats never contradict the range that canonical moments give."""

import numpy as np
import pytest
from numpy.polynomial.chebyshev import chebvander

from symme.feasibility.float_hankel import is_inside, is_outside, mean_or_variance_fails


@pytest.mark.parametrize("order", range(1, 9))
def test_both_ends_of_the_last_mean(order):
    # After the arcsine law's means, which are all 0, the next can be anything from -1 to 1.
    work, errors = np.empty((order + 1, order + 1)), np.full(order + 1, 1e-16)
    for sign in (-1, 1):
        for last, inside, outside in (
            (1 - 1e-6, True, False),
            (1, False, False),
            (1 + 1e-6, False, True),
        ):
            means = np.r_[1.0, np.zeros(order - 1), sign * last]
            assert is_inside(means, 1e-16, work) == inside
            assert is_outside(means, errors, work) == outside
            assert not is_inside(means, 1e-3, work)
            assert not is_outside(means, errors + 1e-3, work)


def test_three_points_fill_five_moments_but_not_six():
    means, work = chebvander([-0.7, 0.1, 0.6], 6).mean(axis=0), np.empty((7, 7))
    assert is_inside(means[:6], 1e-16, work) and not is_inside(means, 1e-16, work)


def test_the_mean_and_variance_on_a_half_line():
    rows = np.array([[1, 1, 2], [1, -1, 2], [1, 1, 1], [2, 1, 1], [1, np.nan, 1]])
    fails = mean_or_variance_fails(rows, np.zeros(5), np.full(5, np.inf))
    assert fails.tolist() == [False, True, True, False, False]
