"""The adaptive solver: Newton's method on a mesh that follows the density.

Newton sees only a window of panels. Each round it runs to convergence there; then every panel,
inside the window or not, is reviewed under the result. The window widens and panels split until
nothing outside it matters and a second rule confirms the answer.
"""

import numpy as np

from symme._core.numbers import EPSILON, Floats, Integers, Mask, to_pair
from symme.errors import ConvergenceError, SymmeError
from symme.feasibility.separation import impossible, on_boundary
from symme.problem.problem import Problem
from symme.quadrature.estimate import NEGLIGIBLE, Grid
from symme.quadrature.mesh import Mesh
from symme.solvers.first_mesh import FIRST_WINDOW, lay_out
from symme.solvers.iterative_refinement import sharpened
from symme.solvers.on_nodes import (
    Fitted,
    best_between,
    first_basis,
    fit_nodes,
    log_sum,
    newton,
    usual_sizes,
)
from symme.solvers.polynomials import PolynomialBasis
from symme.solvers.solution import AdaptiveSolution, Diagnostics

CONFIRMED, TOLERATED = 1e-11, 1e-8
"""The change that the second rule may ask for; and that, once refining no longer lessens it."""
_ROUNDS, _MOST_PANELS, _MOST_STEPS = 120, 4000, 20_000
_RUNAWAY = np.log(1e3)
_BEYOND = (
    "These values need mass, or part of a moment, further out than floats reach (or nearer to a"
    " singular point). Narrow the support."
)


