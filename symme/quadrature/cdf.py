"""The distribution function and its inverse, as compiled piecewise polynomials.

Mass is summed from both ends: side 0 gives the cdf and side 1 the survival function, so each tail
keeps its relative accuracy. On a panel, a share s of the way from that side holds the fraction
u = s·P(s) of its mass, and s ≈ u·G(u) starts Newton's method for a quantile. P and G are fitted
when a panel is first used. Past a cut panel the density goes on as a power of the offset.
"""

import math
from typing import NamedTuple

import numpy as np

from symme._core.jit import compiled, fma
from symme._core.numbers import Floats, Integers
from symme.quadrature.integrate import Integrand, integrate
from symme.quadrature.mesh import Anchors, LogDensity, Mesh, log_span
from symme.quadrature.refinement import (
    COUNT,
    SHARES,
    TO_LEGENDRE,
    WEIGHTS,
    extremes,
    project,
    refine,
)

BULK_DEPTH = 48.0
"""A table of the bulk leaves out panels whose log mass is this far under the greatest."""
BULK_MIN_TAIL = 1e-5
"""The least probability that a table of the bulk gives to full relative accuracy."""

# The columns of a panel's row. HIGH + LOW is its anchor, and SPAN its `log_span`. START + side is
# the end from which that side measures. BEYOND is the mass past a cut, which falls as
# |offset|**POWER. FITTED + side says whether that side's P and G have been fitted.
ANCHOR, HIGH, LOW, START, STOP, SPAN, MASS, CUT, BEYOND, POWER, FITTED = range(11)
_COLUMNS = FITTED + 2
_EDGES = 2
"""The row of `Table.keys` that holds each panel's least x."""
_BLOCK = 128
"""Points are taken in blocks of this size, so that the work arrays stay in the cache."""
_MAX_FITTED_VARIATION = 3
"""If log f varies more than this on a panel, it was too narrow to refine, and is taken as level."""
_MAX_STEPS = 20
"""The limit on Newton steps for a quantile. One or two are usual."""
_LAST_STEP = 1e-8
"""Newton's method converges quadratically, so a relative step this small leaves only rounding."""
_MEANS = np.array(
    [
        [(-1) ** (k + j) * math.comb(k, j) * math.comb(k + j, j) / (j + 1) for j in range(COUNT)]
        for k in range(COUNT)
    ]
)
"""Row k: the mean of the shifted Legendre polynomial k over [0, s], in powers of s."""


class Table(NamedTuple):
    """The arrays that `probabilities` and `quantiles` take."""

    panels: Floats
    """A row for each panel, with the columns named above."""
    keys: Floats
    """Rows 0 and 1: the mass before each panel, in that side's order. Row 2: its least x."""
    logs: Floats
    """log(f·dx/ds) at each panel's nodes."""
    series: Floats
    """P and G, by side and panel."""


class Cumulative(NamedTuple):
    """A tabulated distribution function."""

    table: Table
    log_total: float
    """The logarithm of the integral of f, by which the table was normalised."""
    complete: bool
    """Whether no panel is cut or was left out as too light, so that every tail is accurate."""

    def mesh(self, anchors: Anchors) -> Mesh:
        """The table's panels."""
        anchor, start, stop, cut = self.table.panels.T[[ANCHOR, START, STOP, CUT]].copy()
        return Mesh(anchors, anchor.astype(np.int64), start, stop, cut.astype(np.int64))

    def mean(self, anchors: Anchors, log_at: LogDensity, function: Integrand, power: int) -> float:
        """E[g**power] under the tabulated density, for a g that is smooth on its panels."""
        return integrate(self.mesh(anchors), log_at, function, power) / math.exp(self.log_total)


def cumulative(
    mesh: Mesh, log_at: LogDensity, depth: float, allow_for_peaks: bool = False
) -> Cumulative:
    """Tabulate a density, down to panels with exp(-depth) of the mass of the heaviest.

    Without `allow_for_peaks`, the nodes of the mesh are trusted to show where that mass is.
    """
    mesh, logs, complete = refine(mesh, log_at, depth, allow_for_peaks)
    panels, keys, log_total = tabulate(
        mesh.anchors.pairs, mesh.anchor, mesh.start, mesh.stop, mesh.cut, logs, depth
    )
    series = np.empty((2, len(logs), 2, COUNT))
    return Cumulative(Table(panels, keys, logs, series), log_total, complete and not mesh.cut.any())


