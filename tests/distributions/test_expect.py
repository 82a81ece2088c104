"""`expect` misses nothing narrow, and takes formulas, complex values and singular ends."""

import math
from math import inf

import numpy as np
import pytest
import sympy
from pytest import approx
from scipy import special, stats

import symme

NORMAL = symme.solve([1, 0, 1])
UNIFORM = symme.solve([1], (0, 1))


def test_windows_and_peaks_of_a_function_are_found():
    for level in np.random.default_rng(5).uniform(0, 0.9998, 12):
        a, b = stats.norm.ppf([level, level + 1e-4])
        assert NORMAL.expect(lambda x, a=a, b=b: (a < x) & (x < b)) == approx(1e-4, rel=1e-8)
        found = NORMAL.expect(lambda x, a=a, b=b: x**2 + stats.norm.pdf(x, a, (b - a) / 2))
        assert found == approx(1 + stats.norm.pdf(a, 0, math.hypot(1, (b - a) / 2)), rel=1e-9)


def test_a_wiggle_that_has_no_area_is_found():
    found = NORMAL.expect(lambda x: np.sign(x - 1.3) * (abs(x - 1.3) < 1e-3))
    assert found == approx(np.diff(stats.norm.cdf([1.299, 1.3, 1.301]), 2)[0], rel=1e-6)


@pytest.mark.parametrize(
    ("formula", "mean"),
    [
        ("2 < x < 2 + 1e-12", 1e-12 * stats.norm.pdf(2)),
        ("exp(-1e14*(x - 0.61)**2)", math.sqrt(math.pi) * 1e-7 * stats.norm.pdf(0.61)),
        ("x > 30", stats.norm.sf(30)),
        ("max(x - 1, 0)", stats.norm.pdf(1) - stats.norm.sf(1)),
        ("abs(x)**-0.9", 2**-0.45 * special.gamma(0.05) / math.sqrt(math.pi)),
        ("log(abs(x))", -(np.euler_gamma + math.log(2)) / 2),
        ("sin(3*x) > 0", 0.5),
        ("exp(2j*x)*x", 2j * math.exp(-2)),
        (sympy.exp(sympy.I * sympy.Symbol("x")), math.exp(-0.5)),
        ("1/(x - 0.3)**2", inf),
        ("exp(x**2/2)", inf),
        ("exp(20*x)", math.exp(200)),
        ("3", 3),
    ],
)
def test_formulas(formula, mean):
    assert NORMAL.expect(formula) == approx(mean, rel=1e-9, abs=1e-15 * (abs(mean) > 0.1))


def test_a_generating_function_past_its_range():
    assert symme.solve({"x": 1}, (0, inf)).expect("exp(x)") == inf
    assert symme.solve({"log(x)": 0.4}, (1, inf)).expect(np.exp) == inf
    with pytest.raises(symme.ConvergenceError):
        NORMAL.expect("exp(37*x)")  # finite, but its integrand overflows


def test_a_pole_with_both_signs_has_no_mean():
    assert math.isnan(NORMAL.expect("1/(x - 0.3)"))


@pytest.mark.parametrize(
    ("formula", "function", "mean"),
    [
        ("(1 - x)**-0.95", lambda x: (1 - x) ** -0.95, 20),
        ("x**-0.99 + 3", lambda x: x**-0.99 + 3, 103),
        ("1/sqrt(x*(1 - x))", lambda x: 1 / np.sqrt(x * (1 - x)), math.pi),
        ("log(1 - x)", lambda x: np.log(1 - x), -1),
        ("1/(1 - x)", lambda x: 1 / (1 - x), inf),
        ("-1/x**2", lambda x: -1 / x**2, -inf),
    ],
)
def test_singular_ends(formula, function, mean):
    assert UNIFORM.expect(formula) == approx(mean, rel=1e-9)
    assert UNIFORM.expect(function) == approx(mean, rel=1e-9)


def test_a_singular_bound_and_a_singular_density():
    for root in "1/sqrt(x - 0.3)", lambda x: 1 / np.sqrt(x - 0.3):
        assert UNIFORM.expect(root, 0.3, 0.55) == approx(1, rel=1e-9)
    beta = symme.solve([1], prior=stats.beta(2, 0.1))
    for log in "log(1 - x)", lambda x: np.log(1 - x):
        assert beta.expect(log) == approx(special.digamma(0.1) - special.digamma(2.1), rel=1e-8)


