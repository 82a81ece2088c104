"""The strategies tell the truth, and `check_solver` catches a solver that does not."""

import importlib
import itertools
import sys
from fractions import Fraction
from math import inf

import mpmath
import numpy as np
import pytest
import sympy
from hypothesis import given, settings

import symme
from symme import testing
from symme.testing import check_solver, problems
from symme.testing.strategies import _moments
from symme.testing.truth import Domain, integrate


@pytest.mark.parametrize(
    ("cuts", "exponent", "term", "expected"),
    [
        ((-inf, 0, inf), {2: "1/2"}, 8, lambda: 105),
        ((0, inf), {"log(x)": "4/5", "x": 1}, "log(x)", lambda: mpmath.digamma("0.2")),
        ((0, 0.5, 1), {"log(1 - x)": "4/5"}, "log(1 - x)", lambda: -5),
        ((1, inf), {"log(x)": "13/10"}, "log(x)", lambda: mpmath.mpf(10) / 3),
        ((-inf, 0.5, inf), {"abs(x - 1/2)": 1}, "x <= 1/2", lambda: 0.5),
    ],
)
def test_the_quadrature_gives_twenty_digits(cuts, exponent, term, expected):
    exponent = {name: Fraction(value) for name, value in exponent.items()}
    (mean,) = integrate(Domain(cuts), exponent, [term]).means
    with mpmath.workdps(40):
        assert abs(mpmath.mpmathify(mean) / expected() - 1) < 1e-20


def test_the_quadrature_declines_a_peak_that_it_cannot_resolve():
    assert integrate(Domain((-1, 1)), {2: Fraction(10**5)}, [2]) is None


@settings(max_examples=20)
@given(problems("formulas", "points", "prior", "shifted", max_order=3))
def test_the_multipliers_and_formulas_describe_the_stated_density(case):
    names = case.constraints if isinstance(case.constraints, dict) else ["x", "x**2", "x**3"]

    def value(formula, x):
        found = sympy.sympify(formula).subs("x", sympy.Rational(x))
        return int(bool(found)) if "<" in formula else found

    exponents = [
        sum(c * value(name, x) for name, c in zip(names, case.multipliers, strict=False))
        - sympy.log(value(case.prior or "1", x))
        for x in case.x[[0, -1]]
    ]
    rise = float((exponents[0] - exponents[1]).evalf(30))
    assert rise == pytest.approx(np.log(case.pdf[-1] / case.pdf[0]), abs=1e-12)


def test_canonical_moments_of_one_half_are_those_of_the_arcsine_law():
    assert _moments([Fraction(1, 2)] * 4, (-1, 1)) == [1, 0, Fraction(1, 2), 0, Fraction(3, 8)]


@pytest.mark.parametrize("factor", [1 + 1e-5, np.nan])
def test_a_wrong_density_is_caught_and_shrunk(factor):
    def solver(moments, support):
        density = symme.solve(moments, support)
        return lambda x: density.pdf(x) * (factor if len(moments) > 2 else 1)

    with pytest.raises(AssertionError, match=r"multipliers are \[0\.0, 0\.0\]"):
        check_solver(solver)


def test_the_supports_are_of_every_kind():
    kinds = set()

    @given(testing.supports())
    def collect(support):
        assert support[0] < support[1]
        kinds.add(tuple(np.isinf(support)))

    collect()
    assert kinds == set(itertools.product([False, True], repeat=2))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: problems("bonded"), "Choose from bounded"),
        (lambda: problems("far_bump", max_order=3), "max_order=4"),
        (lambda: problems(max_order=15), "1 to 14"),
        (lambda: check_solver(symme.solve, testing.feasible_moments()), "answer is known"),
    ],
)
def test_misuse_is_named(call, words):
    with pytest.raises(symme.InputError, match=words):
        call()


def test_a_missing_hypothesis_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "hypothesis", None)
    monkeypatch.delitem(sys.modules, "symme.testing")
    with pytest.raises(ModuleNotFoundError, match=r"\.\[testing\]"):
        importlib.import_module("symme.testing")
