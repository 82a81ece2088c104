"""Solving a sketch's sums at rising orders, with an estimate of the error of the last cdf.

The samples are gone, so a fit cannot be held to them. It is held to the fits of lower orders.
"""

import functools
import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from symme._core.clenshaw import chebyshev_rows
from symme._core.numbers import Floats
from symme.online.scales import LOG_ORDER
from symme.quadrature.rules import gauss
from symme.solvers import chebyshev_kernel as chebyshev
from symme.solvers.duals import TableDual
from symme.solvers.newton import Settings, minimise
from symme.solvers.series import Series

_RUNGS = 4
"""How many orders are solved, evenly spaced up to the highest."""
_FIRST_STOP = 7
"""Lower orders may agree by symmetry alone, so the search never stops at one."""
_SETTLED, _TAIL = 0.003, 0.001
"""The search stops once the cdf F moves by under the first times √(F·(1 - F) + the second)."""
_STEP_NOISE = 0.3
"""Over √n, how far sampling noise alone moves the cdf as the order doubles."""
_CONVERGING, _SLOWEST = 0.2, 0.8
"""Moves that shrink by the first ratio have converged. The second caps the ratio for the others."""
_SHARP, _UNRESOLVED, _UNSEEN = 0.25, 0.45, 0.4
"""A peak's sharpness is its density in the angle acos(v), over the order. Past the first, each
order gains little. Past the second, its shape is unknown. The third bounds how fast the error then
grew with the sharpness, in trials on clusters and on shifted heavy tails."""
_PSEUDO_COUNT, _LEAST_FLOOR = 2.0, 1e-8
"""The samples' worth, and the least share, of the uniform density that keeps gaps from emptying."""
_PANEL_NODES = 16
_COARSE, _FINE, _FINEST = 48, 160, 256
"""The panels of the rules for cdfs, for Newton's method on sharp peaks, and for confirming it."""
_FINE_SETTINGS, _ONE_STEP = Settings(1e-7, 200, floor=-15.0), Settings(0.0, 1)
_CONFIRMED = 1e-6
"""The largest relative change of the density that the finest rule may ask for."""


@dataclass(frozen=True, eq=False)
class Measure:
    """Where v can lie: at some points, each of which stands for a width, and on [start, 1]."""

    points: Floats
    widths: Floats
    start: float
    _tables: dict[int, Floats] = field(default_factory=dict)

    def table(self, panels: int) -> Floats:
        """That of a `TableDual`, for the points and then Gauss panels of equal angle acos(v)."""
        if panels not in self._tables:
            nodes, weights = gauss(_PANEL_NODES)
            first = math.acos(-self.start)
            step, count = (math.pi - first) / panels, panels * (self.start < 1)
            angles = first + (np.arange(count)[:, None] + nodes).ravel() * step
            table = chebyshev_rows(np.append(self.points, -np.cos(angles)), 2 * LOG_ORDER)
            widths = np.tile(weights, count) * np.sin(angles) * step
            table[0] = np.log(np.append(self.widths, widths))
            self._tables[panels] = table
        return self._tables[panels]

    @functools.cached_property
    def uniform(self) -> Floats:
        """The mean of each T_j under the measure itself."""
        table = self.table(_COARSE)
        return np.append(1, np.average(table[1 : LOG_ORDER + 1], axis=1, weights=np.exp(table[0])))


INTERVAL = Measure(np.empty(0), np.empty(0), -1.0)


class Rung(NamedTuple):
    """A density of v, with its mass at the nodes of a rule, and its cdf there to about 1e-4."""

    series: Series
    means: Floats
    """Those of T_0 … T_k that it matches."""
    v: Floats
    masses: Floats
    cdf: Floats

    def at(self, v: Floats) -> Floats:
        return np.interp(v, self.v, self.cdf, 0, 1)

    def moved(self, before: "Rung") -> Floats:
        return abs(self.cdf - (before.cdf if len(before.v) == len(self.v) else before.at(self.v)))

    @property
    def peak(self) -> float:
        """The greatest density in the angle acos(v), on the whole `INTERVAL`."""
        panels = self.masses.reshape(-1, _PANEL_NODES).sum(axis=1)
        return panels.max() * len(panels) / math.pi


