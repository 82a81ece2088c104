"""The likelihood kernel's two matrix products, for full covariances of many variables.

Each needs only a triangle, so each goes by tiles and skips the rest. `scratch` has two rows for
each axis, and `PADDING` more.
"""

import numpy as np

from symme._core.jit import compiled, vectorised
from symme._core.numbers import Floats
from symme.mixtures.tile import COLUMNS, ROWS, multiply_tile

LEAST_DIMENSION = 24
"""In fewer dimensions, plain loops are as fast."""
PADDING = 4
"""Spare columns keep rows from lying a power of two apart, where they compete for the cache."""


@compiled
def same_spread(member: Floats, c: int, d: int) -> bool:
    """Whether component c has the covariance of the one before it."""
    if c == 0:
        return False
    for j in range(1 + d, member.shape[1]):  # noqa: SIM110 (numba takes no generator)
        if member[c, j] != member[c - 1, j]:
            return False
    return True


@vectorised
def subtract_squares(
    size: int, member: Floats, whitening: Floats, c: int, work: Floats, scratch: Floats, out: Floats
) -> None:
    """Take |W·(x - μ)|² of component c from `out`. The first d rows of `work` are the points.

    `scratch` keeps the whitened points, so that a tied component has only to shift them.
    """
    d = (len(scratch) - PADDING) // 2
    matrix, whitened, gaps = whitening.reshape(d, d), scratch[:d], scratch[d:]
    shared = same_spread(member, c, d)
    if not shared:
        for a in range(d):
            mean = member[c, 1 + a]
            for i in range(size):
                gaps[a, i] = work[a, i] - mean
        for column in range(0, size, COLUMNS):
            for start in range(0, d, ROWS):
                # The last tile overlaps the one before, if d is not a multiple of its height.
                row = min(start, d - ROWS)
                multiply_tile(matrix, gaps, whitened, row, column, row + ROWS)
    for a in range(d):
        if shared:
            shift = 0.0
            for b in range(a + 1):
                shift += matrix[a, b] * (member[c - 1, 1 + b] - member[c, 1 + b])
            for i in range(size):
                whitened[a, i] += shift
        for i in range(size):
            out[i] -= whitened[a, i] * whitened[a, i]


@vectorised
def add_moments(
    size: int,
    row: Floats,
    shares: Floats,
    least: float,
    work: Floats,
    scratch: Floats,
    sums: Floats,
) -> None:
    """Add one component's first and second moments, from the points with a share over `least`.

    In many dimensions most points belong to one component alone, so this leaves out most of them.
    """
    d = (len(scratch) - PADDING) // 2
    chosen, own, count = np.empty(size, np.uint64), np.empty(size), 0
    for i in range(size):
        chosen[count], own[count] = i, shares[i]
        count += abs(shares[i]) > least
    if not count:
        return
    cells, width = scratch.reshape(scratch.size), d + PADDING
    weighted = cells[: d * count].reshape(d, count)
    gaps = cells[d * count : (d + width) * count].reshape(count, width)
    for a in range(d):
        mean, total = row[1 + a], 0.0
        for i in range(count):
            gap = work[a, chosen[i]] - mean
            gaps[i, a], weighted[a, i] = gap, own[i] * gap
            total += own[i] * gap
        sums[1 + a] += total
    # As in the whitening, the last tiles overlap those before them.
    products = np.empty((d, width))
    for start in range(0, d, COLUMNS):
        for top in range(start, d, ROWS):
            multiply_tile(
                weighted, gaps, products, min(top, d - ROWS), min(start, d - COLUMNS), count
            )
    for a in range(d):
        line = sums[1 + d + a * d :]
        for b in range(a + 1):
            line[b] += products[a, b]
