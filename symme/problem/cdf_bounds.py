"""The Chebyshev–Markov–Stieltjes bounds on every distribution function that has given moments.

Of all distributions with the moments, one discrete one puts the most mass on x. Its masses below x,
and up to x, are the bounds. It is the Gauss–Radau rule through x for the measure times a weight w,
which vanishes at neither end, at one or at both; plus masses at those ends. An infinite end has no
factor in w, but takes up the highest moment as a finite end would.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from symme._core.numbers import ONE, ZERO, Exact, Floats, Objects, is_infinite, to_float, to_pair
from symme.errors import InfeasibleError, PrecisionError
from symme.problem.domains import Interval

_MAX_UNCERTAINTY = 1e-3
"""The share by which the rounding of floats may move a moment's distance from its own bound."""
_REMOTE = 1e100
"""A node this many standard deviations out is at infinity, where it has no mass."""


class _Measure(NamedTuple):
    """The distribution times a weight w, in standardized coordinates."""

    lower: float | None
    upper: float | None
    """The ends at which w vanishes."""
    mass: float
    diagonal: Floats
    beside: Floats
    """Jacobi's matrix for its orthonormal polynomials, less the last entry of the diagonal."""

    def weight(self, x: Floats) -> Floats:
        below = 1 if self.lower is None else x - self.lower
        return below * (np.ones_like(x) if self.upper is None else self.upper - x)

    def polynomials(self, x: Floats | float) -> Floats:
        """The orthonormal polynomials (rows), scaled so that the first is 1."""
        rows = [np.zeros_like(x), np.ones_like(x)]
        for centre, before, after in zip(
            self.diagonal, [0, *self.beside], self.beside, strict=False
        ):
            rows.append(((x - centre) * rows[-1] - before * rows[-2]) / after)
        return np.array(rows[1:])

    def greatest_mass(self, x: Floats) -> Floats:
        """A bound on the mass at x: Christoffel's function over w."""
        squares = np.nan_to_num(self.polynomials(x) ** 2, nan=np.inf, posinf=np.inf)
        return self.mass / squares.sum(axis=0) / self.weight(x)

    def rule_through(self, x: float) -> tuple[Floats, Floats]:
        """The Gauss–Radau nodes and weights, by Golub and Welsch's method."""
        from scipy.linalg import eigh_tridiagonal

        diagonal, beside, values = np.append(self.diagonal, x), self.beside, self.polynomials(x)
        if len(beside):
            diagonal[-1] -= beside[-1] * values[-2] / values[-1]
        if not abs(diagonal[-1]) < _REMOTE:
            diagonal, beside = diagonal[:-1], beside[:-1]
        # Only bisection keeps the other nodes accurate when one is very far out.
        nodes, vectors = eigh_tridiagonal(diagonal, beside, lapack_driver="stebz", tol=1e-17)
        return nodes, self.mass * vectors[0] ** 2

    def bounds(self, x: float) -> tuple[float, float]:
        """For a distribution with a mean of 0."""
        nodes, weights = self.rule_through(x)
        own = int(abs(nodes - x).argmin())
        nodes[own] = x
        if self.lower is None:
            below = (weights[:own] / self.weight(nodes[:own])).sum()
        elif self.upper is None:
            below = 1 - (weights[own:] / self.weight(nodes[own:])).sum()
        else:
            # The mean gives the mass at the lower end. In this form no node near an end cancels.
            left, right = self.upper - nodes[:own], nodes[own:] - self.lower
            moment = self.upper + (weights[:own] / left).sum() - (weights[own:] / right).sum()
            below = moment / (self.upper - self.lower)
        return below, below + weights[own] / self.weight(nodes[own])


def cdf_bounds(mean: Exact, central: Objects, support: Interval, x: Floats) -> Floats:
    """The least and the greatest P(X ≤ x), as two rows, at a flat array.

    `central` has the central moments in its first column, and their roundings in the others.
    """
    order = len(central) - 1
    variance = central[2, 0] if order > 1 and central[2, 0] > 0 else ONE
    unit = mpq(2) ** ((variance.numerator.bit_length() - variance.denominator.bit_length()) // 2)
    standard = central / np.array([unit**r for r in range(order + 1)], dtype=object)[:, None]
    ends = [
        end if is_infinite(end) else (end - mean) / unit for end in (support.lower, support.upper)
    ]
    measures = [
        _measure(standard, ends, vanishes, support)
        for vanishes in itertools.product((False, True), repeat=2)
        if sum(vanishes) <= order and sum(vanishes) % 2 == order % 2
    ]
    (high, low), (lower, upper) = to_pair(mean), support.floats()
    with np.errstate(all="ignore"):
        z = np.clip((x - high - low) / to_float(unit), to_float(ends[0]), to_float(ends[1]))
        bounds = np.tile(np.where(np.isnan(x), np.nan, (x >= upper) | (z >= _REMOTE)), (2, 1))
        inside = np.flatnonzero((lower <= x) & (x < upper) & (abs(z) < _REMOTE))
        chosen = np.argmin([measure.greatest_mass(z[inside]) for measure in measures], axis=0)
        for index, choice in zip(inside, chosen, strict=True):
            if measures[choice].greatest_mass(z[index]):
                bounds[:, index] = measures[choice].bounds(z[index])
            else:
                bounds[:, index] = z[index] > 0
    return bounds.clip(0, 1)


def _measure(
    table: Objects, ends: list[Exact], vanishes: tuple[bool, ...], support: Interval
) -> _Measure:
    """By Stieltjes's procedure, exactly. Positive norms show that the moments are possible."""
    for end, side, used in zip(ends, (1, -1), vanishes, strict=True):
        if used:
            table = table[:-1] if is_infinite(end) else side * (table[1:] - end * table[:-1])
    older, newer = np.zeros(0, dtype=object), np.array([ONE], dtype=object)
    centres: list[Exact] = []
    norms: list[Exact] = []
    while True:
        square = np.convolve(newer, newer)
        norm, *roundings = square @ table[: len(square)]
        _require_interior(norm, sum(map(abs, roundings)), support)
        norms.append(norm)
        if len(square) == len(table):
            break
        centres.append(square @ table[1 : len(square) + 1, 0] / norm)
        following = np.append(ZERO, newer) - centres[-1] * np.append(newer, ZERO)
        following[: len(older)] -= norm / norms[-min(2, len(norms))] * older
        older, newer = newer, following
    lower, upper = (
        to_float(end) if used and not is_infinite(end) else None
        for end, used in zip(ends, vanishes, strict=True)
    )
    beside = [math.sqrt(after / before) for before, after in itertools.pairwise(norms)]
    return _Measure(lower, upper, to_float(norms[0]), np.array(centres, float), np.array(beside))


def _require_interior(norm: Exact, rounding: Exact, support: Interval) -> None:
    if norm <= -rounding / _MAX_UNCERTAINTY:
        raise InfeasibleError(
            f"No density on {support} has these moments: they are impossible there, or belong only"
            " to a few point masses. symme.solve names the moment at fault."
        )
    if norm <= rounding / _MAX_UNCERTAINTY:
        raise PrecisionError(
            "The rounding of these floats could move the bounds. Give the moments exactly, or give"
            " fewer of them."
        )
