"""Lower bounds on an exponent: on cells by branch and bound, and far out by its leading terms.

On a cell, a polynomial is at least the least of its Bernstein coefficients. Any other formula is
bounded by interval arithmetic.

For the far field, give each variable the weight 1/a, where a is its highest power. The terms of
weight 1 outgrow all others, so the exponent confines the mass if their sum is positive on the
surface of the unit cube.
"""

import functools
import itertools
import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import polynomial

from symme._core.chebyshev import chebyshev_matrix
from symme._core.numbers import EPSILON, ONE, Floats, Mask, to_floats
from symme.problem.domains import Box, Points
from symme.problem.enclosures import Enclosure, enclose
from symme.problem.formulas import symbol
from symme.problem.subdivision import Cells, TooManyCellsError, subdivide
from symme.quadrature.tensor import Coordinate, along_axis
from symme.solvers.joint.basis import TensorBasis, TensorExponent

Level = Callable[[Floats, Floats, Floats], Floats]
"""From the lower corners, the upper corners and the widths (rows) of cells, a level for each."""

LEVEL_SLACK = 30.0
"""How far splitting a cell can be expected to lower its `negligible_level`."""

FEW_POINTS = 256
"""A discrete variable with no more points than this is taken point by point, and whole."""

_MAX_VALUES, _MAX_VALUES_AT_ONCE, _ROUND_COST = 30_000_000, 2_000_000, 100_000
"""The budget of branch and bound, in values of the exponent, and the overhead of each round."""

_MAX_CELLS = 30_000
"""The most cells that enclosures may leave undecided in one round."""

_SLOPE_DISCOUNT = 50
"""A cell is halved along the axis of most curvature. Slope counts this many times less."""

_FAR, _MAX_RADIUS = 1e12, 1e15
"""In scales of the frame: how far formulas without leading terms are followed, and any others."""

_ROUNDING = 1e-9
"""A weight this near to 1 is 1, and a leading form this small against its terms may be 0."""

_MAX_HALVINGS = 20
"""Of each axis. The bound's error falls by 4 each time, so it is then under `_ROUNDING`."""

_CLEARANCE = 100
"""Past the confining radius, the exponent is at least this far over the level."""


def points_below(
    exponent: TensorExponent, lower: Floats, upper: Floats, level: Level, slack: float
) -> Floats:
    """Points v at which the exponent is under the level, or may be; none if it is shown not to be.

    The cells have the rows of `lower` and `upper` for corners. A cell that is only partly under
    its level, and by less than `slack`, is split, which may lower the level.
    """
    basis = exponent.basis
    if not basis.expansion.polynomial:
        return _enclosed_below(exponent, lower, upper, level)
    frame, dimension = basis.frame, len(basis.box)
    if basis.box.discrete:
        cells = _on_points(basis.box, lower + frame.centre, upper + frame.centre)
        lower, upper = (corners.T - frame.centre for corners in cells)
    rules = [_bernstein(max(degree, 2)) for degree in basis.degrees]
    values_per_cell = math.prod(len(shares) for shares, _ in rules)
    walls = ends_of(basis.box) - frame.centre
    rounding = 8 * EPSILON * math.prod(abs(matrix).sum(axis=1).max() for _, matrix in rules)
    cell_axes, spent = tuple(range(1, dimension + 1)), 0
    while len(lower):
        middle, half = (lower + upper) / 2, (upper - lower) / 2
        spent += len(lower) * values_per_cell + _ROUND_COST
        if spent > _MAX_VALUES or len(lower) * values_per_cell > _MAX_VALUES_AT_ONCE:
            return middle

        points = []
        for i, (shares, _) in enumerate(rules):
            v = lower[:, i, None] + (upper - lower)[:, i, None] * shares
            v = v.reshape(len(v), *along_axis(shares, i, dimension).shape)
            points.append(Coordinate(v, frame.centre[i] + v))
        coefficients = values = exponent.at(points)
        for _, matrix in rules:
            coefficients = np.tensordot(coefficients, matrix, (1, 1))
        bends = np.array([abs(np.diff(coefficients, 2, i)).max(axis=cell_axes) for i in cell_axes])
        bound = coefficients.min(axis=cell_axes) - rounding * abs(values).max(axis=cell_axes)

        # In a sheared frame a cell may lie partly or wholly outside the box.
        x, extent = middle @ frame.unshear.T, half @ abs(frame.unshear).T
        touches = ((x + extent >= walls[0]) & (x - extent <= walls[1])).all(axis=1)
        inside = ((x - extent >= walls[0]) & (x + extent <= walls[1])).all(axis=1)
        touches, inside = touches | (not frame.sheared), inside | (not frame.sheared)
        levels = level(lower, upper, upper - lower)
        if (wholly_under := inside & ~(values.max(axis=cell_axes) > levels)).any():
            return middle[wholly_under]
        if (far_under := inside & ~(values.min(axis=cell_axes) > levels - slack)).any():
            return middle[far_under]

        undecided = touches & ~(bound > levels)
        slopes = np.array([np.ptp(coefficients, i).max(axis=cell_axes[:-1]) for i in cell_axes])
        axis = (bends + slopes / _SLOPE_DISCOUNT)[:, undecided].argmax(axis=0)
        lower, upper, middle = lower[undecided], upper[undecided], middle[undecided]
        halved = np.arange(dimension) == axis[:, None]
        lower = np.vstack([lower, np.where(halved, middle, lower)])
        upper = np.vstack([np.where(halved, middle, upper), upper])
    return lower


