"""The adaptive solver: Newton's method on a mesh that follows the density.

Newton sees only a window of panels. Each round it runs to convergence there; then every panel,
inside the window or not, is reviewed under the result. The window widens and panels split until
nothing outside it matters and a second rule confirms the answer.
"""

import numpy as np

from symme.arithmetic import EPSILON, Floats, Integers, Mask, to_pair
from symme.errors import ConvergenceError, SymmeError
from symme.numerics.bases import PolynomialBasis
from symme.numerics.fitted import Fitted, first_basis, fit_nodes, newton
from symme.numerics.layout import FIRST_WINDOW, lay_out
from symme.numerics.mesh import Mesh
from symme.numerics.review import NEGLIGIBLE, Grid
from symme.numerics.separation import impossible, on_boundary
from symme.numerics.solution import Solution
from symme.problem.statement import Problem

CONFIRMED, TOLERATED = 1e-11, 1e-8
"""The change that the second rule may ask for; and that, once refining no longer lessens it."""
_ROUNDS, _MOST_PANELS, _MOST_STEPS = 120, 20_000, 6000
_RUNAWAY = np.log(1e3)
_SHARES = np.concatenate([[1.0, 0.0], 1 - 2.0 ** -np.arange(1, 50), 2.0 ** -np.arange(2, 130, 2)])


