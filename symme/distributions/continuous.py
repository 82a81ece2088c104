"""Any continuous distribution of one variable, given its log density and a mesh."""

import abc
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from symme._core.numbers import Floats
from symme.distributions.base import ABOVE, BELOW
from symme.distributions.protocol import RandomVariable
from symme.problem.arguments import read_confidence
from symme.quadrature.cdf import BULK_DEPTH, MASS, Cumulative, cumulative, probabilities, quantiles
from symme.quadrature.integrate import Integrand, integrate
from symme.quadrature.mesh import Mesh, Nodes
from symme.quadrature.refinement import beside, extended
from symme.results import Drawings

DEPTHS = (BULK_DEPTH, 100.0, 740.0)
"""Tables are built in turn as they are needed, each down to panels this many e-folds light."""
TRUSTED = (1e-5, 1e-26, 0.0)
"""The least probability that each table gives to full relative accuracy."""


class Continuous(RandomVariable):
    """A subclass gives `support`, `_log_inside`, `_log_at` and `_mesh`, and gets the rest."""

    @abc.abstractmethod
    def _log_inside(self, x: Floats) -> Floats:
        """log f, as a new array, at a flat array of x in the support."""

    @abc.abstractmethod
    def _log_at(self, nodes: Nodes) -> Floats:
        """log f at nodes of the mesh."""

    @property
    @abc.abstractmethod
    def _mesh(self) -> Mesh:
        """Panels over the support that end at every kink or jump and show all mass over 1e-17."""

    def entropy(self) -> float:
        """The differential entropy -∫ f·log f, in nats, of the normalised density."""
        # The shift keeps the tolerance above rounding where log f is near zero throughout.
        return np.float64(1 - self._integral(lambda nodes: self._log_at(nodes) + 1))

    def shortest_interval(self, confidence: ArrayLike) -> tuple[Any, Any]:
        """The shortest single interval that holds this probability."""
        levels = read_confidence(confidence)
        ends = np.array([self._shortest(level) for level in levels.flat]).reshape(-1, 2)
        return ends[:, 0].reshape(levels.shape)[()], ends[:, 1].reshape(levels.shape)[()]

    def _shortest(self, confidence: float) -> tuple[float, float]:
        if not confidence < 1:
            return self.interval(confidence)

        def ends(share: Floats) -> tuple[Floats, Floats]:
            return self.ppf((1 - confidence) * share), self.isf((1 - confidence) * (1 - share))

        def widening(share: Floats) -> Any:
            # The width changes with the lower tail as 1/f(upper) - 1/f(lower).
            lower, upper = ends(share)
            return self.logpdf(lower) >= self.logpdf(upper)

        grid = np.linspace(0, 1, 1025)
        rising = widening(grid)
        turns = np.flatnonzero(~rising[:-1] & rising[1:])
        left, step = grid[turns], grid[1]
        for _ in range(6):
            step /= 128
            past = widening(left[:, None] + step * np.arange(1, 128))
            left = left + step * np.where(past.any(axis=1), past.argmax(axis=1), 127)
        right = left + step
        lower, upper = ends(np.concatenate([left, right, [0.0, 1.0]]))
        best = np.argmin(upper - lower)
        return lower[best], upper[best]

    def _logpdf(self, x: Floats) -> Floats:
        lower, upper = self.support()
        with np.errstate(all="ignore"):
            if len(x) and lower < x.min() and x.max() < upper:
                logs = self._log_inside(x)
                if math.isfinite(logs.sum()):
                    return logs
            logs = self._log_inside(np.fmin(np.fmax(x, max(lower, -1e308)), min(upper, 1e308)))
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
        """The limit of log f at a singular point, from its trend as near as floats come."""
        offsets = direction * 10.0 ** -np.arange(20, 301, 20)
        logs = self._log_at(beside(self._mesh, anchor, offsets))
        finite = logs[np.isfinite(logs)]
        if len(finite) < 2:
            return math.inf if logs[0] == math.inf else -math.inf
        trend = finite[-1] - finite[-2]
        return finite[0] if abs(trend) < 1e-8 else math.copysign(math.inf, trend)

    def _bulk(self) -> Cumulative:
        return cumulative(self._mesh, self._log_at, BULK_DEPTH, wary=False)

    def _table(self, level: int) -> Cumulative:
        tables = self.__dict__.setdefault("_tables", {})
        if level not in tables:
            if level == 0:
                tables[0] = self._bulk()
            elif (last := self._table(level - 1)).complete:
                tables[level] = last
            else:
                mesh = extended(last.mesh(self._mesh.anchors), self._log_at)
                tables[level] = cumulative(mesh, self._log_at, DEPTHS[level], wary=True)
        return tables[level]

    def _tail(self, x: Floats, side: int, level: int = 0) -> Floats:
        table = self._table(level)
        tail = np.empty(len(x))
        least = probabilities(*table.table, x, side, tail)
        lower, upper = self.support()
        if least < TRUSTED[level] and not table.complete:
            deeper = (tail < TRUSTED[level]) & (x < upper if side else x > lower)
            if deeper.any():
                tail[deeper] = self._tail(x[deeper], side, level + 1)
        tail[x <= lower if side else x >= upper] = 1.0
        return tail

    def _quantile(self, q: Floats, side: int, level: int = 0) -> Floats:
        table = self._table(level)
        x = np.empty(len(q))
        least = quantiles(*table.table, q, side, *self.support(), x)
        if least < TRUSTED[level] and not table.complete:
            deeper = (q < TRUSTED[level]) | (q > 1 - TRUSTED[level])
            x[deeper] = self._quantile(q[deeper], side, level + 1)
        return x

    def _draw(self, uniform: Floats) -> Floats:
        # Uniform draws come in steps of 1e-16, so the bulk is all that they can reach.
        quantiles(*self._table(0).table, uniform, BELOW, *self.support(), uniform)
        return uniform

    def _log_far_tail(self, x: Floats, side: int) -> Floats:
        lower, upper = self.support()
        logs = np.full(len(x), -math.inf)
        waiting = np.flatnonzero((lower < x) & (x < upper))
        while len(waiting):
            # The tail past the innermost point, taken as a distribution, serves those near it.
            inner = x[waiting].min() if side == ABOVE else x[waiting].max()
            part = self._part(*((-math.inf, inner) if side == BELOW else (inner, math.inf)))
            done = x[waiting] == inner
            if part is None:
                logs[waiting] = self._log_past_mesh(x[waiting], side)
                break
            shares = np.empty(len(waiting))
            probabilities(*part.table, x[waiting], side, shares)
            shares[done] = 1.0
            done |= shares > 1e-290
            logs[waiting[done]] = part.log_total + np.log(shares[done])
            waiting = waiting[~done]
        return logs

    def _log_past_mesh(self, x: Floats, side: int) -> Floats:
        """The tail is f·|x / (1 + d log f / d log x)| for a power, and nearly so for the rest."""
        with np.errstate(all="ignore"):
            logs = self._logpdf(x)
            slope = (logs - self._logpdf(x / math.e)) + 1
            tails = logs + np.log(abs(x / slope))
        return np.where(np.isfinite(tails), tails, logs)

    def _part(self, lower: float, upper: float) -> Cumulative | None:
        """The distribution given lower ≤ x ≤ upper, however unlikely that is."""
        mesh = extended(self._table(0).mesh(self._mesh.anchors), self._log_at).clipped(lower, upper)
        part = cumulative(mesh, self._log_at, DEPTHS[-1], wary=True) if len(mesh) else None
        return part if part and part.log_total > -math.inf else None

    def _moment(self, order: int, centre: float, shift: float, scale: float) -> float:
        return self._integral(
            lambda nodes: ((nodes.high - centre) + (nodes.low - shift)) / scale, order
        )

    def _integral(self, function: Integrand, power: int = 1) -> float:
        """E[g**power], for a g that is smooth on the panels of the mesh."""
        return self._table(0).mean(self._mesh.anchors, self._log_at, function, power)

    def _expect(
        self, function: Callable[[Floats], Floats], lower: float, upper: float, conditional: bool
    ) -> float:
        whole = lower == -math.inf and upper == math.inf
        part = self._table(len(DEPTHS) - 1) if whole else self._part(lower, upper)
        if part is None:
            return math.nan if conditional else 0.0
        # Rounding must not carry a node past a bound, where the function may be undefined.
        first, last = np.clip([lower, upper], *self.support())
        mean = integrate(
            part.mesh(self._mesh.anchors).keep(part.table.panels[:, MASS] > 0),
            lambda nodes: self._log_at(nodes) - part.log_total,
            lambda nodes: function(np.clip(nodes.x, first, last)),
        )
        return mean if conditional or whole else mean * math.exp(part.log_total)

    def _drawings(self) -> Drawings:
        from symme.plotting import comparisons, curves

        return {
            "pdf": functools.partial(curves.draw_continuous, self),
            "cdf": functools.partial(comparisons.draw_cdf, self),
            "qq": functools.partial(comparisons.draw_qq, self),
        }
