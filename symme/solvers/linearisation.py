"""How a density answers a small change in the values of its constraints.

Let ψ be the constraints made orthonormal under the density. Moving their means by δ changes log f
by δ·ψ, to first order. Sensitivities, standard errors and tests of faces all follow from that.
"""

from dataclasses import dataclass
from typing import Self, cast

import numpy as np

from symme._core.linalg import product
from symme._core.numbers import Floats, Objects, to_floats
from symme.problem.orthogonal import Orthogonal
from symme.problem.problem import Problem
from symme.quadrature.estimate import PairedRules
from symme.quadrature.mesh import LogDensity, Mesh, Nodes
from symme.solvers.bases import AdaptiveBasis, Basis
from symme.solvers.on_nodes import adapted, first_basis
from symme.solvers.orthogonal_basis import OrthogonalBasis
from symme.solvers.sensitivity import LEAST_CARRIED, VANISHING_CHANGE

_LEAST_LOG_MASS, _LARGEST_VALUE = -700, 1e150
"""Nodes past these are left out, since a mass would underflow or a square overflow."""

_MAX_REFINEMENTS, _MAX_PANELS = 20, 2000

_MAX_REMOVALS = 5
"""Mass that could vanish is removed, and the sensitivity measured again, up to this many times."""


@dataclass(frozen=True, eq=False)
class Linearisation:
    """Functions ψ = whitening·φ that are orthonormal under the density, with ψ_0 = φ_0 = 1."""

    matrix: Objects
    """Row j is φ_j as an exact combination of 1 and the problem's independent functions."""
    whitening: Floats
    """Lower triangular, so that ψ_j ends with φ_j."""

    @classmethod
    def from_covariance(cls, matrix: Objects, means: Floats, covariance: Floats) -> Self:
        """From the moments of φ_1 … φ_k. If they are singular in floats, the whitening is inf."""
        sizes = np.sqrt(abs(np.diag(covariance)) + means**2)
        try:
            root = np.linalg.cholesky(covariance / sizes / sizes[:, None])
            lower = np.tril(np.linalg.inv(root)) / sizes
        except np.linalg.LinAlgError:
            lower = np.full_like(covariance, np.inf)
        whitening = np.eye(len(means) + 1)
        whitening[1:, 0], whitening[1:, 1:] = -lower @ means, lower
        return cls(matrix, whitening)

    def whitened(self, table: Objects) -> Floats:
        """Rows ψ_1 … ψ_k of a table that has a row for 1 and for each independent function.

        For a problem's targets, column 0 is then 0 if the density meets them.
        """
        return self.whitening[1:] @ to_floats(product(self.matrix, table))

    def sensitivity(self, problem: Problem) -> float:
        """How far the rounding of the values could move the density, as an r.m.s. share of it."""
        roundings = self.whitened(problem.independent_targets.table[:, 1:])
        return float(np.linalg.norm(roundings, axis=0).sum())


def orthonormalise(table: Floats, mass: Floats) -> tuple[Floats, Floats]:
    """A lower triangular whitening of the table's rows under these masses, and the rows whitened.

    This is Gram–Schmidt, done twice. A QR factorisation would lose a projection that is small only
    because the function's variance is infinite.
    """
    count = len(mass)
    both = np.hstack([table, np.eye(len(table))])
    for j in range(len(both)):
        for _ in range(2):
            both[j] -= (both[:j, :count] @ (both[j, :count] * mass)) @ both[:j]
        both[j] /= np.sqrt(both[j, :count] * mass @ both[j, :count])
    return both[:, count:], both[:, :count]