def test_complex_functions():
    assert NORMAL.expect(lambda x: np.exp(1j * (x + 1))) == approx(np.exp(1j - 0.5))
    assert NORMAL.expect(lambda x: x * x * np.exp(1j * x) * np.exp(-1j * x)) == approx(1)
    die = symme.solve([1], points=[1, 2])
    assert die.expect("x*1j + (x == 2)") == die.expect(lambda x: x * 1j + (x == 2)) == 0.5 + 1.5j


@pytest.mark.parametrize("power", [1.5, 2, 2.5, 3, 3.5, 4])
def test_a_divergent_moment_leaves_the_others(power):
    found = symme.solve({"log(x)": 1 / power}, (1, inf)).stats("mvsk")
    for order, value, expected in zip(
        (1, 2, 3, 4), found, stats.pareto(power).stats("mvsk"), strict=True
    ):
        assert value == approx(expected) if order < power else not math.isfinite(value)


def test_approximations_and_marginals():
    line = symme.approximate([1, 0.5, 1 / 3], (0, 1), 1)
    side = symme.solve({"x": 0.5, "y": 0.5}, {"x": (0, 1), "y": (0, 1)}).marginal("y")
    for each in line, side:
        assert each.expect("0.37 < x < 0.370001") == approx(1e-6, rel=1e-8)
        assert each.expect(lambda x: abs(x - 0.61) < 1e-4) == approx(2e-4, rel=1e-8)
        assert each.expect("1j/sqrt(1 - x)") == approx(2j, rel=1e-8)


def test_points_keep_their_order_and_their_precision():
    points = np.float32([0.7, 0.1, 0.3])
    for given in points, points.astype(float):
        d = symme.solve([1], points=given, prior=[1, 2, 5])
        assert d.points == approx(points)
        assert d.probabilities.tolist() == d.pmf(points).tolist() == approx([1 / 8, 2 / 8, 5 / 8])
        assert d.cdf(points) == approx([1, 2 / 8, 7 / 8])
        assert d.expect("1", points[2], points[0]) == approx(6 / 8)


def test_the_shortest_interval_on_a_plateau_is_central():
    assert symme.solve([1, 3.5], (2, 5)).shortest_interval(0.9) == approx((2.15, 4.85))
    steps = symme.solve({"1 < x < 2": 0.8}, (0, 5))
    assert steps.shortest_interval(0.4) == approx((1.25, 1.75), abs=1e-3)


def test_remarks():
    assert NORMAL.remarks() == symme.solve([1, 1, 2], (0, inf)).remarks() == []
    far = symme.solve([1, 10**7, 10**14 + 1])
    (form,) = far.remarks()
    rebuilt = sympy.sympify(form.split(": ")[1])
    assert float(rebuilt.subs("x", 10**7 + 1)) == approx(stats.norm.pdf(1))
    remote = symme.solve([1, 0, 1, 0.05, 4])
    (note,) = remote.remarks()
    assert "central moment of order 4" in note
    assert "A mass of only" in remote._repr_markdown_()


@pytest.mark.parametrize(
    "make",
    [
        lambda: symme.solve([1, 0, 1]),
        lambda: symme.solve({"x": 2, "log(x)": 0.42}, (0, inf)),
        lambda: symme.solve({"x": 1}, points=range(3000)),
        lambda: symme.approximate([1, 0.4, 0.2], (0, 1), 1).project(),
        lambda: symme.approximate([1, 0.5, 0.33], (0, 1), 2),
        lambda: symme.solve_many([[1, 0.1, 0.011], [1, 2, 3]], (0, 1)),
    ],
)
def test_the_users_errstate_changes_nothing(make):
    def results(d):
        at = {"pdf": 1e200, "logpdf": -5, "cdf": 1e-310, "logsf": 900, "isf": 1e-300, "moment": 40}
        calls = list(at.items())
        calls += [("stats", "mvsk"), ("entropy",), ("expect", "exp(-900*x**2)"), ("interval", 0.9)]
        calls += [("shortest_interval", 0.5), ("_repr_markdown_",), ("means",), ("rvs", None, 1)]
        return [getattr(d, name)(*rest) for name, *rest in calls if hasattr(d, name)]

    first, second = make(), make()
    with np.errstate(all="raise"):
        strict = results(first)
    np.testing.assert_equal(strict, results(second))
