"""The prior of an automatic fit: an average of the best candidates, with tails for the unseen."""

import math
from collections.abc import Sequence

import numpy as np

from symme.distributions.choice import Family
from symme.problem.domains import Interval
from symme.samples.candidates import Candidate, Ends
from symme.samples.parts import Normals, Part, Uniform
from symme.samples.ties import KOLMOGOROV_99, Frequencies, Spread
from symme.samples.warp import Warp

_TEMPERATURE = 2.0
"""Candidates are weighted by exp(-score / 2T). With T = 1 they would be Schwarz's weights."""
_LEAST_WEIGHT, _MOST_AVERAGED, _MOST_SHOWN = 0.1, 4, 8
"""Relative to the best, a lighter candidate is left out. Each one kept slows every evaluation."""
_GUARD_SAMPLES = 0.3
"""Samples' worth of a long-tailed distribution about each end of the sample."""
_GUARD = np.array([[1.0], [0.0], [0.8]])
"""Its weight, mean and deviation in asinh(2·distance / that of the end from the median)."""
_NARROWEST = 1e-6
"""Its least scale, as a share of the range, so that floats resolve it from any anchor."""
_TRACE = 1e-12
"""The mass that is left past zero when a sample piles up against it, so that none is impossible."""
_PILED, _LEAST_PILE = 0.4, 9.5
"""Ten or more samples pile up against zero if a tenth are within 0.4 interquartile ranges."""


def body_ends(sample: Frequencies, support: Interval) -> Ends:
    """The ends of the support, with zero in place of one if the sample piles up against it."""
    (lower, upper), values = support.floats(), sample.values
    if sample.size < _LEAST_PILE:
        return lower, upper
    ranks = sample.shares.cumsum().searchsorted([0.1, 0.25, 0.75, 0.9])
    low, first, third, high = values[ranks.clip(max=len(values) - 1)].tolist()
    if values[0] == 0 or 0 < values[0] <= low <= _PILED * (third - first):
        lower = max(lower, 0.0)
    if values[-1] == 0 or 0 < -values[-1] <= -high <= _PILED * (third - first):
        upper = min(upper, 0.0)
    return lower, upper


def average(candidates: Sequence[Candidate]) -> tuple[list[tuple[float, Part]], tuple[Family, ...]]:
    """The best candidates with their weights, and the record of them and of the runners-up."""
    # Where a parameter made no difference, the same prior was found twice.
    distinct = list({each.name: each for each in candidates[::-1]}.values())
    shown = sorted(distinct, key=lambda each: each.score)[:_MOST_SHOWN]
    weights = np.exp([(shown[0].score - each.score) / (2 * _TEMPERATURE) for each in shown])
    weights[_MOST_AVERAGED:] = weights[weights < _LEAST_WEIGHT] = 0
    pairs = list(zip((weights / weights.sum()).tolist(), shown, strict=True))
    families = tuple(Family(c.name, c.parameters, float(c.score), weight) for weight, c in pairs)
    return [(weight, each.part) for weight, each in pairs if weight], families


def steps(sample: Frequencies, ends: Ends) -> list[tuple[float, Part]]:
    """A histogram whose every bin has under half of Kolmogorov's limit, or just one value.

    It is the last resort, since it is faithful to any sample.
    """
    step = KOLMOGOROV_99 / math.sqrt(sample.size) / 4
    heavy = sample.shares > step
    rungs = np.floor(sample.shares.cumsum() / step)
    cuts = np.flatnonzero((np.diff(rungs) > 0) | heavy[:-1] | heavy[1:])
    values, between = sample.values, sample.between
    first = max(values[0] - (between[0] - values[0]), ends[0])
    last = min(values[-1] + (values[-1] - between[-1]), ends[1])
    edges = np.concatenate([[first], between[cuts], [last]]).tolist()
    masses = np.add.reduceat(sample.shares, np.append(0, cuts + 1)).tolist()
    bins = zip(masses, edges, edges[1:], strict=False)
    return [(mass, Uniform(lower, upper)) for mass, lower, upper in bins if lower < upper]


def guarded(body: list[tuple[float, Part]], sample: Spread, ends: Ends, support: Interval) -> Warp:
    """The prior that is this body, but for a little mass about each end of the sample.

    A new sample falls past the last with a chance of 1/(n + 1), whatever the best family says.
    """
    first, last = float(sample.values[0]), float(sample.values[-1])
    (median,) = sample.quantiles(0.5)
    least, weight = _NARROWEST * (last - first), _GUARD_SAMPLES / (sample.size + 1)
    guards: list[tuple[float, Part]] = [
        (weight, Normals(*ends, _GUARD, end, max(abs(end - median) / 2, least)))
        for end in (first, last)
    ]
    if ends != support.floats():
        guards.append((_TRACE, Normals(*support.floats(), _GUARD, median, last - first)))
    if len(body) == 1 and isinstance(part := body[0][1], Uniform):
        guards = [] if (part.lower, part.upper) == support.floats() else guards
    weights, parts = zip(*body, *guards, strict=True)
    total = sum(weights)
    return Warp(tuple(weight / total for weight in weights), parts, support)
