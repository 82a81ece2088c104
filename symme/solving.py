"""`solve`: from a statement to the density, or to the reason that there is none."""

from typing import Any

from symme.distributions.maxent import Density, density_of
from symme.problem.statement import state
from symme.solvers.chebyshev import from_floats
from symme.solvers.route import solve_problem
from symme.solvers.solution import UnivariateSolution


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
    if plain and (series := from_floats(constraints, support)):
        return Density(series)
    problem = state(constraints, support, points, prior, errors, covariance)
    solution = solve_problem(problem)
    if isinstance(solution, UnivariateSolution):
        return density_of(solution)
    from symme.distributions.joint import JointDensity
    from symme.solvers.joint.solution import JointSolution

    assert isinstance(solution, JointSolution)
    return JointDensity(solution)
