"""Panels that cover a support, and the quadrature nodes on them.

A position is an exact anchor plus a float offset. The offset resolves 1e-300 beside a singular
point, and a narrow peak far from zero, neither of which a float x could.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from symme._core.jit import compiled, exp, two_sum
from symme._core.numbers import Exact, Floats, Integers, Mask, to_pair
from symme.quadrature.rules import Rule, gauss

if TYPE_CHECKING:
    import sympy

MAIN, CHECK = gauss(16), gauss(21)
"""Newton's rule on each panel, and the rule that confirms it. They share no node."""
MIN_RELATIVE_WIDTH = 1e-13
"""A panel this narrow, relative to its offsets, is not split: its nodes would round together."""
_MAX_LINEAR_RATIO = 4.0
"""A panel whose offsets differ by more than this factor has its nodes placed in log(offset)."""

Index: TypeAlias = Mask | Integers | list[int] | slice


@dataclass(frozen=True, eq=False)
class Anchors:
    """The exact points, in increasing order, from which offsets are measured."""

    points: tuple[Exact, ...]
    origins: tuple["sympy.Expr | None", ...]
    """For a singular point its SymPy form, in which formulas are rewritten; otherwise None."""

    @functools.cached_property
    def pairs(self) -> Floats:
        """A row for each anchor: the nearest float, and the remainder."""
        return np.array([to_pair(point) for point in self.points])

    def locate(self, x: Floats) -> "Nodes":
        """The given points, each measured from its nearest anchor."""
        high, low = self.pairs.T
        anchor = np.searchsorted(high[:-1] / 2 + high[1:] / 2, x)
        offset = x - high[anchor]
        # The float nearest to an anchor stands for the anchor.
        offset -= np.where(offset == 0, 0, low[anchor])
        zeros = np.zeros(len(x))
        return Nodes(self, anchor, offset, x, zeros, zeros)

    def beside(self, anchor: int, offsets: Floats) -> "Nodes":
        """The points at these offsets from one anchor."""
        high, low = self.pairs[anchor]
        zeros = np.zeros(len(offsets))
        indices = np.full(len(offsets), anchor)
        return Nodes(self, indices, offsets, high + offsets, zeros + low, zeros)


class Nodes(NamedTuple):
    """Points, each both anchor + offset and high + low, with the logarithms of their weights."""

    anchors: Anchors
    anchor: Integers
    offset: Floats
    high: Floats
    low: Floats
    log_weight: Floats

    @property
    def x(self) -> Floats:
        return self.high + self.low

    def take(self, chosen: Index) -> "Nodes":
        arrays = (part[chosen] for part in self[2:])
        return Nodes(self.anchors, self.anchor[chosen], *arrays)


LogDensity: TypeAlias = Callable[[Nodes], Floats]
"""log f at nodes."""


@dataclass(frozen=True, eq=False)
class Mesh:
    """Panels in increasing order, each from anchor + start to anchor + stop.

    A panel that spans a wide ratio of offsets is logarithmic: its nodes are placed in log(offset).
    """

    anchors: Anchors
    anchor: Integers
    start: Floats
    stop: Floats
    cut: Integers
    """-1 or 1 where the support goes on below or above the panel, past what floats can hold."""

    @classmethod
    def from_edges(
        cls,
        anchors: Anchors,
        edges: Sequence[Floats],
        *,
        cut_below: bool = False,
        cut_above: bool = False,
    ) -> "Mesh":
        """The panels between consecutive edges, given as increasing offsets from each anchor.

        `cut_below` and `cut_above` say whether the support goes on past the first and last edge.
        """
        counts = [len(own[1:]) for own in edges]
        anchor = np.arange(len(anchors.points), dtype=np.int64).repeat(counts)
        start = np.concatenate([own[:-1] for own in edges], dtype=np.float64)
        stop = np.concatenate([own[1:] for own in edges], dtype=np.float64)
        cut = np.zeros(len(anchor), np.int64)
        if cut_below:
            cut[0] = -1
        if cut_above:
            cut[-1] = 1
        return cls(anchors, anchor, start, stop, cut)

    @classmethod
    def from_panels(
        cls, anchors: Anchors, panels: Sequence[tuple[int, float, float, int]]
    ) -> "Mesh":
        """The panels given one by one, each as (anchor, start, stop, cut)."""
        anchor, start, stop, cut = np.array(panels, dtype=np.float64).T.copy()
        return cls(anchors, anchor.astype(np.int64), start, stop, cut.astype(np.int64))

    @classmethod
    def even(cls, anchors: Anchors, width: float, count: int) -> "Mesh":
        """`count` equal panels on each half of the interval between two anchors."""
        return cls(anchors, *even_panels(width, count))

    def __len__(self) -> int:
        return len(self.start)

    def nodes(self, rule: Rule = MAIN) -> Nodes:
        """The rule's nodes on every panel, in order."""
        rows = place_nodes(self.anchors.pairs, self.anchor, self.start, self.stop, *rule)
        return Nodes(self.anchors, self.anchor.repeat(len(rule.nodes)), *rows)

    def take(self, chosen: Index) -> "Mesh":
        """The chosen panels, with their cuts as they are."""
        start, stop = self.start[chosen], self.stop[chosen]
        return Mesh(self.anchors, self.anchor[chosen], start, stop, self.cut[chosen])

    def keep(self, kept: Mask) -> "Mesh":
        """The kept panels, with a cut wherever one borders on a panel that is dropped."""
        cut = self.cut.copy()
        cut[:-1][~kept[1:]] = 1
        cut[1:][~kept[:-1]] = -1
        return replace(self, cut=cut).take(kept)

    def split(self, pieces: Integers) -> "Mesh":
        """Each panel cut into the given number of even pieces."""
        start, stop, cut = split_panels(self.start, self.stop, self.cut, pieces)
        return Mesh(self.anchors, self.anchor.repeat(pieces), start, stop, cut)

    def split_at(self, x: Floats) -> "Mesh":
        """With panels ending at each of these points too. Any outside the mesh are passed over."""
        if not len(x := np.unique(x)):
            return self
        start, stop, cut, anchor = [], [], [], []
        for p in range(len(self)):
            high, low = self.anchors.pairs[self.anchor[p]]
            offsets = (x - high) - low * (x != high)
            margin = MIN_RELATIVE_WIDTH * abs(offsets)
            inner = offsets[(self.start[p] + margin < offsets) & (offsets < self.stop[p] - margin)]
            start += [self.start[p], *inner]
            stop += [*inner, self.stop[p]]
            cut += [min(self.cut[p], 0), *[0] * len(inner)]
            cut[-1] += max(self.cut[p], 0)
            anchor += [self.anchor[p]] * (len(inner) + 1)
        return Mesh(self.anchors, np.array(anchor), np.array(start), np.array(stop), np.array(cut))

    def clipped(self, lower: float, upper: float) -> "Mesh":
        """The part within [lower, upper]."""
        high, low = self.anchors.pairs[self.anchor].T
        # The float nearest to an anchor stands for the anchor.
        start = np.maximum(self.start, (lower - high) - low * (lower != high))
        stop = np.minimum(self.stop, (upper - high) - low * (upper != high))
        cut = self.cut * np.where(self.cut < 0, start == self.start, stop == self.stop)
        return Mesh(self.anchors, self.anchor, start, stop, cut).take(start < stop)

    def divisible(self) -> Mask:
        """The panels that are wide enough to split."""
        sizes = np.maximum(abs(self.start), abs(self.stop))
        return self.stop - self.start > MIN_RELATIVE_WIDTH * sizes


