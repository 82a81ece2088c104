"""Keeping a member valid, and the M-step. derivations/mixtures.md derives it.

A *member* is a mixture with a row for each component: its weight, its mean, then its *spread*,
which is d variances or a flat d × d covariance. *Sums* have the same layout: Σ u, Σ u·(x - μ) and
Σ u·(x - μ)², where u is a point's weight times its share in the component.
"""

import numpy as np

from symme._core.jit import compiled
from symme._core.numbers import Floats

LEAST_WEIGHT = 1e-300
SINGULAR = 1e-13
"""A conditional variance under this share of the variance is rounding error."""


@compiled
def decompose(spread: Floats, lower: Floats, pivots: Floats) -> None:
    """Σ = L·D·Lᵀ with a unit diagonal in L. D holds each axis's variance given those before it."""
    d = len(pivots)
    for a in range(d):
        if len(spread) == d:
            pivots[a] = spread[a]
            continue
        for b in range(a + 1):
            rest = spread[a * d + b]
            for j in range(b):
                rest -= lower[a, j] * lower[b, j] * pivots[j]
            if b < a:
                lower[a, b] = rest / pivots[b] if pivots[b] > 0 else 0.0
            else:
                lower[a, a] = 1.0
                pivots[a] = rest if rest > SINGULAR / 2 * spread[a * d + a] else 0.0


@compiled
def _make_definite(spread: Floats, lower: Floats, pivots: Floats) -> None:
    """Rounding can undo a floor in a nearly singular matrix. Inflate the diagonal to mend it."""
    d, inflation = len(pivots), SINGULAR
    while inflation < 1:
        decompose(spread, lower, pivots)
        definite = True
        for a in range(d):
            definite &= pivots[a] > 0
        if definite:
            break
        for a in range(d):
            spread[a * d + a] *= 1 + inflation
        inflation *= 10


@compiled
def constrain(member: Floats, floors: Floats, spherical: bool) -> Floats:
    """Scale the weights to a sum of 1, and raise each D to its floor, in place. Returns the Ds.

    A Gaussian is a chain of regressions, whose slopes L do not depend on the variances D. So this
    turns the M-step's maximum into the exact maximum under the floors.
    """
    k, d = floors.shape
    lower, pivots = np.empty((d, d if member.shape[1] > 1 + 2 * d else 0)), np.empty((k, d))
    total = 0.0
    for c in range(k):
        total += member[c, 0]
    for c in range(k):
        member[c, 0] = max(member[c, 0] / total, LEAST_WEIGHT)
        spread, own = member[c, 1 + d :], pivots[c]
        decompose(spread, lower, own)
        pooled, raised = 0.0, False
        for a in range(d):
            pooled += own[a] / d
        for a in range(d):
            if len(spread) == d:
                spread[a] = own[a] = max(pooled if spherical else own[a], floors[c, a])
                continue
            lack = max(floors[c, a], SINGULAR * spread[a * d + a]) - own[a]
            if lack > 0:
                own[a] += lack
                raised = True
                for i in range(a, d):
                    for j in range(a, d):
                        spread[i * d + j] += lack * (lower[i, a] * lower[j, a])
        if raised:
            _make_definite(spread, lower, np.empty(d))
    return pivots


@compiled
def maximise(members: Floats, sums: Floats, floors: Floats, spherical: bool) -> Floats:
    """The M-step of each member."""
    d = floors.shape[1]
    new = members.copy()
    for m in range(len(members)):
        for c in range(members.shape[1]):
            row, own = new[m, c], sums[m, c]
            row[0] = max(own[0], LEAST_WEIGHT)
            if own[0] <= LEAST_WEIGHT:
                continue
            for a in range(d):
                move = own[1 + a] / own[0]
                row[1 + a] += move
                if len(row) == 1 + 2 * d:
                    row[1 + d + a] = own[1 + d + a] / own[0] - move * move
                    continue
                for b in range(a + 1):
                    entry = own[1 + d + a * d + b] / own[0] - move * (own[1 + b] / own[0])
                    row[1 + d + a * d + b] = row[1 + d + b * d + a] = entry
        constrain(new[m], floors, spherical)
    return new
