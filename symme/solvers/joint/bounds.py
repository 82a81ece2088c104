"""Showing that an exponent stays high on a region, by branch and bound.

On a cell, a polynomial is at least the least of its Bernstein coefficients. Any other formula is
bounded by those of its interpolant, less an allowance for what the interpolant misses.
"""

import functools
import itertools
import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from symme._core.numbers import EPSILON, Floats
from symme.quadrature.tensor import Coordinate, lifted
from symme.solvers.joint.basis import TensorBasis, TensorExponent

_MOST_VALUES = 30_000_000
_BATCH = 2_000_000


def points_below(
    exponent: TensorExponent,
    lower: Floats,
    upper: Floats,
    level: Callable[[Floats, Floats], Floats],
    slack: float,
) -> Floats:
    """Points v at which the exponent is under the level, or may be; none if it is shown not to be.

    The cells have the rows of `lower` and `upper` for corners. `level` takes the same. A cell that
    is only partly under its level, and by less than `slack`, is split, which may lower the level.
    """
    basis, spent = exponent.basis, 0
    frame, dimension, exact = basis.frame, len(basis.box), basis.expansion.polynomial
    rules = [_bernstein(max(degree, 2 if exact else 5)) for degree in basis.degrees]
    each = math.prod(len(shares) for shares, _ in rules)
    walls = np.array([side.floats() for side in basis.box.sides]).T - frame.centre
    growth = 8 * EPSILON * math.prod(abs(matrix).sum(axis=1).max() for _, matrix in rules)
    within = tuple(range(1, dimension + 1))
    while len(lower):
        spent += len(lower) * each + 100_000
        if spent > _MOST_VALUES or len(lower) * each > _BATCH:
            return (lower + upper) / 2
        points = []
        for i, (shares, _) in enumerate(rules):
            v = lower[:, i, None] + (upper - lower)[:, i, None] * shares
            v = v.reshape(len(v), *lifted(shares, i, dimension).shape)
            points.append(Coordinate(v, frame.centre[i] + v))
        bounds = values = exponent.at(points)
        for _, matrix in rules:
            bounds = np.tensordot(bounds, matrix, (1, 1))
        bends = np.array([abs(np.diff(bounds, 2, axis)).max(axis=within) for axis in within])
        least = bounds.min(axis=within) - growth * abs(values).max(axis=within)
        if not exact:
            least -= bends.max(axis=0)
        middle, half = (lower + upper) / 2, (upper - lower) / 2
        x, reach = middle @ frame.unshear.T, half @ abs(frame.unshear).T
        touches = ((x + reach > walls[0]) & (x - reach < walls[1])).all(axis=1)
        inside = ((x - reach >= walls[0]) & (x + reach <= walls[1])).all(axis=1) | (
            not frame.sheared
        )
        levels = level(lower, upper)
        if (under := inside & ~(values.max(axis=within) > levels)).any():
            return middle[under]
        if (deep := inside & ~(values.min(axis=within) > levels - slack)).any():
            return middle[deep]
        undecided = touches & ~(least > levels)
        slopes = np.array([np.ptp(bounds, axis).max(axis=within[:-1]) for axis in within])
        axis = (bends + slopes / 50)[:, undecided].argmax(axis=0)
        lower, upper, middle = lower[undecided], upper[undecided], middle[undecided]
        halved = np.arange(dimension) == axis[:, None]
        lower = np.vstack([lower, np.where(halved, middle, lower)])
        upper = np.vstack([np.where(halved, middle, upper), upper])
    return lower


def shells(window: Floats, limits: Floats) -> tuple[Floats, Floats]:
    """Cells, ever larger outwards, that fill the limits outside the window (rows: lower, upper)."""
    cells = []
    while (window != limits).any():
        wider = np.clip(window + np.outer([-1, 1], window[1] - window[0]), *limits)
        edges = np.vstack([wider[0], window, wider[1]]).T.tolist()
        for choice in itertools.product(range(3), repeat=len(edges)):
            cell = [each[c : c + 2] for each, c in zip(edges, choice, strict=True)]
            if set(choice) != {1} and all(a < b for a, b in cell):
                cells.append(cell)
        window = wider
    corners = np.reshape(cells, (-1, window.shape[1], 2))
    return corners[..., 0], corners[..., 1]


