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
from symme.problem.samples import Samples

_PIECES = 1024
"""A repeated value is cut into pieces of about 1/_PIECES of the whole weight."""
_OUTLINE = 2048


@dataclass(frozen=True, eq=False)
class Spread:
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
    values, weights = _in_order(samples)
    starts = np.flatnonzero(np.diff(values, prepend=-math.inf))
    counts, distinct = np.diff(starts, append=len(values)), values[starts]
    fold = np.random.default_rng(0).permutation(len(values)) % folds if folds > 1 else 0
    shares = np.array([np.add.reduceat(weights * (fold == f), starts) for f in range(folds)])
    squares = np.add.reduceat(weights**2, starts)
    if not len(tied := np.flatnonzero(counts > 1)):
        return Spread(distinct, shares, squares, 0.0)

    heavy = shares.sum(axis=0)[tied]
    half = _cell_widths(distinct, tied, heavy) / 2
    lower, upper = support.floats()
    left, right = np.zeros((2, len(distinct)))
    left[tied] = np.maximum(-half, lower - distinct[tied])
    right[tied] = np.minimum(half, upper - distinct[tied])
    pieces = np.ones(len(distinct), np.int64)
    pieces[tied] = 1 + (heavy * _PIECES + 0.31).astype(np.int64)
    owner = np.arange(len(distinct)).repeat(pieces)
    along = (np.arange(len(owner)) - (pieces.cumsum() - pieces)[owner] + 0.5) / pieces[owner]
    values = (distinct[owner] + (left[owner] + along * (right - left)[owner])).clip(lower, upper)
    order = values.argsort(kind="stable")
    owner = owner[order]
    shares, squares = (shares / pieces)[:, owner], (squares / pieces)[owner]
    return Spread(values[order], shares, squares, float(heavy.sum()))


def _in_order(samples: Samples) -> tuple[Floats, Floats]:
    """The values that have weight, sorted, with weights that sum to 1."""
    values = np.asarray(samples.values, np.float64)
    if samples.weights is None:
        return np.sort(values), np.full(len(values), 1 / len(values))
    weights = np.asarray(samples.weights, np.float64)
    weights = weights / weights.max()
    order = np.lexsort((weights, values))
    order = order[weights[order] > 1e-280]
    return values[order], weights[order] / weights.sum()


def _cell_widths(distinct: Floats, tied: Integers, shares: Floats) -> Floats:
    """The usual gap between values near each tied one, or more if it has much of the weight.

    The second rule is for an atom among finely measured values, such as the zeros of an income.
    """
    gaps = np.diff(distinct)
    window = min(5, len(gaps))
    first = (tied - window // 2).clip(0, len(gaps) - window)
    before = np.median(gaps[(first - 1).clip(0)[:, None] + np.arange(window)], axis=1)
    after = np.median(gaps[first[:, None] + np.arange(window)], axis=1)
    quartiles = np.quantile(distinct, [0.25, 0.75])
    return np.maximum((before + after) / 2, shares * (quartiles[1] - quartiles[0]) / 2)
