"""Results do not depend on the platform's long double, or on what other threads do."""

import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import mpmath
import numpy as np
import pytest
import sympy

import symme
from symme.problem.formulas import read_formula
from symme.quadrature.rules import gauss


@pytest.fixture(params=[np.longdouble, np.float64], ids=["native", "windows"])
def long_double(request, monkeypatch):
    monkeypatch.setattr(np, "longdouble", request.param)


@pytest.mark.parametrize("count", [16, 21, 96])
def test_gauss_rule_is_right_to_rounding(long_double, count):
    nodes, weights = gauss.__wrapped__(count)
    with mpmath.workdps(40):
        for i in (0, 1, count // 2, count - 1):
            x = mpmath.findroot(lambda x: mpmath.legendre(count, x), 2 * mpmath.mpf(nodes[i]) - 1)
            weight = (1 - x**2) / (count * mpmath.legendre(count - 1, x)) ** 2
            assert abs(nodes[i] / ((1 + x) / 2) - 1) < 5e-16
            assert abs(weights[i] / weight - 1) < 5e-16


def test_cdf_on_many_points_does_not_drift(long_double):
    count = 10_000
    density = symme.solve([1], points=range(count))
    expected = np.arange(1, count + 1) / count
    np.testing.assert_allclose(density.cdf(np.arange(count)), expected, rtol=5e-16)


def in_threads(function, items):
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(function, items))
    finally:
        sys.setswitchinterval(interval)


def test_threads_that_read_formulas_leave_warnings_on():
    read_formula("x + 1")
    before = list(warnings.filters)
    in_threads(read_formula, (f"x + {n}" for n in range(2000)))
    assert warnings.filters == before


def test_formulas_are_built_without_switching_sympy_off(monkeypatch):
    monkeypatch.delattr(sympy, "evaluate")
    moments = [1, 0.4, 0.2, 0.12]
    for density in symme.solve(moments, support=(0, 1)), symme.approximate(moments, support=(0, 1)):
        assert float(density.expr.subs("x", 0.3)) == pytest.approx(density.pdf(0.3), rel=1e-12)


def test_threads_that_solve_leave_the_precision_of_mpmath():
    def solve(n):
        stated = {f"tanh(x + {n}/100) > 0.8": 0.6, "x": f"1 + erf({n}/200)"}
        return symme.solve(stated, support=(0, f"3 + asinh({n}/7)"))

    solve(50)
    with mpmath.workprec(53):
        in_threads(solve, range(1, 24))
        assert mpmath.mp.prec == 53


def test_conditions_on_different_variables_broadcast():
    density = symme.solve({"x > 0.5 or y > 0.5": 0.3}, support={"x": (0, 1), "y": (0, 1)})
    np.testing.assert_allclose(density.pdf([[0.2, 0.2], [0.2, 0.7]]), [2.8, 0.4], rtol=1e-10)
