"""`solve`: from a statement to the density, or to the reason that there is none."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, overload

from symme.distributions.maxent import Density, DiscreteDensity, density_of
from symme.problem.lattice import Lattice
from symme.problem.statement import BoxLike, ConstraintsLike, ErrorsLike, IntervalLike, state
from symme.solvers.chebyshev import from_exact, from_floats
from symme.solvers.endless import RunSolution
from symme.solvers.route import solve_problem
from symme.solvers.solution import FiniteSolution, UnivariateSolution

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from symme.distributions.joint import JointDensity
    from symme.distributions.lattice import JointDiscreteDensity


@overload
def solve(
    constraints: ConstraintsLike,
    support: BoxLike,
    *,
    points: BoxLike | None = None,
    prior: object = None,
    errors: ErrorsLike | None = None,
    covariance: "ArrayLike | None" = None,
) -> "JointDensity": ...
@overload
def solve(
    constraints: ConstraintsLike,
    support: IntervalLike | None = None,
    *,
    points: None = None,
    prior: object = None,
    errors: ErrorsLike | None = None,
    covariance: "ArrayLike | None" = None,
) -> Density: ...
@overload
def solve(  # type: ignore[overload-overlap]
    constraints: ConstraintsLike,
    *,
    points: Mapping[Any, Any],
    prior: object = None,
    errors: ErrorsLike | None = None,
    covariance: "ArrayLike | None" = None,
) -> "JointDiscreteDensity": ...
@overload
def solve(
    constraints: ConstraintsLike,
    *,
    points: Iterable[Any],
    prior: object = None,
    errors: ErrorsLike | None = None,
    covariance: "ArrayLike | None" = None,
) -> DiscreteDensity: ...
def solve(
    constraints: ConstraintsLike,
    support: IntervalLike | BoxLike | None = None,
    *,
    points: Iterable[Any] | None = None,
    prior: object = None,
    errors: ErrorsLike | None = None,
    covariance: "ArrayLike | None" = None,
) -> "Density | DiscreteDensity | JointDensity | JointDiscreteDensity":
    """The density of greatest entropy that meets the constraints.

    Parameters
    ----------
    constraints : sequence, mapping or Moments
        The moments [1, E[x], E[x**2], …], or a mapping from formulas to their means. Floats are
        known to within their rounding; all other numbers are exact. A value may also be an interval
        (lower, upper).
    support : pair or mapping, optional
        The interval (lower, upper), either end of which may be infinite. The real line by default.
        For two to four variables, a mapping from the name of each to its interval.
    points : iterable of numbers or mapping, optional
        In place of `support`, the values of a discrete variable; `[0, 1, ...]` has no end. For
        several, a mapping from the name of each to its values.
    prior : formula, SciPy distribution or sequence, optional
        The result then has the least cross-entropy to it. A sequence has a weight for each point.
    errors : mapping or sequence, optional
        The values' standard errors, by name or in order. The result then has the greatest entropy
        among densities that fit the n values with χ² ≤ n. `report.moved` says how far each moved.
    covariance : matrix, optional
        In place of `errors`, the values' covariance.

    Returns
    -------
    Density, DiscreteDensity or JointDensity
        For an interval, for `points` or for several variables. Each has the methods of a frozen
        SciPy distribution.

    Raises
    ------
    InputError, InfeasibleError, NoMaximumError, PrecisionError, ConvergenceError
        Each says what is wrong, and what to try.

    Examples
    --------
    On a half line, a mean alone gives the exponential:

    >>> import symme
    >>> density = symme.solve({"x": 2}, (0, float("inf")))
    >>> print(f"{density.pdf(0):.6f} {density.median():.6f}")
    0.500000 1.386294

    Jaynes' die, whose mean is 4.5:

    >>> symme.solve({"x": 4.5}, points=range(1, 7)).probabilities.round(3)
    array([0.054, 0.079, 0.114, 0.165, 0.24 , 0.347])
    """
    plain = points is None and prior is None and errors is None and covariance is None
    if plain and (series := from_floats(constraints, support) or from_exact(constraints, support)):
        return Density(series)
    solution = solve_problem(state(constraints, support, points, prior, errors, covariance))
    if isinstance(solution, RunSolution):
        from symme.distributions.endless import EndlessDensity

        return EndlessDensity(solution)
    if isinstance(solution, FiniteSolution) and isinstance(solution.problem.domain, Lattice):
        from symme.distributions.lattice import JointDiscreteDensity

        return JointDiscreteDensity(solution)
    if isinstance(solution, UnivariateSolution):
        return density_of(solution)
    from symme.distributions.joint import JointDensity
    from symme.solvers.joint.solution import JointSolution

    assert isinstance(solution, JointSolution)
    return JointDensity(solution)
