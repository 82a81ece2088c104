"""`approximate`: Algorithms 1, 2, 3 and on, from a statement of moments."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gmpy2 import mpq
from numpy.typing import ArrayLike

from symme._core.chebyshev import chebyshev_means
from symme._core.numbers import EPSILON, Floats, to_floats
from symme.approximations.approximation import Approximation, ExactApproximation, SumApproximation
from symme.approximations.combination import Combination
from symme.approximations.moment_system import (
    EXACT_INDEX,
    FIGURES,
    GAIN,
    INVERSE,
    MAX_ERROR,
    MEANS,
    POWERS,
    ROUNDING,
    TERM_SIZES,
    VECTORS,
    WEIGHTS,
    empty_fit,
    fit_basis,
    polynomial_of_moments,
    project_polynomial,
    read_moments,
)
from symme.approximations.schemes import (
    LEVELS,
    Pairs,
    Subsets,
    choose_subsets,
    polynomial_gain,
    polynomial_inverse,
    rules,
    subset_table,
)
from symme.distributions.maxent import Density
from symme.errors import ConvergenceError, InputError, Option, PrecisionError, Wording
from symme.feasibility.hankel import first_failure, infeasible
from symme.feasibility.messages import PASS_EXACT
from symme.problem.arguments import read_count
from symme.problem.constraints import Powers
from symme.problem.domains import Interval, read_interval
from symme.problem.moments import Moments, shifted
from symme.problem.problem import Problem
from symme.problem.samples import read_samples
from symme.problem.scope import Scope
from symme.problem.statement import state
from symme.solvers.chebyshev import plain_floats
from symme.solvers.route import MAX_SENSITIVITY
from symme.solving import solve

SCOPE = Scope(
    "The approximations",
    (Interval,),
    unbounded=False,
    functions=(Powers,),
    priors=(),
    intervals=False,
    errors=False,
    advice=(
        "They need power moments on a bounded support, such as ",
        Option("support", ("0", "1")),
        Wording(". For other problems use solve.", ". For other problems leave out --algorithm."),
    ),
)

_COMPARED_LEVELS = np.linspace(0.01, 0.99, 15)
"""The quantiles at which a basis function is compared with the exact density."""

_SENSITIVITY_MARGIN = 10
"""The two may differ by this many times what rounding of the input could do to the density."""

_MULTIPLIER_GAIN = 20
"""The variance of u**j is about 1/12 or less, so ε moves some 20 times as far as its moment."""


def approximate(
    constraints: Any = None,
    support: Any = None,
    algorithm: int = 3,
    *,
    pairs: Pairs | None = None,
    mass_row: bool = True,
    samples: ArrayLike | None = None,
    order: int | None = None,
    weights: ArrayLike | None = None,
) -> Approximation:
    """A sum of simple basis functions with the given moments. It may go negative.

    Parameters
    ----------
    constraints : sequence, mapping or Moments
        Power moments, in any form that `solve` takes. Intervals of values are refused.
    support : (lower, upper)
        A bounded interval.
    algorithm : int, default 3
        1 uses polynomials. Algorithm n > 1 uses the uniform density and, for each order j, the
        maximum-entropy density of moment j and up to n - 2 of the lowest others.
    pairs : sequence of (int, int), optional
        For Algorithm 3, the orders (p, q) of each basis function, one for each moment.
    mass_row : bool, default True
        False gives the paper's literal reading: one basis function fewer, and a mass left free.
        The moments matched are then those of x - a, for the support (a, b).
    samples : array_like, optional
        In place of `constraints`, a sample whose moments to match.
    order : int, optional
        With `samples`, the number of moments.
    weights : array_like, optional
        With `samples`, a weight for each.

    Returns
    -------
    Approximation
        With the methods of a density, and `negative_mass`, `distance()` and `project()`.

    Raises
    ------
    InputError, InfeasibleError, PrecisionError, ConvergenceError

    Examples
    --------
    >>> import symme
    >>> line = symme.approximate([1, 0.45], (0, 1), algorithm=1)
    >>> line.pdf([0, 0.5, 1])
    array([1.3, 1. , 0.7])
    >>> symme.approximate([1, 0.4, 0.22, 0.14], (0, 1), algorithm=2).distance() < 0.01
    True
    """
    if type(algorithm) is not int or algorithm < 1:
        algorithm = read_count(algorithm, "The algorithm", 1)
    if mass_row is not True:
        mass_row = _read_mass_row(mass_row)
    if samples is not None or constraints is None or order is not None or weights is not None:
        constraints = _sample_moments(constraints, samples, order, weights, support)

    # Plain floats that are surely feasible need no `Problem`.
    is_read = False
    if plain := plain_floats(constraints, support):
        values, lower, upper, statement = plain
        size, ends = len(values) - 1, (lower, upper)
        fit = empty_fit(size)
        if algorithm > 1 or pairs is not None or not mass_row:
            is_read = read_moments(values, lower, upper, fit)
        elif polynomial_of_moments(values, lower, upper, fit, polynomial_inverse(size)):
            return SumApproximation(1, Combination(fit, size, None), ends, statement)
    if not is_read:
        problem = state(constraints, support)
        fit, size, statement = _read_problem(problem), problem.size, problem.itself
        ends = problem.support.floats()

    subsets = choose_subsets(size, algorithm, pairs)
    if subsets and (everything := tuple(range(1, size + 1))) in subsets:
        return ExactApproximation(algorithm, subsets.index(everything), solve(constraints, support))
    level = _find_basis(fit, size, subsets, algorithm)
    combination = Combination(fit, size, subsets, level, mass_row)
    if (index := int(fit[VECTORS, FIGURES, EXACT_INDEX])) >= 0:
        exact = solve(constraints, support)
        if level and not _coincide(combination, exact):
            raise _singular(algorithm)
        # Without the mass row there is no f_0; but if that has every moment, f_1 is uniform too.
        return ExactApproximation(algorithm, index if mass_row else max(index, 1), exact)
    _settle_weights(combination, algorithm, statement)
    return SumApproximation(algorithm, combination, ends, statement)


def _read_mass_row(mass_row: object) -> bool:
    if not (isinstance(mass_row, int | np.integer | np.bool_) and mass_row in (0, 1)):
        raise InputError(f"mass_row must be True or False, not {mass_row!r:.60}.")
    return bool(mass_row)


def _sample_moments(
    constraints: object,
    samples: ArrayLike | None,
    order: int | None,
    weights: ArrayLike | None,
    support: object,
) -> Moments:
    if constraints is not None or samples is None or order is None:
        raise InputError(
            "Give either the moments, or samples= with ",
            Option("order"),
            " (and any ",
            Option("weights"),
            ").",
        )
    data = read_samples(samples, weights)
    data.require_within(read_interval(support))
    return Moments.from_samples(data.values, order, data.weights)


def _read_problem(problem: Problem) -> Floats:
    """A fit that holds the problem's moments, converted exactly, once they are proved feasible."""
    SCOPE.require(problem)
    if not (size := problem.size):
        raise InputError("The approximations need at least one moment besides the mass.")
    if failure := first_failure(problem):
        raise infeasible(problem, *failure)
    lower, upper = problem.support.lower, problem.support.upper
    targets, width = problem.independent_targets, mpq(upper - lower)
    table = to_floats(chebyshev_means(targets.table, lower, upper))
    means, roundings = table[:, 0], table[:, 1:]
    moved = shifted(targets.values, -lower)
    fit = empty_fit(size)
    fit[VECTORS, MEANS, : size + 1] = 1, *means
    fit[VECTORS, POWERS, : size + 1] = [float(m / width**r) for r, m in enumerate(moved)]
    fit[VECTORS, FIGURES, ROUNDING] = abs(roundings).sum(axis=1).max()
    return fit


