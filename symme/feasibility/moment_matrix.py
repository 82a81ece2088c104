"""Exact proofs that mixed moments are impossible.

A polynomial that is never negative on the box, and not zero, has a positive mean. The moment matrix
tests all squares at once; times the distance to a wall, it tests the box as well.
"""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from gmpy2 import mpq

from symme._core.linalg import identity, inverse
from symme._core.numbers import ONE, ZERO, Exact, Objects, is_infinite, show
from symme.errors import BoundaryRoundingError, InfeasibleError
from symme.feasibility.messages import undetermined
from symme.feasibility.separation import named, spelled
from symme.problem.domains import Box
from symme.problem.problem import Problem
from symme.problem.targets import ROUNDINGS
from symme.problem.terms import Expansion, Term, moved

Polynomial = dict[Term, Exact]


@functools.lru_cache(maxsize=256)
def known_powers(expansion: Expansion) -> dict[Term, list[tuple[int, Exact]]]:
    """Each product of powers whose mean is stated, as a sum of the independent functions."""
    stated, terms = expansion.coefficients, expansion.terms
    rows = {terms[0]: identity(len(stated))[0]}
    if len(stated) == len(terms) and not expansion.extras:
        rows = dict(zip(terms, inverse(stated), strict=True))
    for row, unit in zip(stated, identity(len(stated)), strict=True):
        if len(used := np.flatnonzero(row)) == 1 and used[0] < len(terms):
            rows[terms[used[0]]] = unit / row[used[0]]
    return {
        term: [(int(j), row[j]) for j in np.flatnonzero(row)]
        for term, row in rows.items()
        if all(np.less_equal(term, expansion.degrees))
    }


def known_means(problem: Problem, expansion: Expansion, order: float = math.inf) -> Polynomial:
    values = problem.independent_targets.values
    known = known_powers(expansion).items()
    return {t: sum(c * values[j] for j, c in row) for t, row in known if sum(t) <= order}


def require_possible(problem: Problem, expansion: Expansion, box: Box) -> None:
    """Raise if a polynomial that is never negative has a mean that is not surely positive."""
    if problem.targets.noise is not None:
        return
    known, means = known_powers(expansion), known_means(problem, expansion)
    doubt: Exception | None = None
    squares = (square for factor in _walls(box) for square in _least_squares(factor, means))
    for polynomial in itertools.chain(squares, _ranges(means, box)):
        weights = np.full(problem.size + 1, ZERO, dtype=object)
        for term, coefficient in polynomial.items():
            for j, share in known[term]:
                weights[j] += coefficient * share
        weights = weights @ problem.span.matrix
        weights /= abs(weights[1:]).max()
        mean, *roundings = weights @ problem.targets.table
        slack = ROUNDINGS * sum(map(abs, roundings))
        if mean <= -slack:
            raise _refusal(problem, weights, mean, certain=True)
        if mean <= 0 and max(map(sum, polynomial)) <= 2:
            doubt = _refusal(problem, weights, mean, certain=False)
        elif mean <= slack:
            doubt = doubt or undetermined(problem, "by any amount")
    if doubt:
        raise doubt


def _refusal(problem: Problem, weights: Objects, mean: Exact, certain: bool) -> InfeasibleError:
    message = (
        f"No density on {problem.domain} has these values. Almost everywhere on it,"
        f" {spelled(problem, weights, 10)} is over {show(-weights[0])}, but the values give it a"
        f" mean of {show(mean - weights[0])}."
    )
    if certain:
        message += " Check these values and the support."
    else:
        message += " The gap is within the rounding of floats; pass exact values, as strings."
    kind = InfeasibleError if certain else BoundaryRoundingError
    return kind(message, combination=named(problem, weights))


def _walls(box: Box) -> Iterator[Polynomial]:
    """1, the distance to each wall, and the product of each two of those."""
    none = (0,) * len(box)
    distances = [
        {moved(none, axis, 1): sign * ONE, none: -sign * end}
        for axis, side in enumerate(box.sides)
        for sign, end in ((1, side.lower), (-1, side.upper))
        if not is_infinite(end)
    ]
    yield {none: ONE}
    yield from distances
    yield from itertools.starmap(_times, itertools.combinations(distances, 2))


def _least_squares(factor: Polynomial, means: Polynomial) -> Iterator[Polynomial]:
    """factor·q² for the q of least mean with each leading power, as far as the means are known."""
    chosen: list[Term] = []
    for term in sorted(means, key=sum):
        if all(_added(term, other, f) in means for other in (*chosen, term) for f in factor):
            chosen.append(term)
    entries = [
        [sum(c * means[_added(a, b, f)] for f, c in factor.items()) for a in chosen] for b in chosen
    ]
    matrix, rows = np.array(entries, dtype=object), identity(len(chosen))
    for r in range(len(chosen)):
        q = dict(zip(chosen[: r + 1], rows[r], strict=False))
        if any(map(any, square := _times(factor, _times(q, q)))):
            yield square
        if matrix[r, r] <= 0:
            return
        shares = matrix[r + 1 :, r, None] / matrix[r, r]
        matrix[r + 1 :] -= shares * matrix[r]
        rows[r + 1 :] -= shares * rows[r]


def _ranges(means: Polynomial, box: Box) -> Iterator[Polynomial]:
    """How far each product of powers is from its least and its greatest value."""
    none = (0,) * len(box)
    for term in filter(any, means if box.bounded else ()):
        extremes = [
            [end**power for end in (side.lower, side.upper, min(max(ZERO, side.lower), side.upper))]
            for side, power in zip(box.sides, term, strict=True)
        ]
        values = [math.prod(corner) for corner in itertools.product(*extremes)]
        yield {term: ONE, none: -min(values)}
        yield {term: -ONE, none: max(values)}


def _added(*terms: Term) -> Term:
    return tuple(map(sum, zip(*terms, strict=True)))


def _times(left: Polynomial, right: Polynomial) -> Polynomial:
    product: dict[Any, Exact] = defaultdict(mpq)
    for (a, c), (b, d) in itertools.product(left.items(), right.items()):
        product[_added(a, b)] += c * d
    return product
