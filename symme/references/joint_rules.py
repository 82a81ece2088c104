"""Nested quadrature in two variables at any precision, on gmpy2's floats."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gmpy2
import numpy as np
from gmpy2 import mpfr, mpq

from symme._core.numbers import Objects, context, from_mp, to_mp
from symme.problem.domains import Box
from symme.problem.evaluation import Expressions, mp_function
from symme.problem.formulas import X, symbol
from symme.problem.terms import Expansion
from symme.quadrature.tensor import Axis, TensorGrid
from symme.references.quadrature import exact_gauss

Family = Callable[[int, int], tuple[Objects, Objects]]
"""From a count and a number of bits, nodes in (0, 1) and their weights."""
real = np.frompyfunc(lambda value: mpfr(value), 1, 1)
exp = np.frompyfunc(gmpy2.exp, 1, 1)


def legendre(count: int, bits: int) -> tuple[Objects, Objects]:
    nodes, weights, *_ = exact_gauss(count, bits)
    return real(nodes), real(weights)


@functools.lru_cache(maxsize=32)
def fejer(half: int, bits: int) -> tuple[Objects, Objects]:
    """Fejér's first rule, on twice as many Chebyshev points, which matches Gauss's degree."""
    count = 2 * half
    cosines = np.array([gmpy2.cos(gmpy2.const_pi() * k / (2 * count)) for k in range(4 * count)])
    odd, j = 2 * np.arange(half) + 1, np.arange(1, half + 1)
    weights = (1 - cosines[np.outer(odd, 2 * j) % (4 * count)] @ (2 / real(4 * j * j - 1))) / count
    x = cosines[odd]
    return np.concatenate([1 - x, 1 + x[::-1]]) / 2, np.concatenate([weights, weights[::-1]])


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
    def lines(self) -> list[tuple[Any, Any, Objects, Objects]]:
        """Each x with its weight, and the y with theirs."""
        frame, inner = self.grid.frame, self.grid.axes[1]
        side, edges = self.box.sides[1], _edges(inner)
        cuts = inner.cut_formulas
        shared = self._nodes(edges, 1) if not (cuts or frame.sheared) else None
        lines = []
        for x, weight in zip(*self._nodes(_edges(self.grid.axes[0]), 0), strict=True):
            drift = -frame.shear[1, 0].item() * (x - frame.centre[0].item())
            own = [(y + drift, singular) for y, singular in edges]
            lower, upper = max(own[0][0], side.lower), min(own[-1][0], side.upper)
            own += [
                (y, False) for y in evaluate(cuts, self.box.names[:1], x) if not gmpy2.is_nan(y)
            ]
            own = sorted((min(max(y, lower), upper), singular) for y, singular in own)
            if lower < upper:
                lines.append((x, weight, *(shared or self._nodes(own, 1))))
        return lines

    def _nodes(self, edges: list[tuple[Any, bool]], axis: int) -> tuple[Objects, Objects]:
        ends = sorted({point for point, _ in edges})
        singular = {point for point, flag in edges if flag}
        nodes, weights = [], []
        for a, b in itertools.pairwise(ends):
            shares, rates = self._unit(self.counts[axis], a in singular or b in singular)
            nodes.append(a + (b - a) * shares)
            weights.append((b - a) * rates)
        return np.concatenate(nodes), np.concatenate(weights)

    def _unit(self, count: int, singular: bool) -> tuple[Objects, Objects]:
        rules = self.__dict__.setdefault("_rules", {})
        if (count, singular) not in rules:
            shares, weights = self.family(count * (1 + 2 * singular), gmpy2.get_context().precision)
            if singular:
                # Under this map an integrand that is a power at an end decays doubly exponentially.
                reach = gmpy2.asinh(self.depth * gmpy2.log(10) / 3)
                grown = exp((2 * shares - 1) * reach)
                odds = exp((1 / grown - grown) * 3 / 2)
                shares = 1 / (1 + odds)
                weights = weights * reach * 3 * (grown + 1 / grown) * odds * shares**2
            rules[count, singular] = shares, weights
        return rules[count, singular]


class Integrals:
    """The means of some formulas under exp(-Σ w·formula), a line of the rule at a time."""

    def __init__(self, rule: NestedRule, expansion: Expansion) -> None:
        self.expansion, self.stated = expansion, real(expansion.coefficients)
        self.rows, self.columns = np.array(expansion.terms).T
        inner: dict[int, Objects] = {}
        self.lines = []
        for x, weight, y, weights in rule.lines:
            if id(y) not in inner:
                inner[id(y)] = _axis_table(expansion, 1, y)
            extras = (
                [evaluate(expansion.extras, rule.box.names, x, at) for at in y]
                if expansion.extras
                else []
            )
            table = np.vstack([inner[id(y)], *zip(*extras, strict=True)])
            self.lines.append(
                (_axis_table(expansion, 0, np.array([x]))[:, 0], weight, table, weights)
            )

    def means(self, weights: Objects, of: "Integrals | None" = None) -> Objects:
        """The integral of f times 1 and each formula, or each formula `of` the same rule."""
        of, total = of or self, 0
        coefficients, count = weights @ self.stated, len(self.rows)
        extras = len(of.expansion.extras)
        for (outer, weight, table, rates), other in zip(self.lines, of.lines, strict=True):
            along = np.zeros(len(table), dtype=object)
            np.add.at(along, self.columns, coefficients[:count] * outer[self.rows])
            along[len(along) - len(self.expansion.extras) :] = coefficients[count:]
            sums = other[2] @ (exp(-along @ table) * rates) * weight
            total += np.append(other[0][of.rows] * sums[of.columns], sums[len(sums) - extras :])
        return of.stated @ total


def functions_at(expansion: Expansion, box: Box, x: Objects, y: Objects) -> Objects:
    """The terms and the extras (rows) at the points."""
    rows, columns = np.array(expansion.terms).T
    table = _axis_table(expansion, 0, x)[rows] * _axis_table(expansion, 1, y)[columns]
    extras = [evaluate(expansion.extras, box.names, *point) for point in zip(x, y, strict=True)]
    return np.vstack([table, *zip(*extras, strict=True)])


def evaluate(formulas: Expressions, names: tuple[str, ...], *point: Any) -> list[Any]:
    if not formulas:
        return []
    mp = context(int(gmpy2.get_context().precision * 0.302) + 2)
    function = mp_function(formulas, mp, None, tuple(map(symbol, names)))
    values = function(*(to_mp(mpq(at), mp) for at in point))
    usable = (hasattr(value, "_mpf_") and mp.isfinite(value) for value in values)
    return [mpfr(from_mp(v) if good else "nan") for v, good in zip(values, usable, strict=True)]


def _axis_table(expansion: Expansion, axis: int, x: Objects) -> Objects:
    powers = [x**k for k in range(expansion.degrees[axis] + 1)]
    factors = [evaluate(expansion.factors[axis], (X.name,), at) for at in x]
    return np.vstack([*powers, *zip(*factors, strict=True)])


def _edges(axis: Axis) -> list[tuple[Any, bool]]:
    anchors = axis.mesh.anchors
    return [(mpfr(p), o is not None) for p, o in zip(anchors.points, anchors.origins, strict=True)]
