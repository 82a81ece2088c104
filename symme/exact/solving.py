"""`solve`: from a statement to the density, or to the reason that there is none."""

from collections.abc import Mapping
from typing import Any

from symme.densities.density import Density, density_of
from symme.errors import (
    BoundaryRoundingError,
    ConvergenceError,
    NoMaximumError,
    PrecisionError,
    SymmeError,
)
from symme.exact import tuned
from symme.exact.existence import solve_interval, with_sensitivity
from symme.exact.tails import function_name
from symme.numerics.discrete import solve_points
from symme.numerics.intervals import solve_within
from symme.numerics.solution import Solved, Source
from symme.problem.feasibility import PASS_EXACT, first_failure, infeasible
from symme.problem.statement import Problem, state
from symme.problem.supports import Points

MOST_SENSITIVE = 0.01


def solve(
    constraints: Any,
    support: Any = None,
    *,
    points: Any = None,
    prior: Any = None,
    errors: Any = None,
    covariance: Any = None,
) -> Any:
    """The density of greatest entropy that meets the constraints.

    Parameters
    ----------
    constraints
        A sequence of moments [1, E[x], E[x**2], …], a mapping from formulas to their means, or a
        `Moments`. Floats are known to within their rounding; all other numbers are exact. A value
        may also be an interval (lower, upper).
    support
        The interval (lower, upper), either end of which may be infinite. The real line by default.
        For two to four variables, a mapping from the name of each to its interval.
    points
        In place of `support`, the values of a discrete variable.
    prior
        A formula, a SciPy distribution, or a weight for each point. The result then has the least
        cross-entropy to it.
    errors, covariance
        The values' standard errors, by name or in order, or their covariance matrix. The result
        then has the greatest entropy less χ²/2, and `report.moved` says how far each value moved.

    Returns
    -------
    A density with the methods of a frozen SciPy distribution.

    Raises
    ------
    InputError, InfeasibleError, NoMaximumError, PrecisionError, ConvergenceError
    """
    plain = points is None and prior is None and errors is None and covariance is None
    if plain and (series := tuned.from_floats(constraints, support)):
        return Density(series)
    if isinstance(support, Mapping):
        from symme.joint.solving import solve_joint, state_joint

        return solve_joint(state_joint(constraints, support, points, prior, errors, covariance))
    return density_of(solve_problem(state(constraints, support, points, prior, errors, covariance)))


def solve_problem(problem: Problem) -> Source:
    if problem.bounds:
        return solve_within(problem, _solve_or_separate, lambda found: density_of(found).means())
    try:
        return _solve(problem)
    except PrecisionError as error:
        raise _explained(problem, error) from None


def _solve(problem: Problem) -> Source:
    if series := tuned.from_problem(problem):
        return series
    if (
        problem.span.formulas is None
        and problem.noise is None
        and (failure := first_failure(problem))
    ):
        raise infeasible(problem, *failure)
    return _solve_numerically(problem)


def _solve_or_separate(problem: Problem) -> Source:
    """`_solve`, with a separating combination for impossible moments too."""
    return tuned.from_problem(problem) or _solve_numerically(problem)


def _solve_numerically(problem: Problem) -> Solved:
    if isinstance(problem.support, Points):
        solution = solve_points(problem)
        solved = Solved(
            problem, with_sensitivity(problem, solution) if problem.rounded else solution
        )
    else:
        solved = solve_interval(problem)
    if solved.solution.sensitivity > MOST_SENSITIVE:
        raise PrecisionError(f"by {min(solved.solution.sensitivity, 1):.0%} of its peak or more")
    return solved


def _explained(problem: Problem, error: PrecisionError) -> SymmeError:
    """The refusal, with how many of the constraints the floats do determine."""
    boundary = isinstance(error, BoundaryRoundingError)
    failed = getattr(error, "order", None) or problem.size
    usable = next((n for n in range(failed - 1, 0, -1) if _determined(problem.leading(n))), 0)
    if boundary and (failed <= 2 or usable == failed - 1 or problem.span.formulas is not None):
        error.usable_order = usable
        return error
    kept = f"The highest usable order is {usable}."
    if problem.span.formulas is not None:
        kept = f"The constraints up to {function_name(problem, usable)} are usable." * bool(usable)
    advice = "Use a lower order." if problem.sampled else PASS_EXACT
    explained = PrecisionError(
        "These floats do not determine the density: their rounding alone could move it"
        f" {'by any amount' if boundary else error}. {kept} {advice}"
    )
    explained.usable_order = usable
    return explained


def _determined(problem: Problem) -> bool:
    try:
        _solve(problem)
    except (PrecisionError, ConvergenceError):
        return False
    except NoMaximumError:
        pass
    return True
