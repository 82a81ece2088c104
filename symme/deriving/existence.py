"""The values that some density on the support has: the interior of the convex hull of g(x).

If Z is finite on an open set and nowhere else, these are exactly the values for which the entropy
has a maximum. Otherwise they include those values.
"""

import itertools
import math
from dataclasses import dataclass

import sympy
from sympy import oo

from symme.deriving.algebra import factored, raised, substituted, tidy
from symme.deriving.integrals import pieces
from symme.deriving.partition import MAX_WRITTEN_OUT, is_simplex, written_out
from symme.deriving.signs import Signs
from symme.deriving.statement import Expressions, Statement
from symme.deriving.terms import Span, line, sign_of

Range = tuple[sympy.Expr, sympy.Expr]

_MAX_FACETS = 500
"""The most candidates for a polytope's facets that are tried."""
_MAX_PAIRED = 4
"""With more constraints, their pairs are too many to be worth stating."""


@dataclass(frozen=True)
class Hull:
    positive: Expressions
    """Functions of the values that are positive inside it."""
    exact: bool
    """Whether they are all positive only there."""


def ranges(statement: Statement) -> list[Range | None]:
    """The bounds of each function on the support, where they are known and differ."""
    functions = statement.jaynes.functions
    found: list[Range | None]
    if table := _table(statement):
        found = [(sympy.Min(*column), sympy.Max(*column)) for column in zip(*table, strict=True)]
    else:
        found = [_range(function, statement) for function in functions]
    return [ends if ends and ends[0] != ends[1] else None for ends in found]


def hull(statement: Statement, values: Expressions) -> Hull:
    """`values` are symbols, one for each function."""
    functions, axis = statement.jaynes.functions, statement.axes[0]
    bounds = ranges(statement)
    within = tuple(
        gap
        for ends, value in zip(bounds, values, strict=True)
        for gap in ((value - ends[0], ends[1] - value) if ends else ())
        if not gap.has(oo, -oo)
    )
    if is_simplex(statement):
        return Hull((1 - sum(map(sympy.exp, values)),), True)
    if len(statement.axes) > 1:
        return Hull(within, not functions)
    table = _table(statement)
    if len(functions) < 2:
        # On a long run of integers, only a monotone function is sure to reach its bounds.
        folds = axis.discrete and not table and sympy.Tuple(*functions).has(sympy.Pow, sympy.Abs)
        return Hull(within, all(bounds) and not folds)
    span = Span(axis.variable, axis.lower, axis.upper)
    corners = [(1, *row) for row in table] if axis.discrete else _corners(functions, span)
    if facets := _facets(corners, values):
        return Hull(facets, True)
    if axis.discrete or len(functions) > _MAX_PAIRED:
        return Hull(within, False)
    if _is_circle(functions, bounds):
        return Hull((1 - values[0] ** 2 - values[1] ** 2,), True)
    positive, exact = list(within), False
    for pair in itertools.combinations(range(len(functions)), 2):
        for r, s in (pair, pair[::-1]):
            if curve := _curve((functions[r], functions[s]), (values[r], values[s]), span):
                positive += curve.positive
                exact = curve.exact and len(functions) == 2 and bounds[r] is not None
                if exact:  # The other function's bounds follow from these.
                    positive = [*(gap for gap in within if gap.has(values[r])), *curve.positive]
                break
    return Hull(tuple(positive), exact)


def _table(statement: Statement) -> list[Expressions]:
    """The functions at each point that the prior allows, if there are few points."""
    jaynes = statement.jaynes
    columns = [
        written_out(column, statement.axes[0], MAX_WRITTEN_OUT)
        for column in (jaynes.prior, *jaynes.functions)
    ]
    return [row[1:] for row in zip(*columns, strict=False) if row[0] != 0]


def _range(function: sympy.Expr, statement: Statement) -> Range | None:
    axis, *others = (axis for axis in statement.axes if function.has(axis.variable))
    if others or sympy.Tuple(axis.lower, axis.upper).has(*statement.variables):
        return None
    parts = pieces(function, Span(axis.variable, axis.lower, axis.upper)) or []
    images = [image for part, span in parts if (image := _image(part, span))]
    if not parts or len(images) < len(parts):
        return None
    lows, highs = zip(*images, strict=True)
    return sympy.Min(*lows), sympy.Max(*highs)


def _image(function: sympy.Expr, span: Span) -> Range | None:
    """Interval arithmetic, which is exact since the variable must appear only once."""
    x = span.x
    if not function.has(x):
        return function, function
    if found := line(function, x):
        if not (side := sign_of(found[0])):
            return None
        ends = (span.lower, span.upper)
        low, high = (side * e if e.is_infinite else tidy(found[0] * (e - found[1])) for e in ends)
        return (low, high) if side > 0 else (high, low)
    inner, *others = (part for part in function.args if part.has(x))
    if others or not isinstance(inner, sympy.Expr) or not (image := _image(inner, span)):
        return None
    low, high = image
    if function.func in (sympy.cos, sympy.sin):
        whole = (high - low - 2 * sympy.pi).is_extended_nonnegative
        return (sympy.S.NegativeOne, sympy.S.One) if whole else None
    if function.func in (sympy.Abs, sympy.cosh) or (function.is_Pow and function.exp.is_even):
        if low.is_extended_negative and high.is_extended_positive:
            low, high = sympy.S.Zero, sympy.Max(-low, high)
        elif high.is_nonpositive:
            low, high = -high, -low
    if function.is_Add or function.func is sympy.exp:
        side = 1
    elif function.is_Mul:
        side = sign_of(function / inner)
    elif not low.is_nonnegative:
        return None
    elif function.is_Pow and inner == function.base:
        side = sign_of(function.exp)
    else:
        side = 1 if function.func in (sympy.log, sympy.Abs, sympy.cosh) else None
    if not side:
        return None
    least, most = (substituted(function, {inner: end}) for end in (low, high)[::side])
    return (-oo if least.is_infinite else least), (oo if most.is_infinite else most)


