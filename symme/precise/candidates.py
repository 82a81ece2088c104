"""Reading an answer that is to be judged, and the problem that it claims to solve."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from symme.arithmetic import Objects
from symme.errors import InputError
from symme.precise.reference import Reference, state_any
from symme.problem.box import Box
from symme.problem.numbers import is_sequence, read_number
from symme.problem.statement import Problem, span_of
from symme.problem.supports import Points


@dataclass(frozen=True, eq=False)
class Candidate:
    problem: Problem
    multipliers: Objects | None = None
    """λ0 … λk, exactly, if the answer has them."""
    pdf: Callable[[Any], Any] | None = None
    """The function that users evaluate, if it works in floats."""
    digits: int | None = None
    """The digits that the answer itself claims."""


def read_candidate(
    given: Any, constraints: Any, support: Any, points: Any, prior: Any
) -> Candidate:
    source = getattr(given, "source", None)
    own = getattr(source, "problem", None) or getattr(given, "problem", None)
    if constraints is not None:
        problem = state_any(constraints, support, points, prior)
    elif not isinstance(own, Problem):
        raise InputError("Give the constraints, and the support, that this answer should meet.")
    elif any(part is not None for part in (support, points, prior)):
        raise InputError("Give the constraints too, or leave out support, points and prior.")
    else:
        problem = _as_stated(own)
    if isinstance(getattr(own, "support", None), Box):
        return _joint(given, problem, constraints is None)
    if isinstance(given, Reference):
        if constraints is not None:
            return Candidate(problem, pdf=given.density.pdf)
        return Candidate(problem, given.polished.multipliers, digits=given.digits)
    names = ("pmf", "pdf") if isinstance(problem.support, Points) else ("pdf",)
    pdf = next((getattr(given, name) for name in names if hasattr(given, name)), given)
    if callable(pdf):
        if constraints is None and source is not None and hasattr(source, "solution"):
            return Candidate(problem, source.solution.multipliers(source.problem), pdf)
        return Candidate(problem, pdf=pdf)
    if not is_sequence(given):
        raise InputError(
            "An answer is a density, a sequence of multipliers or a pdf function, not"
            f" {given!r:.60}."
        )
    if len(given) != len(problem.names) + 1:
        raise InputError(
            f"There are {len(given)} multipliers, but f = exp(-λ0 - Σ λr·gr) needs"
            f" {len(problem.names) + 1}: λ0, then one for each constraint."
        )
    values = [read_number(value, f"Multiplier {r}")[0] for r, value in enumerate(given)]
    return Candidate(problem, np.array(values, dtype=object))


def _joint(given: Any, problem: Problem, own: bool) -> Candidate:
    from symme.joint.density import JointDensity

    density = getattr(given, "density", given)
    if not own:
        return Candidate(problem, pdf=density.pdf)
    if density is not given:
        return Candidate(problem, given.exact_multipliers, digits=given.digits)
    # A warped density is judged in the variables of its problem.
    return Candidate(problem, pdf=JointDensity(given.problem, given.solution).pdf)


def _as_stated(problem: Problem) -> Problem:
    """With any constraints restored that the solver dropped as having multipliers of zero."""
    if problem.size + len(problem.span.relations) == len(problem.names):
        return problem
    return replace(
        problem, span=span_of(problem.stated_formulas, len(problem.names), problem.support)
    )
