"""A batch of exact densities for power moments."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from symme._core.numbers import Floats, Integers, Mask, quietly
from symme._core.threads import map_in_threads
from symme.batch.outcomes import blocks
from symme.batch.records import exact_record
from symme.batch.rows import distribute_rows, power_tables, sum_series
from symme.batch.series import MAX_REACH, NO_LIMITS, Integrand, SeriesBatch
from symme.distributions.maxent import Density
from symme.problem.constraints import power_names
from symme.problem.quantity import Quantity
from symme.problem.statement import state
from symme.quadrature.cdf import BULK_DEPTH, BULK_MIN_TAIL
from symme.quadrature.refinement import SAMPLES
from symme.solvers.chebyshev_solution import ChebyshevSolution, WindowedSolution
from symme.solvers.jacobian import Response
from symme.solvers.series import Series
from symme.solving import solve
from symme.storage.fields import Field

_STEPS = np.concatenate([np.geomspace(1, MAX_REACH, 20), [12, 20, 50, 1e2, 1e4]])
_INSIDE = np.linspace(-0.9, 0.9, 13)
"""The |t| at which the terms of a mean are judged outside a window, and the t within it."""
_LOG_NEGLIGIBLE = math.log(1e-14)
"""A term this small, beside the largest within the window, adds nothing to a mean."""
_LOG_UNDERFLOW = -800
"""Where the density is this faint, a function may overflow and still add nothing."""

_LOG_GROWTH = math.log(1e12)
"""Outside a window, the square of an orthonormal polynomial may be this much larger than T_j's."""


