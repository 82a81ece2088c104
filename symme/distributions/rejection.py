"""Exact draws by rejection, under a step function on the cells of the solver's own meshes.

In the coordinates of a mesh even a singular density is smooth, so the steps fit closely. Every
proposal checks its step. One that is found too low is raised, and the whole draw starts again.
"""

import math
from typing import Any

import numpy as np

from symme._core.numbers import Floats, Integers
from symme.quadrature.mesh import Nodes, log_span
from symme.quadrature.rules import Rule
from symme.quadrature.tensor import Axis, Line, TensorGrid, weighed
from symme.solvers.joint.basis import TensorExponent

_CELLS = 1_500_000
_BATCH = 1 << 15


class Sampler:
    def __init__(self, exponent: TensorExponent, grid: TensorGrid) -> None:
        self.exponent, self.grid = exponent, grid
        share = min(2.0, max(0.5, (_CELLS / grid.size) ** (1 / len(grid.axes))))
        self.cuts = [math.ceil(share * axis.count) for axis in grid.axes]
        rules = (Rule(np.linspace(1e-9, 1 - 1e-9, n + 1), np.ones(n + 1)) for n in self.cuts)
        logs = grid.log_mass(exponent, list(map(Axis.line, grid.axes, rules)))
        logs = np.fmax(logs, np.nanmax(logs) - 700)
        for i, count in enumerate(self.cuts):
            panels = np.moveaxis(logs, i, -1)
            panels = panels.reshape(*panels.shape[:-1], -1, count + 1)
            # A parabola rises over its chord by an eighth of its second difference.
            bends = np.clip(-np.diff(panels, 2) / 4, 0, 1)
            bends = np.concatenate([bends[..., :1], bends, bends[..., -1:]], axis=-1)
            tops = np.maximum((panels + bends)[..., 1:], (panels + bends)[..., :-1]) + 0.01
            logs = np.moveaxis(tops.reshape(*tops.shape[:-2], -1), -1, i)
        self.shape, self.steps = logs.shape, logs.ravel()
        self.totals = np.cumsum(np.exp(self.steps - self.steps.max()))

    def draw(self, count: int, random: Any) -> Floats:
        """A row for each variable."""
        steps, totals, done = self.steps, self.totals, 0
        draws = np.empty((len(self.shape), count))
        while done < count:
            uniform = random.random((len(self.shape) + 2, min(_BATCH, 2 * (count - done) + 32)))
            cells = np.searchsorted(totals, uniform[-1] * totals[-1], side="right")
            parts = self.grid.axes, self.cuts, np.unravel_index(cells, self.shape), uniform
            points, logs = self.grid.place(list(map(_line, *parts)), crossed=False)
            excess = weighed(logs, self.exponent.at(points)) - steps[cells]
            if (low := excess > 0).any():
                steps, done = steps + 0.05, 0
                steps[cells[low]] += np.minimum(excess[low], 30) + 1
                totals = np.cumsum(np.exp(steps - steps.max()))
                continue
            kept = np.flatnonzero(uniform[-2] < np.exp(excess))[: count - done]
            draws[:, done : done + len(kept)] = [at.x[kept] for at in points]
            done += len(kept)
        return draws


def _line(axis: Axis, cuts: int, cells: Integers, uniform: Floats) -> Line:
    """A point in each cell, weighted by the rate at which it moves along its panel."""
    mesh, share = axis.mesh, (cells % cuts + uniform) / cuts
    piece, panel = np.divmod(cells // cuts, len(mesh))
    span = np.array(list(map(log_span, mesh.start, mesh.stop)))[panel]
    start, width, anchor = mesh.start[panel], (mesh.stop - mesh.start)[panel], mesh.anchor[panel]
    offset = np.where(span != 0, start * np.exp(share * span), start + share * width)
    base, low = mesh.anchors.pairs[anchor].T
    high, rate = base + offset, np.where(span != 0, abs(offset * span), width)
    nodes = Nodes(mesh.anchors, anchor, offset, high, (base - high) + offset + low, np.log(rate))
    return Line(nodes, piece)
