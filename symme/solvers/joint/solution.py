"""A solution in several variables, and a problem as seen from a basis."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from symme._core.linalg import inverse, product
from symme._core.numbers import Floats, Objects, exact_array, to_floats
from symme.problem.domains import Box
from symme.problem.evaluation import float_rows
from symme.problem.formulas import symbol
from symme.problem.problem import Problem
from symme.quadrature.tensor import Coordinate, TensorGrid, as_table
from symme.solvers.joint.basis import TensorBasis, TensorExponent
from symme.solvers.joint.duals import dual_at, dual_on
from symme.solvers.joint.expectation import whole_mean
from symme.solvers.joint.kinks import find_kinks
from symme.solvers.solution import Diagnostics, Solution


@dataclass(frozen=True, eq=False)
class JointSolution(Solution):
    """The density exp(-exponent), and a grid that resolves it."""

    route = "tensor grid"
    measure = "of the density (r.m.s.)"

    problem: Problem
    exponent: TensorExponent
    grid: TensorGrid
    diagnostics: Diagnostics

    def weights(self) -> Objects:
        return self.exponent.exact()

    def means(self) -> Floats:
        problem, exponent, grid = self.problem, self.exponent, self.grid
        basis = exponent.basis
        symbols = tuple(map(symbol, basis.box.names))
        dense = bool(grid.slides or basis.expansion.extras)
        dual = dual_on(basis, grid.checking(), np.zeros(problem.size), None, dense)
        with np.errstate(all="ignore"):
            own = exact_array([1.0, *-dual_at(dual, exponent.coefficients[1:])[1]])
        means, spanned = (
            np.zeros(len(problem.targets.table)),
            np.count_nonzero(problem.span.matrix, axis=0) > 0,
        )
        means[spanned] = to_floats(product(inverse(basis.matrix), own[:, None]))[:, 0]
        others = tuple(
            g for g, used in zip(problem.stated_formulas, spanned[1:], strict=True) if not used
        )

        def table(points: list[Coordinate]) -> Floats:
            return float_rows(others, symbols, list(as_table([at.x for at in points])))

        if others:
            kinks = find_kinks(basis.expansion, others, basis.box)
            means[~spanned] = whole_mean(exponent, grid, table, len(others), kinks)
        return means[1:]


def box_of(problem: Problem) -> Box:
    box: Any = problem.domain
    return box


def aims(problem: Problem, basis: TensorBasis) -> tuple[Floats, Floats | None]:
    """The means of φ_1 … φ_k with a column for each rounding, and their covariance."""
    return problem.independent_targets.in_floats(basis.matrix[1:])
