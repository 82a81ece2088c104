"""A smooth function of either sign, as Chebyshev series on panels: its integral and its zeros."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.polynomial import chebyshev

from symme._core.jit import fma, strictly_in_place
from symme._core.numbers import Floats, bisect
from symme.quadrature.rules import gauss

_COUNT, _ROUNDS, _MOST_PANELS = 20, 30, 20_000
_NODES = chebyshev.chebpts1(_COUNT)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, _COUNT - 1))
_SCAN = np.linspace(-1, 1, 65)


@dataclass(frozen=True, eq=False)
class Piecewise:
    edges: Floats
    series: Floats
    """A column of coefficients for each panel."""

    @classmethod
    def of(cls, function: Callable[[Floats], Floats], edges: Floats, noise: float) -> Self:
        """Halve the panels until each series ends under `noise`, or at rounding."""
        for _ in range(_ROUNDS):
            found = cls(edges, _TO_SERIES @ function(_spread(edges, _NODES)))
            tails, sizes = abs(found.series[-2:]).sum(axis=0), abs(found.series).sum(axis=0)
            rough = (tails - 1e-12 * sizes) * np.sqrt(np.diff(edges)) > noise
            if not rough.any() or len(edges) > _MOST_PANELS:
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
        shares, weights = gauss(2 * _COUNT)
        values = chebyshev.chebvander(2 * shares - 1, _COUNT - 1) @ self.series
        terms = values * weight(_spread(self.edges, 2 * shares - 1))
        return float(weights @ terms @ np.diff(self.edges))

    def stretches(self, level: float, above: bool) -> tuple[Floats, Floats]:
        """The starts and stops of the intervals where the function is above, or under, a level."""
        u = np.append(_spread(self.edges, _SCAN[:-1]).T, self.edges[-1])
        inside = (self(u) > level) == above
        changes = np.flatnonzero(inside[1:] != inside[:-1])
        left, right = u[changes], u[changes + 1]
        left = bisect(left, right, lambda x: ((self(x) > level) == above) == inside[changes])
        ends = np.concatenate([u[:1][inside[:1]], left, u[-1:][inside[-1:]]])
        return ends[::2], ends[1::2]

    def negative_area(self) -> float:
        starts, stops = self.stretches(0.0, above=False)
        return float((self.integral(starts) - self.integral(stops)).sum())

    @functools.cached_property
    def _integrated(self) -> Floats:
        series = chebyshev.chebint(self.series, lbnd=-1) * np.diff(self.edges) / 2
        series[0, 1:] += np.cumsum(series.sum(axis=0))[:-1]
        return series

    def _evaluate(self, series: Floats, u: Floats) -> Floats:
        flat = np.array(u, np.float64, order="C").reshape(-1)
        _clenshaw(np.array(self.edges), np.array(series.T, order="C"), flat)
        return flat.reshape(np.shape(u))


@strictly_in_place
def _clenshaw(edges: Floats, series: Floats, u: Floats) -> None:
    """Replace each u by the value there of its panel's row of the series."""
    for i in range(len(u)):
        panel, size = 0, len(series)
        while size > 1:
            panel += size // 2 * (edges[panel + size // 2] <= u[i])
            size -= size // 2
        twice = 4 * (u[i] - edges[panel]) / (edges[panel + 1] - edges[panel]) - 2
        row, newer, older = series[panel], 0.0, 0.0
        for j in range(len(row) - 1, 0, -1):
            newer, older = fma(twice, newer, row[j] - older), newer
        u[i] = fma(twice / 2, newer, row[0] - older)


def _spread(edges: Floats, nodes: Floats) -> Floats:
    """The nodes of [-1, 1] on each panel (a column)."""
    return edges[:-1] + np.diff(edges) * (nodes[:, None] + 1) / 2
