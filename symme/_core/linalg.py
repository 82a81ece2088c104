"""Linear algebra on exact rationals. `ldl` has the factorisation that compiled code shares."""

import numpy as np

from symme._core.numbers import ONE, ZERO, Exact, Objects


def identity(size: int) -> Objects:
    matrix = np.full((size, size), ZERO, dtype=object)
    np.fill_diagonal(matrix, ONE)
    return matrix


def eliminate(rows: Objects, noise: Exact = ZERO) -> tuple[list[int], Objects, Objects]:
    """Reduce each row by the rows above it, exactly.

    Returns the indices of the independent rows, the reduced rows, and the matrix that maps the
    given rows to them. An entry that cancels to within `noise` of its terms counts as zero.
    """
    reduced, transform, sizes = rows.copy(), identity(len(rows)), abs(rows)
    independent = []
    for row in range(len(rows)):
        reduced[row, abs(reduced[row]) <= noise * sizes[row]] = ZERO
        columns = np.flatnonzero(reduced[row])
        if not columns.size:
            continue
        independent.append(row)
        pivot = max(columns, key=lambda column: abs(reduced[row, column]) / sizes[row, column])
        factors = reduced[row + 1 :, pivot, None] / reduced[row, pivot]
        reduced[row + 1 :] -= factors * reduced[row]
        transform[row + 1 :] -= factors * transform[row]
        sizes[row + 1 :] += abs(factors) * sizes[row]
    return independent, reduced, transform


def inverse(matrix: Objects) -> Objects:
    """The exact inverse of a regular matrix."""
    size = len(matrix)
    both = np.hstack([matrix, identity(size)])
    for column in range(size):
        row = column + int(np.flatnonzero(both[column:, column])[0])
        both[[column, row]] = both[[row, column]]
        both[column] /= both[column, column]
        for other in np.flatnonzero(both[:, column]):
            if other != column:
                both[other] -= both[other, column] * both[column]
    return both[:, size:]


def product(left: Objects, right: Objects) -> Objects:
    """The exact product of two matrices, skipping their zeros."""
    rows, inner = np.nonzero(left)
    pair, columns = np.nonzero(right.astype(bool)[inner])
    rows, inner = rows[pair], inner[pair]
    result = np.full((len(left), right.shape[1]), ZERO, dtype=object)
    np.add.at(result, (rows, columns), left[rows, inner] * right[inner, columns])
    return result
