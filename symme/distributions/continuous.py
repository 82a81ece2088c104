"""Any continuous distribution of one variable, given its log density and a mesh."""

import abc
import functools
import math
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import numpy as np

from symme._core.numbers import Floats, Mask, quietly
from symme.distributions.base import ABOVE, BELOW, Distribution
from symme.distributions.expectation import Weighted
from symme.problem.quantity import Quantity
from symme.quadrature.cdf import (
    BULK_DEPTH,
    BULK_MIN_TAIL,
    MASS,
    Cumulative,
    cumulative,
    probabilities,
    quantiles,
)
from symme.quadrature.integrate import Integrand
from symme.quadrature.mesh import Mesh, Nodes
from symme.quadrature.refinement import extended
from symme.results import Drawings


class _Level(NamedTuple):
    """How far into the tails a table of the cdf goes."""

    depth: float
    """It keeps panels with at least exp(-depth) of the mass of the heaviest."""
    min_tail: float
    """The least probability that it gives to full relative accuracy."""


_LEVELS = (_Level(BULK_DEPTH, BULK_MIN_TAIL), _Level(100.0, 1e-26), _Level(740.0, 0.0))
"""Each table is built only when a smaller tail is asked for. The last reaches underflow."""

_MIN_SHARE = 1e-290
"""A smaller share of a table's mass is too near underflow to be accurate."""
_LARGEST = 1e308
"""The finite x at which formulas are evaluated in place of infinity."""
_NEAR_ANCHOR = 10.0 ** -np.arange(20, 301, 20)
"""The offsets at which the limit of log f at a singular point is sought."""
_SETTLED = 1e-8
"""log f has a finite limit if it changes by less than this between the last two such offsets."""
_SCAN_STEPS, _ZOOM_STEPS, _ZOOMS = 1024, 128, 6
"""The search for a shortest interval: one scan, then zooms that narrow its step to 2**-52."""
_TIE, _QUANTILE_ROUNDING = 1e-11, 4e-15
"""Widths are equal if they differ by this share of themselves, and this share of their ends."""


class _Support(dict[str, object]):
    """SciPy's frozen distributions call `support()`, while its new ones read it as a mapping."""

    def __call__(self) -> object:
        return self["endpoints"]


def _as_method_and_mapping(method: Callable[["Continuous"], tuple[float, float]]) -> property:
    def support(self: "Continuous") -> _Support:
        lower, upper = ends = method(self)
        return _Support(endpoints=ends, inclusive=(lower > -math.inf, upper < math.inf))

    return property(support, doc=method.__doc__)


