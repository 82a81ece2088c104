"""The objects that `solve` returns."""

import math
import pickle
import subprocess
import sys

import mpmath
import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import symme
from symme.distributions.maxent import Density
from symme.solvers.chebyshev import from_floats

inf, nan = math.inf, math.nan
MOMENTS = [1, 0.4, 0.2, 0.12]
FUNCTIONS = ("pdf", "logpdf", "cdf", "logcdf", "sf", "logsf", "ppf", "isf")
x = sympy.Symbol("x")


@pytest.fixture(scope="module")
def skewed():
    return Density(from_floats(MOMENTS, (0, 1)))


@pytest.fixture(scope="module")
def die():
    return symme.solve({"x": 4.5}, points=range(1, 7))


def test_truncated_normal():
    peer = stats.truncnorm(-2, 3, loc=0.4, scale=0.2)
    d = Density(from_floats([1.0, peer.moment(1), peer.moment(2)], (0, 1)))
    grid = np.linspace(-0.25, 1.25, 32)
    for name in FUNCTIONS:
        assert_allclose(getattr(d, name)(grid), getattr(peer, name)(grid), rtol=1e-11, err_msg=name)
    assert_allclose(d.stats("mvsk"), peer.stats("mvsk"), rtol=1e-10)
    assert_allclose(d.interval(0.9), peer.interval(0.9), rtol=1e-12)
    assert_allclose(d.entropy(), peer.entropy(), rtol=1e-12)
    assert_allclose(d.multipliers[1:], [-10, 12.5], rtol=1e-11)


def test_cdf_against_mpmath(skewed):
    def density(t):
        return mpmath.exp(-mpmath.polyval(skewed.multipliers[::-1].tolist(), t))

    for point in (1e-9, 0.2, 0.77, 1 - 1e-9):
        with mpmath.workdps(30):
            exact = [float(mpmath.quad(density, ends)) for ends in ([0, point], [point, 1])]
        assert_allclose([skewed.cdf(point), skewed.sf(point)], exact, rtol=1e-13)
    tails = 10.0 ** -np.arange(1, 300, 7)
    assert_allclose(skewed.cdf(skewed.ppf(tails)), tails, rtol=1e-14)


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("which", ["skewed", "die"])
def test_broadcasting(name, which, request):
    function = getattr(request.getfixturevalue(which), name)
    assert type(function(0.5)) is type(function(1)) is np.float64
    assert function(np.empty((0, 3))).shape == (0, 3)
    grid = np.array([[0.1, nan, 1], [-inf, inf, 0]])
    assert_array_equal(function(grid.T), [[function(value) for value in row] for row in grid.T])
    assert math.isnan(function(nan))
    for bad in ("text", None, 1j):
        with pytest.raises(symme.InputError):
            function(bad)


def test_draws(skewed):
    draws = skewed.rvs((50, 100), random_state=0)
    assert draws.shape == (50, 100)
    assert stats.kstest(draws.ravel(), skewed.cdf).pvalue > 0.01
    assert_array_equal(draws, skewed.rvs((50, 100), np.random.default_rng(0)))
    assert type(skewed.rvs(random_state=np.random.RandomState(1))) is np.float64


def test_bad_arguments(skewed):
    for call in (
        lambda: skewed.interval(95),
        lambda: skewed.moment(-1),
        lambda: skewed.moment(1.5),
        lambda: skewed.stats("x"),
        lambda: skewed.rvs(-1),
        lambda: skewed.expect(lb=1, ub=0),
        lambda: skewed.expect("y"),
        lambda: skewed.expect(2),
    ):
        with pytest.raises(symme.InputError):
            call()


def test_is_immutable_and_pickles(skewed):
    with pytest.raises(AttributeError):
        skewed.solution = None
    with pytest.raises(ValueError, match="read-only"):
        skewed.multipliers[0] = 0
    median = skewed.median()
    copy = pickle.loads(pickle.dumps(skewed))
    assert set(vars(copy)) <= {"solution", "_sampling", "choice"}
    assert copy.median() == median
    assert repr(copy) == "<Density on [0, 1]: E[x] = 0.4, E[x**2] = 0.2, E[x**3] = 0.12>"


def test_report(skewed):
    assert list(skewed.report.residuals) == ["x", "x**2", "x**3"]
    assert max(map(abs, skewed.report.residuals.values())) < 1e-14
    assert "E[x**3]" in str(skewed.report)


