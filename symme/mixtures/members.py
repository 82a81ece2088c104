"""Keeping a member valid, its prior, and the M-step.

derivations/mixtures.md derives them. A *member* is a mixture with a row for each component: its
weight, its mean, then its *spread*, which is d variances or a flat d × d covariance. *Sums* have
the same layout: Σ u, Σ u·(x - μ) and Σ u·(x - μ)², where u is a point's weight times its share in
the component.
"""

import math

import numpy as np

from symme._core.jit import compiled, vectorised
from symme._core.numbers import Floats

LEAST_WEIGHT = 1e-300
"""A component keeps this much weight, so that its logarithm is finite."""
SINGULAR = 1e-13
"""A conditional variance under this share of the variance is rounding error."""
UNPOOLED, ACROSS_AXES, ACROSS_COMPONENTS = range(3)
"""Which variances must be equal: none, those of a sphere, or those of tied components."""


@vectorised
def decompose(spread: Floats, lower: Floats, pivots: Floats) -> None:
    """Σ = L·D·Lᵀ with a unit diagonal in L. D holds each axis's variance given those before it."""
    d = len(pivots)
    for a in range(d):
        if len(spread) == d:
            pivots[a] = spread[a]
            continue
        # The row holds L·D until it is complete, so that the inner loop is a plain dot product.
        for b in range(a):
            known = 0.0
            for j in range(b):
                known += lower[a, j] * lower[b, j]
            lower[a, b] = spread[a * d + b] - known
        variance = rest = spread[a * d + a]
        for b in range(a):
            slope = lower[a, b] / pivots[b] if pivots[b] > 0 else 0.0
            rest -= slope * lower[a, b]
            lower[a, b] = slope
        lower[a, a] = 1.0
        pivots[a] = rest if rest > SINGULAR / 2 * variance else 0.0


@compiled
def _make_definite(spread: Floats, lower: Floats, pivots: Floats) -> None:
    """Decompose a matrix, inflating its diagonal if rounding has left it singular."""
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
def _pool(member: Floats, d: int, pooling: int) -> None:
    """Scale the weights to a sum of 1, and average the variances that must be equal."""
    k, width = member.shape
    total = 0.0
    for c in range(k):
        total += member[c, 0]
    for c in range(k):
        member[c, 0] = max(member[c, 0] / total, LEAST_WEIGHT)
    if pooling == ACROSS_AXES:
        for c in range(k):
            mean = 0.0
            for j in range(1 + d, width):
                mean += member[c, j] / d
            for j in range(1 + d, width):
                member[c, j] = mean
    elif pooling == ACROSS_COMPONENTS:
        for j in range(1 + d, width):
            mean = 0.0
            for c in range(k):
                mean += member[c, 0] * member[c, j]
            for c in range(k):
                member[c, j] = mean


@compiled
def _raise_to_floor(spread: Floats, floor: Floats, lower: Floats, pivots: Floats) -> None:
    """Raise each conditional variance to its floor, and leave them in `pivots`.

    A Gaussian is a chain of regressions, whose slopes L do not depend on the variances D. So this
    turns the M-step's maximum into the exact maximum under the floor.
    """
    d = len(floor)
    if len(spread) == d:
        for a in range(d):
            spread[a] = pivots[a] = max(spread[a], floor[a])
        return
    decompose(spread, lower, pivots)
    raised = False
    for a in range(d):
        lack = max(floor[a], SINGULAR * spread[a * d + a]) - pivots[a]
        if lack > 0:
            raised = True
            for i in range(a, d):
                for j in range(a, d):
                    spread[i * d + j] += lack * (lower[i, a] * lower[j, a])
    if raised:
        _make_definite(spread, lower, pivots)


@compiled
def square_scratch(width: int, d: int) -> Floats:
    """Room for a d × d matrix if rows of this width hold one, and otherwise none."""
    return np.empty((d, d if width > 1 + 2 * d else 0))


@compiled
def constrain(member: Floats, floor: Floats, pooling: int) -> Floats:
    """Make a member valid, in place. Returns each component's conditional variances."""
    k, width = member.shape
    d = len(floor)
    lower, pivots = square_scratch(width, d), np.empty((k, d))
    _pool(member, d, pooling)
    for c in range(k):
        if c == 0 or pooling != ACROSS_COMPONENTS:
            _raise_to_floor(member[c, 1 + d :], floor, lower, pivots[c])
            continue
        for j in range(1 + d, width):
            member[c, j] = member[0, j]
        for a in range(d):
            pivots[c, a] = pivots[0, a]
    return pivots


