"""The effect of rounding on a density, compiled: `NodeLinearisation.sensitivity` in plain cases."""

import math

import numpy as np

from symme._core.jit import exp, vectorised
from symme._core.ldl import substitute
from symme._core.numbers import Floats

TRUSTED = 1e-3
"""A compiled route leaves a density that may be more sensitive than this to the adaptive one."""

VANISHING_CHANGE = 0.3
"""Where log f may move by this much, first order no longer holds, and the mass could vanish."""

LEAST_CARRIED = 0.1
"""Such mass matters if it carries this share of a variance."""


@vectorised
def whitening_of(factors: Floats) -> Floats:
    """L⁻¹/√D of a factorised covariance, whose rows are orthonormal combinations."""
    size = len(factors)
    rows = np.zeros((size, size))
    for r in range(size):
        rows[r, r] = 1.0
        for s in range(r):
            for t in range(s + 1):
                rows[r, t] -= factors[r, s] * rows[s, t]
    for r in range(size):
        for t in range(r + 1):
            rows[r, t] *= math.sqrt(factors[r, r])
    return rows


@vectorised
def sensitivity_on(
    table: Floats,
    log_widths: Floats,
    multipliers: Floats,
    means: Floats,
    factors: Floats,
    roundings: Floats,
) -> float:
    """How far the rows of `roundings`, added to the means, could move f against its peak.

    `table` is the dual's, `factors` its factorised Hessian, and `log_widths` the logarithms of the
    rule's weights without a prior. The result is inf if it rests on mass that could vanish.
    """
    size, count = len(multipliers), table.shape[1]
    centred, work = np.empty((size, count)), np.zeros((3, count))
    logs, change, own = work[0], work[1], work[2]
    for r in range(size):
        for i in range(count):
            centred[r, i] = table[r + 1, i] - means[r]
            logs[i] -= multipliers[r] * centred[r, i]
    for rounding in roundings:
        step = rounding.copy()
        substitute(factors, step)
        own[:] = 0.0
        for r in range(size):
            for i in range(count):
                own[i] += step[r] * centred[r, i]
        for i in range(count):
            change[i] += abs(own[i])
    peak, worst, total = -math.inf, 0.0, 0.0
    for i in range(count):
        logs[i] += table[0, i]
        peak = max(peak, logs[i] - log_widths[i])
    for i in range(count):
        worst = max(worst, change[i] * exp(logs[i] - log_widths[i] - peak))
        mass = exp(logs[i] - peak)
        total += mass
        own[i] = 0.0 if change[i] < VANISHING_CHANGE else mass
    for r in range(size):
        # L⁻¹ makes the functions orthogonal under the density, with variances D.
        for s in range(r):
            for i in range(count):
                centred[r, i] -= factors[r, s] * centred[s, i]
        carried = 0.0
        for i in range(count):
            carried += own[i] * centred[r, i] ** 2
        if not carried * factors[r, r] < LEAST_CARRIED * total:
            return math.inf
    return worst
