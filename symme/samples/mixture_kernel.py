"""Compiled likelihood searches for the priors of an automatic fit, on a few hundred points.

A mixture of normals is an array of three rows: log weights, means and log deviations. It may be cut
to a window, and EM then takes the mass outside for missing data.
"""

import math
from typing import NamedTuple

import numpy as np

from symme._core.jit import compiled, exp, in_place, log, vectorised
from symme._core.numbers import Floats

_FAR = 1e100
"""Scores are clipped here, so that their squares are finite."""
_ROOT_TWO_PI = math.sqrt(2 * math.pi)
_PSEUDO_POINTS = 0.5
"""Each variance is pulled toward its points' `reach` with this weight, so no few make a spike."""
_LEAST_INSIDE = 1e-3
"""A mixture with less of its mass in the window has run off toward an exponential."""
_TRIAL_CYCLES, _MOST_CYCLES = 3, 60
_SETTLED = 0.02
"""A cycle that gains less log likelihood than this, over the whole sample, is the last."""
_LEAST_SCALE, _MOST_SCALE = 1 / 64, 32.0
"""The scales of Johnson's transform, in robust deviations. The last leaves a sample as it is."""


class Points(NamedTuple):
    """Increasing values, and what EM needs to know of each."""

    values: Floats
    shares: Floats
    reach: Floats
    """The width of the nearest dozen points."""
    floors: Floats
    """The least deviation of a component at this point, which rounding sets."""
    lower: float
    upper: float
    size: float


@in_place
def _em_step(points: Points, old: Floats, new: Floats, equal: bool, work: Floats) -> float:
    """Write the next mixture to `new`, and return the mean log likelihood of `old`."""
    t, shares = points.values, points.shares
    count, peak, total = old.shape[1], work[-2], work[-1]
    inside = 0.0
    for i in range(len(t)):
        peak[i], total[i] = -math.inf, 0.0
    for c in range(count):
        level, mean, rate, row = old[0, c] - old[2, c], old[1, c], math.exp(-old[2, c]), work[c]
        for i in range(len(t)):
            z = min(abs(t[i] - mean) * rate, _FAR)
            row[i] = level - 0.5 * z * z
            peak[i] = row[i] if row[i] > peak[i] else peak[i]
        outside = _tail((mean - points.lower) * rate) + _tail((points.upper - mean) * rate)
        inside += math.exp(old[0, c]) * (1 - outside)
    for c in range(count):
        row = work[c]
        for i in range(len(t)):
            row[i] = exp(row[i] - peak[i])
            total[i] += row[i]
    likelihood = 0.0
    for i in range(len(t)):
        likelihood += shares[i] * (peak[i] + log(total[i]))
        total[i] = shares[i] / total[i]
    whole = pooled = 0.0
    for c in range(count):
        mean, deviation, row = old[1, c], math.exp(old[2, c]), work[c]
        rate = 1 / deviation
        mass = first = second = pull = floor = 0.0
        for i in range(len(t)):
            share = row[i] * total[i]
            z = max(min((t[i] - mean) * rate, _FAR), -_FAR)
            reach = min(points.reach[i] * rate, _FAR)
            mass += share
            first += share * z
            second += share * z * z
            pull += share * shares[i] * reach * reach
            floor += share * points.floors[i]
        if not mass > 0:
            return -math.inf
        second, floor = second + _PSEUDO_POINTS * pull / mass, floor / mass
        for side, end in ((-1.0, points.lower), (1.0, points.upper)):
            z, missing = min(side * (end - mean) * rate, _FAR), math.exp(old[0, c]) / inside
            height = math.exp(-z * z / 2) / _ROOT_TWO_PI
            mass += missing * _tail(z)
            first += missing * side * height
            second += missing * (_tail(z) + z * height)
        shift = first / mass
        spread = max(deviation * math.sqrt(max(second / mass - shift * shift, 1e-12)), floor)
        new[0, c], new[1, c], new[2, c] = math.log(mass), mean + deviation * shift, math.log(spread)
        whole += mass
        pooled += mass * spread * spread
    for c in range(count):
        new[0, c] -= math.log(whole)
        if equal:
            new[2, c] = math.log(pooled / whole) / 2
    weight = 0.0
    for c in range(count):
        weight += math.exp(old[0, c])
    if not inside > _LEAST_INSIDE * weight:
        return -math.inf
    return likelihood - math.log(inside * _ROOT_TWO_PI)


