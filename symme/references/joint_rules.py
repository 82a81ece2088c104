"""Nested quadrature in two variables at any precision.

It applies a fixed rule from `rules` along each axis. The nodes number up to a million.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import gmpy2
import numpy as np
from gmpy2 import mpfr

from symme._core.numbers import Objects
from symme._core.progress import advance
from symme.problem.domains import Box
from symme.problem.evaluation import Expressions, mp_function
from symme.problem.formulas import X, symbol
from symme.problem.terms import Expansion
from symme.quadrature.tensor import Axis, TensorGrid
from symme.references.arithmetic import exp, functions, to_mpfrs

Family: TypeAlias = Callable[[int, int], tuple[Objects, Objects]]
"""From a count and a number of bits, nodes in (0, 1) and their weights."""
Rows: TypeAlias = Callable[[Objects, Objects], Objects]
"""From x and y at some points, a row of values for each function."""
_Edge: TypeAlias = tuple[mpfr, bool]
"""The end of a piece of an axis, and whether an integrand may be singular there."""

SINGULAR_NODES = 3
"""A piece with a singular end gets this many times the nodes."""


class _Line(NamedTuple):
    """A node in x, and the rule in y that goes with it."""

    x: mpfr
    weight: mpfr
    y: Objects
    weights: Objects


@dataclass(frozen=True, eq=False)
class NestedRule:
    """For each x, a rule in y that ends at the walls and at every kink."""

    box: Box
    grid: TensorGrid
    family: Family
    counts: tuple[int, ...]
    """For each axis, the nodes on a piece."""
    depth: float
    """The decades by which the nodes approach a singular point."""

    @functools.cached_property
    def lines(self) -> list[_Line]:
        frame, (outer, inner) = self.grid.frame, self.grid.axes
        side, edges, kinks = self.box.sides[1], _edges(inner), inner.cut_formulas
        unit_rule = functools.cache(self._unit_rule)
        same_for_all = None if kinks or frame.sheared else _on_pieces(edges, unit_rule, 1)
        lines = []
        for x, weight in zip(*_on_pieces(_edges(outer), unit_rule, 0), strict=True):
            drift = -frame.shear[1, 0].item() * (x - frame.centre[0].item())
            own = [(y + drift, singular) for y, singular in edges]
            lower, upper = max(own[0][0], side.lower), min(own[-1][0], side.upper)
            at_kinks = _evaluate(kinks, self.box.names[:1], x)
            own += [(y, False) for y in at_kinks if not gmpy2.is_nan(y)]
            own = [(min(max(y, lower), upper), singular) for y, singular in own]
            if lower < upper:
                lines.append(_Line(x, weight, *(same_for_all or _on_pieces(own, unit_rule, 1))))
        return lines

    def _unit_rule(self, axis: int, singular: bool) -> tuple[Objects, Objects]:
        """Nodes in (0, 1) and their weights, for a piece of this axis."""
        count, bits = self.counts[axis], gmpy2.get_context().precision
        if not singular:
            return self.family(count, bits)
        # Under the map 1/(1 + exp(-3·sinh t)), a power at an end decays doubly exponentially in t.
        nodes, weights = self.family(SINGULAR_NODES * count, bits)
        last_t = gmpy2.asinh(self.depth * gmpy2.log(10) / 3)
        exp_t = exp((2 * nodes - 1) * last_t)
        odds = exp((1 / exp_t - exp_t) * 3 / 2)
        shares = 1 / (1 + odds)
        return shares, weights * last_t * 3 * (exp_t + 1 / exp_t) * odds * shares**2


def _on_pieces(
    edges: list[_Edge], unit_rule: Callable[[int, bool], tuple[Objects, Objects]], axis: int
) -> tuple[Objects, Objects]:
    """The nodes and weights on all the pieces between these edges."""
    ends = sorted({point for point, _ in edges})
    singular = {point for point, is_singular in edges if is_singular}
    nodes, weights = [], []
    for a, b in itertools.pairwise(ends):
        shares, unit_weights = unit_rule(axis, a in singular or b in singular)
        nodes.append(a + (b - a) * shares)
        weights.append((b - a) * unit_weights)
    return np.concatenate(nodes), np.concatenate(weights)


class NestedTable:
    """Formulas on a nested rule, as terms that are a factor in x times one in y, and extras."""

    def __init__(self, rule: NestedRule, expansion: Expansion) -> None:
        self.rule, self.expansion = rule, expansion
        self.coefficients = to_mpfrs(expansion.coefficients)
        self.x_factor, self.y_factor = np.array(expansion.terms).T
        self.lines: list[tuple[Objects, Objects]] = []
        """For each line, the factors in x; and the factors in y and the extras (rows) along it."""
        tabulated: dict[int, Objects] = {}
        for x, _, y, _ in rule.lines:
            if id(y) not in tabulated:
                tabulated[id(y)] = _axis_table(expansion, 1, y)
            extras = _extras(expansion, rule.box, [x] * len(y), y)
            in_x = _axis_table(expansion, 0, np.array([x]))[:, 0]
            self.lines.append((in_x, np.vstack([tabulated[id(y)], *extras])))

    def integrals(self, weights: Objects) -> Objects:
        """∫ g·exp(-Σ weights·formulas), for g = 1 and each formula."""
        total = 0
        for (in_x, in_y), masses in zip(self.lines, self._masses(weights), strict=True):
            sums = in_y @ masses
            extras = sums[len(sums) - len(self.expansion.extras) :]
            total += np.append(in_x[self.x_factor] * sums[self.y_factor], extras)
        return self.coefficients @ total

    def means(self, weights: Objects, rows: Rows) -> tuple[Objects, Objects]:
        """The same integrals of any functions, and of their absolute values."""
        totals = sizes = np.zeros(1, dtype=object)
        for line, masses in zip(self.rule.lines, self._masses(weights), strict=True):
            values = rows(np.full(len(line.y), line.x, dtype=object), line.y)
            totals, sizes = totals + values @ masses, sizes + abs(values) @ masses
        return totals, sizes

    def _masses(self, weights: Objects) -> Iterator[Objects]:
        """For each line, the mass at its nodes."""
        own, terms = weights @ self.coefficients, len(self.x_factor)
        for line, (in_x, in_y) in zip(self.rule.lines, self.lines, strict=True):
            advance()
            # With x fixed, the exponent is a combination of the rows of `in_y`.
            along = np.zeros(len(in_y), dtype=object)
            np.add.at(along, self.y_factor, own[:terms] * in_x[self.x_factor])
            along[len(along) - len(self.expansion.extras) :] = own[terms:]
            yield exp(-along @ in_y) * line.weights * line.weight


def functions_at(expansion: Expansion, box: Box, x: Objects, y: Objects) -> Objects:
    """The terms and the extras (rows) at the points."""
    x_factor, y_factor = np.array(expansion.terms).T
    terms = _axis_table(expansion, 0, x)[x_factor] * _axis_table(expansion, 1, y)[y_factor]
    return np.vstack([terms, *_extras(expansion, box, x, y)])


def _extras(
    expansion: Expansion, box: Box, x: Iterable[mpfr], y: Iterable[mpfr]
) -> list[tuple[mpfr, ...]]:
    """The formulas that are no product of factors (rows) at the points."""
    if not expansion.extras:
        return []
    columns = [_evaluate(expansion.extras, box.names, *point) for point in zip(x, y, strict=True)]
    return list(zip(*columns, strict=True))


def _evaluate(formulas: Expressions, names: tuple[str, ...], *point: mpfr) -> list[mpfr]:
    """The formulas at one point; NaN for any that is not finite and real."""
    if not formulas:
        return []
    values = mp_function(formulas, functions(), None, tuple(map(symbol, names)))(*point)
    return [value if gmpy2.is_finite(value) else gmpy2.nan() for value in values]


def _axis_table(expansion: Expansion, axis: int, x: Objects) -> Objects:
    """The powers and the other factors (rows) of one variable."""
    advance()
    powers = [x**k for k in range(expansion.degrees[axis] + 1)]
    factors = [_evaluate(expansion.factors[axis], (X.name,), at) for at in x]
    return np.vstack([*powers, *zip(*factors, strict=True)])


def _edges(axis: Axis) -> list[_Edge]:
    anchors = axis.mesh.anchors
    return [(mpfr(p), o is not None) for p, o in zip(anchors.points, anchors.origins, strict=True)]
