"""The priors of an automatic fit, and the densities built on them.

A prior q with cdf Q maps the support onto v = 2Q(x) - 1 in [-1, 1]. With the constraints T_j(v),
the problem in v is that of the Chebyshev route, and f(x) = 2·q(x)·g(v).
"""

import functools
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from gmpy2 import mpq

from symme._core.clenshaw import chebyshev_rows, chebyshev_sum
from symme._core.linalg import identity
from symme._core.numbers import (
    EPSILON,
    Floats,
    Objects,
    exact_array,
    rational,
)
from symme.distributions.bands import Map
from symme.problem.constraints import Constraints, Formulas, Powers, Span
from symme.problem.domains import Interval
from symme.problem.priors import FormulaPrior
from symme.problem.problem import Problem
from symme.problem.targets import Targets
from symme.quadrature.mesh import Anchors, Mesh, Nodes
from symme.samples.parts import Normals, Part
from symme.samples.warp_kernel import log_sum
from symme.solvers.chebyshev_solution import diagnostics_of
from symme.solvers.exponent import Exponent
from symme.solvers.series import Series
from symme.solvers.solution import Diagnostics, IntervalSolution
from symme.storage.fields import FINITE, POSITIVE, Field, floats, listed, need, need_shape, record
from symme.storage.stored import stored

if TYPE_CHECKING:
    import sympy

