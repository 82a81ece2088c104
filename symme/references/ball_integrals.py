"""Enclosures of the integrals that a proof needs, on any interval or on points.

An interval is cut into pieces. Beside an infinite end or a singular point, the variable is the
logarithm t of the distance. FLINT integrates up to some t, and `tails` bounds all that lies beyond.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
import sympy
from flint import acb, acb_mat, arb, fmpq
from gmpy2 import mpq

from symme._core.numbers import ONE, Exact, Objects, is_infinite, rational
from symme._core.progress import advance
from symme._core.threads import uses_sympy
from symme.errors import ConvergenceError
from symme.problem.domains import Points
from symme.problem.evaluation import Expressions, about_origin
from symme.problem.formulas import X
from symme.problem.problem import Problem
from symme.references import tails
from symme.references.balls import at_point, ball, constant, enclosure, fraction, polynomial
from symme.references.base import VERIFY

_MAX_EVALUATIONS = 300_000
_MAX_RADIUS = 1e-4
"""With a wider enclosure of an integral, the proof has no hope."""
_STEPS = sorted({0, *(int(1.4**n) for n in range(36))})
"""The values of t at which FLINT's integrals end. The last reaches a distance of 10**±56000."""
_LEAST_START = 3
"""The least t from which a tail is bounded."""

Table: TypeAlias = tuple[acb, list[acb]]
"""f, times the derivative of x by the variable of integration, and the φ, at one place."""


class Term(NamedTuple):
    """The product of some φ with f·exp(-c·φ), for every c whose entries lie within ±radius."""

    factors: tuple[int, ...]
    radius: arb


Integrator: TypeAlias = Callable[[Term, arb], arb]
"""Encloses the integral, or the sum, of a term to about a tolerance."""


@dataclass(frozen=True, eq=False)
class Family:
    """A density f and functions φ: first the basis in which f is varied, then any others."""

    problem: Problem
    weights: Objects
    """-log(f/q), as exact weights of 1 and the problem's independent functions."""
    basis: Objects
    """The same for each φ of the basis."""
    others: Expressions

    @property
    def rows(self) -> Objects:
        return np.vstack([self.weights, self.basis])

    @functools.cached_property
    def formulas(self) -> Expressions:
        """A factor of q, the logarithm of the rest of q, the problem's functions and the others."""
        prior, factor, rest = self.problem.prior, sympy.Integer(1), sympy.Integer(0)
        if prior is not None and prior.log_formula is not None:
            # A part that may vanish has no logarithm.
            on_points = isinstance(self.problem.domain, Points)
            for term in sympy.Add.make_args(prior.log_formula):
                if on_points or term.has(sympy.Piecewise):
                    factor *= sympy.piecewise_fold(sympy.exp(term))
                else:
                    rest += term
        return factor, rest, *self.problem.formulas, *self.others

    def value(self, term: Term, table: Table) -> acb:
        found, phi = table
        if not term.radius.is_zero():
            side = arb(0, term.radius)
            found *= sum((side * each for each in phi[: len(self.basis)]), acb(0)).exp()
        return math.prod((phi[index] for index in term.factors), start=found)

    def table(self, values: list[acb], combined: list[acb] | None = None) -> Table:
        """From the values of `formulas`, and perhaps of `rows`."""
        factor, rest, *own = values[: len(values) - len(self.others)]
        if combined is None:
            combined = (self._matrix * acb_mat(len(own) + 1, 1, [1, *own])).entries()
        exponent, *phi = combined
        return factor * (rest - exponent).exp(), phi + values[len(values) - len(self.others) :]

    @functools.cached_property
    def _matrix(self) -> acb_mat:
        return acb_mat([[ball(entry) for entry in row] for row in self.rows])


@uses_sympy
def integrator(family: Family, centre: float, spread: float) -> Integrator:
    """`centre` and `spread` say roughly where the mass is. They affect only the work."""
    if isinstance(family.problem.domain, Points):
        return _sums(family, family.problem.domain)
    pieces = list(_pieces(family, mpq(centre), mpq(2) ** math.floor(math.log2(spread))))
    return lambda term, tolerance: sum(piece(term, tolerance) for piece in pieces)


def unproven(cause: str = "") -> ConvergenceError:
    cause = cause or (
        "the rigorous bounds on the integrals stay too wide, as they do where terms of the"
        " exponent cancel heavily"
    )
    return ConvergenceError(
        f"No proof was found: {cause}. That does not show the answer wrong. Check it with ",
        VERIFY,
        ".",
    )


def _sums(family: Family, support: Points) -> Integrator:
    prior = family.problem.prior
    weights = np.full(len(support.values), ONE, dtype=object)
    if prior is not None and prior.weights is not None:
        weights = prior.weights
    elif prior is not None and prior.distribution is not None:
        weights[prior.logs(support.values) == -np.inf] = mpq(0)
    functions = [(formula, enclosure(formula)) for formula in family.formulas]
    tables = []
    for point, weight in zip(map(support.at, support.values), weights, strict=True):
        if weight:
            mass, phi = family.table([at_point(*pair, point) for pair in functions])
            tables.append((mass * ball(weight), phi))
    return lambda term, _: sum(family.value(term, table) for table in tables).real


