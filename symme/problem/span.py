"""The space that a set of constraints spans: which are redundant, and which are just powers."""

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from gmpy2 import mpq

from symme.arithmetic import (
    ONE,
    ZERO,
    Objects,
    context,
    eliminate,
    from_mp,
    identity,
    inverse,
    to_floats,
    to_mp,
)
from symme.errors import InputError
from symme.problem.limits import MAX_ORDER
from symme.problem.supports import Interval, Points, Support

if TYPE_CHECKING:
    from symme.problem.evaluation import Formulas

_DIGITS = 200


@dataclass(frozen=True, eq=False)
class Span:
    """Independent functions 1, h1, …, hk with the same span as the stated 1, g1, …, gn."""

    formulas: "Formulas | None"
    """The h; None when they are x, x**2, …, x**k."""
    matrix: Objects
    """Row j gives hj as a combination of the stated functions."""
    relations: tuple[Objects, ...] = ()
    """Combinations of the stated functions that vanish on the support."""
    polynomial: bool = True
    plain: bool = False
    """Whether the matrix is the identity."""


@functools.cache
def span_of_powers(order: int) -> Span:
    return Span(None, identity(order + 1), plain=True)


@functools.lru_cache(maxsize=512)
def find_span(formulas: "Formulas", support: Support) -> Span:
    coefficients = _coefficients(formulas)
    polynomial = coefficients is not None
    if coefficients is None or (
        isinstance(support, Points) and len(support.values) < coefficients.shape[1]
    ):
        independent, transform = _numerical_rank(formulas, support)
    else:
        independent, _, transform = eliminate(coefficients)
    relations = tuple(transform[row] for row in range(len(transform)) if row not in independent)
    matrix = identity(len(transform))[independent]
    if coefficients is not None and not coefficients[independent, len(independent) :].any():
        to_powers = inverse(coefficients[independent, : len(independent)]) @ matrix
        plain = not relations and bool((to_powers == matrix).all())
        return Span(None, to_powers, relations, plain=plain)
    kept = tuple(formulas[row - 1] for row in independent[1:])
    return Span(kept, matrix, relations, polynomial, plain=not relations)


def _coefficients(formulas: "Formulas") -> Objects | None:
    """Rows of coefficients of 1 and the formulas, if all are polynomials over the rationals."""
    import sympy

    from symme.problem.formulas import X

    if not all(
        formula.is_polynomial(X) and not formula.has(sympy.Piecewise) for formula in formulas
    ):
        return None
    polynomials = [sympy.Poly(formula, X) for formula in (sympy.Integer(1), *formulas)]
    degree = max(polynomial.degree() for polynomial in polynomials)
    if degree > MAX_ORDER:
        raise InputError(f"A constraint has degree {degree}; the limit is {MAX_ORDER}.")
    if any(polynomial.domain not in (sympy.ZZ, sympy.QQ) for polynomial in polynomials):
        return None
    rows = np.full((len(polynomials), degree + 1), ZERO, dtype=object)
    for row, polynomial in zip(rows, polynomials, strict=True):
        for (power,), coefficient in polynomial.terms():
            row[power] = mpq(int(coefficient.p), int(coefficient.q))
    return rows


def _numerical_rank(formulas: "Formulas", support: Support) -> tuple[list[int], Objects]:
    """Eliminate on a table of 200-digit values, which finds identities such as sin² + cos² = 1."""
    from symme.problem.breaks import find_breaks, interior_points
    from symme.problem.evaluation import float_table

    noise = mpq(10) ** (20 - _DIGITS)
    if isinstance(support, Interval):
        breaks = find_breaks(formulas, support)[1]
        count = len(formulas) + 3 if len(breaks) < 8 else max(3, 8 * len(formulas) // len(breaks))
        table = _exact_table(formulas, interior_points(support, breaks, count))
        independent, _, transform = eliminate(table, noise)
        return independent, transform
    floats = np.vstack([np.ones(len(support.values)), float_table(formulas, support.values)])
    chosen = set(np.linspace(0, len(support.values) - 1, 2 * len(formulas) + 8).astype(int))
    chosen |= set(np.isfinite(floats).argmin(axis=1))
    while True:
        table = _exact_table(formulas, [support.at(support.values[index]) for index in chosen])
        independent, _, transform = eliminate(table, noise)
        # A relation that holds on the chosen points may fail on one of the others.
        relations = to_floats(np.delete(transform, independent, axis=0))
        misses = abs(relations @ floats) - 1e-12 * (abs(relations) @ abs(floats))
        doubtful = set(misses.argmax(axis=1)[misses.max(axis=1) > 0]) - chosen
        if not doubtful:
            return independent, transform
        chosen |= doubtful


def _exact_table(formulas: "Formulas", points: list[Any]) -> Objects:
    from symme.problem.evaluation import float_table, mp_function

    table = np.full((len(formulas) + 1, len(points)), ONE, dtype=object)
    coarse, fine = context(_DIGITS // 2), context(_DIGITS)
    # mpmath would spend without bound on a tower of exponentials that overflows floats.
    huge = np.isinf(float_table(formulas, to_floats(np.array(points, dtype=object)))).any(axis=0)
    for row, formula in enumerate(formulas, 1):
        for column in np.flatnonzero(~huge) if not huge.all() else ():
            rough, value = (
                mp_function((formula,), mp)(to_mp(points[column], mp))[0] for mp in (coarse, fine)
            )
            if not (hasattr(value, "_mpf_") and fine.isfinite(value)):
                raise undefined(formula, float(points[column]))
            # What changes with the precision is rounding noise, as in sin(pi*x) at whole x.
            noise = abs(value - rough) > abs(value) or abs(value) < fine.mpf("1e-20000")
            table[row, column] = ZERO if noise else from_mp(value)
    if huge.all():
        raise InputError("A formula overflows on the support. Rescale the variable.")
    return table[:, ~huge]


def undefined(formula: Any, x: float) -> InputError:
    return InputError(
        f"{formula} is not a finite real number at x = {x:.6g}, which is in the support."
        " Narrow the support, or change the formula."
    )
