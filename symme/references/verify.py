"""`verify`: how many digits of an answer are right, whoever computed it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from symme.problem.arguments import read_count
from symme.problem.domains import Box, Points
from symme.problem.limits import MAX_DIGITS
from symme.references.audit import Audit
from symme.references.candidates import read_candidate
from symme.references.reference import exclusive, reference_of
from symme.results import Savable
from symme.storage.fields import Field

_FLOAT_DIGITS, _UNSETTLED_DIGITS, _MULTIPLIER_DIGITS = 15, 8, 50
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
    """

    digits: int
    distance: float
    residuals: dict[str, float]
    normalisation: float
    negative_mass: float
    entropy_gap: float
    settled: bool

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
        return "\n".join([f"Correct digits: {self.digits}", *lines])

    @classmethod
    def _record(cls) -> Field:
        from symme.references.records import VERIFICATION

        return VERIFICATION


@exclusive
def verify(
    candidate: Any,
    constraints: Any = None,
    support: Any = None,
    *,
    points: Any = None,
    prior: Any = None,
    digits: int | None = None,
) -> Verification:
    """Audit an answer against a reference that is solved afresh.

    Parameters
    ----------
    candidate
        A result of symme; the multipliers λ0 … λk of f = q·exp(-λ0 - Σ λr·gr); a function of x or
        of an array; or an object with a `pdf`. It is taken to claim a mass of 1.
    constraints, support, points, prior
        The problem, as `solve` takes it. A result of symme knows its own.
    digits
        The most digits to check: by default a reference's own, and 50 for multipliers. A function
        is evaluated in floats, so shows at most 15.

    Raises what `solve` raises if the problem has no solution.
    """
    answer = read_candidate(candidate, constraints, support, points, prior)
    digits = (answer.digits or _MULTIPLIER_DIGITS) if digits is None else digits
    most = read_count(digits, "digits", 1, MAX_DIGITS)
    if answer.pdf is not None:
        most = min(most, _FLOAT_DIGITS)
    judge: Any = Audit
    if isinstance(answer.problem.domain, Box):
        from symme.references.joint_audit import JointAudit

        judge = JointAudit
    audit = judge(reference_of(answer.problem, min(max(most, _FLOAT_DIGITS) + 5, MAX_DIGITS)))
    with np.errstate(all="ignore"):
        if isinstance(answer.problem.domain, Points):
            found = audit.on_points(answer.multipliers, answer.pdf)
        elif answer.pdf is not None:
            found = audit.of_function(answer.pdf)
        else:
            assert answer.multipliers is not None
            found = audit.of_multipliers(answer.multipliers)
    mp = audit.mp
    misses = (
        abs(miss) / (scale or 1) for miss, scale in zip(found.residuals, audit.scales, strict=True)
    )
    errors = [_MARGIN * mp.mpf(error) for error in (found.distance, found.negative_mass, *misses)]
    right = min(-mp.log10(error) if error < 1 else 0 for error in errors)
    normalisation, *residuals = map(float, found.residuals)
    return Verification(
        int(min(right, most, most if found.settled else _UNSETTLED_DIGITS)),
        float(found.distance),
        dict(zip(answer.problem.names, residuals, strict=True)),
        normalisation,
        float(found.negative_mass),
        float(found.entropy_gap),
        found.settled,
    )
