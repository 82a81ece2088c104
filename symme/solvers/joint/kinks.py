"""Where formulas in several variables have a kink, a jump or a singular point."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import sympy

from symme._core.numbers import Floats, is_infinite, rational
from symme.errors import InputError
from symme.problem.breakpoints import Break, find_breaks, switches
from symme.problem.domains import Box
from symme.problem.evaluation import Expressions, float_rows
from symme.problem.formulas import X, symbol
from symme.problem.terms import Expansion


class Kinks(NamedTuple):
    """The places at which panels must end."""

    breaks: list[tuple[Break, ...]]
    """For each axis, those at fixed values."""
    cuts: list[Expressions]
    """For each axis, the others, as formulas in the earlier variables."""


@functools.lru_cache(maxsize=256)
def find_kinks(expansion: Expansion, also: Expressions, box: Box) -> Kinks:
    """The kinks of the constraints, and `also` those of some other formulas."""
    symbols = [symbol(name) for name in box.names]
    one_variable = [list(factors) for factors in expansion.factors]
    cuts: list[dict[sympy.Expr, None]] = [{} for _ in symbols]
    # Each entry is an expression whose zeros are kinks, and whether they are singular points.
    waiting = [pair for formula in (*expansion.extras, *also) for pair in switches(formula)]
    while waiting:
        inner, singular = waiting.pop()
        used = [i for i, each in enumerate(symbols) if inner.has(each)]
        if inner.is_Mul:
            waiting += [(factor, singular) for factor in inner.args]
        elif inner.is_Pow or isinstance(inner, sympy.Abs):
            waiting.append((inner.args[0], singular))
        elif len(used) == 1:
            # `find_breaks` takes the zeros under a log as singular, and those under a sign as not.
            marker = sympy.log if singular else sympy.sign
            own = inner.xreplace({symbols[used[0]]: X})
            one_variable[used[0]].append(marker(own, evaluate=False))
        elif used and not inner.is_positive:
            axis = used[-1]
            last, side = symbols[axis], box.sides[axis]
            polynomial = inner.as_poly(last)
            if polynomial is None or polynomial.degree() > 2:
                if singular:
                    continue
                raise InputError(
                    f"A formula has a kink or a jump where {inner} = 0. That must be at most"
                    f" quadratic in {last}, the last of its variables in the support."
                )
            a, b, c = (polynomial.nth(power) for power in (2, 1, 0))
            if a == 0:
                roots = [-c / b]
            else:
                discriminant = sympy.expand(b**2 - 4 * a * c)
                waiting.append((discriminant, True))
                root = sympy.sqrt(sympy.Max(discriminant, 0))
                roots = [(-b - root) / (2 * a), (-b + root) / (2 * a)]
            # The integral over this axis has a kink where a cut meets a wall or another cut.
            walls = [rational(end) for end in (side.lower, side.upper) if not is_infinite(end)]
            others = [cut for cut in cuts[axis] if cut.is_polynomial(*symbols)]
            for met in walls + others:
                waiting.append((sympy.expand(inner.xreplace({last: met})), singular))
            cuts[axis] |= dict.fromkeys(roots)
    pairs = zip(one_variable, box.sides, strict=True)
    breaks = [find_breaks(tuple(formulas), side)[1] for formulas, side in pairs]
    return Kinks(breaks, list(map(tuple, cuts)))


@dataclass(frozen=True)
class FormulaCuts:
    """The cuts of one axis, as formulas in the variables of these names."""

    formulas: Expressions
    names: tuple[str, ...]

    def __call__(self, earlier: list[Floats]) -> Floats:
        return float_rows(self.formulas, tuple(map(symbol, self.names)), earlier)
