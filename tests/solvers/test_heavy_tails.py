"""Shapes stated by skewness and kurtosis: their refusals, and the advice that comes with them."""

import re

import pytest
from scipy import stats

import symme
from symme import Moments


@pytest.mark.parametrize(("mean", "std", "excess"), [(0, 1, 2), (10, 2, 6), (-1e3, 1e-3, 0.1)])
def test_the_advice_for_symmetric_heavy_tails_works(mean, std, excess):
    moments = Moments.from_standardized(mean, std, 0, excess_kurtosis=excess)
    with pytest.raises(symme.NoMaximumError, match="kurtosis") as refusal:
        symme.solve(moments)
    density = symme.solve(moments, prior=re.search(r'prior="(.*)"', str(refusal.value))[1])
    assert density.stats("mvsk") == pytest.approx((mean, std**2, 0, excess), abs=1e-6)
    draws = density.rvs(200_000, random_state=0)
    assert stats.kurtosis(draws) == pytest.approx(excess, rel=0.25)


def test_possible_moments_are_not_called_impossible_under_a_prior_far_from_zero():
    centred = Moments.from_standardized(0, 1e-3, 0, excess_kurtosis=3)
    assert symme.solve(centred, prior="(1 + x**2/2e-6)**(-5/2)").stats("k") == pytest.approx(3)
    # The same problem, moved a billion deviations, is no less possible.
    moved = Moments.from_standardized(-1e6, 1e-3, 0, excess_kurtosis=3)
    density = symme.solve(moved, prior="(1 + (x + 1e6)**2/2e-6)**(-5/2)")
    assert density.stats("k") == pytest.approx(3)


def test_a_shape_is_refused_in_its_own_words():
    with pytest.raises(symme.NoMaximumError, match="needs a kurtosis too"):
        symme.solve(Moments.from_standardized(5, 2, 1))
    with pytest.raises(symme.InfeasibleError, match=r"is 4 here .* skewness\*\*2 = 5\."):
        symme.solve(Moments.from_standardized(10, 3, 2, excess_kurtosis=1))
    with pytest.raises(symme.InfeasibleError) as refusal:
        symme.solve([1, 0, 1, 0, 5], (-2, 2))
    assert "Pearson" not in str(refusal.value)
