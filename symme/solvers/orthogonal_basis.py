"""Chebyshev or Legendre polynomials as the basis of an exponent, which is summed as a series."""

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from symme._core.clenshaw import chebyshev_rows, chebyshev_sum
from symme._core.linalg import identity
from symme._core.numbers import EPSILON, Floats, Objects, exact_array, to_pair
from symme.problem.orthogonal import Orthogonal
from symme.quadrature.mesh import Anchors, Nodes
from symme.solvers.exponent import Exponent

if TYPE_CHECKING:
    from symme.problem.evaluation import Expressions


@dataclass(frozen=True, eq=False)
class OrthogonalBasis:
    """1 and the functions themselves."""

    functions: Orthogonal
    noise: ClassVar[float] = EPSILON
    cancellation: ClassVar[float] = 1.0
    """With this and `formulas`, a reference's file holds it as a `FormulaBasis`."""

    @functools.cached_property
    def matrix(self) -> Objects:
        return identity(len(self.functions) + 1)

    @property
    def formulas(self) -> "Expressions":
        return self.functions.formulas

    @property
    def degree(self) -> int:
        return max(self.functions.degrees)

    def argument(self, high: Floats, low: Floats | float = 0.0) -> Floats:
        """u at the points x = high + low."""
        centre = to_pair(self.functions.centre)
        return ((high - centre[0]) + (low - centre[1])) / float(self.functions.radius)

    def table(self, nodes: Nodes) -> Floats:
        rows = chebyshev_rows(self.argument(nodes.high, nodes.low), self.degree)
        if self.functions.family == "chebyshevt":
            return rows[[0, *self.functions.degrees]]
        return self.functions.in_chebyshev @ rows

    def exponent(self, coefficients: Floats, anchors: Anchors, x: Floats) -> Floats:
        return chebyshev_sum(coefficients @ self.functions.in_chebyshev, self.argument(x))


@dataclass(frozen=True, eq=False)
class OrthogonalExponent(Exponent):
    """An exponent that needs neither a table of its basis nor a change of basis."""

    basis: OrthogonalBasis

    @functools.cached_property
    def series(self) -> Floats:
        """Its Chebyshev series in u."""
        return self.coefficients @ self.basis.functions.in_chebyshev

    def at(self, nodes: Nodes, table: Floats | None = None) -> Floats:
        return chebyshev_sum(self.series, self.basis.argument(nodes.high, nodes.low))

    def exact(self) -> Objects:
        return exact_array(self.coefficients)

    def rounding(self) -> float:
        """About how far rounding moves its values. An error in u counts for more in a high term."""
        return 4 * EPSILON * float(1 + abs(self.series) @ np.arange(1, len(self.series) + 1))
