"""Samples in any dimension, checked once and moved to the units in which searches work."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from symme._core.numbers import Floats, Integers
from symme.errors import InputError
from symme.mixtures.members import constrain
from symme.problem.domains import LARGEST_END
from symme.problem.samples import not_finite, read_array, read_weights

KINDS = ("spherical", "diagonal", "full")
_NARROWEST, _WIDEST = 1e-6, 0.1
"""The bounds on a floor, as standard deviations relative to its column's."""


@dataclass(frozen=True, eq=False)
class Cloud:
    """Points (x - centre) / scale as columns, with weights that sum to 1."""

    points: Floats
    weights: Floats
    samples: float
    """How many observations the weights stand for."""
    centre: Floats
    scale: Floats
    variances: Floats
    """Of each axis, in the scaled units."""
    floor: Floats
    """The least variance on each axis."""
    floor_given: bool
    kind: str
    most_components: int
    """The number of distinct points, or as many as were asked for if there are more."""

    @property
    def dimension(self) -> int:
        return len(self.points)

    @property
    def size(self) -> int:
        return len(self.weights)

    @property
    def spherical(self) -> bool:
        return self.kind == "spherical"

    @property
    def full(self) -> bool:
        return self.kind == "full" and self.dimension > 1

    def take(self, order: Integers) -> Self:
        return replace(self, points=self.points.take(order, axis=1), weights=self.weights[order])

    def floors(self, components: int) -> Floats:
        return self.floor[None].repeat(components, axis=0)

    def settle(self, member: Floats) -> Floats:
        """Make a member valid, in place, and return its conditional variances."""
        return constrain(member, self.floors(len(member)), self.spherical)

    def squares(self, gaps: Floats) -> Floats:
        """Each row's product with itself, laid out as a spread."""
        if self.full:
            return (gaps[:, :, None] * gaps[:, None, :]).reshape(len(gaps), -1)
        return gaps * gaps

    def spreads(self, variances: Floats) -> Floats:
        """Rows of variances, laid out as spreads."""
        if self.full:
            return (variances[:, :, None] * np.eye(self.dimension)).reshape(len(variances), -1)
        return variances

    def draw(self, random: np.random.Generator, size: int, bias: Any = 1.0) -> Integers:
        """Indices of points, each as likely as its weight times its bias."""
        totals = np.cumsum(self.weights * bias)
        return np.minimum(totals.searchsorted(random.random(size) * totals[-1]), self.size - 1)


def read_cloud(samples: Any, weights: Any, kind: str, components: int, floor: Any) -> Cloud:
    values = read_array(samples, "The samples")
    if values.ndim not in (1, 2) or not values.size:
        raise InputError(
            "The samples must have a row for each point and a column for each variable, but have"
            f" shape {values.shape}."
        )
    points = np.array(values.reshape(len(values), -1).T, dtype=np.float64, order="C")
    for column in points:
        if not max(-column.min(), column.max()) <= LARGEST_END:
            raise not_finite("Sample", column)
    shares, count = _read_shares(weights, len(values))
    if not shares.all():
        points, shares = np.ascontiguousarray(points[:, shares > 0]), shares[shares > 0]

    centre, distinct, step, reach = np.array([_survey(column) for column in points]).T
    if distinct.max() == 1:
        raise InputError("The sample is constant, so it has no density.")
    most = int(distinct.max())
    if most < components:
        most = np.unique(points, axis=1).shape[1]
    points -= centre[:, None]
    variances = np.array([np.square(column - column @ shares) @ shares for column in points])
    if (variances[distinct > 1] < LARGEST_END**-2).any():
        raise InputError("The sample's range is too narrow for floats. Rescale it.")
    pooled = variances.mean()
    own = np.where(distinct > 1, variances, pooled)
    scale = np.sqrt(np.full(len(own), pooled) if kind == "spherical" else own)
    points /= scale[:, None]

    if floor is None:
        # Values rounded to a step h are uncertain by a variance of h²/12.
        least = np.maximum(step / math.sqrt(12), _NARROWEST * np.minimum(reach, np.sqrt(own)))
        least = np.minimum(least, _WIDEST * np.sqrt(own))
    else:
        least = _read_floor(floor, len(own))
    floors = np.maximum(np.square(least / scale), 1e-200)
    if kind == "spherical":
        floors[:] = floors.max() if floor is not None else floors[distinct > 1].mean()
    variances = variances / scale**2
    given = floor is not None
    return Cloud(points, shares, count, centre, scale, variances, floors, given, kind, most)


def _survey(column: Floats) -> tuple[float, int, float, float]:
    """A middle value, the count of distinct ones, their least gap, and a robust width."""
    ordered = np.sort(column)
    gaps = np.diff(ordered)
    gaps = gaps[gaps > 0]
    if not len(gaps):
        return ordered[0], 1, 0.0, math.inf
    gaps.partition(middle := (len(gaps) - 1) // 2)
    return ordered[len(ordered) // 2], len(gaps) + 1, gaps.min(), gaps[middle] * len(gaps)


def _read_shares(weights: Any, size: int) -> tuple[Floats, float]:
    """Whole weights count observations. Others are relative, and count as Kish's effective size."""
    if weights is None:
        return np.full(size, 1 / size), size
    given = np.asarray(read_weights(weights, size), dtype=np.float64)
    shares = given / given.sum()
    return shares, float(1 / (shares @ shares) if (given % 1).any() else given.sum())


def _read_floor(floor: Any, dimension: int) -> Floats:
    least = read_array(floor, "The floor's values").astype(np.float64)
    if least.shape not in ((), (dimension,)) or not ((least > 0) & (least < LARGEST_END)).all():
        raise InputError(
            f"floor is a positive standard deviation, or one for each column; not {floor!r:.60}."
        )
    return np.broadcast_to(least, dimension)
