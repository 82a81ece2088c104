"""A solution in several variables, and a problem as seen from a basis."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from symme.arithmetic import Floats, Objects, to_floats
from symme.joint.basis import Basis, Exponent
from symme.joint.frames import product
from symme.joint.grids import Grid
from symme.problem.box import Box
from symme.problem.statement import Problem


@dataclass(frozen=True, eq=False)
class JointSolution:
    """The density exp(-exponent), and a grid that resolves it."""

    exponent: Exponent
    grid: Grid
    iterations: int = 0
    error: float = 0.0
    sensitivity: float = 0.0

    def multipliers(self, problem: Problem) -> Objects:
        """The exact values of λ0 … λk for the constraints as stated, for a mass of 1."""
        return product(self.exponent.exact()[None], problem.span.matrix)[0]


def box_of(problem: Problem) -> Box:
    box: Any = problem.support
    return box


def aims(problem: Problem, basis: Basis) -> tuple[Floats, Floats | None]:
    """The means of φ_1 … φ_k with a column for each rounding, and their covariance."""
    table = to_floats(product(basis.matrix[1:], problem.targets))
    if problem.noise is None:
        return table, None
    half = product(basis.matrix[1:], problem.target_noise)
    return table, to_floats(product(half, basis.matrix[1:].T))


def faint(basis: Basis, depth: float) -> Callable[[Floats, Floats], Floats]:
    """The exponent over which a cell's mass, with its leverage, is this many e-folds light."""

    def level(lower: Floats, upper: Floats) -> Floats:
        far = np.maximum(np.maximum(-lower, upper) / basis.frame.scale, 1).max(axis=1)
        return depth + np.log(upper - lower).sum(axis=1) + basis.order * np.log(far)

    return level
