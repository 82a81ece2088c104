"""Compiled sums of normals, which are most of the cost of evaluating an automatic fit."""

import math

import numpy as np
from numpy.polynomial.hermite import hermvander

from symme._core.jit import compiled, exp, fma, log, vectorised
from symme._core.numbers import Floats

_SATURATED = 6
"""From here on, erf is 1 in floats."""
_ROOT_IS_SIZE = 1e9
"""From here on, √(1 + z²) is |z| in floats."""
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
def erf(y: float) -> float:
    """SciPy's erf branches on the size of y, so it is five times slower on unsorted points."""
    size = abs(y)
    # The two clamps differ at NaN, which must pick a valid row and yet reach the result.
    row = np.uint64((size if size < _SATURATED else _SATURATED) * _STEPS + 0.5)
    rest = (_SATURATED if size > _SATURATED else size) - row / _STEPS
    total = 0.0
    for n in range(_DEGREE, -1, -1):
        total = fma(total, rest, _TAYLOR[row, n])
    return math.copysign(total, y)


@compiled
def normals_cdf(t: Floats, low: Floats, components: Floats) -> Floats:
    """At t + low, the cdf of a mixture whose rows are its weights, means and deviations."""
    total = np.zeros(len(t))
    for c in range(components.shape[1]):
        half, mean, rate = components[0, c] / 2, components[1, c], 0.5**0.5 / components[2, c]
        for i in range(len(t)):
            total[i] += half * (1 + erf(((t[i] - mean) + low[i]) * rate))
    return total


@compiled
def normals_logpdf(t: Floats, low: Floats, components: Floats) -> Floats:
    """The log density of that mixture."""
    count = components.shape[1]
    peak, total, rows = np.empty(len(t)), np.zeros(len(t)), np.empty((count, len(t)))
    for c in range(count):
        level = math.log(components[0, c] / math.sqrt(2 * math.pi)) - math.log(components[2, c])
        mean, rate = components[1, c], 1 / components[2, c]
        for i in range(len(t)):
            z = ((t[i] - mean) + low[i]) * rate
            rows[c, i] = level - 0.5 * z * z
            peak[i] = rows[c, i] if c == 0 or rows[c, i] > peak[i] else peak[i]
    if count > 1:
        _add_log_sums(rows, peak, total)
    return peak


@compiled
def arcsinh_with_slope(z: Floats) -> tuple[Floats, Floats]:
    """asinh z and the logarithm of its derivative, in a loop that can be vectorised."""
    values, log_slopes = np.empty(len(z)), np.empty(len(z))
    for i in range(len(z)):
        size = abs(z[i])
        root = math.sqrt(1 + size * size) if size < _ROOT_IS_SIZE else size
        # asinh is log(1 + excess). The second term restores what rounding that sum loses.
        excess = size + size * (size / (1 + root))
        total = 1 + excess
        value = log(total) + (excess - (total - 1)) / total
        value = value if size < _ROOT_IS_SIZE else log(root) + math.log(2)
        values[i] = math.copysign(value, z[i]) if size < math.inf else z[i]
        log_slopes[i] = -log(root) if size < math.inf else -size
    return values, log_slopes


@vectorised
def _add_log_sums(rows: Floats, peak: Floats, total: Floats) -> None:
    for row in rows:
        for i in range(len(peak)):
            total[i] += exp(row[i] - peak[i])
    for i in range(len(peak)):
        peak[i] += log(total[i]) if total[i] >= 1 else 0.0


@compiled
def log_sum(rows: Floats) -> Floats:
    """log Σ exp, down each column."""
    peak = np.empty(rows.shape[1])
    for c in range(len(rows)):
        for i in range(len(peak)):
            peak[i] = rows[c, i] if c == 0 or rows[c, i] > peak[i] else peak[i]
    _add_log_sums(rows, peak, np.zeros(len(peak)))
    return peak
