"""Where panels must end, so that no smooth peak or ridge of a formula lies between the nodes."""

import functools
from collections.abc import Iterator

import numpy as np
import sympy
from gmpy2 import mpq

from symme._core.numbers import Floats, rational
from symme._core.threads import uses_sympy
from symme.errors import ConvergenceError
from symme.problem.domains import Interval
from symme.problem.enclosures import enclose
from symme.problem.evaluation import Expressions
from symme.problem.features import find_features, narrow_cells
from symme.problem.formulas import X
from symme.problem.subdivision import Cells, TooManyCellsError

Window = tuple[tuple[float, float], ...]
"""The least and the greatest value of each variable."""

MAX_EDGES = 200
"""On one axis. A grid with more would pass its limit on nodes."""

_CELLS_PER_PANEL = 10
"""A panel is at most this many of its narrow cells wide, so that a node falls in each."""

_NARROW_RIDGE = 1 / 100
"""A ridge wider than this share of the window is plain to see on any grid."""

_RIDGE_EDGES = np.array([-30.0, -5.0, 5.0, 30.0])
"""The cuts along a ridge, in its widths."""

_BESIDE_ZERO = 64
"""A cell whose ends differ by more than this factor comes from bisecting towards 0."""


@functools.lru_cache(maxsize=256)
@uses_sympy
def find_peaks(
    formulas: Expressions, symbols: Expressions, window: Window
) -> tuple[list[list[float]], Expressions]:
    """The edges on each axis, and formulas that change sign beside each straight, slanted ridge."""
    box, ridges = Cells.covering(*window), dict(pair for g in formulas for pair in _ridges(g))
    flat = dict.fromkeys(ridges, sympy.S.One)
    try:
        parts = [narrow_cells(_without_logs(g.xreplace(flat)), symbols, box) for g in formulas]
    except TooManyCellsError:
        raise _too_fine() from None
    cells = Cells.joined([box, *parts])
    edges = [_edges(lower, upper, *ends) for lower, upper, ends in zip(*cells, window, strict=True)]
    switches: list[sympy.Expr] = []
    for part, line in ridges.items():
        low, high = (float(end[0]) for end in enclose(line, symbols, *box))
        across = Interval(mpq(low), mpq(high))
        for centre, width in find_features((part.xreplace({line: X}),), across):
            if width < _NARROW_RIDGE * (high - low):
                levels = (mpq(at) for at in centre + width * _RIDGE_EDGES if low < at < high)
                switches += [sympy.sign(line - rational(level)) for level in levels]
    return edges, tuple(switches)


def _without_logs(formula: sympy.Expr) -> sympy.Expr:
    """A logarithm has only the peaks of its argument, unless that is a polynomial that dips."""
    if isinstance(formula, sympy.log) and not formula.args[0].is_polynomial():
        return formula.args[0]
    if formula.is_Add or formula.is_Mul:
        return formula.func(*map(_without_logs, formula.args), evaluate=False)
    return formula


def _ridges(part: sympy.Basic) -> Iterator[tuple[sympy.Expr, sympy.Expr]]:
    """The calls and powers that depend on just one linear form in several variables, with it."""
    if len(part.free_symbols) < 2:
        return
    if (part.is_Function or part.is_Pow) and not part.is_Piecewise:
        for line in filter(_is_slanted, sympy.ordered(part.atoms(sympy.Add))):
            if len(part.xreplace({line: sympy.Dummy(real=True)}).free_symbols) == 1:
                yield part, line
                return
    for argument in part.args:
        yield from _ridges(argument)


def _is_slanted(total: sympy.Expr) -> bool:
    symbols = total.free_symbols
    return len(symbols) > 1 and all(total.diff(symbol).is_number for symbol in symbols)


def _edges(lower: Floats, upper: Floats, first: float, last: float) -> list[float]:
    """The fewest edges within (first, last) for which no panel is far wider than a cell on it."""
    narrow = (upper - lower) * _CELLS_PER_PANEL < last - first
    lower, upper = lower[narrow], upper[narrow]
    near, far = np.sort(np.abs([lower, upper]), axis=0)
    if (beside_zero := near * _BESIDE_ZERO < far).any():
        reach = far[beside_zero].max()
        lower, upper = np.append(lower[~beside_zero], -reach), np.append(upper[~beside_zero], reach)
    widest, edges = (upper - lower) * _CELLS_PER_PANEL, [first]
    while (ahead := upper > edges[-1]).any():
        edge = np.maximum(lower, edges[-1] + widest)[ahead].min()
        if edge >= last:
            break
        edges.append(float(edge))
        if len(edges) > MAX_EDGES:
            raise _too_fine()
    return edges[1:]


def _too_fine() -> ConvergenceError:
    return ConvergenceError(
        "A formula has a ridge along a curve, or very many peaks, too narrow for a grid in several"
        " variables. Widen them, or change the variables so that they lie along an axis."
    )
