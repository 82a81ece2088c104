"""Peaks between the nodes, values on a face, and easy problems in awkward forms."""

import math
from math import inf

import numpy as np
import pytest
from pytest import approx
from scipy import special, stats

import symme
from symme.testing import HARD_FAMILIES, check_solver, problems


@pytest.mark.parametrize("family", HARD_FAMILIES)
def test_the_density_comes_back_from_its_means(family):
    check_solver(symme.solve, problems(family), tolerance=1e-7, examples=12)


@pytest.mark.parametrize("width", [1e-4, 1e-9, 1e-13])
@pytest.mark.parametrize(
    ("shape", "area"),
    [("exp(-{z}**2)", math.sqrt(math.pi)), ("exp(-abs({z}))", 2), ("tanh({z}) - tanh({z} - 3)", 6)],
)
def test_a_peak_of_any_width_keeps_its_mass(shape, area, width):
    peak = shape.format(z=f"(sin(x - 0.61)/{width})")
    density = symme.solve([1], (0, 1), prior=f"1 + ({peak})/{width}")
    assert density.pdf(0.2) == approx(1 / (1 + area), rel=1e-7)


def test_a_constraint_that_lives_far_from_the_mass():
    density = symme.solve({"x": 1, "exp(-1e8*(x - 1000)**2)": 1e-4}, (0, inf))
    assert density.sf(999) == approx(1e-4, rel=0.01) and density.mean() == approx(1)


def test_a_peak_between_two_floats_is_refused():
    with pytest.raises(symme.ConvergenceError, match="gap between floats"):
        symme.solve([1], (0, 1), prior="1 + 1e20*exp(-((x - 0.37)/1e-20)**2)")


def test_a_bound_is_claimed_only_where_it_holds():
    peak = "exp(-1e10*sin(x - 0.37)**2)"
    assert symme.solve({peak: 0.9}, (0, 1)).means() == approx([0.9])
    with pytest.raises(symme.InfeasibleError):
        symme.solve({peak: 1.1}, (0, 1))


@pytest.mark.parametrize(
    ("values", "support", "x", "pdf"),
    [
        ({"x < 1": 1}, (0, 3), [0.5, 2], [1, 0]),
        ({"x > 2": 0}, (0, inf), [1, 3], [0.5, 0]),
        ({"x < 1": 0.3, "x < 2": 0.1 + 0.2}, (0, 3), [0.5, 1.5, 2.5], [0.3, 0, 0.7]),
        ({"abs(x)": 1, "x": 1}, None, [-1, 2], [0, math.exp(-2)]),
        ({"x": 65, "max(x - 130, 0)": 0}, (0, inf), [100, 131], [1 / 130, 0]),
        ({"x < 1": (-1, 0), "x": (1.5, 2.5)}, (0, 3), [0.5, 2], [0, 0.5]),
    ],
)
def test_values_on_a_face_shrink_the_support(values, support, x, pdf, tmp_path):
    density = symme.solve(values, support)
    assert density.pdf(x) == approx(pdf, rel=1e-9, abs=0)
    density.save(tmp_path / "d.json")
    assert (symme.load(tmp_path / "d.json").pdf(x) == density.pdf(x)).all()


@pytest.mark.parametrize(
    ("values", "prior", "masses"),
    [
        ([1, 6], None, [0, 0, 0, 0, 0, 1]),
        ([1, "3.5", "12.5"], None, [0, 0, 0.5, 0.5, 0, 0]),
        ({"x > 3": 0}, "x", [1 / 6, 2 / 6, 3 / 6, 0, 0, 0]),
    ],
)
def test_values_on_a_face_of_points(values, prior, masses):
    die = symme.solve(values, points=range(1, 7), prior=prior)
    assert die.probabilities == approx(masses, rel=1e-12, abs=0)


def test_a_tiny_probability_is_not_taken_for_zero():
    assert symme.solve({"x < 1": "1e-20"}, (0, 3)).pdf(0.5) == approx(1e-20, rel=1e-9, abs=0)


def test_the_logistic():
    density, x = symme.solve({"x": 0, "log(1 + exp(-x))": 1}), np.array([-900, 0, 30])
    assert density.logpdf(x) == approx(stats.logistic.logpdf(x), rel=1e-9)


@pytest.mark.parametrize("argument", ["x", "2*x - 1"])
@pytest.mark.parametrize("degree", [21, 40])
def test_one_high_polynomial(degree, argument):
    ends = (-1, 1) if argument == "x" else (0, 1)
    u, weights = special.roots_legendre(600)
    polynomial = np.cos(degree * np.arccos(u))
    mass = weights * np.exp(0.7 * polynomial)
    values = {f"chebyshevt({degree}, {argument})": mass @ polynomial / mass.sum()}
    assert symme.solve(values, ends).multipliers[1] == approx(-0.7, rel=1e-9)


@pytest.mark.parametrize(
    ("values", "support", "prior", "deviation"),
    [
        ([1], None, "exp(-(x - 1e6)**2/2e-6)", 1e-3),
        ({"x": "1000000.0001"}, None, "exp(-(x - 1e6)**2/2e-6)", 1e-3),
        ({"x": 10**6 + 2}, (10**6, inf), "exp(-(x - 1e6))", 2),
        ({"x": 1.5}, (1, inf), "x**-4", math.sqrt(0.75)),
    ],
)
def test_priors_far_from_zero_or_their_own_answer(values, support, prior, deviation):
    assert symme.solve(values, support, prior=prior).std() == approx(deviation, rel=1e-7)


def test_mass_within_1e_minus_200_of_an_end():
    assert symme.solve([1, "1e-200"], (0, 1)).median() == approx(1e-200 * math.log(2), 1e-12, 0)


def test_a_prior_that_decays_at_the_rate_of_a_constraint():
    with pytest.raises(symme.NoMaximumError, match="at most 1,"):
        symme.solve({"x": 5}, (0, inf), prior="exp(-x)/(1 + x**3)")


def test_the_users_error_state_changes_nothing():
    with np.errstate(all="raise"):
        assert symme.solve({"x": 2, "log(x)": 0.42}, (0, inf)).mean() == approx(2)


@pytest.mark.parametrize("mean", [23_596, -4e5])
def test_the_short_tail_of_a_prior_far_from_the_mean(mean):
    """A tilted Laplace has the mean 2·t·b²/(1 - t²·b²). Its other tail lies at a panel's end."""
    tilt = (np.sqrt(1 + mean**2 / 64) - 1) / mean
    density = symme.solve({"x": mean}, prior=stats.laplace(0, 8))
    assert density.pdf(0) == pytest.approx((1 - 64 * tilt**2) / 16, rel=1e-7)


def test_an_empty_bracket_among_points_with_float_values():
    share = 0.7857781300603506
    given = {"x": 0.7430101578544616, "x**2": 1.2463532162031254}
    given |= {"x <= 0.6875": share, "x <= 1.8125": share}
    assert symme.solve(given, points=np.arange(48) / 16).pmf(0.75) == 0
