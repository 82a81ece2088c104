"""The fast route for many rows: Newton's method on a dual that BLAS sums block by block.

The columns are only centred and scaled, so it declines whatever that leaves ill-conditioned, and
the finite route takes over.
"""

import functools
import math
from dataclasses import dataclass, field

import numpy as np
from gmpy2 import mpq

from symme._core.linalg import identity, product
from symme._core.numbers import EPSILON, Floats, Objects, exact_array
from symme.errors import SymmeError
from symme.feasibility.hull import Hull
from symme.feasibility.separation import impossible, on_boundary
from symme.problem.problem import Problem
from symme.problem.row_weights import state_logs
from symme.problem.rows import Block, Rows, deviations_of, means_of, scattered
from symme.solvers.bases import FormulaBasis
from symme.solvers.block_dual import BlockDual, Reducer, Standard
from symme.solvers.exponent import Exponent
from symme.solvers.linearisation import Linearisation
from symme.solvers.newton import Settings, minimise
from symme.solvers.on_nodes import dual_floor
from symme.solvers.records import DIAGNOSTICS
from symme.solvers.solution import Builder, Declined, Diagnostics, FiniteSolution
from symme.storage.fields import FINITE, Field, checked, floats, need, need_shape, record

_SAMPLED_SHARE, _ROWS_PER_COLUMN, _MAX_SAMPLE_ENTRIES = 32, 60, 1 << 22
"""A start is found on one row in so many, with so many for each column, if memory allows."""

_START_TOLERANCE, _TOLERANCE = 0.03, 1e-9
_USUAL_STEPS, _MAX_STEPS = 14, 60
"""After the first number of steps, the targets are tested against the rows' hull."""

_CONFIRMED = 1e-10
"""The greatest r.m.s. relative error of the weights that this route answers with."""

_LEAST_VARIANCE = 1e-11
"""Of any combination of the scaled columns. Less shows a share near 0, or near collinearity."""

_SEPARATING_MARGIN = 1e-9
"""The share of the exponent's terms by which it must exceed its mean, to rule out rounding."""


@dataclass(frozen=True, eq=False)
class BlockSolution(FiniteSolution, kind="block_sums"):
    """A distribution on rows, with the moments of its centred and scaled columns."""

    route = "block sums"
    measure = "of the probabilities (r.m.s.)"

    standard: Standard
    scaled_means: Floats
    covariance: Floats
    found_logs: Floats | None = field(default=None, repr=False)
    """The log mass of every row, if it is at hand."""

    def weights(self) -> Objects:
        coefficients = exact_array(self.exponent.coefficients)
        return product(coefficients[None], self.exponent.basis.matrix)[0]

    def means(self) -> Floats:
        assert isinstance(self.problem.domain, Rows)
        if self.problem.formulas == self.problem.stated_formulas:
            return self.standard.centres + self.standard.scales * self.scaled_means
        return means_of(self.problem.domain, self.problem.stated_formulas, log_masses(self))

    def _linearise(self) -> Linearisation:  # type: ignore[override]
        matrix = self.exponent.basis.matrix
        return Linearisation.from_covariance(matrix, self.scaled_means, self.covariance)

    @classmethod
    def _record(cls) -> Field:
        return record(
            _restored,
            centres=(floats(1), "standard.centres"),
            scales=(checked(floats(1), np.all, "no zero"), "standard.scales"),
            constant=(FINITE, lambda solution: solution.exponent.coefficients[0]),
            coefficients=(floats(1), lambda solution: solution.exponent.coefficients[1:]),
            means=(floats(1), "scaled_means"),
            covariance=floats(2),
            **DIAGNOSTICS,
        )