@dataclass(frozen=True, eq=False)
class NodeLinearisation(Linearisation):
    """A linearisation that keeps the nodes on which it was made."""

    basis: Basis
    nodes: Nodes
    logs: Floats
    """log f at the nodes, whose weights exclude the prior."""
    functions: Floats
    """ψ_1 … ψ_k (rows) at the nodes. Each has the sign of the constraint that it ends with."""

    @property
    def masses(self) -> Floats:
        return np.exp(self.logs + self.nodes.log_weight)

    def sensitivity(self, problem: Problem) -> float:
        """How far rounding, and any value left unmet, could move the density, against its peak."""
        table = problem.independent_targets.table
        if problem.targets.noise is not None:
            table = table[:, 1:]  # noisy values are not meant to be met
        worst, current = 0.0, self
        with np.errstate(all="ignore"):
            for _ in range(_MAX_REMOVALS):
                change = abs(current.whitened(table).T @ current.functions).sum(axis=0)
                worst = max(worst, (change * np.exp(current.logs - current.logs.max())).max())
                # A faint far peak may absorb the rounding only until it has vanished. Then the rest
                # of the density must, so measure again without the parts that could vanish.
                firm = change < VANISHING_CHANGE
                carried = current.functions[:, ~firm] ** 2 @ current.masses[~firm]
                if not worst < VANISHING_CHANGE or carried.max(initial=0) < LEAST_CARRIED:
                    break
                if firm.sum() <= problem.size:
                    break
                nodes, logs = current.nodes.take(firm), current.logs[firm]
                current = linearise_on_nodes(problem, nodes, logs, current.basis)
        return np.inf if np.isnan(worst) else worst


def linearise_on_nodes(
    problem: Problem, nodes: Nodes, logs: Floats, basis: Basis | None = None
) -> NodeLinearisation:
    """For the problem's independent functions, under the density with these logs at the nodes."""
    with np.errstate(all="ignore"):
        held = logs + nodes.log_weight > _LEAST_LOG_MASS
        nodes, logs = nodes.take(held), logs[held]
        log_mass = logs + nodes.log_weight
        if isinstance(problem.functions, Orthogonal):
            return _linearise_by_qr(OrthogonalBasis(problem.functions), nodes, logs)
        if basis is None:
            centre = nodes.high[log_mass.argmax()]
            basis = first_basis(problem, centre, abs(nodes.high - centre) @ np.exp(log_mass))
        table = basis.table(nodes)
        finite = abs(table).max(axis=0) < _LARGEST_VALUE
        nodes, logs, log_mass = nodes.take(finite), logs[finite], log_mass[finite]
        basis, table, _ = adapted(cast(AdaptiveBasis, basis), nodes, table[:, finite], log_mass)
        whitening, functions = orthonormalise(table, np.exp(log_mass))
    signs = np.array([[1 if entry > 0 else -1] for entry in np.diag(basis.matrix)])
    functions = (signs * functions)[1:]
    return NodeLinearisation(basis.matrix, signs * whitening, basis, nodes, logs, functions)


def _linearise_by_qr(basis: OrthogonalBasis, nodes: Nodes, logs: Floats) -> NodeLinearisation:
    """For hundreds of bounded functions, which need no change of basis."""
    table = basis.table(nodes)
    upper = np.linalg.qr((table * np.exp((logs + nodes.log_weight) / 2)).T, mode="r")
    whitening = np.tril(np.linalg.inv(upper * np.sign(np.diag(upper))[:, None]).T)
    return NodeLinearisation(basis.matrix, whitening, basis, nodes, logs, whitening[1:] @ table)


def linearise_on_finer_mesh(
    problem: Problem, mesh: Mesh, log_at: LogDensity, exponent_noise: float
) -> NodeLinearisation:
    """For a density that was solved on this mesh for fewer constraints than the problem has."""
    basis = None
    for _ in range(_MAX_REFINEMENTS):
        nodes = mesh.nodes()
        with np.errstate(all="ignore"):
            found = linearise_on_nodes(problem, nodes, log_at(nodes), basis)
            grid, basis = (
                PairedRules(mesh, problem.prior.log_at if problem.prior else None),
                found.basis,
            )
            table = np.nan_to_num(basis.table(grid.nodes)).clip(-1e200, 1e200)
            logs = np.fmax(log_at(grid.nodes), -1e300)
            scales = abs(table) @ np.exp(logs + grid.log_weight - grid.log_prior) + 1e-300
            noise = 8 * (basis.noise + exponent_noise) * (1 + abs(logs).clip(max=1e3))
            pieces = grid.estimate(logs, table, scales, noise, (np.empty(0), np.empty(0))).pieces
        if (pieces == 1).all() or len(mesh) > _MAX_PANELS:
            break
        mesh = mesh.split(pieces)
    return found
