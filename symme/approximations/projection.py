"""The true density nearest to an approximation."""

import functools

import numpy as np
from gmpy2 import mpq

from symme._core.numbers import Floats
from symme.approximations.piecewise import TERMS, Piecewise
from symme.distributions.continuous import Continuous
from symme.problem.domains import read_interval
from symme.quadrature.cdf import Cumulative
from symme.quadrature.mesh import Anchors, Mesh, Nodes
from symme.storage.fields import FINITE, Field, floats, need, need_shape, record

_MAX_STEPS = 100
_MASS_ROUNDING = 1e-15
"""Newton's method for the level stops at an excess of mass that is only rounding."""


class Projection(Continuous, kind="projection"):
    """max(approximation - level, 0), with the methods of a frozen SciPy distribution."""

    _pieces: Piecewise
    """The approximation, as a function of u on [0, 1]."""
    _lower: float
    _upper: float

    def __init__(self, pieces: Piecewise, lower: float, upper: float) -> None:
        self.__dict__.update(_pieces=pieces, _lower=lower, _upper=upper)

    def support(self) -> tuple[float, float]:
        """The bounds of the approximation."""
        return self._lower, self._upper

    @functools.cached_property
    def _level(self) -> float:
        """The mass above a level is convex in it, so Newton's method climbs to it from below."""
        pieces = self._pieces
        level = float(pieces.integral(np.array(1.0))) - 1
        for _ in range(_MAX_STEPS):
            starts, stops = pieces.intervals(level, above=True)
            length = (stops - starts).sum()
            excess = (pieces.integral(stops) - pieces.integral(starts)).sum() - level * length - 1
            if excess < _MASS_ROUNDING:
                break
            level += excess / length
        return level

    def _table(self, level: int) -> Cumulative:
        # Near a zero the sum has only absolute accuracy, so a deeper table would tabulate noise.
        return super()._table(0)._replace(complete=True)

    def _log_inside(self, x: Floats) -> Floats:
        return self._log_at_offsets(x - self._lower)

    def _log_at(self, nodes: Nodes) -> Floats:
        return self._log_at_offsets((nodes.high - self._lower) + nodes.low)

    def _log_at_offsets(self, offsets: Floats) -> Floats:
        width = self._upper - self._lower
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(self._pieces(offsets / width) - self._level, 0) / width)

    @functools.cached_property
    def _mesh(self) -> Mesh:
        starts, stops = self._pieces.intervals(self._level, above=True)
        edges = np.unique(np.concatenate([self._pieces.edges, starts, stops]))
        anchors = Anchors((mpq(self._lower),), (None,))
        return Mesh.from_edges(anchors, [edges * (self._upper - self._lower)])

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._pieces, self._lower, self._upper)

    def __repr__(self) -> str:
        return f"<Projection of an approximation on [{self._lower:g}, {self._upper:g}]>"

    @classmethod
    def _record(cls) -> Field:
        def build(lower: float, upper: float, edges: Floats, series: Floats) -> Projection:
            read_interval((lower, upper))
            rising = len(edges) > 1 and (np.diff(edges) > 0).all()
            need(rising and (edges[0], edges[-1]) == (0, 1), "the edges must increase from 0 to 1")
            need_shape("series", series, TERMS, len(edges) - 1)
            return cls(Piecewise(edges, series), lower, upper)

        return record(
            build,
            lower=(FINITE, "_lower"),
            upper=(FINITE, "_upper"),
            edges=(floats(1), "_pieces.edges"),
            series=(floats(2), "_pieces.series"),
        )
