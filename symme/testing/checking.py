"""`check_solver`: a property test of any maximum-entropy solver."""

import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import seed as seeded
from hypothesis.strategies import SearchStrategy

from symme.errors import InputError
from symme.testing.cases import Case, Impossible, Known, relative_error
from symme.testing.families import plain_problems

_BUGS = (
    AttributeError,
    ImportError,
    LookupError,
    MemoryError,
    NameError,
    NotImplementedError,
    RecursionError,
    SyntaxError,
    TypeError,
    ZeroDivisionError,
)
"""Exceptions that tell of the solver's code, and nothing of the problem."""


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
        raise, or a union of them. By default, up to four moments on bounded supports.
    tolerance : float
        The relative error allowed in the total mass, and in the density at points spread through
        it. The far tails are allowed its square root. Outside the support the density must be 0.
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
        If the solver returns a wrong density. Its own exception passes up if the problem has
        an answer, or if it is a programming error such as `TypeError`.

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
        phases=[Phase.generate, Phase.shrink],
        report_multiple_bugs=False,
        suppress_health_check=[HealthCheck.too_slow],
    )
    @given(plain_problems() if cases is None else cases)
    def check(case: Case) -> None:
        if fault := _fault(solver, case, tolerance):
            raise AssertionError(fault)

    check()


def _fault(solver: Callable[..., object], case: Case, tolerance: float) -> str | None:
    if isinstance(case, Impossible):
        return _fault_in_refusal(solver, case)
    if not isinstance(case, Known):
        raise InputError(
            "check_solver needs cases whose answer is known. Pass problems(...) or"
            " infeasible_moments(...)."
        )
    if fault := fault_in_answer(case, case.solve(solver), tolerance):
        multipliers = [float(value) for value in case.multipliers]
        return f"{fault} on {case}. The multipliers are {multipliers}."
    return None


def fault_in_answer(case: Known, answer: object, tolerance: float) -> str | None:
    """What is wrong with an answer, if anything."""
    if (error := case.error(answer)) > tolerance:
        return f"The density is off by {error:.1e}"
    if len(case.tail_x):
        # An error in the multipliers grows as a polynomial does, so the tails get half the digits.
        error = relative_error(case.values(answer, case.tail_x), case.tail_pdf)
        if error > math.sqrt(tolerance):
            return f"The far tails are off by {error:.1e}"
    if len(case.outside) and (values := case.values(answer, case.outside)).any():
        first = np.flatnonzero(values)[0]
        return f"The density is {values[first]:.3g} at {case.outside[first]}, outside its support,"
    if case.rule is not None:
        nodes, weights, mass = case.rule
        error = abs(float(weights @ case.values(answer, nodes)) - mass)
        if not error <= tolerance:
            return f"The total mass is off by {error:.1e}"
    return None


def _fault_in_refusal(solver: Callable[..., object], case: Impossible) -> str | None:
    try:
        case.solve(solver)
    except _BUGS:
        raise
    except Exception:
        # A bug can raise any type. It is no refusal if the uniform's moments raise it too.
        uniform = [Fraction(1 - r % 2, r + 1) for r in range(len(case.constraints))]
        Case(constraints=uniform, support=(-1.0, 1.0)).solve(solver)
        return None
    return f"The solver answered {case}, but no density has that moment of order {case.order}."
