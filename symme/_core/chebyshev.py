"""Chebyshev polynomials: the exact changes of basis between them and plain powers."""

import functools

import gmpy2
import numpy as np
from gmpy2 import mpfr

from symme._core.linalg import identity, inverse
from symme._core.numbers import ONE, Exact, Objects


def chebyshev_means(table: Objects, lower: Exact, upper: Exact) -> Objects:
    """Rows E[T_1] … E[T_k] on [lower, upper], from rows of E[1], E[x] … E[x**k]."""
    order, width = len(table) - 1, upper - lower
    # Each order can cancel this many bits, and floats of that length are faster than rationals.
    lost = 3 + int(max(abs(lower), abs(upper)) / width).bit_length()
    with gmpy2.context(precision=120 + order * lost):
        slope, offset = mpfr(4 / width), mpfr(-2 * (lower + upper) / width)
        # Row i holds E[T_j·x**i].
        older = np.frompyfunc(mpfr, 1, 1)(table)
        newer = older[1:] * (slope / 2) + older[:-1] * (offset / 2)
        means = [newer[0]]
        while len(newer) > 1:
            older, newer = newer, newer[1:] * slope + newer[:-1] * offset - older[:-2]
            means.append(newer[0])
    return np.array(means)


def chebyshev_matrix(order: int, lower: Exact, upper: Exact) -> Objects:
    """Row j: the coefficients, in powers of x, of T_j on [lower, upper]."""
    slope, offset = 2 / (upper - lower), (lower + upper) / (lower - upper)
    rows = identity(order + 1)
    for j in range(order):
        times_u = offset * rows[j]
        times_u[1:] += slope * rows[j, :-1]
        rows[j + 1] = 2 * times_u - rows[j - 1] if j else times_u
    return rows


@functools.cache
def powers_in_chebyshev(order: int) -> Objects:
    """Row r: the coefficients of x**r in the Chebyshev polynomials on [-1, 1]."""
    return inverse(chebyshev_matrix(order, -ONE, ONE))
