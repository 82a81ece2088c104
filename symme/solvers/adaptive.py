"""The adaptive route: Newton's method on a mesh that follows the density.

Newton sees only a window of panels. Each round it runs to convergence there; then every panel,
inside the window or not, is reviewed under the result. The window widens and panels split until
nothing outside it matters and a second rule confirms the answer.
"""

import numpy as np

from symme._core.numbers import EPSILON, Floats, Integers, Mask, to_pair
from symme.errors import ConvergenceError, SymmeError
from symme.feasibility.separation import impossible
from symme.problem.problem import Problem
from symme.quadrature.estimate import FORBIDDEN, NEGLIGIBLE, PairedRules
from symme.quadrature.mesh import Mesh
from symme.solvers.first_mesh import FIRST_WINDOW, lay_out
from symme.solvers.iterative_refinement import refined
from symme.solvers.on_nodes import (
    Iterate,
    best_blend,
    failure,
    first_basis,
    log_sum,
    mean_sizes,
    newton,
    solve_on_nodes,
)
from symme.solvers.polynomials import PolynomialBasis
from symme.solvers.solution import AdaptiveSolution, Diagnostics

CONFIRMED, TOLERATED = 1e-11, 1e-8
"""The change that the second rule may ask for; and that, once refining no longer lessens it."""

_MAX_ROUNDS, _MAX_PANELS, _MAX_STEPS, _MAX_CONFIRMATIONS = 120, 4000, 20_000, 5

_SUSPICIOUS_STEPS = 100
"""After this many, it is worth asking whether the values leave part of the support empty."""

_RUNAWAY = np.log(1e3)
"""A panel outside the window with this log weight will change the density altogether."""

_LOST_BEYOND = NEGLIGIBLE + 10
"""With this log weight past the end of the mesh, the answer would be incomplete."""

_PEAK_BEYOND = -1000
"""A peak of log f this high past the end of the mesh may carry part of a moment."""

_DOUBTFUL_PIECES = 6

_FINEST_PANEL = 1e-24
"""As a share of its distance from zero. Values that need still finer ones lie on the boundary."""

_BEYOND = (
    "These values need mass, or part of a moment, further out than floats reach (or nearer to a"
    " singular point). Narrow the support."
)

Landmarks = tuple[Floats, Floats]
"""Every point at which log f can peak, and log f there."""


