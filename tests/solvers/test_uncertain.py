"""Values that are intervals, or have errors."""

import pickle
from math import inf

import numpy as np
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special

import symme

UNIT = (0, 1)
GRID = np.linspace(-1, 1, 41)
FUNCTIONS = {"x": GRID, "x**2": GRID**2, "x**3": GRID**3, "x < 0": 1.0 * (GRID < 0)}


def test_a_slack_interval_changes_nothing_and_a_binding_one_is_held_at_its_end():
    slack = symme.solve({"x": (0.4, 0.7)}, UNIT)
    assert slack.multipliers == pytest.approx([0, 0], abs=1e-14)
    assert slack.report.moved == {"x": pytest.approx(-0.05)}
    for interval, end in [((0.2, 0.3), 0.3), ((0.6, inf), 0.6), ((0.25, 0.25), 0.25)]:
        held = symme.solve({"x": interval}, UNIT)
        assert held.multipliers == pytest.approx(symme.solve([1, end], UNIT).multipliers)


def test_intervals_mix_with_plain_values_a_mass_and_sequences():
    density = symme.solve({"1": 10, "x": (2, 3), "x <= 0.5": 9}, UNIT)
    assert (density.cdf(0.5), density.mean()) == pytest.approx((0.9, 0.3))
    assert list(density.report.moved) == ["x"]
    assert symme.solve([1, 0.5, (0.26, 0.27)], UNIT).moment(2) == pytest.approx(0.27)


@settings(max_examples=40)
@given(st.integers(0, 2**31))
def test_intervals_on_points_agree_with_a_convex_solver(seed):
    random = np.random.default_rng(seed)
    table = np.array(list(FUNCTIONS.values()))
    means = table @ special.softmax(random.normal(0, 2, 4) @ table)
    lower, upper = means - 0.1 * random.random(4) ** 2, means + 0.1 * random.random(4) ** 2

    def dual(parts):
        logs = -(parts[:4] - parts[4:]) @ table
        moments = table @ special.softmax(logs)
        value = special.logsumexp(logs) + parts[:4] @ upper - parts[4:] @ lower
        return value, np.concatenate([upper - moments, moments - lower])

    best = optimize.minimize(dual, np.zeros(8), jac=True, bounds=[(0, None)] * 8, tol=1e-15)
    density = symme.solve(
        dict(zip(FUNCTIONS, zip(lower, upper, strict=True), strict=True)), points=GRID
    )
    assert density.entropy() == pytest.approx(best.fun, abs=1e-7)
    assert ((lower - 1e-12 <= density.means()) & (density.means() <= upper + 1e-12)).all()


def test_intervals_on_unbounded_supports():
    normal = symme.solve({"x": (1, 2), "x**2": (3, 5)})
    assert (normal.mean(), normal.var()) == pytest.approx((1, 4))
    around_the_limit = symme.solve([1, 0, 1, (-0.1, 0.1), (2.5, 3.5)])
    assert around_the_limit.multipliers[2:] == pytest.approx([0.5, 0, 0], abs=1e-12)
    skewed = symme.solve([1, 0, 1, (1, 2), (-inf, 10)])
    assert (skewed.moment(3), skewed.moment(4)) == pytest.approx((1, 10))


@pytest.mark.parametrize(
    ("constraints", "support", "refusal"),
    [
        ({"x": (0.5, 0.6), "x**2": (0.1, 0.2)}, UNIT, symme.InfeasibleError),
        ({"x": (1.5, 2)}, UNIT, symme.InfeasibleError),
        ({"x": (0.1, 0.2), "2*x": (0.5, 0.6)}, UNIT, symme.InfeasibleError),
        ({"x": (0, 1)}, None, symme.NoMaximumError),
        ([1, 0, 1, (1, 2)], None, symme.NoMaximumError),
        ({"x": (1, inf)}, (0, inf), symme.NoMaximumError),
        ({"x": (0.3, 0.2)}, UNIT, symme.InputError),
        ({"x": (0.1, 0.2, 0.3)}, UNIT, symme.InputError),
        ({"1": (1, 2)}, UNIT, symme.InputError),
    ],
)
def test_intervals_that_are_refused(constraints, support, refusal):
    with pytest.raises(refusal):
        symme.solve(constraints, support)


@pytest.mark.parametrize(("value", "error"), [(2, 0.5), (-0.3, 0.5), (1e6, 1e-3)])
def test_one_error_is_the_interval_of_that_half_width(value, error):
    density = symme.solve({"x": 0, "x**2": value}, errors={"x**2": error})
    assert density.var() == pytest.approx(value + error, rel=1e-11)
    assert density.report.moved == {"x**2": pytest.approx(error)}
    assert f"± {error:.2g}" in repr(density)


def test_values_that_no_density_nears_give_the_greatest_entropy_less_half_their_misfit():
    # The entropy is log(v)/2 and the misfit (v + 1)²/(2·0.5²), so v² + v - 1/8 = 0.
    density = symme.solve({"x": 0, "x**2": -1}, errors={"x**2": 0.5})
    assert density.var() == pytest.approx((np.sqrt(1.5) - 1) / 2, rel=1e-11)


@pytest.mark.parametrize("noise", [{"errors": [0.1, 0.1]}, {"covariance": np.full((2, 2), 0.01)}])
def test_values_within_their_errors_of_the_uniform_give_it(noise):
    density = symme.solve([1, "9/20", "17/60"], UNIT, **noise)
    assert density.pdf([0.1, 0.9]) == pytest.approx([1, 1], rel=1e-12)
    assert density.report.moved == pytest.approx({"x": 0.05, "x**2": 0.05})


