"""The dual on a grid: by the tensor kernel where the terms allow, and otherwise in chunks."""

import functools
import itertools
import math
from collections.abc import Iterator

import numpy as np

from symme._core.numbers import EPSILON, Floats, Integers, Mask
from symme._core.progress import advance
from symme.errors import InputError
from symme.problem.formulas import symbol
from symme.problem.terms import Term
from symme.quadrature.tensor import Coordinate, TensorGrid, log_mass_at
from symme.solvers.joint.basis import TensorBasis, TensorExponent
from symme.solvers.joint.integrands import formula_rows
from symme.solvers.joint.tensor_dual import TensorDual
from symme.solvers.newton import Dual

_MAX_KEPT = 1 << 23
"""A table with no more entries than this is kept between evaluations."""

_LARGEST = 1e300
"""Beside a pole a square may overflow, where the density has long vanished, so it is capped."""

_LEAST_LOG_MASS = -200
"""Lighter nodes add nothing to a factorisation but its cost."""


def dual_on(
    basis: TensorBasis, grid: TensorGrid, targets: Floats, noise: Floats | None, dense: bool
) -> Dual:
    """`targets` and `noise` are those of φ_1 … φ_k. If `dense`, each is tabulated at each node."""
    dual: Dual
    if dense:
        dual = _ChunkedDual(basis, grid, targets)
    elif basis.rows is None:
        dual = _dual_of_terms(basis, grid, targets)
    else:
        of_terms = _dual_of_terms(basis, grid, np.zeros(len(basis.terms) - 1))
        dual = _CombinedDual(of_terms, basis.rows, basis.offset, targets)
    if noise is None:
        return dual
    from symme.symbolic.lambdified import NoisyDual

    return NoisyDual(dual, noise)


def needs_table(basis: TensorBasis, grid: TensorGrid) -> bool:
    """Whether the grid or a function is no product over the axes, as the tensor kernel requires."""
    return grid.slides or not basis.expansion.separable


def dual_at(dual: Dual, multipliers: Floats) -> tuple[float, Floats, Floats]:
    """The dual's value, gradient and Hessian."""
    count = len(multipliers)
    gradient, hessian = np.empty(count), np.empty((count, count))
    return dual(multipliers, gradient, hessian), gradient, hessian


def gram_root(exponent: TensorExponent, grid: TensorGrid) -> Floats:
    """R with Rᵀ·R = E[φ·φᵀ], by QR a chunk at a time, which does not square the conditioning."""
    root: Floats = np.zeros((0, len(exponent.coefficients)))
    for table in _tables(exponent.basis, grid):
        log_weights = table[0].copy()
        table[0] = 1.0
        log_mass = log_weights - exponent.coefficients @ table
        rows = (table * np.exp(np.minimum(log_mass, 0) / 2))[:, log_mass > _LEAST_LOG_MASS].T
        root = np.asarray(np.linalg.qr(np.vstack([root, rows]), mode="r"))
    return root


def _dual_of_terms(basis: TensorBasis, grid: TensorGrid, targets: Floats) -> TensorDual:
    factor_counts = tuple(map(len, basis.expansion.factors))
    functions, products, places, folds = _folds(basis.terms, basis.degrees, factor_counts)
    nodes = [axis.size for axis in grid.axes]
    tables = np.zeros((len(nodes), max(products), max(nodes)))
    log_weights = np.zeros((len(nodes), max(nodes)))
    for i, line in enumerate(grid.lines):
        at = grid.coordinate(i, line)
        if factor_counts[i]:
            own = basis.line(i, at)
            first, second = np.triu_indices(len(own))
            table = np.clip(own[first] * own[second], -_LARGEST, _LARGEST)
        else:
            table = basis.line(i, at, multiple=2)
        tables[i, : len(table), : nodes[i]] = table
        logs, name = line.nodes.log_weight, basis.box.names[i]
        if own_prior := tuple(g for g in basis.expansion.prior_rest if g.has(symbol(name))):
            logs = logs - formula_rows(own_prior, (name,), [at]).sum(axis=0)
            _require_finite("The prior is negative or undefined", logs < math.inf, (name,), [at])
        log_weights[i, : nodes[i]] = np.maximum(logs, -_LARGEST)
    sizes = np.array([functions, products, nodes])
    # The mean of a formula, such as a small probability, may lie wholly on light nodes.
    leverage = np.log(abs(tables).max(axis=(1, 2))).sum() + math.log(grid.size)
    depth = math.inf if any(factor_counts) else leverage - math.log(EPSILON)
    return TensorDual(tables, log_weights, sizes, places, folds, targets, depth)


