"""Newton's method on grids that follow the mass, until a rule that took no part agrees."""

import contextlib
import math
from typing import Any

import numpy as np

from symme._core.numbers import EPSILON, Floats
from symme.errors import ConvergenceError, InputError
from symme.feasibility.moment_matrix import require_possible
from symme.problem.problem import Problem
from symme.problem.terms import expand
from symme.quadrature.tensor import Frame, TensorGrid
from symme.solvers.joint import duals
from symme.solvers.joint.basis import SPREAD, TensorBasis, TensorExponent, basis_in
from symme.solvers.joint.bounds import confining_radius, negligible_level, points_below
from symme.solvers.joint.integrals import MOST_NODES, lost_at_ends, moments, refined, unseen, where
from symme.solvers.joint.layout import (
    MOST_COUNTS,
    WINDOW,
    Ellipsoid,
    GridLayout,
    stated_spread,
    window_of,
)
from symme.solvers.joint.separation import refuse_if_separating
from symme.solvers.joint.solution import JointSolution, aims, box_of
from symme.solvers.on_nodes import SETTLED
from symme.solvers.solution import Diagnostics

TOLERANCE = 1e-10
"""The r.m.s. relative change of the density that the checking rule may still ask for."""
_WORST_ROUNDING = 1e-7
_FAINT = 34.0
"""Mass this many e-folds light, counted with its leverage on the moments, is left out."""
_ROUNDS, _FAILURES, _STEPS, _WIDENINGS = 120, 24, 80, 6
_UPRIGHT_EFFORT = 1e9
_DENSE_COST, _LEAST_STEPS = 8, 5


def solve_bounded(problem: Problem, effort: float = math.inf) -> JointSolution:
    """On an upright grid if that promises to be quicker, and otherwise or after that, sheared."""
    search = TensorSearch(problem, effort, upright=True)
    if search.upright:
        search.effort = min(effort, _UPRIGHT_EFFORT)
        with contextlib.suppress(ConvergenceError):
            return search.solved()
        search = TensorSearch(problem, effort / 4)
    return search.solved()


