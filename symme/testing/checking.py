"""`check_solver`: a property test of any maximum-entropy solver."""

from collections.abc import Callable
from typing import Any

from hypothesis import HealthCheck, given, settings
from hypothesis import seed as seeded
from hypothesis.strategies import SearchStrategy

from symme.errors import InputError
from symme.testing.cases import Case, Impossible, Known
from symme.testing.families import problems


def check_solver(
    solver: Callable[..., Any],
    cases: SearchStrategy[Case] | None = None,
    *,
    tolerance: float = 1e-6,
    examples: int = 100,
    seed: int = 0,
) -> None:
    """Test a solver, and shrink any failure to a simple problem.

    Parameters
    ----------
    solver
        Called as `solver(constraints, support)`, with `points=` or `prior=` if the problem has
        them. The values are Fractions. It returns a function of an array, or an object with `pdf`.
    cases
        `problems(...)`, whose densities it must find, or `infeasible_moments()`, on which it must
        raise, or a union of them. By default, up to four moments on [-1, 1].
    tolerance
        The relative error allowed in the density, at points spread through its mass.
    examples
        How many problems to try.
    seed
        The same seed tries the same problems.

    Raises
    ------
    AssertionError
        If the solver returns a wrong density. Its own exception on a solvable problem passes up.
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


def _fault(solver: Callable[..., Any], case: Case, tolerance: float) -> str | None:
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
