"""Interval arithmetic holds every value, and branch and bound on it misses nothing."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from symme import InputError
from symme.problem.domains import REAL_LINE, read_interval
from symme.problem.enclosures import enclose
from symme.problem.evaluation import float_rows
from symme.problem.features import find_features
from symme.problem.formulas import X, as_formula, symbol
from symme.problem.subdivision import Cells, possible_zeros, stays_positive

SYMBOLS = symbol("x"), symbol("y")
FORMULAS = [
    "x**3 - 2*x*y + y**2 - x",
    "exp(-x*y)/(1 + x**2) - tanh(x - y)",
    "sin(5*x)*cos(y) + tan(x/3) - 1/(x - y)",
    "log(abs(x) + 0.1)*sqrt(abs(y)) + atan(x*y) - asinh(y)",
    "max(x, y) - min(x, 1)*sign(y) + x*(x < y) + (x > 0 and not y > 1)",
    "cosh(x)*erf(y) - sinh(x) + abs(x)**y + x**-2",
    "loggamma(abs(x) + 0.2) - factorial(abs(y)) + gamma(abs(x) + 1)",
    "asin(sin(x)/2) + acos(cos(y)/2) + atanh(sin(x*y)/2) + acosh(1 + x**2)",
]
ends = st.floats(-6, 6) | st.sampled_from([0.0, 1.0])


@pytest.mark.parametrize("text", FORMULAS)
@given(ends, ends, st.sampled_from([1e-9, 1e-3, 0.3, 5]))
def test_an_enclosure_holds_every_value_in_its_cell(text, x, y, width):
    formula, corner = as_formula(text, ("x", "y")), np.array([[x], [y]])
    low, high = enclose(formula, SYMBOLS, corner, corner + width)
    steps = np.linspace(0, 1, 12) * width
    values = float_rows((formula,), SYMBOLS, [x + steps[:, None], y + steps])
    values = values[np.isfinite(values)]
    assert (low <= values).all() and (values <= high).all()


def test_an_enclosure_sees_terms_cancel():
    formula = as_formula("x**2 - 2e6*x + 1e12")
    low, high = enclose(formula, (X,), np.array([[1e6 + 1]]), np.array([[1e6 + 2]]))
    assert 0.9 < low[0] <= 1 and 4 <= high[0] < 4.1


def test_two_zeros_a_hair_apart_are_both_found():
    zeros = possible_zeros(as_formula("sin(x - 0.37)**2 - 1e-24"), X, Cells.covering((0, 1)))
    assert zeros.middle()[0] - 0.37 == pytest.approx([-1e-12, 1e-12], rel=1e-3, abs=0)


@pytest.mark.parametrize(
    ("text", "positive"),
    [
        ("x**2 - sin(x) + 0.24", True),
        ("x**2 - sin(x) + 0.23", False),
        ("0.999 - exp(-1e16*(x - 700)**2)", False),
        ("abs(x) - 0.999*x + 1e-3", True),
    ],
)
def test_positivity_is_proved_only_when_true(text, positive):
    line = Cells.covering((-math.inf, math.inf))
    assert stays_positive(as_formula(text), (X,), line) == positive


@pytest.mark.parametrize(
    "shape", ["exp(-{z}**2)", "1/(1 + {z}**2)**30", "erf({z})", "1/cosh({z})", "2**(-abs({z}))"]
)
@pytest.mark.parametrize(("centre", "width"), [(0, 1e-40), (0.37, 1e-11), (-4e9, 1.0)])
def test_a_feature_is_found_with_its_width(shape, centre, width):
    formula = as_formula(shape.format(z=f"((x - {centre})/{width})"))
    found = find_features((formula,), REAL_LINE)[0]
    assert abs(found.centre - centre) < 8 * width and width / 20 < found.width < 2 * width


def test_narrow_peaks_without_end_are_refused_and_broad_ones_are_not():
    with pytest.raises(InputError, match="narrow peaks"):
        find_features((as_formula("exp(-1e8*sin(x)**2)"),), REAL_LINE)
    assert find_features((as_formula("exp(3*cos(x))"),), REAL_LINE) == ()
    assert len(find_features((as_formula("exp(-1e8*sin(x)**2)"),), read_interval((1, 10)))) >= 3
