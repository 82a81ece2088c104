"""Samples in any dimension, checked once and moved to the units in which searches work."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from symme._core.numbers import Floats, Integers
from symme.errors import InputError
from symme.mixtures.members import ACROSS_AXES, ACROSS_COMPONENTS, UNPOOLED, constrain
from symme.problem.domains import LARGEST_END
from symme.problem.samples import Reals, Weighting, not_finite, read_array

KINDS = ("spherical", "diagonal", "tied", "full")
_POOLING = {"spherical": ACROSS_AXES, "tied": ACROSS_COMPONENTS}
_STEP_SHARE = 0.5
"""The floor, in steps of a column's rounding. A component this wide gains under 2% in density by
sitting on a rounded value, where one of half the width would gain 60%."""
_NARROWEST = 1e-6
"""The least floor, relative to its column's width. Its square is well clear of rounding."""
_WIDEST = 0.05
"""The greatest floor, relative to its column's range. A few distinct values stay distinct."""
_LEAST_FLOOR = 1e-200
"""A variance whose reciprocal, times any squared distance, still fits a float."""
_TRANSPOSED_ROWS = 512
"""Rows copied at a time, so that turning them into columns stays in the cache."""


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
        """Whether spreads are matrices."""
        return self.kind in ("tied", "full") and self.dimension > 1

    @property
    def pooling(self) -> int:
        return _POOLING.get(self.kind, UNPOOLED)

    @property
    def diagonal(self) -> slice:
        """Where a member's row holds its variances."""
        return slice(1 + self.dimension, None, self.dimension + 1 if self.full else 1)

    def of_kind(self, kind: str) -> Self:
        """The same points for another kind of covariance. A sphere has one floor for all axes."""
        floor = self.floor
        if kind == "spherical":
            common = floor.max() if self.floor_given else floor[self.variances > 0].mean()
            floor = np.full(self.dimension, common)
        return replace(self, kind=kind, floor=floor)

    def take(self, order: Integers) -> Self:
        return replace(self, points=self.points.take(order, axis=1), weights=self.weights[order])

    def settle(self, member: Floats) -> Floats:
        """Make a member valid, in place, and return its conditional variances."""
        return constrain(member, self.floor, self.pooling)

    def adopt(self, member: Floats) -> Floats:
        """A valid copy of a member that may have another kind of covariance."""
        d = self.dimension
        spreads = member[:, 1 + d :]
        if spreads.shape[1] == d:
            spreads = self.spreads(spreads)
        elif not self.full:
            spreads = spreads[:, :: d + 1]
        member = np.ascontiguousarray(np.hstack([member[:, : 1 + d], spreads]))
        self.settle(member)
        return member

    def moments(self) -> Floats:
        """The points' total weight, mean and covariance, as the row of a component."""
        mass = self.weights.sum()
        shares = self.weights / mass
        mean = self.points @ shares
        gaps = self.points - mean[:, None]
        gaps *= np.sqrt(shares)
        spread = gaps @ gaps.T if self.full else np.einsum("ij,ij->i", gaps, gaps)
        return np.concatenate([[mass], mean, spread.ravel()])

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

    def draw(self, random: np.random.Generator, size: int, bias: Floats | float = 1.0) -> Integers:
        """Indices of points, each as likely as its weight times its bias."""
        totals = np.cumsum(self.weights * bias)
        return np.minimum(totals.searchsorted(random.random(size) * totals[-1]), self.size - 1)


class _Survey(NamedTuple):
    middle: float
    distinct: int
    step: float
    """To which the values seem to have been rounded."""
    width: float
    """A measure of spread that outliers do not move."""
    span: float


def read_rows(samples: ArrayLike) -> Reals:
    values = read_array(samples, "The samples")
    if values.ndim not in (1, 2) or not values.size:
        raise InputError(
            "The samples must have a row for each point and a column for each variable, but have"
            f" shape {values.shape}."
        )
    return values.reshape(len(values), -1)


def read_cloud(
    rows: Reals, weighting: Weighting, kind: str, components: int, floor: ArrayLike | None
) -> Cloud:
    """Each column is scaled to unit variance, unless spheres need one scale for all."""
    points = np.empty(rows.shape[::-1])
    for start in range(0, len(rows), _TRANSPOSED_ROWS):
        points[:, start : start + _TRANSPOSED_ROWS] = rows[start : start + _TRANSPOSED_ROWS].T
    for column in points:
        if not max(-column.min(), column.max()) <= LARGEST_END:
            raise not_finite("Sample", column)
    shares = weighting.shares()
    repeated = np.empty(0, np.int64)
    if not (kept := shares > 0).all():
        points, shares = np.ascontiguousarray(points[:, kept]), shares[kept]
    if weighting.counts is not None:
        repeated = np.flatnonzero(weighting.counts[kept] > 1)

    surveys = [_survey(np.concatenate([column, column[repeated]])) for column in points]
    centre, distinct, step, width, span = np.array(surveys).T
    if distinct.max() == 1:
        raise InputError("The sample is constant, so it has no density.")
    most = int(distinct.max())
    if most < components:
        most = np.unique(points, axis=1).shape[1]
    points -= centre[:, None]
    variances = np.array([np.square(column - column @ shares) @ shares for column in points])
    if (variances[distinct > 1] < LARGEST_END**-2).any():
        raise InputError("The sample's range is too narrow for floats. Rescale it.")
    pooled = math.sqrt(variances.mean())
    deviations = np.where(distinct > 1, np.sqrt(variances), pooled)
    scale = np.full(len(points), pooled) if kind == "spherical" else deviations
    points /= scale[:, None]

    if floor is None:
        least = np.maximum(_STEP_SHARE * step, _NARROWEST * np.minimum(width, deviations))
        least = np.minimum(least, _WIDEST * np.where(distinct > 1, span, pooled))
    else:
        least = _read_floor(floor, len(points))
    return Cloud(
        points,
        shares,
        samples=weighting.size if weighting.weights is not None else len(rows),
        centre=centre,
        scale=scale,
        variances=variances / scale**2,
        floor=np.maximum(np.square(least / scale), _LEAST_FLOOR),
        floor_given=floor is not None,
        kind=kind,
        most_components=most,
    ).of_kind(kind)


def _survey(column: Floats) -> _Survey:
    """Sorts the column in place.

    The step is a quantile of the gaps between distinct values: the least gap if no value repeats,
    and the median if all do. So a few finely recorded values do not hide the rounding of the rest.
    """
    column.sort()
    gaps = np.diff(column)
    apart = gaps > 0
    gaps = gaps[apart]
    if not len(gaps):
        return _Survey(column[0], 1, 0.0, math.inf, 0.0)
    repeating = np.count_nonzero(apart[:-1] & ~apart[1:]) + (not apart[0])
    middle = (len(gaps) - 1) // 2
    rank = middle * repeating // (len(gaps) + 1)
    gaps.partition(middle)
    step = np.partition(gaps[: middle + 1], rank)[rank] if rank else gaps.min()
    return _Survey(
        column[len(column) // 2],
        len(gaps) + 1,
        step,
        gaps[middle] * len(gaps),
        column[-1] - column[0],
    )


def _read_floor(floor: ArrayLike, dimension: int) -> Floats:
    least = read_array(floor, "The floor's values").astype(np.float64)
    if least.shape not in ((), (dimension,)) or not ((least > 0) & (least < LARGEST_END)).all():
        raise InputError(
            f"floor is a positive standard deviation, or one for each column; not {floor!r:.60}."
        )
    return np.broadcast_to(least, dimension)
