"""Showing that an exponent stays high on a region, by branch and bound.

On a cell, a polynomial is at least the least of its Bernstein coefficients. Any other formula is
bounded by those of its interpolant, less an allowance for what the interpolant misses.
"""

import functools
import itertools
import math
from collections.abc import Callable

import numpy as np

from symme._core.numbers import EPSILON, Floats
from symme.solvers.joint.basis import Coordinate, Exponent, lifted

_MOST_VALUES = 30_000_000
_BATCH = 2_000_000


def undercuts(
    exponent: Exponent,
    lower: Floats,
    upper: Floats,
    level: Callable[[Floats, Floats], Floats],
    slack: float,
) -> Floats:
    """Points v at which the exponent is under the level, or may be; none if it is shown not to be.

    The cells have the rows of `lower` and `upper` for corners. `level` takes the same. A cell that
    is only partly under its level, and by less than `slack`, is split, which may lower the level.
    """
    basis, spent = exponent.basis, 0
    frame, dimension, exact = basis.frame, len(basis.box), basis.expansion.polynomial
    rules = [_bernstein(max(degree, 2 if exact else 5)) for degree in basis.degrees]
    each = math.prod(len(shares) for shares, _ in rules)
    walls = np.array([side.floats() for side in basis.box.sides]).T - frame.centre
    growth = 8 * EPSILON * math.prod(abs(matrix).sum(axis=1).max() for _, matrix in rules)
    within = tuple(range(1, dimension + 1))
    while len(lower):
        spent += len(lower) * each + 100_000
        if spent > _MOST_VALUES or len(lower) * each > _BATCH:
            return (lower + upper) / 2
        points = []
        for i, (shares, _) in enumerate(rules):
            v = lower[:, i, None] + (upper - lower)[:, i, None] * shares
            v = v.reshape(len(v), *lifted(shares, i, dimension).shape)
            points.append(Coordinate(v, frame.centre[i] + v))
        bounds = values = exponent.at(points)
        for _, matrix in rules:
            bounds = np.tensordot(bounds, matrix, (1, 1))
        bends = np.array([abs(np.diff(bounds, 2, axis)).max(axis=within) for axis in within])
        least = bounds.min(axis=within) - growth * abs(values).max(axis=within)
        if not exact:
            least -= bends.max(axis=0)
        middle, half = (lower + upper) / 2, (upper - lower) / 2
        x, reach = middle @ frame.unshear.T, half @ abs(frame.unshear).T
        touches = ((x + reach > walls[0]) & (x - reach < walls[1])).all(axis=1)
        inside = ((x - reach >= walls[0]) & (x + reach <= walls[1])).all(axis=1) | (
            not frame.sheared
        )
        levels = level(lower, upper)
        if (under := inside & ~(values.max(axis=within) > levels)).any():
            return middle[under]
        if (deep := inside & ~(values.min(axis=within) > levels - slack)).any():
            return middle[deep]
        undecided = touches & ~(least > levels)
        slopes = np.array([np.ptp(bounds, axis).max(axis=within[:-1]) for axis in within])
        axis = (bends + slopes / 50)[:, undecided].argmax(axis=0)
        lower, upper, middle = lower[undecided], upper[undecided], middle[undecided]
        halved = np.arange(dimension) == axis[:, None]
        lower = np.vstack([lower, np.where(halved, middle, lower)])
        upper = np.vstack([np.where(halved, middle, upper), upper])
    return lower


def shells(window: Floats, limits: Floats) -> tuple[Floats, Floats]:
    """Cells, ever larger outwards, that fill the limits outside the window (rows: lower, upper)."""
    cells = []
    while (window != limits).any():
        wider = np.clip(window + np.outer([-1, 1], window[1] - window[0]), *limits)
        edges = np.vstack([wider[0], window, wider[1]]).T.tolist()
        for choice in itertools.product(range(3), repeat=len(edges)):
            cell = [each[c : c + 2] for each, c in zip(edges, choice, strict=True)]
            if set(choice) != {1} and all(a < b for a, b in cell):
                cells.append(cell)
        window = wider
    corners = np.reshape(cells, (-1, window.shape[1], 2))
    return corners[..., 0], corners[..., 1]


@functools.cache
def _bernstein(degree: int) -> tuple[Floats, Floats]:
    """Chebyshev points in (0, 1), and the matrix from values there to Bernstein coefficients."""
    k = np.arange(degree + 1)
    t = (1 - np.cos(np.pi * (k + 0.5) / (degree + 1)))[:, None] / 2
    binomials = np.array([float(math.comb(degree, j)) for j in k])
    return t[:, 0], np.linalg.inv(binomials * t**k * (1 - t) ** (degree - k))
