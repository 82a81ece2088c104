"""The distribution of one variable of a joint density."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import sympy
from gmpy2 import mpq

from symme._core.numbers import Floats, rational
from symme.distributions.continuous import Continuous
from symme.errors import ConvergenceError
from symme.problem.breakpoints import Break
from symme.problem.domains import Box
from symme.problem.formulas import symbol
from symme.problem.problem import Problem
from symme.quadrature.mesh import Mesh, Nodes
from symme.quadrature.rules import Rule
from symme.quadrature.tensor import CHUNK, Coordinate, Line, TensorGrid, as_table, mesh_between
from symme.solvers.joint.basis import TensorExponent
from symme.solvers.joint.expectation import grid_for, whole_mean
from symme.solvers.joint.integrals import MOST_NODES
from symme.solvers.joint.kinks import find_kinks
from symme.solvers.joint.search import TensorSearch
from symme.solvers.joint.solution import JointSolution, box_of
from symme.storage.fields import Field

_SURFACE = (0, 0, 400, 200, 100)
"""By dimension, the points along each side of a drawing."""


class Marginal(Continuous, kind="marginal"):
    """One variable with the others integrated out; it has the methods of a frozen SciPy one."""

    exponent: TensorExponent
    grid: TensorGrid
    axis: int

    def __init__(self, exponent: TensorExponent, grid: TensorGrid, axis: int) -> None:
        self.__dict__.update(exponent=exponent, grid=grid, axis=axis)

    def support(self) -> tuple[float, float]:
        """The ends of the variable's interval."""
        return self.exponent.basis.box.sides[self.axis].floats()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.exponent, self.grid, self.axis)

    def __repr__(self) -> str:
        box = self.exponent.basis.box
        return f"<Marginal of {box.names[self.axis]}, from a density on {box}>"

    def _log_inside(self, x: Floats) -> Floats:
        return self._log_at(self._mesh.anchors.locate(x))

    def _log_at(self, nodes: Nodes) -> Floats:
        grid, count = self.grid, len(nodes.high)
        line = Line(nodes._replace(log_weight=np.zeros(count)), np.zeros(count, dtype=np.int64))
        others = tuple(i for i in range(len(grid.axes)) if i != self.axis)
        step, result = max(1, CHUNK * grid.axes[self.axis].size // grid.size), np.empty(count)
        with np.errstate(all="ignore"):
            for start in range(0, count, step):
                lines = list(grid.lines)
                lines[self.axis] = line.take(slice(start, start + step))
                logs = grid.log_mass(self.exponent, lines)
                peak = np.nan_to_num(logs.max(axis=others, keepdims=True))
                total = np.exp(np.maximum(logs - peak, -700)).sum(axis=others)
                result[start : start + step] = np.log(total) + peak.ravel()
        return result

    def _moment(self, order: int, centre: float, shift: float, scale: float) -> float:
        far = self._far_mean(lambda x: ((x - centre - shift) / scale) ** order)
        return super()._moment(order, centre, shift, scale) if far is None else far

    def _expect(
        self, function: Callable[[Floats], Floats], lower: float, upper: float, conditional: bool
    ) -> float:
        if (far := self._far_mean(function, lower, upper)) is None:
            return super()._expect(function, lower, upper, conditional)
        if not conditional:
            return far
        mass = self._expect(np.ones_like, lower, upper, False)
        return far / mass if mass else math.nan

    def _far_mean(
        self,
        function: Callable[[Floats], Floats],
        lower: float = -math.inf,
        upper: float = math.inf,
    ) -> float | None:
        """The integral over this range if it reaches past the grid's window; otherwise None."""

        def table(points: list[Coordinate]) -> Floats:
            x = points[self.axis].x
            inside, values = (lower <= x) & (x <= upper), np.zeros(x.shape)
            if inside.any():
                values[inside] = function(x[inside])
            return as_table([values, *(at.x for at in points)])[:1]

        basis = self.exponent.basis
        if grid_for(self.exponent, self.grid, table, None) is self.grid:
            return None
        own = symbol(basis.box.names[self.axis])
        ends = (rational(mpq(end)) for end in (lower, upper) if math.isfinite(end))
        kinks = find_kinks(basis.expansion, tuple(sympy.sign(own - end) for end in ends), basis.box)
        return whole_mean(self.exponent, self.grid, table, 1, kinks)[0]

    @functools.cached_property
    def _mesh(self) -> Mesh:
        anchors = self.grid.axes[self.axis].mesh.anchors
        side = self.exponent.basis.box.sides[self.axis]
        first, last = anchors.points[0], anchors.points[-1]
        outer = (
            max(side.lower, first - 2 * (last - first)),
            min(side.upper, last + 2 * (last - first)),
        )
        breaks = list(map(Break, anchors.points, anchors.origins))
        nearest = 1e-14 if self.exponent.basis.expansion.extras else 0.0
        mesh = mesh_between(sorted({*anchors.points, *outer}), breaks, nearest)
        own = self.grid.axes[self.axis]
        return mesh.split(np.full(len(mesh), 1 + own.size // (16 * len(anchors.points) - 16)))

    @classmethod
    def _record(cls) -> Field:
        from symme.distributions.joint_records import MARGINAL

        return MARGINAL


def surface_of(solution: JointSolution) -> tuple[Floats, Floats, Floats, Floats]:
    grid = solution.grid
    pair, lines = TensorGrid(grid.frame, grid.axes[:2]), []
    for axis in pair.axes:
        count = max(4, _SURFACE[len(grid.axes)] // (len(axis.mesh) * axis.pieces))
        lines.append(axis.line(Rule(np.linspace(1e-4, 1 - 1e-4, count), np.full(count, 1 / count))))
    with np.errstate(all="ignore"):
        mass = np.exp(grid.log_mass(solution.exponent, [*lines, *grid.lines[2:]]))
        mass = mass.reshape(*mass.shape[:2], -1).sum(axis=2)
        (x, y), logs = pair.place(lines, crossed=True)
        heights = mass / np.exp(logs)
        # A piece of no width takes the height of its neighbour, which lies at the same place.
        for step in (1, -1):
            view = heights[:, ::step]
            last = np.maximum.accumulate(np.isfinite(view) * np.arange(view.shape[1]), axis=1)
            view[:] = np.take_along_axis(view, last, axis=1)
    return x.x + 0 * mass, y.x + 0 * mass, np.nan_to_num(heights, posinf=0.0), mass


def marginal_of(problem: Problem, solution: JointSolution, axis: int) -> Marginal:
    if axis and (solution.grid.slides or solution.grid.frame.sheared):
        # On such a grid only the first variable has nodes of its own.
        box = box_of(problem)
        order = sorted(range(len(box)), key=lambda i: i != axis)
        turned: Any = Box(tuple(box.names[i] for i in order), tuple(box.sides[i] for i in order))
        with np.errstate(all="ignore"):
            solution, axis = TensorSearch(replace(problem, domain=turned)).solved(), 0
    # Errors that cancel in a mean over all the variables need not at one value of one.
    grid, nodes = solution.grid, solution.grid.lines[axis].nodes
    while grid.size <= MOST_NODES[len(grid.axes)]:
        rough, fine = (Marginal(solution.exponent, g, axis) for g in (grid, grid.checking()))
        first, second = (np.exp(each._log_at(nodes) + nodes.log_weight) for each in (rough, fine))
        if abs(first - second).max() <= max(1e-9, 10 * solution.diagnostics.error) * second.max():
            return Marginal(
                solution.exponent, grid.checking().with_axis(axis, grid.axes[axis]), axis
            )
        finer = (each.refined(np.ones(len(each.mesh), dtype=bool)) for each in grid.axes)
        grid = TensorGrid(grid.frame, tuple(finer)).with_axis(axis, grid.axes[axis])
    raise ConvergenceError("Two quadratures disagree on this marginal. Use draws from rvs instead.")
