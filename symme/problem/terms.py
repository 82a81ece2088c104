"""Formulas of several variables as sums of terms, most of them products of one factor per axis."""

import functools
import itertools
import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy
from gmpy2 import mpq

from symme._core.linalg import eliminate, identity
from symme._core.numbers import ONE, ZERO, Exact, Objects
from symme.errors import InputError
from symme.problem.arguments import read_bound
from symme.problem.constraints import Formulas, Span, power_formulas
from symme.problem.domains import Box
from symme.problem.evaluation import Expressions
from symme.problem.formulas import X, indicator, is_whole_power, symbol
from symme.problem.limits import MAX_TERMS
from symme.problem.span import find_span, require_degree

Term = tuple[int, ...]
"""For each axis a power or, past the axis's degree, one of its other factors."""
_Sum = dict[tuple[Term, Any], Exact]
"""The coefficient of each product of powers and a formula that is no polynomial."""


@dataclass(frozen=True, eq=False)
class Expansion:
    degrees: Term
    factors: tuple[Expressions, ...]
    """For each axis, its factors that are not powers, written in x."""
    terms: tuple[Term, ...]
    """The constant comes first."""
    extras: Expressions
    """The terms that are no such product."""
    coefficients: Objects
    """A row for 1 and for each formula; a column for each term, then for each extra."""

    @property
    def polynomial(self) -> bool:
        return not (self.extras or any(self.factors))


@functools.lru_cache(maxsize=256)
def span_on_box(formulas: Expressions, box: Box) -> Span:
    expansion = expand(formulas, box)
    rows = expansion.coefficients
    if (np.count_nonzero(rows, axis=0) <= 1).all() and rows.any(axis=1).all():
        return Span(Formulas(formulas, expansion.polynomial), identity(len(rows)), is_identity=True)
    independent, _, transform = eliminate(rows, mpq(10) ** -150)
    relations = tuple(transform[row] for row in range(len(rows)) if row not in independent)
    kept = tuple(formulas[row - 1] for row in independent[1:])
    matrix = identity(len(rows))[independent]
    return Span(Formulas(kept, expansion.polynomial), matrix, relations, not relations)


@functools.lru_cache(maxsize=256)
def expand(formulas: Expressions, box: Box) -> Expansion:
    symbols = [symbol(name) for name in box.names]
    sums = [_expand(formula, symbols) for formula in (sympy.S.One, *formulas)]
    parts = {key: _separate(*key, symbols) for each in sums for key in each}
    extras = tuple(dict.fromkeys(part for part in parts.values() if not isinstance(part, list)))
    products = [part for part in parts.values() if isinstance(part, list)]
    degrees, factors, meanings = zip(
        *(_axis([part[i] for part in products], side) for i, side in enumerate(box.sides)),
        strict=True,
    )
    rows: list[dict[Any, Exact]] = [defaultdict(mpq) for _ in sums]
    for row, each in zip(rows, sums, strict=True):
        for key, coefficient in each.items():
            if not isinstance(part := parts[key], list):
                row[part] += coefficient
                continue
            for choice in itertools.product(*(m[f] for m, f in zip(meanings, part, strict=True))):
                term, weights = zip(*choice, strict=True)
                row[term] += coefficient * math.prod(weights)
    terms = ordered({key for row in rows for key in row if isinstance(key, tuple)})
    table = [[row.get(key, ZERO) for key in (*terms, *extras)] for row in rows]
    return Expansion(degrees, factors, terms, extras, np.array(table, dtype=object))


def ordered(terms: Any) -> tuple[Term, ...]:
    """By total degree, and within it from the first variable to the last."""
    require_few(len(terms))
    return tuple(sorted(terms, key=lambda term: (sum(term), [-power for power in term])))


def require_few(count: int) -> None:
    if count > MAX_TERMS:
        raise InputError(
            f"With the powers below them, these constraints have over {MAX_TERMS} terms. Use lower"
            " powers."
        )


def _axis(
    used: list[Any], side: Any
) -> tuple[int, Expressions, dict[Any, list[tuple[int, Exact]]]]:
    """An axis's degree, its independent factors, and each used one as a combination of them."""
    degree = max(each for each in used if isinstance(each, int))
    require_degree(degree)
    others = tuple(dict.fromkeys(each for each in used if not isinstance(each, int)))
    keys = [*range(degree + 1), *others]
    relations = find_span((*power_formulas(degree), *others), side).relations if others else ()
    redundant = {int(np.flatnonzero(relation)[-1]): relation for relation in relations}
    kept = [index for index in range(len(keys)) if index not in redundant]
    meanings = {keys[index]: [(place, ONE)] for place, index in enumerate(kept)}
    for last, relation in redundant.items():
        meanings[keys[last]] = [
            (place, -relation[index]) for place, index in enumerate(kept) if relation[index]
        ]
    return degree, tuple(keys[index] for index in kept[degree + 1 :]), meanings


def _separate(term: Term, rest: Any, symbols: list[Any]) -> Any:
    """A list of each axis's power or factor; failing that, the whole product as a formula."""
    pieces = [] if rest == 1 else sympy.Mul.make_args(rest)
    if any(len(piece.free_symbols) > 1 for piece in pieces):
        return rest * sympy.Mul(*(s**power for s, power in zip(symbols, term, strict=True)))
    own = [[piece.xreplace({s: X}) for piece in pieces if piece.has(s)] for s in symbols]
    return [sympy.Mul(X**n, *mine) if mine else n for n, mine in zip(term, own, strict=True)]


def _expand(formula: Any, symbols: list[Any]) -> _Sum:
    none, one = (0,) * len(symbols), sympy.S.One
    if not formula.free_symbols:
        return {(none, one): read_bound(formula, "A constant in a formula")}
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
    parts = formula.args if formula.is_Mul else ()
    if formula.is_Piecewise and formula == indicator(condition := formula.args[0].cond):
        parts = tuple(map(indicator, condition.args)) if isinstance(condition, sympy.And) else ()
    if parts:
        return functools.reduce(_times, (_expand(part, symbols) for part in parts))
    return {(none, formula): ONE}


def _times(left: _Sum, right: _Sum) -> _Sum:
    product: _Sum = defaultdict(mpq)
    for ((a, f), c), ((b, g), d) in itertools.product(left.items(), right.items()):
        product[tuple(map(sum, zip(a, b, strict=True))), f * g] += c * d
        require_few(len(product))
    return product


def moved(term: Term, axis: int, step: int) -> Term:
    return (*term[:axis], term[axis] + step, *term[axis + 1 :])
