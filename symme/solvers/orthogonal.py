"""The route for Chebyshev and Legendre moments of high degree, which never forms a power of x.

The polynomials are their own basis. Newton's method runs in floats on panels that crowd towards the
ends as their zeros do, and the panels are split until a second rule confirms the answer.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from symme._core.clenshaw import chebyshev_rows
from symme._core.ldl import substitute
from symme._core.numbers import Exact, Floats, Integers, to_floats
from symme._core.progress import advance
from symme.errors import SymmeError
from symme.feasibility import gram, hankel
from symme.feasibility.messages import undecided
from symme.problem.constraints import formula_table
from symme.problem.domains import Interval
from symme.problem.limits import MAX_DEGREE, MAX_ORDER
from symme.problem.orthogonal import Orthogonal
from symme.problem.problem import Problem
from symme.problem.records import PLACE
from symme.problem.targets import ROUNDINGS
from symme.quadrature.estimate import NEGLIGIBLE, PairedRules
from symme.quadrature.mesh import MAIN, Anchors, Mesh
from symme.solvers.adaptive import TOLERATED
from symme.solvers.duals import TableDual
from symme.solvers.first_mesh import lay_out
from symme.solvers.linearisation import linearise_on_nodes
from symme.solvers.newton import Dual, Settings, minimise
from symme.solvers.on_nodes import SETTLED, dual_floor, log_sum
from symme.solvers.orthogonal_basis import OrthogonalBasis, OrthogonalExponent
from symme.solvers.records import ANCHORS, DIAGNOSTICS, PANELS, mesh_of
from symme.solvers.solution import Builder, Diagnostics, IntervalSolution
from symme.storage.fields import (
    TEXT,
    Field,
    checked,
    floats,
    listed,
    need,
    need_shape,
    record,
    whole,
)
from symme.symbolic.lambdified import NoisyDual

_PANELS_PER_DEGREE = 0.5
"""A first panel then spans one period of the highest polynomial."""

_MAX_ENTRIES = 40_000_000
"""The size of the largest table, which takes 320 MB."""

_MAX_ROUNDS, _STEPS_PER_ROUND = 16, 40

_SHRINKINGS = np.append(2.0 ** -np.arange(0, 20, 0.25), 0.0)
"""The shares of the last multipliers that are tried as a start on a new mesh."""

_LOST_BEYOND = NEGLIGIBLE + 10
"""With this log weight nearer to a singular point than floats reach, an answer is incomplete."""


@dataclass(frozen=True, eq=False)
class OrthogonalSolution(IntervalSolution, kind="orthogonal"):
    route = "orthogonal polynomials"

    problem: Problem
    exponent: OrthogonalExponent
    mesh: Mesh
    diagnostics: Diagnostics

    def means(self) -> Floats:
        nodes, span = self.mesh.nodes(), self.problem.span
        masses = np.exp(self.log_at(nodes) + nodes.log_weight)
        combinations = np.array([*span.matrix, *span.relations])
        if len(combinations) <= len(self.problem.names):  # some values are slack
            return formula_table(self.problem.stated_formulas, nodes)[1:] @ masses
        own = np.pad(self.exponent.basis.table(nodes) @ masses, (0, len(span.relations)))
        return np.linalg.solve(to_floats(combinations), own)[1:].astype(np.float64)

    @classmethod
    def _record(cls) -> Field:
        functions = "exponent.basis.functions"
        return record(
            _restore,
            family=(
                checked(TEXT, ("chebyshevt", "legendre").__contains__, "a family"),
                f"{functions}.family",
            ),
            degrees=(listed(whole(1, MAX_DEGREE), 1, MAX_DEGREE), f"{functions}.degrees"),
            centre=(PLACE, f"{functions}.centre"),
            radius=(checked(PLACE, bool, "not zero"), f"{functions}.radius"),
            coefficients=(floats(1), "exponent.coefficients"),
            anchors=ANCHORS,
            panels=(PANELS, "mesh"),
            **DIAGNOSTICS,
        )


def _restore(
    family: str,
    degrees: tuple[int, ...],
    centre: Exact,
    radius: Exact,
    coefficients: Floats,
    anchors: Anchors,
    panels: tuple[Any, ...],
    **figures: Any,
) -> Builder:
    need_shape("coefficients", coefficients, len(degrees) + 1)
    functions, mesh = Orthogonal(family, degrees, centre, radius), mesh_of(anchors, panels)

    def build(problem: Problem) -> OrthogonalSolution:
        same = isinstance(problem.domain, Interval) and problem.formulas == functions.formulas
        need(same, "the polynomials are of another problem")
        problem = problem.with_span(replace(problem.span, functions=functions))
        exponent = OrthogonalExponent(OrthogonalBasis(functions), coefficients)
        return OrthogonalSolution(problem, exponent, mesh, Diagnostics(**figures))

    return build


class SeriesDual:
    """The dual for combinations (rows) of T_1 … T_n, from the compiled, folded one."""

    def __init__(self, table: Floats, combinations: Floats, targets: Floats) -> None:
        self.inner = TableDual.on(table, np.zeros(combinations.shape[1]))
        self.combinations, self.targets = combinations, targets

    def __call__(self, multipliers: Floats, gradient: Floats, hessian: Floats) -> float:
        advance()
        rows, size = self.combinations, self.combinations.shape[1]
        slopes, curvatures = np.empty(size), np.empty((size, size))
        value = self.inner(multipliers @ rows, slopes, curvatures)
        gradient[:], hessian[:] = self.targets + rows @ slopes, rows @ curvatures @ rows.T
        return value + float(multipliers @ self.targets)


def solve_orthogonal(problem: Problem) -> OrthogonalSolution:
    """The confirmed solution, or the reason that there is none."""
    if problem.targets.noise is None and (witness := gram.first_witness(problem)):
        raise _refusal(problem, witness)
    search = _Search(problem)
    for _ in range(_MAX_ROUNDS):
        if len(search.grid.mesh) * len(MAIN.nodes) * 2 * search.basis.degree > _MAX_ENTRIES:
            break
        last_step = search.minimise()
        if last_step > SETTLED:
            search.refuse_if_separated()
        if search.refine():
            continue
        if last_step <= SETTLED or search.stalled:
            if solution := search.confirmed():
                return solution
            break
    raise _undecided(problem)


def _refusal(problem: Problem, witness: gram.Witness) -> SymmeError:
    """Exact values near the boundary are left to exact arithmetic, where that can reach them."""
    if witness.certain or problem.targets.rounded:
        return gram.refusal(problem, witness)
    if (order := len(witness.weights) - 1) <= MAX_ORDER:
        used = np.flatnonzero(problem.span.matrix[1 : order + 1, 1:].any(axis=0))
        lower = problem.only(used.tolist())
        if lower.has_power_moments and (failure := hankel.first_failure(lower)):
            return hankel.infeasible(lower, *failure)
    return _undecided(problem)


def _undecided(problem: Problem) -> SymmeError:
    cause = "lie too near the edge of what is possible for floats, as when the density has gaps"
    return undecided(problem, cause, "errors on the values")


class _Search:
    """The mesh and the multipliers of one solve."""

    def __init__(self, problem: Problem) -> None:
        functions = problem.functions
        assert isinstance(functions, Orthogonal)
        self.problem, self.basis = problem, OrthogonalBasis(functions)
        targets = problem.independent_targets
        self.means = to_floats(targets.values[1:])
        self.noise = None if targets.noise is None else to_floats(targets.noise[1:, 1:])
        self.multipliers, self.steps, self.stalled = np.zeros(problem.size), 0, False
        self.hessian = np.empty((problem.size, problem.size))
        count = math.ceil(_PANELS_PER_DEGREE * self.basis.degree)
        edges = np.cos(np.pi * np.arange(1, count) / count) * float(functions.radius)
        mesh = lay_out(problem.leading(0)).mesh.split_at(float(functions.centre) + edges)
        self.grid = PairedRules(mesh, problem.prior.log_at if problem.prior else None)

    def _rule(self, main: bool = True) -> Integers:
        return self.grid.rule(np.ones(len(self.grid.mesh), dtype=bool), main)

    def minimise(self) -> float:
        """Run Newton's method on the main rule, and return the size of its last step."""
        chosen = self._rule()
        nodes, log_weight = self.grid.nodes.take(chosen), self.grid.log_weight[chosen]
        # New nodes can show a peak from which Newton's method would be lost.
        values = OrthogonalExponent(self.basis, np.append(0.0, self.multipliers)).at(nodes)
        values -= self.multipliers @ self.means
        cost = 0.0 if self.noise is None else self.multipliers @ self.noise @ self.multipliers / 2
        self.multipliers *= min(
            _SHRINKINGS, key=lambda share: log_sum(log_weight - share * values) + share**2 * cost
        )
        table = chebyshev_rows(self.basis.argument(nodes.high, nodes.low), 2 * self.basis.degree)
        table[0] = log_weight
        rows = self.basis.functions.in_chebyshev[1:]
        dual: Dual = SeriesDual(table, rows[:, 1:].copy(), self.means - rows[:, 0])
        if self.noise is not None:
            dual = NoisyDual(dual, self.noise)
        floor = dual_floor(self.problem, log_weight.min())
        settings = Settings(SETTLED / 10, _STEPS_PER_ROUND, floor)
        found = minimise(dual, self.multipliers, np.ones(len(rows)), settings, self.hessian)
        if not np.isfinite(self.multipliers).all():
            raise _undecided(self.problem)
        self.steps += found.steps
        self.stalled = found.steps < _STEPS_PER_ROUND
        values = OrthogonalExponent(self.basis, np.append(0.0, self.multipliers)).at(nodes)
        coefficients = np.append(log_sum(log_weight - values), self.multipliers)
        self.exponent = OrthogonalExponent(self.basis, coefficients)
        return found.last_step

    def refuse_if_separated(self) -> None:
        """Multipliers that run off do so along a combination that proves the values impossible."""
        if self.multipliers.any():
            ends = self.basis.argument(np.array(self.problem.support.floats()))
            witness = gram.witness_from(self.problem, self.multipliers, ends)
            if witness.certain:
                raise gram.refusal(self.problem, witness)

    def refine(self) -> bool:
        """Split the panels that do not resolve f times the highest polynomial; False if all do."""
        grid = self.grid
        angles = np.arccos(self.basis.argument(grid.nodes.high, grid.nodes.low).clip(-1, 1))
        table = np.cos(np.outer([0, self.basis.degree - 1, self.basis.degree], angles))
        logs = grid.log_prior - self.exponent.at(grid.nodes)
        # Rounding u moves the angle most near the ends.
        leverage = self.basis.degree / np.maximum(np.sin(angles), 1 / self.basis.degree)
        noise = self.exponent.rounding() + self.basis.noise * leverage
        estimate = grid.estimate(logs, table, np.ones(len(table)), noise)
        if (estimate.pieces == 1).all():
            if estimate.beyond > _LOST_BEYOND:
                raise undecided(
                    self.problem, "need mass too near a singular point", "another prior"
                )
            return False
        self.grid = replace(grid, mesh=grid.mesh.split(estimate.pieces))
        return True

    def confirmed(self) -> OrthogonalSolution | None:
        """The solution, if a Newton step on the second rule would hardly move it."""
        problem, nodes = self.problem, self.grid.nodes.take(chosen := self._rule(main=False))
        nodes = nodes._replace(log_weight=(self.grid.log_weight - self.grid.log_prior)[chosen])
        logs = self.grid.log_prior[chosen] - self.exponent.at(nodes)
        masses = np.exp(logs + nodes.log_weight)
        linear = linearise_on_nodes(problem, nodes, logs)
        if self.noise is None:
            error = linear.sensitivity(problem.with_targets(table=problem.targets.table[:, :1]))
        else:
            table = self.basis.table(nodes)[1:]
            means = table @ masses / masses.sum()
            step = means - self.means - self.noise @ self.multipliers
            substitute(self.hessian, step)
            error = (abs(step @ table - step @ means) * np.exp(logs - logs.max())).max()
        error = max(error, abs(masses.sum() - 1))
        sensitivity = linear.sensitivity(problem) if problem.targets.rounded else 0.0
        # Floats that fix the density only loosely do not need it found more closely than that.
        if not error <= max(TOLERATED, ROUNDINGS * (sensitivity - error)):
            return None
        diagnostics = Diagnostics(self.steps, float(error), float(sensitivity))
        return OrthogonalSolution(problem, self.exponent, self.grid.mesh, diagnostics)
