"""`approximate`: Algorithms 1, 2, 3 and on, from a statement of moments."""

from typing import Any

import numpy as np
from gmpy2 import mpq

from symme._core.chebyshev import chebyshev_means
from symme._core.numbers import EPSILON, Floats, to_floats
from symme.approximations import moment_system as kernel
from symme.approximations.approximation import Approximation, Whole
from symme.approximations.combination import Combination
from symme.approximations.moment_system import FIGURES, MEANS, MOST_ERROR, POWERS, ROUNDING, VECTORS
from symme.approximations.schemes import (
    LEVELS,
    Subsets,
    choose_subsets,
    polynomial_inverse,
    rules,
    subset_table,
)
from symme.errors import ConvergenceError, InputError, PrecisionError
from symme.feasibility.hankel import first_failure, infeasible
from symme.feasibility.messages import PASS_EXACT
from symme.problem.arguments import read_count
from symme.problem.domains import Interval, read_interval
from symme.problem.moments import Moments, shifted
from symme.problem.problem import Problem
from symme.problem.samples import read_samples
from symme.problem.statement import state
from symme.solvers.chebyshev import plain_floats
from symme.solvers.route import MAX_SENSITIVITY
from symme.solving import solve


def approximate(
    constraints: Any = None,
    support: Any = None,
    algorithm: int = 3,
    *,
    pairs: Any = None,
    mass_row: bool = True,
    samples: Any = None,
    order: int | None = None,
    weights: Any = None,
) -> Approximation:
    """A sum of simple basis functions with the given moments. It may go negative.

    Parameters
    ----------
    constraints
        Power moments, in any form that `solve` takes.
    support
        A bounded interval.
    algorithm
        1 uses polynomials. Algorithm n > 1 uses the uniform density and, for each order j, the
        maximum-entropy density of moment j and up to n - 2 of the lowest others.
    pairs
        For Algorithm 3, the orders (p, q) of each basis function, one for each moment.
    mass_row
        False gives the paper's literal reading: one basis function fewer, and a mass left free.
        The moments matched are then those of x - a, for the support (a, b).
    samples, order, weights
        In place of `constraints`, a sample and the number of its moments to match.

    Raises
    ------
    InputError, InfeasibleError, PrecisionError, ConvergenceError
    """
    if type(algorithm) is not int or algorithm < 1:
        algorithm = read_count(algorithm, "The algorithm", 1)
    if samples is not None or constraints is None or order is not None or weights is not None:
        constraints = _sample_moments(constraints, samples, order, weights, support)
    if plain := plain_floats(constraints, support):
        values, lower, upper, statement = plain
        size = len(values) - 1
        fit = kernel.empty_fit(size)
        if algorithm == 1 and pairs is None and mass_row:
            if kernel.polynomial_of_moments(values, lower, upper, fit, polynomial_inverse(size)):
                return Approximation(1, fit, size, None, 0, True, lower, upper, statement)
            plain = None
        elif not kernel.read_moments(values, lower, upper, fit):
            plain = None
    if not plain:
        problem = state(constraints, support)
        fit, size, statement = _read_problem(problem), problem.size, problem.itself
        lower, upper = problem.support.floats()
    subsets = choose_subsets(size, algorithm, pairs)
    if subsets and (everything := tuple(range(1, size + 1))) in subsets:
        return Whole(algorithm, size, subsets.index(everything), solve(constraints, support))
    level = _find_basis(fit, size, subsets, algorithm)
    rounding, gain, terms, sole = fit[VECTORS, FIGURES, :4].tolist()
    if sole >= 0:
        whole = Whole(algorithm, size, max(int(sole), not mass_row), solve(constraints, support))
        if level and not _coincide(Combination(fit, size, subsets, level), whole):
            raise _singular(algorithm)
        return whole
    error = gain * terms * EPSILON
    if not mass_row and error <= MOST_ERROR:
        growth, drift = _free_the_mass(Combination(fit, size, subsets))
        error = error * growth + drift * gain * EPSILON
    if subsets and not error <= MOST_ERROR:
        raise _singular(algorithm)
    if not error * rounding <= MAX_SENSITIVITY * EPSILON:
        raise PrecisionError(
            "These floats do not determine the approximation: their rounding alone could move it by"
            " over 1%. Use a lower order." + ("" if problem.targets.sampled else f" {PASS_EXACT}")
        )
    return Approximation(algorithm, fit, size, subsets, level, mass_row, lower, upper, statement)


