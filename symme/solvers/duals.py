"""The dual on a quadrature rule, compiled: a specialisation of SymPy's gradient and Hessian.

Row 0 of a table holds the logarithms of the rule's weights, and row r the function g_r at the
nodes. A table of Chebyshev polynomials runs on to T_2k, because 2·T_r·T_s = T_{r+s} + T_{|r-s|}
folds the whole Hessian into those sums.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from symme._core.jit import compiled, exp, in_place, shared, strictly_in_place
from symme._core.numbers import Floats
from symme.solvers.newton import Minimum, Settings, minimise_in_place, register_kernel


class TableDual(NamedTuple):
    """The dual on a table, with the room that its evaluation needs."""

    table: Floats
    targets: Floats
    mass: Floats
    """Room for the mass at each node."""
    means: Floats
    """Room for the mean of each row."""

    @classmethod
    def on(cls, table: Floats, targets: Floats) -> "TableDual":
        return cls(table, targets, np.empty(table.shape[1]), np.empty(len(table)))

    def __call__(self, multipliers: Floats, gradient: Floats, hessian: Floats) -> float:
        return evaluate_table(self, multipliers, gradient, hessian)

    @property
    def compiled_minimiser(self) -> Callable[..., tuple[int, float, float]]:
        return _minimise_from_python


@in_place
def evaluate_table(
    dual: TableDual, multipliers: Floats, gradient: Floats, hessian: Floats
) -> float:
    """The dual's value; its gradient and Hessian are written in place."""
    table, targets, mass, means = dual
    size, nodes = len(multipliers), len(mass)
    value = 0.0
    for i in range(nodes):
        mass[i] = table[0, i]
    for r in range(size):
        multiplier = multipliers[r]
        value += multiplier * targets[r]
        for i in range(nodes):
            mass[i] -= multiplier * table[r + 1, i]
    peak = -math.inf
    for i in range(nodes):
        peak = mass[i] if mass[i] > peak else peak
    partition = 0.0
    for i in range(nodes):
        mass[i] = exp(mass[i] - peak)
        partition += mass[i]
    share = 1 / partition
    means[0] = 1.0
    for r in range(1, len(means)):
        total = 0.0
        for i in range(nodes):
            total += mass[i] * table[r, i]
        means[r] = total * share
    folded = len(means) > size + 1
    for r in range(1, size + 1):
        gradient[r - 1] = targets[r - 1] - means[r]
        for s in range(1, r + 1):
            if folded:
                product = 0.5 * (means[r + s] + means[r - s])
            else:
                product = 0.0
                for i in range(nodes):
                    product += mass[i] * table[r, i] * table[s, i]
                product *= share
            hessian[r - 1, s - 1] = hessian[s - 1, r - 1] = product - means[r] * means[s]
    return math.log(partition) + peak + value


register_kernel(TableDual, evaluate_table)


@strictly_in_place
def minimise_table(
    table: Floats,
    targets: Floats,
    multipliers: Floats,
    scales: Floats,
    hessian: Floats,
    work: Floats,
    settings: Settings,
) -> Minimum:
    """`minimise` on a table, for compiled callers. `work` has `room_for(table, targets)`."""
    room = work[3 * len(targets) :]
    dual = TableDual(table, targets, room[len(table) :][: table.shape[1]], room[: len(table)])
    return minimise_in_place(dual, multipliers, scales, hessian, work, settings)


@shared
def room_for(table: Floats, targets: Floats) -> int:
    return 3 * len(targets) + table.shape[0] + table.shape[1]


@compiled
def _minimise_from_python(
    dual: tuple[Floats, Floats, Floats, Floats],
    multipliers: Floats,
    scales: Floats,
    hessian: Floats,
    work: Floats,
    settings: tuple[float, int, float, float, float],
) -> tuple[int, float, float]:
    table, targets = dual[0], dual[1]
    work = np.empty(room_for(table, targets))
    found = minimise_table(table, targets, multipliers, scales, hessian, work, Settings(*settings))
    return found.steps, found.last_step, found.value
