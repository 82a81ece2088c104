"""Newton's method on one grid after another, each run starting where the last one stopped."""

import math
from dataclasses import replace
from typing import cast

import numpy as np

from symme._core.numbers import EPSILON, Floats
from symme._core.progress import advance
from symme.problem.problem import Problem
from symme.quadrature.tensor import TensorGrid
from symme.solvers.joint import interior
from symme.solvers.joint.basis import TensorBasis, TensorExponent
from symme.solvers.joint.duals import dual_at, dual_on, gram_root, needs_table
from symme.solvers.joint.layout import Ellipsoid
from symme.solvers.joint.tensor_dual import TensorDual
from symme.solvers.newton import Dual, Minimum, Settings, minimise
from symme.solvers.on_nodes import SETTLED, dual_floor

_MAX_STEPS, _MAX_CHEAP_STEPS, _CHEAP_GRID = 80, 480, 50_000
"""At high orders a faint ridge creeps through the tails a node at a time. That takes hundreds of
steps, which on a grid of this few nodes cost less than the tests that follow a failure."""

_IMPATIENT_STEPS, _CREEPING = 20, 1e-5
"""On a larger grid, a run whose step is still this large after so many gets a better start."""

_MAX_INTERIOR_NODES, _INTERIOR_COST, _MAX_INTERIOR_FAILURES = 3_000_000, 4, 2
"""The interior-point method holds some arrays of the grid's size, and costs more for each step."""

_COARSE_COUNT_PER_ORDER = 5
"""With this many nodes on an axis for each order, an exponent seldom dips between them."""

_BLENDS = (1.0, 0.5, 0.1, 1e-2, 1e-4)
"""The shares of the way from the safe start to the last exponent that are tried as a start."""

_SLIDING_LOG_STRETCH = -30
"""An allowance for how far sliding can shrink a node's weight."""

_DENSE_NODE_COST = 4
"""A dual that tabulates every function at every node is allowed this many times fewer nodes."""

_MAX_WHITENING_WORK = 2e11
"""Nodes times functions squared. Past this, each step in a whitened basis takes many seconds."""

_ROUND_STEPS = 5
"""The rest of a round costs about this many of Newton's steps."""