class Search:
    """The state of one solve, so that it can pause when the density first runs off the window."""

    paused: Solution
    """The density on the window at the pause."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.layout = layout = lay_out(problem)
        self.grid = Grid(layout.mesh, problem.prior)
        self.remoteness = layout.remoteness
        self.window = max(FIRST_WINDOW, self.remoteness.min())
        centre = layout.mesh.anchors.points[0] if layout.centre is None else layout.centre
        self.centre = to_pair(centre)
        self.basis = first_basis(problem, self.centre[0], layout.scale)
        self.fitted: Fitted | None = None
        self.steps = self.rounds = 0

    def run(self, pause: bool) -> Solution | None:
        """The confirmed solution; or, if `pause`, None when a density on the window runs off it."""
        with np.errstate(all="ignore"):
            polished = 0
            while self._may_go_on():
                fitted = self._fit()
                table = fitted.basis.table(self.grid.nodes)
                if fitted.separated:
                    self._seek_counterexample(fitted, table)
                    continue
                weight, pieces, beyond = self._review(fitted, table)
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
                    raise ConvergenceError(
                        "The density has mass, or part of a moment, further out than floats reach"
                        " (or nearer to a singular point). Narrow the support."
                    )
                if fitted.fresh:
                    error = self._confirm(fitted, table)
                    polished += 1
                    if error <= (CONFIRMED if polished == 1 else TOLERATED):
                        return self._solution(self.grid.mesh, error)
                    if polished > 4:
                        break
            raise self._failure()

    def _solution(self, mesh: Mesh, error: float) -> Solution:
        assert self.fitted is not None
        found = self.fitted.basis, self.fitted.coefficients
        return Solution(*found, mesh.anchors, mesh, self.problem.prior, self.steps, error)

    @property
    def _active(self) -> Mask:
        return self.remoteness <= self.window

    def _may_go_on(self) -> bool:
        self.rounds += 1
        within = len(self.grid.mesh) <= _MOST_PANELS and self.steps <= _MOST_STEPS
        finite = self.fitted is None or np.isfinite(self.fitted.coefficients).all()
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
            latest = last.coefficients @ table
            latest_mean = last.coefficients @ last.targets
            exponent = _best_between(log_weight, exponent - mean, latest - latest_mean)
        self.fitted = fit_nodes(self.problem, self.basis, nodes, table, log_weight, exponent)
        self.basis = self.fitted.basis
        self.steps += self.fitted.steps
        return self.fitted

    def _landmarks(self, fitted: Fitted) -> tuple[Floats, Floats] | None:
        """For a polynomial, every point where the exponent can be least, and minus it there."""
        basis = fitted.basis
        if not isinstance(basis, PolynomialBasis):
            return None
        lower, upper = np.clip(self.problem.support.floats(), -1e300, 1e300)
        x = basis.stationary_points(fitted.coefficients)
        x = np.append(x[(x > lower) & (x < upper)], [lower, upper])
        return x, -basis.exponent(fitted.coefficients, self.grid.mesh.anchors, x)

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

    def _review(self, fitted: Fitted, table: Floats) -> tuple[Floats, Integers, float]:
        grid, chosen = self.grid, self.grid.rule(self._active)
        exponent = fitted.coefficients @ table
        mass = np.exp(grid.log_weight[chosen] - exponent[chosen])
        squares = np.maximum(table[:, chosen] ** 2 @ mass, 1e-150)
        noise = 4 * fitted.basis.noise * (1 + abs(fitted.coefficients) @ abs(table))
        noise += 4 * EPSILON * np.minimum(abs(grid.log_prior), 1e10)
        landmarks = self._landmarks(fitted) if self.problem.prior is None else None
        review = grid.review(grid.log_prior - exponent, table, squares, noise, landmarks)
        beyond = np.inf if self._past_cuts(landmarks) > -1000 else review.beyond
        return review.weight, review.pieces, beyond

    def _adapt(self, weight: Floats, pieces: Integers) -> bool:
        """Split panels in the window, and widen it. Returns whether anything changed."""
        active = self._active
        wanted = ~active & ~(weight <= NEGLIGIBLE)
        runaway = wanted & ~(weight <= _RUNAWAY)
        if runaway.any():
            # The density will change altogether, so refining for it now would be wasted.
            self.window = self.remoteness[runaway].min()
            return True
        if wanted.any():
            self.window = self.remoteness[wanted].max()
        if (pieces > 1).any():
            self.grid = Grid(self.grid.mesh.split(pieces), self.problem.prior)
            self.remoteness = self.remoteness.repeat(pieces)
        return bool(wanted.any() or (pieces > 1).any())

    def _seek_counterexample(self, fitted: Fitted, table: Floats) -> None:
        """The exponent exceeds its mean at every node. Refine where it may not, or refuse."""
        grid, mean = self.grid, fitted.coefficients @ fitted.targets
        deficit = np.where(grid.log_prior > -1e300, mean - fitted.coefficients @ table, -1e300)
        landmarks = self._landmarks(fitted)
        landmarks = landmarks and (landmarks[0], landmarks[1] + mean)
        worst = grid.summits(deficit, landmarks).max(axis=1)
        doubtful = ~(worst < 0)
        if not doubtful.any():
            last, inner = grid.outermost(deficit)
            if (last - inner > 1e-12 * abs(last)).any() or self._past_cuts(landmarks) >= 0:
                raise self._failure()
            raise impossible(self.problem, fitted.basis, fitted.coefficients, -worst.max())
        pieces = np.where(doubtful & self._active & grid.mesh.divisible(), 6, 1)
        if not self._adapt(np.where(doubtful, np.inf, -np.inf), pieces):
            raise self._failure()

    def _confirm(self, fitted: Fitted, table: Floats) -> float:
        """The size of the step that Newton would take on the rule that it has not seen."""
        chosen = self.grid.rule(self._active, main=False)
        given = table[:, chosen], self.grid.log_weight[chosen], fitted.targets, fitted.coefficients
        found, _, size, _ = newton(self.problem, *given, tolerance=np.inf)
        change = (found - fitted.coefficients) @ fitted.targets
        return max(size, abs(change))

    def _failure(self) -> SymmeError:
        assert self.fitted is not None
        nodes = self.grid.nodes.take(self.grid.log_prior > -1e300)
        return on_boundary(self.problem, self.fitted, nodes)


def _best_between(log_weight: Floats, safe: Floats, latest: Floats) -> Floats:
    """The blend of two exponents, each of mean 0, with the least dual.

    New nodes can reveal a peak of e**1000 in the latest exponent, from which Newton is lost.
    """
    blends = latest[None]
    if not (log_weight - latest).max() < (log_weight - safe).max() - 50 and not latest.min() > -30:
        blends = safe + _SHARES[:, None] * (latest - safe)
        blends[0] = latest
    logs = log_weight - blends
    peaks = logs.max(axis=1)
    duals = peaks + np.log(np.exp(np.maximum(logs - peaks[:, None], -700)).sum(axis=1))
    return blends[np.argmin(np.nan_to_num(duals, nan=np.inf))]
