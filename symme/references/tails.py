"""Rigorous bounds on formulas, and on integrals of them, over the whole of a tail.

A tail, towards infinity or a singular point, is the range t ≥ T of a variable for which u = exp(t)
is the distance or its reciprocal. There a formula is a sum of terms c·exp(k·u)·u**a·t**b. The k, a
and b are exact. Each c is exact too, or is a ball that holds some function of t for every t ≥ T.
"""

import functools
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

import sympy
from flint import acb, arb, fmpq

from symme._core.numbers import from_mp
from symme.problem.formulas import X
from symme.references.balls import constant, enclosure, fraction, operation_of


class Growth(NamedTuple):
    """exp(k·u)·u**a·t**b. Of two, the one that sorts later is larger in the end."""

    k: fmpq
    a: fmpq
    b: fmpq

    def times(self, other: "Growth") -> "Growth":
        return Growth(self.k + other.k, self.a + other.a, self.b + other.b)

    def power(self, exponent: fmpq | int) -> "Growth":
        return Growth(self.k * exponent, self.a * exponent, self.b * exponent)


Series: TypeAlias = dict[Growth, fmpq | arb]

_0, _1 = fmpq(0), fmpq(1)
LEVEL, U, T = Growth(_0, _0, _0), Growth(_0, _1, _0), Growth(_0, _0, _1)

_BOUNDED = sympy.sin | sympy.cos | sympy.tanh | sympy.atan | sympy.erf | sympy.erfc
"""Each of these lies within ±2 on the real line."""
_REWRITTEN = {
    sympy.cosh: lambda z: (sympy.exp(z) + sympy.exp(-z)) / 2,
    sympy.sinh: lambda z: (sympy.exp(z) - sympy.exp(-z)) / 2,
    sympy.cot: lambda z: sympy.cos(z) * sympy.Pow(sympy.sin(z), -1),
    sympy.asinh: lambda z: sympy.sign(z) * sympy.log(abs(z) + sympy.sqrt(z**2 + 1)),
    sympy.acosh: lambda z: sympy.log(z + sympy.sqrt(z**2 - 1)),
    sympy.atanh: lambda z: (sympy.log(1 + z) - sympy.log(1 - z)) / 2,
}
"""For an argument that grows, or comes to where the function is singular."""


class UnboundedError(ArithmeticError):
    """No bound was found on this tail. One may be found on a tail that starts further out."""


def total(parts: Iterable[Series]) -> Series:
    found: Series = {}
    for part in parts:
        for growth, factor in part.items():
            found[growth] = found.get(growth, _0) + factor
    # A ball equals 0 only if it is exactly 0.
    return {growth: factor for growth, factor in found.items() if not factor == 0}  # noqa: SIM201


def times(left: Series, right: Series) -> Series:
    return total({g.times(h): c * d for h, d in right.items()} for g, c in left.items())


def scaled(series: Series, factor: fmpq | arb | int) -> Series:
    return times(series, {LEVEL: factor})


