"""Bases for the exponent that are scaled to the density, not to the support.

Function j is 1 at a pivot z_j and 0 at the pivots before it, and z_j is where √mass·|φ_j| is
greatest. This is Gaussian elimination with pivoting under the density's own weight, so the basis
is close to orthogonal under it. Each function is an exact combination of the constraints, so the
targets change basis without rounding. `polynomials` has the basis for power moments.
"""

import functools
import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol, Self

import gmpy2
import numpy as np
from gmpy2 import mpfr, mpq

from symme._core.jit import compiled
from symme._core.numbers import (
    EPSILON,
    Floats,
    Integers,
    Objects,
    context,
    exact_array,
    from_mp,
    to_floats,
    to_mp,
)
from symme.problem.domains import REAL_LINE, Domain
from symme.quadrature.mesh import Anchors, Nodes

if TYPE_CHECKING:
    from symme.problem.evaluation import Expressions

_BITS = 320
"""The precision of a basis's weights, and of formulas whose terms cancel."""

_MOST_CANCELLATION = 1e5
"""Past this ratio of terms to their sum, floats would leave fewer than 11 digits."""

_BESIDE = 1e-3
"""Nearer than this share of a singular point to it, rounding x loses digits of the offset."""

_DEEPEST_LOG_MASS = 600
_CHUNK = 1 << 14


class Basis(Protocol):
    """Functions φ_0 … φ_k with the span of 1 and the constraints."""

    @property
    def matrix(self) -> Objects:
        """Row j gives φ_j exactly, as a combination of 1 and the constraints; φ_0 = 1."""

    @property
    def noise(self) -> float:
        """The rounding error of the functions where they are about 1."""

    def table(self, nodes: Nodes) -> Floats:
        """φ_0 … φ_k (rows) at the nodes."""

    def exponent(self, coefficients: Floats, anchors: Anchors, x: Floats) -> Floats:
        """Σ c_j·φ_j(x)"""


class AdaptiveBasis(Basis, Protocol):
    """A basis that the solver can fit to the density as that changes."""

    def rebased(self, nodes: Nodes, table: Floats, log_mass: Floats) -> tuple[Self, Integers]:
        """The basis for a density with this mass at the nodes, and its pivots among them."""


@dataclass(frozen=True, eq=False)
class FormulaBasis:
    """Combinations of any formulas. Where they cancel badly they are evaluated in mpmath."""

    formulas: "Expressions"
    matrix: Objects
    cancellation: float = 1.0
    """How many times larger than a function its terms are."""
    domain: Domain = REAL_LINE
    """What gives the variables of the formulas their values at a position."""

    @property
    def precise(self) -> bool:
        return not self.cancellation <= _MOST_CANCELLATION

    @property
    def noise(self) -> float:
        return EPSILON if self.precise else EPSILON * self.cancellation

    def table(self, nodes: Nodes) -> Floats:
        with np.errstate(all="ignore"):
            table = self._floats @ self.domain.node_table(self.formulas, nodes)
        if self.precise:
            finite = np.flatnonzero(np.isfinite(table).all(axis=0))
            with gmpy2.context(precision=_BITS):
                exact = _precise_table(self.formulas, self.domain, nodes.take(finite))
                table[:, finite] = np.frompyfunc(mpfr, 1, 1)(self.matrix) @ exact
        return table

    def exponent(self, coefficients: Floats, anchors: Anchors, x: Floats) -> Floats:

        used, multipliers, constant = self._weights(coefficients.tobytes())
        exponent = np.empty(len(x))
        with np.errstate(all="ignore"):
            for start in range(0, len(x), _CHUNK):
                part = slice(start, start + _CHUNK)
                exponent[part] = constant + multipliers @ self.domain.float_table(used, x[part])
            for point, origin in zip(anchors.pairs[:, 0].tolist(), anchors.origins, strict=True):
                # Beside a singular point the formulas keep their digits only in the offset.
                if (
                    origin is not None
                    and point
                    and (near := abs(x - point) < _BESIDE * abs(point)).any()
                ):
                    exponent[near] = (
                        constant
                        + multipliers @ self.domain.node_table(used, anchors.locate(x[near]))[1:]
                    )
            if self.precise:
                terms = abs(multipliers) @ abs(self.domain.float_table(used, x))
                lost = np.isfinite(exponent) & (terms > _MOST_CANCELLATION * (1 + abs(exponent)))
                exponent[lost] = coefficients @ self.table(anchors.locate(x[lost]))
        return exponent

    @functools.cached_property
    def _known_weights(self) -> dict[bytes, tuple["Expressions", Floats, float]]:
        return {}

    def _weights(self, coefficients: bytes) -> tuple["Expressions", Floats, float]:
        """The formulas that an exponent uses, their multipliers, and its constant."""
        if coefficients not in self._known_weights:
            weights = to_floats(exact_array(np.frombuffer(coefficients)) @ self.matrix)
            used = np.flatnonzero(weights[1:])
            formulas = tuple(self.formulas[r] for r in used)
            self._known_weights[coefficients] = formulas, weights[1:][used], weights[0]
        return self._known_weights[coefficients]

    def rebased(self, nodes: Nodes, table: Floats, log_mass: Floats) -> tuple[Self, Integers]:
        transform, pivots = _eliminate(table.copy(), mass_roots(log_mass))
        product = exact_array(transform) @ self.matrix
        matrix = np.frompyfunc(lambda entry: mpq(mpfr(entry, _BITS)), 1, 1)(product)
        terms = abs(to_floats(matrix)) @ abs(
            self.domain.node_table(self.formulas, nodes.take(pivots))
        )
        # Rounding x itself moves the functions too, unless the mass is beside a singular point.
        x = nodes.x[pivots]
        singular = [nodes.anchors.origins[anchor] is not None for anchor in nodes.anchor[pivots]]
        shift = np.where(singular, 0, abs(x)).max() / np.ptp(x) if np.ptp(x) else 0.0
        # A function that is meant to vanish where most of the mass is must vanish there exactly.
        mass = mass_roots(log_mass[pivots]) ** 2
        usual = abs(np.triu(transform @ table[:, pivots])) @ mass
        cancellation = max(np.diag(terms).max(), (terms @ mass / usual).max() / 10, shift)
        return replace(self, matrix=matrix, cancellation=cancellation), pivots

    @functools.cached_property
    def _floats(self) -> Floats:
        return to_floats(self.matrix)