@compiled
def log_span(start: float, stop: float) -> float:
    """log(stop / start) for a logarithmic panel; otherwise 0."""
    ratio = stop / start
    is_wide = 0 < ratio < 1 / _MAX_LINEAR_RATIO or _MAX_LINEAR_RATIO < ratio < math.inf
    return math.log(ratio) if is_wide else 0.0


@compiled
def even_panels(width: float, count: int) -> tuple[Integers, Floats, Floats, Integers]:
    """The arrays of `Mesh.even`: anchor, start, stop and cut."""
    anchor, cut = np.empty(2 * count, np.int64), np.empty(2 * count, np.int64)
    start, stop = np.empty(2 * count), np.empty(2 * count)
    for p in range(2 * count):
        anchor[p], cut[p] = p // count, 0
        first = p - 2 * count * anchor[p]
        start[p], stop[p] = width / 2 * (first / count), width / 2 * ((first + 1) / count)
    return anchor, start, stop, cut


@compiled
def place_nodes(
    pairs: Floats, anchor: Integers, start: Floats, stop: Floats, shares: Floats, weights: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """The arrays of `Nodes` for a rule on each panel: offset, high, low and log weight."""
    count = len(shares)
    rows = np.empty((4, len(start) * count))
    offset, high, low, log_weight = rows[0], rows[1], rows[2], rows[3]
    logs = np.empty(count)
    for i in range(count):
        logs[i] = math.log(weights[i])
    for p in range(len(start)):
        span, width = log_span(start[p], stop[p]), stop[p] - start[p]
        base, error = two_sum(pairs[anchor[p], 0], 0.0 if span else start[p])
        error += pairs[anchor[p], 1]
        scale = np.log(abs(start[p] * span) if span else width)
        for i in range(count):
            rest = start[p] * exp(shares[i] * span) if span else shares[i] * width
            node = p * count + i
            offset[node] = rest if span else start[p] + rest
            high[node], low[node] = two_sum(base, rest)
            low[node] += error
            log_weight[node] = logs[i] + scale + shares[i] * span
    return offset, high, low, log_weight


@compiled
def split_panels(
    start: Floats, stop: Floats, cut: Integers, pieces: Integers
) -> tuple[Floats, Floats, Integers]:
    """The start, stop and cut of the pieces. A cut passes to the piece on its side."""
    total = 0
    for count in pieces:
        total += count
    starts, stops, cuts = np.empty(total), np.empty(total), np.empty(total, np.int64)
    new = 0
    for p in range(len(start)):
        span = log_span(start[p], stop[p])
        beside_cut = 0 if cut[p] < 0 else pieces[p] - 1
        for piece in range(pieces[p]):
            share = (piece + 1) / pieces[p]
            starts[new] = stops[new - 1] if piece else start[p]
            stops[new] = (
                start[p] * exp(share * span) if span else start[p] + share * (stop[p] - start[p])
            )
            cuts[new] = cut[p] if piece == beside_cut else 0
            new += 1
        stops[new - 1] = stop[p]
    return starts, stops, cuts
