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
from scipy.special import erf, erfinv

from symme._core.clenshaw import chebyshev_rows, chebyshev_sum
from symme._core.linalg import identity
from symme._core.numbers import (
    EPSILON,
    Floats,
    Objects,
    exact_array,
    is_infinite,
    rational,
)
from symme.distributions.bands import Line, Map
from symme.problem.constraints import Constraints, Formulas, Powers, Span
from symme.problem.domains import Interval
from symme.problem.priors import FormulaPrior
from symme.problem.problem import Problem
from symme.problem.targets import Targets
from symme.quadrature.mesh import Anchors, Mesh, Nodes
from symme.quadrature.rules import gauss
from symme.samples.warp_kernel import scaled_erf
from symme.solvers.chebyshev_solution import diagnostics_of
from symme.solvers.exponent import Exponent
from symme.solvers.series import Series
from symme.solvers.solution import Diagnostics, IntervalSolution
from symme.storage.fields import FINITE, POSITIVE, Field, floats, need, need_shape, record

if TYPE_CHECKING:
    import sympy

_FAR = np.array([3.0, 3.5, 4, 5, 6, 8, 11, 15, 20, 28])
"""Ends of panels in the tails, as values of y. The prior has fallen by e**-784 at the last."""
_RULE_END, _RULE_NODES = 8.0, 256
"""Rough means are taken over |y| up to the first, where the prior has fallen by e**-64."""
_LOG_LARGEST = 690
"""exp of this is still a float, with room to add the centre."""
_LEAST_PANELS = 12
"""Panels for the prior alone. A series adds more by the root of its curvature."""
_CACHED = 8192
"""Points to evaluate at a time, so that the arrays between stay in the cache."""


