"""The dual on a grid: by the tensor kernel where the terms allow, and otherwise in chunks."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from symme._core.numbers import Floats, Integers
from symme.errors import InputError
from symme.problem.terms import Term
from symme.quadrature.tensor import TensorGrid
from symme.solvers.joint.basis import TensorBasis
from symme.solvers.joint.tensor_dual import Tensor
from symme.solvers.newton import Minimum, Settings, minimise
from symme.solvers.on_nodes import SETTLED

_KEPT = 1 << 23
"""A table with no more entries than this is kept between evaluations."""


class TensorDual:
    def __init__(self, basis: TensorBasis, grid: TensorGrid, targets: Floats) -> None:
        counts = tuple(map(len, basis.expansion.factors))
        functions, products, places, folds = _folds(basis.terms, basis.degrees, counts)
        nodes = [axis.size for axis in grid.axes]
        tables = np.zeros((len(nodes), max(products), max(nodes)))
        logs = np.zeros((len(nodes), max(nodes)))
        for i, line in enumerate(grid.lines):
            table = basis.line(i, grid.coordinate(i, line), 1 if counts[i] else 2)
            if counts[i]:
                # Beside a pole a square may overflow, where the density has long vanished.
                first, second = np.triu_indices(len(table))
                table = np.clip(table[first] * table[second], -1e300, 1e300)
            tables[i, : len(table), : nodes[i]] = table
            logs[i, : nodes[i]] = line.nodes.log_weight
        self.rows, self.targets = basis.rows, targets
        aims = targets if basis.rows is None else np.zeros(len(places))
        self.tensor = Tensor(
            tables, logs, np.array([functions, products, nodes]), places, folds, aims
        )

    def __call__(self, multipliers: Floats, gradient: Floats, hessian: Floats) -> float:
        if self.rows is None:
            return self.tensor(multipliers, gradient, hessian)
        rows, constants = self.rows[1:, 1:], self.rows[1:, 0]
        slopes, bends = np.empty(rows.shape[1]), np.empty((rows.shape[1],) * 2)
        value = self.tensor(multipliers @ rows, slopes, bends)
        gradient[:], hessian[:] = self.targets - constants + rows @ slopes, rows @ bends @ rows.T
        return value + float(multipliers @ (self.targets - constants))


class ChunkedDual:
    """SymPy's lambdified dual on each chunk of the grid, pooled by the chunks' masses."""

    def __init__(self, basis: TensorBasis, grid: TensorGrid, targets: Floats) -> None:
        self.basis, self.grid, self.targets = basis, grid, targets
        small = grid.size * len(basis.matrix) <= _KEPT
        self.kept = list(tables(basis, grid)) if small else None

    def __call__(self, multipliers: Floats, gradient: Floats, hessian: Floats) -> float:
        from symme.symbolic.lambdified import LambdifiedDual

        value, slopes, bends = -math.inf, np.empty_like(gradient), np.empty_like(hessian)
        gradient[:] = hessian[:] = 0.0
        for table in self.kept or tables(self.basis, self.grid):
            part = LambdifiedDual(table, self.targets)(multipliers, slopes, bends)
            total = np.logaddexp(value, part)
            old, new, apart = np.exp(value - total), np.exp(part - total), slopes - gradient
            # The law of total covariance.
            hessian[:] = old * hessian + new * bends + old * new * np.outer(apart, apart)
            gradient[:], value = old * gradient + new * slopes, total
        return value


def tables(basis: TensorBasis, grid: TensorGrid) -> Iterator[Floats]:
    """For each chunk, the log weights and then φ_1 … φ_k, at the nodes that have weight."""
    for points, logs in grid.chunks(len(basis.terms) + len(basis.expansion.extras)):
        table = basis.table(points)
        table[0] = logs.ravel()
        if not (used := table[0] > -math.inf).all():
            table = table[:, used]
        if not np.isfinite(table).all():
            node = np.flatnonzero(used)[np.isfinite(table).all(axis=0).argmin()]
            place = (np.broadcast_to(at.x, logs.shape).flat[node] for at in points)
            where = ", ".join(f"{n} = {x:.6g}" for n, x in zip(basis.box.names, place, strict=True))
            raise InputError(
                f"A formula is not a finite real number at {where}, which is in the support."
                " Narrow the support, or change the formula."
            )
        if table.size:
            yield table


def dual_on(
    basis: TensorBasis, grid: TensorGrid, targets: Floats, noise: Floats | None, dense: bool
) -> Any:
    """`targets` and `noise` are those of φ_1 … φ_k."""
    dual = (ChunkedDual if dense else TensorDual)(basis, grid, targets)
    if noise is None:
        return dual
    from symme.symbolic.lambdified import NoisyDual

    return NoisyDual(dual, noise)


def dual_at(dual: Any, multipliers: Floats) -> tuple[float, Floats, Floats]:
    """The dual's value, gradient and Hessian."""
    gradient, hessian = np.empty(len(multipliers)), np.empty((len(multipliers),) * 2)
    return dual(multipliers, gradient, hessian), gradient, hessian


def newton(dual: Any, multipliers: Floats, scales: Floats, floor: float, limit: int) -> Minimum:
    """`minimise`, compiled if the dual is the kernel alone."""
    if isinstance(dual, TensorDual) and dual.rows is None:
        dual = dual.tensor
    return minimise(dual, multipliers, scales, Settings(SETTLED / 10, limit, float(floor)))


@functools.lru_cache(maxsize=64)
def _folds(
    terms: tuple[Term, ...], degrees: Term, counts: Term
) -> tuple[list[int], list[int], Integers, Integers]:
    indices = np.array(terms).T
    functions = [degree + 1 + count for degree, count in zip(degrees, counts, strict=True)]
    products, choices = [], []
    for index, size, count in zip(indices, functions, counts, strict=True):
        a, b = np.minimum.outer(index, index), np.maximum.outer(index, index)
        # 2·T_a·T_b = T_{a+b} + T_{b-a}; other factors need a row for each pair.
        choices.append([a * size - a * (a + 1) // 2 + b] if count else [a + b, b - a])
        products.append(size * (size + 1) // 2 if count else 2 * size - 1)
    folds = [np.ravel_multi_index(choice, products) for choice in itertools.product(*choices)]
    places = np.ravel_multi_index(tuple(indices[:, 1:]), functions)
    return functions, products, places, np.stack(folds, axis=-1)
