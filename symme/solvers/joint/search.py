"""Newton's method on grids that follow the mass, until a rule that took no part agrees."""

import contextlib
import math

import numpy as np

from symme.errors import ConvergenceError, InputError
from symme.feasibility.messages import undecided
from symme.feasibility.moment_matrix import require_possible
from symme.problem.problem import Problem
from symme.quadrature.tensor import MAX_COUNT, TensorGrid
from symme.quadrature.tensor_sums import (
    NEGLIGIBLE_DEPTH,
    mass_on_last_nodes,
    panels_hiding_peaks,
    refine_until_accepted,
    refined_for,
    scaled_moments,
)
from symme.solvers.joint.basis import TensorExponent, basis_in, expansion_of
from symme.solvers.joint.bounds import LEVEL_SLACK, confining_radius, negligible_level, points_below
from symme.solvers.joint.descent import Descent
from symme.solvers.joint.dimensions import BY_DIMENSION, node_limit
from symme.solvers.joint.duals import dual_at, gram_root
from symme.solvers.joint.layout import (
    SPREAD,
    WINDOW,
    Ellipsoid,
    GridLayout,
    stated_ellipsoid,
    window_of,
)
from symme.solvers.joint.separation import refuse_if_separating
from symme.solvers.joint.solution import JointSolution
from symme.solvers.joint.walls import GRADING, knots_for_layers
from symme.solvers.linearisation import Linearisation
from symme.solvers.solution import Declined, Diagnostics

TOLERANCE = 1e-10
"""The r.m.s. relative change of the density that the checking rule may still ask for."""

_ROUNDING_MARGIN, _WORST_ERROR = 8, 1e-7
"""The tolerance rises to this many times the estimated rounding error, up to the second number."""

_STALLING_ROUNDING = 1e-9
"""A rounding error over this may be why Newton's method did not converge."""

_ROUGHLY_RESOLVED, _RESOLVED = 1e-3, 1e-6
"""How closely two rules agree on log Z: for a basis to be fitted, and for a grid to be cleared."""

_NEARLY_CONFIRMED = 1e-4
"""Under this error a smooth density just needs more nodes, so no time goes on finding where."""

_MAX_ROUNDS, _MAX_FAILURES, _MAX_MOVES, _MAX_WIDENINGS = 120, 24, 30, 6
"""Of one search: its grids, unconverged runs, changes of frame, and widenings of an open side."""

_REWHITENING_FAILURES = 4
"""To whiten a second time seldom helps, so it counts as this many failures."""

_MAX_WINDOW = 1e5
"""In scales of the frame. No grid resolves both the centre and a mass further out than this."""

_UPRIGHT_EFFORT, _RETRY_SHARE = 1e9, 1 / 4
"""The most effort for an upright grid, and the share of its effort that a retry then gets."""

_TRIMMING_MARGIN = 3
"""The exponent has yet to settle, so it must clear a trimmed window's level by this much."""

_EDGE_SHARE, _GROWTH = 1 / 20, 8
"""A mass within this share of the window from its open edge makes that scale grow this much."""

_NARROWEST = 1 / (8 * SPREAD)
"""The least deviation of u that a grid can measure. Mass on one node may be far narrower."""

_MIN_SCALE_RATIO, _MAX_SCALE_RATIO = 1 / 2.5, 2
"""A frame is kept if the mass's own scale is within these multiples of it."""

_DEPENDENT = 1e-13
"""A function with under this share of its norm outside the span of the others is in that span."""


def solve_bounded(problem: Problem, effort: float = math.inf) -> JointSolution:
    """On an upright grid if that promises to be quicker, and otherwise or after that, sheared."""
    search = TensorSearch(problem, effort, upright=True)
    if search.upright:
        search.descent.effort = min(effort, _UPRIGHT_EFFORT)
        with contextlib.suppress(ConvergenceError):
            return search.solve()
        search = TensorSearch(problem, effort * _RETRY_SHARE)
    return search.solve()


