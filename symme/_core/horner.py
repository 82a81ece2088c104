"""Horner's rule in pairs of floats, for a polynomial whose terms cancel."""

import numpy as np

from symme._core.jit import compiled, pair_add, pair_multiply
from symme._core.numbers import Floats


@compiled
def pair_horner(coefficients: Floats, x: Floats) -> Floats:
    """Σ c_r·x**r, where row r holds c_r as a pair. It is right to 1e-32 of the terms' sizes."""
    values = np.empty(len(x))
    for i in range(len(x)):
        total, plain = (0.0, 0.0), 0.0
        for r in range(len(coefficients) - 1, -1, -1):
            high, low = coefficients[r, 0], coefficients[r, 1]
            total = pair_add(pair_multiply(total, (x[i], 0.0)), (high, low))
            plain = plain * x[i] + high
        # Pairs turn an overflow into NaN.
        values[i] = plain if np.isnan(total[0]) else total[0]
    return values
