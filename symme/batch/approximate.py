"""A batch of fast approximations."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev

from symme._core.numbers import Floats, Mask, bisect, quietly
from symme.approximations.approximating import approximate
from symme.approximations.approximation import Approximation
from symme.batch.outcomes import blocks
from symme.batch.records import approximate_record
from symme.batch.rows import sum_series
from symme.batch.series import SeriesBatch
from symme.distributions.base import BELOW
from symme.errors import InputError, Option
from symme.problem.quantity import Quantity
from symme.storage.fields import Field

_POINTS_PER_TERM, _DEEPEST_DIP = 16, 0.01
"""Between the points of a grid this fine, a series dips by less than this share of its height."""

_ZOOMS, _ZOOM = 5, 8
"""Narrowing a dip this often, by this factor, finds its depth to 1e-10 of the height."""

_DOUBTFUL_DEPTH = 1e-9
"""A least value within this share of the height from zero leaves the sign to `negative_mass`."""


@dataclass(frozen=True, eq=False, repr=False)
class ApproximateBatch(SeriesBatch[Approximation], kind="approximate_batch"):
    """`series` holds the Chebyshev coefficients of each approximation on [0, 1]."""

    algorithm: int

    @property
    def negative(self) -> Mask:
        """Whether each row goes below zero."""
        return self._least_values < 0

    @functools.cached_property
    @quietly
    def _least_values(self) -> Floats:
        """For each row a number with the sign of its least value, or 0; NaN if the row failed."""
        least = np.empty(len(self))
        for block in blocks(len(self)):
            least[block] = _least_shares(self.series[block])
        least[abs(least) < _DOUBTFUL_DEPTH] = np.nan
        return self._or_singly(least, lambda one: -one.negative_mass)

    def _single(self, i: int) -> Approximation:
        return approximate(self.rows[i].copy(), tuple(self.ends[i].tolist()), self.algorithm)

    @property
    def _coefficients(self) -> Floats:
        return self.series

    @property
    def _is_exponent(self) -> bool:
        return False

    def _quick_multipliers(self) -> Floats:
        raise AttributeError("An approximation has no multipliers; the exact solution has.")

    def _quick_jacobian(self, quantity: Quantity | None) -> Floats:
        raise InputError("An approximation has no jacobian. Leave out ", Option("algorithm"), ".")

    def _tails(self, side: int, block: slice, values: Floats, done: Mask) -> None:
        ends = self.ends[block]
        values.clip(ends[:, :1], ends[:, 1:], out=values)
        sum_series(self._tail_series(side, block), ends, values)

    def _quantiles(self, side: int, block: slice, values: Floats, done: Mask) -> None:
        series, ends = self._tail_series(side, block), self.ends[block]
        lower, upper = ends[:, :1], ends[:, 1:]

        def is_before(x: Floats) -> Mask:
            tails = x.copy()
            sum_series(series, ends, tails)
            return tails < values if side == BELOW else tails >= values

        left, right = np.broadcast_to(lower, values.shape), np.broadcast_to(upper, values.shape)
        found = bisect(left, right, is_before)
        at_zero, at_one = (lower, upper) if side == BELOW else (upper, lower)
        cases = values == 0, values == 1, (values > 0) & (values < 1)
        values[:] = np.select(cases, (at_zero, at_one, found), np.nan)

    def _tail_series(self, side: int, block: slice) -> Floats:
        """The series of the integral from the lower bound to x, or from x to the upper one."""
        # The series are in t = 2u - 1, so du = dt/2.
        bound, scale = (-1, 0.5) if side == BELOW else (1, -0.5)
        integrals = chebyshev.chebint(self.series[block], lbnd=bound, axis=1)
        return np.ascontiguousarray(integrals * scale, np.float64)

    @classmethod
    def _record(cls) -> Field:
        return approximate_record(cls)


def _least_shares(series: Floats) -> Floats:
    """The least value of each Chebyshev series as a share of its height, to 1e-10 if near zero."""
    grid = chebyshev.chebpts2(_POINTS_PER_TERM * series.shape[1])
    values = series @ chebyshev.chebvander(grid, series.shape[1] - 1).T
    heights, least = values.max(axis=1, initial=1.0), values.min(axis=1)
    # Only the low local minima of a series that seems positive need a closer look.
    dips = (values < _DEEPEST_DIP * heights[:, None]) & (least > 0)[:, None]
    dips[:, 1:] &= values[:, 1:] <= values[:, :-1]
    dips[:, :-1] &= values[:, :-1] <= values[:, 1:]
    rows, points = np.nonzero(dips)
    centres, radii = grid[points, None], 2 * np.gradient(grid)[points, None]
    terms, ends = series[rows], np.tile([-1.0, 1.0], (len(rows), 1))
    for _ in range(_ZOOMS):
        x = (centres + radii * np.linspace(-1, 1, 2 * _ZOOM + 1)).clip(-1, 1)
        found = x.copy()
        sum_series(terms, ends, found)
        np.minimum.at(least, rows, found.min(axis=1))
        centres = np.take_along_axis(x, found.argmin(axis=1)[:, None], axis=1)
        radii = radii / _ZOOM
    return least / heights
