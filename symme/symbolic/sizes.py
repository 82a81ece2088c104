"""Estimates of what a formula would cost to evaluate, made without evaluating it."""

import sympy

_ESTIMATE_DIGITS = 5
"""Enough to compare a constant with a limit."""


def magnitude(constant: sympy.Expr) -> sympy.Expr:
    """Roughly the absolute value, which may be far past the range of floats."""
    return abs(constant.evalf(_ESTIMATE_DIGITS))


def exponent_size(exponent: sympy.Expr) -> sympy.Expr:
    """The magnitude of an exponent's constant term, which SymPy would split off and evaluate."""
    return magnitude(exponent.as_coeff_Add()[0] if exponent.free_symbols else exponent)


def growth(formula: sympy.Expr) -> sympy.Expr | int:
    """The degree that the formula would have if every function of a symbol were the symbol."""
    if not formula.free_symbols:
        return 0
    if formula.is_Pow and formula.exp.is_number:
        return magnitude(formula.exp) * growth(formula.base)
    inner = [growth(argument) for argument in formula.args]
    return sum(inner) if formula.is_Mul else max(inner, default=1)


def constant_bits(formula: sympy.Expr) -> sympy.Expr | int:
    """About how many bits the formula's constant factor would have, once evaluated."""
    if formula.is_Rational:
        return abs(formula.p).bit_length() + formula.q.bit_length() - 2
    if formula.is_Add and formula.free_symbols:
        return 0
    if formula.is_Pow and formula.exp.is_number:
        return constant_bits(formula.base) * magnitude(formula.exp)
    if formula.is_Add or formula.is_Mul:
        return sum(map(constant_bits, formula.args))
    return 1 + abs(sympy.log(1 + magnitude(formula))) if formula.is_number else 0


def eager_coefficients(argument: sympy.Expr) -> list[sympy.Expr]:
    """The magnitudes of the constants that SymPy evaluates at once in a function of this argument.

    They are its constant terms, and each n in n·log(b), since exp(n·log(b)) becomes b**n.
    """
    return [
        magnitude(term if term.is_number else term.as_coeff_Mul()[0])
        for term in sympy.Add.make_args(argument)
        if term.is_number or term.has(sympy.log)
    ]
