import math
from decimal import Decimal
from fractions import Fraction
from math import inf, nan

import mpmath
import numpy as np
import pytest
import scipy.stats
import sympy
from hypothesis import given
from hypothesis import strategies as st

from symme import InfeasibleError, InputError, Moments
from symme.problem import limits
from symme.problem.arguments import read_number
from symme.problem.statement import state

x = sympy.Symbol("x")
UNIT = (0, 1)


def fraction(value):
    return Fraction(int(value.numerator), int(value.denominator))


def targets(problem):
    return [fraction(value) for value in problem.independent_targets.values]


@pytest.mark.parametrize(
    "value",
    [
        *("0.375", " 3/8 ", "+3/8", "375e-3", ".375", "3/2**3"),
        *(Fraction(3, 8), Decimal("0.375"), mpmath.mpf("0.375")),
        *(sympy.Rational(3, 8), sympy.Float("0.375")),
    ],
)
def test_all_numbers_but_floats_are_exact(value):
    assert read_number(value, "It") == (Fraction(3, 8), 0)


@pytest.mark.parametrize(
    ("value", "bits"),
    [(0.375, 53), (np.float64(0.375), 53), (np.array(0.375), 53), (np.float32(0.375), 24)],
)
def test_a_float_is_known_to_half_a_step(value, bits):
    assert read_number(value, "It") == (Fraction(3, 8), Fraction(1, 2 ** (bits + 2)))


@pytest.mark.parametrize("value", ["pi", sympy.pi, mpmath.pi, "4*atan(1)"])
def test_an_irrational_number_has_more_digits_than_any_reference(value):
    pi = sympy.Rational(str(sympy.pi.evalf(limits.MAX_DIGITS + 50)))
    error = fraction(read_number(value, "It")[0]) - Fraction(pi.p, pi.q)
    assert abs(error) * 10**limits.MAX_DIGITS < 1


def test_extreme_numbers_are_read():
    assert read_number(np.int64(2**62 + 1), "It") == (2**62 + 1, 0)
    assert read_number(np.finfo(float).max, "It")[1] == 2**970
    assert read_number(np.finfo("f4").max, "It")[1] == 2**103


@pytest.mark.parametrize(
    "value",
    [
        *(nan, inf, "nan", "-inf", Decimal("NaN"), mpmath.nan, sympy.nan, sympy.oo),
        *(None, 1j, sympy.I, x, "x", "1,5", "1/0", "", "1e99999", [1]),
    ],
    ids=repr,
)
def test_a_bad_value_names_its_constraint(value):
    with pytest.raises(InputError, match=r"value of x\*\*2"):
        state({"x": 0.5, "1": 1, "x**2": value})


@pytest.mark.parametrize(
    "constraints",
    [
        [1, "1/2", "1/3"],
        np.array([1, Fraction(1, 2), Fraction(1, 3)]),
        Moments.from_central("1/2", ["1/12"]),
        {1: "1/2", 2: "1/3"},
        {"x^2": "1/3", "x": "1/2"},
        {x: "1/2", x**2: "1/3"},
        {"x": 3, "1": 6, "x**2": 2},
        {"x": "1/2", "(x - 0.5)**2": "1/12"},
        {"x*(1 - x)": "1/6", "3*x + 1": "5/2"},
        {"legendre(1, 2*x - 1)": 0, "legendre(2, 2*x - 1)": 0},
        {"chebyshevt(1, x)": "1/2", "chebyshevt(2, x)": "-1/3"},
        {"x": "1/2", "(x + 1)**3 - x**3": "7/2"},
        {"x": "1/2", "2*x": 1, "x**2": "1/3", "(1 - x)**2": "1/3"},
    ],
    ids=str,
)
def test_polynomials_in_any_form_are_powers(constraints):
    problem = state(constraints, UNIT)
    assert problem.has_power_moments
    assert targets(problem) == [1, Fraction(1, 2), Fraction(1, 3)]


def test_polynomials_with_irrational_coefficients_are_powers():
    problem = state({"sqrt(2)*x": "sqrt(2)*pi", "(x - pi)**2": 1})
    assert problem.has_power_moments
    assert targets(problem) == pytest.approx([1, math.pi, 1 + math.pi**2], rel=1e-15)


@pytest.mark.parametrize("keys", [["x**2"], ["x", "x**3"], ["x", "x**2.5"], ["x", "1/(1 + x)"]])
def test_a_span_with_a_gap_is_not_powers(keys):
    assert len(state(dict.fromkeys(keys, 0.3), UNIT).formulas) == len(keys)


