"""A sample's distinct values, and what its repeated ones stand for.

A density can gain likelihood without bound from a spike on a repeated value. Either the value is a
point mass, or it stands for a cell of values that were rounded to it, and is spread over that cell.
"""

import functools
import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import gammainc

from symme._core.numbers import Floats, Mask
from symme.problem.samples import LEAST_WEIGHT, Samples

KOLMOGOROV_99 = 1.6276
"""A sample's cdf is within this many times 1/√n of the true one, 99 times in 100."""
_MOST_PIECES = 2**17
"""Repeated values are cut into a piece for each sample, or about this many in all."""
_NEARBY = 5
"""The gaps and counts beside a value are judged by this many on each side."""
_PEAK_RATIO = 2.0
"""Rounding can leave one value this many times as frequent as its neighbours."""
_CHANCE_TIES = 0.05
"""The repeats that a value is expected to have by chance, where none of its neighbours has any."""
_FALSE_ATOMS = 0.01
"""The chance that rounded measurements are given any atom."""
_ISOLATED = 20
"""A value this many usual gaps from any other, as a code for "missing" is, has no neighbours."""
_FEW_VALUES, _FULL_END = 10, 5
"""Up to ten values stop short if an end has five samples, and half as many as the next."""
_FEWEST_OTHERS = 3
"""Up to this many values show no shape beside the commonest."""
_FREQUENT, _UNEVEN = 10, 1.01
"""Rounding leaves frequent values evenly spaced: log2 of the ratio of their gaps is under this."""
_STEEPEST = 3.0
"""The most that the log density is taken to change over one cell."""
_OUTLINE_PER_ROOT, _OUTLINE_RANGE = 4, (256, 2048)
"""The search for a model sees about 4·√n points, within this range."""


@dataclass(frozen=True, eq=False)
class Spread:
    """A sample's values in increasing order, once its ties are spread out."""

    values: Floats
    shares: Floats
    """The share of the weight at each value."""
    squares: Floats
    """The sum of the squared shares of the samples at each value."""
    cells: Floats
    """The width of the cell that each value was rounded from; 0 if it was not repeated."""

    @functools.cached_property
    def size(self) -> float:
        """Kish's effective number of samples."""
        return float(1 / self.squares.sum())

    def quantiles(self, *levels: float) -> list[float]:
        return np.interp(levels, self.shares.cumsum() - self.shares / 2, self.values).tolist()

    def outline(self) -> Self:
        """Neighbours merged into their means. Groups shrink to one in the tails and at gaps."""
        least, most = _OUTLINE_RANGE
        wanted = min(max(int(_OUTLINE_PER_ROOT * math.sqrt(self.size)), least), most)
        if (count := len(self.values)) <= wanted:
            return self
        # Half the groups are of equal angle in the cdf, and half of equal ∫ √f.
        levels = self.shares.cumsum()[:-1].clip(max=1)
        roots = np.sqrt(np.diff(self.values)) * np.sqrt(self.shares[1:])
        for _ in range(3):
            roots = np.minimum(roots, 4 * roots.sum() / wanted)
        along = np.arcsin(np.sqrt(levels)) / math.pi + roots.cumsum() / (2 * roots.sum())
        starts = np.append(0, 1 + np.flatnonzero(np.diff(np.floor(along * wanted), prepend=0)))
        firsts = self.values[starts]
        offsets = self.values - firsts.repeat(np.diff(starts, append=count))
        shares, moments, squares, cells = (
            np.add.reduceat(each, starts)
            for each in (self.shares, offsets * self.shares, self.squares, self.cells * self.shares)
        )
        return type(self)(firsts + moments / shares, shares, squares, cells / shares)