@functools.cache
def _bernstein(degree: int) -> tuple[Floats, Floats]:
    """Chebyshev points in (0, 1), and the matrix from values there to Bernstein coefficients."""
    k = np.arange(degree + 1)
    t = (1 - np.cos(np.pi * (k + 0.5) / (degree + 1)))[:, None] / 2
    binomials = np.array([float(math.comb(degree, j)) for j in k])
    return t[:, 0], np.linalg.inv(binomials * t**k * (1 - t) ** (degree - k))


def negligible_level(basis: TensorBasis, depth: float) -> Callable[[Floats, Floats], Floats]:
    """The exponent over which a cell's mass, with its leverage, is this many e-folds light."""

    def level(lower: Floats, upper: Floats) -> Floats:
        far = np.maximum(np.maximum(-lower, upper) / basis.frame.scale, 1).max(axis=1)
        return depth + np.log(upper - lower).sum(axis=1) + basis.order * np.log(far)

    return level


FAR = 1e12
"""Formulas that have no leading terms are followed out to this many times the frame's scale."""
_NOISE = 1e-9


def confining_radius(exponent: TensorExponent, level: float = 0.0) -> float | None:
    """The |u| past which the exponent is far over the level; None if it does not confine."""
    basis = exponent.basis
    if not basis.expansion.polynomial or any(side.bounded for side in basis.box.sides):
        return FAR
    powers = _in_powers(exponent.tensor)
    terms = np.argwhere(powers)
    pure = terms[np.count_nonzero(terms, axis=1) == 1].max(axis=0, initial=0)
    weights = (terms / np.maximum(pure, 0.5)).sum(axis=1)
    whole = all(np.isinf(side.floats()).all() for side in basis.box.sides)
    if not pure.all() or weights.max() > 1 + 1e-9:
        return FAR
    top = weights > 1 - 1e-9
    leading = np.zeros_like(powers)
    leading[tuple(terms[top].T)] = powers[tuple(terms[top].T)]
    margin = _least(leading) if powers.ndim == 2 else _least_quadratic(leading)
    if not margin > _NOISE * max(1.0, abs(leading).max()):
        return None if whole else FAR
    # Past this size, each lower term is under its share of half the leading ones.
    sizes = abs(powers[tuple(terms[~top].T)]) + (100 + abs(level)) * (weights[~top] == 0)
    logs = np.log(2 * len(sizes) * sizes / margin) / (1 - weights[~top])
    reach = np.exp(max(logs.max(initial=0.0), 0.0) / pure.min())
    return reach if reach < 1e3 * FAR else None


def _in_powers(tensor: Floats) -> Floats:
    for size in tensor.shape:
        rows = [np.pad(chebyshev.cheb2poly([0] * k + [1]), (0, size - k - 1)) for k in range(size)]
        tensor = np.tensordot(tensor, rows, (0, 0))
    return tensor


def _least(form: Floats) -> float:
    """The least value on the edge of the square |u| ≤ 1."""
    least = np.inf
    for table in (form, form.T):
        for sign in (-1, 1):
            along = polynomial.polyval(sign, table)
            turns = polynomial.polyroots(polynomial.polyder(along)).real.clip(-1, 1)
            least = min(least, polynomial.polyval(np.append(turns, [-1, 1]), along).min())
    return least


def _least_quadratic(form: Floats) -> float:
    matrix = np.zeros((form.ndim, form.ndim))
    for term in np.argwhere(form):
        if term.sum() != 2:
            return 0.0
        matrix[tuple(np.repeat(range(form.ndim), term))] = form[tuple(term)]
    return np.linalg.eigvalsh((matrix + matrix.T) / 2)[0]
