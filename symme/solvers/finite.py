"""The solver for a finite set of points, which are their own quadrature rule."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from symme._core.numbers import ZERO, Floats
from symme.feasibility.separation import impossible
from symme.problem.domains import Points
from symme.problem.problem import Problem
from symme.quadrature.mesh import Anchors, Nodes
from symme.solvers.adaptive import TOLERATED
from symme.solvers.bases import AdaptiveBasis
from symme.solvers.exponent import Exponent
from symme.solvers.linearisation import NodeLinearisation, linearise_on_nodes
from symme.solvers.on_nodes import failure, first_basis, solve_on_nodes
from symme.solvers.solution import Diagnostics, UnivariateSolution

_MAX_ROUNDS = 6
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

    def linearised(self, problem: Problem) -> NodeLinearisation:
        nodes = point_nodes(problem)
        with np.errstate(all="ignore"):
            logs = nodes.log_weight - self.exponent.at(nodes)
        unweighted = nodes._replace(log_weight=np.zeros(len(logs)))
        own = self.exponent.basis if problem.size == self.problem.size else None
        return linearise_on_nodes(problem, unweighted, logs, cast(AdaptiveBasis | None, own))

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
