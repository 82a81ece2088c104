"""The one likelihood kernel. derivations/mixtures.md derives it.

Points are the columns of a (d, n) array, and `members` describes the layout of mixtures and sums.
Points pass in blocks that stay in the cache, so nothing of size n × k exists.
"""

import math

import numpy as np

from symme._core.jit import compiled, exp, log, vectorised
from symme._core.numbers import Floats, Integers
from symme.mixtures import wide
from symme.mixtures.members import decompose, square_scratch

BLOCK = 256
_NEGLIGIBLE = -45.0
"""The log of a share, relative to the component's weight, that changes no sum by 1e-19."""
_ROW = BLOCK + 8
"""Rows a power of two apart would compete for the same places in the cache. This length is also a
whole number of tiles, which `wide` relies on."""
_MAX_LOG = 690.0
"""Above this, q·log q would overflow."""
_LOWEST = -1e308
"""The start of a running maximum. It is finite, so that -inf less it is not NaN."""
_LOG_TWO_PI = math.log(2 * math.pi)


def scratch_for(members: Floats, d: int) -> Floats | None:
    """Room for the matrix products, or None where plain loops serve.

    The kernels are compiled apart for None, so that small problems never wait for that code.
    """
    full = members.shape[-1] > 1 + 2 * d
    return _aligned_rows(2 * d + wide.PADDING) if full and d >= wide.LEAST_DIMENSION else None


@vectorised
def _factorise(member: Floats, factors: Floats, lower: Floats, pivots: Floats) -> None:
    """Fill a row of `factors` for each component: log w, log(w·N(μ)), then a whitening W.

    W is such that N(x) = N(μ)·exp(-|W·(x - μ)|²). `lower` and `pivots` are scratch space.
    """
    d = len(pivots)
    for c in range(len(member)):
        shared, whitening = wide.same_spread(member, c, d), factors[c, 2:]
        if not shared:
            decompose(member[c, 1 + d :], lower, pivots)
        factors[c, 0] = factors[c, 1] = math.log(member[c, 0])
        for a in range(d):
            factors[c, 1] -= (math.log(pivots[a]) + _LOG_TWO_PI) / 2
        if shared:
            for j in range(len(whitening)):
                whitening[j] = factors[c - 1, 2 + j]
        elif len(whitening) == d:
            for a in range(d):
                whitening[a] = math.sqrt(0.5 / pivots[a])
        else:
            _invert(lower, pivots, whitening)


@vectorised
def _invert(lower: Floats, pivots: Floats, whitening: Floats) -> None:
    """W = (2·D)^(-½)·L⁻¹, as a flat matrix."""
    d = len(pivots)
    for a in range(d):
        row = whitening[a * d :]
        for b in range(d):
            row[b] = 0.0
        row[a] = math.sqrt(0.5 / pivots[a])
        for j in range(a, 0, -1):
            entry = row[j]
            for b in range(j):
                row[b] -= entry * lower[j, b]


@compiled
def _workspace(k: int, width: int, d: int) -> tuple[Floats, Floats, Floats, Floats]:
    """Factors, L, D, and rows for one block.

    The rows are d coordinates, d gaps from a mean, one to spare, k terms and three totals.
    """
    factors, lower = np.empty((k, width + 1 - d)), square_scratch(width, d)
    return factors, lower, np.empty(d), _aligned_rows(2 * d + k + 4)


@compiled
def _aligned_rows(count: int) -> Floats:
    """Rows of zeros for one block, which each start on a cache line."""
    cells = np.zeros(count * _ROW + 8)
    skip = -np.int64(cells.ctypes.data) % 64 // 8
    return cells[skip : skip + count * _ROW].reshape(count, _ROW)


