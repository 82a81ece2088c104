"""Values with errors: the greatest entropy among the densities that fit them with χ² ≤ n.

That density also has the greatest S - χ²/(2α) for some α, which any route can solve for. So this is
a search for the α at which χ² = n. derivations/uncertain.md has the argument.
"""

import math
from collections.abc import Callable

import numpy as np
from gmpy2 import mpq

from symme._core.linalg import eliminate, product
from symme._core.numbers import Floats, Mask, bisect, exact_array, to_float, to_floats
from symme.errors import ConvergenceError, NoMaximumError
from symme.problem.problem import Problem
from symme.problem.targets import degrees_of_freedom
from symme.solvers.solution import Solution

Solver = Callable[[Problem], Solution]

_TOLERANCE = 1e-11
"""On χ²/n."""

_LEAST_SCALE, _GREATEST_SCALE = 1e-4, 1e40
"""An α under the first would fit the noise. At the second, noisy values no longer count at all."""

_MAX_GROWTH, _MAX_SOLVES = 1e8, 40


def solve_to_misfit(problem: Problem, solve: Solver) -> Solution:
    """The solution with χ² = n, or with less if the entropy is greatest without those values.

    If no density comes that near, this gives the greatest S - χ²/2.
    """
    misfit = problem.targets.misfit
    solution = first = solve(problem)
    if not misfit:
        return solution
    scale, below, above = float(problem.targets.noise_scale), 0.0, math.inf
    tried_without = False
    for _ in range(_MAX_SOLVES):
        chi_square = _chi_square(solution)
        if abs(chi_square / misfit - 1) <= _TOLERANCE or above <= below * (1 + _TOLERANCE):
            return solution
        if chi_square < misfit:
            below = scale
        else:
            above = scale
        predicted = _predicted_scale(solution, misfit)
        if predicted == math.inf and above == math.inf and not tried_without:
            tried_without = True
            if (free := _without_noisy_values(problem, solve)) is not None:
                return free
        if below >= _GREATEST_SCALE:
            return solution
        if above <= _LEAST_SCALE:
            break
        scale = min(max(predicted, scale / 10), scale * _MAX_GROWTH)
        if not below < scale < above:
            scale = math.sqrt(below * above) if 0 < below < above < math.inf else scale * 2
        targets = problem.targets.with_noise_scale(mpq(scale))
        try:
            solution = solve(problem.with_targets(noise=targets.noise, noise_scale=mpq(scale)))
        except ConvergenceError:
            if below:
                raise
            break
    else:
        raise ConvergenceError(
            "No weight for the errors gave a fit with χ² equal to their number. Give a bounded"
            " support, or state the values as intervals."
        )
    return first.restated(first.problem.with_targets(misfit=None))


def _chi_square(solution: Solution) -> float:
    """The values move by α·Σ·λ, so χ² = α²·λᵀΣλ."""
    targets, multipliers = solution.problem.targets, solution.multipliers()
    return to_float(targets.noise_scale * (multipliers @ (targets.noise @ multipliers)))


def _predicted_scale(solution: Solution, misfit: int) -> float:
    """The α at which the linearised problem has this χ²; inf if it never has so much."""
    problem, linear = solution.problem, solution.rough_linearisation()
    noise, scale = problem.independent_targets.noise, float(problem.targets.noise_scale)
    assert noise is not None
    if not problem.size:
        return math.inf
    whitening = linear.whitening[1:]
    variances, axes = np.linalg.eigh(
        whitening @ to_floats(product(linear.matrix, product(linear.matrix, noise).T)) @ whitening.T
    )
    moves = axes.T @ linear.whitened((noise @ solution.weights())[:, None])[:, 0]
    noisy = variances > 1e-14 * variances.max()
    variances, shares = variances[noisy], moves[noisy] ** 2 / variances[noisy]
    if not shares.any():
        return math.inf
    # Rounding in the faintest directions must not shift the present χ².
    shares *= _chi_square(solution) / shares.sum()

    def falls_short(log_factor: Floats) -> Mask:
        factor = np.exp(log_factor)[:, None]
        return (factor * (1 + variances) / (1 + factor * variances)) ** 2 @ shares < misfit

    limit = np.array([math.log(_GREATEST_SCALE)])
    if falls_short(limit)[0]:
        return math.inf
    return scale * math.exp(bisect(-limit, limit, falls_short)[0])


def _without_noisy_values(problem: Problem, solve: Solver) -> Solution | None:
    """The solution for the other constraints alone, if it fits the noisy values too."""
    targets = problem.targets
    assert targets.stated_noise is not None and targets.misfit is not None
    noisy = np.diag(targets.stated_noise) != 0
    plain = problem.with_targets(noise=None, misfit=None)
    if degrees_of_freedom(targets.stated_noise) == noisy.sum():
        plain = plain.only(np.flatnonzero(~noisy[1:]).tolist())
    else:  # some combinations of the noisy values are exact
        assert problem.independent_targets.noise is not None
        varying, _, combinations = eliminate(problem.independent_targets.noise)
        plain = plain.combined(np.delete(combinations, varying, axis=0))
    try:
        free = solve(plain)
    except (NoMaximumError, ConvergenceError):
        return None
    means = np.append(1.0, free.means())
    if not np.isfinite(means).all():
        return None
    gaps = to_floats(exact_array(means) - targets.values)[noisy]
    covariance = to_floats(targets.stated_noise[np.ix_(noisy, noisy)])
    deviations = np.sqrt(np.diag(covariance))
    scores, correlation = gaps / deviations, covariance / deviations / deviations[:, None]
    if not scores @ np.linalg.lstsq(correlation, scores)[0] <= targets.misfit:
        return None
    table = free.problem.targets.table.copy()
    table[noisy, 0] = exact_array(means[noisy])
    measured = targets.values if targets.measured is None else targets.measured
    moved = {"noise": targets.noise, "misfit": targets.misfit, "measured": measured}
    return free.restated(free.problem.with_targets(table=table, **moved))
