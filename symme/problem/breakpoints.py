"""Finding a formula's kinks, jumps and singular points from its expression."""

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy
from gmpy2 import mpq

from symme._core.numbers import EPSILON, Context, Exact, context, is_infinite, rational
from symme._core.threads import uses_sympy
from symme.errors import ConvergenceError
from symme.problem.arguments import read_bound
from symme.problem.domains import Interval
from symme.problem.evaluation import Expressions, float_table, mp_function
from symme.problem.features import find_features, too_many
from symme.problem.formulas import X, growth, is_whole_power
from symme.problem.limits import IRRATIONAL_DIGITS, MAX_BREAKS, SHARP
from symme.problem.subdivision import Cells, TooManyCellsError, possible_zeros

_LOCATED = 1e-12
"""A jump or a pole is seen as a feature within this share of its place, since formulas round."""

_FEW_WIDTHS = 8


@dataclass(frozen=True)
class Break:
    """A point where quadrature must cut the support."""

    point: Exact
    origin: sympy.Expr | None = None
    """The point in SymPy if a formula or its derivative is unbounded there, and otherwise None."""


@functools.lru_cache(maxsize=512)
@uses_sympy
def find_breaks(formulas: Expressions, support: Interval) -> tuple[Interval, tuple[Break, ...]]:
    """The breaks within the closed support, in order, and the support with its ends on them.

    An end within rounding of a break moves onto it, since the float 0.3 lies just outside the
    domain of log(x - 3/10).
    """
    found: dict[float, Break] = {}
    ends = [support.lower, support.upper]
    for inner, singular in {pair for formula in formulas for pair in switches(formula)}:
        for zero in _zeros(inner, support):
            point = read_bound(zero, "A break of a formula")
            for side, end in enumerate(ends):
                if not is_infinite(end) and abs(end - point) <= EPSILON * abs(point):
                    ends[side] = point
            inside = ends[0] <= point <= ends[1] and abs(point) < 1e300
            if inside and (singular or float(point) not in found):
                found[float(point)] = Break(point, zero if singular else None)
    found |= _sharp_features(formulas, Interval(*ends), found)
    if len(found) > MAX_BREAKS:
        raise too_many()
    return Interval(*ends), tuple(found[point] for point in sorted(found))


def _sharp_features(
    formulas: Expressions, support: Interval, known: dict[float, Break]
) -> dict[float, Break]:
    """Features so narrow that rounding x would blur them. Each is treated as a singular point."""
    found = {}
    for centre, width in find_features(formulas, support):
        if width > SHARP * abs(centre):
            continue
        reach = max(_FEW_WIDTHS * width, _LOCATED * abs(centre))
        if near := [each for at, each in known.items() if abs(at - centre) <= reach]:
            point, origin = near[0].point, near[0].origin
            found[float(point)] = Break(point, rational(point) if origin is None else origin)
        elif width >= math.ulp(centre):
            found[centre] = Break(mpq(centre), rational(mpq(centre)))
        else:
            raise ConvergenceError(
                f"Near x = {centre:.15g} a formula has a peak or a step that is narrower than the"
                " gap between floats. Shift the variable, so that this place is at 0."
            )
    return found


def switches(formula: sympy.Expr) -> Iterator[tuple[sympy.Expr, bool]]:
    """Parts at whose zeros the formula is not smooth, and whether it is singular there."""
    for part in sympy.preorder_traversal(formula):
        if not part.free_symbols or not part.args:
            continue
        first = part.args[0]
        if part.is_Relational:
            yield part.lhs - part.rhs, False
        elif isinstance(part, sympy.Abs | sympy.sign | sympy.Heaviside):
            yield first, False
        elif isinstance(part, sympy.Max | sympy.Min):
            yield from ((a - b, False) for i, a in enumerate(part.args) for b in part.args[:i])
        elif isinstance(part, sympy.floor | sympy.ceiling):
            yield sympy.sin(sympy.pi * first), False
        elif isinstance(part, sympy.log | sympy.loggamma | sympy.gamma) or (
            part.is_Pow and not is_whole_power(part)
        ):
            yield first, True
        elif isinstance(part, sympy.tan):
            yield sympy.cos(first), True
        elif isinstance(part, sympy.cot):
            yield sympy.sin(first), True
        elif isinstance(part, sympy.asin | sympy.acos | sympy.acosh | sympy.atanh):
            yield from ((first - 1, True), (first + 1, True))


