"""Which formulas follow from the others on the rows of a table, found in floats.

Formulas that are independent on a few rows are independent. A relation that those rows show is then
held to every row, and the rows that break it join the few.
"""

import operator
from fractions import Fraction
from typing import TYPE_CHECKING

import numpy as np
from gmpy2 import mpq

from symme._core.linalg import identity
from symme._core.numbers import EPSILON, ZERO, Floats, Integers, Objects, to_floats
from symme.problem.constraints import Formulas, Span
from symme.problem.rows import Block, Rows, require_defined, scattered

if TYPE_CHECKING:
    from symme.problem.evaluation import Expressions

_ROWS_PER_FORMULA, _SPARE_ROWS = 4, 300

_CLEAR_VARIANCE = 1e-8
"""Correlations with no eigenvalue under this show independence."""

_ROUNDINGS = 16
"""A relation may miss by this many roundings of its terms."""

_FITTING_ERROR = 1e-13
"""What least squares may leave of a relation, in units of the formulas' spreads."""

_SIMPLE_DENOMINATOR, _SIMPLE_WITHIN = 1000, 1e-11
"""A weight this near to so simple a fraction is that fraction, as are those of shares."""


def span_in_floats(formulas: "Expressions", domain: Rows, allowed: Integers | None) -> Span | None:
    """The span on the allowed rows. None if the rows are exact, and floats leave it in doubt."""
    logs = None
    if allowed is not None:
        logs = np.full(domain.count, -np.inf)
        logs[allowed] = 0
    require_defined(formulas, domain, logs)
    size = _ROWS_PER_FORMULA * len(formulas) + _SPARE_ROWS
    rows = scattered(domain.count if allowed is None else len(allowed), size)
    rows = rows if allowed is None else allowed[rows]
    epsilon, cleared = max(domain.epsilon, EPSILON), set[int]()
    while True:
        table = domain.float_table(formulas, rows.astype(np.float64))
        if _clearly_independent(table, epsilon):
            return Span(Formulas(formulas), identity(len(formulas) + 1), is_identity=True)
        relations, allowances = _relations(table, epsilon, cleared)
        if not relations:
            break
        misses, worst = _worst_rows(formulas, domain, logs, relations, allowances, epsilon)
        if not (broken := misses > 0).any():
            break
        if len(new := np.setdiff1d(worst[broken], rows)):
            rows = np.union1d(rows, new)
        else:  # it holds on the whole, but not row by row
            cleared.add(list(relations)[broken.argmax()])
    if not domain.epsilon and not _hold_exactly(formulas, domain, logs, relations):
        return None
    kept = [r for r in range(len(formulas) + 1) if r not in relations]
    functions = Formulas(tuple(formulas[r - 1] for r in kept[1:]))
    matrix = identity(len(formulas) + 1)[kept]
    return Span(functions, matrix, tuple(relations.values()), is_identity=not relations)


def _clearly_independent(table: Floats, epsilon: float) -> bool:
    if not len(table):
        return True
    gaps = table - table.mean(axis=1, keepdims=True)
    if not (spreads := abs(gaps).max(axis=1)).all():
        return False
    gaps /= spreads[:, None]
    rounding = _ROUNDINGS * epsilon * np.linalg.norm(abs(table).max(axis=1) / spreads)
    least = np.linalg.eigvalsh(gaps @ gaps.T / table.shape[1])[0]
    return bool(least > max(_CLEAR_VARIANCE, rounding**2))


def _relations(
    table: Floats, epsilon: float, cleared: set[int]
) -> tuple[dict[int, Objects], Floats]:
    """For each function that follows from earlier ones, the weights that sum to zero on these rows.

    Functions are counted with 1 first. Also gives what fitting may have left of each sum.
    """
    # Medians and shrunken rows keep an outlier from hiding all the other rows.
    centres = np.append(0.0, np.quantile(table, 0.5, axis=1, method="lower"))
    gaps = np.vstack([np.ones(table.shape[1]), table]) - centres[:, None]
    spreads = np.array([np.median(abs(row[row != 0])) if row.any() else 1.0 for row in gaps])
    scaled = gaps / spreads[:, None]
    shrinking = 1 / abs(scaled).max(axis=0)
    scaled *= shrinking
    sizes = np.linalg.norm(scaled, axis=1) + abs(centres) / spreads * np.linalg.norm(shrinking)
    vectors = np.transpose(np.linalg.qr(scaled.T, mode="r"))
    # Gram–Schmidt, done twice. The right half records each row as a combination of the functions.
    width = vectors.shape[1]
    both, kept = np.hstack([vectors, np.eye(len(vectors))]), list[int]()
    relations, allowances = {}, []
    for r, row in enumerate(both):
        basis = both[kept]
        for _ in range(2):
            row -= (basis[:, :width] @ row[:width]) @ basis
        left, weights = np.linalg.norm(row[:width]), row[width:]
        if left > _ROUNDINGS * epsilon * (abs(weights) @ sizes) or (r in cleared and left):
            row /= left
            kept.append(r)
            continue
        weights[abs(weights) < _FITTING_ERROR * abs(weights).max()] = 0
        allowances.append(_FITTING_ERROR * abs(weights).sum() * spreads[r] * gaps[r].any())
        relations[r] = _exact_weights(weights * spreads[r] / spreads, centres)
    return relations, np.array(allowances)


def _exact_weights(weights: Floats, centres: Floats) -> Objects:
    """From weights of 1 and the centred functions, those of 1 and the functions."""
    exact = np.full(len(weights), ZERO, dtype=object)
    for r in np.flatnonzero(weights):
        simple = Fraction(weights[r]).limit_denominator(_SIMPLE_DENOMINATOR)
        near = abs(simple - weights[r]) <= _SIMPLE_WITHIN * abs(weights[r])
        exact[r] = mpq(simple if near else weights[r])
        exact[0] -= exact[r] * mpq(centres[r])
    return exact


def _worst_rows(
    formulas: "Expressions",
    domain: Rows,
    logs: Floats | None,
    relations: dict[int, Objects],
    allowances: Floats,
    epsilon: float,
) -> tuple[Floats, Integers]:
    """For each relation, by how much its worst row misses more than is allowed, and that row."""
    weights = to_floats(np.array(list(relations.values())))

    def worst(block: Block) -> tuple[Floats, Integers]:
        terms = abs(weights[:, :1]) + abs(weights[:, 1:]) @ abs(block.table)
        misses = abs(weights[:, :1] + weights[:, 1:] @ block.table)
        misses -= _ROUNDINGS * epsilon * terms + allowances[:, None]
        return misses.max(axis=1), block.positions[misses.argmax(axis=1)]

    def worse(a: tuple[Floats, Integers], b: tuple[Floats, Integers]) -> tuple[Floats, Integers]:
        return np.maximum(a[0], b[0]), np.where(a[0] >= b[0], a[1], b[1])

    found = domain.reduce(formulas, worst, worse, logs)
    assert found is not None
    return found


def _hold_exactly(
    formulas: "Expressions", domain: Rows, logs: Floats | None, relations: dict[int, Objects]
) -> bool:
    """Whether the related formulas take small whole values, whose sums are exactly zero."""
    if not relations:
        return True
    weights = to_floats(np.array(list(relations.values())))
    used = weights[:, 1:].any(axis=0)

    def holds(block: Block) -> bool:
        values = block.table[used]
        whole = (values % 1 == 0).all() and abs(values).max(initial=0) * EPSILON < _FITTING_ERROR
        return bool(whole and not (weights[:, :1] + weights[:, 1:] @ block.table).any())

    return bool(domain.reduce(formulas, holds, operator.and_, logs))