@compiled
def tabulate(
    pairs: Floats,
    anchor: Integers,
    start: Floats,
    stop: Floats,
    cut: Integers,
    logs: Floats,
    depth: float,
) -> tuple[Floats, Floats, float]:
    """The panels and keys of a `Table` for a refined mesh, and the log of the total mass."""
    count = len(start)
    panels, keys = np.empty((count, _COLUMNS)), np.empty((3, count))
    peak = extremes(logs.reshape(logs.size))[1]
    for p in range(count):
        row, top = panels[p], extremes(logs[p])[1]
        high, low, span = pairs[anchor[p], 0], pairs[anchor[p], 1], log_span(start[p], stop[p])
        row[HIGH], row[LOW], row[START], row[STOP], row[SPAN] = high, low, start[p], stop[p], span
        row[MASS] = row[BEYOND] = row[POWER] = row[FITTED] = row[FITTED + 1] = 0.0
        row[ANCHOR], row[CUT] = anchor[p], cut[p]
        if top - peak >= -depth:
            row[MASS] = math.exp(top - peak) * project(logs[p], top, WEIGHTS)
            if cut[p]:
                _continue_as_power(row, logs[p, 0] - peak, logs[p, -1] - peak)
        edge = high + (low + start[p])
        if cut[p] < 0:
            edge = high if start[p] > 0 else -math.inf
        elif _offset(edge, high, low) < start[p]:
            edge = np.nextafter(edge, math.inf)
        keys[_EDGES, p] = edge
    total = 0.0
    for side in range(2):
        # Kahan's compensated sum.
        total = lost = 0.0
        for i in range(count):
            p = count - 1 - i if side else i
            keys[side, i] = total
            term = panels[p, MASS] + panels[p, BEYOND] + lost
            total += term
            lost = term - (total - keys[side, i])
    for p in range(count):
        keys[0, p] /= total
        keys[1, p] /= total
        panels[p, MASS] /= total
        panels[p, BEYOND] /= total
    return panels, keys, peak + math.log(total) if total else -math.inf


@compiled
def _continue_as_power(row: Floats, first: float, last: float) -> None:
    """Fit |offset|**power to the mass beyond a cut, from its panel's first and last logs."""
    start, stop, span = row[START], row[STOP], row[SPAN]
    if span:
        near, far = start * math.exp(SHARES[0] * span), start * math.exp(SHARES[-1] * span)
        first, last = first - math.log(abs(span)), last - math.log(abs(span))
    else:
        near, far = start + SHARES[0] * (stop - start), start + SHARES[-1] * (stop - start)
        first += np.log(abs(near) / (stop - start))
        last += np.log(abs(far) / (stop - start))
    power = (last - first) / np.log(far / near)
    edge = stop if row[CUT] > 0 else start
    mass = np.exp(first + power * np.log(edge / near)) / abs(power)
    if power * edge * row[CUT] < 0 and mass < math.inf:
        row[BEYOND], row[POWER] = mass, power


@compiled
def _offset(x: float, high: float, low: float) -> float:
    """x less the anchor high + low. The float nearest to an anchor stands for the anchor."""
    return 0.0 if x == high else (x - high) - low


