"""Telling an infinite mean from one that quadrature cannot reach.

The integrand is summed over slices ever nearer to an open end or a singular point. Its integral
diverges there if each decade of distance adds at least as much as the last, and does not turn.
"""

import math

import numpy as np
from gmpy2 import mpq

from symme._core.numbers import Exact, Floats, Mask
from symme.quadrature.tensor import Line, TensorGrid, log_mass_at, replaced
from symme.quadrature.tensor_sums import Integrand
from symme.solvers.joint.basis import TensorExponent
from symme.solvers.joint.dimensions import BY_DIMENSION
from symme.solvers.joint.layout import GridLayout, window_of

_RATIO, _FINE_STEPS = 4, 32
"""Slices are this factor apart, or a root of it just before the function overflows."""

_FARTHEST, _WIDEST = 10, 15
"""In powers of that factor, the farthest slice and the extent of each, from the window's size."""

_SLICES, _SLICE_COUNT = 4, 8
"""How many slices decide, and the nodes on each of their panels."""

_LEVEL = 1e-4
"""Logarithms of two slices' sums that differ by less than this are equal."""

_LEAST_DISTANCE = 2.0**-44
"""Relative to a singular point, the least distance that a float x holds well enough."""

_UNDERFLOW = 700


def infinite_mean(exponent: TensorExponent, grid: TensorGrid, integrand: Integrand) -> float | None:
    """±inf or NaN if the mean of one function diverges; None if it is not seen to."""
    layout = GridLayout(exponent.basis.box, exponent.basis.expansion)
    diverges = np.zeros(2, dtype=bool)
    for axis, own in enumerate(grid.axes):
        for panel in np.flatnonzero(own.mesh.cut):
            diverges |= _at_singular_point(exponent, grid, integrand, axis, int(panel))
    open_ends = np.isinf(layout.limits(grid.frame))
    if open_ends.any():
        wide = layout.grid(
            grid.frame,
            _far_knots(grid, open_ends & [a.atoms is None for a in grid.axes]),
            _SLICE_COUNT,
        )
        window = window_of(grid.frame, grid.knots)
        for end, axis in np.argwhere(open_ends).tolist():
            reach = abs(window[:, axis]).max() * (1 if end else -1)
            diverges |= _far_out(exponent, wide, integrand, axis, reach)
    if diverges.all():
        return math.nan
    return math.inf if diverges[0] else -math.inf if diverges[1] else None


def _far_knots(grid: TensorGrid, open_ends: Mask) -> list[list[Exact]]:
    reaches = abs(window_of(grid.frame, grid.knots)).max(axis=0)
    knots = []
    for own, centre, reach, ends in zip(
        grid.knots, grid.frame.centre, reaches, open_ends.T, strict=True
    ):
        steps = np.outer(np.array([-1, 1])[ends], reach * float(_RATIO) ** np.arange(-1, _WIDEST))
        knots.append(sorted({*own, *(mpq(centre) + mpq(step) for step in steps.flat)}))
    return knots


def _at_singular_point(
    exponent: TensorExponent, grid: TensorGrid, integrand: Integrand, axis: int, panel: int
) -> Mask:
    mesh = grid.axes[axis].mesh
    below, ends = mesh.cut[panel] < 0, mesh.anchors.pairs[:, 0]
    edge = ends[mesh.anchor[panel]] + (mesh.start if below else mesh.stop)[panel]
    anchor = int(abs(ends - edge).argmin())
    least = _LEAST_DISTANCE * max(abs(ends[anchor]), _LEAST_DISTANCE * grid.frame.scale[axis])
    distances = 2.0 ** np.round(np.log2(least)) * float(_RATIO) ** np.arange(_SLICES)[::-1]
    nodes = mesh.anchors.beside(anchor, distances if below else -distances)
    logs = _log_slices(exponent, grid, integrand, axis, Line(nodes, np.zeros(_SLICES, np.int64)))
    return _keeps_growing(logs + np.log(distances))


def _far_out(
    exponent: TensorExponent, grid: TensorGrid, integrand: Integrand, axis: int, reach: float
) -> Mask:
    steps = np.arange(_FARTHEST * _FINE_STEPS + 1)
    if len(steps) * grid.size // grid.axes[axis].size > BY_DIMENSION[len(grid.axes)].max_nodes:
        return np.zeros(2, dtype=bool)
    distances = reach * _RATIO ** (steps / _FINE_STEPS)
    nodes = grid.axes[axis].mesh.anchors.locate(grid.frame.centre[axis] + distances)
    logs = _log_slices(exponent, grid, integrand, axis, Line(nodes, np.zeros_like(steps)))
    logs += np.log(abs(distances))
    overflows = np.isnan(logs).any(axis=0)
    usable = logs[:, : overflows.argmax()] if overflows.any() else logs[:, ::_FINE_STEPS]
    return _keeps_growing(usable[:, -_SLICES:])


def _log_slices(
    exponent: TensorExponent, grid: TensorGrid, integrand: Integrand, axis: int, line: Line
) -> Floats:
    """Of the function's positive and negative parts (rows); NaN where it overflows."""
    logs = np.full((2, len(line.piece)), math.nan)
    if grid.axes[axis].walls:
        return logs
    for index in range(len(line.piece)):
        lines = replaced(grid.lines, axis, line.take(slice(index, index + 1)))
        points, log_weights = grid.place(lines, crossed=True)
        log_mass, values = log_mass_at(exponent, points, log_weights).ravel(), integrand(points)[0]
        counts = log_mass > np.nanmax(log_mass) - _UNDERFLOW
        if not np.isfinite(values[counts]).all():
            break
        terms = np.log(np.maximum([values[counts], -values[counts]], 0)) + log_mass[counts]
        logs[:, index] = np.logaddexp.reduce(terms, axis=1)
    return logs


def _keeps_growing(logs: Floats) -> Mask:
    """For each row, whether it neither falls nor bends down."""
    if logs.shape[1] < _SLICES:
        return np.zeros(2, dtype=bool)
    rises = np.diff(logs)
    bends = np.diff(rises) / (1 + abs(rises[:, 1:]))
    return np.hstack([rises, bends]).min(axis=1) > -_LEVEL
