"""Formulas as trees of named operations, since SymPy's go beyond what the text reader takes.

A tree is rebuilt from the table below without evaluation. SymPy evaluates it later, in rewriting
and printing it, so constants that would take it unbounded time are refused here.
"""

import functools
import re
from typing import Any

import sympy
from gmpy2 import mpq
from sympy.codegen import cfunctions
from sympy.core.assumptions import _assume_defined
from sympy.functions.elementary.piecewise import ExprCondPair
from sympy.functions.special.polynomials import OrthogonalPolynomial

from symme._core.numbers import from_mp, rational
from symme._core.threads import uses_sympy
from symme.storage.fields import (
    EXACT,
    FLAG,
    TEXT,
    Field,
    FlawError,
    checked,
    listed,
    mapping,
    need,
    whole,
)
from symme.symbolic.notation import Indicator, X
from symme.symbolic.orthogonal import FAMILIES
from symme.symbolic.sizes import constant_bits, eager_coefficients, exponent_size, growth

_CONSTANTS = {
    "pi": sympy.pi,
    "e": sympy.E,
    "euler_gamma": sympy.EulerGamma,
    "golden_ratio": sympy.GoldenRatio,
    "catalan": sympy.Catalan,
    "i": sympy.I,
    "infinity": sympy.oo,
    "minus_infinity": -sympy.oo,
    "true": sympy.true,
    "false": sympy.false,
}
_STRUCTURE = {
    "+": sympy.Add,
    "*": sympy.Mul,
    "**": sympy.Pow,
    "<": sympy.StrictLessThan,
    "<=": sympy.LessThan,
    ">": sympy.StrictGreaterThan,
    ">=": sympy.GreaterThan,
    "==": sympy.Equality,
    "!=": sympy.Unequality,
    "case": ExprCondPair,
    "indicator": Indicator,
}
# Evaluating these costs little whatever their arguments.
_TAME = """And Or Not Xor ITE Piecewise Min Max Abs sign floor ceiling frac Mod Heaviside re im arg
    log sin cos tan cot sec csc sinc asin acos atan atan2 acot asec acsc tanh coth asinh acosh atanh
    acoth asech acsch erf erfc erfinv erfcinv LambertW"""
_GROWING = """exp sinh cosh sech csch gamma loggamma polygamma beta lowergamma uppergamma factorial
    binomial RisingFactorial FallingFactorial harmonic zeta polylog erfi Ei expint li Si Ci Shi Chi
    fresnels fresnelc besselj bessely besseli besselk airyai airybi airyaiprime airybiprime
    elliptic_k elliptic_e elliptic_f legendre chebyshevt chebyshevu hermite laguerre gegenbauer
    jacobi assoc_legendre assoc_laguerre"""
OPERATIONS: dict[str, type[sympy.Basic]] = (
    _STRUCTURE
    | {name.lower(): getattr(sympy, name) for name in (_TAME + " " + _GROWING).split()}
    | {name: getattr(cfunctions, name) for name in ("log1p", "log2", "log10", "expm1")}
)
_LIMITED = {*_GROWING.lower().split(), "expm1"}
_NAMES = {
    part: name for name, part in (*OPERATIONS.items(), *FAMILIES.items(), *_CONSTANTS.items())
}

# These limits are part of the format, so none may be lowered. They keep SymPy's work brief.
_MAX_ARGUMENT = 10**5
_MAX_BITS = 10**5
_MAX_DEGREE = 1000
_MAX_ROOT_DEGREE = 200
_MAX_DEPTH = 120
"""SymPy recurses several frames a level, and must stay within Python's recursion limit."""

_NAME = checked(TEXT, re.compile(r"[^\W\d]\w{0,99}").fullmatch, "the name of a symbol")
_FACT = checked(TEXT, _assume_defined.__contains__, "a fact about a symbol")
_FACTS = mapping(_FACT, FLAG)
_BITS = whole(1, _MAX_BITS)
_ROOT_INDEX = whole(0, _MAX_ROOT_DEGREE)
_POLYNOMIAL = listed(EXACT, 2, _MAX_ROOT_DEGREE + 1)


