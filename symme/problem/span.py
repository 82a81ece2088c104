"""The space that a set of constraints spans: which are redundant, and which are just powers."""

import functools
import math
from typing import TYPE_CHECKING, TypeAlias

import gmpy2
import numpy as np
from gmpy2 import mpfr, mpq

from symme._core.linalg import eliminate, identity, inverse
from symme._core.numbers import (
    ONE,
    ZERO,
    Floats,
    Mask,
    Objects,
    context,
    exact_array,
    from_mp,
    to_floats,
    to_mp,
)
from symme._core.threads import uses_sympy
from symme.errors import InputError
from symme.problem.arguments import read_bound
from symme.problem.collinearity import span_in_floats
from symme.problem.constraints import Formulas, Powers, Span
from symme.problem.domains import Domain, FiniteDomain, Interval, Points, Run, Support
from symme.problem.limits import MAX_DIGITS, MAX_ORDER
from symme.problem.rows import Rows
from symme.problem.runs import telling_points

if TYPE_CHECKING:
    import sympy

    from symme.problem.evaluation import Expressions
    from symme.problem.priors import Prior

_DIGITS = 200
"""The precision at which formulas that are no polynomials are compared."""

_SPARE_PROBES, _MAX_CENTRES = 8, 40
_ON_A_FEATURE = np.array([-1.37, -0.41, 0.29, 1.13])
"""Where a feature is probed, in its widths from its centre."""

_FLOAT_MISS = 1e-12
"""A relation that misses by this share of its terms in floats is checked again, precisely."""

_MANY_FORMULAS = 10
_FLOAT_RANK, _FLOAT_ROUNDING = 1e-8, 1e-13
"""Rows of floats are independent by the first margin, if they are right to the second."""

_CLEAR_RANK = 1e-9
"""Singular values over this show independence without any long arithmetic."""

_IRRATIONAL_DEGREE = 12
"""Past this degree, exact algebra on the long expansions of numbers such as pi is too slow."""


Allowed: TypeAlias = "sympy.Expr | bytes | None"
"""Where a prior is not zero, in a form that a cache can hold: on an interval its logarithm, and on
a finite domain the bytes of those positions. None allows the whole domain."""


def allowed_by(prior: "Prior | None", domain: Domain) -> Allowed:
    if prior is None:
        return None
    if isinstance(domain, FiniteDomain):
        positive = prior.logs(domain.values) > -np.inf
        return None if positive.all() else domain.values[positive].tobytes()
    if not prior.searched:
        return None
    import sympy

    formula = sympy.Add(*prior.searched)
    return formula if formula.has(sympy.Piecewise, sympy.Max, sympy.Min, sympy.sign) else None


def _states(domain: FiniteDomain, allowed: Allowed) -> Floats:
    return domain.values if allowed is None else np.frombuffer(allowed).copy()


@functools.cache
def span_of_powers(order: int) -> Span:
    return Span(Powers(order), identity(order + 1), is_identity=True)


def find_span(formulas: "Expressions", domain: Domain, allowed: Allowed = None) -> Span:
    """Polynomials in x are reduced exactly, and any other formulas by their values."""
    if isinstance(domain, Run):
        domain = telling_points(domain, formulas if allowed is None else (*formulas, allowed))
        if allowed is not None:
            positive = domain.float_table((allowed,), domain.values)[0] > -np.inf
            allowed = domain.values[positive].tobytes()
    if not isinstance(domain, Rows):
        return _remembered_span(formulas, domain, allowed)
    # A cache would keep a large table alive.
    rows = None if allowed is None else _states(domain, allowed).astype(np.int64)
    return span_in_floats(formulas, domain, rows) or _exact_span(formulas, domain, allowed)


