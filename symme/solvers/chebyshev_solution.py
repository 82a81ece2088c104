"""Solutions that are a Chebyshev series, kept as the kernel left them until more is asked."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gmpy2 import mpq

from symme._core.numbers import Exact, Floats, to_pair
from symme.problem.domains import Interval, Support, read_interval
from symme.problem.problem import Problem
from symme.problem.records import PLACE
from symme.quadrature.cdf import BULK_DEPTH, Cumulative
from symme.quadrature.mesh import Anchors, Mesh, Nodes
from symme.solvers.chebyshev_cdf import from_series
from symme.solvers.exponent import Exponent
from symme.solvers.first_mesh import lay_out
from symme.solvers.polynomials import PolynomialBasis, from_chebyshev
from symme.solvers.records import SERIES_FIELDS, series_of
from symme.solvers.series import Series
from symme.solvers.solution import Builder, Diagnostics, IntervalSolution
from symme.storage.fields import Field, need, record

_WORTH_MEASURING = 1e-10
"""A bound on the sensitivity that is under this is reported as it is."""


def diagnostics_of(series: Series) -> Diagnostics:
    return Diagnostics(int(series.iterations), float(series.error), float(series.sensitivity))


class ChebyshevSolution(IntervalSolution, kind="series"):
    """A series on the support [lower, upper]. `statement` builds the problem on first use."""

    route = "Chebyshev series"

    def __init__(
        self, series: Series, lower: Exact, upper: Exact, statement: Callable[[], Problem]
    ) -> None:
        self.series, self.lower, self.upper, self.statement = series, lower, upper, statement

    @functools.cached_property
    def problem(self) -> Problem:  # type: ignore[override]
        return self.statement()

    @functools.cached_property
    def diagnostics(self) -> Diagnostics:  # type: ignore[override]
        return diagnostics_of(self.series)

    @functools.cached_property
    def exponent(self) -> Exponent:  # type: ignore[override]
        return self._newton_form[0]

    @functools.cached_property
    def mesh(self) -> Mesh:  # type: ignore[override]
        return self._own_mesh()

    def ends(self) -> tuple[float, float]:
        return float(self.lower), float(self.upper)

    def logpdf(self, x: Floats) -> Floats:
        return -self.exponent.of(self.anchors, x)

    def log_at(self, nodes: Nodes) -> Floats:
        return -self.exponent.at(nodes)

    def reported_sensitivity(self) -> float:
        bound, problem = self.diagnostics.sensitivity, self.problem
        # The rounding of a constraint that was dropped counts too, and only the bound has it.
        dropped = problem.size + len(problem.span.relations) < len(problem.names)
        if bound <= _WORTH_MEASURING or dropped:
            return bound
        return min(bound, self.linearisation.sensitivity(problem))

    @functools.cached_property
    def _newton_form(self) -> tuple[Exponent, float]:
        """The exponent, and a bound on its second derivative by the angle."""
        lower, upper = mpq(self.lower), mpq(self.upper)
        factors, coefficients, curvature = from_chebyshev(
            self.series.coefficients, *to_pair(lower), float(upper - lower)
        )
        return Exponent(PolynomialBasis(factors), coefficients), curvature

    def _own_mesh(self) -> Mesh:
        """Even panels on [lower, upper], as narrow as the sharpest peak could be."""
        lower, upper = mpq(self.lower), mpq(self.upper)
        count = 1 + int(math.sqrt(self._newton_form[1]) / 8)
        return Mesh.even(Anchors((lower, upper), (None, None)), float(upper - lower), count)

    def _tabulate(self) -> Cumulative:
        table = from_series(self.series.coefficients, self.lower, self.upper, BULK_DEPTH)
        return table or super()._tabulate()

    def _lies_on(self, support: Support) -> bool:
        return self.ends() == support.floats()

    @classmethod
    def _record(cls) -> Field:
        def read(lower: Exact, upper: Exact, **fields: Any) -> Builder:
            read_interval((lower, upper))
            series = series_of(**fields)

            def build(problem: Problem) -> ChebyshevSolution:
                in_scope = isinstance(problem.domain, Interval) and problem.has_power_moments
                same = in_scope and not problem.prior and problem.size == series.order
                need(same, "the series is of another problem")
                solution = cls(series, lower, upper, problem.itself)
                need(solution._lies_on(problem.support), "the series is not on the support")
                return solution

            return build

        return record(read, lower=PLACE, upper=PLACE, **SERIES_FIELDS)


class WindowedSolution(ChebyshevSolution, kind="window"):
    """A series on a window [lower, upper], outside which the density is too faint to move it."""

    route = "Chebyshev series on a window"

    @functools.cached_property
    def mesh(self) -> Mesh:  # type: ignore[override]
        mesh, width = lay_out(self.problem).mesh, float(self.upper - self.lower)
        near = np.minimum(abs(mesh.start), abs(mesh.stop)) < width
        shares = np.minimum(mesh.stop - mesh.start, width) / width
        pieces = np.ceil(shares * 2 * len(self._own_mesh()))
        return mesh.split(np.where(near, pieces, 1).astype(np.int64))

    def ends(self) -> tuple[float, float]:
        return IntervalSolution.ends(self)

    def _tabulate(self) -> Cumulative:
        return IntervalSolution._tabulate(self)

    def _lies_on(self, support: Support) -> bool:
        return support.lower <= self.lower and self.upper <= support.upper
