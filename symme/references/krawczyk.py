"""Krawczyk's test on the moment equations. Nothing here trusts the solution that it is given.

With f_c = f·exp(-c·φ) for that solution f and a basis φ, the equations are F(c) = ∫ φ·f_c - t = 0,
and -F' = H(c) = ∫ φφᵀ·f_c. If K = Y·F(0) + (I - Y·H(C))·C lies inside a box C about 0, for any
matrix Y, then F has a zero in K. Intervals as values add Karush, Kuhn and Tucker's conditions.
"""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass

import flint
import numpy as np
from flint import arb, arb_mat

from symme._core.linalg import inverse
from symme._core.numbers import ONE, Exact, Objects, is_infinite
from symme.distributions.maxent import density_of
from symme.problem.problem import Problem
from symme.references.ball_integrals import Family, Term, integrator, unproven
from symme.references.balls import ball
from symme.references.polish import held_sides
from symme.references.polished import Polished

_SPARE_DIGITS = 15
_BOX_MARGIN = 10**5
"""The box C is this many times the residual, so that the Newton step lies well inside it."""
_MAX_RADIUS = 1e-2
"""With a wider box the test has no hope of passing."""
_HESSIAN_TOLERANCE = arb(1e-10)
"""H only has to make I - Y·H small, so it needs few digits."""


@dataclass(frozen=True)
class Proof:
    ends: list[tuple[Exact, Exact]]
    """The bounds on each multiplier."""
    texts: list[str]
    """The same as balls, for printing."""
    least_distance: Exact
    distance: Exact
    """Bounds on the root mean square error of the candidate's log f."""


def prove(centre: Polished, candidate: Objects) -> Proof:
    """Enclose the multipliers near `centre`, and bound how far the candidate's are from them."""
    before = flint.ctx.prec
    flint.ctx.dps = centre.working + _SPARE_DIGITS
    try:
        return _prove(centre, candidate)
    finally:
        flint.ctx.prec = before


def _prove(centre: Polished, candidate: Objects) -> Proof:
    problem, basis = centre.problem, centre.basis(centre.problem)
    # The constraints that the solution leaves out, so that their multipliers are 0.
    free = np.flatnonzero(~problem.span.matrix.any(axis=0))
    others = tuple(problem.stated_formulas[r - 1] for r in free)
    integrate = integrator(Family(problem, centre.weights, basis, others), *_bulk(centre))
    size, tolerance = len(basis), arb(10) ** -((centre.working + centre.digits) // 2)
    means = [integrate(Term((j,), arb(0)), tolerance) for j in range(size)]
    misses = arb_mat(size, 1, means) - _column(basis @ problem.independent_targets.values)
    radius = (_BOX_MARGIN * (tolerance + sum(abs(miss) for miss in misses.entries()))).upper()
    if not radius < _MAX_RADIUS:
        raise unproven()

    @functools.cache
    def product(i: int, j: int) -> arb:
        """E[φi·φj] throughout the box."""
        return product(j, i) if j < i else integrate(Term((i, j), radius), _HESSIAN_TOLERANCE)

    hessian = arb_mat([[product(i, j) for j in range(size)] for i in range(size)])
    preconditioner = hessian.mid().inv(nonstop=True).mid()
    box = arb_mat(size, 1, [arb(0, radius)] * size)
    image = (
        preconditioner * misses
        + (_matrix(np.eye(size, dtype=int)) - preconditioner * hessian) * box
    )
    if not all(abs(entry) < radius for entry in image.entries()):
        raise unproven()

    stated = basis @ problem.span.matrix
    multipliers = (_column(centre.multipliers) + _matrix(stated.T) * image).entries()
    if problem.targets.bounds:
        places = dict(zip(free.tolist(), itertools.count(size)))
        _require_optimal(
            problem, multipliers, lambda r: integrate(Term((places[r],), radius), radius)
        )
    errors = candidate - centre.multipliers
    in_basis = _column(np.delete(errors, free) @ inverse(np.delete(stated, free, axis=1))) - image
    offsets = [*in_basis.entries(), *map(ball, errors[free])]
    used = [(i, offset) for i, offset in enumerate(offsets) if not offset.is_zero()]
    square = sum((a * b * product(i, j) for i, a in used for j, b in used), arb(0))
    return Proof(
        [(_exact(each.lower()), _exact(each.upper())) for each in multipliers],
        [each.str(centre.digits) for each in multipliers],
        _exact(square.abs_lower().sqrt().lower()),
        _exact(square.abs_upper().sqrt().upper()),
    )


def _require_optimal(problem: Problem, multipliers: list[arb], mean: Callable[[int], arb]) -> None:
    """A held interval's multiplier must push from its end, and a slack one's mean lie within it."""
    rows = zip(problem.targets.bounds, held_sides(problem), strict=True)
    for r, (ends, side) in enumerate(rows, 1):
        if ends is None or all(map(is_infinite, ends)):
            continue
        if side:
            proved = ends[0] == ends[1] or side * multipliers[r] > 0
        else:
            lower, upper = (arb(end) if is_infinite(end) else ball(end) for end in ends)
            proved = lower < mean(r) < upper
        if not proved:
            raise unproven(
                f"the mean of {problem.names[r - 1]} lies at an end of its interval even without"
                " that bound, or too near it to tell"
            )


def _bulk(centre: Polished) -> tuple[float, float]:
    """The median and the interquartile range, in floats."""
    lower, median, upper = density_of(centre.guide).ppf([0.25, 0.5, 0.75])
    return median, (upper - lower) or 1.0


def _matrix(rows: Objects) -> arb_mat:
    return arb_mat([[ball(entry) for entry in row] for row in rows])


def _column(entries: Objects) -> arb_mat:
    return _matrix(entries[:, None])


def _exact(point: arb) -> Exact:
    mantissa, exponent = point.man_exp()
    return int(mantissa) * (2 * ONE) ** int(exponent)
