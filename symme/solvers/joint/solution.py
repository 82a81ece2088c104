"""A solution in several variables."""

import functools
import itertools
from dataclasses import dataclass

import numpy as np

from symme._core.linalg import inverse, product
from symme._core.numbers import Floats, Objects, exact_array, to_float, to_floats
from symme.problem.problem import Problem
from symme.quadrature.tensor import TensorGrid
from symme.solvers.joint.basis import TensorExponent
from symme.solvers.joint.duals import dual_at, dual_on, needs_table
from symme.solvers.joint.expectation import mean_on_support
from symme.solvers.joint.integrands import formula_integrand
from symme.solvers.joint.kinks import kinks_in
from symme.solvers.linearisation import Linearisation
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

    def relative_entropy(self) -> float:
        """Σ λr·E[gr], summed exactly."""
        problem = self.problem
        if problem.targets.noise is not None:
            problem = problem.settled(self.multipliers())
        return to_float(self.weights() @ problem.independent_targets.values)

    def means(self) -> Floats:
        problem, basis = self.problem, self.exponent.basis
        own = exact_array([1.0, *self._basis_moments(needs_table(basis, self.grid))[0]])
        is_independent = np.count_nonzero(problem.span.matrix, axis=0) > 0
        means = np.zeros(len(is_independent))
        means[is_independent] = to_floats(product(inverse(basis.matrix), own[:, None]))[:, 0]
        others = tuple(itertools.compress(problem.stated_formulas, ~is_independent[1:]))
        if others:
            kinks = functools.partial(kinks_in, basis.expansion, others, basis.box)
            integrand = formula_integrand(others, basis.box.names)
            means[~is_independent] = mean_on_support(
                self.exponent, self.grid, integrand, len(others), kinks
            )
        return means[1:]

    def _linearise(self) -> Linearisation:
        basis = self.exponent.basis
        # The covariance of a combination of terms would cancel, so such a basis is tabulated.
        dense = needs_table(basis, self.grid) or basis.rows is not None
        return Linearisation.from_covariance(basis.matrix, *self._basis_moments(dense))

    def _basis_moments(self, dense: bool) -> tuple[Floats, Floats]:
        """The means and the covariance of φ_1 … φ_k, on the checking rule."""
        multipliers = self.exponent.coefficients[1:]
        no_targets = np.zeros(len(multipliers))
        dual = dual_on(self.exponent.basis, self.grid.checking(), no_targets, None, dense)
        with np.errstate(all="ignore"):
            _, gradient, hessian = dual_at(dual, multipliers)
        return -gradient, hessian
