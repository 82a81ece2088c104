"""Quadrature on a box: the product of a mesh for each axis.

In a sheared frame the walls of the box, like a kink such as that of abs(x - y), lie across the
axes. A later axis then slides: its mesh is laid afresh between the walls, for each earlier point.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from gmpy2 import mpq

from symme._core.numbers import Exact, Floats, Integers
from symme.problem.breakpoints import Break
from symme.quadrature.mesh import Anchors, Mesh, Nodes
from symme.quadrature.rules import Rule, gauss

_MOST_COUNT = 128
_GRADES = (1e-150, 1e-40, 1e-12, 1e-4, 0.1)
"""The ends of the panels beside a singular point, as shares of the way to the next knot."""


CHUNK = 1 << 19


class Coordinate(NamedTuple):
    """One variable at some points, in a shape that broadcasts against the others."""

    v: Floats
    x: Floats
    nodes: Nodes | None = None
    """The same points, flat, if they are on a mesh: these come closer to a singular point."""


def lifted(values: Any, axis: int, dimension: int) -> Any:
    """A flat array laid along one axis of a grid."""
    return values.reshape([-1 if i == axis else 1 for i in range(dimension)])


@dataclass(frozen=True, eq=False)
class Frame:
    """The coordinates v = shear·(x - centre), and u = v / scale."""

    centre: Floats
    scale: Floats
    shear: Floats
    """Lower triangular with a unit diagonal, so that volumes are kept."""

    @functools.cached_property
    def sheared(self) -> bool:
        return bool(np.count_nonzero(self.shear) > len(self.shear))

    @functools.cached_property
    def unshear(self) -> Floats:
        return invert_unit_triangle(self.shear)


def invert_unit_triangle(triangle: Floats) -> Floats:
    inverse = np.eye(len(triangle))
    for i in range(1, len(inverse)):
        inverse[i, :i] = -triangle[i, :i] @ inverse[:i, :i]
    return inverse


def as_table(values: list[Floats]) -> Floats:
    """Arrays that broadcast, as the rows of a table."""
    return np.reshape(np.broadcast_arrays(*values), (len(values), -1))


class LogDensity(Protocol):
    @property
    def tensor(self) -> Floats: ...

    def at(self, points: Sequence[Coordinate]) -> Floats: ...


class Cuts(Protocol):
    @property
    def formulas(self) -> tuple[Any, ...]: ...

    def __call__(self, earlier: list[Floats]) -> Floats: ...


class Line(NamedTuple):
    """Nodes along an axis, and the piece between two cuts that each is to lie in."""

    nodes: Nodes
    piece: Integers

    def take(self, chosen: Any) -> "Line":
        return Line(self.nodes.take(chosen), self.piece[chosen])


@dataclass(frozen=True, eq=False)
class Axis:
    mesh: Mesh
    """Panels in centre + v, which is x itself unless the frame is sheared."""
    count: int
    """The nodes on each panel."""
    walls: tuple[float, float] | None = None
    """If the axis slides, the ends of the box in x - centre."""
    cuts: Cuts | None = None
    """From the earlier variables, this one's value (a row) at each kink or jump."""
    rule: Callable[[int], Rule] = gauss

    @property
    def cut_formulas(self) -> tuple[Any, ...]:
        return self.cuts.formulas if self.cuts else ()

    @property
    def pieces(self) -> int:
        return len(self.cut_formulas) + 1

    @property
    def size(self) -> int:
        return self.pieces * len(self.mesh) * self.count

    def line(self, rule: Rule | None = None) -> Line:
        nodes = self.mesh.nodes(rule or self.rule(self.count))
        index = np.arange(self.pieces * len(nodes.high))
        line = Line(nodes, index // len(nodes.high))
        return line if self.pieces == 1 else Line(nodes.take(index % len(nodes.high)), line.piece)

    def checking(self) -> "Axis":
        """A finer rule. One of two rules of unlike parity has no node at the middle."""
        return replace(self, count=self.count + (self.count // 8 | 1) + 2)

    def refined(self, rough: Any) -> "Axis":
        """With more nodes on every panel or, if few are rough, with those halved."""
        if rough.mean() > 0.4 and self.count < (_MOST_COUNT if len(self.mesh) == 1 else 40):
            return replace(self, count=4 * math.ceil(self.count / 3))
        count = self.count if self.count <= 64 else self.count * 2 // 3
        return replace(self, mesh=self.mesh.split(1 + (rough & self.mesh.divisible())), count=count)

    def window(self, centre: float) -> tuple[float, float]:
        """The ends of the mesh, in v."""
        points = self.mesh.anchors.points
        return float(points[0] - mpq(centre)), float(points[-1] - mpq(centre))


def mesh_between(knots: Sequence[Exact], breaks: Sequence[Break], nearest: float) -> Mesh:
    """Panels between the knots and the breaks among them, which stop `nearest` a singular one."""
    origins = dict.fromkeys(knots) | {
        each.point: each.origin for each in breaks if knots[0] <= each.point <= knots[-1]
    }
    points = sorted(origins)
    panels: list[tuple[int, float, float, int]] = []
    for index, (left, right) in enumerate(itertools.pairwise(points)):
        width = float(right - left)
        graded = [origins[left] is not None, origins[right] is not None]
        if not any(graded):
            panels.append((index, 0.0, width, 0))
        for side in np.flatnonzero(graded).tolist():
            least = max(nearest * abs(float(points[index + side])), _GRADES[0] * width)
            edges = [least, *(width * g for g in _GRADES if width * g > 100 * least)]
            edges.append(width / sum(graded))
            pairs = [(a, b, -int(a == least)) for a, b in itertools.pairwise(edges)]
            mirrored = [(-b, -a, -cut) for a, b, cut in pairs[::-1]]
            panels += [(index + side, *panel) for panel in (mirrored if side else pairs)]
    anchors = Anchors(tuple(points), tuple(origins[point] for point in points))
    return Mesh(anchors, *map(np.array, zip(*panels, strict=True)))


@dataclass(frozen=True, eq=False)
class TensorGrid:
    frame: Frame
    axes: tuple[Axis, ...]

    @functools.cached_property
    def lines(self) -> list[Line]:
        return [axis.line() for axis in self.axes]

    @property
    def slides(self) -> bool:
        return any(axis.walls for axis in self.axes)

    @property
    def size(self) -> int:
        return math.prod(axis.size for axis in self.axes)

    @property
    def knots(self) -> list[list[Exact]]:
        return [list(axis.mesh.anchors.points) for axis in self.axes]

    def checking(self) -> "TensorGrid":
        return TensorGrid(self.frame, tuple(axis.checking() for axis in self.axes))

    def with_axis(self, index: int, axis: Axis) -> "TensorGrid":
        return TensorGrid(self.frame, (*self.axes[:index], axis, *self.axes[index + 1 :]))

    def coordinate(self, axis: int, line: Line) -> Coordinate:
        """For an axis that neither slides nor is sheared, or for its v alone."""
        nodes = line.nodes
        return Coordinate((nodes.high - self.frame.centre[axis]) + nodes.low, nodes.x, nodes)

    def place(self, lines: Sequence[Line], crossed: bool) -> tuple[list[Coordinate], Floats]:
        """The points and their log weights: all combinations of the nodes, or the nth of each."""
        frame, logs = self.frame, np.zeros(())
        points: list[Coordinate] = []
        offsets: list[Floats] = []
        for i, (axis, line) in enumerate(zip(self.axes, lines, strict=True)):
            v, x, nodes = self.coordinate(i, line)
            log_weight, piece = line.nodes.log_weight, line.piece
            if crossed:
                v, x, log_weight, piece = (
                    lifted(part, i, len(lines)) for part in (v, x, log_weight, piece)
                )
            drift = sum(-frame.shear[i, j] * offsets[j] for j in range(i) if frame.shear[i, j])
            if axis.walls:
                first, last = axis.window(frame.centre[i])
                lower, upper = (np.clip(wall - drift, first, last) for wall in axis.walls)
                found = axis.cuts([at.x for at in points]) if axis.cuts else ()
                cuts = [
                    np.fmin(np.fmax(cut - frame.centre[i] - drift, lower), upper) for cut in found
                ]
                ends = np.sort(np.broadcast_arrays(lower, *cuts, upper), axis=0)
                start = sum((piece == j) * end for j, end in enumerate(ends[:-1]))
                stop = sum((piece == j) * end for j, end in enumerate(ends[1:]))
                stretch = (stop - start) / (last - first)
                v = start + (v - first) * stretch
                with np.errstate(divide="ignore"):  # a piece between two cuts may be empty
                    log_weight = log_weight + np.log(stretch)
            offsets.append(v + drift)
            if axis.walls or frame.sheared:
                x, nodes = frame.centre[i] + offsets[i], None
            points.append(Coordinate(v, x, nodes))
            logs = logs + log_weight
        return points, logs

    def chunks(
        self, width: int = 1, lines: Sequence[Line] | None = None
    ) -> Iterator[tuple[list[Coordinate], Floats]]:
        """The points and log weights in order, a few at a time if each needs `width` numbers."""
        lines = lines or self.lines
        sizes, room, slices = [len(line.piece) for line in lines], max(CHUNK // width, 1), []
        for size in sizes[::-1]:
            slices.append([slice(start, start + room) for start in range(0, size, room)])
            room = max(room // size, 1)
        for chosen in itertools.product(*slices[::-1]):
            yield self.place(list(map(Line.take, lines, chosen)), crossed=True)

    def log_mass(self, exponent: LogDensity, lines: Sequence[Line] | None = None) -> Floats:
        """The logarithm of the mass at every node."""
        lines = lines or self.lines
        result = np.empty([len(line.piece) for line in lines])
        flat, start = result.reshape(-1), 0
        for points, logs in self.chunks(len(exponent.tensor), lines):
            flat[start : start + logs.size] = weighed(logs, exponent.at(points)).ravel()
            start += logs.size
        return result


def weighed(logs: Floats, values: Floats) -> Floats:
    """logs - values. A piece of no width has no mass, whatever a formula does there."""
    return np.where(logs == -math.inf, logs, logs - values)