@compiled
def _fit(row: Floats, logs: Floats, series: Floats, side: int) -> None:
    """Fill in P and G. Only final values are stored, since threads may share the table."""
    work = np.empty((4, COUNT))
    heights, powers, fractions, guess = work[0], work[1], work[2], work[3]
    bottom, top = extremes(logs)
    is_resolved = top - bottom < _MAX_FITTED_VARIATION
    for i in range(COUNT):
        heights[i] = math.exp(logs[i] - top) if is_resolved else 1.0
        powers[i] = 0.0
    mean = 1.0
    for k in range(COUNT):
        term = 0.0
        for i in range(COUNT):
            term += TO_LEGENDRE[k, i] * heights[i]
        if k == 0:
            mean = term
        # Seen from the other side, a Legendre polynomial of odd degree changes sign.
        term /= -mean if side and k % 2 else mean
        for j in range(k + 1):
            powers[j] += term * _MEANS[k, j]
    for i in range(COUNT):
        value = 0.0
        for j in range(COUNT - 1, -1, -1):
            value = value * SHARES[i] + powers[j]
        fractions[i], guess[i] = SHARES[i] * value, 1 / value
    # Björck and Pereyra's interpolation: divided differences, then powers of u.
    for k in range(1, COUNT):
        for i in range(COUNT - 1, k - 1, -1):
            guess[i] = (guess[i] - guess[i - 1]) / (fractions[i] - fractions[i - k])
    for k in range(COUNT - 2, -1, -1):
        for i in range(k, COUNT - 1):
            guess[i] -= fractions[k] * guess[i + 1]
    for j in range(COUNT):
        series[0, j], series[1, j] = powers[j], guess[j]
    row[FITTED + side] = 1.0


@compiled
def _search(keys: Floats, values: Floats, rows: Integers, found: Integers, count: int) -> None:
    """Store the index of the last key at or under each value, in that value's row of keys.

    All values are bisected in step, without branches, which the processor would mispredict.
    Here and below, an unsigned index spares numba's test for a negative one.
    """
    size = keys.shape[1]
    for i in range(count):
        found[i] = 0
    while size > 1:
        half = size // 2
        for i in range(count):
            found[i] += half * (keys[np.uint64(rows[i]), np.uint64(found[i] + half)] <= values[i])
        size -= half


@compiled
def probabilities(
    panels: Floats, keys: Floats, logs: Floats, series: Floats, x: Floats, side: int, result: Floats
) -> float:
    """Store the mass under each x (side 0) or over it (side 1). Returns the least of them."""
    least = 1.0
    rows, found = np.empty(_BLOCK, np.int64), np.empty(_BLOCK, np.int64)
    for i in range(_BLOCK):
        rows[i] = _EDGES
    sign = 1 - 2 * side
    for first in range(0, len(x), _BLOCK):
        part = x[first : first + _BLOCK]
        _search(keys, part, rows, found, len(part))
        for i in range(len(part)):
            p = np.uint64(found[i])
            if not panels[p, FITTED + side]:
                _fit(panels[p], logs[p], series[side, p], side)
        for i in range(len(part)):
            p = np.uint64(found[i])
            offset = _offset(part[i], panels[p, HIGH], panels[p, LOW])
            near, far = panels[p, START + side], panels[p, STOP - side]
            mass, beyond, cut = panels[p, MASS], panels[p, BEYOND], panels[p, CUT] * sign
            if sign * (offset - near) > 0 and sign * (far - offset) > 0:
                if panels[p, SPAN]:
                    share = math.log(offset / near) / (sign * panels[p, SPAN])
                else:
                    share = (offset - near) / (far - near)
                mean = 0.0
                for j in range(COUNT - 1, -1, -1):
                    mean = fma(mean, share, series[side, p, 0, j])
                inside = mass * (share * mean) + (beyond if cut < 0 else 0.0)
            elif sign * (offset - near) <= 0:
                inside = beyond * max(offset / near, 0) ** panels[p, POWER] if cut < 0 else 0.0
            else:
                inside = mass + beyond
                if cut > 0:
                    inside -= beyond * max(offset / far, 0) ** panels[p, POWER]
            value = keys[side, len(panels) - 1 - found[i] if side else found[i]] + inside
            value = 1.0 if value > 1 else value
            value = offset if math.isnan(offset) else value
            result[first + i] = value
            least = value if value < least else least
    return least


