"""The two kinds of batch: exact densities, and the fast approximations."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from symme._core.numbers import Floats, Mask
from symme.approximations.approximating import approximate
from symme.batch.base import Batch, blocks
from symme.batch.rows import distribute_rows, sum_series
from symme.distributions.continuous import DEPTHS, TRUSTED
from symme.distributions.maxent import Density
from symme.errors import InputError
from symme.problem.statement import state
from symme.quadrature.resolve import SAMPLES
from symme.solvers.chebyshev_solution import ChebyshevSolution
from symme.solvers.series import EXTRAS, Series
from symme.solving import solve
from symme.storage.fields import Field


@dataclass(frozen=True, eq=False, repr=False)
class ExactBatch(Batch, kind="batch"):
    """`series` holds the results of the tuned path."""

    def entropy(self) -> Floats:
        # The series is -log f on [-1, 1].
        found = self._means(lambda _, sums, __: sums) + np.log(self._widths / 2)
        return self._or_singly(found, lambda one: one.entropy())

    @property
    def _terms(self) -> Floats:
        return self.series[:, :-EXTRAS]

    def _single(self, i: int) -> Density:
        row, (lower, upper) = self.rows[i].copy(), self.ends[i].tolist()
        if not self.tuned[i]:
            return solve(row, (lower, upper))
        statement = functools.partial(state, row, (lower, upper))
        return Density(ChebyshevSolution(Series(self.series[i].copy()), lower, upper, statement))

    def _heights(self, sums: Floats) -> Floats:
        return 2 * np.exp(-sums)

    def _distribute(
        self, side: int, invert: bool, block: slice, values: Floats, done: Mask
    ) -> None:
        given = self.series[block], self.ends[block], done, values
        distribute_rows(*given, side, invert, DEPTHS[0], TRUSTED[0], *SAMPLES)

    @classmethod
    def _record(cls) -> Field:
        from symme.batch.records import BATCH

        return BATCH


@dataclass(frozen=True, eq=False, repr=False)
class ApproximateBatch(Batch, kind="approximate_batch"):
    """`series` holds each approximation on [0, 1]. Quantiles are NaN where it is `negative`."""

    algorithm: int

    @property
    def negative(self) -> Mask:
        return self._lows < 0

    def entropy(self) -> Floats:
        raise InputError(
            "An approximation may go negative and has no entropy. Leave out algorithm=."
        )

    @functools.cached_property
    def _lows(self) -> Floats:
        lows = np.empty(len(self))
        for block in blocks(len(self)):
            lows[block] = _lowest(self.series[block])
        lows[abs(lows) < 1e-9] = np.nan
        return self._or_singly(lows, lambda one: -one.negative_mass)

    def _single(self, i: int) -> Any:
        return approximate(self.rows[i].copy(), tuple(self.ends[i].tolist()), self.algorithm)

    def _heights(self, sums: Floats) -> Floats:
        return sums

    def _distribute(
        self, side: int, invert: bool, block: slice, values: Floats, done: Mask
    ) -> None:
        ends = self.ends[block]
        integrals = chebyshev.chebint(self.series[block], lbnd=2 * side - 1, axis=1)
        integrals = np.ascontiguousarray(integrals * (0.5 - side), np.float64)
        if not invert:
            sum_series(integrals, ends, values)
            return
        left, step = np.broadcast_to(ends[:, :1], values.shape).copy(), np.diff(ends)
        for _ in range(53):
            step = step / 2
            tails = left + step
            sum_series(integrals, ends, tails)
            left += step * ((tails < values) != bool(side))
        cases = values == side, values == 1 - side, (values > 0) & (values < 1)
        values[:] = np.select(cases, (ends[:, :1], ends[:, 1:], left), np.nan)

    @classmethod
    def _record(cls) -> Field:
        from symme.batch.records import APPROXIMATE_BATCH

        return APPROXIMATE_BATCH


def _lowest(series: Floats) -> Floats:
    """The least value of each Chebyshev series as a share of its height, to 1e-10 if near zero."""
    grid = chebyshev.chebpts2(16 * series.shape[1])
    values = series @ chebyshev.chebvander(grid, series.shape[1] - 1).T
    heights, lows = values.max(axis=1, initial=1.0), values.min(axis=1)
    # Between the points of that grid a series dips by under 1% of its height.
    dips = (values < 0.01 * heights[:, None]) & (lows > 0)[:, None]
    dips[:, 1:] &= values[:, 1:] <= values[:, :-1]
    dips[:, :-1] &= values[:, :-1] <= values[:, 1:]
    rows, points = np.nonzero(dips)
    centres, reach = grid[points, None], 2 * np.gradient(grid)[points, None]
    terms, ends = series[rows], np.tile([-1.0, 1.0], (len(rows), 1))
    for _ in range(5):
        x = centres + reach * np.linspace(-1, 1, 17)
        found = x.copy()
        sum_series(terms, ends, found)
        np.minimum.at(lows, rows, found.min(axis=1))
        centres = np.take_along_axis(x, found.argmin(axis=1)[:, None], axis=1).clip(-1, 1)
        reach = reach / 8
    return lows / heights
