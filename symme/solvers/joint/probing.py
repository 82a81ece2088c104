"""Finding the jumps, peaks and singular points of a function that can only be sampled.

The probes are draws from the density. Through each runs a line along every axis, on which the
function is interpolated panel by panel. Where the interpolant misses the value at the probe, the
panel hides a feature, and that line is divided until polynomials fit it. Only features that lie
along the axes end this; any other is refused.
"""

import functools
import itertools
from collections.abc import Callable

import numpy as np
from gmpy2 import mpq
from numpy.polynomial import chebyshev

from symme._core.numbers import EPSILON, Floats, Integers, rational
from symme.problem.breakpoints import Break
from symme.problem.domains import Box
from symme.quadrature.tensor import Coordinate, replaced
from symme.solvers.joint.bounds import ends_of
from symme.solvers.joint.expectation import too_rough
from symme.solvers.joint.peaks import MAX_EDGES

PROBES = 1 << 17
"""A region with 1e-4 of the mass holds none of this many draws with a probability of 2e-6."""

_FIRST_PROBES = 1 << 11
"""So many are tried first, to find the wide features cheaply."""

_NODES = 16
_SHARES = (1 - np.cos(np.linspace(0, np.pi, 2 * _NODES - 1))) / 2
"""Chebyshev points on [0, 1]. Every other one is a node, and those between test the fit."""

_TO_SERIES = np.linalg.inv(chebyshev.chebvander(2 * _SHARES[::2] - 1, _NODES - 1))

_FIT, _MISS = 1e-8, 1e-6
"""Relative to the function's size: how well a line is fitted, and the most a probe may be off."""

_MAX_LINES = 30
"""Along one axis. Each new line meets a slanted jump at a new place, so none is ever the last."""

_BRACKET = 1 / 8
"""The end of a piece is found to this share of its width, unless a jump or a kink ends it."""

_NARROW = 1 / 16
"""A smooth panel that is wider than this share of the probes' range is plain to see on a grid."""

_GAP, _TINY, _SINGULAR_RUN = 1e-14, 1e-8, 4
"""As shares of the range: the least panel, and one so small that a run of them marks a pole."""

LEAST_DISTANCES = 2.0**-36, 2.0**-40
"""Two values of `least` for `beside_singular_points`, whose means must agree."""

_NEAR_END = 1e-3
"""Nearer than this share of a singular point to it, rounding x loses digits of the distance."""


def probed_breaks(
    function: Callable[..., Floats], probes: Floats, box: Box
) -> list[tuple[Break, ...]]:
    """The breaks on each axis. `probes` has a row for each variable."""
    values = function(*probes)
    if not np.isfinite(values).all():
        raise too_rough()
    breaks = []
    for axis, (own, wall) in enumerate(zip(probes, ends_of(box).T, strict=True)):
        ends = np.array([own.min(), own.max()])
        ends = np.where(abs(wall - ends) < _NARROW * np.ptp(ends), wall, ends)
        search = _AxisSearch(function, probes, values, axis, *ends)
        breaks.append(() if axis in box.discrete else search.breaks())
    return breaks


def beside_singular_points(
    function: Callable[..., Floats], points: list[Coordinate], least: float
) -> Floats:
    """The function at nodes that may lie nearer to a singular point p than a float can.

    Within `least`·|p| of it, the function goes on as a power of the distance.
    """
    x, moved = [at.x for at in points], []
    for axis, at in enumerate(points):
        if (nodes := at.nodes) is None:
            continue
        singular = np.array([origin is not None for origin in nodes.anchors.origins])
        end, offset = nodes.anchors.pairs[nodes.anchor, 0], nodes.offset
        if (near := singular[nodes.anchor] & (abs(offset) < _NEAR_END * abs(end))).any():
            held = (end + np.copysign(np.maximum(abs(offset), least * abs(end)), offset)) - end
            x[axis], twice = (
                np.where(near, end + step, nodes.x).reshape(at.x.shape) for step in (held, 2 * held)
            )
            moved.append((axis, twice, np.where(near, offset / held, 1.0).reshape(at.x.shape)))
    result = values = function(*x)
    for axis, twice, ratio in moved:
        power = np.log2(function(*replaced(x, axis, twice)) / values)
        result = result * ratio ** np.nan_to_num(power, posinf=0, neginf=0)
    return result


