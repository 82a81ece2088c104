"""Newton's method on a fixed set of nodes, in a basis that keeps up with the density."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from symme._core.linalg import identity
from symme._core.numbers import Floats, Integers, to_float, to_floats
from symme._core.progress import advance
from symme.errors import SymmeError
from symme.feasibility.messages import undecided
from symme.feasibility.separation import on_boundary, stated_weights
from symme.problem.domains import Interval
from symme.problem.problem import Problem
from symme.quadrature.mesh import Nodes
from symme.solvers.bases import AdaptiveBasis, FormulaBasis
from symme.solvers.duals import TableDual
from symme.solvers.exponent import Exponent
from symme.solvers.newton import Dual, Minimum, Settings, minimise
from symme.solvers.polynomials import PolynomialBasis

SETTLED = 1e-6
"""A step this small leaves an error of its square."""

_STEPS_PER_BASIS, _MAX_REBASINGS, _MAX_ELIMINATIONS = 25, 40, 4

_TRIANGULAR = 1e-3
"""A basis is eliminated again if its table at the pivots is this far from a unit triangle."""

_SMALL_CHANGE, _WILD_CHANGE = 3, 1e12
"""Coefficients that move less than the first leave the basis fit; the second, only a direction."""

_SEPARATING_MARGIN = 1e-12
"""The share of the exponent's terms by which it must exceed its mean, to rule out rounding."""

_LOWEST_LOG_WEIGHT = -1e12
_SAFE_LOG_RISE = 30
"""Newton's method copes with a start whose log density peaks no more than this too high."""

_BLEND_SHARES = np.concatenate(
    [[1.0, 0.0], 1 - 4.0 ** -np.arange(1, 26), 2.0 ** -np.arange(1, 56, 2)]
)
_ON_BOUNDARY = 1e-13
"""A combination whose least value is its mean to this share of its terms lies on the boundary."""

_LEAST_ATOM = 1e-12
_MOST_COMPILED = 40


class BasisTargets(NamedTuple):
    """The problem's values as Newton's method sees them, for a change from some exponent."""

    means: Floats
    """The means that φ_0 … φ_k should have."""
    noise: Floats | None
    """The covariance of those of φ_1 … φ_k."""
    linear_part: float
    """The dual at that exponent, less the logarithm of its mass."""
    greatest_mean: float
    """The greatest mean that the values allow the exponent."""


@dataclass(frozen=True, eq=False)
class Iterate:
    """Where Newton's method stopped. The exponent is normalised on its nodes."""

    exponent: Exponent
    basis: AdaptiveBasis
    targets: BasisTargets
    steps: int
    last_step: float
    basis_fits: bool
    """Whether the basis was made for nearly this density."""
    separates: bool
    """Whether the exponent shows that no distribution on the nodes has the targets."""
    change: Floats
    """How the coefficients moved in this basis."""
    residual_basis: tuple[AdaptiveBasis, Floats] | None = None
    """A better basis in which to measure residuals, and its targets."""

    @property
    def settled(self) -> bool:
        return self.last_step <= SETTLED


def dual_floor(problem: Problem, least_log_weight: float) -> float:
    """A bound under the dual's minimum, if any distribution on the nodes has the targets.

    The dual is at least that distribution's entropy, less half its χ².
    """
    return max(least_log_weight, _LOWEST_LOG_WEIGHT) - 1 - problem.targets.max_misfit / 2


def first_basis(problem: Problem, centre: float, scale: float) -> AdaptiveBasis:
    if problem.has_power_moments:
        return PolynomialBasis(np.repeat([[centre], [0.0], [1 / scale]], problem.size, axis=1))
    return FormulaBasis(problem.formulas, identity(problem.size + 1), domain=problem.domain)


def adapted(
    basis: AdaptiveBasis, nodes: Nodes, table: Floats, log_mass: Floats
) -> tuple[AdaptiveBasis, Floats, Integers]:
    """A basis for this mass at the nodes, its table there, and its pivots."""
    for _ in range(_MAX_ELIMINATIONS):
        basis, pivots = basis.rebased(nodes, table, log_mass)
        table = basis.table(nodes)
        # Elimination in floats gains 16 digits at most, so heavy cancellation needs it again.
        if (
            isinstance(basis, PolynomialBasis)
            or abs(np.tril(table[:, pivots]) - np.eye(len(table))).max() < _TRIANGULAR
        ):
            break
    return basis, table, pivots


def newton(
    problem: Problem,
    table: Floats,
    log_mass: Floats,
    targets: BasisTargets,
    floor: float = -math.inf,
    max_steps: int = _STEPS_PER_BASIS,
    hessian: Floats | None = None,
) -> tuple[Floats, Minimum]:
    """One run in one basis, from the density with this mass. Returns the exponent's change."""
    advance()
    change, minimum = np.zeros(len(table)), Minimum(1, 0.0, 0.0)
    if problem.size:
        scales = mean_sizes(table[1:], log_mass) + abs(targets.means[1:])
        if targets.noise is not None:
            scales += abs(targets.noise).sum(axis=1)
        dual = table_dual(np.vstack([log_mass, table[1:]]), targets.means[1:], targets.noise)
        settings = Settings(SETTLED / 10, max_steps, float(floor))
        minimum = minimise(dual, change[1:], scales, settings, hessian)
    change[0] = log_sum(log_mass - change @ table)
    return change, minimum


