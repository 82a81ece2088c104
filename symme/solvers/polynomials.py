"""The basis for power moments: Newton's form, with its pivots in Leja's order."""

import functools
import math
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from gmpy2 import mpq

from symme._core.jit import compiled, pair_add
from symme._core.linalg import identity
from symme._core.numbers import EPSILON, Floats, Integers, Objects
from symme.quadrature.mesh import Anchors, Nodes
from symme.solvers.bases import mass_roots


@dataclass(frozen=True, eq=False)
class PolynomialBasis:
    """Newton's form, φ_{j+1} = s_j·(x - z_j)·φ_j, in which nothing cancels."""

    factors: Floats
    """Rows: the high and low parts of z_j, and s_j."""
    noise: ClassVar[float] = EPSILON

    @functools.cached_property
    def matrix(self) -> Objects:
        rows = identity(self.factors.shape[1] + 1)
        for j, (high, low, scale) in enumerate(self.factors.T.tolist()):
            scaled = rows[j, : j + 1] * mpq(scale)
            rows[j + 1, 1 : j + 2] = scaled
            rows[j + 1, : j + 1] -= scaled * (mpq(high) + mpq(low))
        return rows

    def table(self, nodes: Nodes) -> Floats:
        return products(self.factors, nodes.high, nodes.low)

    def exponent(self, coefficients: Floats, anchors: Anchors, x: Floats) -> Floats:
        return _horner(self.factors, coefficients, x)

    def rebased(self, nodes: Nodes, table: Floats, log_mass: Floats) -> tuple[Self, Integers]:
        factors, pivots = _leja(nodes.high, nodes.low, mass_roots(log_mass), len(table) - 1)
        return type(self)(factors), pivots

    def stationary_points(self, coefficients: Floats) -> Floats:
        """The real parts of the zeros of the exponent's derivative, which show every peak."""
        powers = _in_powers(self.factors, coefficients)
        slope = np.trim_zeros(powers[1:] * np.arange(1, len(powers)), "b")
        if len(slope) < 2:
            return np.empty(0)
        companion = np.eye(len(slope) - 1, k=-1)
        with np.errstate(over="ignore"):
            companion[:, -1] = np.clip(-slope[:-1] / slope[-1], -1e300, 1e300)
        return self.factors[0, 0] + np.linalg.eigvals(companion).real / self.factors[2, 0]


@compiled
def _leja(high: Floats, low: Floats, sizes: Floats, order: int) -> tuple[Floats, Integers]:
    factors, pivots = np.empty((3, order)), np.empty(order + 1, np.int64)
    values = np.empty(len(high))
    for i in range(len(high)):
        values[i] = 1.0
    for j in range(order + 1):
        best = 0
        for i in range(len(high)):
            if abs(values[i]) * sizes[i] > abs(values[best]) * sizes[best]:
                best = i
        pivots[j] = best
        scale = 1 / values[best]
        if j:
            factors[2, j - 1] = scale
        if j < order:
            factors[0, j], factors[1, j] = high[best], low[best]
            for i in range(len(high)):
                values[i] *= scale * ((high[i] - high[best]) + (low[i] - low[best]))
    return factors, pivots


@compiled
def from_chebyshev(
    series: Floats, lower_high: float, lower_low: float, width: float
) -> tuple[Floats, Floats, float]:
    """Newton's form of -log f, given its Chebyshev series for the support mapped to [-1, 1].

    Returns the factors, the coefficients, and a bound on the series' second derivative by angle.
    """
    count = len(series)
    high, low, sizes, values = np.empty(count), np.empty(count), np.empty(count), np.empty(count)
    curvature = 0.0
    for i in range(count):
        u = math.cos(math.pi * (i + 0.5) / count)
        high[i], low[i] = pair_add((lower_high, lower_low), (width / 2 * (1 + u), 0.0))
        older, newer, sizes[i] = 1.0, u, 1.0
        values[i] = math.log(width / 2)
        for term in series:
            values[i] += term * older
            older, newer = newer, 2 * u * newer - older
        curvature += abs(series[i]) * i * i
    factors, pivots = _leja(high, low, sizes, count - 1)
    table = products(factors, high, low)
    coefficients = np.empty(count)
    for j in range(count):
        coefficients[j] = values[pivots[j]]
        for i in range(count):
            values[i] -= coefficients[j] * table[j, i]
    return factors, coefficients, curvature


@compiled
def products(factors: Floats, high: Floats, low: Floats) -> Floats:
    table = np.empty((factors.shape[1] + 1, len(high)))
    for i in range(len(high)):
        table[0, i] = 1.0
    for j in range(factors.shape[1]):
        pivot_high, pivot_low, scale = factors[0, j], factors[1, j], factors[2, j]
        for i in range(len(high)):
            table[j + 1, i] = table[j, i] * (
                ((high[i] - pivot_high) + (low[i] - pivot_low)) * scale
            )
    return table


@compiled
def _horner(factors: Floats, coefficients: Floats, x: Floats) -> Floats:
    values = np.empty(len(x))
    for start in range(0, len(x), 512):
        part, out = x[start : start + 512], values[start : start + 512]
        for i in range(len(part)):
            out[i] = coefficients[-1]
        for j in range(factors.shape[1] - 1, -1, -1):
            high, low, scale, term = factors[0, j], factors[1, j], factors[2, j], coefficients[j]
            for i in range(len(part)):
                out[i] = term + out[i] * (((part[i] - high) - low) * scale)
    return values


@compiled
def _in_powers(factors: Floats, coefficients: Floats) -> Floats:
    """The exponent's coefficients in powers of s_0·(x - z_0)."""
    order = factors.shape[1]
    powers = np.zeros(order + 1)
    powers[0] = coefficients[order]
    for j in range(order - 1, -1, -1):
        slope, offset = (
            factors[2, j] / factors[2, 0],
            factors[2, j] * (factors[0, 0] - factors[0, j]),
        )
        for power in range(order, 0, -1):
            powers[power] = offset * powers[power] + slope * powers[power - 1]
        powers[0] = offset * powers[0] + coefficients[j]
    return powers
