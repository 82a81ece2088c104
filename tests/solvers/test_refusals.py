"""Each refusal: when it is raised, and what it says."""

import math
import pickle
from fractions import Fraction
from math import inf

import numpy as np
import pytest
from hypothesis import given, settings
from scipy import stats

import symme
from symme import ConvergenceError, InfeasibleError, InputError, NoMaximumError, PrecisionError
from symme.errors import BoundaryRoundingError
from symme.testing import infeasible_moments

LINE, HALF, UNIT = (-inf, inf), (0, inf), (0, 1)


def refusal(kind, *given, **options):
    with pytest.raises(symme.SymmeError) as caught:
        symme.solve(*given, **options)
    assert type(caught.value) is kind
    return caught.value


@settings(max_examples=150)
@given(infeasible_moments())
def test_the_failing_order_and_its_range_are_named(case):
    error = refusal(InfeasibleError, case.constraints, case.support)
    assert error.order == case.order
    assert error.allowed == tuple(map(float, case.allowed))
    assert (error.points is not None) == (case.constraints[-1] in case.allowed)
    if error.points is not None:
        size = max(map(abs, case.support))
        powers = np.vander(np.divide(error.points, size), case.order + 1, increasing=True)
        expected = [float(m / Fraction(size) ** r) for r, m in enumerate(case.constraints)]
        assert error.masses @ powers == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("moments", "support", "order", "allowed"),
    [
        ([1, 1.5], UNIT, 1, (0, 1)),
        ([1, 0.5, 0.2, 7], UNIT, 2, (0.25, 0.5)),
        ([1, 0.5, 0.6], UNIT, 2, (0.25, 0.5)),
        ([1, -1], HALF, 1, (0, inf)),
        ([1, 1], (-inf, 0), 1, (-inf, 0)),
        ([1, 1, 2, 3], HALF, 3, (4, inf)),
        ([1, 0, 1, 2, 4], LINE, 4, (5, inf)),
    ],
)
def test_impossible_moments(moments, support, order, allowed):
    error = refusal(InfeasibleError, moments, support)
    assert (error.order, error.allowed, error.points) == (order, allowed, None)
    assert f"order {order}" in str(error)


@pytest.mark.parametrize(
    ("moments", "support", "points", "masses"),
    [
        ([1, "0.3", "0.09"], UNIT, [0.3], [1]),
        ([1, "0.3", "0.3"], UNIT, [0, 1], [0.7, 0.3]),
        ([1, 0, 1, 0, 1], LINE, [-1, 1], [0.5, 0.5]),
        ([1, 1, 2, 4], HALF, [0, 2], [0.5, 0.5]),
    ],
)
def test_the_boundary_gives_its_point_masses(moments, support, points, masses):
    error = refusal(InfeasibleError, moments, support)
    assert error.points == pytest.approx(points) and error.masses == pytest.approx(masses)


@pytest.mark.parametrize(
    ("stated", "support", "prior", "grid"),
    [
        ({"x <= 0": (lambda x: x <= 0, 1.5)}, LINE, None, (-9, 9)),
        ({"x": (np.positive, 2), "abs(x)": (abs, 1)}, LINE, None, (-1e3, 1e3)),
        ({"x**2": (np.square, 1), "x**4": (lambda x: x**4, 0.5)}, LINE, None, (-9, 9)),
        ({"x": (np.positive, 0.5), "sqrt(x)": (np.sqrt, 0.8)}, UNIT, None, UNIT),
        ({"x": (np.positive, 1), "log(x)": (np.log, 0.1)}, HALF, None, (1e-9, 99)),
        ({"x": (np.positive, 0.9)}, UNIT, "x <= 0.5", (0, 0.5)),
    ],
)
def test_the_combination_separates_the_values_from_the_support(stated, support, prior, grid):
    values = {name: value for name, (_, value) in stated.items()}
    combination = refusal(InfeasibleError, values, support, prior=prior).combination
    x = np.linspace(*grid, 100_001)
    assert sum(combination[name] * (g(x) - a) for name, (g, a) in stated.items()).min() > 0


@pytest.mark.parametrize(
    ("values", "support"),
    [({"abs(x - 0.5)": 0}, UNIT), ({"x": 1, "log(x)": 0}, HALF)],
)
def test_formulas_on_the_boundary(values, support):
    assert "on the boundary" in str(refusal(InfeasibleError, values, support))


def test_points():
    assert refusal(InfeasibleError, {"x": 7}, points=range(1, 7)).allowed == (1, 6)
    # An interval would allow this variance; whole numbers need at least 1/4.
    assert refusal(InfeasibleError, [1, "3.5", "12.3"], points=range(1, 7)).combination


