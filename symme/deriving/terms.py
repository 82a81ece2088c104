"""An exponent as a sum of terms, and the result of integrating or summing its exponential."""

from dataclasses import dataclass, replace

import sympy

from symme.deriving.algebra import expanded, exponential, raised, tidy
from symme.deriving.document import Sentence
from symme.deriving.statement import Expressions

Terms = dict[sympy.Expr, sympy.Expr]
"""The coefficient of each function of the variable in an exponent."""


@dataclass(frozen=True)
class Span:
    """A variable and its ends."""

    x: sympy.Symbol
    lower: sympy.Expr
    upper: sympy.Expr

    @property
    def finite_ends(self) -> list[sympy.Expr]:
        return [end for end in (self.lower, self.upper) if not end.is_infinite]

    def side_of(self, point: sympy.Expr) -> int | None:
        """The sign of x - point, if it is known to be the same throughout."""
        if (self.lower - point).is_extended_nonnegative:
            return 1
        return -1 if (point - self.upper).is_extended_nonnegative else None


@dataclass(frozen=True)
class Evaluated:
    """An integral or sum in closed form, with the family that it belongs to and its steps."""

    value: sympy.Expr
    family: str | None
    method: tuple[Sentence, ...]
    positive: Expressions = ()
    """What must be positive for convergence."""
    removable: Expressions = ()
    """Where one of these is zero, the value is the formula's limit."""
    edges: Expressions = ()
    """Those of `positive` at whose zero the integral and the means may all stay finite."""
    shapes: Expressions = ()
    """The family's shape parameters."""

    def scaled(self, constant: sympy.Expr) -> "Evaluated":
        """This times exp(constant), with a single exponential and one power of each base."""
        powers = {sympy.E: sympy.S.Zero}
        factors = [factor.as_base_exp() for factor in sympy.Mul.make_args(self.value)]
        for term in sympy.Add.make_args(constant):
            power, rest = term.as_independent(sympy.log, as_Add=False)
            factors.append((rest.args[0], power) if rest.func is sympy.log else (sympy.E, term))
        for base, power in factors:
            powers[base] = powers.get(base, 0) + power
        front = exponential(tidy(powers.pop(sympy.E)))
        return replace(
            self, value=front * sympy.Mul(*(raised(b, tidy(n)) for b, n in powers.items()))
        )


DIVERGENT = Evaluated(sympy.S.One, None, (), (sympy.S.Zero,))
"""Its condition for convergence can never hold."""


def combined(
    parts: list[Evaluated], value: sympy.Expr, family: str | None, *opening: Sentence
) -> Evaluated:
    """A value made of several parts, which needs all that they need."""

    def gathered(name: str) -> tuple[sympy.Expr, ...]:
        return tuple(dict.fromkeys(item for part in parts for item in getattr(part, name)))

    shapes = parts[0].shapes if len(parts) == 1 else gathered("shapes")
    positive, removable, edges = map(gathered, ("positive", "removable", "edges"))
    method = (*opening, *gathered("method"))
    return Evaluated(value, family, method, positive, removable, edges, shapes)


def collect(exponent: sympy.Expr, x: sympy.Symbol) -> tuple[sympy.Expr, Terms]:
    """The part of the exponent that is free of x, and its other terms."""
    terms: Terms = {}
    for term in sympy.Add.make_args(expanded(exponent)):
        coefficient, function = term.as_independent(x, as_Add=False)
        function = function if coefficient != 0 else sympy.S.One
        terms[function] = terms.get(function, 0) + coefficient
    constant = terms.pop(sympy.S.One, sympy.S.Zero)
    tidied = {function: tidy(terms[function]) for function in sympy.ordered(terms)}
    return constant, {function: value for function, value in tidied.items() if value != 0}


def line(expression: sympy.Expr, x: sympy.Symbol) -> tuple[sympy.Expr, sympy.Expr] | None:
    """The slope and the root, if the expression is linear in x."""
    constant, terms = collect(expression, x)
    return (terms[x], tidy(-constant / terms[x])) if set(terms) == {x} else None


def sign_of(expression: sympy.Expr) -> int | None:
    return 1 if expression.is_positive else -1 if expression.is_negative else None
