"""`reference`: the maximum-entropy density to any number of digits."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, overload

from numpy.typing import ArrayLike

from symme._core.progress import with_progress
from symme.distributions.reweighting import Reweighting
from symme.errors import InputError
from symme.problem.arguments import read_count
from symme.problem.domains import Box, FiniteDomain, Interval
from symme.problem.limits import MAX_DIGITS
from symme.problem.priors import DistributionPrior
from symme.problem.problem import Problem
from symme.problem.rows import Rows
from symme.problem.scope import Scope
from symme.problem.statement import BoxLike, ConstraintsLike, ErrorsLike, IntervalLike, state
from symme.references.base import exclusive
from symme.references.candidates import as_stated
from symme.references.polish import polish
from symme.references.rows import RowsReference
from symme.references.univariate import Reference
from symme.solvers.route import solve_as
from symme.solvers.solution import UnivariateSolution

if TYPE_CHECKING:
    from symme.references.joint import JointReference

SCOPE = Scope(
    "A reference",
    max_variables=2,
    advice=(
        "It takes one or two. The report of solve gives the error that its second quadrature"
        " found.",
    ),
)

_ENDING = Scope(
    "A reference",
    (Interval, FiniteDomain, Box),
    advice=("End the points where the rest has too little mass to matter, as in range(1000).",),
)


@overload
def reference(constraints: Reweighting, *, digits: int = 50) -> RowsReference: ...
@overload
def reference(
    constraints: ConstraintsLike,
    support: BoxLike,
    *,
    errors: ErrorsLike | None = None,
    covariance: ArrayLike | None = None,
    digits: int = 50,
) -> "JointReference": ...
@overload
def reference(
    constraints: ConstraintsLike,
    support: IntervalLike | None = None,
    *,
    points: Iterable[Any] | None = None,
    prior: object = None,
    errors: ErrorsLike | None = None,
    covariance: ArrayLike | None = None,
    digits: int = 50,
) -> Reference: ...
@exclusive
@with_progress("refining")
def reference(
    constraints: ConstraintsLike | Reweighting,
    support: IntervalLike | BoxLike | None = None,
    *,
    points: Iterable[Any] | None = None,
    prior: object = None,
    errors: ErrorsLike | None = None,
    covariance: ArrayLike | None = None,
    digits: int = 50,
) -> "Reference | JointReference | RowsReference":
    """What `solve` finds, to any number of digits, confirmed by a second quadrature.

    Parameters
    ----------
    constraints : sequence, mapping or Moments
        As in `solve`. A float is taken at its exact binary value, so give 0.1 as "0.1".
        A `Reweighting` stands for its own problem.
    support : pair of numbers or mapping, optional
        The interval (lower, upper); the real line by default. For two variables, a mapping from the
        name of each to its interval.
    points : sequence of numbers, optional
        In place of `support`, the values of a discrete variable.
    prior : str, SciPy distribution or sequence of numbers, optional
        As in `solve`. A SciPy distribution must be of a family whose formula symme knows.
    errors : sequence or mapping, optional
        The standard errors of the values.
    covariance : matrix, optional
        In place of `errors`, the covariance of the values.
    digits : int
        From 1 to 1000.

    Returns
    -------
    Reference or JointReference
        A density whose methods give mpmath numbers.

    Raises
    ------
    InputError, InfeasibleError, NoMaximumError, PrecisionError, ConvergenceError
        As `solve` does.

    Examples
    --------
    >>> import mpmath, symme
    >>> normal = symme.reference([1, 0, 1], digits=30)
    >>> mpmath.nstr(normal.pdf(0), 25)
    '0.3989422804014326779399461'
    """
    parts = support, points, prior, errors, covariance
    if isinstance(constraints, Reweighting):
        if any(part is not None for part in parts):
            raise InputError("A reweighting knows its own problem. Give only it, and digits.")
        problem = as_stated(constraints.problem)
    else:
        problem = state(constraints, *parts)
    found = reference_of(problem, digits)
    if isinstance(found, Reference) and isinstance(problem.domain, Rows):
        return RowsReference.of(found.polished)
    return found


@exclusive
def reference_of(problem: Problem, digits: int) -> "Reference | JointReference":
    """`reference`, for a problem that has been read."""
    digits = read_count(digits, "digits", 1, MAX_DIGITS)
    _ENDING.require(problem)
    if isinstance(problem.domain, Box):
        SCOPE.require(problem)
        from symme.references.joint import joint_reference

        return joint_reference(problem, digits)
    if isinstance(problem.prior, DistributionPrior):
        formula = problem.prior.as_formula()
        # On points the distribution stays, since it says which of them it allows.
        problem = problem.with_prior(formula) if isinstance(problem.domain, Interval) else problem
    return Reference(polish(problem, solve_as(UnivariateSolution, problem), digits))