def _write(part: sympy.Basic) -> Any:
    if part.is_Rational:
        return EXACT.write(mpq(part.p, part.q))
    if part.is_Float:
        return ["float", EXACT.write(from_mp(part)), part._prec]
    if type(part) is sympy.Symbol:
        if part == sympy.Symbol(part.name, real=True):
            return ["symbol", part.name]
        return ["symbol", part.name, _FACTS.write(part._assumptions_orig)]
    if isinstance(part, sympy.CRootOf):
        coefficients = [mpq(c.p, c.q) for c in reversed(part.poly.all_coeffs())]
        return ["root", _POLYNOMIAL.write(coefficients), part.index]
    if name := _NAMES.get(type(part) if part.args else part):
        return [name, *map(_write, part.args)]
    raise FlawError(
        f"a formula has {type(part).__name__}, which a saved file cannot hold. Write it with the"
        " functions that docs/format.md lists"
    )


def _read(data: Any, depth: int = 0) -> sympy.Basic:
    if type(data) is not list:
        return rational(EXACT.read(data))
    need(depth < _MAX_DEPTH, "a formula is nested too deeply")
    match data:
        case ["float", value, bits]:
            return sympy.Float(rational(EXACT.read(value)), precision=_BITS.read(bits))
        case ["symbol", name]:
            return sympy.Symbol(_NAME.read(name), real=True)
        case ["symbol", name, facts]:
            return sympy.Symbol(_NAME.read(name), **_FACTS.read(facts))
        case ["root", coefficients, index]:
            powers = [rational(c) for c in reversed(_POLYNOMIAL.read(coefficients))]
            return sympy.CRootOf(sympy.Poly(powers, X), _ROOT_INDEX.read(index))
        case [str(name)] if name in _CONSTANTS:
            return _CONSTANTS[name]
        case [str(name), *rest] if name in OPERATIONS and rest:
            arguments = [_read(each, depth + 1) for each in rest]
            _require_cheap(name, arguments)
            options = {} if name == "case" else {"evaluate": False}
            unexpanded = name in FAMILIES and arguments[0].is_Integer and arguments[0] >= 0
            return (FAMILIES if unexpanded else OPERATIONS)[name](*arguments, **options)
    raise FlawError(f"a formula has the unknown part {data!r:.40}")


@uses_sympy
def _require_cheap(name: str, arguments: list[sympy.Expr]) -> None:
    """9**9**9, gamma(10**9) and exp(10**9·log(x)) are short to write and endless to evaluate."""
    fault = "a formula has too large a power, or too large a constant in a fast-growing function"
    if name == "**":
        base, exponent = arguments
        size = exponent_size(exponent)
        need(size * constant_bits(base) <= _MAX_BITS and size * growth(base) <= _MAX_DEGREE, fault)
    elif name in _LIMITED:
        polynomial = issubclass(OPERATIONS[name], OrthogonalPolynomial)
        limit = _MAX_DEGREE if polynomial else _MAX_ARGUMENT
        for argument in arguments:
            need(all(size <= limit for size in eager_coefficients(argument)), fault)


def _read_whole(data: Any) -> sympy.Expr:
    try:
        formula = _read(data)
    except (FlawError, MemoryError):
        raise
    except Exception as error:  # SymPy refuses wrong arguments with errors of many kinds.
        raise FlawError(f"a formula is malformed ({error!s:.80})") from None
    need(isinstance(formula, sympy.Expr), "a formula has no numerical value")
    return formula


@functools.lru_cache(maxsize=512)
def _write_whole(formula: sympy.Expr) -> Any:
    tree = _write(formula)
    need(_read_whole(tree) == formula, f"the formula {formula!s:.80} would not read back the same")
    return tree


EXPRESSION = Field(_write_whole, _read_whole)
"""In any symbols."""
FORMULA = checked(EXPRESSION, lambda formula: formula.free_symbols <= {X}, "a formula in x")
CONSTANT = checked(EXPRESSION, lambda formula: not formula.free_symbols, "a constant")
