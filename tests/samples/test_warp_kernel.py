"""The compiled loops of an automatic fit, against mpmath and NumPy."""

import mpmath
import numpy as np
import pytest
from numpy.polynomial.chebyshev import chebval

import symme
from symme._core.clenshaw import chebyshev_sum
from symme.samples.warp_kernel import scaled_erf


def test_erf_is_right_to_rounding():
    random = np.random.default_rng(0)
    y = np.r_[random.uniform(-7, 7, 1000), 10 ** random.uniform(-20, 0, 500), 0, np.inf, -np.inf]
    with mpmath.workdps(30):
        expected = [float(mpmath.erf(value)) for value in y]
    np.testing.assert_allclose(scaled_erf(y, 0.0, 1.0), expected, rtol=5e-16, atol=0)


def test_scaled_erf_is_clipped_and_keeps_nan():
    np.testing.assert_equal(scaled_erf(np.array([-3, 3, np.nan]), 0.1, 0.5), [-1, 1, np.nan])


@pytest.mark.parametrize("order", [0, 1, 2, 40])
def test_the_series_is_numpys(order):
    random = np.random.default_rng(order)
    series, v = random.normal(size=order + 1), np.r_[random.uniform(-1, 1, 600), -1, 1]
    np.testing.assert_allclose(chebyshev_sum(series, v), chebval(v, series), rtol=0, atol=1e-12)


def test_evaluating_a_fit_builds_no_formulas():
    density = symme.fit(np.random.default_rng(0).gamma(3, size=200))
    assert density.cdf(density.ppf(0.3)) == pytest.approx(0.3) and density.pdf(2.0) > 0
    assert "problem" not in vars(density.solution)