def _sample_moments(constraints: Any, samples: Any, order: Any, weights: Any, support: Any) -> Any:
    if constraints is not None or samples is None or order is None:
        raise InputError("Give either the moments, or samples= with order= (and any weights=).")
    data = read_samples(samples, weights)
    data.require_within(read_interval(support))
    return Moments.from_samples(data.values, order, data.weights)


def _read_problem(problem: Problem) -> Floats:
    support, size = problem.support, problem.size
    if not (isinstance(support, Interval) and support.bounded):
        raise InputError("The approximations need a bounded support, such as support=(0, 1).")
    if not problem.has_power_moments or not size:
        raise InputError(
            "The approximations need all the power moments up to some order. For other constraints"
            " use solve."
        )
    if failure := first_failure(problem):
        raise infeasible(problem, *failure)
    fit = kernel.empty_fit(size)
    means = to_floats(
        chebyshev_means(problem.independent_targets.table, support.lower, support.upper)
    )
    width = mpq(support.upper - support.lower)
    moved = shifted(problem.independent_targets.values, -support.lower)
    fit[VECTORS, MEANS, : size + 1] = 1, *means[:, 0]
    fit[VECTORS, POWERS, : size + 1] = [float(m / width**r) for r, m in enumerate(moved)]
    fit[VECTORS, FIGURES, ROUNDING] = abs(means[:, 1:]).sum(axis=1).max()
    return fit


def _find_basis(fit: Floats, order: int, subsets: Subsets | None, algorithm: int) -> int:
    """Fill in the fit. Returns the level of the rules that confirmed it."""
    if subsets is None:
        inverse = fit[kernel.INVERSE, : order + 1, : order + 1] = polynomial_inverse(order)
        kernel.project_polynomial(fit[VECTORS, MEANS], inverse, fit[VECTORS, kernel.WEIGHTS])
        fit[VECTORS, FIGURES, kernel.GAIN : 4] = abs(inverse).max(axis=0).sum(), 1, -1
        return 0
    table = subset_table(subsets)
    for level in range(LEVELS):
        if kernel.fit_basis(fit, table, *rules(order, level)):
            return level
    raise ConvergenceError(
        f"A basis function of Algorithm {algorithm} is too narrow, or too ill conditioned, to find."
        " Narrow the support to the data, or use solve."
    )


def _coincide(function: Combination, whole: Whole) -> bool:
    """Two narrow densities can share their moments on the whole support to rounding, yet differ."""
    lower, upper = whole.support()
    x = whole.ppf(np.linspace(0.01, 0.99, 15))
    exact = whole.pdf(x) * (upper - lower)
    gap = abs(function((x - lower) / (upper - lower)) - exact).max() / exact.max()
    return bool(gap <= MOST_ERROR + 10 * whole.exact.solution.diagnostics.sensitivity)


def _free_the_mass(combination: Combination) -> tuple[float, float]:
    """Change m0 alone, by what removes one basis function.

    A change of m0 alone is a point mass at u = 0, where T_r is (-1)**r. Returns the growth of
    errors, and how far that mass moves for a unit error in the moments through the ε of the basis.
    The latter is large only where two functions are uniform at once, and then there is no limit.
    """
    size, weights = combination.order + 1, combination.weights
    response = combination.fit[kernel.INVERSE, :size, :size] @ (-1.0) ** np.arange(size)
    row = combination.dropped_share()
    if not (pivot := float(row @ response)):
        return np.inf, np.inf
    share = float(row @ weights) / pivot
    before = abs(weights).sum()
    weights -= share * response
    growth = (1 + abs(share)) * (1 + abs(row) @ abs(response) / abs(pivot))
    growth *= max(1, abs(weights).sum() / before)
    # The variance of u**j is about 1/12 or less, so ε moves some 20 times as far as its moment.
    return float(growth), float(20 * abs(weights[1:]) @ row[1:] ** 2 / abs(pivot))


def _singular(algorithm: int) -> ConvergenceError:
    return ConvergenceError(
        f"Algorithm {algorithm} cannot match these moments: its basis functions are too nearly"
        " dependent. Narrow the support to the data, or use fewer moments, another algorithm,"
        " or solve."
    )
