"""Exact proofs that mixed moments are impossible.

A polynomial that is never negative on the box, and not zero, has a positive mean. The moment matrix
tests all squares at once; times the distance to a wall, it tests the box as well.
"""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from gmpy2 import mpq

from symme._core.linalg import identity, inverse
from symme._core.numbers import ONE, ZERO, Exact, Floats, Objects, is_infinite, to_float, to_floats
from symme.errors import SymmeError
from symme.feasibility.messages import below_its_bound, undetermined
from symme.problem.domains import Box
from symme.problem.problem import Problem
from symme.problem.targets import ROUNDINGS
from symme.problem.terms import Expansion, Term, moved, multiplied

Polynomial = dict[Term, Exact]

_FLOAT_ERROR = 1e-12
"""Far more than floats lose of an eigenvalue of a matrix with a unit diagonal."""


@functools.lru_cache(maxsize=256)
def _known_powers(expansion: Expansion) -> dict[Term, list[tuple[int, Exact]]]:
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
    """The mean of each product of powers, up to this total degree, that the values give."""
    values = problem.independent_targets.values
    known = _known_powers(expansion).items()
    return {t: sum(c * values[j] for j, c in row) for t, row in known if sum(t) <= order}


def require_possible(problem: Problem, expansion: Expansion) -> None:
    """Raise if a polynomial that is never negative has a mean that is not surely positive."""
    if problem.targets.noise is not None:
        return
    known, means = _known_powers(expansion), known_means(problem, expansion)
    box = problem.box
    rounding_error: SymmeError | None = None
    radii = ROUNDINGS * abs(to_floats(problem.independent_targets.table[:, 1:])).sum(axis=1)
    doubts = {t: sum(abs(to_float(c)) * radii[j] for j, c in row) for t, row in known.items()}
    squares = (square for wall in _walls(box) for square in _least_squares(wall, means, doubts))
    for polynomial in itertools.chain(squares, _ranges(means, box)):
        doubt = sum(abs(to_float(c)) * doubts[term] for term, c in polynomial.items())
        if sum(c * means[term] for term, c in polynomial.items()) > 2 * doubt:
            continue  # plainly positive, and the exact slack costs a product with the whole table
        weights = np.full(problem.size + 1, ZERO, dtype=object)
        for term, coefficient in polynomial.items():
            for j, share in known[term]:
                weights[j] += coefficient * share
        weights = weights @ problem.span.matrix
        weights /= abs(weights[1:]).max()
        mean, *roundings = weights @ problem.targets.table
        slack = ROUNDINGS * sum(map(abs, roundings))
        on_points = any(term[axis] for term in polynomial for axis in box.discrete)
        if on_points and mean >= -slack:
            continue  # points can hold all the mass where a polynomial is zero
        if mean <= -slack:
            raise below_its_bound(problem, weights, "over", -weights[0], certain=True)
        if mean <= 0 and max(map(sum, polynomial)) <= 2:
            rounding_error = below_its_bound(problem, weights, "over", -weights[0], certain=False)
        elif mean <= slack:
            rounding_error = rounding_error or undetermined(problem, "by any amount")
    if rounding_error:
        raise rounding_error


def exact_ldl(matrix: Objects) -> tuple[Objects, list[Exact]]:
    """L and the pivots D of L·D·Lᵀ in rationals, up to the first pivot that is not positive."""
    rest, lower, pivots = matrix.copy(), identity(len(matrix)), []
    for r in range(len(matrix)):
        pivots.append(rest[r, r])
        if rest[r, r] <= 0:
            break
        lower[r + 1 :, r] = rest[r + 1 :, r] / rest[r, r]
        rest[r + 1 :, r + 1 :] -= lower[r + 1 :, r, None] * rest[r, r + 1 :]
    return lower, pivots


def _walls(box: Box) -> Iterator[Polynomial]:
    """1, the distance to each wall, and the product of each two of those."""
    constant = (0,) * len(box)
    distances = [
        {moved(constant, axis, 1): sign * ONE, constant: -sign * end}
        for axis, side in enumerate(box.sides)
        for sign, end in ((1, side.lower), (-1, side.upper))
        if not is_infinite(end)
    ]
    yield {constant: ONE}
    yield from distances
    yield from itertools.starmap(_times, itertools.combinations(distances, 2))


def _least_squares(
    factor: Polynomial, means: Polynomial, doubts: dict[Term, float]
) -> Iterator[Polynomial]:
    """factor·q² for the q of least mean with each leading power, as far as the means are known.

    There are none if all such means are plainly positive. `doubts` are the means' roundings.
    """
    chosen: list[Term] = []
    for term in sorted(means, key=sum):
        if all(multiplied(term, other, f) in means for other in (*chosen, term) for f in factor):
            chosen.append(term)
    if not chosen:
        return

    def entry(a: Term, b: Term) -> Exact:
        return sum(weight * means[multiplied(a, b, f)] for f, weight in factor.items())

    def doubt(a: Term, b: Term) -> float:
        return sum(abs(to_float(w)) * doubts[multiplied(a, b, f)] for f, w in factor.items())

    matrix = np.array([[entry(a, b) for a in chosen] for b in chosen], dtype=object)
    if _is_plainly_definite(matrix, np.array([[doubt(a, b) for a in chosen] for b in chosen])):
        return
    lower, pivots = exact_ldl(matrix)
    # The rows of L⁻¹ are the orthogonal polynomials, and the pivots are the means of their squares.
    for r, row in enumerate(inverse(lower[: len(pivots), : len(pivots)])):
        q = dict(zip(chosen, row[: r + 1], strict=False))
        square = _times(factor, _times(q, q))
        is_constant = not any(any(term) for term in square)
        if not is_constant:
            yield square


def _is_plainly_definite(matrix: Objects, doubts: Floats) -> bool:
    """Whether floats show it, however the entries move. The exact test can take seconds."""
    entries = to_floats(matrix)
    if not (np.isfinite(entries).all() and np.diag(entries).min() > 0):
        return False
    sizes = np.sqrt(np.diag(entries))
    margin = _FLOAT_ERROR + np.linalg.norm(doubts / sizes / sizes[:, None])
    return bool(np.linalg.eigvalsh(entries / sizes / sizes[:, None])[0] > margin)


def _ranges(means: Polynomial, box: Box) -> Iterator[Polynomial]:
    """How far each product of powers is from its least and its greatest value."""
    constant = (0,) * len(box)
    if not box.bounded:
        return
    for term in filter(any, means):
        # A power is extreme at an end of its side, or at the point of it nearest to 0.
        extremes = [
            [end**power for end in (side.lower, side.upper, min(max(ZERO, side.lower), side.upper))]
            for side, power in zip(box.sides, term, strict=True)
        ]
        values = [math.prod(corner) for corner in itertools.product(*extremes)]
        yield {term: ONE, constant: -min(values)}
        yield {term: -ONE, constant: max(values)}


def _times(left: Polynomial, right: Polynomial) -> Polynomial:
    product: Polynomial = defaultdict(mpq)
    for (a, c), (b, d) in itertools.product(left.items(), right.items()):
        product[multiplied(a, b)] += c * d
    return product
