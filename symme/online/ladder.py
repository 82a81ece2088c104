"""Solving a sketch's sums at rising orders, with an estimate of the error of the last cdf.

The samples are gone, so a fit cannot be held to them. It is held to the fits of lower orders.
"""

import functools
import math
from collections.abc import Callable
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
_SETTLED, _TAIL = 0.002, 0.001
"""The search stops once the cdf F moves by under the first times √(F·(1 - F) + the second)."""
_STEP_NOISE = 0.3
"""Over √n, how far sampling noise alone moves the cdf as the order doubles."""
_CONVERGING, _SLOWEST = 0.4, 0.8
"""Moves that shrink by the first ratio have converged. The second caps the ratio for the others."""
_COARSE_STEP = 0.003
"""Whole numbers are coarse if the cdf gains this in half a unit. Their ties slow every fit."""
_SHARP = 8.0
"""A density in the angle acos(v) over this is a peak that few of the polynomials resolve."""
_PSEUDO_COUNT, _LEAST_FLOOR = 2.0, 1e-8
"""The samples' worth, and the least share, of the uniform density that keeps gaps from emptying."""
_PANEL_NODES = 16
_COARSE, _FINE, _FINEST = 48, 160, 256
"""The panels of the rules for cdfs, for Newton's method on sharp peaks, and for confirming it."""
_FINE_SETTINGS, _ONE_STEP = Settings(1e-7, 200, floor=-15.0), Settings(0.0, 1)
_CONFIRMED = 1e-6
"""The largest relative change of the density that the finest rule may ask for."""

_UNIFORM = np.array([0 if j % 2 else 1 / (1 - j * j) for j in range(LOG_ORDER + 1)])
"""The mean of each T_j under the uniform density."""


class Rung(NamedTuple):
    """A density on [-1, 1], with its cdf to about 1e-4 at the nodes `v` of a rule."""

    series: Series
    means: Floats
    """Those of T_0 … T_k that it matches."""
    v: Floats
    cdf: Floats
    peak: float = 0.0
    """The greatest density in the angle acos(v)."""

    def at(self, v: Floats) -> Floats:
        return np.interp(v, self.v, self.cdf, 0, 1)


FLAT = Rung(Series.of(np.array([math.log(2)])), np.ones(1), np.array([-1.0, 1]), np.array([0.0, 1]))


def climb(
    sums: Floats, size: float, places: Callable[[Floats], Floats] | None
) -> tuple[Rung, float]:
    """The fit to the sums of T_j over `size` samples, and the estimated error of its cdf.

    The sums count samples, and leave out the two extremes, which would draw spikes. `places` moves
    values of v to those at which cdfs are compared.
    """
    floor = max(_PSEUDO_COUNT, _LEAST_FLOOR * size)
    top = min(len(sums) - 1, max(round(math.sqrt(size)), 1))

    def solve(order: int, floor: float, start: Rung) -> Rung | None:
        padded = sums[: order + 1] + floor * _UNIFORM[: order + 1]
        return _solve(padded / padded[0], start.series)

    def gap(rung: Rung, other: Rung) -> tuple[Floats, Floats]:
        v = rung.v if places is None else places(rung.v)
        cdf = rung.cdf if places is None else rung.at(v)
        return cdf, abs(cdf - other.at(v))

    rungs, moves = [FLAT], [1.0]
    for order in sorted({math.ceil(top * step / _RUNGS) for step in range(1, _RUNGS + 1)}):
        if rung := solve(order, floor, rungs[-1]):
            cdf, moved = gap(rung, rungs[-1])
            rungs, moves = [*rungs, rung], [*moves, moved.max()]
            allowed = max(_SETTLED**2, 1 / size) * (cdf * (1 - cdf) + _TAIL)
            if order >= _FIRST_STOP and (moved * moved < allowed).all():
                break
    else:
        if 2 * rungs[-1].series.order < top:
            # The higher orders all failed, so they saw something that the lower ones missed.
            return rungs[-1], 1.0
    last, halfway, error = rungs[-1], rungs[max(len(rungs) - 3, 0)], moves[-1]
    coarse = places is not None and (last.at(places(last.v)) - last.cdf).max() > _COARSE_STEP
    if len(rungs) > _RUNGS and not coarse and error > _CONVERGING * moves[-2]:
        error = max(error, _to_come(moves[2], gap(last, halfway)[1].max(), size))
    if last.peak > _SHARP and not coarse:
        # A sharp peak gains little from each order, and may owe its width to the floor.
        lighter = solve(last.series.order, floor / 2, last) or FLAT
        error = max(error, gap(last, halfway)[1].max() / 2)
        error = max(error, 2 * (gap(last, lighter)[1].max() - floor / size))
    return last, float(error)




def _to_come(before: float, last: float, size: float) -> float:
    """How far the cdf has yet to move, from its moves in the last two doublings of the order.

    For a smooth density, each doubling about cubes their ratio. A tie holds it near 1.
    """
    ratio = min((last / before) ** 3, _SLOWEST) if before else _SLOWEST
    return (last - _STEP_NOISE / math.sqrt(size)) * ratio / (1 - ratio)


def _solve(means: Floats, start: Series) -> Rung | None:
    """The density with these means of T_0 … T_k, by Newton's method from a lower order's."""
    order, targets = len(means) - 1, means[1:]
    initial = np.zeros(order + 1)
    initial[: start.order + 1] = start.coefficients
    series, hessian = Series.of(initial), np.empty((order, order))
    weight, warm = chebyshev.ROUNDED_LENGTH_WEIGHT, start.order > 0
    if chebyshev.solve_chebyshev(targets, series.packed, hessian, chebyshev.tables(), weight, warm):
        return _rung(series, means, _COARSE)
    # Sharp peaks need more nodes than the Chebyshev route has.
    multipliers, steps = initial[1:], 0
    for panels, settings in (_FINE, _FINE_SETTINGS), (_FINEST, _ONE_STEP):
        dual = TableDual.on(_rule(panels)[: 2 * order + 1], targets)
        found = minimise(dual, multipliers, np.ones(order), settings)
        steps += found.steps
        if not found.last_step < _CONFIRMED:
            return None
    initial[0] = found.value - multipliers @ targets
    return _rung(Series.of(initial, steps, found.last_step), means, _FINEST)


def _rung(series: Series, means: Floats, panels: int) -> Rung:
    table, coefficients = _rule(panels), series.coefficients
    masses = np.exp(table[0] - coefficients[0] - coefficients[1:] @ table[1 : len(coefficients)])
    cdf = masses.cumsum()
    heaviest = masses.reshape(panels, _PANEL_NODES).sum(axis=1).max()
    return Rung(series, means, table[1], cdf - masses / 2, heaviest * panels / math.pi)


@functools.cache
def _rule(panels: int) -> Floats:
    """The table of a `TableDual` on [-1, 1], for Gauss panels of equal angle acos(v)."""
    nodes, weights = gauss(_PANEL_NODES)
    angles = (np.arange(panels)[:, None] + nodes).ravel() * (math.pi / panels)
    table = chebyshev_rows(-np.cos(angles), 2 * LOG_ORDER)
    table[0] = np.log(np.tile(weights, panels) * np.sin(angles) * (math.pi / panels))
    return table
