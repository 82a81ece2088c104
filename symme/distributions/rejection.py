"""Exact draws by rejection, under a step function on the cells of the solver's own meshes.

In the coordinates of a mesh even a singular density is smooth, so the steps fit closely. Every
proposal checks its step. One that is found too low is raised, and the whole draw starts again.
"""

import math

import numpy as np

from symme._core.numbers import Floats, Integers
from symme.quadrature.mesh import Nodes, log_span
from symme.quadrature.tensor import Axis, Line, TensorGrid, log_mass_at
from symme.solvers.joint.basis import TensorExponent

_CELLS = 1_500_000
"""The cells to aim at. An axis gets from half to twice as many cells as it has nodes."""

_BATCH, _SPARE = 1 << 15, 32
"""The most proposals at once, and how many are made beyond twice the draws still needed."""

_LOG_RANGE = 700
"""No step is further under the highest than this, so that none underflows."""

_HEADROOM = 0.01
"""The logarithm of a step starts this far over its estimate, for each axis."""

_RAISE_ALL, _MAX_EXCESS = 0.05, 30
"""When a step is too low, all logs rise by the first; its own, by 1 plus its capped excess."""


class Sampler:
    """The step function over a density. `steps` holds its logarithm on each cell."""

    def __init__(self, exponent: TensorExponent, grid: TensorGrid) -> None:
        self.exponent, self.grid = exponent, grid
        share = min(2.0, max(0.5, (_CELLS / grid.size) ** (1 / len(grid.axes))))
        self.counts = [math.ceil(share * axis.count) for axis in grid.axes]
        corners = [axis.lattice(n + 1) for axis, n in zip(grid.axes, self.counts, strict=True)]
        logs = grid.log_mass(exponent, corners)
        logs = np.fmax(logs, np.nanmax(logs) - _LOG_RANGE)
        for i, count in enumerate(self.counts):
            if grid.axes[i].atoms is not None:
                continue  # each point is a cell
            panels = np.moveaxis(logs, i, -1)
            panels = panels.reshape(*panels.shape[:-1], -1, count + 1)
            # A parabola rises over its chord by an eighth of its second difference; allow twice.
            bends = np.clip(-np.diff(panels, 2) / 4, 0, 1)
            bends = np.concatenate([bends[..., :1], bends, bends[..., -1:]], axis=-1)
            raised = panels + bends
            tops = np.maximum(raised[..., 1:], raised[..., :-1]) + _HEADROOM
            logs = np.moveaxis(tops.reshape(*tops.shape[:-2], -1), -1, i)
        self.shape, self.steps = logs.shape, logs.ravel()
        self.totals = np.cumsum(np.exp(self.steps - self.steps.max()))

    def draw(self, count: int, random: np.random.Generator) -> Floats:
        """A row for each variable."""
        steps, totals, done = self.steps, self.totals, 0
        draws = np.empty((len(self.shape), count))
        while done < count:
            size = min(_BATCH, 2 * (count - done) + _SPARE)
            *within, accepting, choosing = random.random((len(self.shape) + 2, size))
            cells = np.searchsorted(totals, choosing * totals[-1], side="right")
            places = np.unravel_index(cells, self.shape)
            lines = list(map(_line, self.grid.axes, self.counts, places, within))
            points, logs = self.grid.place(lines, crossed=False)
            excess = log_mass_at(self.exponent, points, logs) - steps[cells]
            if (low := excess > 0).any():
                steps, done = steps + _RAISE_ALL, 0
                steps[cells[low]] += np.minimum(excess[low], _MAX_EXCESS) + 1
                totals = np.cumsum(np.exp(steps - steps.max()))
                continue
            kept = np.flatnonzero(accepting < np.exp(excess))[: count - done]
            draws[:, done : done + len(kept)] = [at.x[kept] for at in points]
            done += len(kept)
        return draws


def _line(axis: Axis, count: int, cells: Integers, uniform: Floats) -> Line:
    """A point in each cell, weighted by the rate at which it moves along its panel."""
    if axis.atoms is not None:
        return axis.line().take(cells)
    mesh, share = axis.mesh, (cells % count + uniform) / count
    piece, panel = np.divmod(cells // count, len(mesh))
    span = np.array(list(map(log_span, mesh.start, mesh.stop)))[panel]
    start, width, anchor = mesh.start[panel], (mesh.stop - mesh.start)[panel], mesh.anchor[panel]
    offset = np.where(span != 0, start * np.exp(share * span), start + share * width)
    base, low = mesh.anchors.pairs[anchor].T
    high, rate = base + offset, np.where(span != 0, abs(offset * span), width)
    nodes = Nodes(mesh.anchors, anchor, offset, high, (base - high) + offset + low, np.log(rate))
    return Line(nodes, piece)
