"""Batches whose rows are Chebyshev series, so that many are evaluated in one compiled call."""

import abc
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from symme._core.numbers import Floats, Integers, Mask, quietly
from symme._core.threads import map_in_threads
from symme.batch.base import Batch, Row
from symme.batch.edges import edges_of
from symme.batch.outcomes import blocks
from symme.batch.rows import sum_series, weighted_sums
from symme.distributions.base import ABOVE, BELOW
from symme.problem.quantity import Quantity
from symme.quadrature.rules import gauss
from symme.solvers.chebyshev_kernel import SIZES

Integrand = Callable[[Floats, Integers], Floats]
"""A function of t, for the rows of these numbers. Both have a line for each row, or one for all."""

_SHARED_BLOCK, _OWN_BLOCK = 8192, 512
"""The rows in one task of quadrature: if they share their nodes, and if each has its own."""

_FEW_PIECES = 4
_SIZES_FOR_FEW, _SIZES_FOR_MANY = SIZES[1:], (16, 24, *SIZES)
"""The Gauss rules for each piece of a row's range."""

_AGREEMENT = 1e-12
"""Two rules confirm a mean if they differ by no more than this share of E|g|."""

_POLYNOMIAL_AGREEMENT = 1e-9
"""Orthonormal polynomials magnify the rounding in a faint peak, and so are held to this."""

_MASS_TOLERANCE = 1e-9
"""A rule whose mass is further than this from 1 has missed part of the density."""

_UNDERFLOWING = 1e-280
"""A smaller tail or mean may have lost terms to underflow."""

_SCAN_POINTS = 257
"""Enough to show the height of the narrowest peak that a series can have, to within half."""

MAX_REACH = 8.0
"""A mean that needs t beyond this is taken row by row."""

NO_LIMITS = -math.inf, math.inf
_NO_EDGES = np.empty(0)