def test_power_moments_need_neither_sympy_nor_scipy_stats():
    code = (
        "import sys, symme; d = symme.solve([1, .4, .2], support=(0, 1)); d.ppf(.3);"
        "assert 'problem' not in vars(d.solution); d.stats(), d.entropy(), d.report, d.multipliers;"
        "assert not {'sympy', 'scipy.stats', 'scipy.special'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_solved_beta_with_singular_ends():
    logs = special.digamma([0.1, 0.5]) - special.digamma(0.6)
    d = symme.solve({"log(x)": logs[0], "log(1 - x)": logs[1]}, support=(0, 1))
    peer, grid = stats.beta(0.1, 0.5), np.array([0, 1e-305, 1e-100, 0.3, 1 - 1e-15, 1])
    for name in ("pdf", "cdf", "sf"):
        assert_allclose(getattr(d, name)(grid), getattr(peer, name)(grid), rtol=1e-9)
    assert max(map(abs, d.report.residuals.values())) < 1e-11


def test_solved_tails():
    tails = np.array([0.3, 1e-10, 1e-200])
    pareto = symme.solve({"log(x)": "2/3"}, support=(1, inf))
    assert_allclose(pareto.isf(tails), tails ** (-2 / 3), rtol=1e-10)
    assert_allclose(pareto.stats(), (3, inf), rtol=1e-11)
    normal = symme.solve([1, 10**9, 10**18 + 1])
    assert_allclose(normal.sf(1e9 + 30), special.ndtr(-30), rtol=1e-10)
    assert_allclose(normal.var(), 1, rtol=1e-12)


def test_entropy_with_a_prior_is_shannons():
    d = symme.solve({"1": 5, "x": 10}, prior=stats.norm())
    assert_allclose(d.entropy(), stats.norm.entropy(), rtol=1e-12)
    assert_allclose(d.multipliers, [2, -2], rtol=1e-12)
    assert d.mass == 5
    assert_allclose(float(d.expr.subs(x, 1)), stats.norm.pdf(1, 2), rtol=1e-12)
    assert_allclose(d.relative_entropy(), -2, rtol=1e-12)
    assert symme.solve({"x": 1}, prior=stats.rice(1)).expr.has(sympy.Function("q")(x))


def test_relative_entropy_on_points():
    d = symme.solve({"x": 2}, points=[3, 1, 2], prior=[0.1, 0.7, 0.2])
    assert_allclose(d.relative_entropy(), -stats.entropy(d.probabilities, [0.1, 0.7, 0.2]))


def test_a_deviation_whose_square_underflows():
    d = symme.solve([1, "1e-200"], (0, 1))
    assert_allclose([d.std(), d.stats("s")], [1e-200, 2], rtol=1e-10)


@pytest.mark.parametrize(
    "build",
    [
        lambda: symme.solve(MOMENTS, support=(0, 1)),
        lambda: symme.solve([1, 10**9, 10**18 + 1]),
        lambda: symme.solve({"x": 2, "log(x)": "0.4228"}, support=(0, inf)),
        lambda: symme.solve({"x": 0.3, "x <= 0.5": 0.9}, support=(0, 1)),
        lambda: symme.solve({"x": 0.3}, support=(0, 1), prior="sqrt(x)"),
        lambda: symme.solve({"x": 2.5}, points=[3, 1, 2], prior=[1, 2, 3]),
        lambda: symme.fit(1e5 + np.random.default_rng(0).beta(2, 3, 999), 14, (1e5, 1e5 + 1)),
    ],
)
def test_expr_evaluates_in_floats(build):
    d = build()
    grid = d.ppf(np.linspace(0.01, 0.99, 17))
    assert d.expr.free_symbols == {x}
    assert_allclose(sympy.lambdify(x, d.expr, "numpy")(grid), d.pdf(grid), rtol=1e-11)


def test_die(die):
    # Jaynes' Brandeis dice.
    assert_allclose(die.probabilities, [0.0544, 0.0788, 0.1142, 0.1654, 0.2398, 0.3475], atol=6e-5)
    peer = stats.rv_discrete(values=(die.points.astype(int), die.probabilities))
    grid, levels = np.arange(0, 8), np.linspace(0.01, 0.99, 50)
    for name in ("pmf", "logpmf", "cdf", "sf"):
        assert_allclose(getattr(die, name)(grid), getattr(peer, name)(grid), atol=1e-14)
    assert_array_equal(die.ppf(levels), peer.ppf(levels))
    assert_array_equal(die.isf(levels), peer.isf(levels))
    assert_array_equal(die.ppf(die.cdf(die.points)), die.points)
    assert_array_equal(die.isf(die.sf(die.points)), die.points)
    assert_allclose(die.stats("mvsk"), peer.stats(moments="mvsk"), rtol=1e-11)
    assert_allclose(die.entropy(), peer.entropy(), rtol=1e-14)
    assert die.pmf(2.5) == 0
    assert die.shortest_interval(0.5) == (5, 6)
    assert abs(die.report.residuals["x"]) < 1e-13


def test_discrete_ties_and_far_tails():
    assert symme.solve({"x": 3.5}, points=range(1, 7)).median() == 3
    geometric = symme.solve({"x": 1}, points=range(3000))
    assert_allclose(geometric.logsf([10, 2000]), np.array([11, 2001]) * math.log(0.5), rtol=1e-12)


@pytest.mark.parametrize("bounds", [{"lb": [0.1, 0.2]}, {"lb": 0.7, "ub": 0.2}, {"ub": np.nan}])
def test_expect_takes_two_ordered_numbers(bounds):
    with pytest.raises(symme.InputError, match="lb ≤ ub"):
        symme.solve([1, 0.4], (0, 1)).expect(**bounds)