@dataclass(frozen=True, eq=False)
class Frequencies:
    """A sample's distinct values in increasing order."""

    values: Floats
    counts: Floats
    """How many samples have each value."""
    shares: Floats
    squares: Floats

    @classmethod
    def of(cls, samples: Samples) -> Self:
        values, weighting = np.asarray(samples.values, np.float64), samples.weighting
        if weighting.weights is None:
            values, repeats = np.unique(values, return_counts=True)
            shares = repeats / weighting.rows
            return cls(values + 0.0, repeats.astype(np.float64), shares, shares / weighting.rows)
        shares = weighting.shares()
        order = np.lexsort((shares, values))
        order = order[shares[order] > LEAST_WEIGHT]
        starts = np.flatnonzero(np.diff(values[order], prepend=-math.inf))
        counts = np.ones(len(values)) if weighting.counts is None else weighting.counts
        columns = np.asarray(counts, np.float64), shares, weighting.squares()
        return cls(
            values[order][starts] + 0.0, *(np.add.reduceat(c[order], starts) for c in columns)
        )

    @property
    def size(self) -> float:
        """Kish's effective number of samples."""
        return float(1 / self.squares.sum())

    @property
    def tied(self) -> float:
        """The share of the weight that is on repeated values."""
        return float(self.shares @ (self.counts > 1))

    def part(self, fractions: Floats) -> Self:
        """The sample that has this fraction of the samples at each value."""
        kept = fractions > 0
        values, counts = self.values[kept], (self.counts * fractions)[kept]
        shares, squares = (self.shares * fractions)[kept], (self.squares * fractions)[kept]
        return type(self)(values, counts, shares / shares.sum(), squares / shares.sum() ** 2)

    @functools.cached_property
    def between(self) -> Floats:
        """A point between each two values: halfway, or the lower if floats have none between."""
        middles = self.values[:-1] / 2 + self.values[1:] / 2
        return np.where(middles < self.values[1:], middles, self.values[:-1])

    def misfit(self, cdf: Floats) -> float:
        """Kolmogorov's distance from a cdf at `between`, as a multiple of its 99% limit."""
        distance = abs(cdf - self.shares.cumsum()[:-1]).max(initial=0)
        return float(distance * math.sqrt(self.size) / KOLMOGOROV_99)

    def are_whole(self) -> bool:
        return bool((self.values == np.rint(self.values)).all())

    def _repeat(self) -> bool:
        """Whether most samples are repeats, leaving out the commonest of several values."""
        if len(self.values) <= _FEWEST_OTHERS:
            return self.tied > 0.5
        commonest = self.shares.max()
        return bool(self.tied - commonest > (1 - commonest) / 2)

    def are_counts(self) -> bool:
        """Whether the values are whole numbers from a repeated zero up, and mostly repeated."""
        return self.values[0] == 0 and self.counts[0] > 1 and self._repeat() and self.are_whole()

    def are_listed(self) -> bool:
        """Whether the values come from a list: a short scale that stops short, or an uneven one."""
        counts = self.counts
        if not self._repeat():
            return False
        if len(counts) <= _FEW_VALUES:
            ends, beside = counts[[0, -1]], counts[[1, -2]]
            if ((ends >= _FULL_END) & (_PEAK_RATIO * ends >= beside)).any():
                return True
        frequent = np.flatnonzero(counts[1:-1] >= _FREQUENT)
        steps = abs(np.diff(np.log2(np.diff(self.values))))[frequent]
        return bool(len(frequent) > len(counts) / 2 and np.mean(steps < _UNEVEN) < 2 / 3)

    def atom_fractions(self) -> Floats:
        """For each value, the fraction of its samples that rounding cannot explain."""
        fractions, left = np.zeros(len(self.values)), np.arange(len(self.values))
        while len(left) > 2 and self.counts[left].max() > 2:
            values, counts = self.values[left], self.counts[left]
            if not (found := _spikes(values, counts)).any():
                break
            # A heap amid rounded values keeps its neighbours' count, or it would leave a hole.
            beside = np.pad(counts * ~found, 1)
            usual = np.where(np.minimum(beside[:-2], beside[2:]) > 1, beside[:-2] + beside[2:], 0)
            fractions[left[found]] = 1 - (usual / 2 / counts)[found]
            left = left[~found]
        return fractions

    def spread(self, lower: float, upper: float) -> Spread:
        """Each repeated value cut into pieces, which slope as its neighbours' counts do."""
        values, shares = self.values, self.shares
        tied = np.flatnonzero(self.counts > 1)
        if not len(tied):
            return Spread(values, shares, self.squares, np.zeros(len(values)))
        gaps = np.diff(values, prepend=-math.inf, append=math.inf)
        half = _usual_gaps(values, tied) / 2
        left = np.minimum(np.minimum(half, gaps[tied] / 2), values[tied] - lower)
        right = np.minimum(np.minimum(half, gaps[tied + 1] / 2), upper - values[tied])
        starts, widths, slopes = values.copy(), np.zeros(len(values)), np.zeros(len(values))
        starts[tied], widths[tied] = values[tied] - left, left + right
        if len(tied) > 2:
            # Slopes within the noise of the counts are shrunk away.
            change = np.gradient(np.log(shares[tied] / widths[tied]))
            slopes[tied] = change**3 / (change**2 + 1 / self.counts[tied])
        pieces = np.minimum(np.ceil(self.counts), 1 + shares * _MOST_PIECES).astype(np.int64)
        owner = np.arange(len(values)).repeat(pieces)
        along = (np.arange(len(owner)) - (pieces.cumsum() - pieces)[owner] + 0.5) / pieces[owner]
        slopes = slopes.clip(-_STEEPEST, _STEEPEST)[owner]
        sloped = slopes != 0
        along[sloped] = np.log1p(along * np.expm1(slopes))[sloped] / slopes[sloped]
        spread = np.maximum.accumulate((starts[owner] + along * widths[owner]).clip(lower, upper))
        return Spread(
            spread, (shares / pieces)[owner], (self.squares / pieces)[owner], widths[owner]
        )


def _spikes(values: Floats, counts: Floats) -> Mask:
    """The values that are repeated far more often than those beside them."""
    tied, repeats = np.flatnonzero(counts > 2), counts - 1
    around = _windows(repeats, tied, 2 * _NEARBY + 1)
    # The others of a row of heaps must not raise the bar, so the greater counts are clipped.
    typical = np.minimum(around, np.median(around, axis=1, keepdims=True) + 1)
    background = (typical.sum(axis=1) - typical.max(axis=1)) / (around.shape[1] - 1)
    padded, gaps = np.pad(repeats, 1), np.diff(values, prepend=-math.inf, append=math.inf)
    near = np.array([gaps[tied], gaps[tied + 1]]) < _ISOLATED * _usual_gaps(values, tied)
    beside = (near * [padded[tied], padded[tied + 2]]).max(axis=0)
    rate = _PEAK_RATIO * np.maximum(beside, background * near.any(axis=0)) + _CHANCE_TIES
    found = np.zeros(len(values), bool)
    # The chance of so many repeats, if their number is Poisson.
    found[tied] = gammainc(repeats[tied], rate) < _FALSE_ATOMS / len(values)
    return found


def _usual_gaps(values: Floats, chosen: np.ndarray) -> Floats:
    """The median gap near each chosen value, so that one stray value cannot set it."""
    gaps = np.sort(_windows(np.diff(values), chosen, 2 * _NEARBY), axis=1)
    return gaps[:, (gaps.shape[1] - 1) // 2]


def _windows(entries: Floats, chosen: np.ndarray, width: int) -> Floats:
    """A row of the nearest entries for each chosen index."""
    width = min(width, len(entries))
    first = (chosen - width // 2).clip(0, len(entries) - width)
    return entries[first[:, None] + np.arange(width)]
