"""Solving on an interval, where the greatest entropy may not be attained.

The dual is convex, and finite only where the density decays at every open end. Its least value is
either inside that region, which gives the solution, or on a face of it, where the fastest-growing
constraint has a multiplier of zero. The face is a smaller problem. Its solution either meets that
constraint too, or overshoots it (the least value is inside), or falls short (there is no maximum).
"""

from dataclasses import replace

import numpy as np

from symme._core.numbers import ZERO, is_infinite, show
from symme.errors import ConvergenceError, NoMaximumError
from symme.feasibility.faces import Face, Tail, find_faces, find_tails, never_integrable
from symme.problem.problem import Problem
from symme.problem.targets import ROUNDINGS
from symme.solvers import chebyshev
from symme.solvers.adaptive import Search
from symme.solvers.linearisation import Response, linearise, sensitivity
from symme.solvers.solution import Declined, UnivariateSolution

_BOUND_IT = "Give a bounded support, on which a maximum exists"


def solve_interval(problem: Problem) -> UnivariateSolution:
    """The solution, with the problem less any constraints whose multipliers must be zero."""
    search = Search(problem)
    tails = find_tails(problem, search.layout.mesh)
    faces = find_faces(problem, tails)
    if faces and len(faces[0].signs) == 2:
        solved = _on_face(faces[0])
        assert solved is not None
        return solved
    solution = search.run(pause=True)
    if solution is None and never_integrable(tails):
        raise _spreads(problem, tails)
    if solution is None and not faces and problem.size:
        # A far end of a bounded support is as good as open when the last multiplier is noise.
        last = Face(problem, "", frozenset(), "")
        faces = [last] if _idle(last, search.paused, 1e-4) else []
    for face in faces:
        if (solution is None or _idle(face, solution, 1e-10)) and (solved := _on_face(face)):
            return solved
    solution = solution or search.run(pause=False)
    assert solution is not None
    if problem.targets.rounded:
        return with_sensitivity(problem, solution)
    return solution


def with_sensitivity(problem: Problem, solution: UnivariateSolution) -> UnivariateSolution:
    response = linearise(problem, solution)
    if problem.targets.noise is not None:
        response.targets[:, 0] = 0.0  # noisy values are not meant to be met
    return solution.with_sensitivity(sensitivity(problem, response))


def _on_face(face: Face) -> UnivariateSolution | None:
    """The solution if it lies on this face; None if it lies inside."""
    forced = len(face.signs) == 2
    try:
        inner: UnivariateSolution | Declined = Declined("")
        if chebyshev.SCOPE.objection(face.reduced) is None:
            inner = chebyshev.solve_by_series(face.reduced)
        if isinstance(inner, Declined):
            inner = solve_interval(face.reduced)
    except (NoMaximumError, ConvergenceError):
        if forced:
            raise
        return None
    face = replace(face, problem=face.problem.settled(inner.multipliers()))
    response = linearise(face.problem, inner, refine=True)
    excess = response.excess()
    if excess in face.signs or (forced and response.divergent):
        raise _escapes(face, response)
    if excess:
        return None
    moved = sensitivity(face.problem, response) if face.problem.targets.rounded else 0.0
    moved = max(moved, inner.diagnostics.sensitivity)
    return inner.with_sensitivity(moved)


def _idle(face: Face, solution: UnivariateSolution, floor: float) -> bool:
    """Whether the face's multiplier does no more to the density than rounding could."""
    response = linearise(face.problem, solution)
    mass = np.exp(response.logs + response.nodes.log_weight)
    exponent = solution.exponent.at(response.nodes)
    effect = abs(response.functions[-1] * mass @ exponent)
    return not effect > floor + 4 * ROUNDINGS * abs(response.targets[:, 1:]).sum()


def _escapes(face: Face, response: Response) -> NoMaximumError:
    problem, name = face.problem, face.name
    stated, gap = problem.independent_targets.table[-1, 0], response.gap()
    reached = stated - gap if abs(stated - gap) > 1e-10 * abs(gap) else ZERO
    digits = 5 + len(str(int(abs(stated / gap)))) if gap else 6
    limit = "exactly" if len(face.signs) == 2 else "at most" if 1 in face.signs else "at least"
    reason = (
        f"a maximum needs E[{name}] to be {limit} {show(reached, digits)}, and it is"
        f" {show(stated, digits)}. The difference"
    )
    if response.divergent:
        reason = f"the tails are too heavy for E[{name}] to exist. Any value"
    return NoMaximumError(
        f"Densities on {problem.support} have these values, but none has the greatest entropy."
        f" Given the other constraints, {reason} can be carried by an ever smaller mass ever nearer"
        f" to x = {face.place}, at no cost in entropy. {_BOUND_IT}, or leave out {name}."
        + _shape_advice(problem)
    )


def _shape_advice(problem: Problem) -> str:
    """What to do about a skewness or a kurtosis on the real line, in those words."""
    plain = problem.states_powers and problem.prior is None
    if not (plain and is_infinite(problem.support.lower) and is_infinite(problem.support.upper)):
        return ""
    if problem.size == 3:
        return " A skewness other than 0 needs a kurtosis too, which is order 4."
    if problem.size != 4:
        return ""
    mean, square = problem.independent_targets.table[1:3, 0]
    x = f"(x {'-' if mean > 0 else '+'} {show(abs(mean), 15)})" if mean else "x"
    # Student's t(4) at this variance has an infinite kurtosis, so no finite one is past its limit.
    prior = f"(1 + {x}**2/{show(2 * (square - mean**2), 6)})**(-5/2)"
    return (
        " With no skewness, this is so for every kurtosis above a normal's. For such tails, add"
        f' Student\'s t as the prior: prior="{prior}".'
    )


def _spreads(problem: Problem, tails: list[Tail]) -> NoMaximumError:
    places = " or ".join(dict.fromkeys(t.place for t in tails if t.slopes is not None))
    return NoMaximumError(
        f"On {problem.support} the entropy has no maximum: these constraints cannot stop the mass"
        f" from spreading without end towards x = {places}. {_BOUND_IT}; or add a prior, or a"
        " constraint that grows there, such as x**2."
    )
