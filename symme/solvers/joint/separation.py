"""Refusals that rest on an exponent that is everywhere above the mean that the values give it."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from symme._core.numbers import Floats
from symme.feasibility.separation import impossible
from symme.problem.problem import Problem
from symme.quadrature.rules import Rule
from symme.quadrature.tensor import Axis, Line, TensorGrid
from symme.solvers.joint.basis import TensorExponent, basis_in
from symme.solvers.joint.bounds import confining_radius, points_below, shells
from symme.solvers.joint.layout import GridLayout

_LATTICE = 4_000_000


def refuse_if_separating(
    problem: Problem,
    exponent: TensorExponent,
    grid: TensorGrid,
    targets: Floats,
    noise: Floats | None,
) -> None:
    """`targets` and `noise` are those of the exponent's φ_1 … φ_k."""
    change = exponent.coefficients[1:]
    most = exponent.coefficients[0] + change @ targets
    if problem.targets.noise is not None and noise is not None:
        most += math.sqrt(problem.targets.max_misfit * abs(change @ noise @ change))
    margin = (_least(exponent, grid, grid.lines) - most) / 2
    above = _above_between_cuts if any(axis.cuts for axis in grid.axes) else _above
    if margin > 1e-11 * abs(change) @ (1 + abs(targets)) and above(exponent, most + margin):
        stated: Any = exponent
        raise impossible(problem, stated, margin)


def _above(exponent: TensorExponent, level: float) -> bool:
    box, expansion, frame = exponent.basis.box, exponent.basis.expansion, exponent.basis.frame
    if frame.sheared and box.bounded:
        frame = replace(frame, shear=np.eye(len(box)))
        exponent = exponent.within(basis_in(frame, expansion, box))
    if (reach := math.inf if box.bounded else confining_radius(exponent, level)) is None:
        return False
    limits = np.clip(
        GridLayout(box, expansion).limits(frame), *np.outer([-reach, reach], frame.scale)
    )
    core = np.clip(np.outer([-4, 4], frame.scale), *limits)
    lower, upper = (np.vstack(pair) for pair in zip(shells(core, limits), core, strict=True))
    return not len(points_below(exponent, lower, upper, lambda a, _: np.full(len(a), level), 0.0))


def _above_between_cuts(exponent: TensorExponent, level: float) -> bool:
    """No cell avoids a jump across the axes, so look on a fine lattice that ends at each jump."""
    basis = exponent.basis
    if not basis.box.bounded:
        return False
    ends = [[side.lower, side.upper] for side in basis.box.sides]
    count = int(_LATTICE ** (1 / len(ends)))
    grid = GridLayout(basis.box, basis.expansion).grid(basis.frame, ends, count)
    rules = (Rule(np.linspace(1e-9, 1 - 1e-9, a.count), np.ones(a.count)) for a in grid.axes)
    return _least(exponent, grid, list(map(Axis.line, grid.axes, rules))) > level


def _least(exponent: TensorExponent, grid: TensorGrid, lines: list[Line]) -> float:
    chunks = grid.chunks(len(exponent.tensor), lines)
    return min(np.where(logs > -math.inf, exponent.at(at), math.inf).min() for at, logs in chunks)
