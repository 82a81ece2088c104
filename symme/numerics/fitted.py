"""Newton's method on a fixed set of nodes, in a basis that keeps up with the density."""

import math
from dataclasses import dataclass

import numpy as np

from symme.arithmetic import Floats, Integers, identity, to_floats
from symme.numerics.bases import Basis, FormulaBasis, PolynomialBasis
from symme.numerics.mesh import Nodes
from symme.numerics.newton import minimise_lambdified, minimise_table
from symme.problem.statement import Problem

SETTLED = 1e-6
"""A step this small leaves an error of its square."""
_REACH = 1e-3
_STEPS, _REBASINGS = 25, 40


@dataclass(frozen=True, eq=False)
class Fitted:
    """Where Newton's method stopped. The coefficients are normalised on its nodes."""

    basis: Basis
    coefficients: Floats
    targets: Floats
    """The means that φ_0 … φ_k should have."""
    steps: int
    size: float
    """Of the last step."""
    fresh: bool
    """Whether the basis was made for nearly this density."""
    separated: bool
    """Whether the exponent shows that no distribution on the nodes has the targets."""
    drift: Floats
    """How the coefficients moved in this basis."""

    @property
    def settled(self) -> bool:
        return self.size <= SETTLED


def first_basis(problem: Problem, centre: float, scale: float) -> Basis:
    if problem.span.formulas is None:
        return PolynomialBasis(np.repeat([[centre], [0.0], [1 / scale]], problem.size, axis=1))
    return FormulaBasis(problem.span.formulas, identity(problem.size + 1))


def adapted(
    basis: Basis, nodes: Nodes, table: Floats, log_mass: Floats
) -> tuple[Basis, Floats, Integers]:
    """A basis for this mass at the nodes, its table there, and its pivots."""
    for _ in range(4):
        basis, pivots = basis.rebased(nodes, table, log_mass)
        table = basis.table(nodes)
        # Elimination in floats gains 16 digits at most, so heavy cancellation needs it again.
        if abs(np.tril(table[:, pivots]) - np.eye(len(table))).max() < 1e-3:
            break
    return basis, table, pivots


def newton(
    problem: Problem,
    table: Floats,
    log_weight: Floats,
    targets: Floats,
    coefficients: Floats,
    tolerance: float = SETTLED / 10,
) -> tuple[Floats, int, float, bool]:
    """One run in one basis: the coefficients, the steps, the last one's size, and `separated`."""
    minimise = minimise_table if problem.span.polynomial else minimise_lambdified
    rows = np.vstack([log_weight, table[1:]])
    found, hessian = coefficients.copy(), np.empty((problem.size, problem.size))
    steps, size = 1, 0.0
    # The dual is at least the entropy of any distribution that fits, so at least this.
    floor = max(log_weight.min(), -1e12) - 1
    if problem.size:
        arguments = (found[1:], hessian, tolerance, _REACH, floor, _STEPS)
        steps, size, _ = minimise(rows, targets[1:], *arguments)
    exponent = found[1:] @ table[1:]
    found[0] = log_sum(log_weight - exponent)
    margin = exponent.min() - found[1:] @ targets[1:]
    return found, steps, size, margin > 1e-11 * (1 + abs(found[1:]).sum())


def fit_nodes(
    problem: Problem,
    basis: Basis,
    nodes: Nodes,
    table: Floats,
    log_weight: Floats,
    exponent: Floats,
) -> Fitted:
    """Minimise the dual on the nodes, from the given values of the exponent there."""
    total = 0
    for _ in range(_REBASINGS):
        basis, table, pivots = adapted(basis, nodes, table, log_weight - exponent)
        start = _interpolate(table[:, pivots], exponent[pivots])
        targets = to_floats(basis.matrix @ problem.targets[:, 0])
        found, steps, size, separated = newton(problem, table, log_weight, targets, start)
        total += steps
        exponent = found @ table
        if size <= SETTLED or separated or not np.isfinite(exponent).all():
            break
    return Fitted(basis, found, targets, total, size, steps <= 3, separated, found - start)


def _interpolate(corner: Floats, values: Floats) -> Floats:
    """The coefficients that give these values at the pivots, where the table is nearly triangular."""
    coefficients = np.zeros(len(values))
    for _ in range(3 if np.tril(corner, -1).any() else 1):
        misses = values - coefficients @ corner
        for j in range(len(values)):
            coefficients[j] += misses[j]
            misses -= misses[j] * corner[j]
    return coefficients


def log_sum(logs: Floats) -> float:
    peak = logs.max()
    return peak + math.log(np.exp(logs - peak).sum())
