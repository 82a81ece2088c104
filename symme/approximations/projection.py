"""The true density nearest to an approximation."""

import functools

import numpy as np
from gmpy2 import mpq

from symme._core.numbers import Floats
from symme.approximations.piecewise import Piecewise
from symme.distributions.continuous import Continuous
from symme.quadrature.cdf import Cumulative
from symme.quadrature.mesh import Anchors, Mesh, Nodes
from symme.storage.fields import Field


class Projection(Continuous, kind="projection"):
    """max(approximation - level, 0), with the methods of a frozen SciPy distribution."""

    parts: tuple[Piecewise, float, float]

    def __init__(self, pieces: Piecewise, lower: float, upper: float) -> None:
        self.__dict__["parts"] = pieces, lower, upper

    def support(self) -> tuple[float, float]:
        return self.parts[1:]

    @functools.cached_property
    def _level(self) -> float:
        """The mass above a level is convex in it, so Newton's method climbs to it from below."""
        pieces = self.parts[0]
        level = float(pieces.integral(np.array(1.0))) - 1
        for _ in range(100):
            starts, stops = pieces.stretches(level, above=True)
            length = (stops - starts).sum()
            excess = (pieces.integral(stops) - pieces.integral(starts)).sum() - level * length - 1
            if excess < 1e-15:
                break
            level += excess / length
        return level

    def _table(self, level: int) -> Cumulative:
        # Near a zero the sum has only absolute accuracy, so a deeper table would tabulate noise.
        return super()._table(0)._replace(complete=True)

    def _log_of(self, u: Floats) -> Floats:
        pieces, lower, upper = self.parts
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(pieces(u) - self._level, 0) / (upper - lower))

    def _log_inside(self, x: Floats) -> Floats:
        lower, upper = self.support()
        return self._log_of((x - lower) / (upper - lower))

    def _log_at(self, nodes: Nodes) -> Floats:
        lower, upper = self.support()
        return self._log_of(((nodes.high - lower) + nodes.low) / (upper - lower))

    @functools.cached_property
    def _mesh(self) -> Mesh:
        pieces, lower, upper = self.parts
        starts, stops = pieces.stretches(self._level, above=True)
        edges = np.unique(np.concatenate([pieces.edges, starts, stops])) * (upper - lower)
        zeros = np.zeros(len(edges) - 1, np.int64)
        return Mesh(Anchors((mpq(lower),), (None,)), zeros, edges[:-1], edges[1:], zeros.copy())

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), self.parts

    def __repr__(self) -> str:
        return "<Projection of an approximation on [{:g}, {:g}]>".format(*self.support())

    @classmethod
    def _record(cls) -> Field:
        from symme.approximations.records import PROJECTION

        return PROJECTION