class Search:
    """The state of one solve, so that it can pause when the density first runs off the window."""

    paused: AdaptiveSolution
    """The density on the window at the pause."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.layout = layout = lay_out(problem)
        self.grid = Grid(layout.mesh, problem.prior.log_at if problem.prior else None)
        self.remoteness = layout.remoteness
        self.window = max(FIRST_WINDOW, self.remoteness.min())
        centre = layout.mesh.anchors.points[0] if layout.centre is None else layout.centre
        self.centre = to_pair(centre)
        self.basis = first_basis(problem, self.centre[0], layout.scale)
        self.fitted: Fitted | None = None
        self.steps = self.rounds = 0

    def run(self, pause: bool) -> AdaptiveSolution | None:
        """The confirmed solution; or, if `pause`, None when a density on the window runs off it."""
        with np.errstate(all="ignore"):
            polished = 0
            while self._may_go_on():
                fitted = self._fit()
                if fitted.separated:
                    self._seek_counterexample(fitted)
                    continue
                table = self.basis.table(self.grid.nodes)
                values = fitted.exponent.at(self.grid.nodes, table)
                weight, pieces, beyond = self._review(fitted, table, values)
                runaway = max(weight[~self._active].max(initial=beyond), beyond) > _RUNAWAY
                if pause and fitted.settled and runaway:
                    self.paused = self._solution(self.grid.mesh.take(self._active), np.inf)
                    self._adapt(weight, pieces)
                    return None
                if self._adapt(weight, pieces):
                    continue
                if not fitted.settled:
                    break
                if beyond > NEGLIGIBLE + 10:
                    if pause:
                        self.paused = self._solution(self.grid.mesh, np.inf)
                        return None
                    raise ConvergenceError(_BEYOND)
                if fitted.fresh:
                    error = self._confirm(fitted, table, values)
                    polished += 1
                    if error <= (CONFIRMED if polished == 1 else TOLERATED):
                        return self._solution(self.grid.mesh, error)
                    if polished > 4:
                        break
            raise self._failure()

    def _solution(self, mesh: Mesh, error: float) -> AdaptiveSolution:
        assert self.fitted is not None
        return AdaptiveSolution(
            self.problem, self.fitted.exponent, mesh, Diagnostics(self.steps, error)
        )

    @property
    def _active(self) -> Mask:
        return self.remoteness <= self.window

    def _may_go_on(self) -> bool:
        self.rounds += 1
        within = len(self.grid.mesh) <= _MOST_PANELS and self.steps <= _MOST_STEPS
        finite = self.fitted is None or np.isfinite(self.fitted.exponent.coefficients).all()
        return bool(self.rounds <= _ROUNDS and within and finite)

    def _fit(self) -> Fitted:
        chosen = self.grid.rule(self._active)
        nodes, log_weight = self.grid.nodes.take(chosen), self.grid.log_weight[chosen]
        table = self.basis.table(nodes)
        exponent, mean = np.zeros(len(chosen)), 0.0
        if self.layout.centre is not None and self.problem.prior is None:
            distance = (nodes.high - self.centre[0]) + (nodes.low - self.centre[1])
            exponent, mean = (distance / self.layout.scale) ** 2 / 2, 0.5
        if (last := self.fitted) is not None:
            latest = last.exponent.at(nodes, table)
            exponent = best_between(log_weight, exponent - mean, latest - last.mean)
        self.fitted = fit_nodes(self.problem, self.basis, nodes, table, log_weight, exponent)
        if self.fitted.settled and not self.fitted.separated and self.problem.targets.noise is None:
            self.fitted = sharpened(self.problem, self.fitted, nodes, log_weight)
        self.basis = self.fitted.exponent.basis
        self.steps += self.fitted.steps
        return self.fitted

    def _landmarks(self, fitted: Fitted) -> tuple[Floats, Floats] | None:
        """For a polynomial, every point where the exponent can be least, and minus it there."""
        basis = self.basis
        if not isinstance(basis, PolynomialBasis) or self.problem.prior is not None:
            return None
        lower, upper = np.clip(self.problem.support.floats(), -1e300, 1e300)
        x = basis.stationary_points(fitted.exponent.coefficients)
        x = np.append(x[(x > lower) & (x < upper)], [lower, upper])
        return x, -fitted.exponent.of(self.grid.mesh.anchors, x)

    def _past_cuts(self, landmarks: tuple[Floats, Floats] | None) -> float:
        """The greatest value at a landmark that the mesh does not reach."""
        if landmarks is None:
            return -np.inf
        x, values = landmarks
        mesh = self.grid.mesh
        panels = np.flatnonzero(mesh.cut)
        side = mesh.cut[panels]
        offsets = np.where(side < 0, mesh.start[panels], mesh.stop[panels])
        edges = mesh.anchors.pairs[mesh.anchor[panels], 0] + offsets
        past = ((x[:, None] - edges) * side > 0) & (offsets * side > 0)
        return values[past.any(axis=1)].max(initial=-np.inf)

    def _review(
        self, fitted: Fitted, table: Floats, exponent: Floats
    ) -> tuple[Floats, Integers, float]:
        grid, chosen = self.grid, self.grid.rule(self._active)
        noise = fitted.exponent.noise(table, exponent)
        if fitted.judge is not None:
            table = fitted.judge[0].table(grid.nodes)
        scales = usual_sizes(table[:, chosen], grid.log_weight[chosen] - exponent[chosen])
        noise += 4 * EPSILON * np.minimum(abs(grid.log_prior), 1e10)
        landmarks = self._landmarks(fitted)
        review = grid.review(grid.log_prior - exponent, table, scales, noise, landmarks)
        beyond = np.inf if self._past_cuts(landmarks) > -1000 else review.beyond
        return review.weight, review.pieces, beyond

    def _adapt(self, weight: Floats, pieces: Integers) -> bool:
        """Split panels in the window, and widen it. Returns whether anything changed."""
        active = self._active
        wanted = ~active & ~(weight <= NEGLIGIBLE)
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

    def _seek_counterexample(self, fitted: Fitted) -> None:
        """The exponent exceeds its mean at every node. Find where it does not, or refuse."""
        mean = fitted.most
        landmarks = self._landmarks(fitted)
        landmarks = landmarks and (landmarks[0], landmarks[1] + mean)
        while len(self.grid.mesh) <= _MOST_PANELS:
            grid = self.grid
            deficit = mean - fitted.exponent.at(grid.nodes)
            forbidden = grid.log_prior <= -1e300
            deficit[forbidden] = deficit[~forbidden].min()
            worst = grid.summits(deficit, landmarks).max(axis=1)
            broken = ~(deficit < 0).reshape(len(worst), -1).all(axis=1)
            doubtful = (~(worst < 0) | grid.may_vanish(-deficit)) & grid.mesh.divisible()
            if broken.any():
                self._adapt(np.where(broken, np.inf, -np.inf), np.where(broken, 6, 1))
                return
            if not doubtful.any():
                last, inner = grid.outermost(deficit)
                if (last - inner > 1e-12 * abs(last)).any() or self._past_cuts(landmarks) >= 0:
                    raise ConvergenceError(_BEYOND)
                if not worst.max() < 0:
                    break
                raise impossible(self.problem, fitted.exponent, -worst.max())
            self._split(np.where(doubtful, 6, 1))
        raise self._failure()

    def _split(self, pieces: Integers) -> None:
        self.grid = Grid(
            self.grid.mesh.split(pieces), self.problem.prior.log_at if self.problem.prior else None
        )
        self.remoteness = self.remoteness.repeat(pieces)

    def _confirm(self, fitted: Fitted, table: Floats, values: Floats) -> float:
        """The size of the step that Newton would take on the rule that it has not seen."""
        chosen = self.grid.rule(self._active, main=False)
        log_mass = self.grid.log_weight[chosen] - values[chosen]
        size = newton(
            self.problem, table[:, chosen], log_mass, fitted.targets, fitted.noise, limit=1
        )[2]
        if fitted.judge is not None:
            basis, targets = fitted.judge
            judged = basis.table(self.grid.nodes.take(chosen))
            misses = abs(judged @ np.exp(log_mass) - targets) / usual_sizes(judged, log_mass)
            size = max(size, misses.max())
        return max(size, abs(log_sum(log_mass)))

    def _failure(self) -> SymmeError:
        assert self.fitted is not None
        allowed = self.grid.log_prior > -1e300
        nodes = self.grid.nodes.take(allowed)
        return on_boundary(self.problem, self.fitted, nodes, not allowed.all())
