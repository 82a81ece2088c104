"""Where formulas in several variables have a kink, a jump or a singular point."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import sympy
from gmpy2 import mpq

from symme._core.numbers import Floats, is_infinite, rational
from symme._core.threads import uses_sympy
from symme.errors import InputError
from symme.problem.breakpoints import Break, find_breaks, switches
from symme.problem.domains import Box, Interval, Points
from symme.problem.evaluation import Expressions, float_rows
from symme.problem.features import too_many
from symme.problem.formulas import X, symbol
from symme.problem.limits import MAX_BREAKS
from symme.problem.terms import Expansion
from symme.solvers.joint.peaks import Window, find_peaks


class Kinks(NamedTuple):
    """The places at which panels must end."""

    breaks: list[tuple[Break, ...]]
    """For each axis, those at fixed values."""
    cuts: list[Expressions]
    """For each axis, the others, as formulas in the earlier variables."""

    def joined(self, other: "Kinks") -> "Kinks":
        """These and the other's. Of two breaks at one point, a singular one is kept."""
        breaks = []
        for own, others in zip(self.breaks, other.breaks, strict=True):
            both = sorted((*own, *others), key=lambda each: (each.point, each.origin is not None))
            breaks.append(tuple({each.point: each for each in both}.values()))
        cuts = [tuple(dict.fromkeys(a + b)) for a, b in zip(self.cuts, other.cuts, strict=True)]
        return Kinks(breaks, cuts)


KinksIn = Callable[[Window], Kinks]
"""The kinks for a grid on a window. Peaks are looked for only within it."""


def kinks_in(expansion: Expansion, also: Expressions, box: Box, window: Window) -> Kinks:
    """The kinks of the constraints and of `also`, with edges about their peaks in the window."""
    symbols = tuple(map(symbol, box.names))
    formulas = (*expansion.parts(symbols), *also)
    if not formulas:
        return find_kinks(formulas, box)
    # A region's edge may have a peak too, as in y < exp(-1e8·x²).
    inners = dict.fromkeys(
        inner for g in formulas for inner, singular in switches(g) if not singular
    )
    edges, ridges = find_peaks((*formulas, *inners), symbols, window)
    peaks = Kinks([tuple(Break(mpq(edge)) for edge in own) for own in edges], [()] * len(box))
    return find_kinks(formulas + ridges, box).joined(peaks)


@functools.lru_cache(maxsize=256)
@uses_sympy
def find_kinks(formulas: Expressions, box: Box) -> Kinks:
    """The kinks, jumps and singular points of these formulas."""
    symbols = [symbol(name) for name in box.names]
    alone = [[g.xreplace({s: X}) for g in formulas if g.free_symbols == {s}] for s in symbols]
    cuts: list[dict[sympy.Expr, None]] = [{} for _ in symbols]
    # Each entry is an expression whose zeros are kinks, and whether they are singular points.
    waiting = [pair for g in formulas if len(g.free_symbols) > 1 for pair in switches(g)]
    while waiting:
        inner, singular = waiting.pop()
        used = [i for i, each in enumerate(symbols) if inner.has(each)]
        if inner.is_Mul:
            waiting += [(factor, singular) for factor in inner.args]
        elif inner.is_Pow or isinstance(inner, sympy.Abs):
            waiting.append((inner.args[0], singular))
        elif box.discrete.keys() >= set(used):
            continue
        elif used[-1] in box.discrete:
            points = box.discrete[used[-1]]
            if not isinstance(points, Points) or len(points.values) > MAX_BREAKS:
                raise too_many()
            values = (rational(points.at(point)) for point in points.values)
            waiting += [(inner.xreplace({symbols[used[-1]]: at}), singular) for at in values]
        elif len(used) == 1:
            # `find_breaks` takes the zeros under a log as singular, and those under a sign as not.
            marker = sympy.log if singular else sympy.sign
            own = inner.xreplace({symbols[used[0]]: X})
            alone[used[0]].append(marker(own, evaluate=False))
        elif not inner.is_positive:
            axis = used[-1]
            last, side = symbols[axis], box.sides[axis]
            if not inner.is_polynomial(last) or _tidied(inner.diff(last, 3)) != 0:
                if singular:
                    continue
                raise InputError(
                    f"A formula has a kink or a jump where {inner} = 0. That must be at most"
                    f" quadratic in {last}, the last of its variables in the support."
                )
            c, b, a = (
                _tidied(inner.diff(last, n).xreplace({last: sympy.S.Zero}) / max(n, 1))
                for n in range(3)
            )
            if a == 0:
                roots = [-c / b]
            else:
                discriminant = _tidied(b**2 - 4 * a * c)
                waiting.append((discriminant, True))
                root = sympy.sqrt(sympy.Max(discriminant, 0))
                roots = [(-b - root) / (2 * a), (-b + root) / (2 * a)]
            # The integral over this axis has a kink where a cut meets a wall or another cut.
            walls = [rational(end) for end in (side.lower, side.upper) if not is_infinite(end)]
            others = [cut for cut in cuts[axis] if cut.is_polynomial(*symbols)]
            for met in walls + others:
                waiting.append((_tidied(inner.xreplace({last: met})), singular))
            cuts[axis] |= dict.fromkeys(roots)
    breaks = [
        find_breaks(tuple(own), side)[1] if own and isinstance(side, Interval) else ()
        for own, side in zip(alone, box.sides, strict=True)
    ]
    return Kinks(breaks, list(map(tuple, cuts)))


def _tidied(formula: sympy.Expr) -> sympy.Expr:
    """Multiplied out if a polynomial. Expanding exp(-1e8·(x - 1)²) would make it overflow."""
    return sympy.expand(formula) if formula.is_polynomial() else formula


@dataclass(frozen=True)
class FormulaCuts:
    """The cuts of one axis, as formulas in the variables of these names."""

    formulas: Expressions
    names: tuple[str, ...]

    def __call__(self, earlier: list[Floats]) -> Floats:
        return float_rows(self.formulas, tuple(map(symbol, self.names)), earlier)
