"""Cutting a set of points in two where it is least normal.

Distances cannot find clusters that differ only along a thin direction. Projection pursuit on the
whitened points can, since it looks at the shape of each projection and not at its width.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from symme._core.numbers import Floats, Integers
from symme.mixtures.cloud import Cloud
from symme.mixtures.members import LEAST_WEIGHT, decompose

_ROUNDS = 8
"""Steps of FastICA. From a direction near a gap, it converges in about half as many."""
_LEAST_VARIANCE = 1e-12
"""A projection with less of its whitened variance is constant, or is two tied values."""
_NORMAL_WITHIN = 1 - 2 / math.pi
"""The share of a normal's variance that is left within its two halves."""


class Cut(NamedTuple):
    gain: float
    """The fall in log standard deviation, beyond that from cutting a normal, times the mass."""
    sides: tuple[Integers, Integers]
    """The indices of the points on each side."""


def cut(cloud: Cloud, own: Integers, random: Generator) -> Cut:
    """The best cut of these points: along any direction if covariances are full, else an axis."""
    if len(own) < 2:
        return Cut(-math.inf, (own, own))
    part = cloud.take(own)
    shares = part.weights / part.weights.sum()
    projections = _whiten(part)
    if cloud.full:
        projections = _pursue(projections, shares, random) @ projections
    values = projections[_two_pointedness(projections, shares).argmin()]
    order = values.argsort(kind="stable")
    gain, count = _threshold(values[order], shares[order])
    return Cut(gain * part.weights.sum(), (own[order[:count]], own[order[count:]]))


def _whiten(cloud: Cloud) -> Floats:
    d = cloud.dimension
    whole = cloud.adopt(cloud.moments()[None])[0]
    lower, pivots = np.zeros((d, d)), np.empty(d)
    decompose(whole[1 + d :], lower, pivots)
    gaps = cloud.points - whole[1 : 1 + d, None]
    if cloud.full:
        return (np.linalg.inv(lower) / np.sqrt(pivots)[:, None]) @ gaps
    return gaps / np.sqrt(pivots)[:, None]


def _pursue(points: Floats, shares: Floats, random: Generator) -> Floats:
    """Unit vectors along which whitened points are far from normal, by FastICA.

    Equal clusters make a projection flat, and unequal ones make it skew. The first three vectors
    seek flatness, from the axes of least kurtosis and from chance. The other two seek skewness.
    """
    weighted = shares * np.einsum("ij,ij->j", points, points)
    scaled = points * np.sqrt(weighted)
    flattest = np.linalg.eigh(scaled @ scaled.T)[1].T[:2]
    chance = random.standard_normal((2, len(points)))
    vectors = np.vstack([flattest, chance, points @ weighted])
    for _ in range(_ROUNDS):
        vectors = _normalised(vectors)
        values = vectors @ points
        flat, skew = np.tanh(values[:3]), np.exp(-np.square(values[3:]) / 2)
        slopes = np.vstack([1 - flat * flat, -values[3:] * skew]) @ shares
        vectors = (np.vstack([flat, skew]) * shares) @ points.T - slopes[:, None] * vectors
    return _normalised(vectors)


def _normalised(vectors: Floats) -> Floats:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), LEAST_WEIGHT)


def _two_pointedness(projections: Floats, shares: Floats) -> Floats:
    """Kurtosis less squared skewness of each centred row: 3 if normal, and 1 on two points."""
    squares = projections * projections
    variance = squares @ shares
    varies = variance > _LEAST_VARIANCE
    variance = np.where(varies, variance, 1.0)
    third, fourth = (squares * projections) @ shares, (squares * squares) @ shares
    return np.where(varies, fourth / variance**2 - third**2 / variance**3, math.inf)


def _threshold(values: Floats, shares: Floats) -> tuple[float, int]:
    """For sorted, centred values: the gain of the best cut, and the number of values below it."""
    variance = max(np.square(values) @ shares, _LEAST_VARIANCE)
    below, above = shares.cumsum()[:-1], shares[::-1].cumsum()[-2::-1]
    between = np.square((shares * values).cumsum()[:-1]) / (below * above)
    within = np.maximum(1 - between / variance, _LEAST_VARIANCE)
    best = int(within.argmin())
    return math.log(_NORMAL_WITHIN / within[best]) / 2, best + 1