class AdaptiveSearch:
    """The state of one solve, which can stop when the mass first runs off the window, and go on."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.first = first = lay_out(problem)
        self.grid = self._grid_on(first.mesh)
        self.remoteness = first.remoteness
        self.window = max(FIRST_WINDOW, self.remoteness.min())
        self.centre = to_pair(
            first.mesh.anchors.points[0] if first.centre is None else first.centre
        )
        self.basis = first_basis(problem, self.centre[0], first.scale)
        self.latest: Iterate | None = None
        self.escaping: AdaptiveSolution | None = None
        """The density on the window, if `solve_while_confined` stopped at it."""
        self.steps = self.rounds = 0

    def solve(self) -> AdaptiveSolution:
        """The confirmed solution, however far the window must widen."""
        solution = self._run(stop_at_escape=False)
        assert solution is not None
        return solution

    def solve_while_confined(self) -> AdaptiveSolution | None:
        """The confirmed solution, or None as soon as the mass runs off the window."""
        return self._run(stop_at_escape=True)

    def _run(self, stop_at_escape: bool) -> AdaptiveSolution | None:
        with np.errstate(all="ignore"):
            confirmations = 0
            while self._within_limits() and confirmations < _MAX_CONFIRMATIONS:
                found = self._solve_on_window()
                if found.separates:
                    self._seek_counterexample(found)
                    continue
                table = self.basis.table(self.grid.nodes)
                values = found.exponent.at(self.grid.nodes, table)
                weight, pieces, beyond = self._estimate(found, table, values)
                escapes = weight[~self._active].max(initial=beyond) > _RUNAWAY
                if stop_at_escape and found.settled and escapes:
                    self.escaping = self._solution(found, self.grid.mesh.take(self._active))
                    self._adapt(weight, pieces)
                    return None
                if self._adapt(weight, pieces):
                    continue
                if not found.settled:
                    break
                if beyond > _LOST_BEYOND:
                    if not stop_at_escape:
                        raise ConvergenceError(_BEYOND)
                    self.escaping = self._solution(found, self.grid.mesh)
                    return None
                if found.basis_fits:
                    error = self._step_on_second_rule(found, table, values)
                    if error <= (TOLERATED if confirmations else CONFIRMED):
                        return self._solution(found, self.grid.mesh, error)
                    confirmations += 1
            raise self._failure()

    def _solution(self, found: Iterate, mesh: Mesh, error: float = np.inf) -> AdaptiveSolution:
        return AdaptiveSolution(self.problem, found.exponent, mesh, Diagnostics(self.steps, error))

    def _grid_on(self, mesh: Mesh) -> PairedRules:
        prior = self.problem.prior
        return PairedRules(mesh, prior.log_at if prior else None)

    @property
    def _active(self) -> Mask:
        return self.remoteness <= self.window

    def _within_limits(self) -> bool:
        self.rounds += 1
        if self.latest is not None and not np.isfinite(self.latest.exponent.coefficients).all():
            return False
        if self.steps > _SUSPICIOUS_STEPS and self.problem.breaks:
            from symme.feasibility.reduction import restricted

            if restricted(self.problem) is not None:
                return False  # no finite multipliers exist, and the router will narrow the domain
        if self.latest is not None and self.latest.separates and self._outruns_the_formulas():
            return False
        panels = len(self.grid.mesh)
        return self.rounds <= _MAX_ROUNDS and panels <= _MAX_PANELS and self.steps <= _MAX_STEPS

    def _outruns_the_formulas(self) -> bool:
        """Whether some panel is so narrow that rounding x could flatten the formulas on it."""
        mesh = self.grid.mesh
        regular = np.array([origin is None for origin in mesh.anchors.origins])
        finest = (_FINEST_PANEL * regular * abs(mesh.anchors.pairs[:, 0]))[mesh.anchor]
        return not self.problem.has_power_moments and bool((mesh.stop - mesh.start < finest).any())

    def _solve_on_window(self) -> Iterate:
        """Start from a normal or a uniform, blended with the latest exponent if there is one."""
        problem, chosen = self.problem, self.grid.rule(self._active)
        nodes, log_weight = self.grid.nodes.take(chosen), self.grid.log_weight[chosen]
        table = self.basis.table(nodes)
        start, start_mean = np.zeros(len(chosen)), 0.0
        if self.first.centre is not None and problem.prior is None:
            distance = (nodes.high - self.centre[0]) + (nodes.low - self.centre[1])
            start, start_mean = (distance / self.first.scale) ** 2 / 2, 0.5
        if self.latest is not None:
            latest = self.latest.exponent.at(nodes, table) - self.latest.targets.linear_part
            start = best_blend(log_weight, start - start_mean, latest)
        found = solve_on_nodes(problem, self.basis, nodes, table, log_weight, start)
        if found.settled and not found.separates and problem.targets.noise is None:
            found = refined(problem, found, nodes, log_weight)
        self.latest, self.basis = found, found.basis
        self.steps += found.steps
        return found

    def _landmarks(self, found: Iterate) -> Landmarks | None:
        """The ends and stationary points, which are known only for a polynomial with no prior."""
        basis = self.basis
        if not isinstance(basis, PolynomialBasis) or self.problem.prior is not None:
            return None
        lower, upper = np.clip(self.problem.support.floats(), -1e300, 1e300)
        x = basis.stationary_points(found.exponent.coefficients)
        x = np.append(x[(x > lower) & (x < upper)], [lower, upper])
        return x, -found.exponent.of(self.grid.mesh.anchors, x)

    def _highest_past_cuts(self, landmarks: Landmarks | None) -> float:
        """The greatest value at a landmark that the mesh does not reach."""
        if landmarks is None:
            return -np.inf
        x, values = landmarks
        mesh = self.grid.mesh
        places = mesh.anchors.pairs[mesh.anchor, 0]
        # Beside a singular point, the mesh reaches closer than any float but the point itself.
        lower = np.where((mesh.cut < 0) & (mesh.start > 0), places, places + mesh.start)
        upper = np.where((mesh.cut > 0) & (mesh.stop < 0), places, places + mesh.stop)
        panels = np.flatnonzero(mesh.cut)
        edges = np.where(mesh.cut < 0, lower, upper)[panels]
        past = ((x[:, None] - edges) * mesh.cut[panels] > 0).any(axis=1)
        past &= ~((lower <= x[:, None]) & (x[:, None] <= upper)).any(axis=1)
        return values[past].max(initial=-np.inf)

    def _estimate(
        self, found: Iterate, table: Floats, values: Floats
    ) -> tuple[Floats, Integers, float]:
        """Each panel's log weight and needed pieces, and the log weight past the cuts."""
        grid, chosen = self.grid, self.grid.rule(self._active)
        noise = found.exponent.noise(table, values)
        noise += 4 * EPSILON * np.minimum(abs(grid.log_prior), 1e10)
        if found.residual_basis is not None:
            table = found.residual_basis[0].table(grid.nodes)
        scales = mean_sizes(table[:, chosen], grid.log_weight[chosen] - values[chosen])
        landmarks = self._landmarks(found)
        estimate = grid.estimate(grid.log_prior - values, table, scales, noise, landmarks)
        beyond = np.inf if self._highest_past_cuts(landmarks) > _PEAK_BEYOND else estimate.beyond
        return estimate.weight, estimate.pieces, beyond

    def _adapt(self, weight: Floats, pieces: Integers) -> bool:
        """Split panels in the window, and widen it. Returns whether anything changed."""
        wanted = ~self._active & ~(weight <= NEGLIGIBLE)
        runaway = wanted & ~(weight <= _RUNAWAY)
        if runaway.any():
            # The density will change altogether, so refining for it now would be wasted.
            self.window = max(self.remoteness[runaway].min(), 1.5 * self.window)
            return True
        if wanted.any():
            self.window = self.remoteness[wanted].max()
        if (pieces > 1).any():
            self._split(pieces)
        return bool(wanted.any() or (pieces > 1).any())

    def _seek_counterexample(self, found: Iterate) -> None:
        """The exponent exceeds its mean at every node. Find where it does not, or refuse."""
        mean, landmarks = found.targets.greatest_mean, self._landmarks(found)
        if landmarks is not None:
            landmarks = landmarks[0], landmarks[1] + mean
        while len(self.grid.mesh) <= _MAX_PANELS:
            grid = self.grid
            deficit = mean - found.exponent.at(grid.nodes)
            forbidden = grid.log_prior <= FORBIDDEN
            deficit[forbidden] = deficit[~forbidden].min()
            worst = grid.summits(deficit, landmarks).max(axis=1)
            broken = ~(deficit < 0).reshape(len(worst), -1).all(axis=1)
            if broken.any():
                self._adapt(
                    np.where(broken, np.inf, -np.inf), np.where(broken, _DOUBTFUL_PIECES, 1)
                )
                return
            doubtful = (~(worst < 0) | grid.may_vanish(-deficit)) & grid.mesh.divisible()
            if not doubtful.any():
                last, inner = grid.outermost(deficit)
                still_rising = (last - inner > 1e-12 * abs(last)).any()
                if still_rising or self._highest_past_cuts(landmarks) >= 0:
                    raise ConvergenceError(_BEYOND)
                if not worst.max() < 0:
                    break
                raise impossible(self.problem, found.exponent, -worst.max())
            self._split(np.where(doubtful, _DOUBTFUL_PIECES, 1))
        raise self._failure()

    def _split(self, pieces: Integers) -> None:
        self.grid = self._grid_on(self.grid.mesh.split(pieces))
        self.remoteness = self.remoteness.repeat(pieces)

    def _step_on_second_rule(self, found: Iterate, table: Floats, values: Floats) -> float:
        """The size of the step that Newton would take on the rule that it has not seen."""
        chosen = self.grid.rule(self._active, main=False)
        log_mass = self.grid.log_weight[chosen] - values[chosen]
        _, minimum = newton(self.problem, table[:, chosen], log_mass, found.targets, max_steps=1)
        size = minimum.last_step
        if found.residual_basis is not None:
            basis, targets = found.residual_basis
            table = basis.table(self.grid.nodes.take(chosen))
            residuals = abs(table @ np.exp(log_mass) - targets) / mean_sizes(table, log_mass)
            size = max(size, residuals.max())
        return max(size, abs(log_sum(log_mass)))

    def _failure(self) -> SymmeError:
        assert self.latest is not None
        allowed = self.grid.log_prior > FORBIDDEN
        return failure(self.problem, self.latest, self.grid.nodes.take(allowed), not allowed.all())
