"""`jacobian` for a distribution of one variable, or on finitely many states."""

import functools

import numpy as np

from symme._core.numbers import Floats
from symme.distributions.expectation import Weighted
from symme.problem.quantity import Quantity, QuantityLike, expectation
from symme.problem.rows import Rows
from symme.quadrature.mesh import Nodes
from symme.solvers.jacobian import responding, response_of
from symme.solvers.linearisation import linearise_on_nodes
from symme.solvers.orthogonal_basis import OrthogonalBasis, OrthogonalExponent
from symme.solvers.solution import UnivariateSolution


class Derivatives:
    """`density` is the solution on a refined mesh, or None on points."""

    def __init__(self, solution: UnivariateSolution, density: Weighted | None) -> None:
        problem = responding(solution)
        self.domain = problem.domain
        if density is None:
            self.linear = solution.linearised(problem)
        else:
            # The solution's own mesh resolves the constraints, but perhaps not their products.
            nodes = density.mesh.nodes()
            self.linear = linearise_on_nodes(problem, nodes, density.log_at(nodes))
        self.density, self.response = density, response_of(solution, problem, self.linear)

    def of(self, func: "QuantityLike | None") -> Floats:
        if func is None:
            return self.response.of_multipliers()
        return expectation(
            func, lambda part: self.response.of_mean(self._covariances(part)), self.domain.variables
        )

    def _covariances(self, quantity: Quantity) -> Floats:
        """E[g·ψ_j] for each j."""
        linear = self.linear
        if self.density is None:
            x = linear.nodes.x
            states = (
                self.domain.float_table(self.domain.symbols, x)
                if isinstance(self.domain, Rows)
                else [x]
            )
            return linear.functions @ (quantity(*states) * linear.masses)
        factors = [functools.partial(self._orthonormal, j) for j in range(len(linear.functions))]
        return self.density.integrals(quantity, *factors) if factors else np.empty(0)

    def _orthonormal(self, j: int, nodes: Nodes) -> Floats:
        basis, weights = self.linear.basis, self.linear.whitening[j + 1]
        if isinstance(basis, OrthogonalBasis):  # a table of hundreds of rows for each j is too slow
            return OrthogonalExponent(basis, weights).at(nodes)
        return weights[: j + 2] @ basis.table(nodes)[: j + 2]
