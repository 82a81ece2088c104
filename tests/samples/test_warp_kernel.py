"""The compiled loops of an automatic fit, against mpmath and NumPy."""

import mpmath
import numpy as np
import pytest
from numpy.polynomial.chebyshev import chebval
from scipy import special, stats

import symme
from symme._core.clenshaw import chebyshev_sum
from symme.samples.warp_kernel import arcsinh_with_slope, erf, normals_cdf, normals_logpdf


def test_erf_is_right_to_rounding():
    random = np.random.default_rng(0)
    y = np.r_[random.uniform(-7, 7, 1000), 10 ** random.uniform(-20, 0, 500), 0, np.inf, -np.inf]
    with mpmath.workdps(30):
        expected = [float(mpmath.erf(value)) for value in y]
    np.testing.assert_allclose(list(map(erf, y)), expected, rtol=5e-16, atol=0)


def test_sums_of_normals_are_scipys():
    rows, x = np.array([[0.3, 0.7], [-1, 2], [0.5, 3]]), np.array([-500, -1, 0.3, 9, np.nan])
    parts, low = stats.norm(rows[1], rows[2]), np.zeros(len(x))
    expected = special.logsumexp(parts.logpdf(x[:, None]), b=rows[0], axis=1)
    np.testing.assert_allclose(normals_logpdf(x, low, rows), expected, rtol=1e-14)
    np.testing.assert_allclose(normals_cdf(x, low, rows), parts.cdf(x[:, None]) @ rows[0])


@pytest.mark.parametrize("order", [0, 1, 2, 40])
def test_the_series_is_numpys(order):
    random = np.random.default_rng(order)
    series, v = random.normal(size=order + 1), np.r_[random.uniform(-1, 1, 600), -1, 1]
    np.testing.assert_allclose(chebyshev_sum(series, v), chebval(v, series), rtol=0, atol=1e-12)


def test_evaluating_a_fit_builds_no_formulas():
    density = symme.fit(np.random.default_rng(0).gamma(3, size=200))
    assert density.cdf(density.ppf(0.3)) == pytest.approx(0.3) and density.pdf(2.0) > 0
    assert "problem" not in vars(density.solution)


def test_arcsinh_at_every_scale():
    sizes = np.append(np.geomspace(1e-300, 1e307, 5001), [0, np.inf, np.nan])
    z = np.append(sizes, -sizes)
    values, log_slopes = arcsinh_with_slope(z)
    np.testing.assert_allclose(values, np.arcsinh(z), rtol=1e-15)
    np.testing.assert_allclose(log_slopes, -np.log(np.hypot(1, z)), rtol=1e-15, atol=3e-16)