FLAT = Rung(Series.of(np.array([math.log(2)])), np.ones(1), *np.array([[-1.0, 1], [0, 0], [0, 1]]))


def climb(sums: Floats, size: float, measure: Measure = INTERVAL) -> tuple[Rung, float]:
    """The fit to the sums of T_j over `size` samples, and the estimated error of its cdf.

    The sums count samples, and leave out the two extremes, which would draw spikes.
    """
    floor = max(_PSEUDO_COUNT, _LEAST_FLOOR * size)
    top = min(len(sums) - 1, max(round(math.sqrt(size)), 1))
    padded = sums + floor * measure.uniform[: len(sums)]
    means = padded / padded[0]
    rungs, moves = [FLAT], [1.0]
    for order in sorted({math.ceil(top * step / _RUNGS) for step in range(1, _RUNGS + 1)}):
        if rung := _solve(means[: order + 1], rungs[-1].series, measure):
            moved = rung.moved(rungs[-1])
            rungs, moves = [*rungs, rung], [*moves, moved.max()]
            allowed = _SETTLED**2 * (rung.cdf * (1 - rung.cdf) + _TAIL)
            if order >= _FIRST_STOP and (moved * moved < allowed).all():
                break
    else:
        if 2 * rungs[-1].series.order < top:
            # The higher orders all failed, so they saw something that the lower ones missed.
            return rungs[-1], 1.0
    last, halfway, error = rungs[-1], rungs[max(len(rungs) - 3, 0)], moves[-1]
    if len(rungs) > _RUNGS and error > _CONVERGING * moves[-2]:
        error = max(error, _to_come(moves[2], last.moved(halfway).max(), size))
    if measure is INTERVAL and last is not FLAT:
        # The orders can all agree on a peak that is too narrow for any of them to show its shape.
        if (sharpness := last.peak / last.series.order) > _SHARP:
            error = max(error, last.moved(halfway).max())
        error = max(error, _UNSEEN * (sharpness - _UNRESOLVED))
    return last, float(error)


def _to_come(before: float, last: float, size: float) -> float:
    """How far the cdf has yet to move, from its moves in the last two doublings of the order.

    For a smooth density, each doubling about cubes their ratio. A tie holds it near 1.
    """
    ratio = min((last / before) ** 3, _SLOWEST) if before else _SLOWEST
    return (last - _STEP_NOISE / math.sqrt(size)) * ratio / (1 - ratio)


def _solve(means: Floats, start: Series, measure: Measure) -> Rung | None:
    """The density with these means of T_0 … T_k, by Newton's method from a lower order's."""
    order, targets = len(means) - 1, means[1:]
    coefficients = np.zeros(order + 1)
    coefficients[: start.order + 1] = start.coefficients
    if measure is INTERVAL:
        series, hessian = Series.of(coefficients), np.empty((order, order))
        rules, weight = chebyshev.tables(), chebyshev.ROUNDED_LENGTH_WEIGHT
        warm = start.order > 0
        if chebyshev.solve_chebyshev(targets, series.packed, hessian, rules, weight, warm):
            return _rung(series, means, measure.table(_COARSE))
    # Points, and sharp peaks, need nodes that the Chebyshev route lacks.
    multipliers, steps = coefficients[1:], 0
    for panels, settings in (_FINE, _FINE_SETTINGS), (_FINEST, _ONE_STEP):
        dual = TableDual.on(measure.table(panels)[: 2 * order + 1], targets)
        found = minimise(dual, multipliers, np.ones(order), settings)
        steps += found.steps
        if not found.last_step < _CONFIRMED:
            return None
    coefficients[0] = found.value - multipliers @ targets
    return _rung(Series.of(coefficients, steps, found.last_step), means, measure.table(_FINEST))


def _rung(series: Series, means: Floats, table: Floats) -> Rung:
    coefficients = series.coefficients
    masses = np.exp(table[0] - coefficients[0] - coefficients[1:] @ table[1 : len(coefficients)])
    return Rung(series, means, table[1], masses, masses.cumsum() - masses / 2)