class Descent:
    """A basis, the targets in it, and the multipliers so far.

    `effort` limits the values of the exponent's terms that Newton's steps may tabulate.
    """

    def __init__(self, problem: Problem, effort: float) -> None:
        self.problem, self.effort = problem, effort
        self.steps = self.interior_failures = 0

    def begin(self, basis: TensorBasis, mass: Ellipsoid) -> None:
        """Start afresh in this basis, from a normal like this mass."""
        self._use_basis(basis)
        self.whitened = False
        self.safe_start = self._normal_multipliers(mass)
        self.multipliers = self.safe_start.copy()

    def dual(self, grid: TensorGrid) -> Dual:
        return dual_on(self.basis, grid, self.targets, self.noise, self._is_dense(grid))

    def nodes(self, grid: TensorGrid) -> int:
        """The grid's size, as it counts against the limit."""
        return grid.size * (_DENSE_NODE_COST if self._is_dense(grid) else 1)

    def can_afford(self, grid: TensorGrid) -> bool:
        return self.effort >= _ROUND_STEPS * self._step_effort(grid)

    def run(self, grid: TensorGrid) -> tuple[TensorExponent, bool] | None:
        """The exponent at which Newton's method stops, and whether it converged.

        None if the prior is zero at every node.
        """
        if (floor := self._floor(grid)) is None:
            return None
        dual, step_effort = self.dual(grid), self._step_effort(grid)
        self.multipliers = self._start(dual)
        scales = 1 + abs(self.targets)
        if self.noise is not None:
            scales += abs(self.noise).sum(axis=1)
        is_cheap = grid.size < _CHEAP_GRID and not self._is_dense(grid)
        limit = min(_MAX_CHEAP_STEPS if is_cheap else _MAX_STEPS, self.effort / step_effort)
        self.effort -= _ROUND_STEPS * step_effort

        def descend(max_steps: float) -> Minimum:
            advance()
            settings = Settings(SETTLED / 10, int(max_steps), floor)
            found = minimise(dual, self.multipliers, scales, settings)
            self.effort -= found.steps * step_effort
            self.steps += found.steps
            return found

        if isinstance(dual, TensorDual) and self._suits_interior_point(grid):
            _, last_step, value = descend(limit if is_cheap else _IMPATIENT_STEPS)
            if _CREEPING < last_step < math.inf:
                self._restart_from_interior(dual, grid, value)
            if SETTLED < last_step < math.inf:
                _, last_step, value = descend(limit)
        else:
            _, last_step, value = descend(limit)
        if np.isfinite(self.multipliers).all() and math.isfinite(value):
            return self.normalised(value), last_step <= SETTLED
        self.multipliers = self.safe_start.copy()
        return self.normalised(dual_at(dual, self.multipliers)[0]), False

    def normalised(self, value: float) -> TensorExponent:
        """The exponent with a mass of 1 on the grid on which the dual has this value."""
        multipliers = self.multipliers
        penalty = 0.0 if self.noise is None else multipliers @ self.noise @ multipliers / 2
        log_partition = value - (multipliers @ self.targets + penalty)
        return TensorExponent(self.basis, np.append(log_partition, multipliers))

    def rounding_error(self, exponent: TensorExponent, hessian: Floats, whitening: Floats) -> float:
        """The relative error of the density from rounding in the means and in the exponent."""
        sizes = np.sqrt(abs(np.diag(hessian)) + self.targets**2)
        if self.basis.rows is not None:
            # Each function is a sum of terms, which may cancel.
            sizes += abs(self.basis.rows[1:]).sum(axis=1) / 4
        return EPSILON * (np.linalg.norm(whitening * sizes) + abs(exponent.weights).sum())

    def whiten(self, exponent: TensorExponent, grid: TensorGrid) -> bool:
        """Change to functions that are orthonormal under the density; say whether that could be."""
        if grid.size * self.problem.size**2 > _MAX_WHITENING_WORK:
            return False
        root = gram_root(exponent, grid)
        if len(root) <= self.problem.size or not np.diag(root).all():
            return False
        root /= root[0, 0]
        self._use_basis(self.basis.combined(np.tril(np.linalg.inv(root).T)))
        self.multipliers = root[1:, 1:] @ self.multipliers
        self.safe_start = root[1:, 1:] @ self.safe_start
        self.whitened = True
        return True

    def _is_dense(self, grid: TensorGrid) -> bool:
        return self.whitened or needs_table(self.basis, grid)

    def _step_effort(self, grid: TensorGrid) -> int:
        return grid.size * (len(self.basis.terms) if self._is_dense(grid) else 1)

    def _use_basis(self, basis: TensorBasis) -> None:
        stated = self.problem.independent_targets
        table, self.noise = replace(stated, table=stated.table[:, :1]).in_floats(basis.matrix[1:])
        self.basis, self.targets, self.noise_floor = basis, table[:, 0].copy(), 0.0
        if self.noise is not None and basis.absorbed is not None:
            # The penalty is on the true multipliers, which lack what the basis took from the prior.
            taken = basis.coefficients_of(basis.absorbed)[1:]
            self.targets -= self.noise @ taken
            self.noise_floor = -float(taken @ self.noise @ taken)

    def _normal_multipliers(self, mass: Ellipsoid) -> Floats:
        """Those of a normal like this mass along each axis that has u and u², and otherwise 0."""
        basis = self.basis
        if basis.rows is not None:
            return np.zeros(self.problem.size)
        middle, deviations = mass.along(basis.frame)
        weights = np.zeros(len(basis.terms))
        has_one_variable = np.count_nonzero(basis.indices, axis=1) == 1
        for i, scale in enumerate(basis.frame.scale):
            if basis.degrees[i] > 1:
                degree = basis.indices[:, i] * has_one_variable
                weights[degree == 1] = -middle[i] * scale / deviations[i] ** 2
                weights[degree == 2] = (scale / deviations[i]) ** 2 / 4
        return weights[1:]

    def _floor(self, grid: TensorGrid) -> float | None:
        """A bound under the dual, if the nodes can meet the targets; None if none has weight."""
        # A product of several weights can be far under the least that `dual_floor` allows for one.
        floor = dual_floor(self.problem, _SLIDING_LOG_STRETCH if grid.slides else 0.0)
        if self.problem.prior is None:
            return float(floor + sum(line.nodes.log_weight.min() for line in grid.lines))
        logs = grid.log_mass(TensorExponent(self.basis, np.zeros(self.problem.size + 1)))
        logs = logs[logs != -math.inf]
        return float(floor + logs.min() + self.noise_floor) if logs.size else None

    def _start(self, dual: Dual) -> Floats:
        """The blend of the safe start and the last multipliers at which the dual is least.

        New nodes can reveal a peak of e**1000 in the last exponent, from which Newton is lost.
        """
        start = safe = self.safe_start
        if self.steps:
            least = dual_at(dual, safe)[0]
            for share in _BLENDS:
                blend = safe + share * (self.multipliers - safe)
                if (value := dual_at(dual, blend)[0]) < least:
                    start, least = blend, value
                elif start is not safe:
                    break
        return start.copy()

    def _suits_interior_point(self, grid: TensorGrid) -> bool:
        cost = interior.MAX_STEPS * _INTERIOR_COST * grid.size
        is_affordable = grid.size <= _MAX_INTERIOR_NODES and cost < self.effort
        is_high = self.basis.expansion.polynomial and self.basis.order > 2
        return is_high and is_affordable and self.interior_failures < _MAX_INTERIOR_FAILURES

    def _restart_from_interior(self, dual: Dual, grid: TensorGrid, value: float) -> None:
        """Take an interior point that lowers the dual from this value, if one is found.

        A coarser grid is tried first. Its point may dip between the nodes, which the dual shows.
        """
        most = _COARSE_COUNT_PER_ORDER * self.basis.order
        axes = (
            a if a.atoms is not None else replace(a, count=min(a.count, most)) for a in grid.axes
        )
        coarse = TensorGrid(grid.frame, tuple(axes))
        for each in (coarse, grid) if 2 * coarse.size < grid.size else (grid,):
            found, steps = interior.interior_point(
                cast(TensorDual, self.dual(each)), self.safe_start
            )
            self.effort -= steps * _INTERIOR_COST * each.size
            self.steps += steps
            if found is not None and dual_at(dual, found)[0] < value:
                self.multipliers = found
                return
        self.interior_failures += 1
