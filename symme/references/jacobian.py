"""Derivatives with respect to the stated values, at any precision.

This is `solvers.jacobian` for a basis φ that need not be orthonormal.
"""

import numpy as np
from gmpy2 import mpfr

from symme._core.linalg import inverse
from symme._core.numbers import Objects, exact_array
from symme.problem.problem import Problem
from symme.references.arithmetic import are_finite, to_mpfrs


def products(phi: Objects, parts: Objects) -> Objects:
    """The rows whose means `jacobian` takes: each φ times each φ, and then times each part."""
    return np.concatenate([row * phi for row in (*phi, *parts)])


def jacobian(problem: Problem, multipliers: Objects, basis: Objects, means: Objects) -> Objects:
    """The derivatives of each part's mean (rows) or, if there are no parts, of λ0 … λk.

    `basis` has the weights of the problem's independent functions in each φ, with φ0 = 1.
    """
    size, targets = len(basis), problem.targets
    if not are_finite(means).all():
        shape = len(means) // size - size or len(multipliers), len(multipliers) - 1
        return np.full(shape, mpfr("nan"), dtype=object)
    means = means.reshape(-1, size) / means[0]
    covariances = means[:, 1:] - np.outer(means[:, 0], means[0, 1:])
    stated, stiffness = (basis @ problem.span.matrix)[1:], covariances[1:size]
    if targets.noise is not None:
        # The means lie α·Σ·λ from the values, and α moves so as to keep χ².
        stiffness = stiffness + stated @ targets.noise @ stated.T
        if targets.misfit and (cost := multipliers @ targets.noise @ multipliers):
            moves = stated @ (targets.noise @ multipliers)
            stiffness = stiffness - np.outer(moves, moves) / cost
    # The derivatives of the coefficients of φ1 … φk in log f.
    changes = to_mpfrs(inverse(exact_array(stiffness)) @ stated[:, 1:] / targets.mass)
    for relation in problem.span.relations:
        if len(involved := np.flatnonzero(relation[1:])) == 1:
            # The function is constant where there is mass, so its mean cannot move.
            changes[:, involved] = mpfr("nan")
    if len(means) > size:
        return to_mpfrs(covariances[size:] @ changes)
    centred = stated.copy()
    centred[:, 0] -= means[0, 1:]
    return to_mpfrs(-centred.T @ changes)
