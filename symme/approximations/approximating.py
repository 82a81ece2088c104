"""`approximate`: Algorithms 1, 2, 3 and on, from a statement of moments."""

from typing import Any

import numpy as np
from gmpy2 import mpq

from symme.approximations import kernel
from symme.approximations.approximation import Approximation
from symme.approximations.combination import Combination
from symme.approximations.kernel import FIGURES, GAIN, MEANS, POWERS, ROUNDING, VECTORS
from symme.approximations.schemes import (
    LEVELS,
    Subsets,
    default_subsets,
    polynomial_inverse,
    read_pairs,
    rules,
    subset_table,
)
from symme.arithmetic import EPSILON, Floats, to_floats
from symme.errors import BoundaryRoundingError, ConvergenceError, InputError, PrecisionError
from symme.exact.solving import MOST_SENSITIVE
from symme.exact.tuned import plain_floats
from symme.problem.feasibility import PASS_EXACT, first_failure, infeasible
from symme.problem.moments import Moments, chebyshev_means, shifted
from symme.problem.numbers import read_count
from symme.problem.samples import read_samples
from symme.problem.statement import Problem, state
from symme.problem.supports import Interval, read_interval

MOST_ERROR = 1e-7
"""The L1 error, from rounding in the system, past which a result is refused."""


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
    samples, order, weights
        In place of `constraints`, a sample and the number of its moments to match.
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
                return Approximation(1, fit, size, None, 0, lower, upper, statement)
        elif kernel.read_moments(values, lower, upper, fit):
            found = _fitted(fit, size, algorithm, pairs, mass_row)
            return Approximation(algorithm, fit, size, *found, lower, upper, statement)
    problem = state(constraints, support)
    fit = _read_problem(problem)
    found = _fitted(fit, problem.size, algorithm, pairs, mass_row)
    ends = problem.support.floats()
    return Approximation(algorithm, fit, problem.size, *found, *ends, problem.itself)


def _sample_moments(constraints: Any, samples: Any, order: Any, weights: Any, support: Any) -> Any:
    if constraints is not None or samples is None or order is None:
        raise InputError("Give either the moments, or samples= with order= (and any weights=).")
    data = read_samples(samples, weights)
    data.require_within(read_interval(support))
    return Moments.from_samples(data, order)


def _read_problem(problem: Problem) -> Floats:
    support, size = problem.support, problem.size
    if not (isinstance(support, Interval) and support.bounded):
        raise InputError("The approximations need a bounded support, such as support=(0, 1).")
    if problem.span.formulas is not None or not size:
        raise InputError(
            "The approximations need all the power moments up to some order. For other constraints"
            " use solve."
        )
    if failure := first_failure(problem):
        raise infeasible(
            problem, *failure, *([] if failure[0].certain else [BoundaryRoundingError])
        )
    fit = kernel.empty_fit(size)
    means = to_floats(chebyshev_means(problem.targets, support.lower, support.upper))
    width = mpq(support.upper - support.lower)
    moved = shifted(problem.targets[:, 0], -support.lower)
    fit[VECTORS, MEANS, : size + 1] = 1, *means[:, 0]
    fit[VECTORS, POWERS, : size + 1] = [float(m / width**r) for r, m in enumerate(moved)]
    fit[VECTORS, FIGURES, ROUNDING] = abs(means[:, 1:]).sum(axis=1).max()
    return fit


def _fitted(
    fit: Floats, order: int, algorithm: int, pairs: Any, mass_row: bool
) -> tuple[Subsets | None, int]:
    """Fill in the fit. Returns the subsets, and the level of the rules that confirmed it."""
    subsets, level = None, 0
    if pairs is not None:
        subsets = read_pairs(pairs, order, algorithm)
    elif algorithm > 1:
        subsets = default_subsets(order, min(algorithm, order + 1))
    if subsets is None:
        inverse = fit[kernel.INVERSE, : order + 1, : order + 1] = polynomial_inverse(order)
        kernel.project_polynomial(fit, polynomial_inverse(order))
        rounding, gain, terms = fit[VECTORS, FIGURES, ROUNDING], abs(inverse).max(axis=0).sum(), 1
    else:
        table = subset_table(subsets)
        while not kernel.fit_basis(fit, table, *rules(order, level)):
            if (level := level + 1) == LEVELS:
                raise ConvergenceError(
                    f"A basis function of Algorithm {algorithm} is too narrow, or too ill"
                    " conditioned, to find. Narrow the support to the data, or use solve."
                )
        rounding, gain, terms = fit[VECTORS, FIGURES, :3].tolist()
        if len(subsets[-1]) == order:
            gain, terms = _only(fit, order, order), 1
        elif not gain * terms * EPSILON <= MOST_ERROR:
            gain, terms = _single_function(fit, order, algorithm), 1
    if not mass_row:
        terms *= _free_the_mass(Combination(fit, order, subsets))
        if not gain * terms * EPSILON <= MOST_ERROR:
            raise _singular(algorithm)
    if rounding * gain * terms > MOST_SENSITIVE:
        raise PrecisionError(
            "These floats do not determine the approximation: their rounding alone could move it by"
            f" over 1%. Use a lower order. {PASS_EXACT}"
        )
    return subsets, level


def _single_function(fit: Floats, order: int, algorithm: int) -> float:
    """A basis function that has every moment solves the system, even a singular one."""
    size = order + 1
    misses = abs(fit[kernel.SYSTEM, :size, :size] - fit[VECTORS, MEANS, :size, None]).max(axis=0)
    for j in range(size):
        if fit[kernel.DIRECTIONS, j].any():
            misses[j] = np.inf
    if not misses.min() <= 1e-13 + 8 * fit[VECTORS, FIGURES, ROUNDING]:
        raise _singular(algorithm)
    return _only(fit, order, int(misses.argmin()))


def _only(fit: Floats, order: int, index: int) -> float:
    """Make one basis function the whole sum. Returns its gain, if the system measured one."""
    fit[kernel.DIRECTIONS] = fit[kernel.INVERSE] = fit[VECTORS, kernel.WEIGHTS] = 0.0
    fit[VECTORS, kernel.WEIGHTS, index] = 1.0
    return float(np.fmin(fit[VECTORS, FIGURES, GAIN], MOST_ERROR / EPSILON))


def _free_the_mass(combination: Combination) -> float:
    """Change m0 alone, by what removes one basis function. Returns the growth of errors.

    A change of m0 alone is a point mass at u = 0, where T_r is (-1)**r.
    """
    size, weights = combination.order + 1, combination.weights
    response = combination.fit[kernel.INVERSE, :size, :size] @ (-1.0) ** np.arange(size)
    if not response.any():
        return 1.0
    if combination.subsets is None:
        share = weights[-1] / response[-1]
    else:
        row = combination.uniform_share()
        share = (row @ weights) / (row @ response)
    weights -= share * response
    return 1 + abs(share) * abs(response).sum() / abs(weights).sum()


def _singular(algorithm: int) -> ConvergenceError:
    return ConvergenceError(
        f"Algorithm {algorithm} cannot match these moments: its basis functions are too nearly"
        " dependent. Use fewer moments, another algorithm, or solve."
    )
