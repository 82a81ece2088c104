"""Formulas of several variables as sums of terms, most of them products of one factor per axis."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import sympy
from gmpy2 import mpq

from symme._core.linalg import eliminate, identity
from symme._core.numbers import ONE, ZERO, Exact, Objects
from symme.errors import InputError
from symme.problem.arguments import read_bound
from symme.problem.constraints import Formulas, Span, power_formulas
from symme.problem.domains import Box, Points, Support
from symme.problem.evaluation import Expressions
from symme.problem.formulas import X, indicator, is_whole_power, symbol
from symme.problem.limits import MAX_TERMS
from symme.problem.span import find_span, require_degree

Term = tuple[int, ...]
"""For each axis a power or, past the axis's degree, one of its other factors."""

_Sum = dict[tuple[Term, sympy.Expr], Exact]
"""The coefficient of each product of powers and a formula that is no polynomial."""

_Factor: TypeAlias = int | sympy.Expr
"""What a product has on one axis: a power, or a formula in x."""

_CANCELLED = mpq(10) ** -150
"""Irrational constants are held to more digits than this, so a sum this small is really zero."""


@dataclass(frozen=True, eq=False)
class Expansion:
    """Some formulas, as exact combinations of terms."""

    degrees: Term
    """For each axis, its highest power."""
    factors: tuple[Expressions, ...]
    """For each axis, its factors that are not powers, written in x."""
    terms: tuple[Term, ...]
    """The constant comes first."""
    extras: Expressions
    """The terms that are no such product."""
    coefficients: Objects
    """A row for 1 and for each formula; a column for each term, then for each extra."""
    prior_powers: Objects | None = None
    """The polynomial part of -log q, as another such row."""
    prior_rest: Expressions = ()
    """The other summands of -log q."""

    @property
    def polynomial(self) -> bool:
        return not (self.extras or any(self.factors) or self.prior_rest)

    @property
    def separable(self) -> bool:
        """Whether the terms and the prior are all products over the axes."""
        return not self.extras and all(len(part.free_symbols) == 1 for part in self.prior_rest)

    def parts(self, symbols: Expressions) -> Expressions:
        """The formulas in it that are no powers, in these variables."""
        pairs = zip(symbols, self.factors, strict=True)
        factors = (g.xreplace({X: s}) for s, own in pairs for g in own)
        return (*factors, *self.extras, *self.prior_rest)


@functools.lru_cache(maxsize=256)
def span_on_box(formulas: Expressions, box: Box) -> Span:
    """The independent formulas, and the linear relations that give the others."""
    expansion = expand(formulas, box)
    rows = expansion.coefficients
    if (np.count_nonzero(rows, axis=0) <= 1).all() and rows.any(axis=1).all():
        return Span(Formulas(formulas, expansion.polynomial), identity(len(rows)), is_identity=True)
    independent, _, transform = eliminate(rows, _CANCELLED)
    relations = tuple(transform[row] for row in range(len(rows)) if row not in independent)
    kept = tuple(formulas[row - 1] for row in independent[1:])
    matrix = identity(len(rows))[independent]
    return Span(Formulas(kept, expansion.polynomial), matrix, relations, not relations)


@functools.lru_cache(maxsize=256)
def expand(formulas: Expressions, box: Box, log_prior: sympy.Expr | None = None) -> Expansion:
    """The expansion of 1 and these formulas, and of any prior."""
    symbols = [symbol(name) for name in box.names]
    summands = () if log_prior is None else sympy.Add.make_args(-log_prior)
    rest = tuple(part for part in summands if not part.is_polynomial(*symbols))
    powers = [part for part in summands if part not in rest]
    expanded = (sympy.S.One, *formulas, *([sympy.Add(*powers)] if powers else []))
    sums = [_expand(formula, symbols) for formula in expanded]
    parts = {key: _separate(*key, symbols) for each in sums for key in each}
    extras = tuple(dict.fromkeys(part for part in parts.values() if not isinstance(part, list)))
    products = [part for part in parts.values() if isinstance(part, list)]
    degrees, factors, combinations = zip(
        *(_axis([part[i] for part in products], side) for i, side in enumerate(box.sides)),
        strict=True,
    )
    rows: list[dict[Term | sympy.Expr, Exact]] = [defaultdict(mpq) for _ in sums]
    for row, each in zip(rows, sums, strict=True):
        for key, coefficient in each.items():
            if not isinstance(part := parts[key], list):
                row[part] += coefficient
                continue
            on_axes = (own[factor] for own, factor in zip(combinations, part, strict=True))
            for choice in itertools.product(*on_axes):
                term, weights = zip(*choice, strict=True)
                row[term] += coefficient * math.prod(weights)
    terms = ordered({key for row in rows for key in row if isinstance(key, tuple)})
    table = np.array([[row.get(key, ZERO) for key in (*terms, *extras)] for row in rows], object)
    stated = table[: len(formulas) + 1]
    return Expansion(degrees, factors, terms, extras, stated, table[-1] if powers else None, rest)


