"""Choosing nested rules in two variables, and means that a second rule confirms."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np
from gmpy2 import mpfr

from symme._core.numbers import Floats, Objects
from symme.errors import ConvergenceError
from symme.problem.evaluation import Expressions
from symme.quadrature.tensor import TensorGrid
from symme.references.arithmetic import (
    are_finite,
    precision,
    to_mpfrs,
)
from symme.references.joint_rules import SINGULAR_NODES, NestedRule, NestedTable, Rows
from symme.references.polished import GUARD_DIGITS
from symme.references.rules import fejer, legendre
from symme.solvers.joint.bounds import LEVEL_SLACK, confining_radius, negligible_level, points_below
from symme.solvers.joint.kinks import kinks_in
from symme.solvers.joint.layout import GridLayout, window_of
from symme.solvers.joint.solution import JointSolution

Judge: TypeAlias = Callable[[Objects, Objects], tuple[Objects, Objects]]
"""From the means of some rows and of their absolute values, results and the size of each."""

MAX_NODES = 1_500_000
SPARE_DIGITS = 2

_MAX_RULES = 8
_NODE_GROWTH, _DEPTH_GROWTH = 1.4, 1.5
"""Each rule has this many times the nodes on an axis of the last, and this many times its depth."""
_GRID_DIGITS, _NODE_EXPONENT = 12, 0.6
"""The float grid gives about 12 digits. The first rule scales its nodes by (digits / 12)**0.6."""
CHECK_DEPTH = 1.2
"""The check goes deeper towards a singular point, so that it would see any mass left out."""

_MAX_WIDENINGS, _WIDENING = 30, 0.1
"""The window grows by this share of its width on each side, until it holds the mass."""
_AXIS_NODES = 64


_TAIL_GROWTH = 1.25
"""For a mean, each window holds this many times the digits of the mass that the last one did."""


def rule_sizes(
    solved: TensorGrid, grid: TensorGrid, digits: int, singular: bool
) -> Iterator[tuple[tuple[int, ...], float]]:
    """The `counts` and `depth` of each nested rule to try, within the limit on nodes."""
    # One Gauss rule on a whole piece needs fewer nodes than the float grid's many panels on it.
    saving = 0.8 if singular else 0.5
    float_counts = [axis.size / len(axis.mesh) ** saving for axis in solved.axes]
    pieces = math.prod(len(axis.mesh.anchors.points) + axis.pieces - 2 for axis in grid.axes)
    cost = pieces * (1 + SINGULAR_NODES if singular else 1)
    for attempt in range(_MAX_RULES):
        growth = max(1.0, digits / _GRID_DIGITS) ** _NODE_EXPONENT * _NODE_GROWTH**attempt
        counts = tuple(8 * math.ceil(growth * count / 8) for count in float_counts)
        if math.prod(counts) * cost > MAX_NODES:
            return
        yield counts, digits * _DEPTH_GROWTH ** (attempt + 1)


def covering(solution: JointSolution, digits: int, formulas: Expressions = ()) -> TensorGrid:
    """A grid outside whose window the mass is shown not to count at this many digits."""
    exponent, frame = solution.exponent, solution.grid.frame
    box, expansion = exponent.basis.box, exponent.basis.expansion
    layout = GridLayout(box, expansion, functools.partial(kinks_in, expansion, formulas, box))
    knots = solved_knots = solution.grid.knots
    depth = math.log(10) * (digits + 3)
    radius = confining_radius(exponent, depth) or 0.0
    level = negligible_level(exponent.basis, depth)
    for _ in range(_MAX_WIDENINGS):
        window, cells = window_of(frame, knots), layout.beyond(frame, knots, radius)
        if not len(points_below(exponent, *cells, level, LEVEL_SLACK)):
            return layout.grid(frame, knots, _AXIS_NODES)
        wider: Floats = window + np.outer([-_WIDENING, _WIDENING], window[1] - window[0])
        knots = [
            sorted({*own[1:-1], *layout.clipped(frame, i, *wider[:, i])})
            for i, own in enumerate(solved_knots)
        ]
    raise ConvergenceError("The tails reach too far for so many digits. Ask for fewer.")


def confirmed_means(
    solution: JointSolution,
    weights: Objects,
    digits: int,
    lost: int,
    rows: Rows,
    formulas: Expressions,
    judged: Judge | None,
) -> Objects:
    """The means of some rows of functions of x and y, on which Gauss's and Fejér's rules agree.

    The rules end their pieces at the kinks and peaks of the `formulas`. Fejér's has a wider window,
    so it sees a tail that matters. With `judged`, they must agree on its results instead.
    """
    box, expansion = solution.problem.box, solution.exponent.basis.expansion
    needed, judged = digits + SPARE_DIGITS, judged or (lambda means, sizes: (means, sizes))

    @functools.cache
    def grid(attempt: int) -> TensorGrid:
        return covering(solution, int(needed * _TAIL_GROWTH ** (attempt + 1)), formulas)

    singular = any(axis.mesh.cut.any() for axis in grid(0).axes)
    for attempt, (counts, depth) in enumerate(rule_sizes(solution.grid, grid(0), needed, singular)):
        with precision(working_digits(needed, 2 * lost, depth, singular)):
            rule = NestedRule(box, grid(attempt), legendre, counts, depth)
            check = NestedRule(box, grid(attempt + 1), fejer, counts, CHECK_DEPTH * depth)
            (found, sizes), (other, _) = (
                judged(*NestedTable(each, expansion).means(to_mpfrs(weights), rows))
                for each in (rule, check)
            )
            if not (are_finite(sizes).all() and (are_finite(found) == are_finite(other)).all()):
                break
            if not (abs(found - other) > sizes * mpfr(10) ** -(digits + 1)).any():
                return found
    raise ConvergenceError(
        f"In two variables, a second quadrature does not confirm {digits} digits of this mean. Ask"
        " for fewer digits. If a function has jumps or kinks, give it as a formula."
    )


def working_digits(digits: int, lost: int, depth: float, singular: bool) -> int:
    """A node that is 10**-depth from a singular point takes that many more digits to place."""
    return digits + lost + GUARD_DIGITS + (int(CHECK_DEPTH * depth) + 1 if singular else 0)
