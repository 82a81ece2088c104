"""`check_solver`: a property test of any maximum-entropy solver."""

from collections.abc import Callable

from hypothesis import HealthCheck, given, settings
from hypothesis import seed as seeded
from hypothesis.strategies import SearchStrategy

from symme.errors import InputError
from symme.testing.cases import Case, Impossible, Known
from symme.testing.families import problems


def check_solver(
    solver: Callable[..., object],
    cases: SearchStrategy[Case] | None = None,
    *,
    tolerance: float = 1e-6,
    examples: int = 100,
    seed: int = 0,
) -> None:
    """Test a solver, and shrink any failure to a simple problem.

    Parameters
    ----------
    solver : callable
        Called as `solver(constraints, support)`, with `points=` or `prior=` if the problem has
        them. The values are Fractions. It returns a function of an array, or an object with `pdf`.
    cases : SearchStrategy of Case, optional
        `problems(...)`, whose densities it must find, or `infeasible_moments()`, on which it must
        raise, or a union of them. By default, up to four moments on [-1, 1].
    tolerance : float
        The relative error allowed in the density, at points spread through its mass.
    examples : int
        How many problems to try.
    seed : int
        The same seed tries the same problems.

    Returns
    -------
    None
        If every problem passed.

    Raises
    ------
    AssertionError
        If the solver returns a wrong density. Its own exception on a solvable problem passes up.

    Examples
    --------
    >>> import symme
    >>> from symme.testing import check_solver, problems
    >>> check_solver(symme.solve, problems("bounded", max_order=2), examples=3)
    """

    @seeded(seed)
    @settings(
        max_examples=examples,
        deadline=None,
        database=None,
        report_multiple_bugs=False,
        suppress_health_check=[HealthCheck.too_slow],
    )
    @given(problems("bounded", max_order=4) if cases is None else cases)
    def check(case: Case) -> None:
        if fault := _fault(solver, case, tolerance):
            raise AssertionError(fault)

    check()


def _fault(solver: Callable[..., object], case: Case, tolerance: float) -> str | None:
    if isinstance(case, Known):
        error = case.error(case.solve(solver))
        if error <= tolerance:
            return None
        multipliers = [float(value) for value in case.multipliers]
        return f"The density is off by {error:.1e} on {case}. The multipliers are {multipliers}."
    if not isinstance(case, Impossible):
        raise InputError(
            "check_solver needs cases whose answer is known. Pass problems(...) or"
            " infeasible_moments(...)."
        )
    try:
        case.solve(solver)
    except Exception:
        return None
    return f"The solver answered {case}, but no density has that moment of order {case.order}."