def _enclosed_below(exponent: TensorExponent, lower: Floats, upper: Floats, level: Level) -> Floats:
    """`points_below`, by enclosures. Cells that floats cannot narrow have no mass to speak of."""
    formula, centre = exponent.formula(), exponent.basis.frame.centre
    symbols = tuple(map(symbol, exponent.basis.box.names))
    doubtful = lower[:0]

    def is_open(cells: Cells, found: Enclosure) -> Mask:
        nonlocal doubtful
        levels = level(
            cells.lower.T - centre, cells.upper.T - centre, (cells.upper - cells.lower).T
        )
        undecided, under = ~(found.low > levels), found.high < levels
        doubtful = cells.take(under if under.any() else undecided).middle().T - centre
        if under.any() or undecided.sum() > _MAX_CELLS:
            raise TooManyCellsError
        return undecided

    box = exponent.basis.box
    cells = _on_points(box, *((corners + centre).clip(*ends_of(box)) for corners in (lower, upper)))
    try:
        subdivide(cells, lambda part: enclose(formula, symbols, *part), is_open)
    except TooManyCellsError:
        return doubtful
    return lower[:0]


def _on_points(box: Box, lower: Floats, upper: Floats) -> Cells:
    """These cells, with one for each point where a discrete variable has few.

    Between the points an exponent may be far lower than on them.
    """
    cells, copies = Cells(lower.T, upper.T), 1
    for axis, side in box.discrete.items():
        if isinstance(side, Points) and copies * len(side.values) <= FEW_POINTS:
            copies *= len(side.values)
            slack, points = side.gaps[0] / 4, side.values[:, None]
            holds = (cells.lower[axis] - slack <= points) & (points <= cells.upper[axis] + slack)
            point, cell = np.nonzero(holds)
            cells = Cells(cells.lower[:, cell], cells.upper[:, cell])
            cells.lower[axis] = cells.upper[axis] = side.values[point]
    return cells


def negligible_level(basis: TensorBasis, depth: float) -> Level:
    """The exponent above which a cell adds under exp(-depth) to the mean of any constraint."""

    def level(lower: Floats, upper: Floats, widths: Floats) -> Floats:
        farthest = np.maximum(np.maximum(-lower, upper) / basis.frame.scale, 1).max(axis=1)
        widths = widths.copy()
        for axis, side in basis.box.discrete.items():
            widths[:, axis] = 1 + widths[:, axis] / side.gaps[0]
        return depth + np.log(widths).sum(axis=1) + basis.order * np.log(farthest)

    return level


def shells(window: Floats, limits: Floats) -> tuple[Floats, Floats]:
    """Cells, ever larger outwards, that fill the limits outside the window (rows: lower, upper)."""
    cells = []
    while (window != limits).any():
        wider = np.clip(window + np.outer([-1, 1], window[1] - window[0]), *limits)
        edges = np.vstack([wider[0], window, wider[1]]).T.tolist()
        for choice in itertools.product(range(3), repeat=len(edges)):
            cell = [each[c : c + 2] for each, c in zip(edges, choice, strict=True)]
            is_window = set(choice) == {1}
            if not is_window and all(start < stop for start, stop in cell):
                cells.append(cell)
        window = wider
    corners = np.reshape(cells, (-1, window.shape[1], 2))
    return corners[..., 0], corners[..., 1]


