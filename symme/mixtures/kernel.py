"""The one likelihood kernel, and the M-step. derivations/mixtures.md derives both.

Points are the columns of a (d, n) array. A *member* is a mixture with a row for each component:
its weight, its mean, then its *spread*, which is d variances or a flat d × d covariance. *Sums*
have the same layout: Σ u, Σ u·(x - μ) and Σ u·(x - μ)², where u is a point's weight times its share
in the component. Points pass in blocks that stay in the cache, so nothing of size n × k exists.
"""

import math

import numpy as np

from symme.arithmetic import Floats, Integers
from symme.compiling import compiled, exp, vectorised

BLOCK = 256
LEAST_WEIGHT = 1e-300
SINGULAR = 1e-13
"""A conditional variance under this share of the variance is rounding error."""
_NEGLIGIBLE = -45.0
"""The log of a share, relative to the component's weight, that changes no sum by 1e-19."""
_LOG_TWO_PI = math.log(2 * math.pi)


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
        pooled = 0.0
        for a in range(d):
            pooled += own[a] / d
        for a in range(d):
            if len(spread) == d:
                spread[a] = own[a] = max(pooled if spherical else own[a], floors[c, a])
            elif (lack := max(floors[c, a], SINGULAR * spread[a * d + a]) - own[a]) > 0:
                own[a] += lack
                for i in range(a, d):
                    for j in range(a, d):
                        spread[i * d + j] += lack * (lower[i, a] * lower[j, a])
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


@compiled
def _factorise(member: Floats, factors: Floats, lower: Floats, pivots: Floats) -> None:
    """Rows of log w, log of w times the peak, and W, where |W·(x - μ)|² is minus the exponent."""
    d = len(pivots)
    for c in range(len(member)):
        decompose(member[c, 1 + d :], lower, pivots)
        factors[c, 0] = factors[c, 1] = math.log(member[c, 0])
        for a in range(d):
            factors[c, 1] -= (math.log(pivots[a]) + _LOG_TWO_PI) / 2
            scale = math.sqrt(0.5 / pivots[a])
            if factors.shape[1] == 2 + d:
                factors[c, 2 + a] = scale
                continue
            factors[c, 2 + a * d + a] = scale
            for b in range(a - 1, -1, -1):
                entry = 0.0
                for j in range(b + 1, a + 1):
                    entry -= factors[c, 2 + a * d + j] * lower[j, b]
                factors[c, 2 + a * d + b] = entry


@compiled
def _workspace(members: Floats, d: int) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    k, width = members.shape[-2:]
    factors, lower = np.empty((k, width + 1 - d)), np.empty((d, d if width > 1 + 2 * d else 0))
    return factors, lower, np.empty(d), np.empty((k + 3, BLOCK)), np.empty((d + 1, BLOCK))


@vectorised
def _expect(
    points: Floats, start: int, size: int, member: Floats, factors: Floats, terms: Floats, z: Floats
) -> None:
    """The E-step on one block.

    Row c of `terms` becomes w·N(x) over the largest such term, or starts with -1 if that is
    negligible throughout. Rows k and k + 1 become log p(x) and the sum of the terms.
    """
    k, d = len(member), len(points)
    for i in range(size):
        terms[k, i], terms[k + 1, i] = -1e308, 0.0
    for c in range(k):
        peak = factors[c, 1]
        for i in range(size):
            terms[c, i] = peak
        if factors.shape[1] == 2 + d:
            for a in range(d):
                x, mean, scale = points[a, start:], member[c, 1 + a], factors[c, 2 + a]
                for i in range(size):
                    terms[c, i] -= ((x[i] - mean) * scale) ** 2
        else:
            for a in range(d):
                x, mean, row = points[a, start:], member[c, 1 + a], 2 + a * d
                scale = factors[c, row + a]
                for i in range(size):
                    z[a, i] = x[i] - mean
                    z[d, i] = z[a, i] * scale
                for b in range(0, a - 2, 3):
                    p, q, r = factors[c, row + b], factors[c, row + b + 1], factors[c, row + b + 2]
                    u, v, w = z[b], z[b + 1], z[b + 2]
                    for i in range(size):
                        z[d, i] += p * u[i] + q * v[i] + r * w[i]
                for b in range(a - a % 3, a):
                    p = factors[c, row + b]
                    for i in range(size):
                        z[d, i] += p * z[b, i]
                for i in range(size):
                    terms[c, i] -= z[d, i] ** 2
        for i in range(size):
            terms[k, i] = terms[c, i] if terms[c, i] > terms[k, i] else terms[k, i]
    for c in range(k):
        least, felt = factors[c, 0] + _NEGLIGIBLE, 0
        for i in range(size):
            felt += terms[c, i] - terms[k, i] > least
        if not felt:
            terms[c, 0] = -1.0
            continue
        for i in range(size):
            terms[c, i] = exp(terms[c, i] - terms[k, i])
        for i in range(size):
            terms[k + 1, i] += terms[c, i]
    for i in range(size):
        terms[k, i] += math.log(terms[k + 1, i])


