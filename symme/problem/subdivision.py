"""Branch and bound on enclosures: splitting cells until a question about a formula is decided."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import sympy

from symme._core.numbers import Floats, Mask
from symme.problem.enclosures import Enclosure, enclose, is_enclosable
from symme.problem.evaluation import Expressions

FAR = 1e300
"""An unbounded side is searched this far."""

MAX_CELLS = 200_000
"""The most cells that are looked at in one round."""

_NOISE = 4
"""A cell whose enclosure is within this factor of a single point's is as narrow as is of use."""

_THIN = 64
_WIDE_RATIO = 4
"""A cell whose ends differ by more than this factor is halved by their logarithms."""


class TooManyCellsError(Exception):
    """The question stays open in more than `MAX_CELLS` cells."""


class Cells(NamedTuple):
    """Boxes, by two corners. Each array has a row for each variable and a column for each cell."""

    lower: Floats
    upper: Floats

    @classmethod
    def covering(cls, *sides: tuple[float, float]) -> "Cells":
        """One cell, with these ends for its variables."""
        lower, upper = np.clip(np.array(sides, np.float64), -FAR, FAR).T
        return cls(lower[:, None], upper[:, None])

    @classmethod
    def joined(cls, parts: list["Cells"]) -> "Cells":
        return cls(*map(np.hstack, zip(*parts, strict=True)))

    @property
    def size(self) -> int:
        return self.lower.shape[1]

    def take(self, chosen: Mask) -> "Cells":
        return Cells(self.lower[:, chosen], self.upper[:, chosen])

    def is_wide(self) -> Mask:
        """For each side, whether it holds 0 or spans several orders of size."""
        near, far = np.minimum(*np.abs(self)), np.maximum(*np.abs(self))
        return (far / _WIDE_RATIO > near) | ((self.lower < 0) & (self.upper > 0))

    def middle(self) -> Floats:
        """The centre or, where a side spans many orders of size, the middle order."""
        lower, upper = self
        near, far = np.minimum(abs(lower), abs(upper)), np.maximum(abs(lower), abs(upper))
        geometric = np.sign(lower + upper) * np.sqrt(np.maximum(near, 5e-324)) * np.sqrt(far)
        middle = np.where(self.is_wide(), geometric, lower / 2 + upper / 2)
        return np.where((lower < 0) & (upper > 0), 0.0, middle)

    def halved(self, across: Mask) -> "Cells":
        """Each cell split across the one axis that is marked for it, where floats allow."""
        middle = self.middle()
        across = across & (self.lower < middle) & (middle < self.upper)
        first = Cells(self.lower, np.where(across, middle, self.upper))
        second = Cells(np.where(across, middle, self.lower), self.upper)
        return Cells.joined([first, second.take(across.sum(axis=0) > 0)])


Bound = Callable[[Cells], Enclosure]


def subdivide(
    cells: Cells, bound: Bound, is_open: Callable[[Cells, Enclosure], Mask]
) -> tuple[Cells, Cells]:
    """Split cells while `is_open` holds for their enclosures.

    Returns those for which it ceased to hold, and those that floats cannot narrow further.
    """
    dimension = len(cells.lower)
    decided, stuck = [], []
    with np.errstate(all="ignore"):
        for turn in range(MAX_CELLS):
            if cells.size > MAX_CELLS:
                raise TooManyCellsError
            found = bound(cells)
            still_open = is_open(cells, found)
            decided.append(cells.take(~still_open))
            cells, width = cells.take(still_open), found.width[still_open]
            middle = cells.middle()
            across = (cells.lower < middle) & (middle < cells.upper)
            if dimension > 1:
                across &= _best_axis(cells, bound, turn)
            narrowable = across.any(axis=0) & ~_is_noise(cells, bound, width)
            stuck.append(cells.take(~narrowable))
            if not narrowable.any():
                break
            cells = cells.take(narrowable).halved(across[:, narrowable])
            # In one dimension cells are few, so fewer rounds are worth more cells.
            for _ in range(3 if dimension == 1 and cells.size < 1000 else 0):
                cells = cells.halved(np.array(True))
    return Cells.joined(decided), Cells.joined(stuck)


def possible_zeros(formula: sympy.Expr, symbol: sympy.Symbol, cells: Cells) -> Cells:
    """Intervals, as narrow as floats allow and in order, outside which the formula has no zero."""
    bound = _bound_of(formula, (symbol,))
    lower, upper = (ends[0] for ends in subdivide(cells, bound, lambda _, e: e.holds_zero)[1])
    lower, upper = np.sort(lower), np.sort(upper)
    apart = lower[1:] > upper[:-1]
    first, last = np.append(True, apart)[: len(lower)], np.append(apart, True)[: len(lower)]
    return Cells(lower[first][None], upper[last][None])


def stays_positive(
    formula: sympy.Expr, symbols: Expressions, cells: Cells, log_weight: sympy.Expr | None = None
) -> bool:
    """Whether the formula is proved positive on the cells, wherever the weight is not zero.

    That leaves out single floats, which have no weight, and places where the formula overflows.
    """
    if not is_enclosable(formula):
        return False
    bound = _bound_of(formula, symbols)

    def is_open(cells: Cells, found: Enclosure) -> Mask:
        doubtful = ~(found.low > 0)
        if log_weight is not None:
            doubtful &= enclose(log_weight, symbols, *cells).high > -FAR
        if (doubtful & (found.high < 0)).sum() > (doubtful & _is_thin(cells)).sum():
            raise TooManyCellsError  # it is negative somewhere, so there is no proof to wait for
        return doubtful

    try:
        stuck = subdivide(cells, bound, is_open)[1]
    except TooManyCellsError:
        return False
    with np.errstate(all="ignore"):
        overflows = ~(bound(Cells(stuck.middle(), stuck.middle())).width < np.inf)
    return bool((overflows | _is_thin(stuck)).all())


def _bound_of(formula: sympy.Expr, symbols: Expressions) -> Bound:
    return lambda cells: enclose(formula, symbols, *cells)


def _is_thin(cells: Cells) -> Mask:
    """Whether a cell is only some floats wide along an axis."""
    sizes = np.maximum(abs(cells.lower), abs(cells.upper))
    return ((cells.upper - cells.lower) / np.spacing(sizes)).min(axis=0) <= _THIN


def _is_noise(cells: Cells, bound: Bound, width: Floats) -> Mask:
    """Whether rounding or overflow, at both corners and the middle, makes up the enclosure."""
    # The mixed corner is off the diagonal, which may lie along a jump.
    mixed = np.where(np.arange(len(cells.lower))[:, None] % 2, cells.lower, cells.upper)
    points = np.hstack([cells.lower, cells.middle(), cells.upper, mixed])
    at_points = bound(Cells(points, points)).width.reshape(4, -1)
    return ~(width > _NOISE * functools.reduce(np.minimum, at_points))


def _best_axis(cells: Cells, bound: Bound, turn: int) -> Mask:
    """For each cell, the axis whose width adds most to the enclosure. Ties go round in turn."""
    dimension, middle = len(cells.lower), cells.middle()
    axes = np.roll(np.arange(dimension), -turn)
    widths = []
    for axis in axes:
        pinned = (np.arange(dimension) == axis)[:, None]
        widths.append(bound(Cells(*(np.where(pinned, middle, end) for end in cells))).width)
    return np.arange(dimension)[:, None] == axes[np.argmin(widths, axis=0)]