@compiled
def quantiles(
    panels: Floats,
    keys: Floats,
    logs: Floats,
    series: Floats,
    q: Floats,
    side: int,
    lower: float,
    upper: float,
    result: Floats,
) -> float:
    """Store the x with mass q under it (side 0) or over it (side 1). Returns the least tail.

    `result` may be `q` itself.
    """
    least = 1.0
    sides, found = np.empty(_BLOCK, np.int64), np.empty(_BLOCK, np.int64)
    waiting = np.empty(_BLOCK, np.uint64)
    tails, shares, steps = np.empty(_BLOCK), np.empty(_BLOCK), np.empty(_BLOCK)
    for first in range(0, len(q), _BLOCK):
        part = q[first : first + _BLOCK]
        for i in range(len(part)):
            # Each point is measured from its nearer end, where its tail is the more accurate.
            sides[i], tails[i] = side ^ (part[i] > 0.5), min(part[i], 1 - part[i])
        _search(keys, tails, sides, found, len(part))
        for i in range(len(part)):
            way, index = np.uint64(sides[i]), found[i]
            # Side 1 counts the panels from the last.
            p = np.uint64(index + sides[i] * (len(panels) - 1 - 2 * index))
            if not panels[p, FITTED + sides[i]]:
                _fit(panels[p], logs[p], series[way, p], sides[i])
            found[i], tails[i] = p, tails[i] - keys[way, index]
        # From here on, `tails` holds the fraction u of the panel's mass. G gives the first guess.
        for i in range(len(part)):
            way, p = np.uint64(sides[i]), np.uint64(found[i])
            before = panels[p, BEYOND] * (panels[p, CUT] * (1 - 2 * sides[i]) < 0)
            fraction = tails[i] = (tails[i] - before) / panels[p, MASS]
            ratio = 0.0
            for j in range(COUNT - 1, -1, -1):
                ratio = fma(ratio, fraction, series[way, p, 1, j])
            shares[i], waiting[i] = fraction * ratio, i
        # Newton's method on s·P(s) = u. Short loops let the processor overlap many points' work.
        moving = len(part)
        for _ in range(_MAX_STEPS):
            for k in range(moving):
                n = waiting[k]
                way, p, share = np.uint64(sides[n]), np.uint64(found[n]), shares[n]
                mean = slope = 0.0
                for j in range(COUNT - 1, -1, -1):
                    slope, mean = fma(slope, share, mean), fma(mean, share, series[way, p, 0, j])
                steps[n] = fma(share, mean, -tails[n]) / fma(share, slope, mean)
            count, moving = moving, 0
            for k in range(count):
                n = waiting[np.uint64(moving)] = waiting[k]
                shares[n] -= steps[n]
                is_large = abs(steps[n]) > _LAST_STEP * shares[n]
                moving += is_large & (tails[n] > 0) & (tails[n] <= 1)
            if not moving:
                break
        # From a share of the panel to x. A fraction outside [0, 1] lies past a cut.
        for i in range(len(part)):
            way, p, sign = np.uint64(sides[i]), np.uint64(found[i]), 1 - 2 * sides[i]
            fraction, share = tails[i], shares[i]
            near, far = panels[p, START + sides[i]], panels[p, STOP - sides[i]]
            if 0 <= fraction <= 1:
                if panels[p, SPAN]:
                    offset = near * math.exp(sign * share * panels[p, SPAN])
                else:
                    offset = near + share * (far - near)
            elif panels[p, BEYOND]:
                index = len(panels) - 1 - found[i] if way else found[i]
                rest = min(part[i], 1 - part[i]) - keys[way, index]
                if fraction > 1:
                    near, rest = far, max(panels[p, BEYOND] + panels[p, MASS] - rest, 0.0)
                # Rounding can also carry a fraction just past the end that is not cut.
                outside = (fraction > 1) == (panels[p, CUT] * sign > 0)
                offset = near * (rest / panels[p, BEYOND]) ** (outside / panels[p, POWER])
            else:
                offset = far if fraction > 1 else near
            x = min(max(panels[p, HIGH] + (panels[p, LOW] + offset), lower), upper)
            if 0 < part[i] < 1:
                least = min(least, min(part[i], 1 - part[i]))
            elif 0 <= part[i] <= 1:
                x = upper if sides[i] else lower
            else:
                x = math.nan
            result[first + i] = x
    return least
