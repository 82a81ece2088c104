"""The exponent Σ c_j·φ_j, held to 32 digits where its terms cancel."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from symme._core.jit import compiled, pair_add, pair_multiply, two_sum
from symme._core.numbers import EPSILON, Floats, Objects, exact_array
from symme.quadrature.mesh import Anchors, Nodes
from symme.solvers.bases import Basis
from symme.solvers.polynomials import PolynomialBasis

_MOST_CANCELLATION = 1e4
"""Coefficients larger than this are held to 32 digits."""


@dataclass(frozen=True, eq=False)
class Exponent:
    """The function -log(f/q), as coefficients of a basis.

    At a faint peak L standard deviations out it is a difference of terms of size L² or more, so
    the coefficients may need corrections.
    """

    basis: Basis
    coefficients: Floats
    corrections: Floats | None = None
    """What the coefficients lost to rounding, if that matters."""

    @classmethod
    def through(cls, basis: Basis, nodes: Nodes, corner: Floats, values: Floats) -> Self:
        """The exponent with these values at the basis's pivots, where its table is `corner`."""
        found = cls(basis, _substitute(corner, values))
        if isinstance(basis, PolynomialBasis):
            if not abs(found.coefficients).max() > _MOST_CANCELLATION:
                return found
            found = found.extended()
        for _ in range(2):
            found = found.plus(_substitute(corner, values - found.at(nodes, corner)))
        return found

    def extended(self) -> Self:
        """The same exponent, keeping what later changes lose to rounding where the basis can."""
        if self.corrections is not None or not isinstance(self.basis, PolynomialBasis):
            return self
        return type(self)(self.basis, self.coefficients, np.zeros(len(self.coefficients)))

    def plus(self, change: Floats) -> Self:
        if self.corrections is None:
            return type(self)(self.basis, self.coefficients + change)
        change = change + self.corrections
        total = self.coefficients + change
        part = total - self.coefficients
        return type(self)(self.basis, total, (self.coefficients - (total - part)) + (change - part))

    def at(self, nodes: Nodes, table: Floats | None = None) -> Floats:
        """The values at the nodes. `table` is the basis there, if it is at hand."""
        if self.corrections is not None:
            return self._precisely(nodes.high, nodes.low)
        return self.coefficients @ (self.basis.table(nodes) if table is None else table)

    def of(self, anchors: Anchors, x: Floats) -> Floats:
        """The values at floats."""
        if self.corrections is not None:
            return self._precisely(x, np.zeros(len(x)))
        return self.basis.exponent(self.coefficients, anchors, x)

    def noise(self, table: Floats, values: Floats) -> Floats:
        """The rounding error of these values of the exponent."""
        terms = abs(self.coefficients) @ abs(table)
        if self.corrections is not None:
            terms = abs(values) + 8 * EPSILON * terms
        return 4 * self.basis.noise * (1 + terms)

    def exact(self) -> Objects:
        """The exact weights of 1 and the constraints."""
        weights = exact_array(self.coefficients)
        if self.corrections is not None:
            weights = weights + exact_array(self.corrections)
        return weights @ self.basis.matrix

    def _precisely(self, high: Floats, low: Floats) -> Floats:
        assert isinstance(self.basis, PolynomialBasis) and self.corrections is not None
        return _pair_horner(self.basis.factors, self.coefficients, self.corrections, high, low)


@compiled
def _substitute(corner: Floats, values: Floats) -> Floats:
    coefficients = np.empty(len(values))
    for i in range(len(values)):
        total = values[i]
        for j in range(i):
            total -= coefficients[j] * corner[j, i]
        coefficients[i] = total / corner[i, i]
    return coefficients


@compiled
def _pair_horner(
    factors: Floats, coefficients: Floats, corrections: Floats, high: Floats, low: Floats
) -> Floats:
    values = np.empty(len(high))
    for i in range(len(high)):
        total, rough = (coefficients[-1], corrections[-1]), coefficients[-1]
        for j in range(factors.shape[1] - 1, -1, -1):
            offset = pair_add(two_sum(high[i], -factors[0, j]), two_sum(low[i], -factors[1, j]))
            scaled = pair_multiply(offset, (factors[2, j], 0.0))
            total = pair_add(pair_multiply(total, scaled), (coefficients[j], corrections[j]))
            rough = rough * scaled[0] + coefficients[j]
        # Pairs turn an overflow into NaN.
        values[i] = total[0] if total[0] == total[0] else rough
    return values