@vectorised
def _accumulate(
    points: Floats, start: int, size: int, member: Floats, terms: Floats, z: Floats, sums: Floats
) -> None:
    """Add one block to the sums. Row k + 2 of `terms` turns a term into a weighted share."""
    k, d = len(member), len(points)
    full = member.shape[1] > 1 + 2 * d
    for c in range(k):
        if terms[c, 0] < 0:
            continue
        mass = 0.0
        for i in range(size):
            terms[c, i] *= terms[k + 2, i]
            mass += terms[c, i]
        sums[c, 0] += mass
        for a in range(d):
            x, mean, first, second = points[a, start:], member[c, 1 + a], 0.0, 0.0
            for i in range(size):
                gap = x[i] - mean
                first += terms[c, i] * gap
                second += terms[c, i] * gap * gap
            sums[c, 1 + a] += first
            sums[c, 1 + d + (a * d + a if full else a)] += second
            if full:
                for i in range(size):
                    z[a, i] = x[i] - mean
                for b in range(a):
                    second = 0.0
                    for i in range(size):
                        second += terms[c, i] * z[a, i] * z[b, i]
                    sums[c, 1 + d + a * d + b] += second


@vectorised
def sweep(
    points: Floats, weights: Floats, members: Floats, spans: Integers, unit: float, summing: bool
) -> tuple[Floats, Floats]:
    """Each member's objective on its own span of the points, and its sums if `summing`.

    With a NaN `unit` the objective is Σ weight·log p. Otherwise it is -Σ weight·q·log q for
    q = p·exp(-unit), and each weight in the sums is multiplied by that term's derivative in log p.
    Of a full covariance's sums, only the lower triangle is filled.
    """
    count, k, width = members.shape
    values, sums = np.zeros(count), np.zeros((count if summing else 0, k, width))
    factors, lower, pivots, terms, z = _workspace(members, len(points))
    for m in range(count):
        member = members[m]
        _factorise(member, factors, lower, pivots)
        for start in range(spans[m, 0], spans[m, 1], BLOCK):
            size, own, value = min(BLOCK, spans[m, 1] - start), weights[start:], 0.0
            _expect(points, start, size, member, factors, terms, z)
            if math.isnan(unit):
                for i in range(size):
                    value += own[i] * terms[k, i]
                    terms[k + 2, i] = own[i] / terms[k + 1, i]
            else:
                for i in range(size):
                    log = min(terms[k, i] - unit, 690.0)
                    height = own[i] * exp(log)
                    value -= height * log
                    terms[k + 2, i] = -height * (1 + log) / terms[k + 1, i]
            values[m] += value
            if summing:
                _accumulate(points, start, size, member, terms, z, sums[m])
    return values, sums


@compiled
def pointwise(points: Floats, member: Floats, sharing: bool) -> tuple[Floats, Integers, Floats]:
    """log p and the likeliest component at each point, and all the shares if `sharing`."""
    k, count = len(member), points.shape[1]
    logs, labels = np.empty(count), np.zeros(count, np.int64)
    shares = np.zeros((count if sharing else 0, k))
    factors, lower, pivots, terms, z = _workspace(member, len(points))
    _factorise(member, factors, lower, pivots)
    if sharing:
        for c in range(k):
            factors[c, 0] = -math.inf  # no share is negligible to one who asks for it
    for start in range(0, count, BLOCK):
        size = min(BLOCK, count - start)
        _expect(points, start, size, member, factors, terms, z)
        for i in range(size):
            logs[start + i] = terms[k, i]
        for c in range(k - 1, -1, -1):
            for i in range(size if terms[c, 0] >= 0 else 0):
                if terms[c, i] >= 1:
                    labels[start + i] = c
                if sharing:
                    shares[start + i, c] = terms[c, i] / terms[k + 1, i]
    return logs, labels, shares