def solve_on_nodes(
    problem: Problem,
    basis: AdaptiveBasis,
    nodes: Nodes,
    table: Floats,
    log_weight: Floats,
    values: Floats,
) -> Iterate:
    """Minimise the dual on the nodes, from these values of the exponent."""
    steps, floor = 0, dual_floor(problem, log_weight.min())
    for _ in range(_MAX_REBASINGS):
        values = values + log_sum(log_weight - values)
        basis, table, pivots = adapted(basis, nodes, table, log_weight - values)
        start = Exponent.through(basis, nodes.take(pivots), table[:, pivots], values[pivots])
        targets, values = _targets_from(problem, start), start.at(nodes, table)
        change, minimum = newton(
            problem, table, log_weight - values, targets, floor - targets.linear_part
        )
        steps += minimum.steps
        exponent, values = start.plus(change), values + change @ table
        if targets.noise is None:
            mean = targets.linear_part + float(change @ targets.means)
            targets = BasisTargets(targets.means, None, mean, mean)
        elif np.isfinite(change).all():
            targets = _targets_from(problem, exponent)
        terms = 1 + abs(exponent.coefficients) @ abs(targets.means)
        separates = values.min() - targets.greatest_mean > _SEPARATING_MARGIN * terms
        basis_fits = minimum.steps == 1 or abs(change).max() < _SMALL_CHANGE
        converged = minimum.last_step <= SETTLED and basis_fits
        if converged or separates or not np.isfinite(values).all():
            break
        if not abs(change).max() < _WILD_CHANGE:
            values = best_blend(log_weight, np.zeros(len(values)), values - targets.linear_part)
    return Iterate(
        exponent, basis, targets, steps, minimum.last_step, basis_fits, separates, change
    )


def best_blend(log_weight: Floats, safe: Floats, latest: Floats) -> Floats:
    """The blend of two exponents, each of mean 0, with the least dual.

    New nodes can reveal a peak of e**1000 in the latest exponent, from which Newton is lost.
    """
    highest_safe = (log_weight - safe).max() + _SAFE_LOG_RISE
    if -_SAFE_LOG_RISE < latest.min() < 0 and (log_weight - latest).max() < highest_safe:
        return latest
    # However deep the latest exponent falls, some shares make that depth moderate.
    to_scale = _BLEND_SHARES[-20:] * 2**40 / max(1, abs(latest.min()))
    shares = np.append(_BLEND_SHARES, to_scale)[:, None]
    blends = (1 - shares) * safe + shares * latest
    logs = log_weight - blends
    peaks = logs.max(axis=1)
    duals = peaks + np.log(np.exp(np.maximum(logs - peaks[:, None], -700)).sum(axis=1))
    return blends[np.argmin(np.nan_to_num(duals, nan=np.inf))]


def failure(problem: Problem, last: Iterate, nodes: Nodes, has_gaps: bool = False) -> SymmeError:
    """Why Newton's method did not end: the values are on the boundary, if that can be shown.

    Then the multipliers run off in a direction whose least value on the support is its mean.
    `has_gaps` says that the prior is zero on a part of the support.
    """
    continuous = isinstance(problem.domain, Interval)
    # Hankel's test has already placed power moments on an interval strictly inside.
    known_inside = problem.has_power_moments and continuous and not has_gaps
    if not known_inside and problem.targets.noise is None:
        table = last.basis.table(nodes)
        for direction in (last.change, last.exponent.coefficients):
            if not (np.isfinite(direction).all() and direction[1:].any()):
                continue
            weights, unit = stated_weights(problem, Exponent(last.basis, direction))
            excess = direction[1:] @ (table[1:] - last.targets.means[1:, None])
            clear = excess[excess > 1e-9 * abs(direction[1:]).sum()]
            terms = to_float(abs(weights) @ abs(problem.targets.values)) * unit
            if len(clear) and abs(excess.min()) <= _ON_BOUNDARY * (terms or np.median(clear)):
                return on_boundary(problem, weights, None if continuous else _atoms(last, nodes))
    return undecided(
        problem, "lie extremely near the edge of what is possible", "a narrower support"
    )


def mean_sizes(table: Floats, log_mass: Floats) -> Floats:
    """E|φ_j|, against which a residual is judged: rounding alone leaves about 1e-16 of it."""
    return np.maximum(abs(table) @ np.exp(log_mass), 1e-300)


def log_sum(logs: Floats) -> float:
    peak = logs.max()
    return peak + math.log(np.exp(logs - peak).sum())


def _atoms(last: Iterate, nodes: Nodes) -> tuple[Floats, Floats]:
    """The points that still have mass, and their masses."""
    logs = nodes.log_weight - last.exponent.at(nodes)
    masses = np.exp(logs - log_sum(logs))
    return nodes.x[masses > _LEAST_ATOM], masses[masses > _LEAST_ATOM]


def table_dual(table: Floats, means: Floats, noise: Floats | None) -> Dual:
    """The compiled kernel, or SymPy's lambdified derivatives where matrix products are faster."""
    if noise is None and len(means) <= _MOST_COMPILED:
        return TableDual.on(table, means)
    from symme.symbolic.lambdified import LambdifiedDual, NoisyDual

    dual = LambdifiedDual(table, means)
    return dual if noise is None else NoisyDual(dual, noise)


def _targets_from(problem: Problem, exponent: Exponent) -> BasisTargets:
    matrix, targets = exponent.basis.matrix, problem.independent_targets
    if targets.noise is None:
        means = to_floats(matrix @ targets.values)
        mean = float(exponent.coefficients @ means)
        return BasisTargets(means, None, mean, mean)
    weights = exponent.exact()
    shift = targets.noise @ weights
    mean, variance = to_float(weights @ targets.values), abs(to_float(weights @ shift))
    return BasisTargets(
        to_floats(matrix @ (targets.values + shift)),
        to_floats(matrix @ targets.noise @ matrix.T)[1:, 1:],
        mean + variance / 2,
        mean + math.sqrt(problem.targets.max_misfit * variance),
    )