class _CombinedDual:
    """The dual of combinations (rows) of the terms, from that of the terms with no targets."""

    def __init__(
        self, of_terms: Dual, rows: Floats, offset: Floats | None, targets: Floats
    ) -> None:
        self.of_terms, self.rows, self.targets = of_terms, rows[1:, 1:], targets - rows[1:, 0]
        self.offset = np.zeros(rows.shape[1]) if offset is None else offset

    def __call__(self, multipliers: Floats, gradient: Floats, hessian: Floats) -> float:
        advance()
        weights = multipliers @ self.rows + self.offset[1:]
        value, slopes, covariance = dual_at(self.of_terms, weights)
        gradient[:] = self.targets + self.rows @ slopes
        hessian[:] = self.rows @ covariance @ self.rows.T
        return value + float(multipliers @ self.targets - self.offset[0])


class _ChunkedDual:
    """SymPy's lambdified dual on each chunk of the grid, pooled by the chunks' masses."""

    def __init__(self, basis: TensorBasis, grid: TensorGrid, targets: Floats) -> None:
        self.basis, self.grid, self.targets = basis, grid, targets
        small = grid.size * len(basis.matrix) <= _MAX_KEPT
        self.kept = list(_tables(basis, grid)) if small else None

    def __call__(self, multipliers: Floats, gradient: Floats, hessian: Floats) -> float:
        advance()
        from symme.symbolic.lambdified import LambdifiedDual

        value, slopes, covariance = -math.inf, np.empty_like(gradient), np.empty_like(hessian)
        gradient[:] = hessian[:] = 0.0
        for table in self.kept or _tables(self.basis, self.grid):
            part = LambdifiedDual(table, self.targets)(multipliers, slopes, covariance)
            total = np.logaddexp(value, part)
            old, new = np.exp(value - total), np.exp(part - total)
            apart = slopes - gradient
            # The law of total covariance.
            hessian[:] = old * hessian + new * covariance + old * new * np.outer(apart, apart)
            gradient[:], value = old * gradient + new * slopes, total
        return value


def _tables(basis: TensorBasis, grid: TensorGrid) -> Iterator[Floats]:
    """For each chunk, the log weights and then φ_1 … φ_k, at the nodes that have weight.

    The weights include what is left of the prior.
    """
    has_prior = basis.offset is not None or basis.expansion.prior_rest
    prior, names = TensorExponent(basis, np.zeros(len(basis.matrix))), basis.box.names
    for points, logs in grid.chunks(len(basis.terms) + len(basis.expansion.extras)):
        if has_prior:
            logs = log_mass_at(prior, points, logs)
            _require_finite("The prior is negative or undefined", logs < math.inf, names, points)
        table, used = basis.table(points), logs > -math.inf
        table[0] = logs.ravel()
        is_finite = np.isfinite(table).all(axis=0).reshape(used.shape)
        _require_finite("A formula is not a finite real number", is_finite | ~used, names, points)
        if used.any():
            yield table if used.all() else table[:, used.ravel()]


def _require_finite(
    fault: str, is_finite: Mask, names: tuple[str, ...], points: list[Coordinate]
) -> None:
    if not is_finite.all():
        place = (np.broadcast_to(at.x, is_finite.shape).flat[is_finite.argmin()] for at in points)
        where = ", ".join(f"{name} = {x:.6g}" for name, x in zip(names, place, strict=True))
        raise InputError(
            f"{fault} at {where}, which is in the support. Narrow the support, or change the"
            " formula."
        )


@functools.lru_cache(maxsize=64)
def _folds(
    terms: tuple[Term, ...], degrees: Term, counts: Term
) -> tuple[list[int], list[int], Integers, Integers]:
    """The numbers of functions and products on each axis, and `TensorDual`'s places and folds.

    `counts` are the numbers of factors that are not powers.
    """
    indices = np.array(terms).T
    functions = [degree + 1 + count for degree, count in zip(degrees, counts, strict=True)]
    products, choices = [], []
    for index, size, count in zip(indices, functions, counts, strict=True):
        a, b = np.minimum.outer(index, index), np.maximum.outer(index, index)
        if count:
            # Each pair has a row of its own, in the order of an upper triangle.
            choices.append([a * size - a * (a + 1) // 2 + b])
            products.append(size * (size + 1) // 2)
        else:
            # 2·T_a·T_b = T_{a+b} + T_{b-a}
            choices.append([a + b, b - a])
            products.append(2 * size - 1)
    folds = [np.ravel_multi_index(choice, products) for choice in itertools.product(*choices)]
    places = np.ravel_multi_index(tuple(indices[:, 1:]), functions)
    return functions, products, places, np.stack(folds, axis=-1)
