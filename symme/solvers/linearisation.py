"""How a density would answer a small change in the values of a problem's constraints."""

from dataclasses import dataclass

import numpy as np
from gmpy2 import mpq

from symme._core.numbers import Exact, Floats, to_floats
from symme.problem.problem import Problem
from symme.problem.targets import ROUNDINGS
from symme.quadrature.estimate import Grid
from symme.quadrature.mesh import Nodes
from symme.solvers.bases import Basis
from symme.solvers.finite import point_nodes
from symme.solvers.on_nodes import adapted, first_basis
from symme.solvers.solution import UnivariateSolution

_SOLVED_TO = 1e-11


@dataclass(frozen=True, eq=False)
class Response:
    """The constraints made orthonormal under the density, in their order: ψ_1 … ψ_k."""

    functions: Floats
    """The ψ (rows) at the nodes."""
    targets: Floats
    """Column 0 holds what the problem asks of each E[ψ], which is 0 under the density itself."""
    nodes: Nodes
    logs: Floats
    """log f at the nodes, whose weights exclude the prior."""
    basis: Basis
    unit: Exact
    """How much of the last constraint makes one of the last ψ."""

    def gap(self) -> Exact:
        """What the last constraint asks for beyond the density's own mean of it."""
        return mpq(self.targets[-1, 0]) * self.unit

    @property
    def divergent(self) -> bool:
        """Whether the last constraint's mean comes from mass under e**-100, so has no end."""
        terms = abs(self.functions[-1]) * np.exp(self.logs + self.nodes.log_weight)
        remote = self.logs + self.nodes.log_weight < -100
        return bool(terms[remote].sum() > 1e-3 * terms.sum())

    def excess(self) -> int:
        """Whether the last constraint asks for less (-1) or more (1) than the density has, or 0."""
        asked, *roundings = self.targets[-1]
        usual = abs(self.functions[-1]) @ np.exp(self.logs + self.nodes.log_weight)
        slack = ROUNDINGS * sum(map(abs, roundings)) + _SOLVED_TO * usual
        return 0 if abs(asked) <= slack else int(np.sign(asked))


def linearise(problem: Problem, solution: UnivariateSolution, refine: bool = False) -> Response:
    """`refine` the mesh if the solution was found for fewer constraints than the problem has."""
    with np.errstate(all="ignore"):
        if solution.mesh is None:
            nodes = point_nodes(problem)
            logs = nodes.log_weight - solution.exponent.at(nodes)
            nodes = nodes._replace(log_weight=np.zeros(len(logs)))
            return _orthonormalise(problem, solution.exponent.basis, nodes, logs)
        mesh, basis = solution.mesh, None
        for _ in range(20):
            nodes = mesh.nodes()
            response = _orthonormalise(problem, basis, nodes, solution.log_at(nodes))
            if not refine:
                break
            grid, basis = (
                Grid(mesh, problem.prior.log_at if problem.prior else None),
                response.basis,
            )
            table, logs = (
                np.nan_to_num(basis.table(grid.nodes)).clip(-1e200, 1e200),
                solution.log_at(grid.nodes),
            )
            logs = np.fmax(logs, -1e300)
            scales = abs(table) @ np.exp(logs + grid.log_weight - grid.log_prior) + 1e-300
            noise = (
                8 * (basis.noise + solution.exponent.basis.noise) * (1 + abs(logs).clip(max=1e3))
            )
            pieces = grid.review(logs, table, scales, noise, (np.empty(0), np.empty(0))).pieces
            if (pieces == 1).all() or len(mesh) > 2000:
                break
            mesh = mesh.split(pieces)
        return response


def sensitivity(problem: Problem, response: Response) -> float:
    """How far rounding, with any values left unmet, could move the density, against its peak."""
    worst = 0.0
    with np.errstate(all="ignore"):
        for _ in range(5):
            change = abs(response.targets.T @ response.functions).sum(axis=0)
            worst = max(worst, (change * np.exp(response.logs - response.logs.max())).max())
            # A faint far peak may absorb the rounding only until it has vanished. Then the rest
            # of the density must, so measure again without the parts that could vanish.
            firm = change < 0.3
            carried = response.functions[:, ~firm] ** 2 @ np.exp(
                (response.logs + response.nodes.log_weight)[~firm]
            )
            if not worst < 0.3 or carried.max(initial=0) < 0.1 or firm.sum() <= problem.size:
                break
            kept = response.nodes.take(firm), response.logs[firm]
            response = _orthonormalise(problem, response.basis, *kept)
    return worst if worst == worst else np.inf


def _orthonormalise(problem: Problem, basis: Basis | None, nodes: Nodes, logs: Floats) -> Response:
    held = logs + nodes.log_weight > -700
    nodes, logs = nodes.take(held), logs[held]
    log_mass = logs + nodes.log_weight
    if basis is None:
        centre = nodes.high[log_mass.argmax()]
        basis = first_basis(problem, centre, abs(nodes.high - centre) @ np.exp(log_mass))
    table = basis.table(nodes)
    finite = abs(table).max(axis=0) < 1e150
    nodes, logs, log_mass = nodes.take(finite), logs[finite], log_mass[finite]
    basis, table, _ = adapted(basis, nodes, table[:, finite], log_mass)
    count, mass = len(logs), np.exp(log_mass)
    both = np.hstack([table, to_floats(basis.matrix @ problem.independent_targets.table)])
    # Gram–Schmidt, twice. A QR factorisation would lose a projection that is small only because
    # the function's variance is infinite.
    for j in range(len(both)):
        for _ in range(2):
            both[j] -= (both[:j, :count] @ (both[j, :count] * mass)) @ both[:j]
        norm = np.sqrt(both[j, :count] * mass @ both[j, :count])
        both[j] /= norm
    # Each function keeps the sign of the constraint that it ends with.
    signs = np.array([1 if entry > 0 else -1 for entry in np.diag(basis.matrix)])[:, None]
    both = (signs * both)[1:]
    unit = mpq(np.nan_to_num(norm)) / abs(basis.matrix[-1, -1])
    return Response(both[:, : len(logs)], both[:, len(logs) :], nodes, logs, basis, unit)
