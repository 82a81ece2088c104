"""Simplification that estimates its cost first, and gives up if that is too high."""

import itertools
import math

import sympy

# Within these sizes, SymPy expands or cancels an expression without a long wait.
MAX_TERMS = 400
MAX_DEGREE = 200
MAX_NODES = 150

LONGEST_EXACT = 1000
"""The largest numerator or denominator of a power to which a number is raised exactly."""
MAX_POWER = 100_000
"""A number to a higher power than this is too long to write out."""
DIGITS = 30
"""Of a float that stands for an exact number."""


class TooLarge(Exception):
    """The expression would take too long to expand."""


def is_long(expression: sympy.Expr) -> bool:
    nodes = itertools.islice(sympy.preorder_traversal(expression), MAX_NODES, None)
    return next(nodes, None) is not None


def masked(expression: sympy.Expr) -> tuple[sympy.Expr, dict[sympy.Expr, sympy.Expr]]:
    """Put a symbol for each part that is not rational. Return that, and each symbol's part."""
    names: dict[sympy.Expr, sympy.Expr] = {}

    def mask(part: sympy.Expr) -> sympy.Expr:
        if part.is_Rational or part.is_Symbol:
            return part
        if part.is_Add or part.is_Mul:
            return part.func(*map(mask, part.args))
        if part.is_Pow and part.exp.is_Integer:
            return mask(part.base) ** part.exp
        return names.setdefault(part, sympy.Dummy())

    return mask(expression), {name: part for part, name in names.items()}


def expanded(expression: sympy.Expr) -> sympy.Expr:
    """Products multiplied out, with the insides of functions and denominators left alone."""
    plain, parts = masked(expression)
    below = {p: sympy.Dummy() for p in plain.atoms(sympy.Pow) if p.exp < 0 and p.base.is_Add}
    plain = plain.xreplace(below)
    _require_small(plain)
    return sympy.expand(plain).xreplace({name: p for p, name in below.items()}).xreplace(parts)


def cancelled(expression: sympy.Expr) -> sympy.Expr:
    """One fraction in lowest terms, with common factors drawn out."""
    plain, parts = masked(expression)
    fraction = sympy.together(plain).as_numer_denom()
    for side in fraction:
        _require_small(side)
    top, bottom = sympy.cancel(fraction[0] / fraction[1]).as_numer_denom()
    forms = (sympy.factor_terms(s * top) / sympy.factor_terms(s * bottom) for s in (1, -1))
    return min(forms, key=sympy.count_ops).xreplace(parts)


def tidy(expression: sympy.Expr) -> sympy.Expr:
    """The shortest of a few equal forms."""
    if is_long(expression):
        return expression
    forms = [expression]
    for rewrite in (expanded, cancelled):
        try:
            forms.append(rewrite(expression))
        except TooLarge:
            continue
    return min(forms, key=sympy.count_ops)


def exponential(argument: sympy.Expr) -> sympy.Expr:
    """exp. SymPy turns exp(r·log(b)) into b**r however long r is, so a long r becomes a float."""
    terms = sympy.Add.make_args(sympy.S(argument))
    pairs = [term.as_coeff_Mul() for term in terms]
    if any(abs(c) > MAX_POWER and rest.is_number and rest.has(sympy.log) for c, rest in pairs):
        raise TooLarge
    return sympy.exp(
        sympy.Add(*((_float_if_long(c) if rest.has(sympy.log) else c) * rest for c, rest in pairs))
    )


def raised(base: sympy.Expr, power: sympy.Expr) -> sympy.Expr:
    """base**power. A long power becomes a float if the base has a numerical factor."""
    return base ** (_float_if_long(power) if base.as_coeff_Mul()[0] != 1 else power)


def digits_for(integer: int) -> int:
    """The digits that hold this integer, with `DIGITS` to spare. A digit is over three bits."""
    return DIGITS + integer.bit_length() // 3


def _float_if_long(number: sympy.Expr) -> sympy.Expr:
    if number.is_Rational and (longest := max(abs(number.p), number.q)) > LONGEST_EXACT:
        return sympy.Float(number, digits_for(longest))
    return number


def split_logarithm(product: sympy.Expr) -> sympy.Expr:
    """log of a product as a sum. Its derivatives are right whatever the signs of the factors."""
    pairs = (factor.as_base_exp() for factor in sympy.Mul.make_args(product))
    return sympy.Add(*(power * sympy.log(base) for base, power in pairs))


def _require_small(polynomial: sympy.Expr) -> None:
    terms, degree = _size(polynomial)
    if terms > MAX_TERMS or degree > MAX_DEGREE:
        raise TooLarge


def _size(part: sympy.Expr) -> tuple[int, int]:
    """Bounds on the number of terms and on the degree of the expansion."""
    if part.is_Pow:
        (terms, degree), power = _size(part.base), abs(int(part.exp))
        if power > MAX_DEGREE or terms > MAX_TERMS:
            raise TooLarge
        return math.comb(terms + power - 1, power), degree * power
    if not part.args:
        return 1, int(part.is_Symbol)
    counts, degrees = zip(*map(_size, part.args), strict=True)
    return (sum(counts), max(degrees)) if part.is_Add else (math.prod(counts), sum(degrees))