class _AxisSearch:
    """The panels of one axis, as their first and their last float."""

    def __init__(
        self,
        function: Callable[..., Floats],
        probes: Floats,
        values: Floats,
        axis: int,
        lower: float,
        upper: float,
    ) -> None:
        self.function, self.probes, self.values, self.axis = function, probes, values, axis
        self.size, self.range = abs(values).mean(), upper - lower
        self.gap = _GAP * max(self.range, abs(lower), abs(upper))
        self.ends, self.panels = (lower, upper), [(lower, upper)]
        self.jumps: set[float] = set()

    def breaks(self) -> tuple[Break, ...]:
        rough_lines = 0
        for count in (_FIRST_PROBES, len(self.values)):
            pending = np.arange(count)
            while (misses := self._misses(pending)).max(initial=0) > _MISS:
                known = len(self.jumps)
                self._divide(pending[misses.argmax()])
                pending = pending[misses > _MISS]
                rough_lines += len(self.jumps) > known
                if rough_lines > _MAX_LINES or len(self.panels) > MAX_EDGES:
                    raise too_rough()
        return self._needed()

    def _along(self, probes: Floats, at: Floats) -> Floats:
        """The function on the lines through these probes."""
        return self.function(*replaced(list(probes), self.axis, at))

    def _misses(self, chosen: Integers) -> Floats:
        """How far each probe is from the interpolant along its line, relatively."""
        probes, values = self.probes[:, chosen], self.values[chosen]
        starts, stops = np.transpose(self.panels)
        at = probes[self.axis]
        panel = np.searchsorted(starts, at, side="right") - 1
        start, stop = starts[panel], stops[panel]
        on_nodes = self._along(probes, _between(start, stop, _SHARES[::2, None]))
        fitted = chebyshev.chebval(
            2 * (at - start) / (stop - start) - 1, _TO_SERIES @ on_nodes, tensor=False
        )
        misses = np.nan_to_num(abs(fitted - values), nan=np.inf) / (self.size + abs(values))
        return np.where(at < stop, np.nan_to_num(misses), 0.0)

    def _divide(self, probe: int) -> None:
        """Divide the probe's panel into the longest pieces that polynomials fit on its line."""
        point = self.probes[:, probe]
        index = int(np.searchsorted([start for start, _ in self.panels], point[self.axis], "right"))
        fits = functools.partial(self._fits, point)

        def narrowed(stop: float, past: float, share: float) -> tuple[float, float]:
            """A bracket on where the piece from `start` ceases to fit, to a share of its width."""
            while past - stop > share * (stop - start) and past - start > self.gap:
                if not stop < (middle := stop / 2 + past / 2) < past:
                    break
                stop, past = (middle, past) if fits(start, middle) else (stop, middle)
            return stop, past

        start, last = self.panels[index - 1]
        pieces: list[tuple[float, float]] = []
        while start < last and len(pieces) <= MAX_EDGES:
            stop, past = (last, last) if fits(start, last) else narrowed(start, last, _BRACKET)
            if start < stop < last and fits(stop - (past - stop), past):
                past = stop
            elif start < stop < last:
                stop, past = narrowed(stop, past, EPSILON)
                self.jumps.add(past)
            pieces.append((start, stop))
            start = past
        if len(pieces) == 1:
            raise too_rough()  # the line fits and the probe does not, so the values are noisy
        self.panels[index - 1 : index] = pieces

    def _fits(self, point: Floats, start: float, stop: float) -> bool:
        own = np.clip(point[self.axis], start, stop)
        at = np.append(_between(start, stop, _SHARES), own)
        values = self._along(point, at)
        # The nodes have been rounded, which matters on a panel that is few floats wide.
        table = chebyshev.chebvander(2 * (at - start) / (stop - start) - 1, _NODES - 1)
        if not np.isfinite(values).all() or (np.diff(at[:-1]) <= 0).any():
            return False
        fitted = table @ np.linalg.solve(table[:-1:2], values[:-1:2])
        return bool((abs(fitted - values) <= _FIT * (self.size + abs(values))).all())

    def _needed(self) -> tuple[Break, ...]:
        """The edges that a grid needs. A run of tiny panels becomes one singular point."""
        edges = np.array([*(start for start, _ in self.panels), self.ends[1]])
        widths, poles = np.diff(edges), []
        tiny = widths < _TINY * self.range
        for is_tiny, group in itertools.groupby(range(len(widths)), tiny.__getitem__):
            if is_tiny and len(run := list(group)) >= _SINGULAR_RUN:
                walls = [edges[end] for end in (0, -1) if range(len(widths))[end] in run]
                poles += walls or [self._rounded(edges[min(run, key=widths.__getitem__)])]
        # A pole gets graded panels, in place of those that shrink towards it.
        distances = abs(edges[:, None] - poles).min(axis=1, initial=np.inf)
        apart = distances > _TINY * self.range
        narrow = widths < _NARROW * np.minimum(self.range, distances[1:])
        needed = (
            np.isin(edges, list(self.jumps)) | np.append(narrow, False) | np.append(False, narrow)
        )
        plain = [Break(mpq(edge)) for edge in edges[1:-1][(needed & apart)[1:-1]]]
        return (*plain, *(Break(mpq(pole), rational(mpq(pole))) for pole in poles))

    def _rounded(self, pole: float) -> float:
        """The shortest decimal that the search cannot tell from the pole."""
        candidates = (round(pole, digits) for digits in itertools.count())
        return next(each for each in candidates if abs(each - pole) <= _NODES**2 * self.gap)


def _between(start: Floats | float, stop: Floats | float, shares: Floats) -> Floats:
    return np.minimum(start + (stop - start) * shares, stop)
