"""A smooth function of either sign, as Chebyshev series on panels: its integral and its zeros."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.polynomial import chebyshev

from symme._core.clenshaw import clenshaw
from symme._core.jit import strictly_in_place
from symme._core.numbers import Floats, bisect
from symme.quadrature.rules import gauss

TERMS = 20
"""Of each panel's series. The file format fixes this number."""

_MAX_HALVINGS, _MAX_PANELS = 30, 20_000
"""These end the refinement of a function that is noisier than its caller says."""

_SERIES_ROUNDING = 1e-12
"""The share of a series' size under which its last terms may be only rounding."""

_NODES = chebyshev.chebpts1(TERMS)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, TERMS - 1))
_SCAN = np.linspace(-1, 1, 65)
"""Where each panel is searched for changes of sign: about three points to a term."""


@dataclass(frozen=True, eq=False)
class Piecewise:
    """A function on [edges[0], edges[-1]], with a series between each edge and the next."""

    edges: Floats
    series: Floats
    """A column of coefficients for each panel."""

    @classmethod
    def of(cls, function: Callable[[Floats], Floats], edges: Floats, noise: float) -> Self:
        """Halve the panels until each series ends in terms under `noise`, or in rounding."""
        for _ in range(_MAX_HALVINGS):
            found = cls(edges, _TO_SERIES @ function(_on_panels(edges, _NODES)))
            tails, sizes = abs(found.series[-2:]).sum(axis=0), abs(found.series).sum(axis=0)
            rough = (tails - _SERIES_ROUNDING * sizes) * np.sqrt(np.diff(edges)) > noise
            if not rough.any() or len(edges) > _MAX_PANELS:
                break
            edges = np.union1d(edges, (edges[:-1] + edges[1:])[rough] / 2)
        return found

    def __call__(self, u: Floats) -> Floats:
        return self._evaluate(self.series, u)

    def integral(self, u: Floats) -> Floats:
        """From the first edge to each u."""
        return self._evaluate(self._integrated, u)

    def weighted(self, weight: Callable[[Floats], Floats]) -> float:
        """The integral of the function times a smooth weight."""
        shares, weights = gauss(2 * TERMS)
        values = chebyshev.chebvander(2 * shares - 1, TERMS - 1) @ self.series
        terms = values * weight(_on_panels(self.edges, 2 * shares - 1))
        return float(weights @ terms @ np.diff(self.edges))

    def intervals(self, level: float, above: bool) -> tuple[Floats, Floats]:
        """The starts and stops of the intervals where the function is above, or under, a level."""
        u = np.append(_on_panels(self.edges, _SCAN[:-1]).T, self.edges[-1])
        inside = (self(u) > level) == above
        changes = np.flatnonzero(inside[1:] != inside[:-1])
        left, right = u[changes], u[changes + 1]
        left = bisect(left, right, lambda x: ((self(x) > level) == above) == inside[changes])
        ends = np.insert(left, 0, u[0]) if inside[0] else left
        ends = np.append(ends, u[-1]) if inside[-1] else ends
        return ends[::2], ends[1::2]

    def negative_area(self) -> float:
        starts, stops = self.intervals(0.0, above=False)
        return float((self.integral(starts) - self.integral(stops)).sum())

    @functools.cached_property
    def _integrated(self) -> Floats:
        series = chebyshev.chebint(self.series, lbnd=-1) * np.diff(self.edges) / 2
        series[0, 1:] += np.cumsum(series.sum(axis=0))[:-1]
        return series

    def _evaluate(self, series: Floats, u: Floats) -> Floats:
        flat = np.array(u, np.float64, order="C").reshape(-1)
        _sum_on_panels(np.array(self.edges), np.array(series.T, order="C"), flat)
        return flat.reshape(np.shape(u))


@strictly_in_place
def _sum_on_panels(edges: Floats, series: Floats, u: Floats) -> None:
    """Replace each u by the value there of its panel's row of the series."""
    for i in range(len(u)):
        # A binary search with no branch to mispredict.
        panel, size = 0, len(series)
        while size > 1:
            panel += size // 2 * (edges[panel + size // 2] <= u[i])
            size -= size // 2
        t = 2 * (u[i] - edges[panel]) / (edges[panel + 1] - edges[panel]) - 1
        u[i] = clenshaw(series[panel], t)


def _on_panels(edges: Floats, nodes: Floats) -> Floats:
    """The nodes of [-1, 1] on each panel (a column)."""
    return edges[:-1] + np.diff(edges) * (nodes[:, None] + 1) / 2
