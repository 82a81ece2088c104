from fractions import Fraction
from math import inf, nan

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, stats

import symme
from symme import Moments


def by_linear_programming(distribution, order, grid, x):
    """The least P(X < x) and the greatest P(X ≤ x), over distributions on the grid."""
    grid = np.union1d(grid, x)
    table = np.vander(grid, order + 1, increasing=True).T
    # Scaling each column keeps the far points, which carry the highest moment, within tolerance.
    sizes, moments = abs(table).max(axis=0), [distribution.moment(r) for r in range(order + 1)]
    least, greatest = (
        optimize.linprog(cost / sizes, A_eq=table / sizes, b_eq=moments).fun
        for cost in (1.0 * (grid < x), -1.0 * (grid <= x))
    )
    return least, -greatest


FAR = np.geomspace(12, 1e4, 60)


@pytest.mark.parametrize("order", range(7))
@pytest.mark.parametrize(
    ("distribution", "grid"),
    [
        (stats.beta(2, 3, -1, 3), np.linspace(-1, 2, 900)),
        (stats.gamma(3, scale=0.5), np.r_[np.linspace(0, 12, 1500), FAR]),
        (stats.weibull_max(2, 1), np.r_[np.linspace(-12, 1, 1500), -FAR]),
        (stats.skewnorm(2), np.r_[np.linspace(-12, 12, 2400), FAR, -FAR]),
    ],
    ids=["bounded", "above", "below", "line"],
)
def test_the_bounds_are_those_of_linear_programming(distribution, grid, order):
    moments = Moments.from_raw([distribution.moment(r) for r in range(order + 1)])
    for x in distribution.ppf([0.03, 0.4, 0.9]):
        lower, upper = moments.cdf_bounds(x, distribution.support())
        assert lower <= distribution.cdf(x) <= upper
        expected = by_linear_programming(distribution, order, grid, x)
        assert (lower, upper) == approx(expected, abs=2e-3)


def test_the_inequalities_of_cantelli_and_markov():
    x = np.array([[-3, 0], [1e-200, 2]])
    lower, upper = Moments.from_raw([1, 0, 1]).cdf_bounds(x)
    assert lower == approx(np.array([[0, 0], [0, 0.8]]), abs=1e-14)
    assert upper == approx(np.array([[0.1, 1], [1, 1]]), abs=1e-14)
    assert Moments.from_raw([1, 2]).cdf_bounds(8, (0, inf)) == approx((0.75, 1))
    assert Moments.from_central(1e12, [4]).cdf_bounds(1e12 + 4) == approx((0.8, 1), abs=1e-14)


def test_ends_and_points_outside():
    uniform = Moments.from_raw([1, "1/2", "1/3"])
    found = uniform.cdf_bounds([-inf, -1, 0, 1, inf, nan], (0, 1))
    np.testing.assert_allclose(found, [[0, 0, 0, 1, 1, nan], [0, 0, 0.25, 1, 1, nan]], atol=1e-14)
    assert np.array_equal(uniform.cdf_bounds([-inf, -1e300, 1e300, inf]), [[0, 0, 1, 1]] * 2)


def test_at_a_node_of_gauss_they_are_sums_of_its_weights():
    nodes, weights = np.polynomial.legendre.leggauss(20)
    moments = Moments.from_raw([Fraction(1 - r % 2, r + 1) for r in range(40)])
    lower, upper = moments.cdf_bounds(nodes, (-1, 1))
    assert upper == approx(np.cumsum(weights) / 2, abs=1e-13)
    assert upper - lower == approx(weights / 2, abs=1e-13)


def test_impossible_and_spoilt_moments():
    with pytest.raises(symme.InfeasibleError):
        Moments.from_raw([1, "1/2", "3/5"]).cdf_bounds(0.5, (0, 1))
    with pytest.raises(symme.PrecisionError):
        Moments.from_raw([1 / (r + 1) for r in range(30)]).cdf_bounds(0.5, (0, 1))


def test_the_plot_shades_them():
    pytest.importorskip("matplotlib")
    # The last two multipliers are 0, but their moments still narrow the bounds.
    ax = symme.solve([1, 0, 1, 0, 3]).plot(kind="bounds", limits=(0, 2))
    x, y = ax.collections[0].get_paths()[0].vertices.T
    assert (y[x == 0].min(), y[x == 0].max()) == approx((1 / 6, 5 / 6))
    with pytest.raises(symme.InputError, match="bounds cannot take constraints"):
        symme.solve({"abs(x)": 1}).plot(kind="bounds")
