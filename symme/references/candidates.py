"""Reading an answer that is to be checked, and the problem that it claims to solve."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeAlias

import mpmath
import numpy as np

from symme._core.numbers import Floats, Objects
from symme.errors import InputError
from symme.problem.arguments import is_sequence, read_number
from symme.problem.domains import Box, Points
from symme.problem.problem import Problem, span_of
from symme.problem.quantity import is_formula
from symme.problem.rows import Rows
from symme.problem.statement import state
from symme.references.base import Precise
from symme.references.quantities import PreciseQuantity

Pdf: TypeAlias = Callable[[Any], Any]
"""A user's function of one float, or of an array of them."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """An answer as multipliers, as a function, or as both."""

    problem: Problem
    multipliers: Objects | None = None
    """λ0 … λk, exactly, if the answer has them."""
    pdf: Pdf | None = None
    """The function that users evaluate, if it works in floats."""
    digits: int | None = None
    """The digits that the answer itself claims."""
    precise: PreciseQuantity | None = None
    """A formula, or a function that gives every digit for mpmath numbers."""


def read_candidate(given: Any, constraints: Any, *parts: Any) -> Candidate:
    """The answer with the stated problem or, if none is stated, with its own.

    `parts` are the further arguments of `state`.
    """
    own = getattr(given, "problem", None)
    if constraints is not None:
        problem = state(constraints, *parts)
    elif not isinstance(own, Problem):
        raise InputError("Give the constraints, and the support, that this answer should meet.")
    elif any(part is not None for part in parts):
        raise InputError("Give the constraints too, or leave out the rest of the problem.")
    else:
        problem = as_stated(own)
    if isinstance(given, Precise):
        if constraints is not None:
            return Candidate(problem, pdf=given.density.pdf)
        return Candidate(problem, given.exact_multipliers, digits=given.digits)
    if constraints is None and isinstance(problem.domain, Box):
        from symme.distributions.joint import JointDensity

        # A transformed density is checked in the variables of its problem.
        return Candidate(problem, pdf=JointDensity(given.solution).pdf)
    masses = getattr(given, "weights", getattr(given, "probabilities", None))
    if isinstance(problem.domain, Rows) and masses is not None:
        if len(flat := np.ravel(masses).astype(np.float64)) != problem.domain.count:
            raise InputError(f"The answer has {len(flat):,} weights for {problem.domain}.")
        # The position of a table's row is its number.
        return Candidate(problem, pdf=lambda rows: flat[np.asarray(rows).astype(np.int64)])
    if is_formula(given):
        return Candidate(problem, precise=PreciseQuantity(given, problem.domain.variables, 0))
    names = ("pmf", "pdf") if isinstance(problem.domain, Points) else ("pdf",)
    pdf = next((getattr(given, name) for name in names if hasattr(given, name)), given)
    if callable(pdf):
        if constraints is None and hasattr(given, "solution"):
            return Candidate(problem, given.solution.multipliers(), pdf)
        return Candidate(problem, pdf=pdf)
    if not is_sequence(given):
        raise InputError(
            "An answer is a density, a sequence of multipliers, a formula or a pdf function, not"
            f" {given!r:.60}."
        )
    if len(given) != len(problem.names) + 1:
        raise InputError(
            f"There are {len(given)} multipliers, but f = exp(-λ0 - Σ λr·gr) needs"
            f" {len(problem.names) + 1}: λ0, then one for each constraint."
        )
    values = [read_number(value, f"Multiplier {r}")[0] for r, value in enumerate(given)]
    return Candidate(problem, np.array(values, dtype=object))


def with_every_digit(answer: Candidate, trials: Floats) -> Candidate:
    """The answer as a precise function, if it gives mpmath numbers for these points as such."""
    assert answer.pdf is not None
    try:
        values = [answer.pdf(mpmath.mpf(x)) for x in trials.tolist()]
    except (TypeError, ValueError, AttributeError, LookupError, ArithmeticError):
        return answer
    if not all(isinstance(value, mpmath.mpf | int | Fraction) for value in values):
        return answer
    return Candidate(answer.problem, precise=PreciseQuantity(answer.pdf, ("x",), 0))


def real_part(parts: Objects) -> Objects:
    """The values of a `PreciseQuantity` that is meant to be a density."""
    if (abs(parts[1]) > 0).any():
        raise InputError("The pdf gave complex numbers. Return their real part.")
    return parts[0]


def as_stated(problem: Problem) -> Problem:
    """The problem with any constraints restored that the solver dropped as inactive."""
    if problem.size + len(problem.span.relations) == len(problem.names):
        return problem
    span = span_of(problem.constraints.stated, problem.domain, problem.prior)
    targets = problem.targets
    if targets.measured is not None and not span.relations:
        # Noisy values that did not bind were replaced by the solution's means.
        table = np.column_stack([targets.measured, targets.table[:, 1:]])
        problem = problem.with_targets(table=table)
    return problem.with_span(span)