def test_the_key_1_is_a_power_but_the_formula_1_is_the_mass():
    assert targets(state({1: 2})) == [1, 2]
    for key in (sympy.Integer(1), "1", 0):
        problem = state({key: 2})
        assert (problem.targets.mass, problem.size) == (2, 0)


@pytest.mark.parametrize(
    ("constraints", "where", "size"),
    [
        ({"sin(x)**2": 0.3, "cos(x)**2": 0.7}, {"support": (0, "2*pi")}, 1),
        ({"x < 0.3": 0.3, "x >= 0.3": 0.7}, {"support": UNIT}, 1),
        ({"x < 0.2": 0.1, "0.2 < x < 0.6": 0.3, "x < 0.6": 0.4}, {"support": UNIT}, 2),
        ({"log(x)": -1, "log(2*x)": math.log(2) - 1}, {"support": UNIT}, 1),
        ({"x": 2, "abs(x)": 2}, {"support": (0, inf)}, 1),
        ({"x": 0.1, "3*x": 0.1 * 3}, {}, 1),
        ({"x": 0.4, "x**2": 0.4}, {"points": [0, 1]}, 1),
        ({"x": 1, "sin(pi*x)": 0}, {"points": range(5)}, 1),
    ],
    ids=str,
)
def test_a_redundant_constraint_must_agree(constraints, where, size):
    assert state(constraints, **where).size == size
    last = list(constraints)[-1]
    with pytest.raises(InfeasibleError, match="its mean must be") as refusal:
        state(constraints | {last: constraints[last] + 1e-9}, **where)
    assert refusal.value.combination[last] == -1


@pytest.mark.parametrize(
    ("formula", "where"),
    [
        ("exp(-1e9*x)", {"support": (0, inf)}),
        ("exp(-1e9*x)", {"support": UNIT}),
        ("exp(-exp(x))", {"support": (0, 1e12)}),
        ("tanh(x/1e12)", {}),
        ("exp(-(x - 1000)**2)", {}),
        ("abs(x - 0.5) < 1e-6", {"support": UNIT}),
        ("x == 777", {"points": range(1000)}),
    ],
    ids=str,
)
def test_a_function_of_any_scale_is_not_taken_for_a_constant(formula, where):
    assert state({"x": 0.5, formula: 0.3}, **where).size == 2


@pytest.mark.parametrize(
    ("formula", "support", "kinks", "singular"),
    [
        ("exp(x)*cos(x)", (-9, 9), [], []),
        ("exp(-(x - 500)**2)", None, [], []),
        ("abs(x - 0.3)", UNIT, [0.3], []),
        ("abs(x - 3)", UNIT, [], []),
        ("x**2 < 2", None, [-(2**0.5), 2**0.5], []),
        ("exp(x) < 2", None, [math.log(2)], []),
        ("max(x, 1 - x)", UNIT, [0.5], []),
        ("abs(sin(x))", (1, 10), [math.pi, 2 * math.pi, 3 * math.pi], []),
        ("abs(x - 1e9) < 1", None, [1e9 - 1, 1e9, 1e9 + 1], []),
        ("abs(x**5 - x - 1)", None, [1.1673039782614187], []),
        ("log(x*(1 - x))", UNIT, [], [0, 1]),
        ("log(1 - cos(x))", (-1, 7), [], [0, 2 * math.pi]),
        ("sqrt(abs(x - 0.5))", UNIT, [], [0.5]),
        ("sqrt(max(x - 0.7, 0))", UNIT, [], [0.7]),
        ("asin(x)", (-1, 1), [], [-1, 1]),
    ],
)
def test_breaks_are_found_from_the_expression(formula, support, kinks, singular):
    breaks = state({formula: 0.3}, support).breaks
    for expected, wanted in ((kinks, False), (singular, True)):
        found = [float(each.point) for each in breaks if (each.origin is not None) == wanted]
        assert found == pytest.approx(expected, rel=1e-15, abs=0)


def test_a_float_end_moves_onto_the_singular_point_that_it_rounds():
    assert state({"log(x - 0.3)": -1}, (0.3, 1)).domain.lower == Fraction(3, 10)


@pytest.mark.parametrize(
    "support", [(0, inf), [0, "inf"], np.array([0, inf]), ("0", sympy.oo), (0.0, mpmath.inf)]
)
def test_any_pair_is_an_interval(support):
    assert state([1, 1], support).domain.floats() == (0, inf)


