"""Meeting the constraints to rounding when a faint far peak carries part of them.

Newton's basis vanishes at such a peak, so its higher functions are large in the bulk, and there
rounding hides a change in what the peak carries. Iterative refinement mends that: residuals are
taken in a second basis, scaled by the mass rather than by its square root, and mapped to the first.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from symme._core.ldl import substitute
from symme._core.linalg import inverse
from symme._core.numbers import EPSILON, Floats, to_floats
from symme.problem.problem import Problem
from symme.quadrature.mesh import Nodes
from symme.solvers.exponent import Exponent
from symme.solvers.on_nodes import Iterate, adapted, log_sum, mean_sizes, newton

_FAINT = 1e-3
"""A function whose mean square is under this share of its mean size lives on a faint peak."""

_MAX_STEPS = 30
_STEP_SHARES = 3.0 ** -np.arange(6)


class _Trial(NamedTuple):
    worst_residual: float
    exponent: Exponent
    log_mass: Floats
    residuals: Floats


def refined(problem: Problem, found: Iterate, nodes: Nodes, log_weight: Floats) -> Iterate:
    """The iterate refined, with its basis for residuals; unchanged if it has no faint peak."""
    table = found.basis.table(nodes)
    log_mass = log_weight - found.exponent.at(nodes, table)
    mass = np.exp(log_mass)
    if ((table * mass * table).sum(axis=1) > _FAINT * (abs(table) @ mass)).all():
        return found
    second, second_table, _ = adapted(found.basis, nodes, table, 2 * log_mass)
    targets = to_floats(second.matrix @ problem.independent_targets.values)
    to_first = to_floats(found.basis.matrix @ inverse(second.matrix))[1:, 1:]
    scales = mean_sizes(second_table, log_mass)

    def measure(exponent: Exponent) -> _Trial:
        logs = log_weight - exponent.at(nodes, table)
        total = log_sum(logs)
        residuals = second_table @ np.exp(logs - total) - targets
        normalised = exponent.plus(np.eye(len(table))[0] * total)
        return _Trial((abs(residuals) / scales).max(), normalised, logs - total, residuals)

    best, hessian = measure(found.exponent.extended()), np.empty((problem.size, problem.size))
    for _ in range(_MAX_STEPS):
        if not best.worst_residual > 8 * EPSILON:
            break
        newton(problem, table, best.log_mass, found.targets, max_steps=1, hessian=hessian)
        step = np.append(0.0, to_first @ best.residuals[1:])
        substitute(hessian, step[1:])
        trials = (measure(best.exponent.plus(share * step)) for share in _STEP_SHARES)
        better = next((each for each in trials if each.worst_residual < best.worst_residual), None)
        if better is None:
            break
        best = better
    return replace(found, exponent=best.exponent, residual_basis=(second, targets))