def _zeros(inner: sympy.Expr, support: Interval) -> list[sympy.Expr]:
    if not inner.has(X) or inner.is_positive or isinstance(inner, sympy.erfc):
        return []
    if inner.is_Mul:
        return [zero for factor in inner.args for zero in _zeros(factor, support)]
    if inner.is_Pow or isinstance(inner, sympy.Abs):
        return _zeros(inner.args[0], support)
    if isinstance(inner, sympy.Piecewise | sympy.Max | sympy.Min):
        pieces = [getattr(piece, "expr", piece) for piece in inner.args]
        return [zero for piece in pieces for zero in _zeros(piece, support)]
    if inner.is_polynomial(X) and growth(inner) <= 8:
        polynomial = sympy.Poly(inner, X)
        if polynomial.degree() == 1:
            return [-polynomial.nth(0) / polynomial.nth(1)]
        if polynomial.domain in (sympy.ZZ, sympy.QQ):
            roots = set(polynomial.real_roots())
            if not any(root.has(sympy.CRootOf) for root in roots):
                return list(roots)
    return _isolated_zeros(inner, support)


def _isolated_zeros(inner: sympy.Expr, support: Interval) -> list[sympy.Expr]:
    """The zeros, located by enclosures so that none is missed, and polished in mpmath."""
    # A zero on an end such as pi lies beyond the float nearest to that end.
    lower, upper = support.floats()
    ends = lower - 2 * EPSILON * abs(lower), upper + 2 * EPSILON * abs(upper)
    try:
        places = possible_zeros(inner, X, Cells.covering(ends))
    except TooManyCellsError:
        raise too_many() from None
    if places.size > MAX_BREAKS:
        raise too_many()
    at_zero = (places.lower[0] <= 0) & (places.upper[0] >= 0)
    starts = np.where(at_zero, 0.0, places.middle()[0])
    # mpmath could spend without end on what overflows floats.
    starts = starts[np.isfinite(float_table((inner,), starts)[0])]
    return [zero for start in starts.tolist() if (zero := _polish(inner, start)) is not None]


def _newton(inner: sympy.Expr, start: Any, mp: Context) -> Any:
    """The zero of f/f' near the start, or None. It converges as fast where f only touches zero."""
    function = mp_function((inner,), mp)
    x, unit = mp.mpf(start), abs(float(start)) or 1.0
    step = unit * mp.mpf(10) ** -(mp.dps // 4)
    for _ in range(40):
        before, value, after = (function(x + side * step)[0] for side in (-1, 0, 1))
        if value == 0:
            return None if before == after == 0 else x
        slope, bend = (after - before) / (2 * step), (after - 2 * value + before) / step**2
        divisor = slope**2 - value * bend
        move = mp.re(value * slope / divisor) if divisor else mp.nan
        if not abs(x - move - start) <= unit:
            return None
        x -= move
        if abs(move) * unit <= step**2:
            return x if abs(x) > step else mp.zero
    return None


def _polish(inner: sympy.Expr, start: float) -> sympy.Expr | None:
    # Most false starts fail at the first, cheap, precision.
    x: Any = start
    for mp in (context(120), context(IRRATIONAL_DIGITS)):
        if (x := _newton(inner, x, mp)) is None:
            return None
    if not abs(mp_function((inner,), mp)(x)[0]) < mp.mpf(10) ** -(mp.dps // 8):
        return None
    step = abs(x) * mp.mpf(10) ** -(mp.dps // 4)
    for constant in (sympy.Integer(1), sympy.pi):
        multiple = x / mp.convert(constant.evalf(mp.dps))
        ratio = sympy.Rational(float(multiple)).limit_denominator(10**6)
        if math.isfinite(multiple) and abs(multiple * ratio.q - ratio.p) <= step:
            return ratio * constant
    return sympy.Float(sympy.Float._new(x._mpf_, mp.prec), mp.dps)


def interior_points(support: Interval, breaks: tuple[Break, ...], count: int) -> list[Any]:
    """`count` rationals with no pattern to them, in each piece between the breaks."""
    edges = sorted({support.lower, support.upper, *(each.point for each in breaks)})
    if all(map(is_infinite, edges)):
        edges.insert(1, mpq(0))
    shares = [mpq(math.fmod((index + 1) * 0.6180339887498949, 1)) for index in range(count)]
    points = []
    for left, right in itertools.pairwise(edges):
        if is_infinite(left):
            points += [right - 3 * share for share in shares]
        elif is_infinite(right):
            points += [left + 3 * share for share in shares]
        else:
            points += [left + (right - left) * share for share in shares]
    return points