class Continuous(Distribution):
    """A subclass gives `support`, `_log_inside`, `_log_at` and `_mesh`, and gets the rest."""

    # What `scipy.stats.make_distribution` reads. Without `icdf` it would invert the cdf by search.
    __make_distribution_version__ = "1.16.0"
    parameters: ClassVar[tuple[()]] = ()
    ccdf = Distribution.sf
    logccdf = Distribution.logsf
    icdf = Distribution.ppf
    iccdf = Distribution.isf

    _ends: ClassVar[Callable[["Continuous"], tuple[float, float]]]
    """The subclass's plain `support`. Building SciPy's mapping would slow every scalar call."""

    def __init_subclass__(cls, kind: str | None = None) -> None:
        super().__init_subclass__(kind)
        if callable(method := vars(cls).get("support")):
            cls._ends = method
            cls.support = _as_method_and_mapping(method)  # type: ignore[method-assign, assignment]

    @abc.abstractmethod
    def _log_inside(self, x: Floats) -> Floats:
        """log f, as a new array, at a flat array of x in the support."""

    @abc.abstractmethod
    def _log_at(self, nodes: Nodes) -> Floats:
        """log f at nodes of the mesh."""

    @property
    @abc.abstractmethod
    def _mesh(self) -> Mesh:
        """Panels that end at every kink or jump, and whose nodes miss no mass over 1e-17."""

    @quietly
    def entropy(self) -> float:
        """The differential entropy -∫ f·log f, in nats, of the normalised density."""
        # The shift keeps the tolerance above rounding where log f is near zero throughout.
        return np.float64(1 - self._integral(lambda nodes: self._log_at(nodes) + 1))

    def _shortest(self, confidence: float) -> tuple[float, float]:
        """Search over the share of the omitted probability that lies in the lower tail."""
        if not confidence < 1:
            return self.interval(confidence)

        def ends(share: Floats) -> tuple[Floats, Floats]:
            return self.ppf((1 - confidence) * share), self.isf((1 - confidence) * (1 - share))

        def widening(share: Floats) -> Mask:
            # The width changes with the lower tail as 1/f(upper) - 1/f(lower).
            lower, upper = ends(share)
            return self.logpdf(lower) >= self.logpdf(upper)

        grid = np.linspace(0, 1, _SCAN_STEPS + 1)
        rising = widening(grid)
        turns = np.flatnonzero(~rising[:-1] & rising[1:])
        left, step = grid[turns], grid[1]
        for _ in range(_ZOOMS):
            step /= _ZOOM_STEPS
            past = widening(left[:, None] + step * np.arange(1, _ZOOM_STEPS))
            left = left + step * np.where(past.any(axis=1), past.argmax(axis=1), _ZOOM_STEPS - 1)
        right = left + step
        lower, upper = ends(np.concatenate([left, right, [0.0, 1.0]]))
        best = np.argmin(upper - lower)
        # Where the density is flat, a run of intervals is equally short. Take its middle one.
        lowers, uppers = ends(grid)
        size = max(abs(lower[best]), abs(upper[best]))
        slack = _TIE * (upper[best] - lower[best]) + _QUANTILE_ROUNDING * size
        tied = np.flatnonzero(uppers - lowers <= upper[best] - lower[best] + slack)
        run = tied[tied - np.arange(len(tied)) == tied[:1].sum()]
        if confidence and len(run) > 1:
            lower, upper = ends(grid[run].mean(keepdims=True))
            return lower[0], upper[0]
        return lower[best], upper[best]

    def _logpdf(self, x: Floats) -> Floats:
        lower, upper = self._ends()
        with np.errstate(all="ignore"):
            if len(x) and lower < x.min() and x.max() < upper:
                logs = self._log_inside(x)
                if math.isfinite(logs.sum()):
                    return logs
            # Unlike `clip`, these also replace NaN.
            clipped = np.fmin(np.fmax(x, max(lower, -_LARGEST)), min(upper, _LARGEST))
            logs = self._log_inside(clipped)
            inside = (lower <= x) & (x <= upper)
            if not (finite := np.isfinite(logs)).all():
                logs[~finite] = -math.inf
                for anchor, point in enumerate(self._mesh.anchors.pairs[:, 0]):
                    if (on := ~finite & (x == point)).any():
                        logs[on] = self._limit(anchor, -1 if point == upper else 1)
        logs = np.where(inside & np.isfinite(x), logs, -math.inf)
        logs[np.isnan(x)] = math.nan
        return logs

    def _limit(self, anchor: int, direction: int) -> float:
        """The limit of log f at a singular point, from its trend at the least offsets."""
        logs = self._log_at(self._mesh.anchors.beside(anchor, direction * _NEAR_ANCHOR))
        finite = logs[np.isfinite(logs)]
        if len(finite) < 2:
            return math.inf if logs[0] == math.inf else -math.inf
        trend = finite[-1] - finite[-2]
        return finite[0] if abs(trend) < _SETTLED else math.copysign(math.inf, trend)

    def _bulk(self) -> Cumulative:
        """The first table. A subclass that already has it returns that."""
        return cumulative(self._mesh, self._log_at, BULK_DEPTH)

    def _table(self, level: int) -> Cumulative:
        """The table of the cdf for one of `_LEVELS`, built on first use from the one before."""
        tables = self.__dict__.setdefault("_tables", {})
        if level not in tables:
            if level == 0:
                tables[0] = self._bulk()
            elif (last := self._table(level - 1)).complete:
                tables[level] = last
            else:
                mesh = extended(last.mesh(self._mesh.anchors), self._log_at)
                tables[level] = cumulative(
                    mesh, self._log_at, _LEVELS[level].depth, allow_for_peaks=True
                )
        return tables[level]

    def _tail(self, x: Floats, side: int, level: int = 0) -> Floats:
        table, min_tail = self._table(level), _LEVELS[level].min_tail
        tail = np.empty(len(x))
        least = probabilities(*table.table, x, side, tail)
        lower, upper = self._ends()
        if least < min_tail and not table.complete:
            deeper = (tail < min_tail) & (x < upper if side else x > lower)
            if deeper.any():
                tail[deeper] = self._tail(x[deeper], side, level + 1)
        tail[x <= lower if side else x >= upper] = 1.0
        return tail

    def _quantile(self, q: Floats, side: int, level: int = 0) -> Floats:
        table, min_tail = self._table(level), _LEVELS[level].min_tail
        x = np.empty(len(q))
        least = quantiles(*table.table, q, side, *self._ends(), x)
        if least < min_tail and not table.complete:
            deeper = (q < min_tail) | (q > 1 - min_tail)
            x[deeper] = self._quantile(q[deeper], side, level + 1)
        return x

    def _draw(self, uniform: Floats) -> Floats:
        # Uniform draws come in steps of 1e-16, so the bulk is all that they can reach.
        quantiles(*self._table(0).table, uniform, BELOW, *self._ends(), uniform)
        return uniform

    def _log_far_tail(self, x: Floats, side: int) -> Floats:
        lower, upper = self._ends()
        logs = np.full(len(x), -math.inf)
        waiting = np.flatnonzero((lower < x) & (x < upper))
        while len(waiting):
            # Tabulate the tail past the innermost point. Points too far out for it go round again.
            inner = x[waiting].min() if side == ABOVE else x[waiting].max()
            part = self._part(inner, math.inf) if side == ABOVE else self._part(-math.inf, inner)
            done = x[waiting] == inner
            if part is None:
                logs[waiting] = self._log_past_mesh(x[waiting], side)
                break
            shares = np.empty(len(waiting))
            probabilities(*part.table, x[waiting], side, shares)
            shares[done] = 1.0
            done |= shares > _MIN_SHARE
            logs[waiting[done]] = part.log_total + np.log(shares[done])
            waiting = waiting[~done]
        return logs

    def _log_past_mesh(self, x: Floats, side: int) -> Floats:
        """The log tail past the last panel, as that of a power law with the local slope.

        That tail is f·|x / (1 + d log f / d log x)|.
        """
        with np.errstate(all="ignore"):
            logs = self._logpdf(x)
            slope = (logs - self._logpdf(x / math.e)) + 1
            tails = logs + np.log(abs(x / slope))
        return np.where(np.isfinite(tails), tails, logs)

    def _part(self, lower: float, upper: float) -> Cumulative | None:
        """The table of the distribution given lower ≤ x ≤ upper; None if that has no mass."""
        mesh = extended(self._table(0).mesh(self._mesh.anchors), self._log_at).clipped(lower, upper)
        part = (
            cumulative(mesh, self._log_at, _LEVELS[-1].depth, allow_for_peaks=True)
            if len(mesh)
            else None
        )
        return part if part and part.log_total > -math.inf else None

    def _moment(self, order: int, centre: float, shift: float, scale: float) -> float:
        return self._integral(
            lambda nodes: ((nodes.high - centre) + (nodes.low - shift)) / scale, order
        )

    def _integral(self, function: Integrand, power: int = 1) -> float:
        """E[g**power], for a g that is smooth on the panels of the mesh."""
        return self._table(0).mean(self._mesh.anchors, self._log_at, function, power)

    def _expect(self, function: Quantity, lower: float, upper: float, conditional: bool) -> float:
        whole = lower == -math.inf and upper == math.inf
        if whole and function.is_polynomial:  # as for a moment, the first table will do
            return self._integral(lambda nodes: function(nodes.x))
        part = self._table(len(_LEVELS) - 1) if whole else self._part(lower, upper)
        if part is None:
            return math.nan if conditional else 0.0
        mean = self._weighted(part, lower, upper).integrals(function)[0]
        return mean if conditional or whole else mean * math.exp(part.log_total)

    def _weighted(
        self, part: Cumulative | None = None, lower: float = -math.inf, upper: float = math.inf
    ) -> Weighted:
        """The distribution of a table that runs from lower to upper; by default, the whole."""
        table = part or self._table(len(_LEVELS) - 1)
        first, last = np.clip([lower, upper], *self._ends())
        return Weighted(
            table.mesh(self._mesh.anchors).keep(table.table.panels[:, MASS] > 0),
            lambda nodes: self._log_at(nodes) - table.log_total,
            (first, last),
        )

    def _drawings(self) -> Drawings:
        from symme.plotting import curves

        return {"pdf": functools.partial(curves.draw_continuous, self)} | super()._drawings()
