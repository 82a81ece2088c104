"""The router: it offers a problem to each route in turn, whatever its domain.

What is the same on every domain is handled here, around the routes: values that leave part of the
domain empty, the weight of errors, intervals as values, and the check that rounding leaves the
density determined.
"""

import bisect
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from symme._core.progress import with_progress
from symme.errors import (
    BoundaryRoundingError,
    ConvergenceError,
    InfeasibleError,
    InputError,
    NoMaximumError,
    PrecisionError,
)
from symme.feasibility.hankel import first_failure, infeasible
from symme.feasibility.messages import undetermined
from symme.problem.constraints import Powers
from symme.problem.domains import Box, FiniteDomain, Interval, Points, Run, Support
from symme.problem.limits import MAX_ORDER
from symme.problem.orthogonal import Orthogonal
from symme.problem.priors import FormulaPrior
from symme.problem.problem import Problem
from symme.problem.rows import Rows
from symme.problem.scope import Scope
from symme.solvers import chebyshev, prepared
from symme.solvers.active_set import solve_within
from symme.solvers.blocks import solve_by_blocks
from symme.solvers.endless import solve_run
from symme.solvers.existence import solve_interval
from symme.solvers.finite import solve_points
from symme.solvers.misfit import solve_to_misfit
from symme.solvers.solution import Declined, Solution, UnivariateSolution

Found = TypeVar("Found", bound=Solution)

MAX_SENSITIVITY = 0.01
"""A density that the rounding of its floats could move by more than this is refused."""

_DRAINED = 25
"""The number of steps, and the range of the exponent, that a mass near 1e-11 takes."""


class Route(NamedTuple):
    """A way to solve the problems in a scope. It solves one, refuses it, or declines it."""

    scope: Scope
    solve: Callable[[Problem], Solution | Declined]


def _test_hankel(problem: Problem) -> Declined:
    if failure := first_failure(problem):
        raise infeasible(problem, *failure)
    return Declined("the moments pass it")


def _solve_orthogonal(problem: Problem) -> Solution:
    from symme.solvers.orthogonal import solve_orthogonal

    return solve_orthogonal(problem)


def tensor_route(effort: float = float("inf")) -> Route:
    """The route for a box. `effort` limits it, for a caller that can do without the answer."""

    def solve(problem: Problem) -> Solution:
        from symme.solvers.joint.route import solve_on_grids

        return solve_on_grids(problem, effort)

    return Route(Scope("The tensor-grid route", (Box,), priors=(FormulaPrior,)), solve)


_HANKEL = Route(
    Scope("Hankel's test", (Interval, Points), functions=(Powers,), errors=False), _test_hankel
)

ROUTES = (
    Route(chebyshev.SCOPE, chebyshev.solve_by_series),
    _HANKEL,
    Route(Scope("The orthogonal route", (Interval,), functions=(Orthogonal,)), _solve_orthogonal),
    Route(prepared.SCOPE, prepared.solve_prepared),
    Route(Scope("The adaptive route", (Interval,)), solve_interval),
    Route(Scope("The endless route", (Run,)), solve_run),
    Route(Scope("The block route", (Rows,)), solve_by_blocks),
    Route(Scope("The finite route", (FiniteDomain,)), solve_points),
    tensor_route(),
)


@with_progress("solving")
def solve_problem(problem: Problem, routes: Sequence[Route] = ROUTES) -> Solution:
    """The solution from the first route that has one, or the reason that there is none."""
    solve = functools.partial(_solve_with_fixed_noise, routes=routes)
    with np.errstate(all="ignore"):
        try:
            solution = solve_to_misfit(problem, solve) if problem.targets.misfit else solve(problem)
        except (InfeasibleError, NoMaximumError, PrecisionError, ConvergenceError):
            if (smaller := _restricted(problem)) is None:
                raise
        else:
            if not _drains_a_part(solution) or (smaller := _restricted(problem)) is None:
                return solution
    return solve_problem(smaller, routes)


