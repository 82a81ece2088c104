"""Exact means of products of the constraints, under a density that is known in closed form."""

import functools
import math
from collections.abc import Callable

import sympy

from symme.deriving.algebra import expanded, substituted, tidy
from symme.deriving.forms import ClosedForm
from symme.deriving.integrals import pieces
from symme.deriving.partition import partition, written_out
from symme.deriving.signs import all_positive
from symme.deriving.special import derivative
from symme.deriving.statement import MAX_LISTED, Expressions, Statement
from symme.deriving.terms import Span, collect

Powers = tuple[int, ...]
Moment = Callable[[Powers], sympy.Expr | None]


def moments(base: Statement, closed: ClosedForm, functions: Expressions) -> Moment:
    """E[Π g_r**n_r] under the solution of `base`, or None where no rule gives it."""

    def product(powers: Powers) -> sympy.Expr:
        return sympy.Mul(*(g**n for g, n in zip(functions, powers, strict=True)))

    polynomial = all(function.is_polynomial(*base.variables) for function in functions)
    generated = functools.cache(
        lambda: _generated(base, closed, base.variables if polynomial else functions)
    )

    @functools.cache
    def moment(powers: Powers) -> sympy.Expr | None:
        if base.axes[0].discrete:
            if terms := written_out(closed.density * product(powers), base.axes[0], MAX_LISTED):
                return sympy.Add(*terms)
        elif (total := _integral(closed.density * product(powers), base)) is not None:
            return total
        if not polynomial:
            return generated()(powers)
        terms = sympy.Poly(expanded(product(powers)), *base.variables).terms()
        means = [generated()(degrees) for degrees, _ in terms]
        if None in means:
            return None
        return tidy(sympy.Add(*(c * mean for (_, c), mean in zip(terms, means, strict=True))))

    return moment


def _generated(base: Statement, closed: ClosedForm, generators: Expressions) -> Moment:
    """Moments as the derivatives of E[exp(Σ t·generator)] at zero."""
    ts = sympy.symbols(f"_tilt:{len(generators)}", real=True)
    zero = dict.fromkeys(ts, sympy.S.Zero)
    found = partition(base, sympy.Add(*(t * g for t, g in zip(ts, generators, strict=True))))
    if not found:
        return lambda _: None
    if all_positive(substituted(p, closed.solved | zero) for p in found.positive) == sympy.false:
        return lambda _: None

    @functools.cache
    def differentiated(powers: Powers) -> sympy.Expr:
        if not any(powers):
            return substituted(found.value, closed.solved)
        index = next(index for index, power in enumerate(powers) if power)
        lower = (*powers[:index], powers[index] - 1, *powers[index + 1 :])
        return expanded(derivative(differentiated(lower), ts[index]))

    def moment(powers: Powers) -> sympy.Expr | None:
        total, mass = (differentiated(n).xreplace(zero) for n in (powers, (0,) * len(ts)))
        mean = tidy(total / mass)
        return None if mean.has(sympy.nan, sympy.zoo, sympy.Derivative) else mean

    return moment


def _integral(integrand: sympy.Expr, base: Statement) -> sympy.Expr | None:
    """For sums of x**n·exp(c·x), between kinks and jumps. Sines and cosines are such sums."""
    total = integrand.rewrite([sympy.sin, sympy.cos, sympy.sinh, sympy.cosh], sympy.exp)
    for axis in reversed(base.axes):
        parts = pieces(total, Span(axis.variable, axis.lower, axis.upper)) or []
        integrals = [
            (coefficient, _exponential_monomial(function, span))
            for part, span in parts
            for constant, terms in [collect(part, span.x)]
            for function, coefficient in [(sympy.S.One, constant), *terms.items()]
            if coefficient != 0
        ]
        if not parts or any(integral is None for _, integral in integrals):
            return None
        total = sympy.Add(*(coefficient * integral for coefficient, integral in integrals))
    return sympy.expand(total.rewrite(sympy.cos)) if total.has(sympy.I) else tidy(total)


def _exponential_monomial(function: sympy.Expr, span: Span) -> sympy.Expr | None:
    x, degree, exponent = span.x, 0, sympy.S.Zero
    for factor in sympy.Mul.make_args(function):
        base, power = factor.as_base_exp()
        if base is sympy.E:
            exponent += power
        elif base == x and power.is_Integer and power > 0:
            degree += int(power)
        elif factor != 1:
            return None
    if (rate := tidy(exponent.diff(x))).has(x):
        return None
    antiderivative = x ** (degree + 1) / (degree + 1)
    if rate != 0:
        steps = range(degree + 1)
        antiderivative = sum(
            (-1) ** n * math.perm(degree, n) * x ** (degree - n) / rate ** (n + 1) for n in steps
        )
    antiderivative *= sympy.exp(exponent)
    total = sympy.S.Zero
    for end, sign in ((span.upper, 1), (span.lower, -1)):
        if not end.is_infinite:
            total += sign * antiderivative.xreplace({x: end})
        elif not (sign * rate).is_negative:
            return None
    return total
