"""Jaynes' argument, carried out by SymPy: from the Lagrangian to the dual and its derivatives."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import sympy

_F, _Q = sympy.symbols("f q", positive=True, cls=sympy.Dummy)
_ENTROPY_DENSITY = -_F * sympy.log(_F / _Q)


@dataclass(frozen=True)
class Jaynes:
    """The maximum-entropy problem for constraints E[g_r] = a_r, r = 1 … k.

    Equation numbers are those of Balestrino, Caiti, Noè and Parenti.
    """

    functions: tuple[sympy.Expr, ...]
    values: tuple[sympy.Expr, ...]
    multipliers: tuple[sympy.Symbol, ...]
    """λ0 … λk"""
    unknown: sympy.Expr
    """f(x)"""
    total: Callable[[sympy.Expr], sympy.Expr]
    """The integral, or the sum, over the support."""
    prior: sympy.Expr = sympy.S.One

    @functools.cached_property
    def entropy_density(self) -> sympy.Expr:
        return _ENTROPY_DENSITY.xreplace({_F: self.unknown, _Q: self.prior})

    @functools.cached_property
    def lagrangian(self) -> sympy.Expr:
        """The entropy (3), less a multiple of each constraint (1, 2).

        The mass has the multiplier λ0 - 1, so that no stray constant is left in (4).
        """
        return self.total(self.entropy_density) - sum(
            weight * (self.total(function * self.unknown) - value)
            for weight, function, value in self._terms
        )

    @functools.cached_property
    def variation(self) -> sympy.Expr:
        """δL/δf: no derivative of f appears, so it is the integrand's derivative by f."""
        penalty = sum(weight * function for weight, function, _ in self._terms)
        slope = sympy.diff(_ENTROPY_DENSITY, _F)
        return slope.xreplace({_F: self.unknown, _Q: self.prior}) - penalty

    @functools.cached_property
    def density(self) -> sympy.Expr:
        """Eq. 4: the f at which the variation vanishes."""
        log_ratio = sympy.Dummy(real=True)
        stationary = self.variation.xreplace({sympy.log(self.unknown / self.prior): log_ratio})
        slope = stationary.coeff(log_ratio)
        return self.prior * sympy.exp(-stationary.xreplace({log_ratio: 0}) / slope)

    @functools.cached_property
    def kernel(self) -> sympy.Expr:
        """The density without its normalising factor exp(-λ0)."""
        return self.density.xreplace({self.multipliers[0]: 0})

    @functools.cached_property
    def partition(self) -> sympy.Expr:
        """Eq. 5: Z = exp(λ0), the value that gives f a mass of 1."""
        return self.total(self.kernel)

    @functools.cached_property
    def dual(self) -> sympy.Expr:
        """The Lagrangian at the stationary f, with λ0 = log Z."""
        return self.dual_of(self.partition)

    def dual_of(self, partition: sympy.Expr) -> sympy.Expr:
        """The dual, given Z in any form."""
        # Placeholders keep SymPy from expanding the user's formulas, which may be of any size.
        values = tuple(sympy.Dummy() for _ in self.values)
        plain = replace(
            self,
            functions=tuple(sympy.Dummy() for _ in self.functions),
            values=values,
            prior=sympy.S.One,
        )
        penalty = sum(weight * function for weight, function, _ in plain._terms)
        # The integrand is f times this constant, and f has mass 1.
        constant = sympy.expand(-plain.density.as_base_exp()[1] - penalty)
        at_optimum = constant + sum(weight * value for weight, _, value in plain._terms)
        stated = dict(zip(values, self.values, strict=True))
        return sympy.expand(at_optimum).xreplace(
            {self.multipliers[0]: sympy.log(partition), **stated}
        )

    @functools.cached_property
    def gradient(self) -> sympy.Matrix:
        """∂Γ/∂λr. Setting it to zero gives the moment equations (6)."""
        return sympy.Matrix([self._differentiate(self.dual, m) for m in self.multipliers[1:]])

    @functools.cached_property
    def hessian(self) -> sympy.Matrix:
        size = len(self.functions)
        return sympy.Matrix(
            size, size, lambda r, s: self._differentiate(self.gradient[r], self.multipliers[s + 1])
        )

    @functools.cached_property
    def equations(self) -> tuple[sympy.Eq, ...]:
        """Eq. 6, for each r."""
        pairs = zip(self.gradient, self.values, strict=True)
        return tuple(sympy.Eq(value - slope, value, evaluate=False) for slope, value in pairs)

    @property
    def _terms(self) -> list[tuple[sympy.Expr, sympy.Expr, sympy.Expr]]:
        """The multiplier, function and value of each constraint, with the mass first."""
        weights = (self.multipliers[0] - 1, *self.multipliers[1:])
        return list(zip(weights, (1, *self.functions), (1, *self.values), strict=True))

    def _differentiate(self, expression: sympy.Expr, multiplier: sympy.Symbol) -> sympy.Expr:
        """Differentiate under the integral or sum, and leave it unevaluated."""
        totals = {total: sympy.Dummy() for total in expression.atoms(sympy.Integral, sympy.Sum)}
        outer = expression.xreplace(totals)
        derivative = sympy.diff(outer, multiplier)
        for total, name in totals.items():
            sign, inner = sympy.diff(total.function, multiplier).as_coeff_Mul()
            derivative += sympy.diff(outer, name) * sign * self.total(inner)
        return derivative.xreplace({name: total for total, name in totals.items()})


def multiplier_symbols(count: int) -> tuple[sympy.Symbol, ...]:
    """λ0 … λ_count"""
    return sympy.symbols(f"lambda_0:{count + 1}", real=True)


def generic(count: int) -> Jaynes:
    """The problem with unspecified functions g_r on [a, b], as the paper states it."""
    x, lower, upper = sympy.symbols("x a b", real=True)
    indices: Sequence[int] = range(1, count + 1)
    return Jaynes(
        functions=tuple(sympy.Function(f"g_{r}", real=True)(x) for r in indices),
        values=tuple(sympy.Symbol(f"a_{r}", real=True) for r in indices),
        multipliers=multiplier_symbols(count),
        unknown=sympy.Function("f", positive=True)(x),
        total=lambda integrand: sympy.Integral(integrand, (x, lower, upper)),
    )
