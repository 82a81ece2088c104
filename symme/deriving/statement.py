"""A problem in which any number may be a symbol: its axes, and Jaynes' argument on them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import sympy

from symme.symbolic.jaynes import Jaynes, multiplier_symbols
from symme.symbolic.notation import Entry, OpenSum

Expressions = tuple[sympy.Expr, ...]

# Past these limits a derivation is too long to typeset or to read.
MAX_LISTED = 1000
MAX_VARIABLES = 6

_POSITIVE_IN_A_PRIOR = (sympy.factorial, sympy.binomial)
_INDEX = sympy.Symbol("i", integer=True)
_UNKNOWN = sympy.Function("f", positive=True)
WEIGHT = sympy.Function("q", positive=True)


@dataclass(frozen=True)
class Axis:
    """A variable, on an interval, on the integers between two ends, or on listed points."""

    variable: sympy.Symbol
    lower: sympy.Expr
    upper: sympy.Expr
    discrete: bool = False
    listed: tuple[sympy.Expr, ...] = ()
    weights: tuple[sympy.Expr, ...] = ()

    def total(self, term: sympy.Expr) -> sympy.Expr:
        """The integral or the sum of the term over this axis, unevaluated."""
        summation = OpenSum if term.has(_UNKNOWN) else sympy.Sum
        if not self.listed:
            kind = summation if self.discrete else sympy.Integral
            return kind(term, (self.variable, self.lower, self.upper))
        return summation(self.at(term, _INDEX), (_INDEX, 1, len(self.listed)))

    def at(self, term: sympy.Expr, index: sympy.Expr | int) -> sympy.Expr:
        """The term at the listed point of this index, counted from 1."""
        tables = {self.variable: ("X", self.listed), WEIGHT(self.variable): ("q", self.weights)}
        return term.xreplace(
            {
                old: Entry(sympy.Symbol(name), sympy.Tuple(*values), index)
                for old, (name, values) in tables.items()
                if values
            }
        )


@dataclass(frozen=True)
class Statement:
    jaynes: Jaynes
    axes: tuple[Axis, ...]

    @property
    def prior_formula(self) -> sympy.Expr | None:
        """None if the prior is a weight for each listed point."""
        return None if self.axes[0].weights else self.jaynes.prior

    @property
    def variables(self) -> tuple[sympy.Symbol, ...]:
        return tuple(axis.variable for axis in self.axes)

    @property
    def shaping(self) -> list[sympy.Symbol]:
        """The parameters on which Z depends."""
        ends = (part for axis in self.axes for part in (axis.lower, axis.upper, *axis.listed))
        free = sympy.Tuple(*self.jaynes.functions, self.jaynes.prior, *ends).free_symbols
        return list(sympy.ordered(free - set(self.variables)))

    @property
    def parameters(self) -> list[sympy.Symbol]:
        """Every symbol of the user's but the variables."""
        return list(sympy.ordered(sympy.Tuple(*self.jaynes.values, *self.shaping).free_symbols))

    @property
    def log_prior(self) -> sympy.Expr:
        """log q, as a sum over its factors. The base of an even power is in absolute value."""
        logs = []
        for factor in sympy.Mul.make_args(self.jaynes.prior):
            base, power = factor.as_base_exp()
            if base.is_negative:
                return sympy.log(self.jaynes.prior)
            plain = not power.is_even or isinstance(base, _POSITIVE_IN_A_PRIOR)
            logs.append(power * sympy.log(base if plain else abs(base)))
        return sympy.Add(*logs)

    @property
    def exponent(self) -> sympy.Expr:
        """log q - Σ λr·gr"""
        pairs = zip(self.jaynes.multipliers[1:], self.jaynes.functions, strict=True)
        return self.log_prior - sympy.Add(*(m * function for m, function in pairs))

    def replaced(self, parts: Mapping[sympy.Expr, sympy.Expr]) -> "Statement":
        """The same problem, with these expressions for some parameters."""

        def put(expressions: Iterable[sympy.Expr]) -> Expressions:
            return tuple(expression.xreplace(parts) for expression in expressions)

        axes = tuple(
            replace(
                a,
                lower=a.lower.xreplace(parts),
                upper=a.upper.xreplace(parts),
                listed=put(a.listed),
            )
            for a in self.axes
        )
        jaynes = self.jaynes
        return statement_of(put(jaynes.functions), put(jaynes.values), axes, *put([jaynes.prior]))

    def shannon_entropy(self, relative: sympy.Expr, density: sympy.Expr) -> sympy.Expr:
        """The entropy relative to the prior, less the mean of log q under this density."""
        prior = self.jaynes.prior
        if not prior.has(*self.variables):
            return relative - sympy.log(prior)
        return relative - self.jaynes.total(density * sympy.log(prior))


def statement_of(
    functions: Expressions, values: Expressions, axes: tuple[Axis, ...], prior: sympy.Expr | None
) -> Statement:
    """The first axis's weights, if it has any, take the place of the prior."""

    def total(term: sympy.Expr) -> sympy.Expr:
        for axis in reversed(axes):
            term = axis.total(term)
        return term

    weight = WEIGHT(axes[0].variable) if axes[0].weights else prior
    unknown = _UNKNOWN(*(axis.variable for axis in axes))
    multipliers = multiplier_symbols(len(functions))
    return Statement(Jaynes(functions, values, multipliers, unknown, total, weight), axes)