@dataclass(frozen=True)
class Warp(Map, kind="warp"):
    """Johnson's unbounded distribution, cut to the support: q ∝ exp(-y²)·dy/dx.

    Here y = (asinh((x - centre) / scale) - shift) / width. It is nearly normal within `scale` of
    the centre and lognormal beyond, so its tails are long and yet it has all its moments.
    """

    centre: float
    scale: float
    shift: float
    width: float
    support: Interval

    def variable(self, x: Floats, low: Floats | float = 0.0) -> Floats:
        """v at x + low."""
        y = np.asarray(self._normal(x, low))
        return scaled_erf(y.ravel(), *self._window).reshape(y.shape)

    def logpdf(self, x: Floats, low: Floats | float = 0.0, series: Floats | None = None) -> Floats:
        """log q at x + low, less the Chebyshev series in v, if there is one."""
        middle, half = self._window
        constant = math.log(math.sqrt(math.pi) * self.width * half) + math.log(self.scale)
        with np.errstate(over="ignore"):
            angle = self._angle(x, low)
            y = (angle - self.shift) / self.width
            logs = -constant - y * y - np.log(np.cosh(angle))
        if series is not None:
            logs -= chebyshev_sum(series, scaled_erf(y, middle, half))
        return logs

    def pdf(self, x: Floats) -> Floats:
        return np.exp(self.logpdf(x))

    def position(self, v: Floats) -> Floats:
        """The inverse of `variable`."""
        middle, half = self._window
        return self._at(erfinv(middle + half * v))

    def rule(self) -> tuple[Floats, Floats]:
        """Points, and the logarithms of weights, for rough means over the prior and its tails."""
        first, last = self._normal(np.array(self.support.floats())).clip(-_RULE_END, _RULE_END)
        nodes, weights = gauss(_RULE_NODES)
        y = first + (last - first) * nodes
        return self._at(y), np.log(weights) - y**2

    def matrix(self, order: int) -> Objects:
        """The identity, since T_1 … T_k are themselves the constraints."""
        return identity(order + 1)

    def formulas(self) -> "tuple[sympy.Expr, sympy.Expr]":
        """v and log q, as expressions in x."""
        import sympy

        from symme.problem.formulas import X

        middle, half = self._window
        if half < 1:
            # Rounding must not carry v past ±1 at an end of the support.
            half += 8 * EPSILON
        parts = self.centre, self.scale, self.shift, self.width, middle, half
        centre, scale, shift, width, middle, half = (rational(mpq(part)) for part in parts)
        # SymPy would multiply out a plain 1/scale, and x/scale - centre/scale cancels far from 0.
        slope = sympy.exp(-rational(mpq(math.log(self.scale))))
        y = (sympy.asinh((X - centre) * slope) - shift) / width
        constant = sympy.log(sympy.sqrt(sympy.pi) * width * half)
        log_prior = -(y**2) - sympy.log((X - centre) ** 2 + scale**2) / 2 - constant
        return (sympy.erf(y) - middle) / half, log_prior

    def mesh(self, panels: int) -> Mesh:
        """About this many panels of equal angle acos(v), and more for the tails."""
        lower, upper = self.support.floats()
        ends = [end for end in (self.support.lower, self.support.upper) if not is_infinite(end)]
        inner = min(max(self.centre, lower), upper)
        points = sorted({float(point): point for point in (mpq(inner), *ends)}.values())
        anchors = Anchors(tuple(points), (None,) * len(points))
        places = anchors.pairs[:, 0]
        between = places[:-1] / 2 + places[1:] / 2
        bulk = self.position(np.cos(np.linspace(0, math.pi, panels + 1)[1:-1]))
        edges = np.concatenate([bulk, self._at(_FAR), self._at(-_FAR), places, between])
        edges = np.unique(edges.clip(lower, upper))
        # Each anchor has the edges up to halfway to its neighbours.
        halfway = [-math.inf, *between, math.inf]
        offsets = [
            edges[(halfway[i] <= edges) & (edges <= halfway[i + 1])] - place
            for i, place in enumerate(places)
        ]
        return Mesh.from_edges(
            anchors, offsets, cut_below=math.isinf(lower), cut_above=math.isinf(upper)
        )

    def _normal(self, x: Floats, low: Floats | float = 0.0) -> Floats:
        """y at x + low."""
        with np.errstate(over="ignore"):
            return (self._angle(x, low) - self.shift) / self.width

    def _angle(self, x: Floats, low: Floats | float) -> Floats:
        return np.arcsinh(((x - self.centre) + low) / self.scale)

    def _at(self, y: Floats) -> Floats:
        """The inverse of `_normal`."""
        limit = _LOG_LARGEST - max(math.log(self.scale), 0)
        return self.centre + self.scale * np.sinh((self.shift + self.width * y).clip(-limit, limit))

    @functools.cached_property
    def _window(self) -> tuple[float, float]:
        """The middle and half the range of erf(y) on the support."""
        first, last = erf(self._normal(np.array(self.support.floats()))).tolist()
        return (first + last) / 2, (last - first) / 2

    @classmethod
    def _record(cls) -> Field:
        from symme.problem.records import INTERVAL

        def read(**fields: Any) -> Warp:
            warp = Warp(**fields)
            with np.errstate(all="ignore"):
                first, last = warp.variable(np.array(warp.support.floats()))
            need(first < last, "the warp has no mass on its support")
            return warp

        return record(
            read, centre=FINITE, scale=POSITIVE, shift=FINITE, width=POSITIVE, support=INTERVAL
        )


class Flat(Line):
    """The uniform prior on a bounded support, for which the constraints span the powers of x."""

    def logpdf(self, x: Floats) -> Floats:
        return np.full(len(x), -math.log(self.upper - self.lower))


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
class WarpedSolution(IntervalSolution, kind="warped"):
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
            FormulaPrior(log_prior, text="Johnson SU"),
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
        curvature = abs(self.exponent.coefficients) @ np.arange(self.series.order + 1) ** 2
        return self.warp.mesh(_LEAST_PANELS + int(math.sqrt(curvature)))

    def logpdf(self, x: Floats) -> Floats:
        logs = np.empty(len(x))
        for start in range(0, len(x), _CACHED):
            logs[start : start + _CACHED] = self._log(x[start : start + _CACHED], 0.0)
        return logs

    def log_at(self, nodes: Nodes) -> Floats:
        # Unlike a SciPy prior, a warp takes the part of x that a float cannot hold.
        return self._log(nodes.high, nodes.low)

    def _log(self, x: Floats, low: Floats | float) -> Floats:
        return self.warp.logpdf(x, low, self.exponent.coefficients)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.series, self.warp, self.matched, self.mass)

    @classmethod
    def _record(cls) -> Field:
        from symme.solvers.records import SERIES_FIELDS, series_of

        def read(warp: Warp, means: Floats, mass: float, **series: Any) -> WarpedSolution:
            need_shape("means", means, len(series["coefficients"]))
            return WarpedSolution(series_of(**series), warp, means, mass)

        means = floats(1), "matched"
        return record(read, warp=Warp._record(), means=means, mass=POSITIVE, **SERIES_FIELDS)