@compiled
def _decompose_sum(spread: Floats, centre: Floats, lower: Floats, pivots: Floats) -> None:
    """Decompose Σ + S, for a diagonal S."""
    d = len(centre)
    if len(spread) == d:
        for a in range(d):
            pivots[a] = spread[a] + centre[a]
        return
    total = spread.copy()
    for a in range(d):
        total[a * d + a] += centre[a]
    _make_definite(total, lower, pivots)


@compiled
def log_priors(
    members: Floats, pooling: int, centre: Floats, strength: float, mass: float
) -> Floats:
    """The log prior of each member, less its greatest value.

    A covariance Σ adds `strength` times ½·log det Σ + ½·log det S - log det((Σ + S)/2), where S is
    the diagonal matrix `centre`. Each of the k weights w adds `mass` times log(k·w).
    """
    count, k, width = members.shape
    d = len(centre)
    lower, values = square_scratch(width, d), np.zeros(count)
    own, joint = np.empty(d), np.empty(d)
    for m in range(count):
        for c in range(k):
            values[m] += mass * math.log(k * members[m, c, 0])
        for c in range(1 if pooling == ACROSS_COMPONENTS else k):
            spread = members[m, c, 1 + d :]
            decompose(spread, lower, own)
            _decompose_sum(spread, centre, lower, joint)
            for a in range(d):
                geometric = math.sqrt(own[a]) * math.sqrt(centre[a])
                values[m] += strength * math.log(2 * geometric / joint[a])
    return values


@vectorised
def _harmonic_mean(spread: Floats, centre: Floats) -> Floats:
    """2·(Σ⁻¹ + S⁻¹)⁻¹, as 2·Σ - 2·Σ·(Σ + S)⁻¹·Σ, which stays accurate for a narrow Σ."""
    d, mean = len(centre), np.empty(len(spread))
    if len(spread) == d:
        for a in range(d):
            mean[a] = 2 * spread[a] * (centre[a] / (spread[a] + centre[a]))
        return mean
    lower, pivots, solved = np.empty((d, d)), np.empty(d), np.empty((d, d))
    _decompose_sum(spread, centre, lower, pivots)
    # Row a of `solved` becomes L⁻¹ times column a of Σ, and then that over √D.
    for a in range(d):
        for b in range(d):
            known = 0.0
            for j in range(b):
                known += lower[b, j] * solved[a, j]
            solved[a, b] = spread[a * d + b] - known
        for b in range(d):
            solved[a, b] /= math.sqrt(pivots[b])
        for b in range(a + 1):
            product = 0.0
            for j in range(d):
                product += solved[a, j] * solved[b, j]
            mean[a * d + b] = mean[b * d + a] = 2 * (spread[a * d + b] - product)
    return mean


@compiled
def _take_moments(row: Floats, sums: Floats, d: int) -> None:
    """Give a component the mass, mean and scatter of its points."""
    mass = sums[0]
    row[0] = max(mass, LEAST_WEIGHT)
    if mass <= LEAST_WEIGHT:
        return
    for a in range(d):
        move = sums[1 + a] / mass
        row[1 + a] += move
        if len(row) == 1 + 2 * d:
            row[1 + d + a] = sums[1 + d + a] / mass - move * move
            continue
        for b in range(a + 1):
            entry = sums[1 + d + a * d + b] / mass - move * (sums[1 + b] / mass)
            row[1 + d + a * d + b] = row[1 + d + b * d + a] = entry


@compiled
def maximise(
    members: Floats,
    sums: Floats,
    floor: Floats,
    pooling: int,
    centre: Floats,
    strength: float,
    mass: float,
) -> Floats:
    """The M-step of each member.

    The prior acts as points of total weight `strength`, whose covariance is the harmonic mean of
    the component's present one and the prior's `centre`. It also adds `mass` to each weight.
    """
    count, k, width = members.shape
    d, tied = len(floor), pooling == ACROSS_COMPONENTS
    new = members.copy()
    for m in range(count):
        total = 0.0
        for c in range(k):
            _take_moments(new[m, c], sums[m, c], d)
            total += new[m, c, 0]
        target = centre
        for c in range(k if strength else 0):
            if c == 0 or not tied:
                target = _harmonic_mean(members[m, c, 1 + d :], centre)
            pull = strength / (strength + (total if tied else new[m, c, 0]))
            for j in range(1 + d, width):
                new[m, c, j] = (1 - pull) * new[m, c, j] + pull * target[j - 1 - d]
        constrain(new[m], floor, pooling)
        for c in range(k):
            new[m, c, 0] = (new[m, c, 0] * total + mass) / (total + k * mass)
    return new