@uses_sympy
def _exact_span(formulas: "Expressions", support: Domain, allowed: Allowed) -> Span:
    from symme.problem.orthogonal_span import orthogonal_span

    if span := orthogonal_span(formulas, support, _expand):
        return span
    coefficients = _coefficients(formulas) if isinstance(support, Support) else None
    polynomial = coefficients is not None
    if coefficients is None or (
        isinstance(support, Points) and len(_states(support, allowed)) < coefficients.shape[1]
    ):
        independent, transform = _numerical_rank(formulas, support, allowed)
    else:
        noise = ZERO if all(map(_is_rational, formulas)) else mpq(10) ** -MAX_DIGITS
        independent, _, transform = eliminate(coefficients, noise)
    relations = tuple(transform[row] for row in range(len(transform)) if row not in independent)
    matrix = identity(len(transform))[independent]
    if coefficients is not None and not coefficients[independent, len(independent) :].any():
        to_powers = inverse(coefficients[independent, : len(independent)]) @ matrix
        plain = not relations and bool((to_powers == matrix).all())
        return Span(Powers(len(independent) - 1), to_powers, relations, plain)
    kept = tuple(formulas[row - 1] for row in independent[1:])
    return Span(Formulas(kept, polynomial), matrix, relations, is_identity=not relations)


_remembered_span = functools.lru_cache(maxsize=512)(_exact_span)


def require_degree(degree: int) -> None:
    if degree > MAX_ORDER:
        raise InputError(f"A constraint has degree {degree}; the limit is {MAX_ORDER}.")


def _is_rational(polynomial: "sympy.Expr") -> bool:
    if polynomial.is_Atom:
        return polynomial.is_Rational or polynomial.is_Symbol
    whole = (
        polynomial.is_Add or polynomial.is_Mul or (polynomial.is_Pow and polynomial.exp.is_Integer)
    )
    return whole and all(map(_is_rational, polynomial.args))


def _coefficients(formulas: "Expressions") -> Objects | None:
    """Rows of coefficients of 1 and the formulas, if all are polynomials."""
    from symme.problem.formulas import growth

    if not all(_is_rational(g) or growth(g) <= _IRRATIONAL_DEGREE for g in formulas):
        return None
    polynomials = [exact_array([1])]
    for formula in formulas:
        if (polynomial := _expand(formula)) is None:
            return None
        polynomials.append(polynomial[: np.flatnonzero(polynomial).max(initial=0) + 1])
    require_degree(max(map(len, polynomials)) - 1)
    return _stacked(polynomials)


def _expand(formula: "sympy.Expr") -> Objects | None:
    """The coefficients, lowest power first. SymPy's `Poly` would expand the constants too."""
    if not formula.free_symbols:
        return exact_array([read_bound(formula, "A constant in a formula")])
    if formula.is_Symbol:
        return exact_array([0, 1])
    from symme.problem.formulas import is_whole_power

    power = is_whole_power(formula)
    if not (power or formula.is_Add or formula.is_Mul):
        return None
    parts = []
    for argument in [formula.base] if power else formula.args:
        if (part := _expand(argument)) is None:
            return None
        parts.append(part)
    if formula.is_Add:
        return _stacked(parts).sum(axis=0)
    return functools.reduce(np.convolve, parts * int(formula.exp) if power else parts)


def _stacked(polynomials: list[Objects]) -> Objects:
    rows = np.full((len(polynomials), max(map(len, polynomials))), ZERO, dtype=object)
    for row, polynomial in zip(rows, polynomials, strict=True):
        row[: len(polynomial)] = polynomial
    return rows


def _numerical_rank(
    formulas: "Expressions", support: Domain, allowed: Allowed
) -> tuple[list[int], Objects]:
    """Eliminate on a table of 200-digit values, which finds identities such as sin² + cos² = 1."""
    x, floats, chosen = probes(formulas, support, allowed)
    columns = sorted(chosen)
    if _plainly_independent(formulas, support, x[columns], floats[:, columns]):
        return list(range(len(floats))), identity(len(floats))
    table = _exact_table(formulas, support, x[columns])
    independent, transform = _reduce(table)
    while len(independent) < len(table):
        # A relation that holds on the chosen points may fail on one of the others.
        relations = to_floats(np.delete(transform, independent, axis=0))
        with np.errstate(all="ignore"):
            misses = np.nan_to_num(
                abs(relations @ floats) - _FLOAT_MISS * (abs(relations) @ abs(floats))
            )
        doubtful = set(misses.argmax(axis=1)[misses.max(axis=1) > 0]) - chosen
        if not doubtful:
            break
        chosen |= doubtful
        table = np.hstack([table, _exact_table(formulas, support, x[list(doubtful)])])
        independent, transform = _reduce(table)
    return independent, transform


