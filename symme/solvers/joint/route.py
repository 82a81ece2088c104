"""From a statement in several variables to the density, or to the reason that there is none."""

import numpy as np

from symme.errors import InputError
from symme.problem.problem import Problem
from symme.problem.terms import expand
from symme.solvers.joint.faces import solve_unbounded
from symme.solvers.joint.search import solve_bounded
from symme.solvers.joint.solution import JointSolution, box_of


def solve_on_grids(problem: Problem, effort: float) -> JointSolution:
    """`effort` limits the search on a bounded box, for a caller that can do without the answer."""
    box = box_of(problem)
    if len(box) > 2 and not box.bounded:
        expansion = expand(problem.formulas, box)
        if not expansion.polynomial or max(map(sum, expansion.terms)) > 2:
            raise InputError(
                "Three or four variables need a bounded interval each, unless the constraints are"
                " means and covariances alone."
            )
    with np.errstate(all="ignore"):
        return solve_bounded(problem, effort) if box.bounded else solve_unbounded(problem)
