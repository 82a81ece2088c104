"""The distribution of one variable of a joint density."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import sympy
from gmpy2 import mpq

from symme._core.numbers import Floats, Integers, rational
from symme.distributions.continuous import Continuous
from symme.distributions.discrete import Discrete
from symme.distributions.transformed import TanhMap
from symme.errors import ConvergenceError, Wording
from symme.problem.domains import Box, Points
from symme.problem.formulas import symbol
from symme.problem.quantity import Quantity
from symme.quadrature.mesh import Mesh, Nodes
from symme.quadrature.rules import Rule
from symme.quadrature.tensor import (
    CHUNK,
    Coordinate,
    Line,
    TensorGrid,
    as_table,
    mesh_between,
    replaced,
)
from symme.quadrature.tensor_sums import refine_until_accepted
from symme.solvers.joint.basis import TensorExponent
from symme.solvers.joint.dimensions import BY_DIMENSION, node_limit
from symme.solvers.joint.expectation import AGREEMENT, MAX_REFINEMENTS, grid_for, mean_on_support
from symme.solvers.joint.kinks import kinks_in
from symme.solvers.joint.layout import GridLayout
from symme.solvers.joint.search import TensorSearch
from symme.solvers.joint.solution import JointSolution
from symme.storage.fields import Field

_LEAST_LOG = -700
"""Terms further under their peak than this would underflow, which is slow."""

_ERROR_MARGIN = 10
"""Two rules need agree on a marginal only to this many times the error of the density."""

_NODES_PER_PANEL = 16
"""A marginal's mesh gets a panel for about this many nodes of the grid's axis."""

_DRAWING_INSET, _MIN_DRAWING_COUNT = 1e-4, 4
"""A drawing's points stop this share of a panel short of its ends, and number at least this."""

_TANH_KNOTS = np.array([0, 0.5, 1, 2, 4, 8, 20, 60, 380])
"""Arguments of tanh that end the panels of a warped marginal, out to where it underflows."""

_HEAVY_TANH_KNOTS = np.append(0.5, np.arange(0, 60, 1.5))
"""The same for heavy tails, in which x grows exponentially with the argument."""


class Marginal(Continuous, kind="marginal"):
    """One variable with the others integrated out; it has the methods of a frozen SciPy one.

    Examples
    --------
    >>> import symme
    >>> x = symme.solve({"x < y": 0.9}, {"x": (0, 1), "y": (0, 1)}).marginal("x")
    >>> print(f"{x.cdf(0.5):.4f}")
    0.7000
    """

    exponent: TensorExponent
    grid: TensorGrid
    axis: int

    def __init__(self, exponent: TensorExponent, grid: TensorGrid, axis: int) -> None:
        self.__dict__.update(exponent=exponent, grid=grid, axis=axis)

    def support(self) -> tuple[float, float]:
        """The ends of the variable's interval."""
        return self.exponent.basis.box.sides[self.axis].floats()

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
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
                lines = replaced(grid.lines, self.axis, line.take(slice(start, start + step)))
                logs = grid.log_mass(self.exponent, lines)
                peak = np.nan_to_num(logs.max(axis=others, keepdims=True))
                total = np.exp(np.maximum(logs - peak, _LEAST_LOG)).sum(axis=others)
                result[start : start + step] = np.log(total) + logs.max(axis=others)
        return result

    def _moment(self, order: int, centre: float, shift: float, scale: float) -> float:
        far = self._far_mean(lambda x: ((x - centre - shift) / scale) ** order)
        return super()._moment(order, centre, shift, scale) if far is None else far

    def _expect(self, function: Quantity, lower: float, upper: float, conditional: bool) -> float:
        if (far := self._far_mean(function, lower, upper)) is None:
            return super()._expect(function, lower, upper, conditional)
        if not conditional:
            return far
        mass = self._expect(Quantity(np.ones_like), lower, upper, False)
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
        if grid_for(self.exponent, self.grid, table) is self.grid:
            return None
        own = symbol(basis.box.names[self.axis])
        ends = (rational(mpq(end)) for end in (lower, upper) if math.isfinite(end))
        limits = tuple(sympy.sign(own - end) for end in ends)
        kinks = functools.partial(kinks_in, basis.expansion, limits, basis.box)
        return mean_on_support(self.exponent, self.grid, table, 1, kinks)[0]

    @functools.cached_property
    def _mesh(self) -> Mesh:
        """The axis's own panels, and one of twice the window's width on each open side."""
        basis, own = self.exponent.basis, self.grid.axes[self.axis]
        side, points = basis.box.sides[self.axis], own.mesh.anchors.points
        margin = 2 * (points[-1] - points[0])
        outer = max(side.lower, points[0] - margin), min(side.upper, points[-1] + margin)
        breaks = list(zip(points, own.mesh.anchors.origins, strict=True))
        nearest = GridLayout(basis.box, basis.expansion).nearest
        mesh = mesh_between(sorted({*points, *outer}), breaks, nearest)
        pieces = 1 + own.size // (_NODES_PER_PANEL * (len(points) - 1))
        return mesh.split(np.full(len(mesh), pieces))

    @classmethod
    def _record(cls) -> Field:
        from symme.distributions.joint_records import marginal_record

        def build(
            exponent: TensorExponent, grid: TensorGrid, axis: int, warp: TanhMap | None
        ) -> Continuous | Discrete:
            inner = Marginal(exponent, grid, axis)
            return of_its_kind(inner) if warp is None else WarpedMarginal(inner, warp)

        return marginal_record(build)


