"""The records of references, verifications and certificates."""

from typing import Any

from symme._core.numbers import Objects
from symme.problem.arguments import as_fraction
from symme.problem.limits import MAX_DIGITS
from symme.problem.problem import Problem
from symme.problem.records import PROBLEM
from symme.references.certify import Certificate
from symme.references.polished import Polished
from symme.references.reference import Reference
from symme.references.verify import Verification
from symme.solvers.solution import EXPANSION, Builder, UnivariateSolution
from symme.storage.fields import (
    EXACT,
    FLAG,
    FLOAT,
    TEXT,
    Field,
    checked,
    exacts,
    listed,
    mapping,
    need,
    need_shape,
    record,
    whole,
)


def _reference(
    problem: Problem, weights: Objects, digits: int, working: int, residual: Any, guide: Builder
) -> Reference:
    need_shape("weights", weights, problem.size + 1)
    need(working >= digits, "there are fewer working digits than digits")
    solution = guide(problem)
    assert isinstance(solution, UnivariateSolution)
    return Reference(Polished(problem, solution, weights, digits, working, residual))


REFERENCE = record(
    _reference,
    problem=PROBLEM,
    weights=(exacts(1), "polished.weights"),
    digits=whole(1, MAX_DIGITS),
    working=(whole(1, 20 * MAX_DIGITS), "polished.working"),
    residual=(EXACT, "polished.residual"),
    guide=(EXPANSION, "polished.guide"),
)
VERIFICATION = record(
    Verification,
    digits=whole(0),
    distance=FLOAT,
    residuals=mapping(TEXT, FLOAT),
    normalisation=FLOAT,
    negative_mass=FLOAT,
    entropy_gap=FLOAT,
    settled=FLAG,
)
_FRACTION = Field(EXACT.write, lambda data: as_fraction(EXACT.read(data)))
CERTIFICATE = checked(
    record(
        Certificate,
        names=listed(TEXT, 1),
        enclosures=listed(listed(_FRACTION, 2, 2)),
        balls=listed(TEXT),
        distance=_FRACTION,
        digits=whole(0),
    ),
    lambda found: len(found.names) == len(found.enclosures) == len(found.balls),
    "an enclosure and a ball for each name",
)