@pytest.mark.parametrize("seed", range(3))
def test_noise_in_many_values_is_not_fitted(seed):
    truth, edges = scipy.stats.norm(), np.linspace(-2, 2, 15)
    noisy = truth.cdf(edges) + np.random.default_rng(seed).normal(0, 0.02, len(edges))
    values = {f"x < {edge:.6f}": value for edge, value in zip(edges, noisy, strict=True)}
    density = symme.solve({"x": 0, "x**2": 1, **values}, errors=dict.fromkeys(values, 0.02))
    x = np.linspace(-5, 5, 2001)
    assert np.trapezoid(abs(density.pdf(x) - truth.pdf(x)), x) < 0.1


@settings(max_examples=40)
@given(st.integers(0, 2**31), st.integers(2, 10), st.sampled_from([1e-6, 1e-3, 1e-1]))
def test_the_values_move_along_the_covariance_times_the_multipliers_to_their_misfit(
    seed, order, size
):
    random = np.random.default_rng(seed)
    powers = random.beta(2, 4, (200, 1)) ** np.arange(1, order + 1)
    deviations = size * powers.std(axis=0)
    correlation = (np.eye(order) + np.corrcoef(powers.T)) / 2
    covariance = correlation * deviations * deviations[:, None]
    values = random.multivariate_normal(powers.mean(axis=0), covariance, method="cholesky")
    density = symme.solve([1, *values], UNIT, covariance=covariance)
    moved = np.array([density.moment(r + 1) for r in range(order)]) - values
    direction = covariance @ density.multipliers[1:]
    scale = np.sqrt(order / (density.multipliers[1:] @ direction))
    assert (abs(moved - scale * direction) < 1e-5 * deviations).all()
    assert list(density.report.moved.values()) == pytest.approx(moved, abs=1e-9)


def test_moments_that_rounding_made_impossible_are_solved_only_if_given_errors():
    rounded = [1, *(round(1 / (r + 1), 3) for r in range(1, 9))]
    with pytest.raises(symme.InfeasibleError):
        symme.solve(rounded, UNIT)
    density = symme.solve(rounded, UNIT, errors=[3e-4] * 8)
    assert max(map(abs, density.report.moved.values())) < 1e-3
    assert abs(density.pdf(np.linspace(0.1, 0.9, 9)) - 1).max() < 0.5


def test_plain_values_stay_where_they_are_beside_noisy_ones():
    density = symme.solve({"x": "0.5", "x**2": 0.249}, UNIT, errors={"x**2": 0.002})
    assert density.mean() == pytest.approx(0.5, abs=1e-13)
    assert list(density.report.moved) == ["x**2"]
    assert "± 0.002" in repr(pickle.loads(pickle.dumps(density)))


def test_two_measurements_of_one_mean_are_weighed():
    both = symme.solve({"x": 0.3, "2*x": 0.62}, UNIT, errors=[0.01, 0.02])
    one = symme.solve({"x": 0.305}, UNIT, errors=[0.01 / np.sqrt(2)])
    assert both.mean() == pytest.approx(one.mean(), rel=1e-12)
    assert both.report.moved["2*x"] == pytest.approx(2 * one.mean() - 0.62)


def test_errors_on_points_with_formulas_and_beside_intervals():
    die = symme.solve({"x": 6.01}, points=range(1, 7), errors=[0.1])
    assert die.mean() == pytest.approx(5.91)
    mixed = symme.solve({"x": (1, 2), "log(x)": 0.6}, (0, inf), errors={"log(x)": 0.1})
    assert mixed.mean() == pytest.approx(2)
    assert mixed.expect(np.log) == pytest.approx(0.5)


@pytest.mark.parametrize("stated", [{"errors": [0.01, 0.001]}, {"errors": {"x": 0.01}}])
def test_values_far_beyond_their_errors_are_still_impossible(stated):
    with pytest.raises(symme.InfeasibleError, match="errors allow"):
        symme.solve([1, 0.5, 0.05], UNIT, **stated)


@pytest.mark.parametrize(
    ("stated", "words"),
    [
        ({"errors": [0.1]}, "each of the 2"),
        ({"errors": [-0.1, 0.1]}, "negative"),
        ({"errors": [0.1, 0.1, 0.1]}, "mass is exact"),
        ({"errors": {"y": 1}}, "not one of"),
        ({"errors": [0.1, float("nan")]}, "NaN"),
        ({"covariance": [[1, 2], [2, 1]]}, "semidefinite"),
        ({"covariance": [[1, 0.5], [0, 1]]}, "symmetric"),
        ({"covariance": [1, 1]}, "entry for each"),
        ({"covariance": np.eye(2), "errors": [1, 1]}, "not both"),
    ],
)
def test_bad_errors_are_named(stated, words):
    with pytest.raises(symme.InputError, match=words):
        symme.solve([1, 0.5, 0.3], UNIT, **stated)


def test_uncertain_results_are_verified_against_the_reference():
    assert symme.verify(symme.solve({"x": (0.2, 0.3), "x**2": (0, 1)}, UNIT)).digits >= 12
    assert symme.verify(symme.solve([1, 0.3, 0.1], UNIT, errors=[0.01, 0.01])).digits >= 11


def test_an_open_interval_allows_an_infinite_mean():
    pareto = symme.solve({"log(x)": 2, "x": (1, inf)}, (1, inf))
    assert (pareto.mean(), pareto.report.residuals["x"]) == (inf, 0)
