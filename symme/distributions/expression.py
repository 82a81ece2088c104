"""A solved density as a SymPy expression that also evaluates well."""

import math

import numpy as np
import sympy
from gmpy2 import mpq

from symme._core.numbers import Exact, Floats, Objects, rational, to_floats
from symme.problem.constraints import formula_table
from symme.problem.domains import Points
from symme.problem.formulas import X, replaced
from symme.problem.problem import Problem
from symme.solvers.solution import UnivariateSolution

_MAX_CANCELLATION = 1e3
"""Terms of the exponent may be this large, which costs the density three digits."""
_DIGITS = 17
"""The digits that identify a float."""
_CENTRE_STEPS = 16
"""A centre is rounded to about this fraction of the spread, so that it is a short, exact float."""
_MAX_SIZE = 1e300
"""Terms that overflow are given the digits for this size."""


def expression(solution: UnivariateSolution, bulk: Floats) -> sympy.Expr:
    """q·exp(-λ0 - Σ λr·gr), given increasing points that span the mass of the density."""
    problem, x = solution.problem, sympy.Symbol("x")
    # Evaluating would move exp(-λ0) out in front, where it can overflow.
    density = sympy.exp(replaced(exponent(solution, bulk), {X: x}), evaluate=False)
    if problem.prior is None:
        return density
    return sympy.Mul(_prior(problem).xreplace({X: x}), density, evaluate=False)


def exponent(solution: UnivariateSolution, bulk: Floats) -> sympy.Expr:
    """-λ0 - Σ λr·gr, centred or with more digits where its terms would cancel."""
    problem = solution.problem
    if problem.has_power_moments:
        return stable_polynomial(-solution.exponent.exact(), bulk)
    multipliers = solution.multipliers()
    table = formula_table(problem.stated_formulas, solution.anchors.locate(bulk))
    digits = _digits(_size(multipliers, table))
    pairs = zip(multipliers, (1, *problem.stated_formulas), strict=True)
    return sympy.Add(*(_number(-multiplier, digits) * g for multiplier, g in pairs))


def _prior(problem: Problem) -> sympy.Expr:
    prior = problem.prior
    assert prior is not None
    domain = problem.domain
    # A distribution's formula does not show at which points it is zero.
    has_zeros = isinstance(domain, Points) and prior.logs(domain.values).min() == -np.inf
    if prior.log_formula is not None and (prior.distribution is None or not has_zeros):
        return sympy.exp(prior.log_formula)
    if prior.weights is None or not isinstance(problem.domain, Points):
        return sympy.Function("q")(X)
    pairs = zip(prior.weights, problem.domain.values, strict=True)
    cases = [(rational(w), sympy.Eq(X, rational(problem.domain.at(at)))) for w, at in pairs]
    return sympy.Piecewise(*cases, (0, True), evaluate=False)


def stable_polynomial(powers: Objects, bulk: Floats) -> sympy.Expr:
    """The polynomial with these coefficients, in a form that cancels little on `bulk`.

    The forms tried are powers of x, then powers of x - c, and last Newton's nested form.
    """
    degree = len(powers) - 1
    spread = bulk[-1] - bulk[0] or 1.0
    step = mpq(2) ** math.floor(math.log2(spread / _CENTRE_STEPS))
    middle = round(mpq(bulk[len(bulk) // 2]) / step) * step
    for centre in (mpq(0), middle):
        coefficients = _newton_form(powers, [centre] * degree)
        with np.errstate(all="ignore"):
            size = _size(coefficients, (bulk - float(centre)) ** np.arange(degree + 1)[:, None])
        if size < _MAX_CANCELLATION:
            base = sympy.Add(X, -rational(centre))
            terms = [
                _product(_number(c, _DIGITS), base**r) for r, c in enumerate(coefficients) if c
            ]
            return sympy.Add(*terms, evaluate=False)
    step /= _CENTRE_STEPS
    centres = [round(mpq(point) / step) * step for point in _leja(bulk, degree)]
    *others, last = _newton_form(powers, centres)
    nested = _number(last, _DIGITS)
    for coefficient, centre in zip(others[::-1], centres[::-1], strict=True):
        product = _product(X - rational(centre), nested)
        nested = sympy.Add(_number(coefficient, _DIGITS), product, evaluate=False)
    return nested


def _newton_form(powers: Objects, centres: list[Exact]) -> Objects:
    """The c of c0 + (x - z0)·(c1 + (x - z1)·(…)), by repeated synthetic division."""
    coefficients = powers.copy()
    for first, centre in enumerate(centres):
        for r in range(len(powers) - 2, first - 1, -1):
            coefficients[r] += centre * coefficients[r + 1]
    return coefficients


def _leja(points: Floats, count: int) -> list[float]:
    """Leja points: each maximises the product of its distances from those before it."""
    chosen, logs = [points[len(points) // 2]], np.zeros(len(points))
    while len(chosen) < count:
        with np.errstate(divide="ignore"):
            logs += np.log(abs(points - chosen[-1]))
        chosen.append(points[logs.argmax()])
    return chosen[:count]


def _product(first: sympy.Expr, second: sympy.Expr) -> sympy.Expr:
    return first if second == 1 else sympy.Mul(first, second, evaluate=False)


def _size(coefficients: Objects, table: Floats) -> float:
    """The greatest sum of the terms' sizes, to which rounding is proportional."""
    with np.errstate(all="ignore"):
        sizes = abs(to_floats(coefficients)) @ abs(table)
    finite = sizes[np.isfinite(sizes)]
    return finite.max(initial=1.0) if len(finite) else math.inf


def _digits(size: float) -> int:
    """The digits that coefficients need, if terms of this size cancel."""
    return _DIGITS if size < _MAX_CANCELLATION else _DIGITS + int(math.log10(min(size, _MAX_SIZE)))


def _number(value: Exact, digits: int) -> sympy.Expr:
    return sympy.Float(rational(value), digits) if value else sympy.Integer(0)
