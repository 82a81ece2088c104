"""The sum Σ γ_j·g_j(u) that an algorithm finds, as a function on [0, 1]."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from gmpy2 import mpq
from numpy.polynomial import Chebyshev, chebyshev, polynomial

from symme._core.chebyshev import chebyshev_matrix
from symme._core.numbers import EPSILON, ONE, ZERO, Exact, Floats, Objects, exact_array
from symme.approximations.moment_system import DIRECTIONS, EXPONENTS, VECTORS, WEIGHTS
from symme.approximations.schemes import Subsets, subset_table

if TYPE_CHECKING:
    import sympy


_TINY_MULTIPLIER = 1e-100
"""Under this ε, expm1(-ε·v)/ε is taken as its limit -v, since the product could underflow."""

_UNPRINTED_MULTIPLIER = 1e-17
"""Under this ε the limit is right to rounding, so an expression shows the limit."""

_CHECKED_POINTS = 129
"""Across the support, where the form of a polynomial is checked for cancellation."""


class Term(NamedTuple):
    """weight·exp(-exponent), times expm1(-last·direction)/last if there is a direction."""

    weight: float
    exponent: Floats
    direction: Floats | None = None
    last: float = 0.0
    """ε, the multiplier of the one moment that the function's parent lacks."""


@dataclass(eq=False, slots=True)
class Combination:
    """A view of the array that `moment_system` fills, whose docstring defines g_j and ε."""

    fit: Floats
    order: int
    subsets: Subsets | None
    """None for Algorithm 1."""
    level: int = 0
    """Of the quadrature rules that confirmed the basis."""
    mass_row: bool = True

    @property
    def weights(self) -> Floats:
        return self.fit[VECTORS, WEIGHTS, : self.order + 1]

    def __call__(self, u: Floats) -> Floats:
        if self.subsets is None:
            return np.asarray(chebyshev.chebval(2 * u - 1, self.weights), np.float64)
        total = np.zeros(np.shape(u))
        for weight, exponent, direction, last in self.terms():
            values = weight * np.exp(-polynomial.polyval(u, polynomial.polytrim(exponent)))
            if direction is not None:
                v = polynomial.polyval(u, direction)
                values *= np.expm1(-last * v) / last if abs(last) > _TINY_MULTIPLIER else -v
            total += values
        return total

    def terms(self) -> list[Term]:
        """The terms whose weight is not zero, for Algorithms 2 and up."""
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

    def coefficients(self) -> Floats:
        """The β of eq. 8. Where two basis functions coincide exactly, theirs are infinite."""
        if self.subsets is None:
            series = Chebyshev(self.weights, domain=[0, 1]).convert(kind=Chebyshev).coef
            found = np.zeros(self.order + 1)
            found[: len(series)] = series
            if not self.mass_row:
                found[-1] = 0.0
            return found
        links = [self._link(j) for j in range(self.order + 1)]
        weights = self.weights.tolist()
        shares = [_quotient(weight, last) for weight, (_, last) in zip(weights, links, strict=True)]
        near = [j for j, (parent, _) in enumerate(links) if parent == 0]
        if near and not self.mass_row:
            # γ/ε may be 0/0 for the function nearest to the uniform, but β_0 = 0 fixes it.
            nearest = min(near, key=lambda j: abs(links[j][1]))
            shares[nearest] = shares[0] - sum(shares[j] for j in near if j != nearest)
        betas = shares.copy()
        for share, (parent, _) in zip(shares, links, strict=True):
            if parent is not None:
                betas[parent] -= share
        return np.array([betas[0] if self.mass_row else 0.0, *betas[1:]])

    def dropped_share(self) -> Floats:
        """The row whose product with γ is the coefficient that `mass_row=False` sets to zero.

        For Algorithm 1 that is the last one. Otherwise it is β_0: γ_0, less γ_j/ε for each
        function whose parent is f_0.
        """
        row = np.zeros(self.order + 1)
        if self.subsets is None:
            row[-1] = 1.0
            return row
        row[0] = 1.0
        for j in range(1, len(row)):
            parent, last = self._link(j)
            if parent == 0:
                row[j] = -1 / math.copysign(max(abs(last), EPSILON), last)
        return row

    def expression(self, lower: Exact, upper: Exact) -> "sympy.Expr":
        """The density of x on the interval, as an expression in `Symbol("x")`."""
        import sympy
        from sympy.codegen.cfunctions import expm1

        from symme.distributions.expression import stable_polynomial
        from symme.problem.formulas import X, replaced

        width = mpq(upper - lower)
        u = np.array([-lower / width, 1 / width], dtype=object)
        points = np.linspace(float(lower), float(upper), _CHECKED_POINTS)

        def in_terms_of_x(powers: Floats | Objects) -> "sympy.Expr":
            """A polynomial in u, moved to x exactly and then written so that it cancels little."""
            in_x = np.array([mpq(powers[-1])], dtype=object)
            for coefficient in powers[-2::-1]:
                in_x = np.convolve(in_x, u)
                in_x[0] += mpq(coefficient)
            in_x = in_x[: max(np.flatnonzero(in_x), default=0) + 1]
            found = stable_polynomial(in_x, points)
            return replaced(found, {X: sympy.Symbol("x")})

        def product(scale: float, *factors: "sympy.Expr") -> "sympy.Expr":
            if scale < 0:
                # To print a negative coefficient, SymPy would evaluate the product.
                return sympy.Mul(-1, product(-scale, *factors), evaluate=False)
            number = [sympy.Float(scale, 17)] if scale != 1 else []
            return sympy.Mul(*number, *factors, evaluate=False)

        if self.subsets is None:
            return product(float(1 / width), in_terms_of_x(self._powers()))
        parts = []
        for weight, exponent, direction, last in self.terms():
            # Evaluating would move exp(-λ0) out in front, where it can overflow.
            factors = [sympy.exp(in_terms_of_x(-exponent), evaluate=False)]
            if direction is not None and abs(last) > _UNPRINTED_MULTIPLIER:
                weight /= last
                # `in_terms_of_x` bounds absolute errors, and the division by `last` magnifies them.
                factors.append(expm1(product(last, in_terms_of_x(-direction)), evaluate=False))
            elif direction is not None:
                factors.append(in_terms_of_x(-direction))
            parts.append(product(weight / float(width), *factors))
        return sympy.Add(*parts, evaluate=False)

    def _powers(self) -> Objects:
        """Algorithm 1's sum in powers of u, exactly."""
        return exact_array(self.weights) @ chebyshev_matrix(self.order, ZERO, ONE)

    def _link(self, j: int) -> tuple[int | None, float]:
        """The parent and ε of a function that is held as a difference; otherwise None and 1."""
        assert self.subsets is not None
        if not self.fit[DIRECTIONS, j].any():
            return None, 1.0
        parent, count, *orders = subset_table(self.subsets)[j].tolist()
        return parent, float(self.fit[EXPONENTS, j, orders[count - 1]])


def _quotient(weight: float, last: float) -> float:
    """weight/last, which is infinite if only `last` is zero, and 0 if both are."""
    if last:
        return weight / last
    return math.copysign(math.inf, weight) if weight else 0.0
