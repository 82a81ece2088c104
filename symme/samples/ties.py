"""A sample in increasing order, with its repeated values spread out.

A density can gain likelihood without bound from a spike on a repeated value. Such a value stands
for a cell of values that were rounded to it, so its weight is spread evenly over that cell.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from symme._core.numbers import Floats, Integers
from symme.problem.domains import Interval
from symme.problem.samples import LEAST_WEIGHT, Samples

_PIECES = 1024
"""A repeated value is cut into pieces of about 1/_PIECES of the whole weight."""
_ROUND_UP = 0.31
"""Added before a count of pieces is truncated, so that rounding cannot tip a round share over."""
_OUTLINE = 2048
"""The most points on which the search for a model scores its candidates."""
_NEARBY_GAPS = 5
"""A cell's width is the median of this many gaps, so that one stray value cannot set it."""


@dataclass(frozen=True, eq=False)
class Spread:
    """A sample's values in increasing order, once its ties are spread out."""

    values: Floats
    shares: Floats
    """The weight at each value, in a row for each fold. All together sum to 1."""
    squares: Floats
    """The sum of the squared weights of the samples at each value."""
    tied: float
    """The weight of the repeated values."""

    @property
    def size(self) -> float:
        """Kish's effective number of samples."""
        return float(1 / self.squares.sum())

    def quantiles(self, levels: Floats) -> Floats:
        shares = self.shares.sum(axis=0)
        return np.interp(levels, shares.cumsum() - shares / 2, self.values)

    def outline(self) -> Self:
        """Neighbours merged to at most _OUTLINE points. The groups shrink to one in the tails."""
        if (count := len(self.values)) <= _OUTLINE:
            return self
        ranks = np.sin(np.linspace(0, math.pi / 2, _OUTLINE, endpoint=False)) ** 2 * count
        starts = np.unique(np.ceil(ranks).astype(np.int64).clip(max=count - 1))
        shares, firsts = np.add.reduceat(self.shares, starts, axis=1), self.values[starts]
        offsets = self.values - firsts.repeat(np.diff(starts, append=count))
        moments = np.add.reduceat(offsets * self.shares.sum(axis=0), starts)
        values = firsts + moments / shares.sum(axis=0)
        return type(self)(values, shares, np.add.reduceat(self.squares, starts), self.tied)


def spread_out(samples: Samples, support: Interval, folds: int = 1) -> Spread:
    """Deal the samples into folds at random, and cut each repeated value into even pieces."""
    values, weights = _in_order(samples)
    starts = np.flatnonzero(np.diff(values, prepend=-math.inf))
    counts, distinct = np.diff(starts, append=len(values)), values[starts]
    fold = np.random.default_rng(0).permutation(len(values)) % folds if folds > 1 else 0
    shares = np.array([np.add.reduceat(weights * (fold == f), starts) for f in range(folds)])
    squares = np.add.reduceat(weights**2, starts)
    tied = np.flatnonzero(counts > 1)
    if not len(tied):
        return Spread(distinct, shares, squares, 0.0)

    tied_shares = shares.sum(axis=0)[tied]
    half = _cell_widths(distinct, tied, tied_shares) / 2
    lower, upper = support.floats()
    left, right = np.zeros((2, len(distinct)))
    left[tied] = np.maximum(-half, lower - distinct[tied])
    right[tied] = np.minimum(half, upper - distinct[tied])
    pieces = np.ones(len(distinct), np.int64)
    pieces[tied] = 1 + (tied_shares * _PIECES + _ROUND_UP).astype(np.int64)
    owner = np.arange(len(distinct)).repeat(pieces)
    along = (np.arange(len(owner)) - (pieces.cumsum() - pieces)[owner] + 0.5) / pieces[owner]
    values = (distinct[owner] + (left[owner] + along * (right - left)[owner])).clip(lower, upper)
    order = values.argsort(kind="stable")
    owner = owner[order]
    shares, squares = (shares / pieces)[:, owner], (squares / pieces)[owner]
    return Spread(values[order], shares, squares, float(tied_shares.sum()))


def _in_order(samples: Samples) -> tuple[Floats, Floats]:
    """The values that have weight, sorted, with weights that sum to 1."""
    values = np.asarray(samples.values, np.float64)
    if samples.weights is None:
        return np.sort(values), np.full(len(values), 1 / len(values))
    weights = np.asarray(samples.weights, np.float64)
    weights = weights / weights.max()
    order = np.lexsort((weights, values))
    order = order[weights[order] > LEAST_WEIGHT]
    return values[order], weights[order] / weights.sum()


def _cell_widths(distinct: Floats, tied: Integers, shares: Floats) -> Floats:
    """The usual gap between values near each tied one, or more if it has much of the weight.

    The second rule is for an atom among finely measured values, such as the zeros of an income.
    """
    gaps = np.diff(distinct)
    window = min(_NEARBY_GAPS, len(gaps))
    first = (tied - window // 2).clip(0, len(gaps) - window)
    before = np.median(gaps[(first - 1).clip(0)[:, None] + np.arange(window)], axis=1)
    after = np.median(gaps[first[:, None] + np.arange(window)], axis=1)
    quartiles = np.quantile(distinct, [0.25, 0.75])
    return np.maximum((before + after) / 2, shares * (quartiles[1] - quartiles[0]) / 2)
