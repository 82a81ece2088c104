"""From a statement in several variables to the density, or to the reason that there is none."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from symme.errors import InputError
from symme.joint.density import JointDensity
from symme.joint.faces import solve_unbounded
from symme.joint.feasibility import undetermined
from symme.joint.search import solve_bounded
from symme.joint.solution import box_of
from symme.numerics.intervals import solve_within
from symme.numerics.solution import Solved
from symme.problem.box import read_box
from symme.problem.statement import Problem, state_on
from symme.problem.terms import expand

MOST_SENSITIVE = 0.01


def state_joint(
    constraints: Any,
    support: Mapping[Any, Any],
    points: Any = None,
    prior: Any = None,
    errors: Any = None,
    covariance: Any = None,
) -> Problem:
    """Read the arguments of `solve`, when the support names the variables."""
    box = read_box(support)
    if points is not None or prior is not None:
        raise InputError("points= and prior= are for one variable. Leave them out.")
    if not isinstance(constraints, Mapping) or any(type(k) is int and k for k in constraints):
        raise InputError(
            "In several variables, constraints are a mapping from formulas to their means, such as"
            f" {{'{'*'.join(box.names[:2])}': 0.3}}."
        )
    return state_on(box, constraints, None, errors, covariance)


def solve_joint(problem: Problem, effort: float = math.inf) -> JointDensity:
    """`effort` limits the search on a bounded box, for a caller that can do without the answer."""
    box = box_of(problem)
    if len(box) > 2 and not box.bounded:
        expansion = expand(problem.formulas, box)
        if not expansion.polynomial or max(map(sum, expansion.terms)) > 2:
            raise InputError(
                "Three or four variables need a bounded interval each, unless the constraints are"
                " means and covariances alone."
            )
    solve = functools.partial(_solve, effort=effort)
    with np.errstate(all="ignore"):
        found: Any = solve_within(problem, solve, _means) if problem.bounds else solve(problem)
    return JointDensity(found.problem, found.solution)


def _means(found: Any) -> Any:
    return JointDensity(found.problem, found.solution).means()


def _solve(problem: Problem, effort: float) -> Solved:
    solution: Any
    if box_of(problem).bounded:
        inner, solution = problem, solve_bounded(problem, effort)
    else:
        inner, solution = solve_unbounded(problem)
    if solution.sensitivity > MOST_SENSITIVE:
        raise undetermined(problem, f"by {min(solution.sensitivity, 1):.0%} or more")
    return Solved(inner, solution)
