"""Sums over consecutive integers, however many, by panels.

A short panel is summed term by term. A long one is summed by a rule on a few of its integers, near
Gauss's nodes, that is exact for polynomials. A panel is halved until its halves confirm its sum.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from symme._core.numbers import EPSILON, Floats, Integers, Mask
from symme.errors import ConvergenceError

Summand: TypeAlias = Callable[[Floats], tuple[Floats, Floats]]
"""Gives the logarithms of positive terms, and the rounding error of each logarithm."""

SHORT = 256
"""A longer panel keeps the nodes of its rule distinct, and their weights positive."""
FARTHEST = 2.0**1000

_GAUSS = np.polynomial.legendre.leggauss(24)[0]
_TOLERANCE = 64 * EPSILON
_GREATEST_RANGE = 16
"""Of the logarithms on a long panel. Past it, a part of the panel would be summed badly."""

_FINEST = 2.0**-40
"""A panel shorter than this share of its position has too few floats to be halved."""

_MAX_PANELS = 10_000


class Rule(NamedTuple):
    x: Floats
    weights: Floats
    panel: Integers
    """The panel that each node is in."""


class Panels(NamedTuple):
    """Panel i has the integers from starts[i] on, lengths[i] in number."""

    starts: Floats
    lengths: Floats

    @classmethod
    def covering(cls, first: float, last: float) -> Self:
        """Panels that double in length, as far as `last` or as floats reach."""
        count = min(last - first + 1, FARTHEST)
        octaves = max(math.ceil(math.log2(count / SHORT)), 0)
        edges = np.append(0, SHORT * 2.0 ** np.arange(octaves + 1)).clip(max=count)
        return cls(first + edges[:-1], np.diff(edges))

    @property
    def divisible(self) -> Mask:
        return self.lengths > np.maximum(SHORT, _FINEST * abs(self.starts))

    def take(self, chosen: Mask | Integers) -> Self:
        return type(self)(self.starts[chosen], self.lengths[chosen])

    def halved(self, chosen: Mask) -> Self:
        if len(chosen) + chosen.sum() > 2 * _MAX_PANELS:
            raise ConvergenceError(
                "A sum over the endless points varies too much, too far out, to be confirmed. End"
                " the points, as in range(1000)."
            )
        starts, lengths = (np.repeat(each, 1 + chosen) for each in self)
        first, half = np.flatnonzero(chosen) + np.arange(chosen.sum()), self.lengths[chosen] // 2
        lengths[first] = half
        starts[first + 1] += half
        lengths[first + 1] -= half
        return type(self)(starts, lengths)

    def rule(self) -> Rule:
        """The nodes of every panel, in order."""
        long = self.lengths > SHORT
        counts = np.where(long, len(_GAUSS), self.lengths).astype(np.int64)
        panel = np.repeat(np.arange(len(counts)), counts)
        offsets = np.arange(len(panel), dtype=np.float64) - (counts.cumsum() - counts)[panel]
        weights = np.ones(len(panel))
        if long.any():
            # Past the integers of floats, all rules are one rule scaled.
            lengths = self.lengths[long, None]
            distinct, which = np.unique(lengths[:, 0].clip(max=2.0**64), return_inverse=True)
            places, shares = _long_rules(distinct[:, None])
            offsets[long[panel]] = (places[which] * lengths).round().ravel()
            weights[long[panel]] = (shares[which] * lengths).ravel()
        return Rule(self.starts[panel] + offsets, weights, panel)

    def probes(self) -> Floats:
        """A row for each panel: its first and last integers, and some between."""
        shares = np.concatenate([[0], (_GAUSS + 1) / 2, [1]])
        return self.starts[:, None] + (shares * (self.lengths[:, None] - 1)).round()

    def log_sums(self, summand: Summand) -> Floats:
        """The logarithm of each panel's sum; -inf if it is empty."""
        x, weights, panel = self.rule()
        logs, peaks = (
            summand(x)[0] + np.log(weights),
            np.full(len(self.starts), -np.finfo(float).max),
        )
        np.maximum.at(peaks, panel, logs)
        return peaks + np.log(np.bincount(panel, np.exp(logs - peaks[panel]), len(peaks)))


def _long_rules(lengths: Floats) -> tuple[Floats, Floats]:
    """The nodes and weights for each length (a row), as shares of it."""
    offsets = ((_GAUSS + 1) / 2 * lengths - 0.5).round()
    u = (2 * offsets - lengths + 1) / lengths
    # Gram's polynomials, which are orthonormal on the panel's integers.
    table, previous = [np.zeros(u.shape), np.ones(u.shape)], np.zeros(lengths.shape)
    for j in range(1, len(_GAUSS)):
        factor = j * np.sqrt((1 - (j / lengths) ** 2) / (4 * j * j - 1))
        table.append((u * table[-1] - previous * table[-2]) / factor)
        previous = factor
    return offsets / lengths, np.linalg.inv(np.stack(table[1:], axis=1))[:, :, 0]


def refined(panels: Panels, is_coarse: Callable[[Panels], Mask]) -> Panels:
    """The panels, halved until the test passes all that can be halved."""
    while (divisible := panels.divisible).any():
        if not (coarse := is_coarse(panels) & divisible).any():
            break
        panels = panels.halved(coarse)
    return panels


def resolved(panels: Panels, summand: Summand, depth: float) -> Panels:
    """Panels on which the sum is confirmed, wherever it is within `depth` of its greatest log."""

    def is_coarse(panels: Panels) -> Mask:
        x = panels.probes()
        logs, noise = (each.reshape(x.shape) for each in summand(x.ravel()))
        highest, sizes = logs.max(axis=1), np.log(panels.lengths)
        # A peak between two probes rises above them by less than they fall to the next.
        rises = np.diff(logs, axis=1)
        peaks = (rises[:, :-1] > 0) & (rises[:, 1:] <= 0)
        hidden = np.where(peaks, logs[:, 1:-1] + rises[:, :-1] - rises[:, 1:], -np.inf).max(axis=1)
        floor = np.where(panels.divisible, logs.min(axis=1) + sizes, highest).max() - depth
        floor = max(floor, highest.max() - depth)
        counts = panels.divisible & (np.fmax(highest, hidden) + sizes > floor)
        coarse = counts & (highest - logs.min(axis=1) > _GREATEST_RANGE)
        smooth = panels.take(tested := counts & ~coarse)
        halves = smooth.halved(np.ones(tested.sum(), dtype=bool)).log_sums(summand)
        gaps = abs(smooth.log_sums(summand) - np.logaddexp(halves[::2], halves[1::2]))
        coarse[tested] = gaps > _TOLERANCE * (1 + sizes[tested]) + noise[tested].max(axis=1)
        return coarse

    return refined(panels, is_coarse)
