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
    breaks: list[tuple[Break, ...]]
    """For each axis, those at fixed values."""
    cuts: list[Expressions]
    """For each axis, the others, as formulas in the earlier variables."""


@functools.lru_cache(maxsize=256)
def find_kinks(expansion: Expansion, also: Expressions, box: Box) -> Kinks:
    """Those of the constraints and of the other formulas."""
    symbols = [symbol(name) for name in box.names]
    fixed = [list(factors) for factors in expansion.factors]
    cuts: list[dict[sympy.Expr, None]] = [{} for _ in symbols]
    waiting = [pair for formula in (*expansion.extras, *also) for pair in switches(formula)]
    while waiting:
        inner, singular = waiting.pop()
        used = [i for i, s in enumerate(symbols) if inner.has(s)]
        if inner.is_Mul or inner.is_Pow or isinstance(inner, sympy.Abs):
            waiting += [(part, singular) for part in inner.args[: None if inner.is_Mul else 1]]
        elif len(used) == 1:
            own = inner.xreplace({symbols[used[0]]: X})
            fixed[used[0]].append((sympy.log if singular else sympy.sign)(own, evaluate=False))
        elif used and not inner.is_positive:
            last, side = symbols[used[-1]], box.sides[used[-1]]
            polynomial = inner.as_poly(last)
            if polynomial is None or polynomial.degree() > 2:
                if singular:
                    continue
                raise InputError(
                    f"A formula has a kink or a jump where {inner} = 0. That must be at most"
                    f" quadratic in {last}, the last of its variables in the support."
                )
            a, b, c = (polynomial.nth(power) for power in (2, 1, 0))
            roots = [-c / b] if a == 0 else []
            if a != 0:
                waiting.append((discriminant := sympy.expand(b**2 - 4 * a * c), True))
                root = sympy.sqrt(sympy.Max(discriminant, 0))
                roots = [(-b - root) / (2 * a), (-b + root) / (2 * a)]
            # The integral over this axis has a kink where a cut meets a wall or another cut.
            ends = [rational(end) for end in (side.lower, side.upper) if not is_infinite(end)]
            others = [cut for cut in cuts[used[-1]] if cut.is_polynomial(*symbols)]
            waiting += [(sympy.expand(inner.xreplace({last: e})), singular) for e in ends + others]
            cuts[used[-1]] |= dict.fromkeys(roots)
    pairs = zip(fixed, box.sides, strict=True)
    breaks = [find_breaks(tuple(each), side)[1] for each, side in pairs]
    return Kinks(breaks, list(map(tuple, cuts)))


@dataclass(frozen=True)
class FormulaCuts:
    formulas: Expressions
    names: tuple[str, ...]

    def __call__(self, earlier: list[Floats]) -> Floats:
        return float_rows(self.formulas, tuple(map(symbol, self.names)), earlier)
