"""The quick routes, each held to a closed form or to the adaptive route."""

from fractions import Fraction
from math import inf

import numpy as np
import pytest
from pytest import approx
from scipy import special, stats

import symme
from symme.problem.statement import state
from symme.solvers import active_set
from symme.solvers.chebyshev import from_exact, from_floats
from symme.solvers.existence import solve_interval
from symme.solvers.prepared import solve_prepared
from symme.solvers.solution import Declined

BETA = [Fraction(1), Fraction(2, 5), Fraction(1, 5), Fraction(4, 35), Fraction(1, 14)]
FLOATS = [float(moment) for moment in BETA]
NAMES = ["1", "x", "x**2", "x**3", "x**4"]


def adaptive(*arguments, **options):
    with np.errstate(all="ignore"):
        return solve_interval(state(*arguments, **options)).measured()


def prepared(*arguments, **options):
    with np.errstate(all="ignore"):
        return solve_prepared(state(*arguments, **options))


@pytest.mark.parametrize(
    ("route", "moments"),
    [
        (from_floats, dict(zip(NAMES[1:], FLOATS[1:], strict=True))),
        (from_floats, dict(enumerate(FLOATS))),
        (from_floats, symme.Moments.from_raw(FLOATS)),
        (from_exact, BETA),
        (from_exact, dict(zip(NAMES, map(str, BETA), strict=True))),
    ],
)
def test_every_form_of_the_moments_is_solved_in_one_call(route, moments):
    x = np.linspace(0, 1, 11)
    found = route(moments, (0, 1))
    assert found.logpdf(x) == approx(adaptive(BETA, (0, 1)).logpdf(x), abs=1e-11)
    assert found.problem.targets.rounded == (route is from_floats)


def test_exact_moments_keep_the_digits_that_floats_lose():
    moments = [Fraction(1001 ** (r + 1) - 1000 ** (r + 1), r + 1) for r in range(4)]
    assert from_exact(moments, (1000, 1001)).logpdf(np.array([1000.1])) == approx(0, abs=1e-12)


@pytest.mark.parametrize("keys", [("x**2", "x"), ("x", "x**3"), (True, 2)])
def test_other_keys_are_not_taken_for_the_powers_in_order(keys):
    assert from_floats(dict(zip(keys, (0.5, 0.3), strict=True)), (0, 1)) is None


def test_changing_a_mapping_afterwards_changes_no_result():
    moments = {"x": 0.4, "x**2": 0.2}
    density = symme.solve(moments, (0, 1))
    moments["x"] = 0.41
    assert float(density.problem.targets.values[1]) == 0.4


@pytest.mark.parametrize(("s", "share"), [(0.5, 0.5), (0.045, 0.29), (0.155, 0.44), (0.995, 0.43)])
def test_windows_find_a_faint_far_peak(s, share):
    skewness = share * np.sqrt(2 * s * s + 3 * s)
    moments = [1, 0, 1, skewness, skewness**2 / s + 3 - 2 * s]
    found, expected = from_floats(moments, None), adaptive(moments)
    assert found.multipliers().astype(float) == approx(expected.multipliers().astype(float), 1e-7)


@pytest.mark.parametrize("moments", [[1, 0, 1, 0, 3.5], [1, 0, 1, 0.1], [1, 0, 1, 0, 3.0000001]])
def test_no_window_stands_in_for_a_missing_maximum(moments):
    assert from_floats(moments, None) is None


def test_the_compiled_sensitivity_is_the_adaptive_one():
    sample = np.random.default_rng(0).normal(0.5, 0.06, 2000)
    moments = [np.mean(sample**r) for r in range(9)]
    ends = (0.25, 0.75)
    found = from_floats(moments, ends).reported_sensitivity()
    assert found == approx(adaptive(moments, ends).diagnostics.sensitivity, rel=0.5)


def gamma_means(shape, scale):
    return {"x": shape * scale, "log(x)": special.digamma(shape) + np.log(scale)}


@pytest.mark.parametrize(("shape", "scale"), [(0.2, 1e-6), (1, 3), (4.5, 1), (200, 1e5)])
def test_a_prepared_table_gives_the_gamma(shape, scale):
    found, peer = prepared(gamma_means(shape, scale), (0, inf)), stats.gamma(shape, scale=scale)
    x = peer.ppf([1e-9, 0.3, 1 - 1e-9])
    assert found.logpdf(x) == approx(peer.logpdf(x), abs=1e-9)


def test_an_answer_does_not_depend_on_what_was_solved_before():
    def solve(shape):
        return symme.solve(gamma_means(shape, 1.7), (0, inf)).multipliers.tolist()

    first = solve(2.2)
    for shape in (2.3, 60, 0.4):
        solve(shape)
    assert solve(2.2) == first


def test_a_tail_that_rounding_decides_is_left_to_the_adaptive_route():
    """Pareto's distribution, for which the multiplier of x is exactly zero."""
    pareto = {"log(x)": 1 / 3, "x": 1.5}
    assert isinstance(prepared(pareto, (1, inf)), Declined)
    assert symme.solve(pareto, (1, inf)).multipliers[2] == 0


def test_many_intervals_start_from_the_ends_that_hold(monkeypatch):
    random, strikes = np.random.default_rng(1), np.arange(70, 140, 5)
    d = (np.log(100 / strikes) + 0.03125) / 0.25
    prices = 100 * stats.norm.cdf(d) - strikes * stats.norm.cdf(d - 0.25)
    prices += random.uniform(-0.02, 0.02, len(strikes))
    quotes = {
        f"max(x - {k}, 0)": (p - 0.03, p + 0.03) for k, p in zip(strikes, prices, strict=True)
    }
    problem = state({"x": 100} | quotes, (0, inf))
    guess = active_set._guess(problem)
    monkeypatch.setattr(active_set, "_MANY_INTERVALS", 100)
    multipliers = symme.solve({"x": 100} | quotes, (0, inf)).multipliers
    assert guess[1:] == tuple(np.sign(multipliers[2:]))


def test_a_narrow_bracket_is_not_taken_for_slack():
    density = symme.solve({"x": 0.4, "0.30001 < x < 0.30002": (0, 1e-9)}, (0, 1))
    assert density.means()[-1] == approx(1e-9)


def test_a_singular_end_that_is_irrational():
    density = symme.solve({"log(sin(x))": "log(2) - 1"}, (0, "pi"))
    assert density.pdf(1.0) == approx(np.sin(1) / 2)


def test_a_step_of_a_prior_that_rounds_differently_from_its_break():
    prior = "1 + 27*(abs((x - 0.77917)/0.0005) < 1)"
    density = symme.solve({"x": 0.6}, (0, 1), prior=prior)
    assert density.pdf(0.7787) / density.pdf(0.7786) == approx(28, rel=1e-3)