@pytest.mark.parametrize(
    "points",
    [
        [0.3, 0.1],
        ["3/10", Decimal("0.1")],
        np.array([0.3, 0.1], dtype="f4"),
        list(np.array([0.3, 0.1])),
        {0.3: "a", 0.1: "b"}.keys(),
        iter([0.3, 0.1]),
    ],
)
def test_a_float_point_stands_for_its_decimal(points):
    support = state([1], points=points).domain
    assert (support.lower, support.upper) == (Fraction(1, 10), Fraction(3, 10))


@given(st.permutations(range(6)))
def test_prior_weights_follow_their_points(points):
    problem = state([1, 2], points=points, prior=[point + 1 for point in points])
    assert list(problem.prior.weights) == [Fraction(n, 21) for n in range(1, 7)]


def test_a_prior_formula_does_not_underflow():
    prior = state([1, 1], (0, inf), prior="x**2*exp(-x)").prior
    assert prior.logs(np.array([1e4]))[0] == pytest.approx(2 * math.log(1e4) - 1e4, rel=1e-15)


def test_a_scipy_prior_narrows_the_support():
    assert state([1, 1], (-5, 5), prior=scipy.stats.gamma(2)).domain.floats() == (0, 5)
    prior = state([1, 1], points=range(3), prior=scipy.stats.binom(2, 0.5)).prior
    assert np.exp(prior.logs(np.arange(3.0))) == pytest.approx([0.25, 0.5, 0.25])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"constraints": [0.5, 0.3]}, 'add m0 = 1.*"1"'),
        ({"constraints": []}, "empty"),
        ({"constraints": [1, nan]}, "order 1 is NaN"),
        ({"constraints": "1, 0.5"}, "sequence"),
        ({"constraints": np.array(1.0)}, "sequence"),
        ({"constraints": [1] * (limits.MAX_ORDER + 2)}, "from 0 to 40"),
        ({"constraints": {"x**41": 1}}, "limit is 40"),
        ({"constraints": {f"x < {n}": 1 for n in range(1001)}}, "limit is 1000"),
        ({"constraints": {"1": 0, "x": 1}}, "positive"),
        ({"constraints": {0.5: 1}}, "key"),
        ({"constraints": {"t": 1}}, "unknown name 't'"),
        ({"constraints": {"log(x)": 0}}, "not a finite real"),
        ({"constraints": {"log(x)": 0}, "support": (-1e-9, 1)}, "not a finite real"),
        ({"constraints": {"sqrt(5 - x)": 1}, "support": (0, inf)}, "not a finite real"),
        ({"constraints": {"log(x)": 0}, "points": range(3)}, "at x = 0"),
        ({"constraints": {"exp(x**2)": 1}, "support": (100, 200)}, "overflows"),
        ({"constraints": {"sin(x) > 0": 0.5}}, "over 500"),
        ({"constraints": {"sin(x)*tanh(1e300**pi)": 0.5}}, "cannot evaluate"),
        ({"constraints": {sympy.Integral(x, x): 0.5}}, "cannot be evaluated"),
        ({"support": (1, 0)}, "reversed"),
        ({"support": (1, 1)}, "no width"),
        ({"support": (0, nan)}, "upper end of the support is NaN"),
        ({"support": (0, 1, 2)}, "points="),
        ({"support": 1}, "pair"),
        ({"support": (0, 1e200)}, "beyond"),
        ({"support": UNIT, "points": [0, 1]}, "not both"),
        ({"points": []}, "from 1 to"),
        ({"points": range(10**30)}, "from 1 to"),
        ({"points": [0, 1, 1]}, "twice"),
        ({"points": [0, nan]}, "NaN"),
        ({"points": [[0, 1], [2, 3]]}, "flat"),
        ({"points": np.array(3)}, "sequence"),
        ({"points": [0, 1], "prior": [1]}, "1 weights for 2"),
        ({"points": [0, 1], "prior": [2, -1]}, "negative"),
        ({"points": [-2, -1], "prior": scipy.stats.poisson(1)}, "positive at some"),
        ({"support": UNIT, "prior": [1, 1]}, "with points="),
        ({"support": UNIT, "prior": "x - 0.5"}, "negative or undefined"),
        ({"support": UNIT, "prior": "x > 2"}, "zero on the whole"),
        ({"support": (-2, -1), "prior": scipy.stats.expon()}, "zero on the whole"),
        ({"prior": scipy.stats.poisson(1)}, "discrete"),
        ({"prior": scipy.stats.gamma}, "parameters"),
    ],
)
def test_bad_input_names_its_cause(arguments, cause):
    with pytest.raises(InputError, match=cause):
        state(**{"constraints": [1, 0.5]} | arguments)