class Tail:
    """The arithmetic of series for t ≥ `start` ≥ 3, where x is the given series."""

    def __init__(self, start: int, x: Series) -> None:
        self.start, self.x = arb(start), x

    def integral(self, factor: Series, exponent: Series) -> arb:
        """A bound on ∫ |factor|·exp(exponent) dt over the tail."""
        if not factor:
            return arb(0)
        growth, size = self._leading(factor)
        logarithm = total([exponent, self._log({growth: _1})])
        rate = -self._greatest(times(logarithm, {T.power(-1): _1}))
        if not rate > 0:
            raise UnboundedError
        return (abs(size) * (-rate * self.start).exp() / rate).upper()

    def series(self, formula: sympy.Expr) -> Series:
        if formula == X:
            return self.x
        if formula.is_Rational or formula.is_Float:
            return total([{LEVEL: _fraction(formula)}])
        if not formula.has(X):
            return {LEVEL: constant(formula)}
        if isinstance(formula, sympy.Piecewise):
            return self.series(next(part for part, where in formula.args if self._holds(where)))
        parts = [self.series(part) for part in formula.args]
        if formula.is_Add:
            return total(parts)
        if formula.is_Mul:
            return functools.reduce(times, parts)
        if formula.is_Pow and (formula.exp.is_Rational or formula.exp.is_Float):
            return self._power(parts[0], _fraction(formula.exp))
        if formula.is_Pow:
            return self._exp(times(parts[1], self._log(parts[0])))
        if isinstance(formula, sympy.Max | sympy.Min):
            side = 1 if isinstance(formula, sympy.Max) else -1
            return functools.reduce(
                lambda a, b: a if self._sign(total([a, scaled(b, -1)])) == side else b, parts
            )
        if len(parts) != 1:
            raise UnboundedError
        return self._function(formula, parts[0])

    def _function(self, call: sympy.Expr, argument: Series) -> Series:
        if isinstance(call, sympy.log):
            return self._log(argument)
        if isinstance(call, sympy.Abs):
            return scaled(argument, self._sign(argument))
        if isinstance(call, sympy.sign):
            return total([{LEVEL: fmpq(self._sign(argument))}])
        growth = max(argument, default=LEVEL)
        if growth < LEVEL and (near := self._near_zero(call.func, argument)) is not None:
            return near
        if isinstance(call, sympy.exp):
            return self._exp(argument)
        if growth <= LEVEL:
            value = operation_of(call)(False, acb(self._range(argument)))
            if value.is_finite():
                return {LEVEL: value.real}
        if isinstance(call, _BOUNDED):
            return {LEVEL: arb(0, 2)}
        if call.func in _REWRITTEN:
            return self.series(_REWRITTEN[call.func](call.args[0]))
        raise UnboundedError

    def _near_zero(self, function: sympy.FunctionClass, small: Series) -> Series | None:
        """φ(0) + z·φ'(ζ), by the mean value theorem, if φ is analytic there and φ(0) is exact."""
        around = acb(self._range(small))
        if not (function(0).is_Rational and operation_of(function(X))(True, around).is_finite()):
            return None
        slope = enclosure(function(X).diff(X))(around, True).real
        return total([{LEVEL: _fraction(function(0))}, scaled(small, slope)])

    def _holds(self, condition: sympy.Basic) -> bool:
        if condition.is_Relational:
            return bool(condition.func(self._sign(self.series(condition.lhs - condition.rhs)), 0))
        return bool(condition.func(*map(self._holds, condition.args)))

    def _power(self, base: Series, exponent: fmpq) -> Series:
        if exponent.q == 1 and exponent >= 0:
            return functools.reduce(times, [base] * int(exponent.p), {LEVEL: _1})
        growth, factor = self._leading(base)
        if exponent.q == 1 and self._sign(base):
            return {growth.power(exponent): factor ** int(exponent.p)}
        if not factor > 0:
            raise UnboundedError
        return {growth.power(exponent): arb(factor) ** arb(exponent)}

    def _log(self, series: Series) -> Series:
        growth, factor = self._leading(series)
        if not factor > 0:
            raise UnboundedError
        # log(t)/t falls for t ≥ 3.
        log_t = {T: growth.b * arb(0).union(self.start.log() / self.start)}
        return total([{U: growth.k, T: growth.a, LEVEL: arb(factor).log()}, total([log_t])])

    def _exp(self, series: Series) -> Series:
        k, a = series.get(U, _0), series.get(T, _0)
        rest = {growth: factor for growth, factor in series.items() if growth not in (U, T)}
        if isinstance(k, fmpq) and isinstance(a, fmpq) and max(rest, default=LEVEL) <= LEVEL:
            return {Growth(k, a, _0): self._range(rest).exp()}
        return {LEVEL: arb(0).union(self._greatest(series).exp())}

    def _sign(self, series: Series) -> int:
        if not series:
            return 0
        _, factor = self._leading(series)
        if not (factor > 0 or factor < 0):
            raise UnboundedError
        return 1 if factor > 0 else -1

    def _leading(self, series: Series) -> tuple[Growth, fmpq | arb]:
        """The whole series as one term."""
        if len(series) <= 1:
            return next(iter(series.items()), (LEVEL, _0))
        growth = max(series)
        return growth, self._range(times(series, {growth.power(-1): _1}))

    def _range(self, series: Series) -> arb:
        """A ball that holds every value of a series whose terms do not grow."""
        found = arb(0)
        for growth, factor in series.items():
            found += factor * (1 if growth == LEVEL else arb(0).union(self._at_start(growth)))
        return found

    def _greatest(self, series: Series) -> arb:
        """An upper bound."""
        if max(series, default=LEVEL) <= LEVEL:
            return self._range(series).upper()
        growth, factor = self._leading(series)
        if not factor < 0:
            raise UnboundedError
        return (arb(factor).upper() / self._at_start(growth.power(-1)).upper()).upper()

    def _at_start(self, growth: Growth) -> arb:
        """The greatest value of a term that falls throughout the tail."""
        (k, a, b), t = growth, self.start
        greatest_slope = k * t.exp() + (max(a, _0) if k else a) + max(b, _0) / t
        if not (growth < LEVEL and greatest_slope <= 0):
            raise UnboundedError
        return (k * t.exp() + a * t + b * t.log()).exp()


def _fraction(number: sympy.Expr) -> fmpq:
    return fraction(from_mp(number) if number.is_Float else number)
