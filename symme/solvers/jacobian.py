"""Derivatives of a density with respect to its stated values. derivations/jacobian.md derives them.

In the terms of a `Linearisation`, a change da moves the means of the ψ by δ, and log f by δ·ψ.
"""

from typing import NamedTuple

import numpy as np

from symme._core.numbers import Floats, to_float, to_floats
from symme.problem.problem import Problem
from symme.solvers.linearisation import Linearisation
from symme.solvers.solution import Solution


class Response(NamedTuple):
    """How a solution follows its stated values. In a batch, a first axis runs over the rows."""

    functions: Floats
    """Row j is ψ_j, as a combination of 1 and the stated functions."""
    changes: Floats
    """Row j is the derivative of δ_j with respect to each stated value."""

    def of_multipliers(self) -> Floats:
        """Row r is the derivative of λ_r."""
        return -self.functions.mT @ self.changes

    def of_mean(self, covariances: Floats) -> Floats:
        """The derivative of E[g], from E[g·ψ_j] for each j."""
        return (covariances[..., None, :] @ self.changes)[..., 0, :]


def responding(solution: Solution) -> Problem:
    """The problem with every constraint that binds, which is the one to linearise.

    A slack interval stays out. A plain value that was dropped on a face is put back: its multiplier
    is zero, but leaves zero as soon as the values move.
    """
    problem = solution.problem
    targets, span = problem.targets, problem.span
    is_used = np.count_nonzero(span.matrix[:, 1:], axis=0) > 0
    bounds = targets.bounds or [None] * len(is_used)
    binding = [r for r, each in enumerate(bounds) if each is None or is_used[r]]
    if targets.noise is not None or problem.size + len(span.relations) >= len(binding):
        return problem
    return problem.with_targets(bounds=()).only(binding)


def response_of(solution: Solution, problem: Problem, linear: Linearisation) -> Response:
    """From the linearisation of `responding(solution)`, which is `problem`."""
    targets = problem.targets
    functions = linear.whitened(problem.span.matrix)
    changes = functions[:, 1:] / (1.0 if targets.sampled else to_float(targets.mass))
    if (noise := problem.independent_targets.noise) is not None:
        # The means lie α·Σ·λ from the values, and α moves so as to keep χ².
        whitening, weights = linear.whitening[1:], solution.weights()
        spread = whitening @ to_floats(linear.matrix @ noise @ linear.matrix.T) @ whitening.T
        if targets.misfit and (cost := to_float(weights @ noise @ weights)):
            moves = linear.whitened((noise @ weights)[:, None])
            spread -= moves @ moves.T / cost
        changes = np.linalg.solve(np.eye(len(spread)) + spread, changes).astype(np.float64)
    for relation in problem.span.relations:
        if len(involved := np.flatnonzero(relation[1:])) == 1:
            # The function is constant where there is mass, so its mean cannot move.
            changes[:, involved] = np.nan
    return Response(functions, changes)