def solve_as(kind: type[Found], problem: Problem, routes: Sequence[Route] = ROUTES) -> Found:
    """`solve_problem`, for a caller that knows from the domain which kind of solution it gets."""
    solution = solve_problem(problem, routes)
    assert isinstance(solution, kind)
    return solution


def _restricted(problem: Problem) -> Problem | None:
    """Only states, and pieces between breaks, can be left empty."""
    if not (problem.breaks or isinstance(problem.domain, FiniteDomain | Run)):
        return None
    from symme.feasibility.reduction import restricted

    return restricted(problem)


def _drains_a_part(solution: Solution) -> bool:
    """Whether Newton's method may have stopped only because some mass fell below rounding.

    Towards a mass of zero, each of its steps gains a factor of about e.
    """
    domain, breaks = solution.problem.domain, solution.problem.breaks
    if solution.diagnostics.iterations < _DRAINED or not isinstance(solution, UnivariateSolution):
        return False
    if isinstance(domain, FiniteDomain):
        x = domain.values.copy()
    elif breaks and isinstance(domain, Interval):
        from symme.problem.breakpoints import interior_points

        x = np.array(interior_points(domain, breaks, 1), dtype=np.float64)
    else:
        return False
    exponents = solution.exponent.of(solution.anchors, x)
    return bool(np.ptp(exponents) > _DRAINED)


def _solve_with_fixed_noise(problem: Problem, routes: Sequence[Route]) -> Solution:
    if problem.targets.bounds:
        # The active-set method steers by a separating combination, which Hankel's test lacks.
        separating = [route for route in routes if route is not _HANKEL]
        return solve_within(problem, functools.partial(_solve_plain, routes=separating))
    try:
        return _solve_plain(problem, routes, count_usable=True)
    except BoundaryRoundingError as error:
        failed = error.order or problem.size
        error.usable_order = usable = _usable_count(problem, failed, routes)
        if problem.has_power_moments and failed > 2 and usable != failed - 1:
            # Lower orders are lost as well, so the values are not merely near the boundary.
            raise undetermined(problem, "by any amount", usable) from None
        raise


def _solve_plain(problem: Problem, routes: Sequence[Route], count_usable: bool = False) -> Solution:
    solution = _first_solution(problem, routes).measured()
    if problem.prior is not None and isinstance(solution, UnivariateSolution):
        problem.prior.require_sound(solution)
    if (sensitivity := solution.diagnostics.sensitivity) > MAX_SENSITIVITY:
        usable = _usable_count(problem, problem.size, routes) if count_usable else None
        amount = f"by {min(sensitivity, 1):.0%} {solution.measure} or more"
        raise undetermined(problem, amount, usable)
    return solution


def _first_solution(problem: Problem, routes: Sequence[Route]) -> Solution:
    reasons = []
    for scope, solve in routes:
        if not isinstance(problem.domain, scope.domains):
            continue
        if (objection := scope.objection(problem)) is not None:
            reasons.append(f"{scope.consumer} cannot take {objection}.")
        elif isinstance(outcome := solve(problem), Declined):
            reasons.append(f"{scope.consumer}: {outcome.reason}.")
        else:
            return outcome
    raise InputError(" ".join([f"symme cannot solve this problem on {problem.domain}.", *reasons]))


def _usable_count(problem: Problem, failed: int, routes: Sequence[Route]) -> int | None:
    """How many leading constraints the floats determine. In several variables it costs too much."""
    if not isinstance(problem.domain, Support):
        return None
    if failed > MAX_ORDER + 1:  # too many to try in turn
        return bisect.bisect(
            range(1, failed), False, key=lambda n: not _is_determined(problem.leading(n), routes)
        )
    counts = range(failed - 1, 0, -1)
    return next((count for count in counts if _is_determined(problem.leading(count), routes)), 0)


def _is_determined(problem: Problem, routes: Sequence[Route]) -> bool:
    try:
        _solve_plain(problem, routes)
    except (PrecisionError, ConvergenceError):
        return False
    except NoMaximumError:
        pass
    return True
