"""Krawczyk's test on the moment equations. Nothing here trusts the solution that it is given.

With f_c = f·exp(-c·φ) for that solution f and a basis φ, the equations are F(c) = ∫ φ·f_c - t = 0,
and -F' = H(c) = ∫ φφᵀ·f_c. If K = Y·F(0) + (I - Y·H(C))·C lies inside a box C about 0, for any
matrix Y, then F has a zero in K.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import flint
import numpy as np
import sympy
from flint import acb, arb, arb_mat

from symme._core.linalg import inverse
from symme._core.numbers import ONE, Exact, Objects, exact_array
from symme.errors import ConvergenceError
from symme.problem.domains import Points
from symme.references.balls import at_point, ball, enclosure, polynomial
from symme.references.base import VERIFY
from symme.references.polished import Polished

_MAX_EVALUATIONS = 300_000
_SPARE_DIGITS = 15
_BOX_MARGIN = 10**5
"""The box C is this many times the residual, so that the Newton step lies well inside it."""
_MAX_RADIUS, _MAX_INTEGRAL_RADIUS = 1e-2, 1e-4
"""With a wider box, or a wider enclosure of an integral, the test has no hope of passing."""
_HESSIAN_DIGITS = 10
"""H only has to make I - Y·H small, so it needs few digits."""

Table = tuple[acb, list[acb]]
"""f and the φ at one place."""
Integrator = Callable[[Callable[..., acb], arb], arb]
"""Encloses the integral, or the sum, of a function of f and the φ, to about a tolerance."""


@dataclass(frozen=True)
class Proof:
    ends: list[tuple[Exact, Exact]]
    """The bounds on each multiplier."""
    texts: list[str]
    """The same as balls, for printing."""
    distance: Exact
    """A bound on the root mean square error of the candidate's log f."""


def prove(centre: Polished, candidate: Objects) -> Proof:
    """Enclose the multipliers near `centre`, and bound how far the candidate's are from them."""
    before = flint.ctx.prec
    flint.ctx.dps = centre.working + _SPARE_DIGITS
    try:
        return _prove(centre, candidate)
    finally:
        flint.ctx.prec = before