class WarpedMarginal(Continuous):
    """One variable of a `WarpedDensity`, with the methods of a frozen SciPy distribution."""

    _kind = "marginal"

    inner: Marginal
    warp: TanhMap

    def __init__(self, inner: Marginal, warp: TanhMap) -> None:
        self.__dict__.update(inner=inner, warp=warp)

    def support(self) -> tuple[float, float]:
        """The ends of the variable's interval."""
        return self.warp.lower, self.warp.upper

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), (self.inner, self.warp)

    def __repr__(self) -> str:
        name = self.inner.exponent.basis.box.names[self.inner.axis]
        return f"<WarpedMarginal of {name}, from {self.warp.lower:.6g} to {self.warp.upper:.6g}>"

    def _log_inside(self, x: Floats) -> Floats:
        return self.inner._log_inside(self.warp.inward(x)) + self.warp.log_rate(x)

    def _log_at(self, nodes: Nodes) -> Floats:
        return self._log_inside(nodes.x)

    @functools.cached_property
    def _mesh(self) -> Mesh:
        arguments = _HEAVY_TANH_KNOTS if self.warp.heavy else _TANH_KNOTS
        knots = np.clip(self.warp.at(np.append(-arguments, arguments)), *self.support())
        return mesh_between(sorted(map(mpq, set(knots.tolist()))))


class DiscreteMarginal(Discrete):
    """A discrete variable with the others summed out; it has the methods of a frozen SciPy one."""

    _kind = "marginal"

    inner: Marginal

    def __init__(self, inner: Marginal) -> None:
        self.__dict__.update(inner=inner)

    @functools.cached_property
    def _points(self) -> Floats:
        """Those in tails too light to count are left out."""
        return self.inner.grid.lines[self.inner.axis].nodes.x

    @functools.cached_property
    def _order(self) -> Integers:
        side = self.inner.exponent.basis.box.discrete[self.inner.axis]
        if not isinstance(side, Points):
            return np.arange(len(self._points))
        return side.order[np.searchsorted(side.values, self._points)].argsort().argsort()

    def support(self) -> tuple[float, float]:
        """The least and the greatest point."""
        return self.inner.support()

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), (self.inner,)

    def __repr__(self) -> str:
        return repr(self.inner)

    @functools.cached_property
    def _log_masses(self) -> Floats:
        return self.inner._log_at(self.inner.grid.lines[self.inner.axis].nodes)


def of_its_kind(marginal: Marginal) -> Marginal | DiscreteMarginal:
    is_discrete = marginal.grid.axes[marginal.axis].atoms is not None
    return DiscreteMarginal(marginal) if is_discrete else marginal


def surface_of(solution: JointSolution) -> tuple[Floats, Floats, Floats, Floats]:
    """The first two variables on a lattice, their density there, and the mass near each point."""
    grid = solution.grid
    pair, lines = TensorGrid(grid.frame, grid.axes[:2]), []
    for axis in pair.axes:
        panels = len(axis.mesh) * axis.pieces
        count = max(_MIN_DRAWING_COUNT, BY_DIMENSION[len(grid.axes)].surface_count // panels)
        shares = np.linspace(_DRAWING_INSET, 1 - _DRAWING_INSET, count)
        lines.append(axis.line(Rule(shares, np.full(count, 1 / count))))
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
    xs, ys = (np.broadcast_to(at.x, mass.shape).copy() for at in (x, y))
    return xs, ys, np.nan_to_num(heights, posinf=0.0), mass


def marginal_of(solution: JointSolution, axis: int) -> Marginal:
    """The marginal, on a grid that is refined along the other axes until a second rule agrees.

    The solution's own grid may not do: errors that cancel in a mean over all the variables need
    not cancel at one value of one.
    """
    box, grid = solution.problem.box, solution.grid
    if axis and axis not in box.discrete and (grid.slides or grid.frame.sheared):
        # On such a grid only the first variable has nodes of its own, so solve with this one first.
        order = sorted(range(len(box)), key=lambda i: i != axis)
        turned = Box(tuple(box.names[i] for i in order), tuple(box.sides[i] for i in order))
        with np.errstate(all="ignore"):
            solution, axis = TensorSearch(replace(solution.problem, domain=turned)).solve(), 0
    exponent, first = solution.exponent, solution.grid
    own, nodes = first.axes[axis], first.lines[axis].nodes
    tolerance = max(AGREEMENT, _ERROR_MARGIN * solution.diagnostics.error)

    def masses(grid: TensorGrid) -> Floats:
        return np.exp(Marginal(exponent, grid, axis)._log_at(nodes) + nodes.log_weight)

    def attempt(grid: TensorGrid) -> Marginal | TensorGrid:
        coarse, fine = masses(grid), masses(grid.checking())
        if abs(coarse - fine).max() <= tolerance * fine.max():
            return Marginal(exponent, grid.checking().with_axis(axis, own), axis)
        return grid.refined().with_axis(axis, own)

    max_nodes = node_limit(first)
    found: Marginal | None = refine_until_accepted(first, attempt, max_nodes, MAX_REFINEMENTS)
    if found is None:
        advice = Wording("Use draws from rvs instead.", "Use random draws instead.")
        raise ConvergenceError("Two quadratures disagree on this marginal. ", advice)
    return found
