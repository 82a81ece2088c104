"""Formulas as functions, in float64 and in mpmath.

Beside a singular point p a formula is rewritten in the offset x - p. That keeps log(1 - x)
accurate at 1 - 1e-200, where a density such as (1 - x)**-0.9 still has mass.
"""

import functools
from collections.abc import Callable
from typing import Any

import mpmath
import numpy as np
import sympy
from gmpy2 import mpq
from sympy.printing.pycode import MpmathPrinter

from symme._core.numbers import Context, Floats, to_pair
from symme._core.threads import uses_sympy
from symme.errors import InputError
from symme.problem.formulas import X, is_whole_power, power, replaced
from symme.symbolic.orthogonal import FAMILIES

Expressions = tuple[sympy.Expr, ...]

_LOGADDEXP, _HORNER = sympy.Function("logaddexp"), sympy.Function("horner")
_LOG_GAMMA, _GAMMA_SIGN = sympy.Function("gammaln"), sympy.Function("gamma_sign")
_GAMMAS = sympy.factorial, sympy.gamma, sympy.binomial

_CANCELLING_DEGREE = 8
"""From this degree up, the terms of a polynomial may cancel by thousands."""


def float_table(formulas: Expressions, x: Floats, origin: sympy.Expr | None = None) -> Floats:
    """Each formula (a row) at origin + x. NaN marks a value that is not real."""
    return _tabulate(_float_function(formulas, origin), len(formulas), [x])


def float_rows(formulas: Expressions, symbols: Expressions, coordinates: list[Floats]) -> Floats:
    """`float_table` for several variables, whose coordinates broadcast."""
    return _tabulate(_float_function(formulas, None, symbols), len(formulas), coordinates)


def _tabulate(function: Callable[..., Any], count: int, coordinates: list[Floats]) -> Floats:
    table = np.empty((count, *np.broadcast(*coordinates).shape))
    with np.errstate(all="ignore"):
        for row, values in enumerate(function(*coordinates)):
            if np.iscomplexobj(values):
                values = np.where(values.imag == 0, values.real, np.nan)
            table[row] = values
    return table


@functools.lru_cache(maxsize=512)
@uses_sympy
def mp_function(
    formulas: Expressions,
    mp: Context,
    origin: sympy.Expr | None = None,
    symbols: Expressions = (X,),
) -> Callable[..., list[Any]]:
    """The formulas at origin + x, at the precision of `mp`.

    lambdify's own "mpmath" module would compute in the global context.
    """
    printer = MpmathPrinter({"fully_qualified_modules": False, "allow_unknown_functions": True})
    function = _lambdify(list(about_origin(formulas, origin)), [_names(mp)], printer, symbols)

    def evaluate(*x: Any) -> list[Any]:
        try:
            return [mp.convert(value) for value in function(*x)]
        except (ZeroDivisionError, TypeError):  # a pole, or a comparison of complex numbers
            return [mp.nan] * len(formulas)
        except NameError as error:
            raise InputError(f"mpmath cannot evaluate a formula: {error}.") from None

    return evaluate


@functools.lru_cache(maxsize=512)
@uses_sympy
def _float_function(
    formulas: Expressions, origin: sympy.Expr | None, symbols: Expressions = (X,)
) -> Callable[..., Any]:
    shifted = [
        # NumPy takes an integer past 64 bits for an object.
        formula.xreplace({n: sympy.Float(n, 20) for n in formula.atoms(sympy.Rational) if _long(n)})
        for formula in map(_stable, about_origin(formulas, origin))
    ]
    called = {type(call).__name__ for f in shifted for call in f.atoms(sympy.Function)}
    special = any(not hasattr(np, name.lower()) for name in called - {"Piecewise", "horner"})
    # SymPy prints "and" and "or" as a reduction over a tuple, which does not broadcast.
    spread = any(formula.has(sympy.And, sympy.Or) for formula in shifted)
    modules = [
        {"horner": _horner, "gamma_sign": _gamma_sign},
        *(["scipy"] if special else []),
        "numpy",
    ]
    function = _lambdify(shifted, modules, None, symbols)

    def evaluate(*x: Floats) -> Any:
        try:
            return function(*(np.broadcast_arrays(*x) if spread else x))
        except (NameError, TypeError, ArithmeticError) as error:
            raise InputError(f"NumPy and SciPy cannot evaluate a formula: {error}.") from None

    return evaluate


def _stable(formula: sympy.Expr) -> sympy.Expr:
    """The formula in a form that neither cancels nor overflows where its value does not."""
    nested = {total: form for total in formula.atoms(sympy.Add) if (form := _as_horner(total))}
    return _without_overflow(replaced(formula, nested))