class TensorSearch:
    """It alternates Newton's method with changes to the frame, the window, the grid and the basis.

    `effort` is that of its `Descent`. `upright` asks that a mass against a wall be left unsheared,
    since a product grid is far cheaper.
    """

    def __init__(self, problem: Problem, effort: float = math.inf, upright: bool = False) -> None:
        self.problem, self.box, self.descent = problem, problem.box, Descent(problem, effort)
        self.settings = BY_DIMENSION[len(self.box)]
        self.expansion = expansion_of(problem)
        self.layout = GridLayout(self.box, self.expansion)
        self.failures = self.widenings = self.moves = 0
        self.moments_tested = self.layered = self.trimmed = False
        mass, self.located = stated_ellipsoid(problem, self.expansion)
        self.upright = (
            upright
            and self.located
            and self.layout.frame(mass).sheared
            and not self.layout.frame(mass, upright=True).sheared
        )
        self._move_to(mass)
        if self.expansion.extras:
            self._require_independent()

    def solve(self) -> JointSolution:
        """The confirmed solution, however far out its mass lies."""
        solution = self._run(confined=False)
        assert isinstance(solution, JointSolution)
        return solution

    def solve_while_confined(self) -> JointSolution | None:
        """The confirmed solution, or None once the mass runs outwards. `solve` can then go on."""
        solution = self._run(confined=True)
        return solution if isinstance(solution, JointSolution) else None

    def test_moments(self) -> None:
        """Raise if the moment matrix proves the values impossible. It is slow, so it runs once."""
        if not self.moments_tested:
            self.moments_tested = True
            require_possible(self.problem, self.expansion)

    def _run(self, confined: bool) -> JointSolution | Declined:
        outcome: JointSolution | Declined | None = refine_until_accepted(
            self.grid, lambda _: self._round(confined), node_limit(self.grid), _MAX_ROUNDS
        )
        if outcome is None:
            raise self._undecided()
        return outcome

    def _round(self, confined: bool) -> JointSolution | Declined | TensorGrid | None:
        """Solve on the grid, and then confirm the solution or make one improvement."""
        if self._is_too_large or self.failures > _MAX_FAILURES:
            return None
        if not self.descent.can_afford(self.grid):
            return None
        if (found := self.descent.run(self.grid)) is None:
            return self._look_further()
        exponent, converged = found
        if not converged:
            self.failures += 1
            self.test_moments()
            refuse_if_separating(self.problem, exponent, self.grid, self.descent.targets)
        # Without a prior, a mass at the edge of the window cannot meet the constraints.
        if (not converged or self.problem.prior) and self._enlarge_frame(exponent):
            self.failures -= not converged  # the guess failed, and not Newton's method
            return self.grid
        if self._follow_mass(exponent):
            return self.grid
        if converged and not self.located and self._grade_to_walls(exponent):
            return self.grid
        radius = math.inf if self.box.bounded else confining_radius(exponent)
        if confined and radius is None:
            return Declined("the exponent does not confine the mass")
        if self._widen_window(exponent, radius, converged):
            return Declined("the mass runs outwards") if confined and self.widenings else self.grid
        return self._confirm(exponent, converged) or self.grid

    def _undecided(self) -> ConvergenceError:
        self.test_moments()
        if self._is_too_large and not self.failures:
            limit = node_limit(self.grid)
            return ConvergenceError(
                f"On {self.box}, this density would need a grid of over {limit:,} nodes to be"
                " confirmed. Try fewer constraints, a narrower support or fewer points."
            )
        cause = (
            "lie near the edge of what is possible, or need a peak too sharp or too far out for a"
            " grid"
        )
        advice = "a narrower support" if self.box.bounded else "a bounded support"
        if self.problem.targets.sampled:
            advice += ", or let fit choose the order"
        return undecided(self.problem, cause, advice)

    @property
    def _is_too_large(self) -> bool:
        return self.descent.nodes(self.grid) > node_limit(self.grid)

    @property
    def _may_move(self) -> bool:
        """A frame that rests on a stated mean and covariance is right already.

        A mass in layers along the walls has no one scale, so a frame would never settle on it.
        """
        return not (self.located or self.layered) and self.moves <= _MAX_MOVES

    def _move_to(self, mass: Ellipsoid) -> None:
        """Take the frame, basis and grid for this mass, and start from a normal like it."""
        self.frame = self.layout.frame(mass, self.upright)
        self.knots = self.layout.window(self.frame, mass)
        self.descent.begin(basis_in(self.frame, self.expansion, self.box), mass)
        self._lay_grid()

    def _lay_grid(self) -> None:
        count = self.settings.base_count + self.settings.count_per_order * self.descent.basis.order
        count = min(count, self.settings.max_first_count)
        self.grid = self.layout.grid(self.frame, self.knots, count)

    def _look_further(self) -> TensorGrid:
        """A wider grid, on which the prior may be positive."""
        frame, window = self.frame, window_of(self.frame, self.knots)
        if self.moves > _MAX_MOVES or not self.layout.open_sides(frame, self.knots).any():
            raise InputError(f"The prior is zero wherever it was evaluated on {self.box}.")
        self.moves, self.located = self.moves + 1, False
        deviations = np.ptp(window, axis=0) / (2 * WINDOW) * _GROWTH
        self._move_to(Ellipsoid(frame.centre, frame.unshear, deviations))
        return self.grid

    def _enlarge_frame(self, exponent: TensorExponent) -> bool:
        """Start again on a larger scale if a guessed one is too small; say whether it was."""
        if self.box.bounded or not self._may_move:
            return False
        frame, window = self.frame, window_of(self.frame, self.knots)
        mean, covariance = scaled_moments(exponent, self.grid)
        ends = (mean + np.outer([-1, 1], np.sqrt(abs(np.diag(covariance))))) * frame.scale
        width = window[1] - window[0]
        at_edge = (abs(ends - window) < width * _EDGE_SHARE) & np.isinf(self.layout.limits(frame))
        if not at_edge.any():
            return False
        self.moves += 1
        centre = frame.centre + frame.unshear @ window.mean(axis=0)
        deviations = width / (2 * WINDOW) * np.where(at_edge.any(axis=0), _GROWTH, 1)
        self._move_to(Ellipsoid(centre, frame.unshear, deviations))
        return True

    def _follow_mass(self, exponent: TensorExponent) -> bool:
        """Move to a frame that fits the mass if this one is far from it; say whether it was."""
        if not self._may_move:
            return False
        frame = self.frame
        mean, covariance = scaled_moments(exponent, self.grid)
        if not np.isfinite(covariance).all():
            return False
        covariance += np.eye(len(mean)) * _NARROWEST**2
        root = frame.unshear * frame.scale @ np.linalg.cholesky(covariance)
        mass = Ellipsoid.from_cholesky(frame.centre + frame.unshear @ (mean * frame.scale), root)
        ratios = self.layout.frame(mass, self.upright).scale / frame.scale
        is_resolved = ratios.min() > _MIN_SCALE_RATIO
        is_covered = max(ratios.max(), abs(mean).max()) < _MAX_SCALE_RATIO or self.widenings
        if is_resolved and is_covered:
            return False
        self.moves += 1
        self._move_to(mass)
        self.descent.multipliers = exponent.within(self.descent.basis).coefficients[1:]
        return True

    def _widen_window(
        self, exponent: TensorExponent, radius: float | None, converged: bool
    ) -> bool:
        """Widen the window towards any mass that may lie outside it; say whether any may."""
        frame = self.frame
        window, sides = window_of(frame, self.knots), self.layout.open_sides(frame, self.knots)
        if not sides.any():
            return False
        if radius is not None:
            cells = self.layout.beyond(frame, self.knots, radius)
            level = negligible_level(self.descent.basis, NEGLIGIBLE_DEPTH)
            points = points_below(exponent, *cells, level, LEVEL_SLACK)
            if not len(points):
                return False
            sides = np.array([(points < window[0]).any(axis=0), (points > window[1]).any(axis=0)])
        # While the frame is still a guess, to widen is no sign that the mass runs outwards.
        is_telling = not self._may_move or (radius is None and converged)
        if is_telling and (sides & np.isinf(self.layout.limits(frame))).any():
            self.widenings += 1
        is_too_wide = abs(window / frame.scale).max() > _MAX_WINDOW and not self.layered
        if self.widenings > _MAX_WIDENINGS * (1 + self.layered) or is_too_wide:
            raise self._undecided()
        share = GRADING - 1 if self.layered else 0.5
        self.knots = self.layout.widened(frame, self.knots, sides, share)
        self._lay_grid()
        return True

    def _trim(self, exponent: TensorExponent) -> bool:
        """Cut a first window down to light tails, where nodes are dear; say whether it was."""
        is_first = not (self.trimmed or self.widenings or self.layered or self.grid.slides)
        if len(self.box) < 3 or self.box.bounded or not is_first:
            return False
        self.trimmed, knots = True, self.layout.trimmed(self.grid, self.grid.log_mass(exponent))
        if knots == self.knots or (radius := confining_radius(exponent)) is None:
            return False
        level = negligible_level(exponent.basis, NEGLIGIBLE_DEPTH + _TRIMMING_MARGIN)
        cells = self.layout.beyond(self.frame, knots, radius)
        if len(points_below(exponent, *cells, level, LEVEL_SLACK)):
            return False
        self.knots = knots
        self._lay_grid()
        return True

    def _grade_to_walls(self, exponent: TensorExponent) -> bool:
        """Add panels for any layers along the walls that the grid misses; say whether it did."""
        added = knots_for_layers(exponent, self.grid)
        if not any(added):
            return False
        self.layered = True
        self.knots = [sorted({*own, *new}) for own, new in zip(self.knots, added, strict=True)]
        self._lay_grid()
        return True

    def _confirm(self, exponent: TensorExponent, converged: bool) -> JointSolution | None:
        """The solution if the checking rule agrees. Otherwise mend the grid or the basis."""
        checking = self.grid.checking()
        value, gradient, hessian = dual_at(self.descent.dual(checking), self.descent.multipliers)
        checked = self.descent.normalised(value)
        drift = abs(checked.coefficients[0] - exponent.coefficients[0])
        linearisation = Linearisation.from_covariance(
            self.descent.basis.matrix, self.descent.targets, hessian
        )
        whitening = linearisation.whitening[1:, 1:]
        rounding = self.descent.rounding_error(exponent, hessian, whitening)
        residual = (abs(gradient) / (1 + abs(self.descent.targets))).max(initial=0.0)
        error = max(float(np.linalg.norm(whitening @ gradient)), drift, residual)

        if converged and error <= max(TOLERANCE, _ROUNDING_MARGIN * rounding) <= _WORST_ERROR:
            if self._refine_at_hidden_peaks(checked, checking) or self._grade_to_walls(checked):
                return None
            is_rounded = self.problem.targets.rounded
            sensitivity = linearisation.sensitivity(self.problem) if is_rounded else 0.0
            diagnostics = Diagnostics(self.descent.steps, float(max(error, rounding)), sensitivity)
            return JointSolution(self.problem, checked, self.grid, diagnostics)

        max_rounding = _WORST_ERROR / _ROUNDING_MARGIN if converged else _STALLING_ROUNDING
        if drift < _ROUGHLY_RESOLVED and not rounding < max_rounding:
            self.failures += _REWHITENING_FAILURES * self.descent.whitened
            if not self.descent.whiten(exponent, self.grid):
                self.grid = refined_for(exponent, self.grid)
        elif (converged or not drift < _RESOLVED) and not (converged and self._trim(exponent)):
            self._refine(exponent, error)
        return None

    def _refine_at_hidden_peaks(self, exponent: TensorExponent, checking: TensorGrid) -> bool:
        """Refine where both rules may have missed mass, and say whether they may."""
        log_mass = checking.log_mass(exponent)
        hidden = panels_hiding_peaks(log_mass, checking)
        if any(marks.any() for marks in hidden):
            self.grid = self.grid.refined(hidden)
            return True
        if mass_on_last_nodes(log_mass, checking) > TOLERANCE:
            raise ConvergenceError(
                "The density has mass nearer to a singular point of a formula than the grid can"
                " reach. Move the end of the support a little way from that point."
            )
        return False

    def _refine(self, exponent: TensorExponent, error: float) -> None:
        is_smooth = len(self.box) == 2 and self.expansion.polynomial and error < _NEARLY_CONFIRMED
        has_room = all(len(axis.mesh) == 1 and axis.count < MAX_COUNT for axis in self.grid.axes)
        if is_smooth and has_room:
            self.grid = self.grid.refined()
        else:
            self.grid = refined_for(exponent, self.grid)

    def _require_independent(self) -> None:
        """Identities between formulas of several variables show only in their values."""
        log_weights = (line.nodes.log_weight for line in self.grid.lines)
        log_volume = sum(np.log(logs.size) + logs.max() for logs in log_weights)
        uniform = TensorExponent(
            self.descent.basis.without_prior(), np.append(log_volume, np.zeros(self.problem.size))
        )
        root = gram_root(uniform, self.grid)
        dependent = ~(abs(np.diag(root)) / np.linalg.norm(root, axis=0) > _DEPENDENT)
        if dependent.any():
            raise InputError(
                f"On {self.box}, {self.problem.formulas[dependent.argmax() - 1]} is constant or"
                " follows from the constraints before it, as far as floats can tell. Leave it out."
            )