def _corners(functions: Expressions, span: Span) -> list[Expressions]:
    """For piecewise linear functions, (1, g) at each corner and (0, direction) for each ray."""
    corners = []
    for part, piece in pieces(sympy.Tuple(*functions), span) or []:
        slopes = [function.diff(span.x) for function in part]
        if not all(slope.is_number for slope in slopes):
            return []
        for end in (piece.lower, piece.upper):
            ray = (0, *(sympy.sign(end) * slope for slope in slopes))
            corners.append(ray if end.is_infinite else (1, *part.xreplace({span.x: end})))
    return corners


def _facets(corners: list[Expressions], values: Expressions) -> Expressions:
    """The inequalities of the polytope with these corners. None if it is flat or too large."""
    matrix = sympy.Matrix(list(dict.fromkeys(corners)))
    size = len(values)
    if not corners or not all(entry.is_Rational for entry in matrix):
        return ()
    if math.comb(matrix.rows, size) > _MAX_FACETS or matrix.rank() <= size:
        return ()
    facets = []
    for rows in itertools.combinations(range(matrix.rows), size):
        normal, *others = matrix[list(rows), :].nullspace()
        sides = {sympy.sign(height) for height in matrix * normal} - {0}
        if not others and len(sides) == 1:
            facets.append((sides.pop() * normal.dot([1, *values])).as_content_primitive()[1])
    return tuple(dict.fromkeys(facets))


def _is_circle(functions: Expressions, bounds: list[Range | None]) -> bool:
    kinds, angles = ({getattr(g, name) for g in functions} for name in ("func", "args"))
    return kinds == {sympy.cos, sympy.sin} and len(angles) == 1 and all(bounds)


def _curve(functions: Range, values: Range, span: Span) -> Hull | None:
    """Where g2 is a strictly convex or concave function of g1: between the curve and its chord."""
    x, pair = span.x, sympy.Tuple(*functions)
    if span.lower == -span.upper and pair.xreplace({x: -x}) == pair:
        span = Span(x, sympy.S.Zero, span.upper)
    parts = pieces(pair, span)
    if not parts or len(parts) > 1:
        return None
    first, second = parts[0][0]
    direction = _sign_on(first.diff(x), span)
    if not direction or (root := _inverse(first, values[0], span)) is None:
        return None
    slope = factored(second.diff(x) / first.diff(x))
    if not (bend := _sign_on(direction * slope.diff(x), span)):
        return None
    inside = bend * (values[1] - substituted(second, {x: root}))
    ends = {end: substituted(parts[0][0], {x: end}) for end in (span.lower, span.upper)}
    if sympy.Tuple(*ends.values()).has(sympy.nan):
        return Hull((inside,), False)
    far = [end for end, point in ends.items() if point.has(oo, -oo, sympy.zoo)]
    near = [point for end, point in ends.items() if end not in far]
    if len(near) == 2:
        slope = tidy((near[1][1] - near[0][1]) / (near[1][0] - near[0][0]))
    elif near and ends[far[0]][0].has(oo, -oo, sympy.zoo):
        slope = slope.xreplace({x: far[0]})
    else:
        return Hull((inside,), True)
    if slope.has(oo, -oo, sympy.zoo, sympy.nan):
        return Hull((inside,), not slope.has(sympy.nan))
    chord = near[0][1] + slope * (values[0] - near[0][0])
    return Hull((inside, tidy(bend * (chord - values[1]))), True)


def _sign_on(function: sympy.Expr, span: Span) -> int | None:
    """The sign throughout the span, which is written as a function of positive numbers."""
    p, width = sympy.symbols("_place _width", positive=True)
    if len(span.finite_ends) == 2:
        if span.upper.is_Symbol and not span.lower.has(span.upper):
            function = function.xreplace({span.upper: span.lower + width})
            span = Span(span.x, span.lower, span.lower + width)
        length = span.upper - span.lower
        place = span.lower + (length if length.is_positive else width) * p / (1 + p)
    elif span.finite_ends:
        place = span.lower + p if span.upper == oo else span.upper - p
    else:
        place = span.x
    return Signs().of(function.xreplace({span.x: place}))


def _inverse(function: sympy.Expr, value: sympy.Expr, span: Span) -> sympy.Expr | None:
    """The x at which a monotone function has this value."""
    while function != span.x:
        inner, *others = (part for part in function.args if part.has(span.x))
        if others:
            return None
        if function.is_Add:
            value -= function - inner
        elif function.is_Mul:
            value /= function / inner
        elif function.is_Pow and inner == function.base and _sign_on(inner, span) == 1:
            value = raised(value, 1 / function.exp)
        elif function.func in (sympy.log, sympy.exp):
            value = function.inverse()(value)
        else:
            return None
        function = inner
    return value
