"""Sums over a grid, and finding the panels that are too coarse for them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from symme._core.numbers import Floats, Mask
from symme.errors import ConvergenceError
from symme.quadrature.tensor import Axis, Coordinate, Line, TensorGrid, as_table, weighed
from symme.solvers.joint.basis import TensorExponent
from symme.solvers.joint.tensor_dual import hidden_peaks

Function = Callable[[list[Coordinate]], Floats]
"""From a chunk of points, a row of values (flattened) for each integrand."""
MOST_NODES = (0, 0, 6_000_000, 20_000_000, 30_000_000)
"""By dimension."""


def sums(
    exponent: TensorExponent, grid: TensorGrid, function: Function, width: int
) -> tuple[Floats, Floats]:
    """The mean of each of about `width` integrands, and of its absolute value."""
    total: Any = np.zeros((2, 1))
    for points, logs in grid.chunks(max(width, len(exponent.tensor))):
        mass = np.exp(weighed(logs, exponent.at(points))).ravel()
        values = function(points)
        # A node may round onto a singular point of the function.
        values = np.where(np.isfinite(values) | (mass > 1e-15), values, 0.0)
        total = total + np.array([values @ mass, abs(values) @ mass])
    return total[0], total[1]


def expectation(
    exponent: TensorExponent, grid: TensorGrid, function: Function, width: int = 1
) -> Floats:
    """The means on a grid that is refined until a second rule agrees."""

    def weight(points: list[Coordinate]) -> Floats:
        return (function(points) / np.where(sizes > 0, sizes, 1)[:, None]).sum(axis=0)

    first = grid
    with np.errstate(all="ignore"):
        for _ in range(40):
            rough = sums(exponent, grid, function, width)[0]
            fine, sizes = sums(exponent, grid.checking(), function, width)
            if not np.isfinite(sizes).all():
                break
            if (abs(fine - rough) <= 1e-9 * sizes).all():
                # Refinement thins the last node's share, but not that of what lies past it.
                if any(_carried_at_ends(exponent, g, weight, width) > 1e-9 for g in {first, grid}):
                    break
                return fine
            grid = refined(exponent, grid, weight, width)
            if grid.size > MOST_NODES[len(grid.axes)]:
                break
    raise ConvergenceError(
        "Two quadratures cannot agree on this mean: the function is too rough for them, or not"
        " finite. Give a function with kinks as a formula, or average it over draws from rvs."
    )


def _carried_at_ends(exponent: TensorExponent, grid: TensorGrid, weight: Any, width: int) -> float:
    """The share of a mean on the nodes nearest to singular points; both rules stop there."""
    total = 0.0
    for i, axis in enumerate(grid.axes):
        if axis.mesh.cut.any():
            lines = [*grid.lines[:i], grid.lines[i].take(_ends(axis)), *grid.lines[i + 1 :]]
            for points, logs in grid.chunks(width, lines):
                mass = np.exp(weighed(logs, exponent.at(points))).ravel()
                total += mass @ abs(np.nan_to_num(weight(points), posinf=0, neginf=0))
    return total


def _ends(axis: Axis) -> Mask:
    ends = np.zeros((axis.pieces, len(axis.mesh), axis.count), dtype=bool)
    ends[:, axis.mesh.cut < 0, 0] = ends[:, axis.mesh.cut > 0, -1] = True
    return ends.ravel()


def moments(
    exponent: TensorExponent, grid: TensorGrid, mean_of: Any = None
) -> tuple[Floats, Floats]:
    """The mean and covariance of u: as sums on this grid, or by a function like `expectation`."""
    size = len(grid.axes) + 1

    def powers(points: list[Coordinate]) -> Floats:
        u = as_table(
            [np.ones(1), *(at.v / s for at, s in zip(points, grid.frame.scale, strict=True))]
        )
        return (u[:, None] * u).reshape(size * size, -1)

    arguments = exponent, grid, powers, size * size
    means = (mean_of(*arguments) if mean_of else sums(*arguments)[0]).reshape(size, size)
    means /= means[0, 0]
    return means[0, 1:], means[1:, 1:] - np.outer(means[0, 1:], means[0, 1:])


def refined(
    exponent: TensorExponent, grid: TensorGrid, weight: Any = None, width: int = 1
) -> TensorGrid:
    """The grid with more nodes where a finer rule on one axis changes the sums along it most."""
    basis = exponent.basis

    def leveraged(axis: int, line: Line) -> Line:
        u = grid.coordinate(axis, line).v / grid.frame.scale[axis]
        logs = line.nodes.log_weight + basis.degrees[axis] / 2 * np.log1p(u * u)
        return line if weight else Line(line.nodes._replace(log_weight=logs), line.piece)

    def masses(lines: list[Line]) -> Floats:
        mass = grid.log_mass(exponent, lines)
        np.exp(np.minimum(mass, 300, out=mass), out=mass)
        if weight:
            values = [weight(points) for points, _ in grid.chunks(width, lines)]
            mass *= np.nan_to_num(np.concatenate(values)).reshape(mass.shape)
        return mass

    def by_panel(mass: Floats, i: int) -> Floats:
        axis = grid.axes[i]
        return mass.reshape(math.prod(mass.shape[:i]), axis.pieces, len(axis.mesh), -1, after).sum(
            3
        )

    lines = [leveraged(i, line) for i, line in enumerate(grid.lines)]
    main, gaps = masses(lines), []
    for i, axis in enumerate(grid.axes):
        after = math.prod(main.shape[i + 1 :])
        finer = masses([*lines[:i], leveraged(i, axis.checking().line()), *lines[i + 1 :]])
        change = by_panel(finer, i) - by_panel(main, i)
        # Later axes are integrated first, so only their total counts for an earlier one.
        gaps.append(abs(change.sum(axis=3)).sum(axis=(0, 1)))
    worst = max(gap.max() for gap in gaps)
    return where(grid, [~(gap < worst / 30) for gap in gaps])


def where(grid: TensorGrid, rough: list[Any]) -> TensorGrid:
    """The grid refined on the panels that are marked."""
    pairs = zip(grid.axes, rough, strict=True)
    return TensorGrid(grid.frame, tuple(axis.refined(r) if r.any() else axis for axis, r in pairs))


def unseen(logs: Floats, grid: TensorGrid) -> list[Any]:
    """For each axis, the panels that may hide a peak between their nodes."""
    marks = []
    for i, (axis, line) in enumerate(zip(grid.axes, grid.lines, strict=True)):
        found = np.zeros(axis.size)
        block = logs.reshape(math.prod(logs.shape[:i]), axis.size, -1)
        hidden_peaks(block, grid.coordinate(i, line).v, -34.0, found)
        marks.append(found.reshape(axis.pieces, len(axis.mesh), -1).any(axis=(0, 2)))
    return marks


def lost_at_ends(logs: Floats, grid: TensorGrid) -> float:
    """The mass on the nodes nearest to singular points, which is like that left out past them."""
    cut = [(i, axis) for i, axis in enumerate(grid.axes) if axis.mesh.cut.any()]
    return sum(np.exp(logs.compress(_ends(axis), axis=i)).sum() for i, axis in cut)