@vectorised
def _subtract_squares(
    size: int, member: Floats, factors: Floats, c: int, d: int, work: Floats
) -> None:
    """Take |W·(x - μ)|² of component c from its row of `work`.

    Axes go four to a pass, as memory is slower than arithmetic.
    """
    out, spare, full = 2 * d + 1 + c, 2 * d, factors.shape[1] > 2 + d
    if not full:
        for a in range(0, d - 3, 4):
            m0, m1, m2, m3 = member[c, 1 + a], member[c, 2 + a], member[c, 3 + a], member[c, 4 + a]
            p, q = factors[c, 2 + a], factors[c, 3 + a]
            r, s = factors[c, 4 + a], factors[c, 5 + a]
            for i in range(size):
                near = ((work[a, i] - m0) * p) ** 2 + ((work[a + 1, i] - m1) * q) ** 2
                far = ((work[a + 2, i] - m2) * r) ** 2 + ((work[a + 3, i] - m3) * s) ** 2
                work[out, i] -= near + far
        for a in range(d - d % 4, d):
            mean, p = member[c, 1 + a], factors[c, 2 + a]
            for i in range(size):
                work[out, i] -= ((work[a, i] - mean) * p) ** 2
        return
    for a in range(d):
        mean = member[c, 1 + a]
        for i in range(size):
            work[d + a, i] = work[a, i] - mean
    for a in range(d):
        for b in range(0, a + 1, 4):
            # Past the diagonal, a zero factor multiplies the last gap again.
            at, z = 2 + a * d + b, d + b
            z1, z2, z3 = min(z + 1, d + a), min(z + 2, d + a), min(z + 3, d + a)
            p, q = factors[c, at], factors[c, at + 1] if b + 1 <= a else 0.0
            r = factors[c, at + 2] if b + 2 <= a else 0.0
            s = factors[c, at + 3] if b + 3 <= a else 0.0
            for i in range(size):
                part = p * work[z, i] + q * work[z1, i] + r * work[z2, i] + s * work[z3, i]
                part += work[spare, i] if b else 0.0
                if b + 4 > a:
                    work[out, i] -= part * part
                else:
                    work[spare, i] = part


@vectorised
def _expect(
    points: Floats,
    start: int,
    size: int,
    member: Floats,
    factors: Floats,
    work: Floats,
    scratch: Floats | None,
) -> None:
    """The E-step on one block.

    Each component's row of `work` becomes w·N(x), divided by the largest such term at x. If that is
    negligible at every point, the row's first entry is set to -1 and the rest is unused. The next
    two rows become log p(x) and the sum of the terms.
    """
    k, d, start = len(member), len(points), max(start, 0)
    top, total = 2 * d + 1 + k, 2 * d + 2 + k
    for a in range(d):
        for i in range(size):
            work[a, i] = points[a, start + i]
    for i in range(size):
        work[top, i], work[total, i] = _LOWEST, 0.0
    for c in range(k):
        term, peak = 2 * d + 1 + c, factors[c, 1]
        for i in range(size):
            work[term, i] = peak
        if scratch is None:
            _subtract_squares(size, member, factors, c, d, work)
        else:
            wide.subtract_squares(size, member, factors[c, 2:], c, work, scratch, work[term])
        for i in range(size):
            work[top, i] = work[term, i] if work[term, i] > work[top, i] else work[top, i]
    for c in range(k):
        term, least, felt = 2 * d + 1 + c, factors[c, 0] + _NEGLIGIBLE, False
        for i in range(size):
            felt |= work[term, i] - work[top, i] > least
        if not felt:
            work[term, 0] = -1.0
            continue
        for i in range(size):
            work[term, i] = exp(work[term, i] - work[top, i])
        for i in range(size):
            work[total, i] += work[term, i]
    for i in range(size):
        work[top, i] += log(work[total, i]) if work[total, i] >= 1 else -math.inf


