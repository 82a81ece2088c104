"""`verify`: how many digits of an answer are right, whoever computed it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import gmpy2
from gmpy2 import mpfr
from numpy.typing import ArrayLike

from symme._core.progress import with_progress
from symme.distributions.maxent import density_of
from symme.problem.arguments import read_count
from symme.problem.domains import Box, Interval, Points
from symme.problem.limits import MAX_DIGITS
from symme.problem.statement import BoxLike, ConstraintsLike, ErrorsLike, IntervalLike
from symme.references.audit import TRIAL_LEVELS, Findings, audit
from symme.references.base import exclusive
from symme.references.candidates import read_candidate, with_every_digit
from symme.references.quantities import FLOAT_DIGITS
from symme.references.reference import SCOPE as REFERENCE_SCOPE
from symme.references.reference import reference_of
from symme.references.univariate import Reference
from symme.results import Savable
from symme.solvers.route import solve_as
from symme.solvers.solution import UnivariateSolution
from symme.storage.fields import FLAG, FLOAT, TEXT, Field, mapping, optional, record, whole

SCOPE = replace(REFERENCE_SCOPE, consumer="verify")

_EXACT_DIGITS = 50
_UNSETTLED_DIGITS = 8
"""The most that an answer is credited with if its integrals could not be confirmed."""
_REFERENCE_MARGIN = 5
"""The reference has this many more digits than are checked."""
_MARGIN = 2
"""The greatest error may lie between the points that were looked at."""


@dataclass(frozen=True, repr=False)
class Verification(Savable, kind="verification"):
    """An answer p, measured against the solution f.

    Attributes
    ----------
    digits
        The distance, the normalisation, the negative mass and each residual over E|g| are all
        under half of 10**-digits.
    distance
        The greatest |p - f| / max(f, h), where h is the mean of f over its central 98%. On points,
        h is the greatest probability; in two variables, the mean of f.
    residuals
        ∫ g·p less the stated value, for each constraint g.
    normalisation
        ∫ p - 1.
    negative_mass
        ∫ |p| where p < 0.
    entropy_gap
        The entropy of f less that of p's positive part, relative to any prior. It is negative only
        if p misses a constraint or is no density.
    settled
        False if p was too rough for its integrals to be confirmed.
    capped
        True if p may have more digits than were checked, since it could be evaluated only in
        floats, or since no more than their 15 were asked of a function.
    """

    digits: int
    distance: float
    residuals: dict[str, float]
    normalisation: float
    negative_mass: float
    entropy_gap: float
    settled: bool
    capped: bool = False

    def __repr__(self) -> str:
        rows = [
            ("distance from the reference", self.distance),
            ("total mass - 1", self.normalisation),
            ("negative mass", self.negative_mass),
            ("entropy gap", self.entropy_gap),
            *((f"residual of {name}", value) for name, value in self.residuals.items()),
        ]
        width = max(len(label) for label, _ in rows)
        lines = [f"  {label:{width}}  {value: .1e}" for label, value in rows]
        if not self.settled:
            lines.append("The integrals are estimates: the answer is too rough to confirm them.")
        if self.capped:
            lines.append(
                f"The answer was evaluated in floats, which show at most {FLOAT_DIGITS} digits. For"
                " more, give digits= and a formula, multipliers or a function of mpmath numbers."
            )
        return "\n".join([f"Correct digits: {self.digits}", *lines])

    @classmethod
    def _record(cls) -> Field:
        return record(
            lambda capped, **fields: cls(**fields, capped=bool(capped)),
            digits=whole(0),
            distance=FLOAT,
            residuals=mapping(TEXT, FLOAT),
            normalisation=FLOAT,
            negative_mass=FLOAT,
            entropy_gap=FLOAT,
            settled=FLAG,
            capped=(optional(FLAG), lambda found: found.capped or None),
        )


@exclusive
@with_progress("verifying")
def verify(
    candidate: object,
    constraints: ConstraintsLike | None = None,
    support: IntervalLike | BoxLike | None = None,
    *,
    points: Iterable[Any] | None = None,
    prior: object = None,
    errors: ErrorsLike | None = None,
    covariance: ArrayLike | None = None,
    digits: int | None = None,
) -> Verification:
    """Audit an answer against a reference that is solved afresh.

    Parameters
    ----------
    candidate : result, sequence of numbers, formula or callable
        A result of symme; the multipliers λ0 … λk of f = q·exp(-λ0 - Σ λr·gr); a formula; a
        function of x or of an array; or an object with a `pdf`. It is taken to claim a mass of 1.
    constraints, support, points, prior, errors, covariance : optional
        The problem, as `solve` takes it. A result of symme knows its own.
    digits : int, optional
        The most digits to check: by default a reference's own, 50 for multipliers or a formula,
        and 15 for a function. One that gives floats for mpmath numbers shows at most 15.

    Returns
    -------
    Verification
        The number of correct digits, and the errors that limit it.

    Raises
    ------
    InputError, InfeasibleError, NoMaximumError, PrecisionError, ConvergenceError
        As `solve` does, if the problem has no solution.

    Examples
    --------
    >>> import symme
    >>> symme.verify(["0.9189385", 0, "0.5"], [1, 0, 1]).digits
    7
    """
    answer = read_candidate(candidate, constraints, support, points, prior, errors, covariance)
    if isinstance(answer.problem.domain, Box):
        SCOPE.require(answer.problem)
    default = answer.digits or (_EXACT_DIGITS if answer.pdf is None else FLOAT_DIGITS)
    asked = read_count(default if digits is None else digits, "digits", 1, MAX_DIGITS)
    if (
        answer.pdf is not None
        and asked > FLOAT_DIGITS
        and isinstance(answer.problem.domain, Interval | Points)
    ):
        rough = density_of(solve_as(UnivariateSolution, answer.problem))
        answer = with_every_digit(answer, rough.ppf(TRIAL_LEVELS))
    most = asked if answer.pdf is None else min(asked, FLOAT_DIGITS)
    needed = min(max(most, FLOAT_DIGITS) + _REFERENCE_MARGIN, MAX_DIGITS)
    reference = reference_of(answer.problem, needed)
    if isinstance(reference, Reference):
        found = audit(reference, answer)
    else:
        from symme.references.joint_audit import joint_audit

        found = joint_audit(reference, answer)
    normalisation, *residuals = map(float, found.residuals)
    correct = _correct_digits(found, most)
    return Verification(
        correct,
        float(found.distance),
        dict(zip(answer.problem.names, residuals, strict=True)),
        normalisation,
        float(found.negative_mass),
        float(found.entropy_gap),
        found.settled,
        capped=most < asked or (digits is None and answer.pdf is not None and correct == most),
    )


def _correct_digits(found: Findings, most: int) -> int:
    pairs = zip(found.residuals, found.scales, strict=True)
    misses = (abs(residual) / (scale or 1) for residual, scale in pairs)
    errors = [_MARGIN * mpfr(error) for error in (found.distance, found.negative_mass, *misses)]
    correct = min(-float(gmpy2.log10(error)) if error < 1 else 0 for error in errors)
    return int(min(correct, most, most if found.settled else _UNSETTLED_DIGITS))
