"""Reverting the series that gives the constraints' means in terms of the multipliers."""

import itertools
import math
from collections.abc import Iterator

import sympy
from sympy.polys.constructor import construct_domain
from sympy.polys.matrices import DomainMatrix
from sympy.polys.rings import PolyElement, ring

from symme.deriving.algebra import expanded
from symme.deriving.moments import Moment, Powers
from symme.deriving.statement import Expressions
from symme.errors import InputError


class Reversion:
    """Polynomials in the values' gaps δ and in the functions g, truncated by their degree in δ."""

    def __init__(self, moment: Moment, varies: list[bool], order: int) -> None:
        self.count, self.order = len(varies), order
        degrees = list(_degrees(self.count, max(order, 1) + 1))
        means = [moment(powers) for powers in degrees]
        if None in means:
            raise InputError(
                "The series needs means of products of the constraints under the solved case, and"
                " no rule gives them a finite closed form."
            )
        domain, entries = construct_domain(means, field=True)
        self.ring, *generators = ring(sympy.symbols(f"_g:{2 * self.count}"), domain)
        gaps, self.functions = generators[: self.count], generators[self.count :]
        padding = (0,) * self.count
        terms = {
            powers + padding: entry / domain.convert(math.prod(map(math.factorial, powers)))
            for powers, entry in zip(degrees, entries, strict=True)
        }
        highest = max(order, 1) + 1
        logarithm = [sympy.Rational((-1) ** (n + 1), n) for n in range(1, highest + 1)]
        cumulants = self._composed(logarithm, self.ring.from_dict(terms), highest)
        slopes = [cumulants.diff(gap) for gap in gaps]
        rows = [[slope.diff(gap).coeff(1) for gap in gaps] for slope in slopes]
        covariance = DomainMatrix(rows, (self.count, self.count), domain)
        if not covariance.det():
            raise InputError("A combination of the constraints is constant. Leave one of them out.")
        inverse = covariance.inv().to_list()
        self.gaps = [gap * int(moves) for gap, moves in zip(gaps, varies, strict=True)]
        self.tilts = [self.ring.zero] * self.count
        for degree in range(1, order + 1):
            reached = self._at_tilts([slope - slope.coeff(1) for slope in slopes], degree)
            errors = [gap - mean for gap, mean in zip(self.gaps, reached, strict=True)]
            self.tilts = [
                tilt + sum(error * entry for error, entry in zip(errors, row, strict=True))
                for tilt, row in zip(self.tilts, inverse, strict=True)
            ]
        (self.level,) = self._at_tilts([cumulants], order)

    def excess(self) -> PolyElement:
        """exp(t·g - K(t)) - 1, the density's relative change."""
        exponent = sum(t * g for t, g in zip(self.tilts, self.functions, strict=True)) - self.level
        coefficients = [1 / sympy.factorial(n) for n in range(1, self.order + 1)]
        return self._composed(coefficients, exponent, self.order)

    def entropy(self) -> PolyElement:
        """The integral of -t·dδ, since the entropy's gradient is λ."""
        work = sum(t * gap for t, gap in zip(self.tilts, self.gaps, strict=True))
        terms = self._truncated(work, self.order).items()
        return self.ring.from_dict({n: -c / self.ring.domain.convert(sum(n)) for n, c in terms})

    def terms(
        self, polynomial: PolyElement, gaps: list[sympy.Expr], functions: Expressions
    ) -> list[sympy.Expr]:
        """One for each product of the gaps, in order of degree."""
        coefficients: dict[Powers, sympy.Expr] = {}
        for powers, coefficient in polynomial.items():
            product = sympy.Mul(*map(pow, functions, powers[self.count :]))
            term = self.ring.domain.to_sympy(coefficient) * product
            coefficients[powers[: self.count]] = coefficients.get(powers[: self.count], 0) + term
        return [
            term_of(expanded(coefficients[powers]), sympy.Mul(*map(pow, gaps, powers)))
            for powers in _degrees(self.count, self.order)
            if powers in coefficients
        ]

    def _truncated(self, polynomial: PolyElement, degree: int) -> PolyElement:
        kept = {n: c for n, c in polynomial.items() if sum(n[: self.count]) <= degree}
        return self.ring.from_dict(kept)

    def _composed(
        self, coefficients: list[sympy.Expr], inner: PolyElement, degree: int
    ) -> PolyElement:
        """Σ c_n·inner**n, from n = 1, by Horner's rule."""
        total = self.ring.zero
        for done, coefficient in reversed(list(enumerate(coefficients))):
            total = self._truncated((total + self.ring(coefficient)) * inner, degree - done)
        return total

    def _at_tilts(self, polynomials: list[PolyElement], degree: int) -> list[PolyElement]:
        """Each polynomial in t, at the present series for t."""
        products = {(0,) * self.count: self.ring.one}
        for powers in _degrees(self.count, degree):
            index = next(index for index, power in enumerate(powers) if power)
            lower = tuple(n - (r == index) for r, n in enumerate(powers))
            products[powers] = self._truncated(products[lower] * self.tilts[index], degree)
        return [
            sum((products[n[: self.count]] * c for n, c in terms.items()), self.ring.zero)
            for terms in (self._truncated(polynomial, degree) for polynomial in polynomials)
        ]


def term_of(coefficient: sympy.Expr, gaps: sympy.Expr) -> sympy.Expr:
    """The product, with a number not multiplied into a lone gap."""
    if coefficient.is_Rational and coefficient not in (0, 1) and gaps.is_Add:
        return sympy.Mul(coefficient, gaps, evaluate=False)
    return sympy.Mul(gaps, sympy.factor_terms(coefficient))


def _degrees(count: int, highest: int) -> Iterator[Powers]:
    """The powers of each monomial in `count` variables, from degree 1 upwards."""
    for degree in range(1, highest + 1):
        for chosen in itertools.combinations_with_replacement(range(count), degree):
            yield tuple(map(chosen.count, range(count)))
