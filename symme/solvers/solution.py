"""What a route finds: the exponent of the density, where its mass is, and how well it is known."""

import abc
import copy
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self, cast

import numpy as np

from symme._core.linalg import product
from symme._core.numbers import ZERO, Floats, Objects
from symme.problem.constraints import Powers, formula_table
from symme.problem.domains import FiniteDomain, Interval, Support
from symme.problem.problem import Problem
from symme.problem.records import need_variables
from symme.quadrature.cdf import BULK_DEPTH, Cumulative, cumulative
from symme.quadrature.estimate import plain_means
from symme.quadrature.integrate import integrate
from symme.quadrature.mesh import Anchors, Mesh, Nodes
from symme.solvers.bases import AdaptiveBasis, FormulaBasis
from symme.solvers.exponent import Exponent
from symme.solvers.first_mesh import stated_edges
from symme.solvers.linearisation import (
    Linearisation,
    NodeLinearisation,
    linearise_on_nodes,
    orthonormalise,
)
from symme.solvers.polynomials import PolynomialBasis
from symme.solvers.records import ANCHORS, BASIS, DIAGNOSTICS, PANELS, mesh_of
from symme.storage.fields import Field, floats, need, need_shape, optional, record
from symme.storage.stored import Stored


class Diagnostics(NamedTuple):
    iterations: int = 0
    error: float = 0.0
    """The estimated error of the density."""
    sensitivity: float = 0.0
    """How far rounding of the input could move the density."""


class Declined(NamedTuple):
    """What a route returns in place of a solution, to pass the problem on to the next route."""

    reason: str


class Solution(Stored, abc.ABC):
    """The density f = q·exp(-λ0 - Σ λr·gr) of mass 1, where q is the prior or 1."""

    route: ClassVar[str]
    """The name of the route that finds solutions of this kind."""
    measure: ClassVar[str] = "of the peak"
    """What the error and the sensitivity are shares of."""
    implies_problem: ClassVar[bool] = False
    """Whether its record is enough to rebuild the problem, so that a file leaves that out."""

    problem: Problem
    """The problem that was solved, less any constraints whose multipliers must be zero."""
    diagnostics: Diagnostics

    @abc.abstractmethod
    def weights(self) -> Objects:
        """-log(f/q), as exact weights of 1 and the problem's independent functions."""

    @abc.abstractmethod
    def means(self) -> Floats:
        """The mean of each constraint as stated, measured by quadrature."""

    @abc.abstractmethod
    def _linearise(self) -> Linearisation: ...

    @functools.cached_property
    def linearisation(self) -> Linearisation:
        return self._linearise()

    def rough_linearisation(self) -> Linearisation:
        """One that is good enough to steer by, where that is much quicker."""
        return self.linearisation

    def multipliers(self) -> Objects:
        """The exact values of λ0 … λk, for the constraints as stated and a mass of 1."""
        span, weights = self.problem.span, self.weights()
        return weights if span.is_identity else product(weights[None], span.matrix)[0]

    def reported_sensitivity(self) -> float:
        """The sensitivity for a report. A route that keeps only a bound measures it here."""
        return self.diagnostics.sensitivity

    def restated(self, problem: Problem) -> Self:
        """The same density, for a problem that has the same independent functions."""
        return self._with(problem=problem)

    def measured(self) -> Self:
        """The solution with its sensitivity to rounding, if its route did not give that."""
        if self.diagnostics.sensitivity or not self.problem.targets.rounded:
            return self
        return self.with_sensitivity(self._linearise().sensitivity(self.problem))

    def with_sensitivity(self, sensitivity: float) -> Self:
        return self._with(diagnostics=self.diagnostics._replace(sensitivity=sensitivity))

    def _with(self, **changes: object) -> Self:
        changed = copy.copy(self)
        changed.__dict__.update(changes)
        return changed


class UnivariateSolution(Solution):
    """A solution whose exponent is a function of one position x."""

    exponent: Exponent
    mesh: Mesh | None
    """Panels that cover the support and resolve f wherever it has mass; None for points."""

    @property
    @abc.abstractmethod
    def anchors(self) -> Anchors: ...

    @abc.abstractmethod
    def linearised(self, problem: Problem) -> NodeLinearisation:
        """The linearisation for this problem, which may have more constraints than was solved."""

    def _linearise(self) -> NodeLinearisation:
        return self.linearised(self.problem)

    def weights(self) -> Objects:
        return self.exponent.exact()

    def logpdf(self, x: Floats) -> Floats:
        """log f at a flat array of x in the support. A prior of weights needs all the points."""
        logs, prior = -self.exponent.of(self.anchors, x), self.problem.prior
        return logs if prior is None else logs + prior.logs(x)

    def log_at(self, nodes: Nodes) -> Floats:
        """log f at nodes, which can lie closer to an anchor than any float x."""
        return self.problem.log_prior(nodes) - self.exponent.at(nodes)


