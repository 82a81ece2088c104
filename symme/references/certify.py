"""`certify`: a computer-assisted proof that a solution exists, and of where its multipliers lie."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np
from gmpy2 import mpq

from symme._core.extras import require
from symme._core.numbers import show
from symme._core.progress import with_progress
from symme.errors import InputError, RefutedError
from symme.problem.arguments import as_fraction, read_count
from symme.problem.domains import Interval, Points
from symme.problem.limits import MAX_DIGITS
from symme.problem.problem import Problem
from symme.problem.scope import Scope
from symme.problem.statement import ConstraintsLike, IntervalLike
from symme.references.base import VERIFY, VERIFY_INSTEAD, exclusive, out_of_scope
from symme.references.candidates import read_candidate
from symme.references.reference import reference_of
from symme.references.univariate import Reference
from symme.results import Savable
from symme.storage.fields import EXACT, TEXT, Field, checked, listed, record, whole

if TYPE_CHECKING:
    import sympy

SCOPE = Scope("certify", domains=(Interval, Points), errors=False, advice=VERIFY_INSTEAD)

_DEFAULT_DIGITS = 9
"""What an answer in floats is held to."""
_LEAST_ENCLOSED, _REFERENCE_MARGIN = 20, 3
"""The enclosures have at least 20 digits, and the reference at their centre has 3 more."""


@dataclass(frozen=True, repr=False)
class Certificate(Savable, kind="certificate"):
    """The proven statement that a problem has one solution, whose multipliers are enclosed.

    Attributes
    ----------
    names
        The constraints, after "1" for the mass.
    enclosures
        For each of λ0 … λk, exact bounds (lower, upper).
    balls
        The same as text, "[midpoint +/- radius]", rounded outwards.
    distance
        A proven bound on the root mean square error of the answer's log f, under the solution.
    digits
        The distance is at most 10**-digits.
    """

    names: tuple[str, ...]
    enclosures: tuple[tuple[Fraction, Fraction], ...]
    balls: tuple[str, ...]
    distance: Fraction
    digits: int

    def __repr__(self) -> str:
        width = max(map(len, self.names))
        rows = zip(self.names, self.balls, strict=True)
        return "\n".join(
            [
                "Proved: the problem has exactly one solution, and its multipliers lie in",
                *(f"  {name:{width}}   {text}" for name, text in rows),
                f"The answer's log f is within 1e-{self.digits} of it, in root mean square.",
            ]
        )

    @classmethod
    def _record(cls) -> Field:
        fraction = Field(EXACT.write, lambda data: as_fraction(EXACT.read(data)))
        fields = record(
            cls,
            names=listed(TEXT, 1),
            enclosures=listed(listed(fraction, 2, 2)),
            balls=listed(TEXT),
            distance=fraction,
            digits=whole(0),
        )
        return checked(
            fields,
            lambda found: len(found.names) == len(found.enclosures) == len(found.balls),
            "an enclosure and a ball for each name",
        )


@exclusive
@with_progress("proving")
def certify(
    candidate: object,
    constraints: ConstraintsLike | None = None,
    support: IntervalLike | None = None,
    *,
    points: Iterable[Any] | None = None,
    prior: object = None,
    digits: int | None = None,
) -> Certificate:
    """Prove that a solution exists, enclose its multipliers, and hold an answer to them.

    Parameters
    ----------
    candidate : result or sequence of numbers
        A result of `reference`, `solve` or `fit`, or the multipliers λ0 … λk.
    constraints, support, points, prior : optional
        With multipliers, the problem as `solve` takes it. It must be on points, or piecewise
        analytic on an interval, apart from singular points.
    digits : int, optional
        How many digits of the answer must be right: by default a reference's own, or else 9.

    Returns
    -------
    Certificate
        Exact bounds on each multiplier, and on the error of the answer.

    Raises
    ------
    RefutedError
        If the answer is not that near to the solution.
    InputError
        If the problem is out of scope, or python-flint is missing.
    ConvergenceError
        If the bounds are too wide for a proof.

    Examples
    --------
    >>> import symme
    >>> proof = symme.certify(symme.solve([1, "2/5"], (0, 1)))
    >>> [round(float(end), 6) for end in proof.enclosures[1]]
    [1.229933, 1.229933]
    """
    require("flint", "certify")
    from symme.references.ball_integrals import unproven
    from symme.references.krawczyk import prove

    answer = read_candidate(candidate, constraints, support, points, prior)
    SCOPE.require(answer.problem)
    if answer.multipliers is None:
        raise InputError(
            "certify takes multipliers with their constraints, or a result of solve or reference"
            " by itself. For any other density use ",
            VERIFY,
            ".",
        )
    digits = (answer.digits or _DEFAULT_DIGITS) if digits is None else digits
    digits = read_count(digits, "digits", 1, MAX_DIGITS)
    needed = min(max(digits, _LEAST_ENCLOSED) + _REFERENCE_MARGIN, MAX_DIGITS)
    centre = reference_of(answer.problem, needed)
    assert isinstance(centre, Reference)
    _require_every_value(centre.problem)
    proof = prove(centre.polished, answer.multipliers)
    if proof.least_distance <= mpq(10) ** -digits < proof.distance:
        raise unproven(f"the answer's error is too near to 1e-{digits} to tell which is larger")
    if proof.distance > mpq(10) ** -digits:
        raise RefutedError(
            f"The answer is not right to {digits} digits: its log f is off by"
            f" {show(proof.distance, 2)} in root mean square. The solution's multipliers lie in"
            f" {', '.join(proof.texts)}."
        )
    return Certificate(
        ("1", *answer.problem.names),
        tuple((as_fraction(lower), as_fraction(upper)) for lower, upper in proof.ends),
        tuple(proof.texts),
        as_fraction(proof.distance),
        digits,
    )


def _require_every_value(problem: Problem) -> None:
    """Refuse a solution that leaves out a plain value, unless it meets that value exactly."""
    bounds = problem.targets.bounds or (None,) * len(problem.names)
    explained = np.count_nonzero(problem.span.matrix, axis=0) > 0
    for relation in problem.span.relations:
        involved = [problem.stated_formulas[r] for r in np.flatnonzero(relation[1:])]
        if relation @ problem.targets.values or not _is_from_empty_part(involved):
            raise out_of_scope("a constraint that follows from the others, so leave it out")
        explained |= relation != 0
    for name, ends, is_met in zip(problem.names, bounds, explained[1:], strict=True):
        if ends is None and not is_met:
            raise out_of_scope(
                f"a limit case, since no enclosure can show that the multiplier of {name} is"
                " exactly 0. Leave that constraint out"
            )


def _is_from_empty_part(formulas: list["sympy.Expr"]) -> bool:
    """Whether these are piecewise polynomials, such as the probability of an empty bracket."""
    import sympy

    switches = (sympy.Piecewise, sympy.Max, sympy.Min, sympy.Abs, sympy.sign)
    calls = {call for g in formulas for call in g.atoms(sympy.Function, sympy.Max, sympy.Min)}
    return bool(calls) and all(isinstance(call, switches) for call in calls)