class TensorSearch:
    def __init__(self, problem: Problem, effort: float = math.inf, upright: bool = False) -> None:
        """`effort` limits the values of the exponent's terms that Newton's steps may tabulate."""
        self.problem, self.box, self.effort = problem, box_of(problem), effort
        self.expansion = expand(problem.formulas, self.box)
        self.layout = GridLayout(self.box, self.expansion)
        self.steps = self.failures = self.widenings = self.moves = 0
        self.tested = False
        spread, self.placed = stated_spread(problem, self.expansion, self.box)
        upright = upright and self.placed and self.layout.frame(spread).sheared
        self.upright = upright and not self.layout.frame(spread, True).sheared
        self._enter(spread)
        self.change = self.safe.copy()
        if not self.expansion.polynomial:
            self._require_independent()

    def run(self, pause: bool = False) -> JointSolution | None:
        """The confirmed solution. With `pause`, None as soon as an exponent fails to confine."""
        for _ in range(_ROUNDS):
            cost = self.grid.size * (_DENSE_COST if self.dense else 1)
            if cost > MOST_NODES[len(self.box)] * (1 + self.dense) or self.failures > _FAILURES:
                break
            if self.effort < _LEAST_STEPS * self._step_effort:
                break
            exponent, settled = self._newton()
            if not settled:
                self.failures += 1
                self.test_moments()
                refuse_if_separating(self.problem, exponent, self.grid, self.targets, self.noise)
            if (not settled and self._outgrown(exponent)) or self._followed(exponent):
                continue
            reach = math.inf if self.box.bounded else confining_radius(exponent)
            if pause and reach is None:
                return None
            if self._widened(exponent, reach, settled):
                if pause and self.widenings:
                    return None
            elif solution := self._confirmed(exponent, settled):
                return solution
        raise self.undecided()

    def solved(self) -> JointSolution:
        solution = self.run()
        assert solution is not None
        return solution

    def undecided(self) -> ConvergenceError:
        self.test_moments()
        advice = "a narrower support" if self.box.bounded else "a bounded support"
        advice += ", or let fit choose the order" * self.problem.targets.sampled
        return ConvergenceError(
            f"On {self.box}, Newton's method could neither confirm a density nor prove that there"
            " is none. The values may lie near the edge of what is possible, or need a peak too"
            f" sharp or too far out for a grid. Try fewer constraints, or {advice}."
        )

    def test_moments(self) -> None:
        if not self.tested:
            self.tested = True
            require_possible(self.problem, self.expansion, self.box)

    def _enter(self, spread: Ellipsoid) -> None:
        """Take the frame, basis and grid for this spread, with a start that suits them."""
        self.frame: Frame = self.layout.frame(spread, self.upright)
        self.knots = self.layout.window(self.frame, spread)
        self._use(basis_in(self.frame, self.expansion, self.box))
        self.whitened = False
        self._lay()
        self.safe = self._normal(spread)

    def _use(self, basis: TensorBasis) -> None:
        self.basis, (self.table, self.noise) = basis, aims(self.problem, basis)
        self.targets = self.table[:, 0].copy()

    def _lay(self) -> None:
        order = self.basis.order
        count = (24 + 10 * order, 16 + 6 * order, 8 + 4 * order)[len(self.box) - 2]
        self.grid = self.layout.grid(self.frame, self.knots, min(count, MOST_COUNTS[len(self.box)]))

    @property
    def dense(self) -> bool:
        return bool(self.whitened or self.expansion.extras or self.grid.slides)

    @property
    def _step_effort(self) -> int:
        return self.grid.size * (len(self.basis.terms) if self.dense else 1)

    def _normal(self, spread: Ellipsoid) -> Floats:
        """The coefficients of a normal with this spread along each axis that has u and u²."""
        basis, (middle, deviations) = self.basis, spread.along(self.frame)
        tensor = np.zeros(len(basis.terms))
        pure = np.count_nonzero(basis.indices, axis=1) == 1
        for i, scale in enumerate(self.frame.scale):
            if basis.rows is None and basis.degrees[i] > 1:
                tensor[pure & (basis.indices[:, i] == 1)] = -middle[i] * scale / deviations[i] ** 2
                tensor[pure & (basis.indices[:, i] == 2)] = (scale / deviations[i]) ** 2 / 4
        return tensor[1:] if basis.rows is None else np.zeros(self.problem.size)

    def _dual(self, grid: TensorGrid) -> Any:
        return duals.dual_on(self.basis, grid, self.targets, self.noise, self.dense)

    def _newton(self) -> tuple[TensorExponent, bool]:
        dual, start = self._dual(self.grid), self.safe.copy()
        least = duals.dual_at(dual, start)[0]
        # New nodes can reveal a peak of e**1000 in the last exponent, from which Newton is lost.
        for share in (1.0, 0.5, 0.1, 1e-2, 1e-4) if self.steps else ():
            blend = self.safe + share * (self.change - self.safe)
            if (value := duals.dual_at(dual, blend)[0]) < least:
                start, least = blend, value
            elif (start != self.safe).any():
                break
        # The dual is at least the entropy of any distribution on the nodes that fits.
        floor = sum(line.nodes.log_weight.min() for line in self.grid.lines) - 1
        floor -= 30 * self.grid.slides
        floor -= 0 if self.problem.targets.noise is None else self.problem.targets.max_misfit / 2
        scales = 1 + abs(self.targets) + (0 if self.noise is None else abs(self.noise).sum(axis=1))
        # At high orders a faint ridge creeps through the tails a node at a time. That takes
        # hundreds of steps, which on a small grid cost less than the tests that follow a failure.
        limit = _STEPS * (6 if self.grid.size < 50_000 and not self.dense else 1)
        limit = int(min(limit, self.effort / self._step_effort))
        steps, size, value = duals.newton(dual, start, scales, floor, limit)
        self.effort -= (steps + _LEAST_STEPS) * self._step_effort
        self.steps += steps
        if not (np.isfinite(start).all() and math.isfinite(value)):
            start, size, value = self.safe.copy(), math.inf, duals.dual_at(dual, self.safe)[0]
        self.change = start
        return self._exponent(value), size <= SETTLED

    def _exponent(self, value: Any) -> TensorExponent:
        """Normalised on the grid on which the dual has this value."""
        change = self.change
        value -= change @ self.targets + (
            0 if self.noise is None else change @ self.noise @ change / 2
        )
        return TensorExponent(self.basis, np.append(value, change))

    def _outgrown(self, exponent: TensorExponent) -> bool:
        """Start again on a larger scale if a guessed one is too small for the values."""
        if self.placed or self.box.bounded or self.moves > 30:
            return False
        window = window_of(self.frame, self.knots)
        mean, covariance = moments(exponent, self.grid)
        ends = (mean + np.outer([-1, 1], np.sqrt(abs(np.diag(covariance))))) * self.frame.scale
        width = window[1] - window[0]
        pressed = (abs(ends - window) < width / 20) & np.isinf(self.layout.limits(self.frame))
        if not pressed.any():
            return False
        self.moves, self.failures = self.moves + 1, self.failures - 1
        centre = self.frame.centre + self.frame.unshear @ window.mean(axis=0)
        deviations = width / (2 * WINDOW) * np.where(pressed.any(axis=0), 8, 1)
        self._enter(Ellipsoid(centre, self.frame.unshear, deviations))
        self.change = self.safe.copy()
        return True

    def _followed(self, exponent: TensorExponent) -> bool:
        """Move to a frame that fits the mass, if this one is far from it."""
        if self.placed or self.moves > 30:
            return False
        frame = self.frame
        mean, covariance = moments(exponent, self.grid)
        if not np.isfinite(covariance).all():
            return False
        # Mass on a single node says only that the density is narrower than the grid can see.
        covariance += np.eye(len(mean)) / (8 * SPREAD) ** 2
        root = frame.unshear * frame.scale @ np.linalg.cholesky(covariance)
        centre, deviations = frame.centre + frame.unshear @ (mean * frame.scale), np.diag(root)
        spread = Ellipsoid(centre, root / deviations, deviations)
        ratios = self.layout.frame(spread, self.upright).scale / frame.scale
        if ratios.min() > 1 / 2.5 and (max(ratios.max(), abs(mean).max()) < 2 or self.widenings):
            return False
        self.moves += 1
        self._enter(spread)
        self.change = exponent.within(self.basis).coefficients[1:]
        return True

    def _widened(self, exponent: TensorExponent, reach: float | None, settled: bool) -> bool:
        """Double the window towards any mass outside it."""
        frame, level = self.frame, negligible_level(self.basis, _FAINT)
        window, sides = window_of(frame, self.knots), self.layout.open_sides(frame, self.knots)
        if not sides.any():
            return False
        if reach is not None:
            cells = self.layout.beyond(frame, self.knots, reach)
            if not len(points := points_below(exponent, *cells, level, 30.0)):
                return False
            sides = np.array([(points < window[0]).any(axis=0), (points > window[1]).any(axis=0)])
        if self.placed or self.moves > 30 or (reach is None and settled):
            self.widenings += bool((sides & np.isinf(self.layout.limits(frame))).any())
        if self.widenings > _WIDENINGS or abs(window / frame.scale).max() > 1e5:
            raise self.undecided()
        self.knots = self.layout.widened(frame, self.knots, sides)
        self._lay()
        return True

    def _confirmed(self, exponent: TensorExponent, settled: bool) -> JointSolution | None:
        """The solution if the checking rule agrees. Otherwise mend the grid or the basis."""
        grid = self.grid.checking()
        value, gradient, hessian = duals.dual_at(self._dual(grid), self.change)
        checked = self._exponent(value)
        drift = abs(checked.coefficients[0] - exponent.coefficients[0])
        sizes = np.sqrt(abs(np.diag(hessian)) + self.targets**2)
        try:
            whitening = np.linalg.inv(np.linalg.cholesky(hessian / sizes / sizes[:, None])) / sizes
        except np.linalg.LinAlgError:
            whitening = np.full_like(hessian, np.inf)
        rows = self.basis.rows
        if rows is not None:
            sizes = sizes + abs(rows[1:]).sum(axis=1) / 4
        rounding = EPSILON * (np.linalg.norm(whitening * sizes) + abs(exponent.weights).sum())
        residual = (abs(gradient) / (1 + abs(self.targets))).max(initial=0.0)
        error = max(np.linalg.norm(whitening @ gradient), drift, residual)
        if settled and error <= max(TOLERANCE, 8 * rounding) <= _WORST_ROUNDING:
            logs = grid.log_mass(checked)
            hidden = unseen(logs, grid)
            if any(marks.any() for marks in hidden):
                self.grid = where(self.grid, hidden)
                return None
            if lost_at_ends(logs, grid) > TOLERANCE:
                raise ConvergenceError(
                    "The density has mass nearer to a singular point of a formula than the grid"
                    " can reach. Move the end of the support a little way from that point."
                )
            moved = np.linalg.norm(whitening @ self.table[:, 1:], axis=0).sum()
            diagnostics = Diagnostics(self.steps, float(max(error, rounding)), moved)
            return JointSolution(self.problem, checked, self.grid, diagnostics)
        ill = not rounding < (_WORST_ROUNDING / 8 if settled else 1e-9)
        if drift < 1e-3 and ill:
            self.failures += 4 * self.whitened
            self._whiten(exponent)
        elif settled or not drift < 1e-6:
            plain = len(self.box) == 2 and self.expansion.polynomial and error < 1e-4
            if plain and all(len(axis.mesh) == 1 and axis.count < 128 for axis in self.grid.axes):
                self.grid = where(self.grid, [np.ones(1, dtype=bool)] * 2)
            else:
                self.grid = refined(exponent, self.grid)
        return None

    def _triangle(self, exponent: TensorExponent) -> Floats:
        """R with Rᵀ·R = E[φ·φᵀ]. Unlike that matrix, it does not square the condition number."""
        triangle: Any = np.zeros((0, self.problem.size + 1))
        for table in duals.tables(self.basis, self.grid):
            logs, table[0] = table[0].copy(), 1.0
            logs -= exponent.coefficients @ table
            rows = (table * np.exp(np.minimum(logs, 0) / 2))[:, logs > -200].T
            triangle = np.linalg.qr(np.vstack([triangle, rows]), mode="r")
        return triangle

    def _whiten(self, exponent: TensorExponent) -> None:
        """Change to functions that are orthonormal under the density, tabulated node by node."""
        triangle = self._triangle(exponent)
        if len(triangle) <= self.problem.size or not np.diag(triangle).all():
            self.grid = refined(exponent, self.grid)
            return
        triangle /= triangle[0, 0]
        self._use(self.basis.combined(np.tril(np.linalg.inv(triangle).T)))
        self.change, self.safe = triangle[1:, 1:] @ self.change, triangle[1:, 1:] @ self.safe
        self.whitened = True

    def _require_independent(self) -> None:
        """Identities between formulas of several variables show only in their values."""
        if not self.expansion.extras:
            return
        volume = sum(np.log(line.nodes.log_weight.size) for line in self.grid.lines)
        volume += sum(line.nodes.log_weight.max() for line in self.grid.lines)
        triangle = self._triangle(TensorExponent(self.basis, np.append(volume, 0 * self.safe)))
        shares = abs(np.diag(triangle)) / np.linalg.norm(triangle, axis=0)
        for r in np.flatnonzero(~(shares > 1e-13))[:1]:
            raise InputError(
                f"On {self.box}, {self.problem.formulas[r - 1]} is constant or follows from the"
                " constraints before it, as far as floats can tell. Leave it out."
            )