def _pieces(family: Family, centre: Exact, spread: Exact) -> Iterator[Integrator]:
    """A tail on each side of each singular point and at each open end; and what lies between."""
    support = family.problem.support
    origins = {each.point: each.origin for each in family.problem.breaks if each.origin is not None}
    for pair in itertools.pairwise(sorted({support.lower, support.upper, *origins})):
        middle, ends = min(max(centre, pair[0]), pair[1]), []
        for end, side in zip(pair, (-1, 1), strict=True):
            if is_infinite(end):
                tail = _TailPiece(family, rational(middle), side * spread, 1)
            elif end in origins:
                tail = _TailPiece(family, origins[end], -side * min(spread, _quarter(*pair)), -1)
            else:
                ends.append(ball(end))
                continue
            ends.append(constant(tail.origin) + ball(tail.reach))
            yield tail
        yield functools.partial(_Piece(family, family.formulas, X, sympy.Integer(1)).over, *ends)


def _quarter(lower: Exact, upper: Exact) -> Exact:
    """A power of two that is at most a quarter of the width."""
    width = float(upper - lower)
    return mpq(2) ** (math.floor(math.log2(width)) - 2) if width < math.inf else math.inf


class _Piece:
    """FLINT's integration in a variable of which `formulas`, `x` and its `rate` are functions."""

    def __init__(
        self, family: Family, formulas: Expressions, x: sympy.Expr, rate: sympy.Expr
    ) -> None:
        self.family, self.x, self.rate = family, enclosure(x), enclosure(rate)
        self.polynomials = None
        if family.problem.has_power_moments:
            self.polynomials = list(map(polynomial, family.rows))
            formulas = formulas[:2] + formulas[2 + family.problem.size :]
        self.functions = list(map(enclosure, formulas))
        self.seen: dict[tuple[object, ...], Table] = {}

    def over(self, start: arb, stop: arb, term: Term, tolerance: arb) -> arb:
        advance()
        total = acb.integral(
            lambda z, analytic: self.family.value(term, self._table(z, analytic)),
            start,
            stop,
            rel_tol=tolerance,
            abs_tol=tolerance,
            eval_limit=_MAX_EVALUATIONS,
        ).real
        if not total.rad() < _MAX_RADIUS * max(1, abs(total.mid())):
            raise unproven()
        return total

    def _table(self, z: acb, analytic: bool) -> Table:
        parts = z.real.mid(), z.real.rad(), z.imag.mid(), z.imag.rad()
        key = (analytic, *(part.man_exp() for part in parts))
        if key not in self.seen:
            combined = None
            if self.polynomials is not None:
                x = self.x(z, analytic)
                combined = [function(x, analytic) for function in self.polynomials]
            mass, phi = self.family.table([each(z, analytic) for each in self.functions], combined)
            self.seen[key] = mass * self.rate(z, analytic), phi
        return self.seen[key]


class _TailPiece:
    """The part on which x = origin + reach·exp(direction·t), for t ≥ 0."""

    def __init__(self, family: Family, origin: sympy.Expr, reach: Exact, direction: int) -> None:
        self.family, self.origin, self.reach, self.direction = family, origin, reach, direction
        self.shifted = about_origin(family.formulas, origin)
        offset = rational(reach) * sympy.exp(direction * X)
        # With log(exp(t)) put as t, an integrand is analytic far from the real line.
        in_t = tuple(sympy.expand_log(each.xreplace({X: offset})) for each in self.shifted)
        self.near = _Piece(family, in_t, origin + offset, abs(offset))
        self.expansions = functools.cache(self._expansions)

    def __call__(self, term: Term, tolerance: arb) -> arb:
        for count, start in enumerate(_STEPS):
            try:
                if start >= _LEAST_START and (beyond := self._beyond(start, term)) < tolerance:
                    spans = itertools.pairwise(map(arb, _STEPS[: count + 1]))
                    return arb(0, beyond) + sum(self.near.over(*s, term, tolerance) for s in spans)
            except tails.UnboundedError:
                continue
        end = float(self.origin) if self.direction < 0 else math.copysign(math.inf, self.reach)
        raise unproven(
            f"the integrals have no rigorous bound towards x = {end:.6g}, as when the density"
            " barely decays there, or a function's growth is not known"
        )

    def _beyond(self, start: int, term: Term) -> arb:
        tail, factor, logarithm, phi = self.expansions(start)
        side = arb(0, term.radius)
        changes = [tails.scaled(each, side) for each in phi[: len(self.family.basis)]]
        product = functools.reduce(tails.times, (phi[index] for index in term.factors), factor)
        return tail.integral(product, tails.total([logarithm, *changes]))

    @uses_sympy
    def _expansions(
        self, start: int
    ) -> tuple[tails.Tail, tails.Series, tails.Series, list[tails.Series]]:
        """f·|dx/dt| as a factor and the logarithm of the rest; and the φ."""
        tail = tails.Tail(start, {tails.U.power(self.direction): fraction(self.reach)})
        factor, rest, *functions = map(tail.series, self.shifted)
        size = self.family.problem.size
        own = [{tails.LEVEL: fmpq(1)}, *functions[:size]]
        exponent, *phi = (
            tails.total(map(tails.scaled, own, map(fraction, row))) for row in self.family.rows
        )
        rate = {tails.LEVEL: ball(abs(self.reach)).log(), tails.T: fmpq(self.direction)}
        logarithm = tails.total([rest, tails.scaled(exponent, -1), rate])
        return tail, factor, logarithm, phi + functions[size:]
