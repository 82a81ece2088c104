"""Which panels matter at a given precision, judged in floats from the float solution."""

import math
from collections.abc import Callable

import numpy as np
from gmpy2 import mpq

from symme._core.numbers import Floats
from symme.quadrature.estimate import Grid
from symme.quadrature.mesh import Mesh, Nodes
from symme.references.quadrature import Panel
from symme.solvers.solution import UnivariateSolution

Leverage = Callable[[Nodes], Floats]
"""The logarithm of the size of what is integrated against the density."""


def cover(solution: UnivariateSolution, mesh: Mesh, digits: int, leverage: Leverage) -> list[Panel]:
    """Few panels that hold all but 10**-digits of the integral, and hide no peak."""
    depth = math.log(10) * digits + 10
    with np.errstate(all="ignore"):
        for _ in range(30):
            grid = Grid(mesh, solution.problem.prior.log_at if solution.problem.prior else None)
            logs = np.fmax(solution.log_at(grid.nodes), -1e300)
            sizes = np.fmin(np.fmax(leverage(grid.nodes), -1e300), 1e200)
            weights = logs + grid.nodes.log_weight + sizes
            below = weights.max() - depth - weights
            by_panel = logs.reshape(len(mesh), -1)
            hidden = grid.summits(logs).max(axis=1) - by_panel.max(axis=1)
            gap = below.reshape(len(mesh), -1).min(axis=1)
            needed = gap < hidden
            steep = (hidden > 1) | (np.ptp(by_panel, axis=1) > 4 * depth + 1000)
            doubtful = np.where(needed, steep, grid.may_vanish(np.maximum(below, 0) + 30))
            doubtful &= mesh.divisible()
            if not doubtful.any() or len(mesh) > 2000:
                break
            mesh = mesh.split(np.where(doubtful, 4, 1))
        else:
            mesh = grid.mesh
    return _merged(mesh.take(needed))


def _merged(mesh: Mesh) -> list[Panel]:
    """Neighbours joined, up to eight times the narrowest, for a rule with many more nodes."""
    points, origins = mesh.anchors.points, mesh.anchors.origins
    panels: list[Panel] = []
    narrowest = math.inf
    for anchor, start, stop, cut in zip(mesh.anchor, mesh.start, mesh.stop, mesh.cut, strict=True):
        panel = _meeting(Panel(int(anchor), mpq(start), mpq(stop), int(cut)), mesh)
        narrowest = min(narrowest, stop - start)
        if panels and start:
            last = panels[-1]
            shift = points[anchor] - points[last.anchor]
            joined = Panel(last.anchor, last.start, panel.stop + shift)
            plain = not (last.cut or cut or last.logarithmic or panel.logarithmic)
            regular = not shift or origins[anchor] is origins[last.anchor] is None
            touching = last.stop == panel.start + shift
            if plain and regular and touching and joined.stop - joined.start <= 8 * narrowest:
                panels[-1] = joined
                continue
        panels.append(panel)
        narrowest = stop - start
    return panels


def _meeting(panel: Panel, mesh: Mesh) -> Panel:
    """The panel, with an end that is half way to the next anchor put there exactly."""
    points = mesh.anchors.points
    ends = [panel.start, panel.stop]
    for side, other in ((0, panel.anchor - 1), (1, panel.anchor + 1)):
        if 0 <= other < len(points):
            half = (points[other] - points[panel.anchor]) / 2
            if abs(ends[side] - half) <= 1e-15 * abs(half):
                ends[side] = half
    return Panel(panel.anchor, ends[0], ends[1], panel.cut)
