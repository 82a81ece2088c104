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

_BLOCK = 256
"""Nodes taken together: few enough for their part of the table to stay in the cache."""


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
    steps = roundings.copy()
    for step in steps:
        substitute(factors, step)
    for first in range(0, count, _BLOCK):
        part, summed = own[first : first + _BLOCK], change[first : first + _BLOCK]
        for step in steps:
            for i in range(len(part)):
                part[i] = 0.0
            for r in range(size):
                row, weight = centred[r, first : first + _BLOCK], step[r]
                for i in range(len(part)):
                    part[i] += weight * row[i]
            for i in range(len(part)):
                summed[i] += abs(part[i])
    peak, worst, total = -math.inf, 0.0, 0.0
    for i in range(count):
        logs[i] += table[0, i]
        peak = max(peak, logs[i] - log_widths[i])
    for i in range(count):
        worst = max(worst, change[i] * exp(logs[i] - log_widths[i] - peak))
        mass = exp(logs[i] - peak)
        total += mass
        own[i] = 0.0 if change[i] < VANISHING_CHANGE else mass
    if not own.any():
        return worst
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
