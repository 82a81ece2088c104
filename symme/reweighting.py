"""`reweight`: the weights on a table's rows that meet given means."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from symme._core.numbers import quietly
from symme._core.progress import with_progress
from symme.distributions.reweighting import Reweighting
from symme.errors import InfeasibleError, InputError
from symme.problem.arguments import as_entries, is_sequence
from symme.problem.constraints import key_name
from symme.problem.problem import Problem
from symme.problem.row_weights import read_row_weights
from symme.problem.statement import ErrorsLike, state
from symme.problem.table import Source, heading_of
from symme.solvers.route import solve_as
from symme.solvers.solution import FiniteSolution

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


@quietly
@with_progress("reweighting")
def reweight(
    table: object,
    constraints: "Mapping[Any, Any] | ArrayLike",
    prior: "str | ArrayLike | None" = None,
    errors: ErrorsLike | None = None,
    *,
    covariance: "ArrayLike | None" = None,
) -> Reweighting:
    """The weights on the rows that meet the constraints, and are nearest to the prior in entropy.

    This is known as entropy balancing, raking, entropy pooling and ensemble reweighting.

    Parameters
    ----------
    table : frame, mapping or array
        A frame of pandas, polars, Arrow or Dask, a mapping from names to columns, or an array of
        shape (n, k), whose columns are named x0, x1, …
    constraints : mapping or sequence
        A mapping from formulas over the columns to their means, or a mean for each column. A value
        may be an interval (lower, upper). A formula may compare a column with a label in quotes.
    prior : sequence or formula, optional
        The base weight of each row, or a column or formula that gives it. By default, equal ones.
    errors : mapping or sequence, optional
        The values' standard errors, by name or in order. The means then fit them with χ² ≤ n.
    covariance : matrix, optional
        In place of `errors`, the values' covariance.

    Returns
    -------
    Reweighting

    Raises
    ------
    InfeasibleError
        If no weights meet the targets. It names those that conflict, and how far they must move.
    InputError, PrecisionError, ConvergenceError
        Each says what is wrong, and what to try.

    Examples
    --------
    >>> import symme
    >>> people = {"age": [20, 30, 40, 50], "region": ["north", "south", "north", "south"]}
    >>> symme.reweight(people, {"age": 35, "region == 'north'": 0.3}).weights.round(3)
    array([0.18, 0.42, 0.12, 0.28])
    """
    source = Source(table)
    means = _by_formula(constraints, source)
    domain = source.table(name for name in means if name != "1")
    domain.require_labels()
    if hasattr(errors, "keys"):
        errors = _by_formula(errors, source)
    weights = read_row_weights(prior, source, domain.count)
    problem = state(means, domain, prior=weights, errors=errors, covariance=covariance)
    try:
        solution = solve_as(FiniteSolution, problem)
    except InfeasibleError as error:
        raise _explained(error, problem) from None
    return Reweighting(solution, prior if isinstance(prior, str) else None, prior is not None)


def _by_formula(given: Any, source: Source) -> dict[str, Any]:
    """The values under text keys. A pandas Series or a frame of one row has its labels as keys."""
    if hasattr(given, "compute"):
        given = given.compute()
    if hasattr(given, "columns"):
        row = Source(given)
        if len(given) != 1:
            raise InputError(f"A frame of means must have one row, not {len(given)}.")
        pairs = [(key, as_entries(row.data[key])[0]) for key in row.keys]
    elif hasattr(given, "iloc"):
        numbered = list(given.index) == list(range(len(source.keys))) and 0 not in source.keys
        pairs = list(zip(source.keys if numbered else given.index, given.array, strict=True))
    elif isinstance(given, Mapping):
        pairs = list(given.items())
    elif is_sequence(given) and len(given) == len(source.keys):
        pairs = list(zip(source.keys, as_entries(given), strict=True))
    else:
        raise InputError(
            "Constraints are a mapping from formulas to their means, or a mean for each of the"
            f" {len(source.keys)} columns; not {given!r:.60}."
        )
    means = {}
    for key, value in pairs:
        is_column = isinstance(key, int) or key in source.keys
        if (name := heading_of(key) if is_column else key_name(key)) in means:
            raise InputError(f"The mean of {name:.60} is given twice. Give it once.")
        means[name] = value
    return means


def _explained(error: InfeasibleError, problem: Problem) -> InfeasibleError:
    """The refusal with the fewest targets, for the problem as it was stated."""
    from symme.feasibility.conflicts import conflict

    if error.moves is not None and not problem.targets.uncertain:
        return error
    return conflict(problem) or error
