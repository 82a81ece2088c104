"""Formulas at the nodes of a grid, which may lie nearer to a singular point than a float x can."""

import functools

import sympy

from symme._core.numbers import Floats
from symme._core.threads import uses_sympy
from symme.problem.constraints import formula_table
from symme.problem.evaluation import Expressions, float_rows
from symme.problem.formulas import X, symbol
from symme.quadrature.tensor import Coordinate
from symme.quadrature.tensor_sums import Integrand


def formula_integrand(formulas: Expressions, names: tuple[str, ...]) -> Integrand:
    return lambda points: formula_rows(formulas, names, points).reshape(len(formulas), -1)


def formula_rows(formulas: Expressions, names: tuple[str, ...], points: list[Coordinate]) -> Floats:
    """Each formula at the points. Its parts in one variable are taken from that axis's anchors."""
    symbols, columns = tuple(map(symbol, names)), [at.x for at in points]
    for own, at in zip(map(symbol, names), points, strict=True):
        if at.nodes is not None and any(origin is not None for origin in at.nodes.anchors.origins):
            formulas, stand_ins, parts = _without_parts_in(formulas, own)
            symbols += stand_ins
            columns += [row.reshape(at.x.shape) for row in formula_table(parts, at.nodes)[1:]]
    return float_rows(formulas, symbols, columns)


@functools.lru_cache(maxsize=256)
@uses_sympy
def _without_parts_in(
    formulas: Expressions, variable: sympy.Symbol
) -> tuple[Expressions, Expressions, Expressions]:
    """The formulas with a stand-in for each part in this variable alone, those, and the parts."""
    found: dict[sympy.Expr, sympy.Symbol] = {}
    for formula in formulas:
        walk = sympy.preorder_traversal(formula)
        for part in walk:
            if isinstance(part, sympy.Expr) and part.args and part.free_symbols == {variable}:
                found.setdefault(part, sympy.Dummy(real=True))
                walk.skip()
    parts = tuple(part.xreplace({variable: X}) for part in found)
    return tuple(formula.xreplace(found) for formula in formulas), tuple(found.values()), parts
