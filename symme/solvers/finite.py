"""The route for a finite domain, whose states are their own quadrature rule."""

import numpy as np

from symme.feasibility.separation import impossible
from symme.problem.problem import Problem
from symme.solvers.adaptive import TOLERATED
from symme.solvers.on_nodes import failure, first_basis, solve_on_nodes
from symme.solvers.solution import Diagnostics, FiniteSolution, state_nodes

_MAX_ROUNDS = 6


def solve_points(problem: Problem) -> FiniteSolution:
    nodes = state_nodes(problem)
    basis = first_basis(problem, nodes.high.mean(), np.ptp(nodes.high) or 1.0)
    values, steps = np.zeros(len(nodes.high)), 0
    with np.errstate(all="ignore"):
        table = basis.table(nodes)
        for _ in range(_MAX_ROUNDS):
            found = solve_on_nodes(problem, basis, nodes, table, nodes.log_weight, values)
            basis, table = found.basis, found.basis.table(nodes)
            values = found.exponent.at(nodes, table)
            steps += found.steps
            if found.separates:
                raise impossible(
                    problem, found.exponent, values.min() - found.targets.greatest_mean
                )
            if not found.settled:
                break
            if found.basis_fits and found.last_step <= TOLERATED:
                return FiniteSolution(problem, found.exponent, Diagnostics(steps, found.last_step))
        raise failure(problem, found, nodes)