def _plainly_independent(formulas: "Expressions", domain: Domain, x: Floats, table: Floats) -> bool:
    """Whether floats show full rank, and mpmath bears out four entries of each row."""
    sizes = abs(table).max(axis=1)
    if len(formulas) < _MANY_FORMULAS or not (np.isfinite(sizes) & (sizes > 0)).all():
        return False
    if np.linalg.matrix_rank(table / sizes[:, None], tol=_FLOAT_RANK) < len(table):
        return False
    mp = context(_DIGITS // 2)
    for formula, row, size in zip(formulas, table[1:], sizes[1:], strict=True):
        function, nonzero = domain.mp_function((formula,), mp), np.flatnonzero(row)
        for column in {abs(row).argmax(), *nonzero[[0, len(nonzero) // 2, -1]]}:
            value = function(to_mp(domain.at(float(x[column])), mp))[0]
            if not abs(value - row[column]) <= _FLOAT_ROUNDING * size:
                return False
    return True


def probes(
    formulas: "Expressions", domain: Domain, allowed: Allowed
) -> tuple[Floats, Floats, set[int]]:
    """Positions at which to compare the functions, their values there, and those to start on."""
    if isinstance(domain, Interval):
        x, values, inner = _interval_probes(formulas, domain, allowed)
        chosen = np.flatnonzero(inner)
    else:
        assert isinstance(domain, FiniteDomain)
        x, chosen = _states(domain, allowed), np.empty(0, np.int64)
        values = domain.float_table(formulas, x)
        invalid = ~np.isfinite(values) | _overflows(formulas, domain, x, values)
        _require_defined(formulas, domain, x, invalid)
    if not len(chosen):
        chosen = np.linspace(0, len(x) - 1, len(formulas) + _SPARE_PROBES).astype(np.int64)
    return x, np.vstack([np.ones(len(x)), values]), set(chosen.tolist())


def _interval_probes(
    formulas: "Expressions", support: Interval, allowed: Allowed
) -> tuple[Floats, Floats, Mask]:
    """Points within each smooth piece, which the mask marks, and then points at every scale."""
    from symme.problem.breakpoints import find_breaks, interior_points
    from symme.problem.features import find_features

    breaks = find_breaks(formulas if allowed is None else (*formulas, allowed), support)[1]
    # The prior may allow only one piece.
    count = 1 + math.ceil(len(formulas) / (len(breaks) + 1 if allowed is None else 1))
    core = np.array(interior_points(support, breaks, count), dtype=np.float64)
    edges = [*support.floats(), *(float(each.point) for each in breaks)]
    # A function that is zero to 200 digits almost everywhere is not so on its own peak.
    peaks = np.array([c + w * _ON_A_FEATURE for c, w in find_features(formulas, support)]).ravel()
    core = np.append(core, peaks[(edges[0] < peaks) & (peaks < edges[1])])
    x = np.concatenate([core, _at_every_scale(support, edges[:_MAX_CENTRES])])
    inner, values = np.arange(len(x)) < len(core), support.float_table(formulas, x)
    # What a function does at a single point has no weight.
    usable = ~np.isin(x, edges) & ~_overflows(formulas, support, x, values, inner)
    usable &= inner | np.isfinite(values).all(axis=0)
    if allowed is not None:
        usable &= support.float_table((allowed,), x)[0] > -np.inf
    if not usable.any():
        raise InputError("A formula overflows on the support. Rescale the variable.")
    return x[usable], values[:, usable], inner[usable]


def _at_every_scale(support: Interval, centres: list[float]) -> Floats:
    """Points of the closed support on ladders about 0 and the centres."""
    lower, upper = support.floats()
    ladder = np.geomspace(1e-30, 1e30, 121)
    grids = [np.linspace(lower, upper, 81)] if support.bounded else []
    for centre in filter(math.isfinite, {0.0, *centres}):
        # Steps of a few roundings would show only noise.
        steps = np.append(ladder[ladder > 1e-13 * abs(centre)], 0)
        grids += [centre - steps, centre + steps]
    return np.unique(np.clip(np.concatenate(grids), lower, upper))


def _overflows(
    formulas: "Expressions", domain: Domain, x: Floats, values: Floats, strict: Mask | bool = True
) -> Mask:
    """Where mpmath would spend without bound, on a tower of exponentials that overflows floats.

    At the `strict` points, a tower that is not real is an error.
    """
    import sympy

    towers = {
        part
        for formula in formulas
        for call in formula.atoms(sympy.Function, sympy.Pow)
        for argument in call.args[call.is_Pow :]
        for part in argument.atoms(sympy.exp, sympy.sinh, sympy.cosh, sympy.Pow)
    }
    inner = domain.float_table(tuple(towers), x)
    huge = np.isinf(np.vstack([values, inner])).any(axis=0)
    # A complex tower would overflow unseen.
    unreal = np.isnan(values) & np.isnan(inner).any(axis=0) & ~huge & strict
    _require_defined(formulas, domain, x, unreal)
    return huge


def _exact_table(formulas: "Expressions", domain: Domain, positions: Floats) -> Objects:
    points = list(map(domain.at, positions.tolist()))

    table = np.full((len(formulas) + 1, len(points)), ONE, dtype=object)
    coarse, fine = context(_DIGITS // 2), context(_DIGITS)
    tiny = fine.mpf("1e-20000")
    for row, formula in enumerate(formulas, 1):
        roughly, finely = (domain.mp_function((formula,), mp) for mp in (coarse, fine))
        for column, point in enumerate(points):
            value = finely(to_mp(point, fine))[0]
            if not (hasattr(value, "_mpf_") and fine.isfinite(value)):
                raise _undefined(formula, domain.place(float(point)))
            # What changes with the precision is rounding noise, as in sin(pi*x) at whole x.
            noise = abs(value) < tiny or abs(value - roughly(to_mp(point, coarse))[0]) > abs(value)
            table[row, column] = ZERO if noise else from_mp(value)
    return table


def _reduce(table: Objects) -> tuple[list[int], Objects]:
    """The independent rows, and the transform whose other rows are the relations."""
    sizes = abs(table).max(axis=1)
    sizes[sizes == 0] = ONE
    if np.linalg.matrix_rank(to_floats(table / sizes[:, None]), tol=_CLEAR_RANK) == len(table):
        return list(range(len(table))), identity(len(table))
    # Exact elimination would add 200 digits to every entry at each step.
    with gmpy2.context(precision=4 * _DIGITS):
        rounded = np.frompyfunc(lambda value: mpfr(value), 1, 1)(table)
        independent, _, transform = eliminate(rounded, mpq(10) ** (20 - _DIGITS))
    transform = exact_array(transform)
    terms = abs(transform) * sizes
    negligible = terms * 10 ** (_DIGITS // 2) < terms.max(axis=1, keepdims=True)
    transform[np.tril(negligible, -1)] = ZERO
    return independent, transform


def _require_defined(formulas: "Expressions", domain: Domain, x: Floats, invalid: Mask) -> None:
    if invalid.any():
        row, column = np.argwhere(invalid)[0]
        raise _undefined(formulas[row], domain.place(x[column]))


def _undefined(formula: "sympy.Expr", place: str) -> InputError:
    return InputError(
        f"{formula} is not a finite real number at {place}, which is in the support."
        " Narrow the support, or change the formula."
    )
