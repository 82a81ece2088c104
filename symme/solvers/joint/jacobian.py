"""The linearisation of a joint density in all the constraints that bind."""

import functools

import numpy as np

from symme._core.numbers import Floats
from symme.problem.terms import expand
from symme.quadrature.tensor import Coordinate
from symme.quadrature.tensor_sums import Integrand
from symme.solvers.jacobian import Response, responding, response_of
from symme.solvers.joint.basis import basis_in
from symme.solvers.joint.expectation import mean_on_support
from symme.solvers.joint.kinks import kinks_in
from symme.solvers.joint.solution import JointSolution
from symme.solvers.linearisation import Linearisation


def joint_response(solution: JointSolution) -> tuple[Response, Integrand]:
    """The response, and the ψ (rows) as a function of points."""
    problem, basis = responding(solution), solution.exponent.basis
    if problem is solution.problem:
        linear = solution.linearisation
    else:
        kinks = functools.partial(kinks_in, basis.expansion, problem.formulas, basis.box)
        basis = basis_in(basis.frame, expand(problem.formulas, basis.box), basis.box)
        rows, columns = np.triu_indices(problem.size + 1)

        def products(points: list[Coordinate]) -> Floats:
            table = basis.table(points)
            return table[rows] * table[columns]

        moments = np.empty((problem.size + 1,) * 2)
        moments[rows, columns] = moments[columns, rows] = mean_on_support(
            solution.exponent, solution.grid, products, len(rows), kinks
        )
        means = moments[0, 1:]
        covariance = moments[1:, 1:] - np.outer(means, means)
        linear = Linearisation.from_covariance(basis.matrix, means, covariance)
    response = response_of(solution, problem, linear)
    return response, lambda points: linear.whitening[1:] @ basis.table(points)
