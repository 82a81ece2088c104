"""The compiled loops that evaluate an automatic fit."""

import math

import numpy as np
from numpy.polynomial.hermite import hermvander

from symme._core.jit import compiled, fma
from symme._core.numbers import Floats

_STEPS, _REACH, _DEGREE = 64, 6, 7
"""erf is 1 in floats from _REACH on, and the first term left out of its series is under 1e-18."""
_BLOCK = 256


def _taylor_table() -> Floats:
    """Row k: erf's series about k / _STEPS. Derivative n + 1 is 2/√π·H_n(-y)·exp(-y²)."""
    y = np.arange(_STEPS * _REACH + 1) / _STEPS
    slopes = hermvander(-y, _DEGREE - 1) * (2 / math.sqrt(math.pi) * np.exp(-y * y))[:, None]
    terms = slopes / np.arange(1, _DEGREE + 1).cumprod()
    return np.ascontiguousarray(np.column_stack([list(map(math.erf, y)), terms]))


_TAYLOR = _taylor_table()


@compiled
def scaled_erf(y: Floats, middle: float, half: float) -> Floats:
    """(erf(y) - middle) / half, within ±1.

    SciPy's erf branches on the size of y, which makes it five times slower on unsorted points.
    """
    values = np.empty(len(y))
    for i in range(len(y)):
        size = abs(y[i])
        row = np.uint64((size if size < _REACH else _REACH) * _STEPS + 0.5)
        rest, total = (_REACH if size > _REACH else size) - row / _STEPS, 0.0
        for n in range(_DEGREE, -1, -1):
            total = fma(total, rest, _TAYLOR[row, n])
        v = (math.copysign(total, y[i]) - middle) / half
        values[i] = -1.0 if v < -1 else 1.0 if v > 1 else v
    return values


@compiled
def chebyshev_sum(series: Floats, v: Floats) -> Floats:
    """Σ series_j·T_j(v) by Clenshaw's rule, on a block of points in step."""
    values, newer, older = np.empty(len(v)), np.empty(_BLOCK), np.empty(_BLOCK)
    for first in range(0, len(v), _BLOCK):
        part, found = v[first : first + _BLOCK], values[first : first + _BLOCK]
        for i in range(len(part)):
            newer[i] = older[i] = 0.0
        for j in range(len(series) - 1, 0, -1):
            term = series[j]
            for i in range(len(part)):
                newer[i], older[i] = fma(2 * part[i], newer[i], term - older[i]), newer[i]
        for i in range(len(part)):
            found[i] = fma(part[i], newer[i], series[0] - older[i])
    return values