def confining_radius(exponent: TensorExponent, level: float = 0.0) -> float | None:
    """The |u| past which the exponent is far over the level; None if it does not confine."""
    basis = exponent.basis
    if not basis.expansion.polynomial or any(side.bounded for side in basis.box.sides):
        return _FAR
    powers = exponent.tensor
    for size in powers.shape:
        powers = np.tensordot(powers, _chebyshev_in_powers(size - 1), (0, 0))
    terms = np.argwhere(powers)
    highest = terms[np.count_nonzero(terms, axis=1) == 1].max(axis=0, initial=0)
    if not highest.all() or (weights := (terms / highest).sum(axis=1)).max() > 1 + _ROUNDING:
        return _FAR
    leads = weights > 1 - _ROUNDING
    form = np.zeros_like(powers)
    form[tuple(terms[leads].T)] = powers[tuple(terms[leads].T)]
    margin = _least_on_cube(form)
    if not margin > _ROUNDING * max(1.0, abs(form).max()):
        return None if is_whole_space(basis.box) else _FAR
    # Past the radius, each lower term is under its share of half the leading ones.
    lower_weights, sizes = weights[~leads], abs(powers[tuple(terms[~leads].T)])
    sizes[lower_weights == 0] += _CLEARANCE + abs(level)
    logs = np.log(2 * len(sizes) * sizes / margin) / (1 - lower_weights)
    radius = np.exp(logs.max(initial=0.0) / highest.min())
    return radius if radius < _MAX_RADIUS else None


def ends_of(box: Box) -> Floats:
    """The lower and the upper ends of the box, as two rows."""
    return np.array([side.floats() for side in box.sides]).T


def is_whole_space(box: Box) -> bool:
    return bool(np.isinf(ends_of(box)).all())


@functools.cache
def _bernstein(degree: int) -> tuple[Floats, Floats]:
    """Chebyshev points in (0, 1), and the matrix from values there to Bernstein coefficients."""
    k = np.arange(degree + 1)
    t = (1 - np.cos(np.pi * (k + 0.5) / (degree + 1)))[:, None] / 2
    binomials = np.array([float(math.comb(degree, j)) for j in k])
    return t[:, 0], np.linalg.inv(binomials * t**k * (1 - t) ** (degree - k))


@functools.cache
def _chebyshev_in_powers(degree: int) -> Floats:
    return to_floats(chebyshev_matrix(degree, -ONE, ONE))


def _least_on_cube(form: Floats) -> float:
    """A bound under a polynomial on the surface of the cube |u| ≤ 1, or 0 if none is found."""
    terms = np.argwhere(form)
    if (terms.sum(axis=1) == 2).all():
        matrix = np.zeros((form.ndim, form.ndim))
        for term in terms:
            matrix[tuple(np.repeat(range(form.ndim), term))] = form[tuple(term)]
        return np.linalg.eigvalsh((matrix + matrix.T) / 2)[0]
    faces = itertools.product(range(form.ndim), (-1, 1))
    tables = (polynomial.polyval(side, np.moveaxis(form, axis, 0)) for axis, side in faces)
    return min(_least_on_face(np.asarray(table)) for table in tables)


def _least_on_face(powers: Floats) -> float:
    """A bound on [-1, 1] in each variable, within a factor of 2, by de Casteljau's subdivision."""
    cells = powers[None]
    for size in powers.shape:
        shares, matrix = _bernstein(size - 1)
        cells = np.tensordot(cells, matrix @ np.vander(2 * shares - 1, increasing=True), (1, 1))
    axes, least = tuple(range(1, cells.ndim)), np.inf
    for turn in itertools.count():
        # The coefficients at the corners are values.
        corners = cells[(slice(None), *(slice(None, None, max(n - 1, 1)) for n in powers.shape))]
        least = min(least, corners.min())
        cells = cells[cells.min(axis=axes) < least / 2]
        if not len(cells):
            return least / 2
        if least <= 0 or cells.size > _MAX_VALUES_AT_ONCE or turn > _MAX_HALVINGS * len(axes):
            break
        axis = axes[turn % len(axes)]
        left = _left_half(cells.shape[axis] - 1)
        halves = (np.tensordot(cells, half, (axis, 1)) for half in (left, left[::-1, ::-1]))
        cells = np.moveaxis(np.concatenate(list(halves)), -1, axis)
    return 0.0


@functools.cache
def _left_half(degree: int) -> Floats:
    """The matrix from Bernstein coefficients on an interval to those on its first half."""
    k = range(degree + 1)
    return np.array([[math.comb(i, j) / 2**i for j in k] for i in k])
