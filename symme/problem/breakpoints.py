"""Finding a formula's kinks, jumps, singular points and narrow features from its expression."""

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy
from gmpy2 import mpq

from symme._core.numbers import EPSILON, Context, Exact, Floats, context, is_infinite
from symme._core.threads import uses_sympy
from symme.errors import InputError
from symme.problem.arguments import read_bound
from symme.problem.domains import Interval
from symme.problem.evaluation import Expressions, float_table, mp_function, sign_changes
from symme.problem.formulas import X, growth, is_whole_power
from symme.problem.limits import IRRATIONAL_DIGITS, MAX_BREAKS
from symme.problem.narrow_peaks import find_features

MAX_CENTRES = 40
"""The most points about which a grid looks at every scale."""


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
    for cut in _feature_cuts(formulas, Interval(*ends), found):
        found[cut] = Break(mpq(cut))
    if len(found) > MAX_BREAKS:
        raise _too_many()
    return Interval(*ends), tuple(found[point] for point in sorted(found))


def _feature_cuts(
    formulas: Expressions, support: Interval, known: dict[float, Break]
) -> list[float]:
    """Cuts about each narrow smooth feature, so that panels of its own size lie on it."""
    lower, upper = support.floats()
    grid = probe_grid(support, list(known)[:MAX_CENTRES], per_decade=20)
    features = {each for formula in formulas for each in find_features(formula, grid)}
    cuts = [lower, upper, *known]
    for centre, width in sorted(features, key=lambda each: each[::-1]):
        # Panels of every size already lie beside a singular point.
        graded = any(b.origin is not None and abs(centre - x) < 8 * width for x, b in known.items())
        if 1e-13 * abs(centre) < width < (upper - lower) / 200 and not graded:
            # A round centre keeps an exact zero from moving to 1e-30.
            centre = round(centre / width * 64) * width / 64
            for cut in (centre - 8 * width, centre, centre + 8 * width):
                if lower < cut < upper and min(abs(cut - other) for other in cuts) > 2 * width:
                    cuts.append(cut)
    return cuts[2 + len(known) :]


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
    if not inner.has(X) or inner.is_positive:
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
    return _scan(inner, support)


def _scan(inner: sympy.Expr, support: Interval) -> list[sympy.Expr]:
    """Zeros that a fine grid shows, as changes of sign or as dips, polished in mpmath."""
    # Narrow features lie where a part such as x - c vanishes.
    shifts = [part for part in inner.atoms(sympy.Add) if part.is_polynomial(X) and part != inner]
    centres = [float(zero) for part in shifts if growth(part) < 2 for zero in _zeros(part, support)]
    grid = probe_grid(support, centres, 200)
    values = float_table((inner,), grid)[0]
    sizes = np.pad(abs(values), 1, constant_values=np.inf)
    beside = np.maximum(*(np.nan_to_num(part, posinf=0) for part in (sizes[:-2], sizes[2:])))
    dips = (abs(values) < sizes[:-2]) & (abs(values) <= sizes[2:]) & (abs(values) < beside / 2)
    crossings = np.sign(values[:-1]) * np.sign(values[1:]) < 0
    dips &= ~(np.append(crossings, False) | np.append(False, crossings))
    if dips.sum() + crossings.sum() > MAX_BREAKS:
        raise _too_many()
    left = sign_changes(inner, grid, np.sign(values))
    starts = [*left.tolist(), *grid[dips].tolist(), *([0.0] if 0 in grid[values == 0] else [])]
    return [zero for start in starts if (zero := _polish(inner, start)) is not None]


def probe_grid(support: Interval, centres: list[float], per_decade: int) -> Floats:
    """Points of the closed support at every scale about 0, the finite ends and the centres."""
    lower, upper = support.floats()
    ladder = np.geomspace(1e-30, 1e30, 60 * per_decade + 1)
    grids = [np.linspace(lower, upper, 40 * per_decade + 1)] if support.bounded else []
    for centre in filter(math.isfinite, {0.0, lower, upper, *centres}):
        # Steps of a few roundings would show only noise.
        steps = np.append(ladder[ladder > 1e-13 * abs(centre)], 0)
        grids += [centre - steps, centre + steps]
    return np.unique(np.clip(np.concatenate(grids), lower, upper))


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


def _too_many() -> InputError:
    return InputError(
        f"The formulas have over {MAX_BREAKS} kinks, jumps or singular points on this support."
        " Use a narrower support."
    )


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
