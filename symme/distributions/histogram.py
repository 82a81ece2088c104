"""Confidence limits from a sample's counts alone, which hold whatever the true distribution is.

The number of samples under a point is binomial, so Clopper and Pearson's limits bound the cdf
there, and inverting them bounds a quantile.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from symme._core.numbers import Floats
from symme.distributions.base import Distribution
from symme.storage.fields import POSITIVE, floats, need, need_shape, record

_BINS_PER_ROOT, _MOST_BINS = 12, 20_000
"""With 12·√n bins, each is a quarter of a standard error of the cdf wide."""
_WINDOW = 0.6
"""A pdf's limits count the samples within this many times n**(-1/3), in units of asin(√cdf)."""
_ROUNDING = 1e-3
"""A variance under this share of that of one sample is taken for the rounding of none."""
_VALLEY, _NARROWINGS = 1.25, 4
"""The window is halved, a few times, while the pdf at both its ends is this many times higher."""
_SPARSE = 0.1
"""Where the pdf is under this share of its mean over the window, the count is no evidence of it."""


@dataclass(frozen=True, eq=False)
class Histogram:
    """A sample's weight up to each of its fit's quantiles. It holds none of the samples."""

    edges: Floats
    shares: Floats
    """The share of the weight at or under each edge."""
    squares: Floats
    """The sum of the squared shares of those samples."""
    size: float
    """The effective number of samples."""

    @classmethod
    def of(cls, fit: Distribution, values: Floats, shares: Floats, squares: Floats) -> Self:
        """For increasing values, with the share of the weight at each and its squares."""
        size = 1 / squares.sum()
        bins = min(int(_BINS_PER_ROOT * math.sqrt(size)), _MOST_BINS)
        edges = fit.ppf(np.sin(np.arange(1, bins) * (math.pi / 2 / bins)) ** 2)
        atoms = np.array(list(fit.atoms))
        edges = np.unique(np.concatenate([edges, atoms, np.nextafter(atoms, -math.inf)]))
        ranks = values.searchsorted(edges, "right")
        below, squared = (np.append(0, each.cumsum())[ranks] for each in (shares, squares))
        return cls(edges, below.clip(max=1), squared, float(size))

    def limits(self, fit: Distribution, kind: str, at: Floats, confidence: float) -> Floats:
        """The lower limits (row 0) and the upper ones, of the function named `kind`."""
        miss = (1 - confidence) / 2
        if kind == "pdf":
            return self._pdf_limits(fit, at, miss)
        first, last = fit.support()
        lower, upper = self._binomial(self.shares, self.squares, miss)
        lower, upper = np.maximum.accumulate(lower), np.minimum.accumulate(upper[::-1])[::-1]
        if kind == "ppf":
            ends = np.concatenate([[first], self.edges, [last]])
            under = upper.searchsorted(at)
            past = np.where(under > 0, np.nextafter(ends[under], math.inf) + 0.0, first)
            limits = np.array([past, ends[lower.searchsorted(at) + 1]]).clip(first, last)
            return np.where((at > 0) & (at < 1), limits, fit.ppf(at))
        # Beyond the outer edges, the limits of the nearer tail still hold.
        limits = np.array(
            [
                np.append(0, lower)[self.edges.searchsorted(at, "right")],
                np.append(upper, 1)[self.edges.searchsorted(at)],
            ]
        )
        limits = np.where((at < first) | (at >= last) | np.isinf(at), at >= last, limits)
        return limits if kind == "cdf" else 1 - limits[::-1]

    def _pdf_limits(self, fit: Distribution, x: Floats, miss: float) -> Floats:
        """The pdf, times the limits of the count near x over the count that the fit expects."""
        edges = np.concatenate([[-math.inf], self.edges, [math.inf]])
        shares, squares = np.r_[0, self.shares, 1], np.r_[0, self.squares, 1 / self.size]
        levels = fit.cdf(edges)
        angles, half = np.arcsin(np.sqrt(levels)), _WINDOW * self.size ** (-1 / 3)
        # Two samples from each end is as far out as counts can bound a density from both sides.
        seen = edges[1:-1][np.minimum(self.shares, 1 - self.shares) * self.size > 1.5]
        inner = x.clip(seen[0], seen[-1]) if len(seen) else np.full(len(x), fit.median())
        is_atom = np.isin(x, list(fit.atoms))
        own = np.arcsin(np.sqrt(np.nan_to_num(fit.cdf(inner))))
        at_edges, heights = fit.pdf(edges), fit.pdf(inner)
        halves = np.full(len(x), half)
        for _ in range(_NARROWINGS + 1):
            start = (angles.searchsorted(own - halves, "right") - 1).clip(0)
            stop = angles.searchsorted(own + halves).clip(max=len(edges) - 1)
            # Samples on the peaks beside a valley say nothing of its depth.
            halves[np.minimum(at_edges[start], at_edges[stop]) > _VALLEY * heights] /= 2
        stop[is_atom] = edges.searchsorted(x[is_atom])
        start[is_atom] = stop[is_atom] - 1
        expected = levels[stop] - levels[start]
        counted = self._binomial(shares[stop] - shares[start], squares[stop] - squares[start], miss)
        heights = np.where(is_atom, expected, heights)
        lower, upper = counted / expected * heights
        sparse = heights * (edges[stop] - edges[start]) < _SPARSE * expected
        outside = (x != inner) & ~is_atom
        lower[(sparse & ~is_atom) | outside] = 0
        # A falling tail is no higher than its mass over its distance from where it starts.
        below, above = (self.limits(fit, kind, inner, 1 - 2 * miss)[1] for kind in ("cdf", "sf"))
        falling = np.minimum(upper, np.where(x < inner, below, above) / abs(x - inner))
        scaled = counted[1] / expected * fit.pdf(x)
        upper = np.where(outside, np.maximum(falling, scaled), upper)
        first, last = fit.support()
        return np.where((first <= x) & (x <= last), [lower, upper], 0.0)

    def _binomial(self, shares: Floats, squares: Floats, miss: float) -> Floats:
        """Clopper and Pearson's limits for shares of the weight, each missing this often.

        Where the weights are heavier than usual the sample counts as fewer values, as Korn and
        Graubard proposed.
        """
        from scipy.special import betaincinv

        shares = shares.clip(0, 1)
        variance = squares * (1 - shares) ** 2 + (1 / self.size - squares) * shares**2
        with np.errstate(all="ignore"):
            local = shares * (1 - shares) / variance
        size = np.where((local > 0) & (variance > _ROUNDING / self.size**2), local, self.size)
        size = np.minimum(size, self.size)
        hits, others = shares * size, (1 - shares) * size
        lower = np.where(hits > 0, betaincinv(hits, others + 1, miss), 0)
        upper = np.where(others > 0, betaincinv(hits + 1, others, 1 - miss), 1)
        return np.array([lower, upper])


def _read(edges: Floats, shares: Floats, squares: Floats, size: float) -> Histogram:
    need(len(edges) and (np.diff(edges) > 0).all(), "the edges must increase")
    need_shape("shares", shares, len(edges))
    need_shape("squares", squares, len(edges))
    return Histogram(edges, shares, squares, size)


HISTOGRAM = record(_read, edges=floats(1), shares=floats(1), squares=floats(1), size=POSITIVE)