def _as_horner(total: sympy.Expr) -> sympy.Expr | None:
    """A long polynomial in one expression, such as a Chebyshev polynomial, for `_horner`."""
    constant, rest = total.as_coeff_Add()
    terms = [term.as_coeff_Mul() for term in sympy.Add.make_args(rest)]
    highest = max(
        (part for _, part in terms if is_whole_power(part)), key=lambda p: p.exp, default=None
    )
    if highest is None or highest.exp < _CANCELLING_DEGREE or len(terms) < 3:
        return None
    # SymPy multiplies out the first power, so what is left over must be linear in the base.
    base, coefficients, others = highest.base, [constant] + [0] * int(highest.exp), []
    for coefficient, part in terms:
        if is_whole_power(part) and part.base == base:
            coefficients[int(part.exp)] += coefficient
        else:
            others.append(coefficient * part)
    rest = sympy.Add(*others)
    slope = sympy.cancel(rest.as_coeff_Add()[1] / base.as_coeff_Add()[1])
    if slope.is_Rational:
        coefficients[0] -= slope * base.as_coeff_Add()[0]
        coefficients[1], rest = slope, 0
    if not all(sympy.sympify(each).is_Rational for each in coefficients):
        return None
    pairs = (to_pair(mpq(int(each.p), int(each.q))) for each in map(sympy.Rational, coefficients))
    return _HORNER(base, *(sympy.Float(part, 20) for pair in pairs for part in pair)) + rest


def _horner(x: Floats, *parts: float) -> Floats:
    """The polynomial whose coefficients, from the constant up, are pairs of these floats."""
    from symme._core.horner import pair_horner

    x = np.asarray(x, np.float64)
    return pair_horner(np.array(parts, np.float64).reshape(-1, 2), x.flatten()).reshape(x.shape)


def _without_overflow(formula: sympy.Expr) -> sympy.Expr:
    """With log(1 + exp(x)) and its kin written so that the exponential is never taken."""
    logs = [part for part in formula.atoms(sympy.log) if part.has(sympy.exp, sympy.cosh, *_GAMMAS)]
    return replaced(formula, {part: _log_of(part.args[0]) for part in logs}) if logs else formula


def _log_of(value: sympy.Expr) -> sympy.Expr:
    if isinstance(value, sympy.exp):
        return _without_overflow(value.args[0])
    if isinstance(value, sympy.cosh):
        argument = _without_overflow(value.args[0])
        return _LOGADDEXP(argument, -argument) - sympy.log(2)
    if (split := _log_of_gammas(value)) is not None:
        return split
    if value.is_Pow and value.base.is_positive:
        return value.exp * _log_of(value.base)
    if (value.is_Add or value.is_Mul) and all(part.is_nonnegative for part in value.args):
        add = _LOGADDEXP if value.is_Add else sympy.Add
        return functools.reduce(add, map(_log_of, value.args))
    return sympy.log(_without_overflow(value), evaluate=False)


def _log_of_gammas(value: sympy.Expr) -> sympy.Expr | None:
    """The logarithm of a product that has factorials among its factors. They overflow past 170."""
    logs, rest = [], []
    for factor in sympy.Mul.make_args(value):
        base, exponent = factor.as_base_exp()
        if not (isinstance(base, _GAMMAS) and base.free_symbols):
            rest.append(factor)
            continue
        top, *chosen = (each + int(base.func is not sympy.gamma) for each in base.args)
        powers = [(top, 1), *((each, -1) for k in chosen for each in (k, top - k + 1))]
        logs += [exponent * sign * _LOG_GAMMA(argument) for argument, sign in powers]
        rest.append(sympy.Mul(*(_GAMMA_SIGN(argument) for argument, _ in powers)) ** exponent)
    if not logs:
        return None
    positive = [factor for factor in rest if factor.is_positive]
    signed = sympy.Mul(*(factor for factor in rest if not factor.is_positive))
    return sympy.Add(*logs, *map(_log_of, positive), sympy.log(signed, evaluate=False))


def _gamma_sign(x: Floats) -> Floats:
    """At a pole it is 1, since only a reciprocal of 0 can give the logarithm a value there."""
    return np.where((x > 0) | (x % 1 == 0) | (np.floor(x) % 2 == 0), 1.0, -1.0)


@functools.lru_cache(maxsize=64)
def _names(mp: Context) -> dict[str, Any]:
    names = {name: getattr(mp, name) for name in dir(mpmath) if hasattr(mp, name)}
    return names | {name: family.at for name, family in FAMILIES.items()}


def _lambdify(
    formulas: list[sympy.Expr], modules: Any, printer: Any = None, symbols: Expressions = (X,)
) -> Any:
    try:
        # A variable's name must not hide a function that the generated code calls.
        hidden = symbols != (X,)
        return sympy.lambdify(
            symbols, formulas, modules, printer, dummify=hidden, docstring_limit=0
        )
    except (NotImplementedError, KeyError):
        raise InputError(
            f"One of the formulas {formulas!s:.200} cannot be evaluated as numbers. Write it with"
            " elementary or SciPy's special functions."
        ) from None


def _long(number: sympy.Rational) -> bool:
    return max(abs(number.p), number.q).bit_length() > 62


@functools.lru_cache(maxsize=512)
def about_origin(formulas: Expressions, origin: sympy.Expr | None) -> Expressions:
    """The formulas with x standing for the offset from the origin."""
    if origin is None:
        return formulas

    def shift(part: Any) -> Any:
        if not part.has(X):
            return part
        if part.is_Add and part.is_polynomial(X):
            return sympy.expand(part.xreplace({X: X + origin}))
        if part == X:
            return X + origin
        if part.is_Relational:
            return part.func(shift(part.lhs - part.rhs), 0)
        arguments = [shift(argument) for argument in part.args]
        if isinstance(part, sympy.Function) and len(arguments) == 1 and arguments[0].is_Mul:
            arguments = [sympy.expand_mul(arguments[0])]
        return power(*arguments) if part.is_Pow else part.func(*arguments)

    return tuple(map(shift, formulas))
