"""The compiled error function, which is most of the cost of evaluating an automatic fit."""

import math

import numpy as np
from numpy.polynomial.hermite import hermvander

from symme._core.jit import compiled, fma
from symme._core.numbers import Floats

_SATURATED = 6
"""From here on, erf is 1 in floats."""
_STEPS, _DEGREE = 64, 7
"""Taylor series for each unit of y, and their degree. The first term left out is under 1e-18."""


def _taylor_table() -> Floats:
    """Row k: erf's series about k / _STEPS. Derivative n + 1 is 2/√π·H_n(-y)·exp(-y²)."""
    y = np.arange(_STEPS * _SATURATED + 1) / _STEPS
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
        # The two clamps differ at NaN, which must pick a valid row and yet reach the result.
        row = np.uint64((size if size < _SATURATED else _SATURATED) * _STEPS + 0.5)
        rest = (_SATURATED if size > _SATURATED else size) - row / _STEPS
        total = 0.0
        for n in range(_DEGREE, -1, -1):
            total = fma(total, rest, _TAYLOR[row, n])
        v = (math.copysign(total, y[i]) - middle) / half
        values[i] = -1.0 if v < -1 else 1.0 if v > 1 else v
    return values
