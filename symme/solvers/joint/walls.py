"""Thin layers of mass along the walls of a box, as exp(-x·y) has, and panels graded to them."""

from collections.abc import Iterator

import numpy as np
from gmpy2 import mpq

from symme._core.numbers import Exact
from symme.quadrature.tensor import Line, TensorGrid, replaced
from symme.quadrature.tensor_sums import NEGLIGIBLE_DEPTH
from symme.solvers.joint.basis import TensorExponent
from symme.solvers.joint.layout import Knots

GRADING = 6
"""The ratio of the distances from a wall at which one panel, and then the next, ends."""

_STEEP_DROP = 1.0
"""A layer is too thin for the grid if log f falls by this much from the wall to the first node."""

_FIRST_PANEL = 16
"""Over the panel at the wall, log f is to fall by about this much."""

_INSET = 1e-12
"""A formula may jump at the wall, so this share of the way to the first node stands for it."""

_MAX_NEW_PANELS = 8


def knots_for_layers(exponent: TensorExponent, grid: TensorGrid) -> Knots:
    """For each axis, the knots that it lacks to resolve the layers along its walls."""
    return [list(_on_axis(exponent, grid, axis)) for axis in range(len(grid.axes))]


def _on_axis(exponent: TensorExponent, grid: TensorGrid, index: int) -> Iterator[Exact]:
    axis, side = grid.axes[index], exponent.basis.box.sides[index]
    anchors = axis.mesh.anchors
    if axis.walls or axis.atoms is not None or grid.frame.shear[index, :index].any():
        return
    for end, wall, inward in ((0, side.lower, 1), (-1, side.upper, -1)):
        if anchors.points[end] != wall or anchors.origins[end] is not None:
            continue
        nodes = grid.lines[index].nodes
        gap = abs(float(mpq(nodes.high[end]) + mpq(nodes.low[end]) - wall))
        pair = anchors.beside(end % len(anchors.points), inward * gap * np.array([_INSET, 1]))
        lines = replaced(grid.lines, index, Line(pair, np.zeros(2, np.int64)))
        at_wall, at_node = np.moveaxis(grid.log_mass(exponent, lines), index, 0)
        drops = at_wall - at_node
        thin = (drops > _STEEP_DROP) & (at_wall + np.log(gap / abs(drops)) > -NEGLIGIBLE_DEPTH)
        if not thin.any():
            continue
        width = float(abs(anchors.points[end + inward] - wall))
        wanted = np.log(width * drops[thin].max() / (_FIRST_PANEL * gap)) / np.log(GRADING)
        for step in range(1, 1 + int(np.clip(np.ceil(wanted), 1, _MAX_NEW_PANELS))):
            yield wall + mpq(inward * width / GRADING**step)