@vectorised
def _accumulate(
    size: int, d: int, member: Floats, work: Floats, scratch: Floats | None, sums: Floats
) -> None:
    """Add one block to the sums. The last total turns a term into a weighted share."""
    full, last = member.shape[1] > 1 + 2 * d, len(work) - 1
    for c in range(len(member)):
        term, mass = 2 * d + 1 + c, 0.0
        if work[term, 0] < 0:
            continue
        for i in range(size):
            work[term, i] *= work[last, i]
            mass += work[term, i]
        sums[c, 0] += mass
        if scratch is not None:
            least = abs(sums[c, 0]) * math.exp(_NEGLIGIBLE)
            wide.add_moments(size, member[c], work[term], least, work, scratch, sums[c])
            continue
        for a in range(0, d, 2):
            # Axes go in pairs; an odd one out is its own partner.
            e = min(a + 1, d - 1)
            mean_a, mean_e = member[c, 1 + a], member[c, 1 + e]
            sum_a = sum_e = aa = ae = ee = 0.0
            for i in range(size):
                u, x, y = work[term, i], work[a, i] - mean_a, work[e, i] - mean_e
                sum_a, sum_e = sum_a + u * x, sum_e + u * y
                aa, ae, ee = aa + u * x * x, ae + u * x * y, ee + u * y * y
            paired, row_a, row_e = e > a, 1 + d + a * d * full, 1 + d + e * d * full
            sums[c, 1 + a] += sum_a
            sums[c, 1 + e] += sum_e * paired
            sums[c, row_a + a] += aa
            sums[c, row_e + e] += ee * paired
            sums[c, row_e + a] += ae * (paired and full)
            for b in range(0, a * full, 2):
                mean_b, mean_f = member[c, 1 + b], member[c, 2 + b]
                ab = af = eb = ef = 0.0
                for i in range(size):
                    x, y = work[a, i] - mean_a, work[e, i] - mean_e
                    v = work[term, i] * (work[b, i] - mean_b)
                    w = work[term, i] * (work[b + 1, i] - mean_f)
                    ab, af, eb, ef = ab + x * v, af + x * w, eb + y * v, ef + y * w
                sums[c, row_a + b] += ab
                sums[c, row_a + b + 1] += af
                sums[c, row_e + b] += eb * paired
                sums[c, row_e + b + 1] += ef * paired


@vectorised
def sweep(
    points: Floats,
    weights: Floats,
    members: Floats,
    spans: Integers,
    unit: float,
    summing: bool,
    scratch: Floats | None,
) -> tuple[Floats, Floats]:
    """Each member's objective on its own span of the points, and its sums if `summing`.

    With a NaN `unit` the objective is Σ weight·log p. Otherwise it is -Σ weight·q·log q for
    q = p·exp(-unit), and each weight in the sums is multiplied by that term's derivative in log p.
    Of a full covariance's sums, only the lower triangle is filled.
    """
    count, k, width = members.shape
    values, sums = np.zeros(count), np.zeros((count if summing else 0, k, width))
    factors, lower, pivots, work = _workspace(k, width, len(points))
    terms = work[2 * len(points) + 1 :]
    for m in range(count):
        member = members[m]
        _factorise(member, factors, lower, pivots)
        for start in range(spans[m, 0], spans[m, 1], BLOCK):
            size, own, value = min(BLOCK, spans[m, 1] - start), weights[start:], 0.0
            _expect(points, start, size, member, factors, work, scratch)
            if math.isnan(unit):
                for i in range(size):
                    value += own[i] * terms[k, i]
                    terms[k + 2, i] = own[i] / terms[k + 1, i]
            else:
                for i in range(size):
                    log_q = min(terms[k, i] - unit, _MAX_LOG)
                    height = own[i] * exp(log_q)
                    value -= height * log_q
                    terms[k + 2, i] = -height * (1 + log_q) / terms[k + 1, i]
            values[m] += value
            if summing:
                _accumulate(size, len(points), member, work, scratch, sums[m])
    return values, sums


def pointwise(points: Floats, member: Floats, sharing: bool) -> tuple[Floats, Integers, Floats]:
    """log p and the likeliest component at each point, and all the shares if `sharing`."""
    return _pointwise(points, member, sharing, scratch_for(member, len(points)))


@compiled
def _pointwise(
    points: Floats, member: Floats, sharing: bool, scratch: Floats | None
) -> tuple[Floats, Integers, Floats]:
    k, count = len(member), points.shape[1]
    logs, labels = np.empty(count), np.zeros(count, np.int64)
    shares = np.zeros((count if sharing else 0, k))
    factors, lower, pivots, work = _workspace(k, member.shape[1], len(points))
    terms = work[2 * len(points) + 1 :]
    _factorise(member, factors, lower, pivots)
    if sharing:
        for c in range(k):
            factors[c, 0] = -math.inf  # so that no component is skipped as negligible
    for start in range(0, count, BLOCK):
        size = min(BLOCK, count - start)
        _expect(points, start, size, member, factors, work, scratch)
        for i in range(size):
            logs[start + i] = terms[k, i]
        for c in range(k - 1, -1, -1):
            for i in range(size if terms[c, 0] >= 0 else 0):
                if terms[c, i] >= 1:
                    labels[start + i] = c
                if sharing:
                    shares[start + i, c] = terms[c, i] / terms[k + 1, i]
    return logs, labels, shares
