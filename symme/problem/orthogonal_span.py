"""Recognising formulas that amount to `Orthogonal` moments, however they are scaled."""

import functools
from collections.abc import Callable

import numpy as np
import sympy

from symme._core.linalg import identity
from symme._core.numbers import ONE, ZERO, Exact, Objects, exact_array
from symme.errors import InputError
from symme.problem.arguments import read_bound
from symme.problem.constraints import Span
from symme.problem.domains import Domain, Interval
from symme.problem.evaluation import Expressions
from symme.problem.limits import MAX_DIGITS, MAX_ORDER
from symme.problem.orthogonal import Orthogonal
from symme.symbolic.notation import X
from symme.symbolic.orthogonal import FAMILIES, Unexpanded

Expand = Callable[[sympy.Expr], Objects | None]
"""Gives the coefficients of a polynomial in x, lowest power first; None for any other formula."""

_OVERHANG = 1e-9
"""How far |u| may pass 1, as when the ends of the support are rounded. T_500 stays under 1.001."""


def orthogonal_span(formulas: Expressions, domain: Domain, expand: Expand) -> Span | None:
    """The span, if some degree is high and each formula is a + b·p_n(u), with one p and one u."""
    high = set().union(*(formula.atoms(Unexpanded) for formula in formulas))
    if not high or not isinstance(domain, Interval):
        return None
    shapes = {(type(each), each.args[1]) for each in high}
    for family, u in shapes:
        line = expand(u)
        assert line is not None
        ends = (line[0] + line[1] * end for end in (domain.lower, domain.upper))
        if not domain.bounded or max(map(abs, ends)) > 1 + _OVERHANG:
            raise InputError(
                f"Past degree {MAX_ORDER}, the argument of {family.__name__} must stay within"
                f" [-1, 1], but {u} leaves that on {domain}. Rescale it, or narrow the support."
            )
    if len(shapes) > 1:
        return None
    assert line is not None
    basis = identity(len(formulas) + 1)
    rows, relations = {0: basis[0]}, []
    for stated, formula in zip(basis[1:], formulas, strict=True):
        if (parts := _as_member(formula, family, (line[0], line[1]), expand)) is None:
            return None
        degree, constant, factor = parts
        row = stated if (constant, factor) == (0, 1) else (stated - constant * basis[0]) / factor
        if degree in rows:
            relations.append((row - rows[degree]) * factor)
        else:
            rows[degree] = row
    degrees = sorted(rows)
    matrix = np.array([rows[degree] for degree in degrees])
    functions = Orthogonal(family.__name__, tuple(degrees[1:]), -line[0] / line[1], 1 / line[1])
    plain = not relations and bool((matrix == basis).all())
    return Span(functions, matrix, tuple(relations), plain)


def _as_member(
    formula: sympy.Expr, family: type[Unexpanded], line: tuple[Exact, Exact], expand: Expand
) -> tuple[int, Exact, Exact] | None:
    """The n, a and b for which the formula is a + b·p_n(line[0] + line[1]·x), if there are any."""
    if formula.has(Unexpanded):
        constant, term = formula.as_independent(X, as_Add=True)
        factor, member = term.as_independent(X, as_Add=False)
        if not isinstance(member, Unexpanded):
            return None
        a, b = (read_bound(each, "A constant in a formula") for each in (constant, factor))
        return int(member.args[0]), a, b
    if (powers := expand(formula)) is None:
        return None
    if not (degree := int(np.flatnonzero(powers).max(initial=0))):
        return 0, powers[0] - 1, ONE
    if degree > MAX_ORDER:
        return None
    own = _in_powers(family.__name__, degree, line)
    factor = powers[degree] / own[degree]
    rest = powers[: degree + 1] - factor * own[: degree + 1]
    # Constants such as sqrt(3) are held to a little over MAX_DIGITS, not exactly.
    same = (abs(rest[1:]) * 10**MAX_DIGITS <= abs(powers).max()).all()
    return (degree, rest[0], factor) if same else None


@functools.lru_cache(maxsize=4 * MAX_ORDER)
def _in_powers(family: str, degree: int, line: tuple[Exact, Exact]) -> Objects:
    """The coefficients of p_degree in powers of x, padded with zeros."""
    if degree < 2:
        return exact_array([*(line if degree else (ONE, ZERO)), *[ZERO] * (MAX_ORDER - 1)])
    newer, older = (_in_powers(family, degree - back, line) for back in (1, 2))
    times_u = line[0] * newer + line[1] * np.roll(newer, 1)
    return FAMILIES[family].step(degree - 1, ONE, times_u, older)
