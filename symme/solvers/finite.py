"""The solver for a finite set of points, which are their own quadrature rule."""

from dataclasses import dataclass

import numpy as np

from symme._core.numbers import ZERO, Floats
from symme.feasibility.separation import impossible, on_boundary
from symme.problem.domains import Points
from symme.problem.problem import Problem
from symme.quadrature.mesh import Anchors, Nodes
from symme.solvers.adaptive import TOLERATED
from symme.solvers.exponent import Exponent
from symme.solvers.on_nodes import first_basis, fit_nodes
from symme.solvers.solution import Diagnostics, UnivariateSolution

_ORIGIN = Anchors((ZERO,), (None,))


def point_nodes(problem: Problem) -> Nodes:
    """The points that the prior allows, with its logarithm as their weight."""
    assert isinstance(problem.domain, Points)
    x = problem.domain.values
    logs: Floats = np.zeros(len(x)) if problem.prior is None else problem.prior.logs(x)
    return _ORIGIN.locate(x)._replace(log_weight=logs).take(logs > -np.inf)


@dataclass(frozen=True, eq=False)
class FiniteSolution(UnivariateSolution):
    route = "finite sum"
    mesh = None
    _kind = "expansion"

    problem: Problem
    exponent: Exponent
    diagnostics: Diagnostics

    @property
    def anchors(self) -> Anchors:
        return _ORIGIN

    def means(self) -> Floats:
        assert isinstance(self.problem.domain, Points)
        x = self.problem.domain.values
        masses = np.exp(self.logpdf(x.copy()))
        nodes, stated = _ORIGIN.locate(x[masses > 0]), self.problem.constraints.stated
        integrands = map(stated.integrand, range(1, len(stated) + 1))
        return np.array([masses[masses > 0] @ g(nodes) ** power for g, power in integrands])


def solve_points(problem: Problem) -> FiniteSolution:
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
                return FiniteSolution(problem, fitted.exponent, Diagnostics(steps, fitted.size))
        raise on_boundary(problem, fitted, nodes)
