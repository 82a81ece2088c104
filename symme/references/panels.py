"""Panels with exact ends, chosen from the float solution for quadrature at any precision."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import gmpy2
import numpy as np
from gmpy2 import mpfr, mpq

from symme._core.numbers import ZERO, Exact, Floats, Mask, Objects
from symme.quadrature.estimate import PairedRules
from symme.quadrature.mesh import Mesh, Nodes
from symme.references.arithmetic import exp
from symme.solvers.solution import UnivariateSolution

Leverage: TypeAlias = Callable[[Nodes], Floats]
"""The logarithm of the size of what is integrated against the density."""

_MAX_LINEAR_RATIO = 4
"""A panel whose ends differ by a greater factor has nodes that are even in their logarithms."""
_LOG_REMOTE = -1e6
"""A tail in which log f is lower is left to a cut, which is followed only if the integrand asks."""

_MAX_COVER_ROUNDS, _MAX_COVER_PANELS = 30, 2000
_SPARE_DEPTH, _VANISHING_DEPTH = 10, 30
"""E-folds of safety: for a panel that is left out, and for a zero of the prior to hide in."""
_MAX_LOG_RANGE = 1000
"""Past this fall of log f within a panel, and four times the depth, its nodes may miss the mass."""
_LOG_ZERO, _LOG_INFINITY = -1e300, 1e200
"""Finite stand-ins for logarithms, so that their sums are never NaN."""
_MAX_JOINED = 8
"""The precise rule has many more nodes than the float one, so it can span this many panels."""
_SAME_OFFSET = 1e-15
"""Offsets that differ by less than this share differ only by rounding."""


@dataclass(frozen=True)
class Panel:
    """The offsets between `start` and `stop`, from the point that lies `shift` past an anchor."""

    anchor: int
    start: Exact
    stop: Exact
    cut: int = 0
    """-1 or 1 if the support goes on past that end, towards infinity or a singular point."""
    shift: Exact = ZERO

    @property
    def logarithmic(self) -> bool:
        return self.start * self.stop > 0 and self.ratio > _MAX_LINEAR_RATIO

    @property
    def ratio(self) -> Exact:
        """The factor by which the ends differ, if they lie on one side of 0."""
        return max(self.stop / self.start, self.start / self.stop)

    @property
    def outer(self) -> Exact:
        """The end at the cut."""
        return self.stop if self.cut > 0 else self.start

    def place(self, shares: Objects) -> tuple[Objects, Objects]:
        """The offsets at a symmetric rule's shares of the way along, and their derivatives."""
        start = mpfr(self.start)
        if not self.logarithmic:
            width = mpfr(self.stop - self.start)
            return shares * width + start, np.full(len(shares), width, dtype=object)
        span = gmpy2.log(mpfr(self.stop / self.start))
        first = exp(shares[: (len(shares) + 1) // 2] * span) * start
        # Mirrored nodes multiply to the product of the ends, which saves half the exponentials.
        offsets = np.append(first, start * mpfr(self.stop) / first[: len(shares) // 2][::-1])
        return offsets, offsets * span

    def log_rates(self, shares: Objects) -> Objects:
        """The logarithms of the derivatives that `place` gives."""
        if not self.logarithmic:
            return np.full(len(shares), gmpy2.log(mpfr(self.stop - self.start)), dtype=object)
        span = gmpy2.log(mpfr(self.stop / self.start))
        return shares * span + gmpy2.log(abs(span * self.start))

    def split(self, offsets: Sequence[Exact]) -> list["Panel"]:
        """The panel, cut at those of these increasing offsets that lie inside it."""
        ends = [self.start, *(at for at in offsets if self.start < at < self.stop), self.stop]
        parts = [replace(self, start=a, stop=b, cut=0) for a, b in itertools.pairwise(ends)]
        at_cut = -1 if self.cut > 0 else 0
        parts[at_cut] = replace(parts[at_cut], cut=self.cut)
        return parts

    def halves(self) -> list["Panel"]:
        if not self.logarithmic:
            return self.split([(self.start + self.stop) / 2])
        middle = gmpy2.sqrt(abs(mpfr(self.start))) * gmpy2.sqrt(abs(mpfr(self.stop)))
        return self.split([_short(middle) * gmpy2.sign(self.start)])

    def onward(self, length: float = 2) -> "Panel":
        """The next panel past the cut, this many times as long in the logarithm."""
        inner = self.start if self.cut > 0 else self.stop
        further = _short(self.outer * mpfr(self.outer / inner) ** length)
        return replace(self, start=min(self.outer, further), stop=max(self.outer, further))

    def about(self, offset: Exact) -> "Panel":
        """The same panel, measured from this offset."""
        start, stop = self.start - offset, self.stop - offset
        return replace(self, start=start, stop=stop, shift=self.shift + offset)


def _short(value: mpfr) -> Exact:
    return mpq(mpfr(value, 53))


def leverage_of(table: Callable[[Nodes], Floats]) -> Leverage:
    """The leverage of the functions that are this table's rows."""
    return lambda nodes: np.log(abs(table(nodes)).max(axis=0))


def cover(
    solution: UnivariateSolution, mesh: Mesh, digits: int, leverage: Leverage | None
) -> list[Panel]:
    """Few panels that hold all but 10**-digits of the integral, and hide no peak.

    With no `leverage` the integrand may be large anywhere, so they cover the whole mesh.
    """
    depth, prior = math.log(10) * digits + _SPARE_DEPTH, solution.problem.prior
    with np.errstate(all="ignore"):
        for _ in range(_MAX_COVER_ROUNDS):
            grid = PairedRules(mesh, prior.log_at if prior else None)
            logs = np.fmax(solution.log_at(grid.nodes), _LOG_ZERO)
            sizes = np.fmin(
                np.fmax(leverage(grid.nodes) if leverage else 0, _LOG_ZERO), _LOG_INFINITY
            )
            terms = logs + grid.nodes.log_weight + sizes
            # By how many e-folds each node is too light to matter.
            shortfall = terms.max() - depth - terms
            by_panel = logs.reshape(len(mesh), -1)
            hidden_rise = grid.summits(logs).max(axis=1) - by_panel.max(axis=1)
            needed = shortfall.reshape(len(mesh), -1).min(axis=1) < hidden_rise
            steep = (hidden_rise > 1) | (np.ptp(by_panel, axis=1) > 4 * depth + _MAX_LOG_RANGE)
            may_vanish = grid.may_vanish(np.maximum(shortfall, 0) + _VANISHING_DEPTH)
            doubtful = np.where(needed, steep, may_vanish) & mesh.divisible()
            if not doubtful.any() or len(mesh) > _MAX_COVER_PANELS:
                break
            mesh = mesh.split(np.where(doubtful, 4, 1))
    if leverage:
        return _joined(grid.mesh.take(needed))
    remote = ~needed & (by_panel.min(axis=1) < _LOG_REMOTE)
    return _joined(_without_remote_tails(grid.mesh, remote))


def _joined(mesh: Mesh) -> list[Panel]:
    """The mesh's panels with exact ends, and neighbours of like width joined."""
    points, origins = mesh.anchors.points, mesh.anchors.origins
    panels: list[Panel] = []
    narrowest = math.inf
    for anchor, start, stop, cut in zip(mesh.anchor, mesh.start, mesh.stop, mesh.cut, strict=True):
        panel = _snapped(Panel(int(anchor), mpq(start), mpq(stop), int(cut)), points)
        narrowest = min(narrowest, stop - start)
        if panels and start:
            last = panels[-1]
            shift = points[anchor] - points[last.anchor]
            joined = Panel(last.anchor, last.start, panel.stop + shift)
            plain = not (last.cut or cut or last.logarithmic or panel.logarithmic)
            regular = not shift or origins[anchor] is origins[last.anchor] is None
            touching = last.stop == panel.start + shift
            short = joined.stop - joined.start <= _MAX_JOINED * narrowest
            if plain and regular and touching and short:
                panels[-1] = joined
                continue
        panels.append(panel)
        narrowest = stop - start
    return panels


def _snapped(panel: Panel, anchors: tuple[Exact, ...]) -> Panel:
    """The panel, with an end that is half way to the next anchor put there exactly."""
    ends = [panel.start, panel.stop]
    for side, other in ((0, panel.anchor - 1), (1, panel.anchor + 1)):
        if 0 <= other < len(anchors):
            half = (anchors[other] - anchors[panel.anchor]) / 2
            if abs(ends[side] - half) <= _SAME_OFFSET * abs(half):
                ends[side] = half
    return Panel(panel.anchor, ends[0], ends[1], panel.cut)


def _without_remote_tails(mesh: Mesh, remote: Mask) -> Mesh:
    """The mesh with each cut moved inwards past the remote panels."""
    kept = np.ones(len(mesh), dtype=bool)
    for panel in np.flatnonzero(mesh.cut):
        side = mesh.cut[panel]
        while remote[panel] and 0 <= (inner := panel - side) < len(mesh) and not mesh.cut[inner]:
            one_sided = np.sign(mesh.start[inner]) * np.sign(mesh.stop[inner]) > 0
            if mesh.anchor[inner] != mesh.anchor[panel] or not one_sided:
                break
            kept[panel], panel = False, inner
    return mesh.keep(kept)
