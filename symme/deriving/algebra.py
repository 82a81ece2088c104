"""Algebra whose cost is known beforehand, so that it can be declined."""

import itertools
import math
from typing import Any

import sympy

MOST_TERMS = 400
MOST_NODES = 150
LONGEST_EXACT = 1000
"""The largest numerator or denominator of a power to which a number is raised exactly."""
DIGITS = 30


class TooLarge(Exception):
    """The expression would take too long to expand."""


def is_long(expression: Any) -> bool:
    nodes = itertools.islice(sympy.preorder_traversal(expression), MOST_NODES, None)
    return next(nodes, None) is not None


def masked(expression: Any) -> tuple[Any, dict[Any, Any]]:
    """A rational function of symbols, and what each new symbol stands for."""
    names: dict[Any, Any] = {}

    def mask(part: Any) -> Any:
        if part.is_Rational or part.is_Symbol:
            return part
        if part.is_Add or part.is_Mul:
            return part.func(*map(mask, part.args))
        if part.is_Pow and part.exp.is_Integer:
            return mask(part.base) ** part.exp
        return names.setdefault(part, sympy.Dummy())

    return mask(expression), {name: part for part, name in names.items()}


def expanded(expression: Any) -> Any:
    """Products multiplied out, with the insides of functions and denominators left alone."""
    plain, parts = masked(expression)
    below = {p: sympy.Dummy() for p in plain.atoms(sympy.Pow) if p.exp < 0 and p.base.is_Add}
    plain = plain.xreplace(below)
    _require_small(plain)
    return sympy.expand(plain).xreplace({name: p for p, name in below.items()}).xreplace(parts)


def cancelled(expression: Any) -> Any:
    """One fraction in lowest terms, with common factors drawn out."""
    plain, parts = masked(expression)
    fraction = sympy.together(plain).as_numer_denom()
    for side in fraction:
        _require_small(side)
    top, bottom = sympy.cancel(fraction[0] / fraction[1]).as_numer_denom()
    forms = (sympy.factor_terms(s * top) / sympy.factor_terms(s * bottom) for s in (1, -1))
    return min(forms, key=sympy.count_ops).xreplace(parts)


def tidy(expression: Any) -> Any:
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


def exponential(argument: Any) -> Any:
    """exp. SymPy turns exp(r·log(b)) into b**r however long r is, so a long r becomes a float."""
    terms = sympy.Add.make_args(sympy.S(argument))
    pairs = [term.as_coeff_Mul() for term in terms]
    if any(
        abs(c) > 100 * LONGEST_EXACT and rest.is_number and rest.has(sympy.log) for c, rest in pairs
    ):
        raise TooLarge
    return sympy.exp(
        sympy.Add(*((_short(c) if rest.has(sympy.log) else c) * rest for c, rest in pairs))
    )


def raised(base: Any, power: Any) -> Any:
    """base**power, with the same care if the base has a numerical factor."""
    return base ** (_short(power) if base.as_coeff_Mul()[0] != 1 else power)


def _short(number: Any) -> Any:
    if number.is_Rational and (longest := max(abs(number.p), number.q)) > LONGEST_EXACT:
        return sympy.Float(number, DIGITS + longest.bit_length() // 3)
    return number


def split_logarithm(product: Any) -> Any:
    """log of a product as a sum. Its derivatives are right whatever the signs of the factors."""
    pairs = (factor.as_base_exp() for factor in sympy.Mul.make_args(product))
    return sympy.Add(*(power * sympy.log(base) for base, power in pairs))


def _require_small(polynomial: Any) -> None:
    terms, degree = _size(polynomial)
    if terms > MOST_TERMS or degree > 200:
        raise TooLarge


def _size(part: Any) -> tuple[int, int]:
    """Bounds on the number of terms and on the degree of the expansion."""
    if part.is_Pow:
        (terms, degree), power = _size(part.base), abs(int(part.exp))
        if power > 200 or terms > MOST_TERMS:
            raise TooLarge
        return math.comb(terms + power - 1, power), degree * power
    if not part.args:
        return 1, int(part.is_Symbol)
    counts, degrees = zip(*map(_size, part.args), strict=True)
    return (sum(counts), max(degrees)) if part.is_Add else (math.prod(counts), sum(degrees))
