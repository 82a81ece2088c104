"""`certify`: a computer-assisted proof that a solution exists, and of where its multipliers lie."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from gmpy2 import mpq

from symme._core.extras import require
from symme._core.numbers import show
from symme.errors import InputError, RefutedError
from symme.problem.arguments import as_fraction, read_count
from symme.problem.domains import Box, Interval
from symme.problem.limits import MAX_DIGITS
from symme.problem.problem import Problem
from symme.references.candidates import read_candidate
from symme.references.reference import exclusive, reference_of
from symme.results import Savable
from symme.storage.fields import Field

_FLOAT_DIGITS = 9
_LEAST_ENCLOSED = 20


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
        from symme.references.records import CERTIFICATE

        return CERTIFICATE


@exclusive
def certify(
    candidate: Any,
    constraints: Any = None,
    support: Any = None,
    *,
    points: Any = None,
    prior: Any = None,
    digits: int | None = None,
) -> Certificate:
    """Prove that a solution exists, enclose its multipliers, and hold an answer to them.

    Parameters
    ----------
    candidate
        A result of `reference`, `solve` or `fit`, or the multipliers λ0 … λk.
    constraints, support, points, prior
        With multipliers, the problem as `solve` takes it. It must be on points, or piecewise
        analytic on a bounded interval.
    digits
        How many digits of the answer must be right: by default a reference's own, or else 9.

    Raises
    ------
    RefutedError
        If the answer is not that near to the solution.
    InputError
        If the problem is out of scope, or python-flint is missing.
    ConvergenceError
        If the bounds are too wide for a proof.
    """
    require("flint", "certify")
    from symme.references.krawczyk import prove

    answer = read_candidate(candidate, constraints, support, points, prior)
    if isinstance(answer.problem.domain, Box):
        raise InputError("certify takes one variable. For two, use symme.verify.")
    if answer.multipliers is None:
        raise InputError(
            "certify takes multipliers with their constraints, or a result of solve or reference"
            " by itself. For any other density use symme.verify."
        )
    digits = (answer.digits or _FLOAT_DIGITS) if digits is None else digits
    digits = read_count(digits, "digits", 1, MAX_DIGITS)
    _require_scope(answer.problem)
    centre = reference_of(answer.problem, min(max(digits, _LEAST_ENCLOSED) + 3, MAX_DIGITS))
    _require_scope(centre.problem)
    proof = prove(centre.polished, answer.multipliers)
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


def _require_scope(problem: Problem) -> None:
    from symme.references.balls import out_of_scope

    support = problem.domain
    if problem.targets.bounds or problem.targets.noise is not None:
        raise InputError("A proof needs plain values; these are intervals or have errors.")
    if isinstance(support, Interval) and not support.bounded:
        raise out_of_scope(f"the support {support} is unbounded")
    if not isinstance(support, Interval) and problem.prior and problem.prior.distribution:
        raise out_of_scope("on points the prior must be a formula or weights")
    if problem.size < len(problem.names):
        raise out_of_scope("a constraint follows from the others, so leave it out")
    for each in problem.breaks:
        if each.origin is not None:
            raise out_of_scope(f"a formula is singular at x = {show(each.point)}")
