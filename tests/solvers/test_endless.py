"""Endless runs of integers."""

import math

import mpmath
import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import special, stats

import symme
from symme import InfeasibleError, InputError, NoMaximumError

COUNTS = [0, 1, ...]
PRIORS = {
    None: lambda x: 0 * x,
    "1/factorial(x)": lambda x: -special.gammaln(x + 1),
    "binomial(x + 3, x)": lambda x: np.log((x + 1) * (x + 2) * (x + 3) / 6),
    "x != 2": lambda x: np.where(x == 2, -np.inf, 0),
}


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.floats(-3, 0), st.floats(-1.5, 3), st.integers(0, 1), st.sampled_from(list(PRIORS)))
def test_known_multipliers_are_recovered(log_rate, power, first, prior):
    x = first + np.arange(200_000.0)
    table = np.array([x, np.log(x + 1)])
    logs = PRIORS[prior](x) - np.array([10**log_rate, power]) @ table
    masses = np.exp(logs - special.logsumexp(logs))
    means = dict(zip(["x", "log(x + 1)"], table @ masses, strict=True))
    d = symme.solve(means, points=[first, ...], prior=prior)
    assert d.multipliers[1:] == approx([10**log_rate, power], abs=1e-8)
    at = np.array([0, 3, 40, 3000])
    assert d.pmf(x[at]) == approx(masses[at], rel=1e-7, abs=0)
    assert d.sf(x[at]) == approx([masses[i + 1 :].sum() for i in at], rel=1e-7, abs=0)


@pytest.mark.parametrize("power", [1.1, 2, 3.5])
def test_a_tail_that_falls_as_a_power_is_summed_in_full(power):
    mean = float(-mpmath.zeta(power, 1, 1) / mpmath.zeta(power))
    d = symme.solve({"log(x)": mean}, points=sympy.S.Naturals)
    assert d.multipliers == approx([math.log(special.zeta(power)), power], rel=1e-13)
    x = np.array([1, 300, 123_456_789, 1e14])
    assert d.sf(x) == approx(special.zeta(power, x + 1) / special.zeta(power), rel=1e-12, abs=0)
    assert (d.isf(d.sf(x[:3])) == x[:3]).all()
    assert d.mean() == approx(special.zeta(2.5) / special.zeta(3.5) if power > 2 else math.inf)
    assert d.entropy() == approx(d.multipliers @ [1, mean], rel=1e-12)


def test_the_methods_are_those_of_the_poisson():
    d, true = symme.solve({"x": 40}, points=COUNTS, prior=stats.poisson(1)), stats.poisson(40)
    x = np.array([-1, 0, 2.5, 40, 200, np.inf])
    for name in ("cdf", "sf"):
        assert getattr(d, name)(x) == approx(getattr(true, name)(x), rel=1e-11, abs=0)
    assert d.pmf(x[:-1]) == approx(true.pmf(x[:-1]), rel=1e-11, abs=0)
    assert d.logsf(2000) == approx(special.logsumexp(true.logpmf(np.arange(2001, 2100))))
    levels = [1e-12, 0.3, 0.999, 1]
    assert (d.ppf(levels) == true.ppf(levels)).all() and d.support() == (0, math.inf)
    assert d.stats("mvsk") == approx(true.stats("mvsk")) and d.entropy() == approx(true.entropy())
    assert d.expect("x", lb=50, conditional=True) == approx(true.expect(lb=50, conditional=True))
    assert d.expect("x > 100") == approx(true.sf(100), rel=1e-11, abs=0)
    assert d.relative_entropy() == approx(39 - 40 * math.log(40))
    assert d.jacobian("x**2") == approx([81])
    assert d.rvs(10_000, 0).mean() == approx(40, abs=0.3)


def test_mass_far_from_the_first_point():
    d = symme.solve([1, 10**6, 10**12 + 100], points=COUNTS)
    assert d.pmf(10**6 + np.array([0, 35])) == approx(stats.norm(0, 10).pdf([0, 35]), rel=1e-10)
    assert symme.solve({"x": 1e9}, points=COUNTS).sf(5e9) == approx(math.exp(-5), rel=1e-8)
    spike = symme.solve({"x": 10, "x == 5000": 0.001}, points=COUNTS)
    assert spike.pmf([0, 5000]) == approx([0.999 / (1 + 5 / 0.999), 0.001])
    assert spike.mean() == approx(10)


def test_values_on_a_face():
    assert symme.solve([1, 1, 3], points=COUNTS).pmf(20) == approx(2**-21, rel=1e-10)
    assert symme.solve({"x": 2, "x == 0": 0}, points=COUNTS).pmf([0, 3]) == approx(
        [0, 1 / 8], abs=1e-14
    )
    assert symme.solve([1, 2.5, 6.5], points=COUNTS).pmf([2, 3]) == approx([0.5, 0.5])


def test_intervals_and_errors():
    assert symme.solve({"x": (3, 5)}, points=COUNTS).mean() == approx(5)
    assert symme.solve({"x": 3}, points=COUNTS, errors=[0.5]).mean() == approx(3.5)


@pytest.mark.parametrize(
    ("constraints", "options", "error"),
    [
        ({}, {}, NoMaximumError),
        ({"x == 0": 0.3}, {"prior": "1/(x + 1)"}, NoMaximumError),
        ([1, 2, 20], {}, NoMaximumError),
        ({"x": -1}, {}, InfeasibleError),
        ([1, 2.5, 6.3], {}, InfeasibleError),
        ({"log(x)": 1}, {}, InputError),
        ({"x": 1}, {"prior": "100 - x"}, InputError),
        ({"x": 1}, {"prior": [1, 2]}, InputError),
        ({"x": 1}, {"points": [0, 2, ...]}, InputError),
        ({"x": 1}, {"points": [0.5, ...]}, InputError),
        ({"x": 1}, {"points": [0, ..., 10**30]}, InputError),
    ],
)
def test_refusals(constraints, options, error):
    with pytest.raises(error):
        symme.solve(constraints, **{"points": COUNTS} | options)


def test_it_has_no_reference():
    with pytest.raises(InputError, match="End the points"):
        symme.verify(symme.solve({"x": 1}, points=COUNTS))


@pytest.mark.parametrize("points", [[1, 2, ..., 6], ["1", "...", "6"], sympy.Range(1, 7)])
def test_a_run_with_an_end_is_listed(points):
    assert symme.solve({"x": 3.5}, points=points).pmf([1, 6, 7]) == approx([1 / 6, 1 / 6, 0])


def test_an_endless_variable_beside_others():
    d = symme.solve({"n": 2, "n*s": 0}, points={"n": COUNTS, "s": [-1, 1]})
    assert d.entropy() == approx(math.log(2) + stats.geom(1 / 3).entropy())
    assert symme.solve({"n": 2}, {"u": (0, 1)}, points={"n": COUNTS}).mean() == approx([2, 0.5])