@compiled
def _tail(z: float) -> float:
    return 0.0 if z > 9 else math.erfc(z / math.sqrt(2)) / 2


@compiled
def climb(points: Points, mixture: Floats, equal: bool, cycles: int) -> float:
    """Improve the mixture in place by EM with SQUAREM steps, and return its log likelihood."""
    count = mixture.shape[1]
    work, steps = np.empty((count + 2, len(points.values))), np.empty((5, 3, count))
    start, once, twice, leap, after = steps[0], steps[1], steps[2], steps[3], steps[4]
    reached = -math.inf
    # One step first, so that the start keeps the floors and any equal deviations.
    if not _em_step(points, mixture, start, equal, work) > reached:
        return reached
    for _ in range(cycles):
        before = _em_step(points, start, once, equal, work)
        plain = _em_step(points, once, twice, equal, work) if before > -math.inf else before
        if not plain > -math.inf:
            break
        change = bend = 0.0
        for r in range(3):
            for c in range(count):
                unit = math.exp(-start[2, c]) if r == 1 else 1.0
                change += (unit * (once[r, c] - start[r, c])) ** 2
                bend += (unit * (twice[r, c] - 2 * once[r, c] + start[r, c])) ** 2
        length, landed = min(math.sqrt(change / (bend + 1e-300)), 100.0), -math.inf
        while length > 1.5 and not landed > plain:
            for r in range(3):
                for c in range(count):
                    slope, curve = once[r, c] - start[r, c], twice[r, c] - once[r, c]
                    leap[r, c] = start[r, c] + length * (2 * slope + length * (curve - slope))
            landed, length = _em_step(points, leap, after, equal, work), length / 4
        for r in range(3):
            for c in range(count):
                mixture[r, c] = once[r, c]
                start[r, c] = after[r, c] if landed > plain else twice[r, c]
        last, reached = reached, plain
        if abs(reached - last) * points.size < _SETTLED or length < 0.01:
            break
    return reached * points.size


@compiled
def grow(points: Points, mixture: Floats) -> tuple[Floats, float]:
    """A mixture with one more component, and its log likelihood.

    The starts are a new component where the points most exceed the mixture, and a split of the
    component whose points look least normal.
    """
    count = mixture.shape[1]
    starts = np.empty((2, 3, count + 1))
    for s in range(2):
        for r in range(3):
            for c in range(count):
                starts[s, r, c] = mixture[r, c]
    _insert(points, mixture, starts[0])
    _split(points, mixture, starts[1])
    equal, trial, most = count < 0, _TRIAL_CYCLES + count // 4, _MOST_CYCLES + count
    inserted = climb(points, starts[0], equal, trial)
    best = starts[0] if inserted > climb(points, starts[1], equal, trial) else starts[1]
    return best, climb(points, best, equal, most)


