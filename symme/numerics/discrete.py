"""The solver for a finite set of points, which are their own quadrature rule."""

import numpy as np

from symme.arithmetic import ZERO, Floats
from symme.numerics.adaptive import TOLERATED
from symme.numerics.fitted import first_basis, fit_nodes
from symme.numerics.mesh import Anchors, Nodes
from symme.numerics.separation import impossible, on_boundary
from symme.numerics.solution import Solution
from symme.problem.statement import Problem
from symme.problem.supports import Points

_ORIGIN = Anchors((ZERO,), (None,))


def point_nodes(problem: Problem) -> Nodes:
    """The points that the prior allows, with its logarithm as their weight."""
    assert isinstance(problem.support, Points)
    x = problem.support.values
    logs: Floats = np.zeros(len(x)) if problem.prior is None else problem.prior.logs(x)
    return _ORIGIN.locate(x)._replace(log_weight=logs).take(logs > -np.inf)


def solve_points(problem: Problem) -> Solution:
    nodes = point_nodes(problem)
    basis = first_basis(problem, nodes.high.mean(), np.ptp(nodes.high) or 1.0)
    exponent, steps = np.zeros(len(nodes.high)), 0
    with np.errstate(all="ignore"):
        table = basis.table(nodes)
        for _ in range(6):
            fitted = fit_nodes(problem, basis, nodes, table, nodes.log_weight, exponent)
            basis = fitted.exponent.basis
            table = basis.table(nodes)
            exponent = fitted.exponent.at(nodes, table)
            steps += fitted.steps
            if fitted.separated:
                raise impossible(problem, fitted.exponent, exponent.min() - fitted.most)
            if not fitted.settled:
                break
            if fitted.fresh and fitted.size <= TOLERATED:
                return Solution(fitted.exponent, _ORIGIN, None, problem.prior, steps, fitted.size)
        raise on_boundary(problem, fitted, nodes)