def _settle_weights(
    combination: Combination, algorithm: int, statement: Callable[[], Problem]
) -> None:
    """Free the mass if that was asked, and refuse weights that rounding leaves in doubt."""
    figures = combination.fit[VECTORS, FIGURES].tolist()
    error = figures[GAIN] * figures[TERM_SIZES] * EPSILON
    if not combination.mass_row and error <= MAX_ERROR:
        growth, drift = _free_the_mass(combination)
        error = error * growth + drift * figures[GAIN] * EPSILON
    if combination.subsets and not error <= MAX_ERROR:
        raise _singular(algorithm)
    if not error * figures[ROUNDING] <= MAX_SENSITIVITY * EPSILON:
        advice = () if statement().targets.sampled else (" ", PASS_EXACT)
        raise PrecisionError(
            "These floats do not determine the approximation: their rounding alone could move it by"
            " over 1%. Use a lower order.",
            *advice,
        )


def _coincide(function: Combination, exact: Density) -> bool:
    """Two narrow densities can share their moments on the whole support to rounding, yet differ."""
    lower, upper = exact.support()
    x = exact.ppf(_COMPARED_LEVELS)
    heights = exact.pdf(x) * (upper - lower)
    gap = abs(function((x - lower) / (upper - lower)) - heights).max() / heights.max()
    return bool(gap <= MAX_ERROR + _SENSITIVITY_MARGIN * exact.solution.diagnostics.sensitivity)


def _find_basis(fit: Floats, order: int, subsets: Subsets | None, algorithm: int) -> int:
    """Fill in the fit. Returns the level of the rules that confirmed it."""
    if subsets is None:
        inverse = fit[INVERSE, : order + 1, : order + 1] = polynomial_inverse(order)
        project_polynomial(fit[VECTORS, MEANS], inverse, fit[VECTORS, WEIGHTS])
        figures = fit[VECTORS, FIGURES]
        figures[GAIN], figures[TERM_SIZES], figures[EXACT_INDEX] = polynomial_gain(order), 1, -1
        return 0
    table = subset_table(subsets)
    for level in range(LEVELS):
        if fit_basis(fit, table, *rules(order, level)):
            return level
    raise ConvergenceError(
        f"A basis function of Algorithm {algorithm} is too narrow, or too ill conditioned, to find."
        " Narrow the support to the data, or use solve."
    )


def _free_the_mass(combination: Combination) -> tuple[float, float]:
    """Change the weights so that the dropped function's share is zero and only the mass moves.

    A change of m0 alone is a point mass at u = 0, where T_r is (-1)**r.

    Returns the factor by which errors grow, and the drift: how far that point mass moves when an
    error of 1 in the moments changes the ε of the basis. The drift is large only where two
    functions are uniform at once, and then there is no limit.
    """
    size, weights = combination.order + 1, combination.weights
    response = combination.fit[INVERSE, :size, :size] @ (-1.0) ** np.arange(size)
    row = combination.dropped_share()
    if not (pivot := float(row @ response)):
        return np.inf, np.inf
    share = float(row @ weights) / pivot
    before = abs(weights).sum()
    weights -= share * response
    growth = (1 + abs(share)) * (1 + abs(row) @ abs(response) / abs(pivot))
    growth *= max(1, abs(weights).sum() / before)
    return float(growth), float(_MULTIPLIER_GAIN * abs(weights[1:]) @ row[1:] ** 2 / abs(pivot))


def _singular(algorithm: int) -> ConvergenceError:
    return ConvergenceError(
        f"Algorithm {algorithm} cannot match these moments: its basis functions are too nearly"
        " dependent. Narrow the support to the data, or use fewer moments, another algorithm,"
        " or solve."
    )