@compiled
def _insert(points: Points, mixture: Floats, new: Floats) -> None:
    """Put the last component of `new` on the run of points with the greatest Poisson excess."""
    t, size = points.values, len(points.values)
    seen, expected = np.zeros(size + 1), np.zeros(size + 1)
    for i in range(size + 1):
        seen[i] = seen[i - 1] + points.shares[i - 1] if i else 0.0
        edge = points.lower if i == 0 else points.upper if i == size else (t[i - 1] + t[i]) / 2
        for c in range(mixture.shape[1]):
            z = (mixture[1, c] - edge) * math.exp(-mixture[2, c])
            expected[i] += math.exp(mixture[0, c]) * (1.0 if z < -9 else _tail(z))
    inside = expected[size] - expected[0]
    best, first, stop, excess, run = 0.0, 0, size, 0.1, 1
    while run <= size // 2:
        for i in range(0, size - run + 1, 1 + run // 8):
            # A short run is evidence only in a tail, where nothing was expected.
            if run < 6 and 0 < i < size - run:
                continue
            mass = seen[i + run] - seen[i]
            usual = max((expected[i + run] - expected[i]) / inside, 1e-300)
            gain = mass * math.log(mass / usual) - mass + usual if mass > usual else 0.0
            if gain > best:
                best, first, stop, excess = gain, i, i + run, mass - usual
        run += 1 + run // 2
    new[0, -1], new[1, -1] = math.log(excess * inside), (t[first] + t[stop - 1]) / 2
    width = t[stop - 1] - t[first] if stop - first >= 6 else points.reach[first]
    new[2, -1] = math.log(width / 3)


@compiled
def _split(points: Points, mixture: Floats, new: Floats) -> None:
    """Split the component whose points have the greatest Jarque-Bera statistic."""
    count, t = mixture.shape[1], points.values
    work = np.empty((count + 2, len(t)))
    _em_step(points, mixture, np.empty((3, count)), count < 0, work)
    best, chosen, skewness, kurtosis = -1.0, 0, 0.0, 0.0
    for c in range(count):
        mass, third, fourth, rate = 1e-300, 0.0, 0.0, math.exp(-mixture[2, c])
        for i in range(len(t)):
            share = work[c, i] * work[-1, i]
            z = max(min((t[i] - mixture[1, c]) * rate, 1e3), -1e3)
            mass += share
            third += share * z * (z * z - 3)
            fourth += share * (z * z * (z * z - 6) + 3)
        statistic = (third**2 + fourth**2 / 4) / mass
        if statistic > best:
            best, chosen, skewness, kurtosis = statistic, c, third / mass, fourth / mass
    deviation = math.exp(mixture[2, chosen])
    # A flat top splits side by side. Long tails split into a narrow core and a wide part.
    apart, stretch = (0.8, 0.0) if kurtosis < 0 else (min(abs(skewness), 0.5), 0.4)
    for c, side in ((chosen, -1.0), (count, 1.0)):
        new[0, c] = mixture[0, chosen] - math.log(2)
        new[1, c] = mixture[1, chosen] + side * math.copysign(apart, skewness) * deviation
        new[2, c] = mixture[2, chosen] + math.log(1 - apart**2) / 2 + side * stretch


@vectorised
def _johnson_loss(t: Floats, shares: Floats, centre: float, scale: float) -> float:
    """Minus the mean log likelihood of the best normal in asinh((t - centre) / scale)."""
    first = second = stretch = 0.0
    for i in range(len(t)):
        z = min(abs(t[i] - centre) / scale, _FAR)
        root = math.sqrt(1 + z * z)
        angle = math.copysign(log(z + root), t[i] - centre)
        first += shares[i] * angle
        second += shares[i] * angle * angle
        stretch += shares[i] * log(root)
    return math.log(max(second - first * first, 1e-300)) / 2 + stretch + math.log(scale)


@compiled
def johnson(t: Floats, shares: Floats, size: float, symmetric: bool) -> tuple[float, float]:
    """The centre and scale of the likeliest Johnson SU, for values about 0 of spread 1."""
    # A small sample could gain without bound from a sharp peak on one of its values.
    smallest = max(_LEAST_SCALE, 3 / math.sqrt(size))
    centre, scale = 0.0, max(1.0, smallest)
    least = _johnson_loss(t, shares, centre, scale)
    for trial in range(4 * (not symmetric)):
        beyond = 0.1 + 2 * (trial // 2)
        at = t[-1] + beyond if trial % 2 else t[0] - beyond
        loss = _johnson_loss(t, shares, at, smallest)
        if loss < least:
            least, centre, scale = loss, at, smallest
    # A compass search, until its step is under the standard error.
    step = 1.0
    for _ in range(_MOST_CYCLES):
        before, unit = least, scale + max(t[0] - centre, centre - t[-1], 0.0)
        for trial in range(4 - 2 * symmetric):
            signed = step * (2 * (trial % 2) - 1)
            at = centre + signed * unit / 2 * (trial >= 2)
            by = scale * math.exp(signed * (trial < 2))
            if smallest <= by <= _MOST_SCALE and abs(at) < _MOST_SCALE + t[-1] - t[0]:
                loss = _johnson_loss(t, shares, at, by)
                if (least - loss) * size > _SETTLED:
                    least, centre, scale = loss, at, by
        if least == before:
            step /= 2
        if step * step * size < 1:
            break
    return centre, scale