_RUNGS = math.exp(6) ** np.arange(117)
"""Ends of panels beside an anchor, as multiples of its finest scale."""
_CACHED = 8192
"""Points to evaluate at a time, so that the arrays between stay in the cache."""
_SUM_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Warp(Map, kind="blend"):
    """A prior, as a mixture of parts that lie within the support."""

    weights: tuple[float, ...]
    parts: tuple[Part, ...]
    support: Interval

    def variable(self, x: Floats, low: Floats | float = 0.0) -> Floats:
        """v at x + low."""
        lows, v = np.zeros(len(x)) + low, np.full(len(x), -1.0)
        with np.errstate(all="ignore"):
            for weight, part in zip(self.weights, self.parts, strict=True):
                v += 2 * weight * part.cdf(x, lows)
        return np.minimum(v, 1)

    def logpdf(self, x: Floats, low: Floats | float = 0.0) -> Floats:
        """log q at x + low."""
        lows, rows = np.zeros(len(x)) + low, np.empty((len(self.parts), len(x)))
        with np.errstate(all="ignore"):
            for row, weight, part in zip(rows, self.weights, self.parts, strict=True):
                np.add(part.logpdf(x, lows), math.log(weight), out=row)
        return log_sum(rows)

    def matrix(self, order: int) -> Objects:
        """The identity, since T_1 … T_k are themselves the constraints."""
        return identity(order + 1)

    def formulas(self) -> "tuple[sympy.Expr, sympy.Expr]":
        """v and log q, as expressions in x."""
        import sympy

        from symme.problem.formulas import X

        weights = [rational(mpq(weight)) for weight in self.weights]
        pairs = [part.formulas(X, self.support.floats()) for part in self.parts]
        cdf, pdf = (sympy.Add(*map(sympy.Mul, weights, each)) for each in zip(*pairs, strict=True))
        # Rounding must not carry v past ±1.
        return (2 * cdf - 1) * rational(mpq(1 - 8 * EPSILON)), sympy.log(pdf, evaluate=False)

    def mesh(self) -> Mesh:
        """Panels that end wherever a part does, and that resolve each part."""
        lower, upper = self.support.floats()
        marks = np.concatenate([part.marks() for part in self.parts])
        finest = {end: math.inf for part in self.parts for end in (part.lower, part.upper)}
        for point, scale in (pair for part in self.parts for pair in part.anchors()):
            finest[point] = min(scale, finest.get(point, math.inf))
        if len(own := self.parts[0].marks()):
            finest.setdefault(min(max(float(own[len(own) // 2]), lower), upper), math.inf)
        exact = {lower: self.support.lower, upper: self.support.upper}
        places = np.array(sorted(x for x in finest if lower <= x <= upper and math.isfinite(x)))
        points = tuple(exact[x] if x in exact else mpq(x) for x in places.tolist())
        between = places[:-1] / 2 + places[1:] / 2
        edges = np.unique(np.concatenate([marks.clip(lower, upper), places, between]))
        # Each anchor has the edges up to halfway to its neighbours.
        starts, offsets = [0, *edges.searchsorted(between), len(edges)], []
        span = min(float(np.ptp(own)) if len(own) else math.inf, upper - lower)
        for i, place in enumerate(places.tolist()):
            own = edges[starts[i] : starts[i + 1] + 1] - place
            if finest[place] < math.inf:
                rungs = finest[place] * _RUNGS[: _RUNGS.searchsorted(span / finest[place])]
                own = np.concatenate([own, rungs[rungs < own[-1]], -rungs[-rungs > own[0]]])
            offsets.append(np.unique(own))
        anchors = Anchors(points, (None,) * len(points))
        return Mesh.from_edges(
            anchors, offsets, cut_below=math.isinf(lower), cut_above=math.isinf(upper)
        )

    @classmethod
    def _record(cls) -> Field:
        from symme.problem.records import INTERVAL

        def read(weights: tuple[float, ...], parts: tuple[Part, ...], support: Interval) -> Warp:
            need_shape("weights", weights, len(parts))
            need(abs(sum(weights) - 1) < _SUM_ROUNDING, "the weights must sum to 1")
            ends = min(part.lower for part in parts), max(part.upper for part in parts)
            need(ends == support.floats(), "the parts must span the support")
            return Warp(weights, parts, support)

        parts = listed(stored(Part), 1)
        return record(read, weights=listed(POSITIVE, 1), parts=parts, support=INTERVAL)


class _JohnsonWarp(Map, kind="warp"):
    """Version 1 of the format has one Johnson SU for a prior, which reads as a `Warp`."""

    @classmethod
    def _record(cls) -> Field:
        from symme.problem.records import INTERVAL

        def read(
            centre: float, scale: float, shift: float, width: float, support: Interval
        ) -> Warp:
            components = np.array([[1.0], [shift], [width / math.sqrt(2)]])
            part = Normals(*support.floats(), components, centre, scale)
            with np.errstate(all="ignore"):
                need(part.window[1] > 0, "the warp has no mass on its support")
            return Warp((1.0,), (part,), support)

        return record(
            read, centre=FINITE, scale=POSITIVE, shift=FINITE, width=POSITIVE, support=INTERVAL
        )


@dataclass(frozen=True, eq=False)
class WarpedBasis:
    """The `Basis` T_0(v) … T_k(v)."""

    warp: Warp
    order: int

    @property
    def matrix(self) -> Objects:
        return self.warp.matrix(self.order)

    @property
    def noise(self) -> float:
        return EPSILON * (1 + self.order)

    def table(self, nodes: Nodes) -> Floats:
        return chebyshev_rows(self.warp.variable(nodes.high, nodes.low), self.order)

    def exponent(self, coefficients: Floats, anchors: Anchors, x: Floats) -> Floats:
        return chebyshev_sum(coefficients, self.warp.variable(x))


@dataclass(frozen=True, eq=False)
class WarpedSolution(IntervalSolution, kind="blended"):
    """A Chebyshev series in the variable of a warp, with the means that it matches."""

    route = "Chebyshev series in the prior's cdf"
    implies_problem = True

    series: Series
    warp: Warp
    matched: Floats
    """The means of T_0(v) … T_k(v)."""
    mass: float

    def ends(self) -> tuple[float, float]:
        return self.warp.support.floats()

    @functools.cached_property
    def problem(self) -> Problem:  # type: ignore[override]
        import sympy

        variable, log_prior = self.warp.formulas()
        orders = range(1, len(self.matched))
        # T_j(v) in powers of v would cancel to nothing at high orders.
        given = tuple(sympy.cos(j * sympy.acos(variable)) for j in orders)
        functions = Formulas(given) if given else Powers(0)
        unit = identity(len(self.matched))
        table = np.column_stack([exact_array(self.matched), unit[:, 1:] * mpq(EPSILON)])
        span = Span(functions, unit, is_identity=True)
        return Problem(
            Constraints(tuple(f"T{j}(v)" for j in orders), functions, span),
            self.warp.support,
            FormulaPrior(log_prior, text="of the automatic fit"),
            Targets(table, mpq(self.mass), sampled=True),
        )

    @functools.cached_property
    def diagnostics(self) -> Diagnostics:  # type: ignore[override]
        return diagnostics_of(self.series)

    @functools.cached_property
    def exponent(self) -> Exponent:  # type: ignore[override]
        coefficients = self.series.coefficients.copy()
        coefficients[0] -= math.log(2)
        return Exponent(WarpedBasis(self.warp, self.series.order), coefficients)

    @functools.cached_property
    def mesh(self) -> Mesh:  # type: ignore[override]
        mesh = self.warp.mesh()
        if not self.series.order:
            return mesh
        # A series varies evenly in acos(v), as fast as the root of its curvature.
        curvature = abs(self.exponent.coefficients) @ np.arange(self.series.order + 1) ** 2
        places = mesh.anchors.pairs[mesh.anchor, 0]
        v = self.warp.variable(np.append(places + mesh.start, places[-1] + mesh.stop[-1]))
        turns = abs(np.diff(np.arccos(v))) * mesh.divisible()
        return mesh.split(1 + (turns * math.sqrt(curvature)).astype(np.int64))

    def means(self) -> Floats:
        nodes = self.bulk.mesh(self.anchors).nodes()
        masses = np.exp(self.log_at(nodes) + nodes.log_weight)
        return self.exponent.basis.table(nodes)[1:] @ masses / masses.sum()

    def logpdf(self, x: Floats) -> Floats:
        logs = np.empty(len(x))
        for start in range(0, len(x), _CACHED):
            logs[start : start + _CACHED] = self._log(x[start : start + _CACHED], 0.0)
        return logs

    def log_at(self, nodes: Nodes) -> Floats:
        # Unlike a SciPy prior, a warp takes the part of x that a float cannot hold.
        return self._log(nodes.high, nodes.low)

    def _log(self, x: Floats, low: Floats | float) -> Floats:
        series, logs = self.exponent.coefficients, self.warp.logpdf(x, low)
        if len(series) == 1:
            return logs - series[0]
        return logs - chebyshev_sum(series, self.warp.variable(x, low))

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.series, self.warp, self.matched, self.mass)

    @classmethod
    def _record(cls) -> Field:
        return _solution_record(Warp._record())


class _JohnsonSolution(IntervalSolution, kind="warped"):
    """The same in version 1 of the format."""

    @classmethod
    def _record(cls) -> Field:
        return _solution_record(_JohnsonWarp._record())


def _solution_record(warp: Field) -> Field:
    from symme.solvers.records import SERIES_FIELDS, series_of

    def read(warp: Warp, means: Floats, mass: float, **series: Any) -> WarpedSolution:
        need_shape("means", means, len(series["coefficients"]))
        return WarpedSolution(series_of(**series), warp, means, mass)

    return record(read, warp=warp, means=(floats(1), "matched"), mass=POSITIVE, **SERIES_FIELDS)