@pytest.mark.parametrize(
    ("constraints", "support", "prior", "words"),
    [
        ([1], LINE, None, "spreading"),
        ([1, 0], LINE, None, "spreading"),
        ({"x <= 0": 0.5}, LINE, None, "spreading"),
        ({"cos(x)": 0.3}, LINE, None, "spreading"),
        ({"x**3": 1}, LINE, None, "spreading"),
        ({"log(x)": 0.3}, HALF, None, "spreading"),
        ([1, 0, 1, 0.5], LINE, None, "exactly 0,"),
        ([1, 0, 1, 0, 4], LINE, None, "at most 3,"),
        ([1, 0, 1, 0, "3.000000001"], LINE, None, "at most 3,"),
        ({"x**2": 1, "x**4": 4}, LINE, None, "at most 3,"),
        ([1, 1, 2.5], HALF, None, "at most 2,"),
        ([1, -1, 2.5], (-inf, 0), None, "at most 2,"),
        ([1, 1, 2, 6, 24, 120, 721], HALF, None, "at most 720,"),
        ({"log(x)": 0.25, "x": 2}, (1, inf), None, "at most 1.3333"),
        ({"x": 0, "abs(x)": 1, "x**2": 3}, LINE, None, "at most 2,"),
        ({"x": 1}, LINE, stats.cauchy(), "too heavy"),
        ({"x": 1}, LINE, stats.t(5), "exactly 0,"),
        ({"x": 2}, HALF, stats.lognorm(1), "at most 1.6487"),
        ({"x": 1, "x**2": 3}, HALF, "exp(-x)", "at most 2,"),
    ],
)
def test_no_maximum(constraints, support, prior, words):
    message = str(refusal(NoMaximumError, constraints, support, prior=prior))
    assert words in message and "bounded support" in message


@pytest.mark.parametrize(
    ("moments", "support"),
    [([1, 0, 1, 0.5], (-9, 9)), ([1, 0, 1, 0, 4], (-9, 9)), ([1, 1, 2.5], (0, 20))],
)
def test_the_suggested_bounded_support_works(moments, support):
    assert symme.solve(moments, support).moment(len(moments) - 1) == pytest.approx(moments[-1])


@pytest.mark.parametrize(("lower", "upper", "order"), [(0, 1, 24), (0, 1, 40), (1000, 1010, 8)])
def test_floats_that_lost_the_answer_name_the_usable_order(lower, upper, order):
    exact = [Fraction(upper**r - lower**r, r * (upper - lower)) for r in range(1, order + 2)]
    floats, support = [float(m) for m in exact], (lower, upper)
    error = refusal(PrecisionError, floats, support)
    usable = error.usable_order
    assert f"highest usable order is {usable}" in str(error) and "from_central" in str(error)
    refusal(PrecisionError, floats[: usable + 2], support)
    x, height = np.linspace(lower, upper, 101), 1 / (upper - lower)
    rough = symme.solve(floats[: usable + 1], support)
    assert abs(rough.pdf(x) / height - 1).max() <= rough.report.sensitivity <= 0.01
    sharp = symme.solve(exact, support)
    assert sharp.pdf(x) == pytest.approx(height, rel=1e-10) and sharp.report.sensitivity == 0


def test_a_variance_lost_in_rounding_is_both_infeasible_and_imprecise():
    error = refusal(BoundaryRoundingError, [1, 1e9, 1e18 + 1])
    assert isinstance(error, InfeasibleError) and isinstance(error, PrecisionError)
    assert (error.order, error.usable_order, error.points) == (2, 1, [1e9])
    assert symme.solve(symme.Moments.from_central(1e9, [1.0])).std() == pytest.approx(1)


@pytest.mark.parametrize(("steps", "kind"), [(2, BoundaryRoundingError), (40, InfeasibleError)])
def test_floats_are_certainly_impossible_only_past_several_roundings(steps, kind):
    refusal(kind, [1, 0.75, 0.5625 - steps * math.ulp(0.5625)], UNIT)


@pytest.mark.parametrize(
    ("constraints", "support"),
    [({"log(x)": 100}, (1, inf)), ([1, 0, 1, "1e-9", 4], LINE)],
)
def test_past_the_stated_limits_nothing_is_claimed(constraints, support):
    refusal(ConvergenceError, constraints, support)


@pytest.mark.parametrize(
    ("constraints", "support", "words"),
    [
        ([0.4, 0.2], UNIT, '"1"'),
        ([1, math.nan], UNIT, "(?i)nan"),
        ([1, 0.5], (1, 0), "support"),
        ({"1/x": 1}, (-1, 1), "pole"),
        ({"log(x)": -1}, (-1, 1), "log"),
        ({"y": 1}, UNIT, "y"),
    ],
)
def test_bad_input(constraints, support, words):
    with pytest.raises(InputError, match=words):
        symme.solve(constraints, support)


def test_a_refusal_keeps_its_attributes_between_processes():
    error = refusal(BoundaryRoundingError, [1, 1e9, 1e18])
    copy = pickle.loads(pickle.dumps(error))
    assert (str(copy), vars(copy)) == (str(error), vars(error))