def log_masses(solution: FiniteSolution) -> Floats:
    """The log mass of every state, from either route."""
    if isinstance(solution, BlockSolution) and solution.found_logs is not None:
        return solution.found_logs
    domain, prior = solution.problem.domain, solution.problem.prior
    assert isinstance(domain, Rows)
    logs, exponents = (
        state_logs(domain, prior),
        solution.exponent.of(solution.anchors, domain.values),
    )
    return -exponents if logs is None else np.where(logs > -np.inf, logs - exponents, -np.inf)


def entropies(solution: FiniteSolution, logs: Floats) -> tuple[float, float]:
    """Shannon's entropy of these log masses, and that relative to the prior."""
    assert isinstance(solution.problem.domain, Rows)
    held, prior = logs > -np.inf, state_logs(solution.problem.domain, solution.problem.prior)
    with np.errstate(under="ignore"):
        masses, logs = np.exp(logs[held]), logs[held]
        entropy = float(0.0 - masses @ logs)
        return entropy, entropy if prior is None else float(masses @ (prior[held] - logs))


def solve_by_blocks(problem: Problem) -> BlockSolution | Declined:
    domain, formulas = problem.domain, problem.formulas
    assert isinstance(domain, Rows)
    if not problem.size:
        return Declined("there is nothing to solve for")
    logs = state_logs(domain, problem.prior)
    sample = _sample(problem, domain, logs)
    standard = _standard(problem, domain, logs, sample)
    basis = FormulaBasis(formulas, _matrix(standard), domain=domain)
    table, noise = problem.independent_targets.in_floats(basis.matrix)
    dual_of = functools.partial(
        BlockDual,
        standard=standard,
        targets=table[1:, 0],
        noise=None if noise is None else noise[1:, 1:],
    )
    dual = dual_of(functools.partial(domain.reduce, formulas, logs=logs))
    multipliers, scales = np.zeros(problem.size), 1 + abs(dual.targets)
    if dual.noise is not None:
        scales += abs(dual.noise).sum(axis=1)
    floor = dual_floor(problem, 0.0 if logs is None else logs[logs > -np.inf].min())
    if 2 * sample.table.shape[1] < domain.count:
        rough = Settings(_START_TOLERANCE, _USUAL_STEPS // 2, floor)
        on_sample = dual_of(_of_one(sample))
        if minimise(on_sample, multipliers, scales, rough).last_step > rough.tolerance:
            multipliers[:] = 0
        dual.reuses_hessian, dual.single = True, noise is None and on_sample.suits_single()
    steps = 0
    for max_steps in (_USUAL_STEPS, _MAX_STEPS):
        minimum = minimise(dual, multipliers, scales, Settings(_TOLERANCE, max_steps, floor))
        steps += minimum.steps
        if not np.isfinite(multipliers).all():
            multipliers[:] = 0
        found = _measured(problem, dual, basis, multipliers, logs, steps)
        if isinstance(found, BlockSolution):
            return found
        if max_steps == _USUAL_STEPS and (refusal := _on_or_outside_hull(problem)) is not None:
            raise refusal
        dual.reuses_hessian = dual.single = False
    return found


def _sample(problem: Problem, domain: Rows, logs: Floats | None) -> Block:
    allowed = None if logs is None or logs.min() > -np.inf else np.flatnonzero(logs > -np.inf)
    count = domain.count if allowed is None else len(allowed)
    size = max(count // _SAMPLED_SHARE, _ROWS_PER_COLUMN * problem.size)
    rows = scattered(count, min(size, _MAX_SAMPLE_ENTRIES // problem.size))
    rows = rows if allowed is None else allowed[rows]
    table = domain.float_table(problem.formulas, rows.astype(np.float64))
    return Block(rows, table, None if logs is None else logs[rows])


def _of_one(block: Block) -> Reducer:
    return lambda summarise, merge: summarise(block)


def _standard(problem: Problem, domain: Rows, logs: Floats | None, sample: Block) -> Standard:
    """From the sample, unless a column is constant there."""
    centres = sample.table.mean(axis=1)
    scales = abs(sample.table - centres[:, None]).mean(axis=1)
    if (scales <= 1e3 * EPSILON * abs(centres)).any():
        allowed = None if logs is None else np.where(logs > -np.inf, 0.0, -np.inf)
        centres = means_of(domain, problem.formulas, allowed)
        scales = deviations_of(domain, problem.formulas, allowed, centres)
    return Standard.near(centres, scales)


def _matrix(standard: Standard) -> Objects:
    matrix = identity(len(standard.scales) + 1)
    for r, (centre, scale) in enumerate(zip(standard.centres, standard.scales, strict=True), 1):
        matrix[r, r] = 1 / mpq(scale)
        matrix[r, 0] = -mpq(centre) * matrix[r, r]
    return matrix


def _measured(
    problem: Problem,
    dual: BlockDual,
    basis: FormulaBasis,
    multipliers: Floats,
    logs: Floats | None,
    steps: int,
) -> BlockSolution | Declined:
    """The solution, if one more pass confirms it. Multipliers that separate are a refusal."""
    assert isinstance(problem.domain, Rows)
    last = dual.final_pass(multipliers, problem.domain.count)
    exponent = Exponent(basis, np.append(last.log_sum, multipliers))
    shift = np.zeros(len(multipliers)) if dual.noise is None else dual.noise @ multipliers
    allowance = math.sqrt(problem.targets.max_misfit * abs(multipliers @ shift))
    margin = last.least - float(multipliers @ dual.targets) - allowance
    rounding = dual.standard.rounding(problem.formulas) @ abs(multipliers)
    if margin > _SEPARATING_MARGIN * (1 + abs(multipliers) @ (1 + abs(dual.targets))) + rounding:
        raise impossible(problem, exponent, margin)
    curvature = dual.covariance + (0 if dual.noise is None else dual.noise)
    if not (np.isfinite(curvature).all() and np.isfinite(last.means).all()):
        return Declined("the sums overflow")
    variances, axes = np.linalg.eigh(curvature)
    if variances[0] < _LEAST_VARIANCE * (
        1 + (last.means**2).max() + np.diag(dual.covariance).max()
    ):
        return Declined("the columns are nearly collinear under the weights")
    gaps = axes.T @ (dual.targets + shift - last.means)
    error = float(np.linalg.norm(gaps / np.sqrt(variances)) + rounding)
    if not error <= _CONFIRMED:
        return Declined("its sums do not confirm the answer")
    masses = last.exponents
    np.subtract(-last.log_sum if logs is None else logs - last.log_sum, masses, out=masses)
    diagnostics = Diagnostics(steps, error)
    return BlockSolution(
        problem, exponent, diagnostics, dual.standard, last.means, dual.covariance, masses
    )


def _on_or_outside_hull(problem: Problem) -> SymmeError | None:
    from symme.feasibility.conflicts import conflict
    from symme.feasibility.reduction import face_of_rows

    if (face := face_of_rows(Hull(problem))) is None:
        return conflict(problem)
    weights = face[1] / abs(face[1][1:]).max()
    weights[0] *= 0
    return on_boundary(problem, weights, None)


def _restored(
    centres: Floats,
    scales: Floats,
    constant: float,
    coefficients: Floats,
    means: Floats,
    covariance: Floats,
    iterations: int,
    error: float,
    sensitivity: float,
) -> Builder:
    def build(problem: Problem) -> BlockSolution:
        need(isinstance(problem.domain, Rows), "block sums are over rows")
        for vector in (centres, scales, coefficients, means):
            need_shape("a list with an entry for each function", vector, problem.size)
        need_shape("covariance", covariance, problem.size, problem.size)
        standard = Standard(centres, scales)
        basis = FormulaBasis(problem.formulas, _matrix(standard), domain=problem.domain)
        exponent = Exponent(basis, np.append(constant, coefficients))
        diagnostics = Diagnostics(iterations, error, sensitivity)
        return BlockSolution(problem, exponent, diagnostics, standard, means, covariance)

    return build
