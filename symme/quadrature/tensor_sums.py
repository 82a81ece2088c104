"""Sums over a tensor grid, the tests that find it too coarse, and the loop that refines it."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from symme._core.jit import compiled
from symme._core.numbers import Floats, Mask
from symme.quadrature.tensor import (
    Coordinate,
    GridExponent,
    Line,
    TensorGrid,
    as_table,
    log_mass_at,
    replaced,
)

Outcome = TypeVar("Outcome")

Integrand = Callable[[list[Coordinate]], Floats]
"""From a chunk of points, a row of values (flattened) for each function."""

NEGLIGIBLE_DEPTH = 34.0
"""A mass under exp(-34), or 2e-15, is lost in the rounding of a total of 1."""

_NEGLIGIBLE_MASS = 1e-15
"""A node this light may have rounded onto a singular point of a function, and is then left out."""

_MAX_LOG_MASS = 300
"""Masses are capped here, so that sums of them cannot overflow. Underflow is slow too."""

_ROUGH_RATIO = 30
"""A panel is refined if its error is within this factor of the worst panel's."""

_SHARP_DROP, _HIDDEN_RISE = 20, 5
"""A peak may hide by a node if log f falls this much in all to the two neighbours, and the
parabola through the three rises this much over it."""

_MIN_GAP_RATIO, _MAX_GAP_RATIO = 0.3, 3
"""The parabola is trusted only where the gaps to the two neighbours are alike."""


def refine_until_accepted(
    grid: TensorGrid,
    attempt: Callable[[TensorGrid], Outcome | TensorGrid | None],
    max_nodes: int,
    max_rounds: int,
) -> Outcome | None:
    """The outcome of the first attempt that accepts its grid; None if none does within the limits.

    An attempt gives its outcome, or the grid to try next, or None if refinement cannot help.
    """
    for _ in range(max_rounds):
        outcome = attempt(grid)
        if not isinstance(outcome, TensorGrid):
            return outcome
        grid = outcome
        if grid.size > max_nodes:
            break
    return None


def masses(
    exponent: GridExponent, grid: TensorGrid, width: int, lines: Sequence[Line] | None = None
) -> Iterator[tuple[list[Coordinate], Floats]]:
    """Each chunk of points, with the mass at them (flattened)."""
    for points, log_weights in grid.chunks(width, lines):
        yield points, np.exp(log_mass_at(exponent, points, log_weights)).ravel()


def sums(
    exponent: GridExponent, grid: TensorGrid, integrand: Integrand, width: int
) -> tuple[Floats, Floats]:
    """The mean of each of about `width` functions, and the mean of its absolute value."""
    means, sizes = np.zeros(1), np.zeros(1)
    for points, mass in masses(exponent, grid, max(width, exponent.width)):
        values = integrand(points)
        values = np.where(np.isfinite(values) | (mass > _NEGLIGIBLE_MASS), values, 0.0)
        means, sizes = means + values @ mass, sizes + abs(values) @ mass
    return means, sizes


def scaled_moments(
    exponent: GridExponent,
    grid: TensorGrid,
    average: Callable[[Integrand, int], Floats] | None = None,
) -> tuple[Floats, Floats]:
    """The mean and covariance of the frame's u, as sums on this grid or else by `average`."""
    size = len(grid.axes) + 1

    def products(points: list[Coordinate]) -> Floats:
        scaled = (at.v / scale for at, scale in zip(points, grid.frame.scale, strict=True))
        u = as_table([np.ones(1), *scaled])
        return (u[:, None] * u).reshape(size * size, -1)

    means = average(products, size**2) if average else sums(exponent, grid, products, size**2)[0]
    means = means.reshape(size, size) / means[0]
    return means[0, 1:], means[1:, 1:] - np.outer(means[0, 1:], means[0, 1:])


