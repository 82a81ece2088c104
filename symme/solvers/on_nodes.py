"""Newton's method on a fixed set of nodes, in a basis that keeps up with the density."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from symme._core.linalg import identity
from symme._core.numbers import Floats, Integers, to_float, to_floats
from symme.problem.problem import Problem
from symme.quadrature.mesh import Nodes
from symme.solvers.bases import Basis, FormulaBasis
from symme.solvers.duals import TableDual
from symme.solvers.exponent import Exponent
from symme.solvers.newton import Settings, minimise
from symme.solvers.polynomials import PolynomialBasis

SETTLED = 1e-6
"""A step this small leaves an error of its square."""
_SHARES = np.concatenate([[1.0, 0.0], 1 - 4.0 ** -np.arange(1, 26), 2.0 ** -np.arange(1, 56, 2)])
_STEPS, _REBASINGS = 25, 40


@dataclass(frozen=True, eq=False)
class Fitted:
    """Where Newton's method stopped. The exponent is normalised on its nodes."""

    exponent: Exponent
    targets: Floats
    """The means that φ_0 … φ_k should have."""
    noise: Floats | None
    mean: float
    """The dual, less the logarithm of the mass."""
    most: float
    """The greatest mean that the values allow the exponent."""
    steps: int
    size: float
    """Of the last step."""
    fresh: bool
    """Whether the basis was made for nearly this density."""
    separated: bool
    """Whether the exponent shows that no distribution on the nodes has the targets."""
    drift: Floats
    """How the coefficients moved in this basis."""
    judge: tuple[Basis, Floats] | None = None
    """A better basis in which to measure residuals, and its targets."""

    @property
    def settled(self) -> bool:
        return self.size <= SETTLED


def aim(problem: Problem, exponent: Exponent) -> tuple[Floats, Floats | None, float, float]:
    """The targets for a change from this exponent, their noise, and `Fitted`'s two means."""
    matrix = exponent.basis.matrix
    if problem.targets.noise is None:
        targets = to_floats(matrix @ problem.independent_targets.values)
        mean = float(exponent.coefficients @ targets)
        return targets, None, mean, mean
    weights = exponent.exact()
    shift = problem.independent_targets.noise @ weights
    mean, variance = (
        to_float(weights @ problem.independent_targets.values),
        abs(to_float(weights @ shift)),
    )
    noise = to_floats(matrix @ problem.independent_targets.noise @ matrix.T)[1:, 1:]
    most = mean + math.sqrt(problem.targets.max_misfit * variance)
    return (
        to_floats(matrix @ (problem.independent_targets.values + shift)),
        noise,
        mean + variance / 2,
        most,
    )


def first_basis(problem: Problem, centre: float, scale: float) -> Basis:
    if problem.has_power_moments:
        return PolynomialBasis(np.repeat([[centre], [0.0], [1 / scale]], problem.size, axis=1))
    return FormulaBasis(problem.formulas, identity(problem.size + 1))


def adapted(
    basis: Basis, nodes: Nodes, table: Floats, log_mass: Floats
) -> tuple[Basis, Floats, Integers]:
    """A basis for this mass at the nodes, its table there, and its pivots."""
    for _ in range(4):
        basis, pivots = basis.rebased(nodes, table, log_mass)
        table = basis.table(nodes)
        # Elimination in floats gains 16 digits at most, so heavy cancellation needs it again.
        if (
            isinstance(basis, PolynomialBasis)
            or abs(np.tril(table[:, pivots]) - np.eye(len(table))).max() < 1e-3
        ):
            break
    return basis, table, pivots


def newton(
    problem: Problem,
    table: Floats,
    log_mass: Floats,
    targets: Floats,
    noise: Floats | None,
    floor: float = -math.inf,
    limit: int = _STEPS,
) -> tuple[Floats, int, float, Floats]:
    """One run in one basis: the change, the steps, the last one's size and the factored Hessian."""
    compilable = problem.functions.polynomial and noise is None
    rows = table.copy()
    rows[0] = log_mass
    change, hessian = np.zeros(len(table)), np.empty((problem.size, problem.size))
    steps, size = 1, 0.0
    if problem.size:
        scales = usual_sizes(table[1:], log_mass) + abs(targets[1:])
        if noise is not None:
            scales += abs(noise).sum(axis=1)
        dual: Any = TableDual.on(rows, targets[1:])
        if not compilable:
            from symme.symbolic.lambdified import LambdifiedDual, NoisyDual

            dual = LambdifiedDual(rows, targets[1:])
            dual = dual if noise is None else NoisyDual(dual, noise)
        settings = Settings(SETTLED / 10, limit, floor)
        steps, size, _ = minimise(dual, change[1:], scales, settings, hessian)
    change[0] = log_sum(log_mass - change @ table)
    return change, steps, size, hessian


def fit_nodes(
    problem: Problem, basis: Basis, nodes: Nodes, table: Floats, log_weight: Floats, values: Floats
) -> Fitted:
    """Minimise the dual on the nodes, from these values of the exponent."""
    total = 0
    # The dual is at least the entropy of any distribution that fits, so at least this.
    floor = max(log_weight.min(), -1e12) - 1
    floor -= 0 if problem.targets.noise is None else problem.targets.max_misfit / 2
    for _ in range(_REBASINGS):
        values = values + log_sum(log_weight - values)
        basis, table, pivots = adapted(basis, nodes, table, log_weight - values)
        start = Exponent.through(basis, nodes.take(pivots), table[:, pivots], values[pivots])
        targets, noise, mean, most = aim(problem, start)
        values = start.at(nodes, table)
        change, steps, size, _ = newton(
            problem, table, log_weight - values, targets, noise, floor - mean
        )
        total += steps
        exponent, values = start.plus(change), values + change @ table
        if noise is None:
            mean = most = mean + float(change @ targets)
        elif np.isfinite(change).all():
            targets, noise, mean, most = aim(problem, exponent)
        margin = values.min() - most
        separated = margin > 1e-12 * (1 + abs(exponent.coefficients) @ abs(targets))
        fresh = steps == 1 or abs(change).max() < 3
        if (size <= SETTLED and fresh) or separated or not np.isfinite(values).all():
            break
        if not abs(change).max() < 1e12:
            # A wild step leaves only its direction meaningful.
            values = best_between(log_weight, np.zeros(len(values)), values - mean)
    return Fitted(exponent, targets, noise, mean, most, total, size, fresh, separated, change)


def best_between(log_weight: Floats, safe: Floats, latest: Floats) -> Floats:
    """The blend of two exponents, each of mean 0, with the least dual.

    New nodes can reveal a peak of e**1000 in the latest exponent, from which Newton is lost.
    """
    if -30 < latest.min() < 0 and (log_weight - latest).max() < (log_weight - safe).max() + 30:
        return latest
    shares = np.append(_SHARES, _SHARES[-20:] * 2**40 / max(1, abs(latest.min())))[:, None]
    blends = (1 - shares) * safe + shares * latest
    logs = log_weight - blends
    peaks = logs.max(axis=1)
    duals = peaks + np.log(np.exp(np.maximum(logs - peaks[:, None], -700)).sum(axis=1))
    return blends[np.argmin(np.nan_to_num(duals, nan=np.inf))]


def usual_sizes(table: Floats, log_mass: Floats) -> Floats:
    """E|φ_j|, against which a residual is judged: rounding alone leaves about 1e-16 of it."""
    return np.maximum(abs(table) @ np.exp(log_mass), 1e-300)


def log_sum(logs: Floats) -> float:
    peak = logs.max()
    return peak + math.log(np.exp(logs - peak).sum())