@dataclass(frozen=True, eq=False, repr=False)
class SeriesBatch(Batch[Row]):
    """A failure keeps only its status. Its error is made again when asked for."""

    ends: Floats
    """Each row's lower and upper bound."""
    windows: Floats
    """The part of each support on which t runs from -1 to 1. Little mass lies outside it."""
    series: Floats
    """What the compiled route found for each row. A subclass says what that is."""
    has_series: Mask
    """The rows that `series` describes."""

    def support(self) -> tuple[Floats, Floats]:
        """Each row's lower bound, and each row's upper bound."""
        return self.ends[:, 0].copy(), self.ends[:, 1].copy()

    @property
    @abc.abstractmethod
    def _coefficients(self) -> Floats:
        """Each row's Chebyshev series in t."""

    @property
    @abc.abstractmethod
    def _is_exponent(self) -> bool:
        """Whether a series is -log of the density of t, and not the density of (t + 1)/2."""

    @abc.abstractmethod
    def _tails(self, side: int, block: slice, values: Floats, done: Mask) -> None:
        """Overwrite x with the probability on one side of it, and unmark any row left undone."""

    @abc.abstractmethod
    def _quantiles(self, side: int, block: slice, values: Floats, done: Mask) -> None:
        """The same, from a probability on one side to its x."""

    def _reach(self, integrand: Integrand, rows: Integers, edges: Floats, degree: int) -> Floats:
        """The range of t that a mean needs, for each of these rows or for all. NaN if unknown."""
        return np.array([[-1.0, 1.0]])

    @property
    def _size(self) -> int:
        return self.rows.shape[1] - 1

    @property
    def _subject(self) -> str:
        return f"order {self._size}"

    @functools.cached_property
    def _common_window(self) -> Floats | None:
        """The window of every row that has a series, if they all have the same."""
        first = self.windows[self.has_series.argmax()] if len(self) else np.zeros(2)
        differs = (self.windows[:, 0] != first[0]) | (self.windows[:, 1] != first[1])
        return None if (differs & self.has_series).any() else first[None]

    def _windows_of(self, rows: Integers) -> Floats:
        return self.windows[rows] if self._common_window is None else self._common_window

    def _x(self, t: Floats, rows: Integers) -> Floats:
        windows = self._windows_of(rows)
        return windows[:, :1] + np.diff(windows) * ((t + 1) / 2)

    def _t(self, x: Floats, rows: Integers) -> Floats:
        windows = self._windows_of(rows)
        return 2 * (x - windows[:, :1]) / np.diff(windows) - 1

    def _quick_values(self, method: str, values: Floats) -> Mask:
        side = ABOVE if method.endswith("sf") else BELOW
        done = self.has_series.copy()

        @quietly
        def work(block: slice) -> None:
            if method.endswith("pdf"):
                values[block] = self._density(block, values[block], method == "logpdf")
            elif method in ("ppf", "isf"):
                self._quantiles(side, block, values[block], done[block])
            else:
                evaluate = self._log_tails if method.startswith("log") else self._tails
                evaluate(side, block, values[block], done[block])

        map_in_threads(work, blocks(len(self)), self.threads, "blocks")
        return done

    def _density(self, rows: slice | Integers, x: Floats, in_logs: bool) -> Floats:
        ends, windows = self.ends[rows], self.windows[rows]
        sums = x.clip(ends[:, :1], ends[:, 1:])
        sum_series(np.ascontiguousarray(self._coefficients[rows]), windows, sums)
        # A series overflows to NaN only far outside its window.
        outside = (x < ends[:, :1]) | (x > ends[:, 1:]) | (~np.isfinite(sums) & ~np.isnan(x))
        if self._is_exponent:
            logs = np.where(outside, -np.inf, np.log(2 / np.diff(windows)) - sums)
            return logs if in_logs else np.exp(logs)
        heights = np.where(outside, 0.0, sums / np.diff(windows))
        return np.log(heights) if in_logs else heights

    def _log_tails(self, side: int, block: slice, values: Floats, done: Mask) -> None:
        inside = (self.ends[block, :1] < values) & (values < self.ends[block, 1:])
        opposite = values.copy()
        self._tails(side, block, values, done)
        self._tails(1 - side, block, opposite, done)
        done &= ~(inside & (abs(values) < _UNDERFLOWING)).any(axis=1)
        values[:] = np.where(values > 0.5, np.log1p(-opposite), np.log(values))

    def _quick_entropy(self) -> Floats:
        def surprise(t: Floats, rows: Integers) -> Floats:
            x = np.broadcast_to(self._x(t, rows), (len(rows), t.shape[1]))
            return -self._density(rows, x, in_logs=True)

        entropies = self._means(surprise, is_shared=False)[:, 0]
        return np.where(self._is_density, entropies, np.nan)

    def _quick_moment(self, order: int, kind: str) -> Floats:
        if kind == "raw":
            return self._means(lambda t, rows: _power(self._x(t, rows), order))[:, 0]
        centres = self._means(lambda t, _: t)

        def about_mean(power: int, scales: Floats) -> Floats:
            def integrand(t: Floats, rows: Integers) -> Floats:
                return _power((t - centres[rows]) * scales[rows], power)

            return self._means(integrand, is_shared=False)

        if kind == "central":
            return about_mean(order, np.diff(self.windows) / 2)[:, 0]
        return about_mean(order, about_mean(2, np.ones((len(self), 1))) ** -0.5)[:, 0]

    def _quick_mean(self, quantity: Quantity | None, limits: tuple[float, float]) -> Floats:
        return self._means_of(quantity, limits)[:, 0]

    def _means_of(
        self, quantity: Quantity | None, limits: tuple[float, float], degree: int = 0
    ) -> Floats:
        """`_means` of a quantity, or of 1, within limits."""
        edges: Floats | None = _NO_EDGES
        if quantity is not None and self.has_series.any():
            edges = self._edges(quantity, limits)
        if edges is None:
            return self._unknown(3 * degree + 1)

        def integrand(t: Floats, rows: Integers) -> Floats:
            x = self._x(t, rows)
            inside = (limits[0] <= x) & (x <= limits[1])
            return np.where(inside, quantity(x.clip(*limits)) if quantity else 1.0, 0.0)

        return self._means(
            integrand, np.union1d(edges, list(filter(math.isfinite, limits))), degree
        )

    def _edges(self, quantity: Quantity, limits: tuple[float, float]) -> Floats | None:
        if quantity.is_polynomial:
            return _NO_EDGES
        ends, windows = self.ends[self.has_series], self.windows[self.has_series]
        # A mean may reach past a window, but by less than this.
        margins = MAX_REACH / 2 * np.diff(windows)[:, 0]
        lower = np.maximum(ends[:, 0], windows[:, 0] - margins).min()
        upper = np.minimum(ends[:, 1], windows[:, 1] + margins).max()
        lower, upper = max(lower, limits[0]), min(upper, limits[1])
        return edges_of(quantity, lower, upper, self._peak) if lower < upper else _NO_EDGES

    def _peak(self) -> float:
        """The greatest density of any row, or up to twice that."""
        scan = (1 + np.cos(np.linspace(0, np.pi, _SCAN_POINTS))) / 2
        peaks = []
        for block in blocks(len(self), _OWN_BLOCK):
            rows = block.start + np.flatnonzero(self.has_series[block])
            x = self.windows[rows, :1] + np.diff(self.windows[rows]) * scan
            peaks.append(abs(self._density(rows, x, in_logs=False)).max(initial=0))
        return 2 * max(peaks)

    def _means(
        self,
        integrand: Integrand,
        edges: Floats = _NO_EDGES,
        degree: int = 0,
        is_shared: bool = True,
    ) -> Floats:
        """E[g] for each row, and what `weighted_sums` adds for the polynomials up to a degree.

        g is smooth between the edges. Gauss rules grow until two agree, or else the means are NaN.
        `is_shared` says that g is the same function of x for all rows.
        """
        means, coefficients = self._unknown(3 * degree + 1), self._coefficients
        tolerance = _POLYNOMIAL_AGREEMENT if degree else _AGREEMENT
        sizes = _SIZES_FOR_FEW if len(edges) < _FEW_PIECES else _SIZES_FOR_MANY

        @quietly
        def work(block: slice) -> None:
            rows = block.start + np.flatnonzero(self.has_series[block])
            if not len(rows):
                return
            reach = self._reach(integrand, rows, edges, degree)
            if len(reach) > 1 or np.isnan(reach).any():
                known = ~np.isnan(reach).any(axis=1)
                rows, reach = rows[known], reach[known]
            inner = self._t(edges[None], rows).clip(reach[:, :1], reach[:, 1:])
            reach = np.broadcast_to(reach, (len(inner), 2))
            cuts = np.hstack([reach[:, :1], inner, reach[:, 1:]])
            last = np.full((len(rows), means.shape[1]), np.nan)
            for nodes, weights in map(gauss, sizes):
                if not len(rows):
                    break
                widths = np.diff(cuts)[..., None]
                t = (cuts[:, :-1, None] + widths * nodes).reshape(len(cuts), -1)
                values = np.ascontiguousarray(integrand(t, rows), np.float64)
                sums, scales = np.empty((2, len(rows), 1 + means.shape[1]))
                spread = (widths * weights).reshape(len(cuts), -1)
                weighted_sums(
                    coefficients,
                    rows,
                    self._is_exponent,
                    len(nodes),
                    t,
                    spread,
                    values,
                    sums,
                    scales,
                )
                mass, size, found = sums[:, 0], scales[:, 1], sums[:, 1:]
                agrees = (abs(found - last) <= tolerance * scales[:, 1:]).all(axis=1)
                agrees &= abs(mass - 1) < _MASS_TOLERANCE
                agrees &= (size > _UNDERFLOWING) | (size == 0)
                means[rows[agrees]] = found[agrees]
                rows, last = rows[~agrees], found[~agrees]
                cuts = cuts[~agrees] if len(cuts) == len(agrees) else cuts

        is_shared &= self._common_window is not None and not self._is_windowed.any()
        size = _SHARED_BLOCK if is_shared else 1 + _OWN_BLOCK // (1 + len(edges))
        map_in_threads(work, blocks(len(self), size), self.threads, "blocks")
        return means

    @functools.cached_property
    def _is_windowed(self) -> Mask:
        """The rows whose series is on less than their support."""
        windows, ends = self.windows, self.ends
        return self.has_series & ((windows[:, 0] != ends[:, 0]) | (windows[:, 1] != ends[:, 1]))


def _power(base: Floats, exponent: int) -> Floats:
    """By squaring, which for a small exponent is many times faster than NumPy's power."""
    if exponent < 3:
        return base**exponent
    square = _power(base, exponent // 2) ** 2
    return square * base if exponent % 2 else square