def ordered(terms: Collection[Term]) -> tuple[Term, ...]:
    """By total degree, and within it from the first variable to the last."""
    _require_few(len(terms))
    return tuple(sorted(terms, key=lambda term: (sum(term), [-power for power in term])))


def moved(term: Term, axis: int, step: int) -> Term:
    """The term with its power on one axis changed by `step`."""
    return (*term[:axis], term[axis] + step, *term[axis + 1 :])


def multiplied(*terms: Term) -> Term:
    """The product of some products of powers."""
    return tuple(map(sum, zip(*terms, strict=True)))


@functools.lru_cache(maxsize=256)
def closure(terms: tuple[Term, ...], degrees: Term, *, sheared: bool) -> tuple[Term, ...]:
    """The terms, with all those that a shift of the variables, and perhaps a shear, makes."""
    found, waiting = set(terms), list(terms)
    while waiting:
        term = waiting.pop()
        for axis, power in enumerate(term):
            if power and (sheared or power <= degrees[axis]):
                lower = moved(term, axis, -1)
                made = {lower}
                if sheared:
                    made.update(moved(lower, earlier, 1) for earlier in range(axis))
                waiting += made - found
                found |= made
        _require_few(len(found))
    return ordered(found)


def _require_few(count: int) -> None:
    if count > MAX_TERMS:
        raise InputError(
            f"With the powers below them, these constraints have over {MAX_TERMS} terms. Use lower"
            " powers."
        )


def _axis(
    used: list[_Factor], side: Support
) -> tuple[int, Expressions, dict[_Factor, list[tuple[int, Exact]]]]:
    """An axis's degree, its independent factors, and each used one as a combination of them."""
    degree = max(each for each in used if isinstance(each, int))
    require_degree(degree)
    others = tuple(dict.fromkeys(each for each in used if not isinstance(each, int)))
    keys = [*range(degree + 1), *others]
    # On n points, the powers from the nth on follow from the lower ones.
    count = len(side.values) if isinstance(side, Points) else math.inf
    may_depend = others or degree >= count
    relations = find_span((*power_formulas(degree), *others), side).relations if may_depend else ()
    degree = int(min(degree, count - 1))
    redundant = {int(np.flatnonzero(relation)[-1]): relation for relation in relations}
    kept = [index for index in range(len(keys)) if index not in redundant]
    combinations = {keys[index]: [(place, ONE)] for place, index in enumerate(kept)}
    for last, relation in redundant.items():
        combinations[keys[last]] = [
            (place, -relation[index]) for place, index in enumerate(kept) if relation[index]
        ]
    return degree, tuple(keys[index] for index in kept[degree + 1 :]), combinations


def _separate(
    term: Term, rest: sympy.Expr, symbols: list[sympy.Symbol]
) -> list[_Factor] | sympy.Expr:
    """A list of each axis's power or factor; failing that, the whole product as a formula."""
    pieces = [] if rest == 1 else sympy.Mul.make_args(rest)
    if any(len(piece.free_symbols) > 1 for piece in pieces):
        return rest * sympy.Mul(*(s**power for s, power in zip(symbols, term, strict=True)))
    own = [[piece.xreplace({s: X}) for piece in pieces if piece.has(s)] for s in symbols]
    return [sympy.Mul(X**n, *mine) if mine else n for n, mine in zip(term, own, strict=True)]


def _expand(formula: sympy.Expr, symbols: list[sympy.Symbol]) -> _Sum:
    constant, one = (0,) * len(symbols), sympy.S.One
    if not formula.free_symbols:
        return {(constant, one): read_bound(formula, "A constant in a formula")}
    if formula.is_Symbol:
        return {(tuple(int(formula == s) for s in symbols), one): ONE}
    if formula.is_Add:
        total: _Sum = defaultdict(mpq)
        for argument in formula.args:
            for key, coefficient in _expand(argument, symbols).items():
                total[key] += coefficient
        return total
    if is_whole_power(formula):
        return functools.reduce(_times, [_expand(formula.base, symbols)] * int(formula.exp))
    if formula.is_Mul:
        return functools.reduce(_times, (_expand(factor, symbols) for factor in formula.args))
    condition = formula.args[0].cond if formula.is_Piecewise else None
    if isinstance(condition, sympy.And) and formula == indicator(condition):
        factors = map(indicator, condition.args)
        return functools.reduce(_times, (_expand(factor, symbols) for factor in factors))
    return {(constant, formula): ONE}


def _times(left: _Sum, right: _Sum) -> _Sum:
    product: _Sum = defaultdict(mpq)
    for ((a, f), c), ((b, g), d) in itertools.product(left.items(), right.items()):
        product[multiplied(a, b), f * g] += c * d
        _require_few(len(product))
    return product
