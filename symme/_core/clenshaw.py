"""Chebyshev series in floats, compiled. `chebyshev` has the exact algebra, and needs no numba."""

import numpy as np

from symme._core.jit import compiled, fma, shared, vectorised
from symme._core.numbers import Floats

_BLOCK = 256
"""Points that are summed in step: few enough for their partial sums to stay in the cache."""


@shared
def clenshaw(series: Floats, t: float) -> float:
    """Σ series[j]·T_j(t) at one point, by Clenshaw's recurrence."""
    newer = older = 0.0
    for j in range(len(series) - 1, 0, -1):
        newer, older = fma(2 * t, newer, series[j] - older), newer
    return fma(t, newer, series[0] - older)


@compiled
def chebyshev_sum(series: Floats, t: Floats) -> Floats:
    """`clenshaw` at many points, with the loop over them innermost so that it is vectorised."""
    values, newer, older = np.empty(len(t)), np.empty(_BLOCK), np.empty(_BLOCK)
    for first in range(0, len(t), _BLOCK):
        part, found = t[first : first + _BLOCK], values[first : first + _BLOCK]
        for i in range(len(part)):
            newer[i] = older[i] = 0.0
        for j in range(len(series) - 1, 0, -1):
            term = series[j]
            for i in range(len(part)):
                newer[i], older[i] = fma(2 * part[i], newer[i], term - older[i]), newer[i]
        for i in range(len(part)):
            found[i] = fma(part[i], newer[i], series[0] - older[i])
    return values


@vectorised
def chebyshev_rows(t: Floats, degree: int) -> Floats:
    """A row for each of T_0 … T_degree, with a column for each point."""
    table = np.ones((degree + 1, len(t)))
    for k in range(1, degree + 1):
        for i in range(len(t)):
            table[k, i] = t[i] if k == 1 else 2 * t[i] * table[k - 1, i] - table[k - 2, i]
    return table