def _prove(centre: Polished, candidate: Objects) -> Proof:
    basis = _basis(centre)
    size, problem = len(basis), centre.problem
    integrate = (_sums if isinstance(problem.support, Points) else _integrals)(centre, basis)
    tolerance = arb(10) ** -((centre.working + centre.digits) // 2)
    means = [integrate(lambda f, at, j=j: f * at[j], tolerance) for j in range(size)]
    misses = arb_mat(size, 1, means) - _column(basis @ problem.independent_targets.values)
    radius = (_BOX_MARGIN * (tolerance + sum(abs(miss) for miss in misses.entries()))).upper()
    if not radius < _MAX_RADIUS:
        raise _unproven()
    side = arb(0, radius)

    hessian = arb_mat(size, size)
    for i, j in itertools.combinations_with_replacement(range(size), 2):
        hessian[i, j] = hessian[j, i] = integrate(
            lambda f, at, i=i, j=j: f * at[i] * at[j] * acb(sum(side * each for each in at)).exp(),
            arb(10) ** -_HESSIAN_DIGITS,
        )
    preconditioner = hessian.mid().inv(nonstop=True).mid()
    box = arb_mat(size, 1, [side] * size)
    image = (
        preconditioner * misses
        + (_matrix(np.eye(size, dtype=int)) - preconditioner * hessian) * box
    )
    if not all(abs(entry) < radius for entry in image.entries()):
        raise _unproven()

    stated = basis @ problem.span.matrix
    multipliers = (_column(centre.multipliers) + _matrix(stated.T) * image).entries()
    offset = _column((candidate - centre.multipliers) @ inverse(stated)) - image
    square = (offset.transpose() * hessian * offset)[0, 0]
    return Proof(
        [(_exact(each.lower()), _exact(each.upper())) for each in multipliers],
        [each.str(centre.digits) for each in multipliers],
        _exact(square.abs_upper().sqrt().upper()),
    )


def _basis(centre: Polished) -> Objects:
    """Exact combinations of the constraints, each of mean square about 1 and far from parallel."""
    if not centre.problem.size:
        return np.array([[ONE]], dtype=object)
    linear = centre.guide.linearised(centre.problem)
    scales = (linear.basis.table(linear.nodes) ** 2 @ linear.masses) ** -0.5
    return linear.basis.matrix * exact_array(scales)[:, None]


def _combinations(rows: Objects) -> Callable[[list[acb]], list[acb]]:
    """The function that combines 1 and the given values by each of these rows."""
    matrix = flint.acb_mat(_matrix(rows))
    return lambda values: (matrix * flint.acb_mat(len(values) + 1, 1, [1, *values])).entries()


def _sums(centre: Polished, basis: Objects) -> Integrator:
    problem, support = centre.problem, centre.problem.support
    assert isinstance(support, Points)
    prior = problem.prior
    factor = sympy.Integer(1)
    if prior is not None and prior.log_formula is not None:
        factor = sympy.exp(prior.log_formula)
    weights = np.full(len(support.values), ONE, dtype=object)
    if prior is not None and prior.weights is not None:
        weights = prior.weights
    functions = [(formula, enclosure(formula)) for formula in (factor, *problem.formulas)]
    combine = _combinations(np.vstack([centre.weights, basis]))
    tables = []
    for point, weight in zip(map(support.at, support.values), weights, strict=True):
        share, *values = (at_point(*pair, point) for pair in functions)
        exponent, *table = combine(values)
        tables.append((share * ball(weight) * (-exponent).exp(), table))
    return lambda term, _: sum(term(*table) for table in tables).real


def _integrals(centre: Polished, basis: Objects) -> Integrator:
    problem, rows = centre.problem, np.vstack([centre.weights, basis])
    log_prior = enclosure(problem.prior.log_formula if problem.prior else sympy.Integer(0))
    powers = problem.has_power_moments
    functions = [*map(polynomial, rows)] if powers else [*map(enclosure, problem.formulas)]
    combine = _combinations(rows)
    seen: dict[tuple[object, ...], Table] = {}

    def tabulate(z: acb, analytic: bool) -> Table:
        parts = z.real.mid(), z.real.rad(), z.imag.mid(), z.imag.rad()
        key = (analytic, *(part.man_exp() for part in parts))
        if key not in seen:
            values = [function(z, analytic) for function in functions]
            exponent, *table = values if powers else combine(values)
            seen[key] = (log_prior(z, analytic) - exponent).exp(), table
        return seen[key]

    def integrate(term: Callable[..., acb], tolerance: arb) -> arb:
        total = acb.integral(
            lambda z, analytic: term(*tabulate(z, analytic)),
            ball(problem.support.lower),
            ball(problem.support.upper),
            rel_tol=tolerance,
            abs_tol=tolerance,
            eval_limit=_MAX_EVALUATIONS,
        ).real
        if not total.rad() < _MAX_INTEGRAL_RADIUS:
            raise _unproven()
        return total

    return integrate


def _matrix(rows: Objects) -> arb_mat:
    return arb_mat([[ball(entry) for entry in row] for row in rows])


def _column(entries: Objects) -> arb_mat:
    return _matrix(entries[:, None])


def _exact(point: arb) -> Exact:
    mantissa, exponent = point.man_exp()
    return int(mantissa) * (2 * ONE) ** int(exponent)


def _unproven() -> ConvergenceError:
    return ConvergenceError(
        "No proof was found: the rigorous bounds on the integrals stay too wide, as they do where"
        " terms of the exponent cancel heavily. That does not show the answer wrong. Ask for fewer"
        " digits, or check it with ",
        VERIFY,
        ".",
    )
