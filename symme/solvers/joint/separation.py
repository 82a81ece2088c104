"""Refusals that rest on an exponent that is everywhere above the mean that the values give it."""

import math
from dataclasses import replace

import numpy as np
from gmpy2 import mpq

from symme._core.numbers import Floats, to_float
from symme.errors import ConvergenceError
from symme.feasibility.separation import impossible, is_proved_above, stated_weights
from symme.problem.problem import Problem
from symme.quadrature.tensor import TensorGrid, log_mass_at
from symme.solvers.joint.basis import TensorExponent, basis_in
from symme.solvers.joint.bounds import confining_radius, points_below, shells
from symme.solvers.joint.layout import GridLayout

_ROUNDING = 1e-11
"""A margin under this share of the exponent's terms may be rounding."""

_CORE = 4
"""In scales of the frame, the half width of the first cell, around which the others grow."""


def refuse_if_separating(
    problem: Problem, found: TensorExponent, grid: TensorGrid, targets: Floats
) -> None:
    """Raise if the exponent proves the values impossible. `targets` are those of its φ_1 … φ_k."""
    exponent = TensorExponent(found.basis.without_prior(), found.coefficients)
    weights, stated = exponent.exact(), problem.independent_targets
    highest_mean = to_float(weights @ stated.values) + stated.allowance(weights)
    margin = (_least(exponent, found, grid) - highest_mean) / 2
    size = abs(exponent.coefficients[1:]) @ (1 + abs(targets)) + abs(exponent.weights).sum()
    if not margin > _ROUNDING * size:
        return
    # Other formulas than polynomials are enclosed by `impossible` itself.
    is_above = not problem.functions.polynomial or _is_above(exponent, highest_mean + margin)
    if not is_above and found.basis.expansion.prior_rest:
        # It need be above the level only where the prior is positive.
        own, unit = stated_weights(problem, exponent)
        gap = margin / unit + problem.targets.allowance(own)
        is_above = is_proved_above(problem, own, own @ problem.targets.values + mpq(gap))
    if is_above and not isinstance(
        refusal := impossible(problem, exponent, margin), ConvergenceError
    ):
        raise refusal


def _is_above(exponent: TensorExponent, level: float) -> bool:
    """Whether branch and bound shows the exponent to be above the level on the whole box."""
    box, expansion, frame = exponent.basis.box, exponent.basis.expansion, exponent.basis.frame
    if frame.sheared and box.bounded:
        frame = replace(frame, shear=np.eye(len(box)))
        exponent = exponent.within(basis_in(frame, expansion, box))
    radius = math.inf if box.bounded else confining_radius(exponent, level)
    if radius is None:
        return False
    limits = GridLayout(box, expansion).limits(frame)
    limits = np.clip(limits, -radius * frame.scale, radius * frame.scale)
    core = np.clip(np.outer([-_CORE, _CORE], frame.scale), *limits)
    lower, upper = shells(core, limits)
    lower, upper = np.vstack([lower, core[0]]), np.vstack([upper, core[1]])
    below = points_below(exponent, lower, upper, lambda cells, *_: np.full(len(cells), level), 0.0)
    return not len(below)


def _least(exponent: TensorExponent, with_prior: TensorExponent, grid: TensorGrid) -> float:
    """The exponent's least value at the nodes that have weight, and that the prior allows."""
    least = math.inf
    for points, logs in grid.chunks(exponent.width):
        if with_prior.basis.expansion.prior_rest:
            logs = log_mass_at(with_prior, points, logs)
        least = min(least, np.where(logs > -math.inf, exponent.at(points), math.inf).min())
    return least