@dataclass(frozen=True, eq=False, repr=False)
class ExactBatch(SeriesBatch[Density], kind="batch"):
    """`series` is a packed `Series`: for each row, -log of the density of t."""

    has_mass: bool = False
    """Whether a row starts with any mass, and not with 1."""

    def _single(self, i: int) -> Density:
        row, ends = self.rows[i].copy(), tuple(self.ends[i].tolist())
        given: Any = row
        if self.has_mass:
            given = dict(zip(("1", *power_names(self._size)), row, strict=True))
        if not self.has_series[i]:
            return solve(given, ends)
        kind = WindowedSolution if self._is_windowed[i] else ChebyshevSolution
        series, (lower, upper) = Series(self.series[i].copy()), self.windows[i].tolist()
        return Density(kind(series, lower, upper, functools.partial(state, given, ends)))

    @functools.cached_property
    def _coefficients(self) -> Floats:
        return np.ascontiguousarray(Series(self.series).coefficients)

    @property
    def _is_exponent(self) -> bool:
        return True

    def _reach(self, integrand: Integrand, rows: Integers, edges: Floats, degree: int) -> Floats:
        """Past its window, a row's terms are judged on a ladder, at its peaks and between edges."""
        if not self._is_windowed[rows].any():
            return super()._reach(integrand, rows, edges, degree)
        fixed, peaks = np.concatenate([_INSIDE, _STEPS, -_STEPS]), self._turning_points[rows]
        between = self._t((edges[None, 1:] + edges[None, :-1]) / 2, rows)
        parts = peaks, fixed[None], between
        t = np.hstack([np.broadcast_to(part, (len(rows), part.shape[1])) for part in parts])
        ends = self._t(self.ends[rows], rows)
        t = t.clip(ends[:, :1], ends[:, 1:])
        exponents, distances = t.copy(), np.maximum(abs(t), 1)
        sum_series(self._coefficients[rows], np.tile([-1.0, 1.0], (len(rows), 1)), exponents)
        terms = np.log(abs(integrand(t, rows)) * distances) - exponents
        if degree:
            terms += 2 * degree * np.arccosh(distances) + (abs(t) >= 1) * _LOG_GROWTH
        terms[exponents > -_LOG_UNDERFLOW] = -math.inf
        largest = np.where((abs(t) < 1) & (terms < math.inf), terms, -math.inf).max(axis=1)
        heavy = ~(terms <= largest[:, None] + _LOG_NEGLIGIBLE)
        furthest = np.column_stack([np.where(heavy, side * t, 0).max(axis=1) for side in (-1, 1)])
        past = _STEPS[_STEPS.searchsorted(furthest, "right").clip(max=len(_STEPS) - 1)]
        reach = (past * [-1, 1]).clip(ends[:, :1], ends[:, 1:])
        # No rule has been shown to resolve a peak outside the window.
        has_far_peak = (heavy & (abs(t) > 1))[:, : peaks.shape[1]].any(axis=1)
        reach[has_far_peak | (abs(reach) > MAX_REACH).any(axis=1)] = np.nan
        return reach

    @functools.cached_property
    def _turning_points(self) -> Floats:
        """For each windowed row, the t at which its series is stationary; 0 for a complex root."""
        order, chosen = self._size, self._is_windowed
        points = np.zeros((len(self), order - 1))
        if order > 1:
            derivative = [chebyshev.cheb2poly(chebyshev.chebder(row)) for row in np.eye(order + 1)]
            to_slopes = np.array([np.pad(row, (0, order - len(row))) for row in derivative])
            slopes = self._coefficients[chosen] @ to_slopes
            companions = np.tile(np.eye(order - 1, k=-1), (len(slopes), 1, 1))
            companions[:, :, -1] = np.nan_to_num(-slopes[:, :-1] / slopes[:, -1:])
            roots = np.linalg.eigvals(companions)
            points[chosen] = np.where(roots.imag == 0, roots.real, 0)
        return points

    def _quick_multipliers(self) -> Floats:
        found, size = self._unknown(self._size + 1), self._size + 1

        @quietly
        def work(block: slice) -> None:
            rows = block.start + np.flatnonzero(self.has_series[block])
            windows = self._windows_of(rows)
            tables = np.empty((len(windows), size, size))
            power_tables(windows, tables)
            found[rows] = (self._coefficients[rows, None] @ tables)[:, 0]
            found[rows, 0] += np.log(np.diff(windows)[:, 0] / 2)

        map_in_threads(work, blocks(len(self)), self.threads, "blocks")
        return found

    def _quick_jacobian(self, quantity: Quantity | None) -> Floats:
        order = self._size
        sums = self._means_of(quantity, NO_LIMITS, order)
        covariances, centres, norms = sums[:, 1:].reshape(len(self), order, 3).transpose(2, 0, 1)
        # The recurrence of the ψ_j, on their coefficients in powers of x.
        halves = np.diff(self.windows) / 2
        centres, norms = self.windows[:, :1] + halves * (1 + centres), halves * norms
        functions = np.zeros((len(self), order + 1, order + 1))
        functions[:, 0, 0] = 1
        for j in range(order):
            following = np.roll(functions[:, j], 1, axis=1) - centres[:, j, None] * functions[:, j]
            if j:
                following -= norms[:, j - 1, None] * functions[:, j - 1]
            functions[:, j + 1] = following / norms[:, j, None]
        masses = self.rows[:, :1, None] if self.has_mass else 1.0
        response = Response(functions[:, 1:], functions[:, 1:, 1:] / masses)
        return response.of_multipliers() if quantity is None else response.of_mean(covariances)

    def _tails(self, side: int, block: slice, values: Floats, done: Mask) -> None:
        self._from_tables(side, block, values, done, invert=False)

    def _quantiles(self, side: int, block: slice, values: Floats, done: Mask) -> None:
        self._from_tables(side, block, values, done, invert=True)

    def _from_tables(
        self, side: int, block: slice, values: Floats, done: Mask, invert: bool
    ) -> None:
        parts = self.series[block], self.ends[block], self.windows[block]
        distribute_rows(*parts, done, values, side, invert, BULK_DEPTH, BULK_MIN_TAIL, *SAMPLES)

    @classmethod
    def _record(cls) -> Field:
        return exact_record(cls)
