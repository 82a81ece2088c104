"""Simplification that estimates its cost first, and gives up if that is too high."""

import collections
import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Mapping

import sympy

# Within these sizes, SymPy expands or cancels an expression without a long wait.
MAX_TERMS = 400
MAX_DEGREE = 200
MAX_NODES = 300

_MAX_MULTIPLE = 12
"""Up to this n, exp(n·u) is taken for a power of exp(u), so that it can cancel."""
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
    """Put a symbol for each part that is not rational. Return that, and each symbol's part.

    The names are fixed, since SymPy's choice among equal forms follows their order.
    """
    names: dict[sympy.Expr, sympy.Expr] = {}

    def mask(part: sympy.Expr) -> sympy.Expr:
        if part.is_Rational or part.is_Symbol:
            return part
        if part.is_Add or part.is_Mul:
            return part.func(*map(mask, part.args))
        if part.is_Pow and part.exp.is_Integer:
            return mask(part.base) ** part.exp
        if part.func is sympy.exp:
            count, unit = part.args[0].as_coeff_Mul()
            if count.is_Integer and count != 1 and abs(count) <= _MAX_MULTIPLE and unit != 1:
                return mask(sympy.exp(unit)) ** count
        return names.setdefault(part, sympy.Symbol(f"_part{len(names):04}"))

    return mask(expression), {name: part for part, name in names.items()}


def expanded(expression: sympy.Expr) -> sympy.Expr:
    """Products multiplied out, with the insides of functions and denominators left alone."""
    plain, parts = masked(expression)
    below = {p: sympy.Dummy() for p in plain.atoms(sympy.Pow) if p.exp < 0 and p.base.is_Add}
    plain = plain.xreplace(below)
    _require_small(plain)
    return sympy.expand(plain).xreplace({name: p for p, name in below.items()}).xreplace(parts)


@functools.lru_cache(maxsize=4096)
def factors(expression: sympy.Expr) -> list[tuple[sympy.Expr, int]]:
    """A rational number, and then the factors, each with its power."""
    plain, parts = masked(expression)
    top, bottom = sympy.together(plain).as_numer_denom()
    try:
        if is_long(plain):
            raise TooLarge
        _require_small(top)
        _require_small(bottom)
    except TooLarge:
        return [(sympy.S.One, 1), (expression, 1)]
    number, powers = sympy.S.One, collections.Counter[sympy.Expr]()
    for side, sign in ((top, 1), (bottom, -1)):
        for part in sympy.Mul.make_args(side):
            base, count = (part, 1) if part.is_number else part.as_base_exp()
            content, irreducible = _irreducible(base)
            number *= content ** (sign * count)
            powers.update({factor: int(n * sign * count) for factor, n in irreducible})
    for power in (1, -1):  # A sum such as 1 + t + … + t**5 reads better whole.
        sums = [factor for factor, count in powers.items() if count == power and factor.is_Add]
        if len(sums) > 2 and len(sympy.Tuple(*sums).free_symbols) == 1:
            whole = sympy.expand(sympy.Mul(*sums))
            if not _is_difference(whole):
                powers.update(dict.fromkeys(sums, -power) | {whole: power})
    found = [(factor.xreplace(parts), power) for factor, power in powers.items() if power]
    return [(number, 1), *found]


@functools.lru_cache(maxsize=4096)
def _irreducible(polynomial: sympy.Expr) -> tuple[sympy.Expr, list[tuple[sympy.Expr, int]]]:
    if polynomial.is_Symbol:
        return sympy.S.One, [(polynomial, 1)]
    if polynomial.is_number:
        return polynomial, []
    symbols = sorted(polynomial.free_symbols, key=str)
    content, parts = sympy.Poly(polynomial, *symbols).factor_list()
    return content, [(part.as_expr(), power) for part, power in parts]


def factored(expression: sympy.Expr) -> sympy.Expr:
    """The product of `factors`, with a minus sign taken into a difference if there is one."""
    (number, _), *others = factors(expression)
    for index, (factor, power) in enumerate(others):
        if number < 0 and power % 2 and factor.is_Add and _is_difference(factor):
            number, others[index] = -number, (-factor, power)
    return number * sympy.Mul(*(factor**power for factor, power in others))


def _is_difference(total: sympy.Expr) -> bool:
    return any(term.could_extract_minus_sign() for term in total.args)


@functools.lru_cache(maxsize=4096)
def tidy(expression: sympy.Expr) -> sympy.Expr:
    """The shortest of a few equal forms."""
    if expression.is_Atom or is_long(expression):
        return expression
    forms = [expression, _without_negated_sums(expression)]
    for rewrite in (expanded, factored):
        with contextlib.suppress(TooLarge):
            forms.append(rewrite(expression))
    return min(forms, key=_cost)


def _without_negated_sums(product: sympy.Expr) -> sympy.Expr:
    """-(-a - b)·c as (a + b)·c"""
    parts = sympy.Mul.make_args(product)
    for index, part in enumerate(parts):
        if part.is_Add and all(term.could_extract_minus_sign() for term in part.args):
            return sympy.Mul(-1, *parts[:index], -part, *parts[index + 1 :])
    return product


def _cost(expression: sympy.Expr) -> int:
    """The operations, where a fraction within a denominator counts three times."""
    below = [p.base for p in expression.atoms(sympy.Pow) if p.exp.is_negative and p.base.is_Add]
    nested = sum(p.exp.is_negative is True for base in below for p in base.atoms(sympy.Pow))
    return sympy.count_ops(expression) + 2 * nested


def substituted(
    expression: sympy.Expr,
    values: Mapping[sympy.Expr, sympy.Expr],
    simplify: Callable[[sympy.Expr], sympy.Expr] = tidy,
) -> sympy.Expr:
    """Put the values in, and simplify the inside of each function and root that they reach."""

    def put(part: sympy.Expr) -> sympy.Expr:
        if part in values:
            return values[part]
        if not part.has(*values):
            return part
        if part.is_Add or part.is_Mul or (part.is_Pow and part.exp.is_Integer):
            return part.func(*map(put, part.args))
        inside = [simplify(put(a)) if isinstance(a, sympy.Expr) else put(a) for a in part.args]
        if part.is_Pow:
            return raised(*inside)
        return exponential(*inside) if part.func is sympy.exp else part.func(*inside)

    return put(expression)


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


def fresh_name(choices: Iterable[str], taken: Iterable[sympy.Symbol]) -> str:
    """The first of the choices that no taken symbol has; failing that, one with a subscript."""
    used = {symbol.name for symbol in taken}
    first, *others = choices
    numbered = (f"{first}_{index}" for index in itertools.count(1))
    return next(name for name in itertools.chain([first], others, numbered) if name not in used)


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