def refined_for(
    exponent: GridExponent, grid: TensorGrid, weight: Integrand | None = None, width: int = 1
) -> TensorGrid:
    """The grid with more nodes where a finer rule on one axis changes the sums along it most.

    The sums are of the one function `weight`. By default they are of a function that grows like
    the highest powers in the exponent.
    """

    def weighted(axis: int, line: Line) -> Line:
        if weight:
            return line
        u = grid.coordinate(axis, line).v / grid.frame.scale[axis]
        log_weight = line.nodes.log_weight + exponent.degrees[axis] / 2 * np.log1p(u * u)
        return Line(line.nodes._replace(log_weight=log_weight), line.piece)

    def terms(lines: list[Line]) -> Floats:
        mass = grid.log_mass(exponent, lines)
        np.exp(np.clip(mass, None if weight else -_MAX_LOG_MASS, _MAX_LOG_MASS, out=mass), out=mass)
        if weight:
            values = [weight(points) for points, _ in grid.chunks(width, lines)]
            mass *= np.nan_to_num(np.concatenate(values)).reshape(mass.shape)
        return mass

    def by_panel(mass: Floats, i: int) -> Floats:
        earlier, later = math.prod(mass.shape[:i]), math.prod(mass.shape[i + 1 :])
        axis = grid.axes[i]
        shaped = mass.reshape(earlier, axis.pieces, len(axis.mesh), -1, later)
        return np.einsum("abcde->abc", shaped)

    lines = [weighted(i, line) for i, line in enumerate(grid.lines)]
    coarse, errors = terms(lines), []
    for i, axis in enumerate(grid.axes):
        finer = replaced(lines, i, weighted(i, axis.checking().line()))
        fine = terms(finer) if axis.atoms is None else coarse
        change = by_panel(fine, i) - by_panel(coarse, i)
        # Later axes are integrated first, so only their total counts for an earlier one.
        errors.append(abs(change).sum(axis=(0, 1)))
    worst = max(error.max() for error in errors)
    return grid.refined([~(error < worst / _ROUGH_RATIO) for error in errors])


def mean_on_last_nodes(
    exponent: GridExponent, grid: TensorGrid, weight: Integrand, width: int
) -> float:
    """The part of E|weight| on the nodes nearest to singular points, where every rule stops."""
    total = 0.0
    for i, axis in enumerate(grid.axes):
        if axis.mesh.cut.any():
            lines = replaced(grid.lines, i, grid.lines[i].take(axis.last_nodes()))
            for points, mass in masses(exponent, grid, width, lines):
                total += float(mass @ abs(np.nan_to_num(weight(points), posinf=0, neginf=0)))
    return total


def mass_on_last_nodes(log_mass: Floats, grid: TensorGrid) -> float:
    """The mass on the nodes nearest to singular points, which estimates the mass past them."""
    cut = [(i, axis) for i, axis in enumerate(grid.axes) if axis.mesh.cut.any()]
    return sum(np.exp(log_mass.compress(axis.last_nodes(), axis=i)).sum() for i, axis in cut)


def panels_hiding_peaks(log_mass: Floats, grid: TensorGrid) -> list[Mask]:
    """For each axis, the panels that may hide a peak between their nodes."""
    marks = []
    for i, (axis, line) in enumerate(zip(grid.axes, grid.lines, strict=True)):
        found = np.zeros(axis.size, dtype=bool)
        block = log_mass.reshape(math.prod(log_mass.shape[:i]), axis.size, -1)
        if axis.atoms is None:
            _mark_hidden_peaks(block, grid.coordinate(i, line).v, found)
        marks.append(np.asarray(found.reshape(axis.pieces, len(axis.mesh), -1).any(axis=(0, 2))))
    return marks


@compiled
def _mark_hidden_peaks(logs: Floats, at: Floats, found: Mask) -> None:
    """Mark each node along the middle index beside which a parabola rises far over it."""
    for a in range(logs.shape[0]):
        for i in range(1, logs.shape[1] - 1):
            left, right = at[i] - at[i - 1], at[i + 1] - at[i]
            if not _MIN_GAP_RATIO < left / right < _MAX_GAP_RATIO:
                continue
            for b in range(logs.shape[2]):
                up, down = logs[a, i, b] - logs[a, i - 1, b], logs[a, i, b] - logs[a, i + 1, b]
                if up > 0 and down > 0 and up + down > _SHARP_DROP:
                    bend = (up / left + down / right) / (left + right)
                    rise = (up / left - bend * left) ** 2 / (4 * bend)
                    if rise > _HIDDEN_RISE and logs[a, i, b] + rise > -NEGLIGIBLE_DEPTH:
                        found[i] = True
