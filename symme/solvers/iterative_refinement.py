"""Meeting the constraints to rounding when a faint far peak carries part of them.

Newton's basis vanishes at such a peak, so its higher functions are large in the bulk, and there
rounding hides a change in what the peak carries. Iterative refinement mends that: residuals are
taken in a second basis, scaled by the mass rather than by its square root, and mapped to the first.
"""

from dataclasses import replace

import numpy as np

from symme._core.ldl import substitute
from symme._core.linalg import inverse
from symme._core.numbers import EPSILON, Floats, to_floats
from symme.problem.problem import Problem
from symme.quadrature.mesh import Nodes
from symme.solvers.exponent import Exponent
from symme.solvers.on_nodes import Fitted, adapted, log_sum, newton, usual_sizes

_FAINT = 1e-3


def sharpened(problem: Problem, fitted: Fitted, nodes: Nodes, log_weight: Floats) -> Fitted:
    """The fit, refined and with a basis to judge it by if its own will not do."""
    exponent = fitted.exponent
    table = exponent.basis.table(nodes)
    log_mass = log_weight - exponent.at(nodes, table)
    mass = np.exp(log_mass)
    if ((table * mass * table).sum(axis=1) > _FAINT * (abs(table) @ mass)).all():
        return fitted
    judge, judged, _ = adapted(exponent.basis, nodes, table, 2 * log_mass)
    targets = to_floats(judge.matrix @ problem.independent_targets.values)
    mapping = to_floats(exponent.basis.matrix @ inverse(judge.matrix))[1:, 1:]
    scales = usual_sizes(judged, log_mass)

    def measure(trial: Exponent) -> tuple[float, Exponent, Floats, Floats]:
        logs = log_weight - trial.at(nodes, table)
        total = log_sum(logs)
        residuals = judged @ np.exp(logs - total) - targets
        trial = trial.plus(np.eye(len(table))[0] * total)
        return (abs(residuals) / scales).max(), trial, logs - total, residuals

    miss, exponent, log_mass, residuals = measure(exponent.extended())
    for _ in range(30):
        if not miss > 8 * EPSILON:
            break
        step = np.append(0.0, mapping @ residuals[1:])
        substitute(newton(problem, table, log_mass, fitted.targets, None, limit=1)[3], step[1:])
        trials = (measure(exponent.plus(step / 3**cut)) for cut in range(6))
        if (better := next((trial for trial in trials if trial[0] < miss), None)) is None:
            break
        miss, exponent, log_mass, residuals = better
    return replace(fitted, exponent=exponent, judge=(judge, targets))
