"""Formulas in ball arithmetic, in the form that FLINT's rigorous integration needs.

Each function takes a complex ball. Its result encloses the formula on the ball's real points. With
`analytic` set the result is finite only if the formula continues analytically over the whole ball,
and then encloses that continuation: the error bounds of the integration rest on this.
"""

import functools
import math
import operator
from collections.abc import Callable

import sympy
from flint import acb, acb_poly, arb, fmpq

from symme._core.numbers import Exact, Objects, from_mp, rational
from symme.problem.formulas import X
from symme.references.base import out_of_scope

Enclosure = Callable[[acb, bool], acb]
Condition = Callable[[acb, bool], bool | None]
"""Gives None where the ball is too wide to tell."""

_UNKNOWN = acb(math.nan, math.nan)
# At a pole a ball becomes infinite by itself.
_MEROMORPHIC = {"exp", "sin", "cos", "tan", "cot", "sinh", "cosh", "tanh", "erf", "erfc", "gamma"}
# Regions that no branch cut enters. A comparison of balls is true only if it is certain.
_CUT_FREE: dict[str, Callable[[acb], bool]] = {
    **dict.fromkeys(("log", "lgamma"), lambda z: z.real > 0),
    "acosh": lambda z: z.real > 1,
    **dict.fromkeys(("asin", "acos", "atanh"), lambda z: abs(z.real) < 1),
    **dict.fromkeys(("atan", "asinh"), lambda z: abs(z.imag) < 1 or abs(z.real) > 0),
}
_PIECEWISE = {"Abs": "real_abs", "sign": "real_sgn", "floor": "real_floor", "ceiling": "real_ceil"}
_CONSTANTS = {sympy.pi: arb.pi, sympy.E: arb.const_e, sympy.EulerGamma: arb.const_euler}


def fraction(value: Exact) -> fmpq:
    return fmpq(int(value.numerator), int(value.denominator))


def ball(value: Exact) -> arb:
    return arb(fraction(value))


def constant(formula: sympy.Expr) -> arb:
    return enclosure(formula)(_UNKNOWN, False).real


def polynomial(coefficients: Objects) -> Enclosure:
    """A polynomial, expanded about each ball's centre so that cancellation does not widen it."""
    series = acb_poly([acb(ball(each)) for each in coefficients])
    return lambda z, _: series(acb_poly([z.mid(), 1]))(z - z.mid())


def at_point(formula: sympy.Expr, function: Enclosure, point: Exact) -> acb:
    """The formula at a rational. One that lies on a jump is put in exactly."""
    value = function(acb(ball(point)), True)
    if value.is_finite():
        return value
    return enclosure(formula.xreplace({X: rational(point)}))(_UNKNOWN, False)


def enclosure(formula: sympy.Expr) -> Enclosure:
    """The formula as a function of balls, with constants at FLINT's present precision."""
    if formula == X:
        return lambda z, _: z
    if formula.is_Float:
        return enclosure(rational(from_mp(formula)))
    if formula.is_Rational or formula in _CONSTANTS:
        value = acb(ball(formula) if formula.is_Rational else _CONSTANTS[formula]())
        return lambda z, _: value
    if isinstance(formula, sympy.Piecewise):
        return _piecewise([(enclosure(part), _condition(where)) for part, where in formula.args])
    operation, parts = operation_of(formula), [enclosure(part) for part in formula.args]

    def evaluate(z: acb, analytic: bool) -> acb:
        values = [part(z, analytic) for part in parts]
        return operation(analytic, *values) if all(map(acb.is_finite, values)) else _UNKNOWN

    return evaluate


def operation_of(formula: sympy.Expr) -> Callable[..., acb]:
    """The formula's outermost function, of the flag `analytic` and the balls of its arguments."""
    name = type(formula).__name__.replace("loggamma", "lgamma")
    if name in ("Add", "Mul"):
        combine = operator.add if name == "Add" else operator.mul
        return lambda _, *values: functools.reduce(combine, values)
    if name == "Pow" and formula.exp.is_Integer:
        power = int(formula.exp)
        return lambda _, base, exponent: base**power
    if name == "Pow":
        return lambda _, base, exponent: base**exponent if base.real > 0 else _UNKNOWN
    if name in ("Max", "Min"):
        choose = acb.real_max if name == "Max" else acb.real_min
        return lambda analytic, *values: functools.reduce(
            lambda left, right: choose(left, right, analytic), values
        )
    if name in _PIECEWISE:
        return lambda analytic, z: getattr(z, _PIECEWISE[name])(analytic)
    if name in _MEROMORPHIC:
        return lambda _, z: getattr(z, name)()
    if name in _CUT_FREE and len(formula.args) == 1:
        return lambda _, z: getattr(z, name)() if _CUT_FREE[name](z) else _UNKNOWN
    raise out_of_scope(f"{formula!s:.60}, for which it has no rigorous bounds")


def _piecewise(pieces: list[tuple[Enclosure, Condition]]) -> Enclosure:
    def evaluate(z: acb, analytic: bool) -> acb:
        values = []
        for part, condition in pieces:
            holds = condition(z, analytic)
            if holds is None and analytic:
                break
            if holds is not False:
                values.append(part(z, analytic))
            if holds:
                return functools.reduce(acb.union, values)
        return _UNKNOWN

    return evaluate


def _condition(condition: sympy.Basic) -> Condition:
    if condition in (sympy.true, sympy.false):
        return lambda z, _: bool(condition)
    if condition.is_Relational:
        difference = enclosure(condition.lhs - condition.rhs)
        above, below = (bool(condition.func(side, 0)) for side in (1, -1))

        def compare(z: acb, analytic: bool) -> bool | None:
            value = difference(z, analytic).real
            return above if value > 0 else below if value < 0 else None

        return compare
    if not isinstance(condition, sympy.And | sympy.Or | sympy.Not):
        raise out_of_scope(f"{condition!s:.60}, for which it has no rigorous bounds")
    parts = [_condition(part) for part in condition.args]
    join = {sympy.And: all, sympy.Or: any, sympy.Not: lambda one: not one[0]}[condition.func]

    def decide(z: acb, analytic: bool) -> bool | None:
        values = [part(z, analytic) for part in parts]
        return None if None in values else join(values)

    return decide