class IntervalSolution(UnivariateSolution):
    """A density on an interval."""

    mesh: Mesh

    @property
    def anchors(self) -> Anchors:
        return self.mesh.anchors

    def ends(self) -> tuple[float, float]:
        """The ends of the support. A subclass that knows them need not build its problem."""
        return self.problem.support.floats()

    @functools.cached_property
    def bulk(self) -> Cumulative:
        """The table of the distribution function, wherever there is mass to speak of."""
        return self._tabulate()

    def means(self) -> Floats:
        stated = self.problem.constraints.stated
        means = np.full(len(stated), np.nan)
        mesh = self.bulk.mesh(self.anchors)
        if not isinstance(stated, Powers):
            mesh = mesh.split_at(stated_edges(self.problem))
            means = plain_means(
                mesh, self.log_at, functools.partial(formula_table, stated.formulas)
            )
        for r in np.flatnonzero(np.isnan(means)).tolist():
            means[r] = integrate(mesh, self.log_at, *stated.integrand(r + 1))
        return means / math.exp(self.bulk.log_total)

    def linearised(self, problem: Problem) -> NodeLinearisation:
        nodes = self.mesh.nodes()
        with np.errstate(all="ignore"):
            return linearise_on_nodes(problem, nodes, self.log_at(nodes))

    def _tabulate(self) -> Cumulative:
        return cumulative(self.mesh, self.log_at, BULK_DEPTH)


@dataclass(frozen=True, eq=False)
class AdaptiveSolution(IntervalSolution, kind="expansion"):
    route = "adaptive mesh"

    problem: Problem
    exponent: Exponent
    mesh: Mesh
    diagnostics: Diagnostics

    def rough_linearisation(self) -> Linearisation:
        nodes, basis = self.mesh.nodes(), self.exponent.basis
        masses = np.exp(self.log_at(nodes) + nodes.log_weight)
        held = masses > 0
        return Linearisation(
            basis.matrix, orthonormalise(basis.table(nodes.take(held)), masses[held])[0]
        )

    @classmethod
    def _record(cls) -> Field:
        return EXPANSION


@dataclass(frozen=True, eq=False)
class FiniteSolution(UnivariateSolution):
    """A distribution on finitely many states. It shares the record of an `AdaptiveSolution`."""

    route = "finite sum"
    mesh = None
    _kind = "expansion"

    problem: Problem
    exponent: Exponent
    diagnostics: Diagnostics

    @property
    def anchors(self) -> Anchors:
        return ORIGIN

    def linearised(self, problem: Problem) -> NodeLinearisation:
        nodes, logs = self._log_masses()
        own = (
            cast(AdaptiveBasis, self.exponent.basis) if problem.size == self.problem.size else None
        )
        return linearise_on_nodes(problem, nodes, logs, own)

    def means(self) -> Floats:
        nodes, logs = self._log_masses()
        masses, domain = np.exp(logs), self.problem.domain
        nodes, masses = nodes.take(masses > 0), masses[masses > 0]
        if self.problem.states_powers and isinstance(domain, Support):
            return np.array([masses @ nodes.high**r for r in range(1, len(self.problem.names) + 1)])
        return np.array(
            [domain.node_table((g,), nodes)[1] @ masses for g in self.problem.stated_formulas]
        )

    def _log_masses(self) -> tuple[Nodes, Floats]:
        """The states that the prior allows, with unit weights, and the log mass of each."""
        nodes = state_nodes(self.problem)
        with np.errstate(all="ignore"):
            logs = nodes.log_weight - self.exponent.at(nodes)
        return nodes._replace(log_weight=np.zeros(len(logs))), logs


ORIGIN = Anchors((ZERO,), (None,))


def state_nodes(problem: Problem) -> Nodes:
    """The states that the prior allows, with its logarithm as their weight."""
    assert isinstance(problem.domain, FiniteDomain)
    x = problem.domain.values
    logs = np.zeros(len(x)) if problem.prior is None else problem.prior.logs(x)
    return ORIGIN.locate(x)._replace(log_weight=logs).take(logs > -np.inf)


Builder = Callable[[Problem], UnivariateSolution]
"""A solution as read from a file, which checks itself against its problem."""


def _expansion(
    basis: PolynomialBasis | FormulaBasis,
    coefficients: Floats,
    corrections: Floats | None,
    anchors: Anchors,
    panels: tuple[Any, ...] | None,
    **figures: Any,
) -> Builder:
    size = basis.factors.shape[1] if isinstance(basis, PolynomialBasis) else len(basis.formulas)
    need_shape("coefficients", coefficients, size + 1)
    if corrections is not None:
        need(isinstance(basis, PolynomialBasis), "only Newton's form takes corrections")
        need_shape("corrections", corrections, size + 1)
    mesh, diagnostics = mesh_of(anchors, panels) if panels else None, Diagnostics(**figures)

    def build(problem: Problem) -> UnivariateSolution:
        need(problem.size == size, "the basis is of another problem")
        need(isinstance(problem.domain, Interval) == bool(panels), "only an interval has panels")
        own = basis
        if isinstance(own, FormulaBasis):
            need_variables(own.formulas, problem.domain.variables)
            own = replace(own, domain=problem.domain)
        exponent = Exponent(own, coefficients, corrections)
        if mesh is None:
            return FiniteSolution(problem, exponent, diagnostics)
        return AdaptiveSolution(problem, exponent, mesh, diagnostics)

    return build


EXPANSION = record(
    _expansion,
    basis=(BASIS, "exponent.basis"),
    coefficients=(floats(1), "exponent.coefficients"),
    corrections=(optional(floats(1)), "exponent.corrections"),
    anchors=ANCHORS,
    panels=(optional(PANELS), "mesh"),
    **DIAGNOSTICS,
)
"""Any solution in one variable, as the coefficients of a basis."""
