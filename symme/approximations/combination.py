"""The sum Σ γ_j·g_j(u) that an algorithm finds, as a function on [0, 1]."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial, chebyshev, polynomial

from symme.approximations.kernel import DIRECTIONS, EXPONENTS, VECTORS, WEIGHTS
from symme.approximations.schemes import Subsets, subset_table
from symme.arithmetic import Floats

if TYPE_CHECKING:
    import sympy


class Term(NamedTuple):
    """weight·exp(-exponent), times expm1(-last·direction)/last if there is a direction."""

    weight: float
    exponent: Floats
    direction: Floats | None = None
    last: float = 0.0


@dataclass(frozen=True, eq=False)
class Combination:
    fit: Floats
    order: int
    subsets: Subsets | None
    """None for Algorithm 1."""
    level: int = 0

    @property
    def weights(self) -> Floats:
        return self.fit[VECTORS, WEIGHTS, : self.order + 1]

    def __call__(self, u: Floats) -> Floats:
        if self.subsets is None:
            return chebyshev.chebval(2 * u - 1, self.weights)
        total = np.zeros(np.shape(u))
        for weight, exponent, direction, last in self.terms():
            values = weight * np.exp(
                -polynomial.polyval(u, np.trim_zeros(exponent, "b").tolist() or [0])
            )
            if direction is not None:
                v = polynomial.polyval(u, direction)
                values *= np.expm1(-last * v) / last if abs(last) > 1e-100 else -v
            total += values
        return total

    def terms(self) -> list[Term]:
        size = self.order + 1
        terms = []
        for j, weight in enumerate(self.weights):
            parent, last = self._link(j)
            if parent is None:
                terms.append(Term(weight, self.fit[EXPONENTS, j, :size]))
            else:
                exponent, direction = self.fit[EXPONENTS, parent], self.fit[DIRECTIONS, j]
                terms.append(Term(weight, exponent[:size], direction[:size], last))
        return [term for term in terms if term.weight]

    def in_paper_basis(self, weights: Floats) -> Floats:
        """The β of eq. 8. Where two basis functions coincide exactly, theirs are infinite."""
        if self.subsets is None:
            series = Chebyshev(weights, domain=[0, 1]).convert(kind=Chebyshev).coef
            return np.pad(series, (0, len(weights) - len(series)))
        found = np.zeros(len(weights))
        for j, weight in enumerate(weights.tolist()):
            parent, last = self._link(j)
            share = weight / last if last else math.copysign(math.inf, weight) if weight else 0.0
            with np.errstate(invalid="ignore"):
                found[j] += share
                if parent is not None:
                    found[parent] -= share
        return found

    def uniform_share(self) -> Floats:
        """A multiple of the row that gives β_0: γ_0, less γ_j/ε for each function linked to f_0."""
        row = np.zeros(self.order + 1)
        row[0] = 1.0
        for j in range(1, len(row)):
            parent, last = self._link(j)
            row[j] = -1 / (last or 1e-100) if parent == 0 else 0.0
        return row

    def expression(self, u: "sympy.Expr") -> "sympy.Expr":
        import sympy
        from sympy.codegen.cfunctions import expm1

        def spelled(powers: Floats, base: "sympy.Expr" = u) -> "sympy.Expr":
            return sympy.Add(*(sympy.Float(c, 17) * base**r for r, c in enumerate(powers) if c))

        if self.subsets is None:
            return spelled(Chebyshev(self.weights).convert(kind=Polynomial).coef, 2 * u - 1)
        parts = []
        for weight, exponent, direction, last in self.terms():
            # Evaluating would move exp(-λ0) out in front, where it can overflow.
            power = sympy.Mul(-1, spelled(exponent), evaluate=False)
            factors = [sympy.Float(weight, 17), sympy.exp(power, evaluate=False)]
            if direction is not None and abs(last) > 1e-17:
                factors += [
                    sympy.Float(1 / last, 17),
                    expm1(spelled(-last * direction), evaluate=False),
                ]
            elif direction is not None:
                factors.append(spelled(-direction))
            parts.append(sympy.Mul(*factors, evaluate=False))
        return sympy.Add(*parts, evaluate=False)

    def _link(self, j: int) -> tuple[int | None, float]:
        """The parent and ε of a function that was made regular; otherwise None and 1."""
        assert self.subsets is not None
        if not self.fit[DIRECTIONS, j].any():
            return None, 1.0
        parent, count, *orders = subset_table(self.subsets)[j].tolist()
        return parent, float(self.fit[EXPONENTS, j, orders[count - 1]])
