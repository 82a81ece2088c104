"""The moment equations at any precision, for any number of variables and any kind of value."""

import gmpy2
import numpy as np
from gmpy2 import mpfr, mpq

from symme._core.linalg import product
from symme._core.numbers import Objects
from symme.problem.problem import Problem
from symme.references.arithmetic import to_mpfrs
from symme.solvers.newton import Dual, Settings, minimise
from symme.symbolic.lambdified import NoisyDual

_MISFIT_AGREEMENT = 1e-6
"""A float solution whose χ²/n is further than this from 1 was not held by χ² ≤ n."""


def is_held_by_misfit(problem: Problem, weights: Objects) -> bool:
    """Whether the solution with these weights has χ² = n, so that α moves with it."""
    targets, noise = problem.targets, problem.independent_targets.noise
    if not targets.misfit or noise is None:
        return False
    chi_square = targets.noise_scale * (weights @ noise @ weights)
    return bool(abs(chi_square / targets.misfit - 1) < _MISFIT_AGREEMENT)


class MomentEquations:
    """The equations E[φ] = t in a nearly orthonormal basis φ.

    `basis` has the exact weights of the problem's functions in each φ, with φ0 = 1. `guide` has
    those of the exponent that floats found.
    """

    def __init__(self, problem: Problem, basis: Objects, guide: Objects) -> None:
        self._problem, self._basis = problem, basis
        self._moves_scale = is_held_by_misfit(problem, guide)
        self.matrix = to_mpfrs(basis)
        self.noise = None
        if (noise := problem.independent_targets.noise) is not None:
            self.noise = to_mpfrs(product(product(basis, noise), basis.T))

    def problem(self, weights: Objects) -> Problem:
        """The problem, with the scale α of its noise at which these exact weights have χ² = n."""
        if not self._moves_scale:
            return self._problem
        targets = self._problem.targets
        scale = mpq(targets.noise_scale * self._factor(self._cost(weights)))
        targets = targets.with_noise_scale(scale)
        return self._problem.with_targets(noise=targets.noise, noise_scale=targets.noise_scale)

    def targets(self, weights: Objects) -> Objects:
        """t. For values with errors, it depends on the exact weights of the exponent."""
        settled = self.problem(weights).settled(weights @ self._problem.span.matrix)
        return to_mpfrs(product(self._basis, settled.independent_targets.table[:, :1])[:, 0])

    def solve(
        self, dual: Dual, start: Objects, change: Objects, scales: Objects, settings: Settings
    ) -> None:
        """Update the multiples of φ1 … φk to add to the exponent `start`.

        `dual` is that for the plain values `targets(start)`.
        """
        if self._moves_scale:
            dual = self._within_misfit(dual, start)
        elif self.noise is not None:
            dual = NoisyDual(dual, self.noise[1:, 1:])
        minimise(dual, change, scales, settings)

    def _cost(self, weights: Objects) -> mpfr:
        """λᵀNλ, for the problem's noise N = α·Σ."""
        return mpfr(weights @ self._problem.independent_targets.noise @ weights)

    def _factor(self, cost: mpfr) -> mpfr:
        """By which N must be scaled, since χ² = α·λᵀNλ."""
        targets = self._problem.targets
        return gmpy2.sqrt(targets.misfit / (targets.noise_scale * cost))

    def _within_misfit(self, dual: Dual, start: Objects) -> Dual:
        """χ² ≤ n adds √(n·λᵀΣλ) to the dual. The part that `targets(start)` has is taken off."""
        assert self.noise is not None
        noise, first_cost = self.noise[1:, 1:], self._cost(start)
        first_moves = to_mpfrs(self._basis[1:] @ (self._problem.independent_targets.noise @ start))
        counted = self._factor(first_cost) * first_moves

        def evaluate(change: Objects, gradient: Objects, hessian: Objects) -> mpfr:
            value, moves = dual(change, gradient, hessian), first_moves + noise @ change
            cost = first_cost + change @ (first_moves + moves)
            factor = self._factor(cost)
            gradient += factor * moves - counted
            hessian += factor * (noise - np.outer(moves, moves) / cost)
            return value + factor * cost - change @ counted

        return evaluate