def _precise_table(formulas: "Expressions", domain: Domain, nodes: Nodes) -> Objects:
    table = np.ones((len(formulas) + 1, len(nodes.anchor)), dtype=object)
    origins = nodes.anchors.origins
    columns = (part.tolist() for part in (nodes.anchor, nodes.offset, nodes.high, nodes.low))
    for i, (index, offset, high, low) in enumerate(zip(*columns, strict=True)):
        place = (high, low) if origins[index] is None else (offset, 0.0)
        table[1:, i] = _precise_values(formulas, domain, origins[index], *place)
    return table


@functools.lru_cache(maxsize=1 << 14)
def _precise_values(
    formulas: "Expressions", domain: Domain, origin: Any, high: float, low: float
) -> list[Any]:

    mp = context(80)
    values = domain.mp_function(formulas, mp, origin)(to_mp(high, mp) + low)
    return [
        mpfr(math.nan)
        if not hasattr(value, "_mpf_") or not mp.isfinite(value)
        else mpfr(from_mp(value) if abs(value) > 1e-320 else 0, _BITS)
        for value in values
    ]


def mass_roots(log_mass: Floats) -> Floats:
    """√mass, with a floor that keeps the pivots distinct when the mass is on very few nodes."""
    depth = log_mass.max() - log_mass
    return np.exp(-np.minimum(depth, _DEEPEST_LOG_MASS + np.log1p(np.minimum(depth, 1e150))) / 2)


@compiled
def _eliminate(table: Floats, sizes: Floats) -> tuple[Floats, Integers]:
    rows, count = table.shape
    transform, pivots = np.eye(rows), np.empty(rows, np.int64)
    for j in range(rows):
        best = 0
        for i in range(count):
            if abs(table[j, i]) * sizes[i] > abs(table[j, best]) * sizes[best]:
                best = i
        pivots[j] = best
        pivot = table[j, best] if table[j, best] else 1e-16
        for r in range(j + 1, rows):
            factor = table[r, best] / pivot
            for s in range(rows):
                transform[r, s] -= factor * transform[j, s]
            for i in range(count):
                table[r, i] -= factor * table[j, i]
            table[r, best] = 0.0
        for s in range(rows):
            transform[j, s] /= pivot
    return transform, pivots
