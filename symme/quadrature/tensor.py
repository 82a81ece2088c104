"""Quadrature on a box: the tensor product of a mesh for each axis.

In a sheared frame the walls of the box, like a kink such as that of abs(x - y), lie across the
axes. A later axis then slides: its mesh is stretched between the walls, for each earlier point.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeVar

import numpy as np
from gmpy2 import mpq
from numpy.typing import NDArray

from symme._core.numbers import Exact, Floats, Integers, Mask
from symme.quadrature.mesh import Anchors, Mesh, Nodes
from symme.quadrature.rules import Rule, gauss

if TYPE_CHECKING:
    from sympy import Expr

Item = TypeVar("Item")
Scalar = TypeVar("Scalar", bound=np.generic)

CHUNK = 1 << 19
"""The most entries of a table that are held at once."""

MAX_COUNT, _MAX_COUNT_OF_MANY = 128, 40
"""The nodes on a panel past which it is halved instead: if it is alone, and if it is not."""

_MOSTLY_ROUGH = 0.4
"""If over this share of the panels is too coarse, more nodes on all cost less than halving."""

_SPARE_COUNT = 64
"""A panel with more nodes than this needs only two thirds of them on each half."""

_GRADES = (1e-150, 1e-40, 1e-12, 1e-4, 0.1)
"""The ends of the panels beside a singular point, as shares of the way to the next knot."""

_MIN_GRADE_RATIO = 100
"""The panel nearest to a singular point spans at least this ratio of distances."""

_INSET = 1e-9
"""A lattice stops this share of a panel short of its ends, where a formula may jump."""


class Coordinate(NamedTuple):
    """One variable at some points, in a shape that broadcasts against the other variables."""

    v: Floats
    x: Floats
    nodes: Nodes | None = None
    """The same points, flat, if they are on a mesh: these come closer to a singular point."""


class GridExponent(Protocol):
    """-log f, as a grid needs it."""

    @property
    def width(self) -> int:
        """How many numbers an evaluation holds for each point."""

    @property
    def degrees(self) -> tuple[int, ...]:
        """For each axis, the highest power whose mean must be accurate."""

    def at(self, points: Sequence[Coordinate]) -> Floats: ...


class Cuts(Protocol):
    """The values of one variable at which the integrand has a kink or a jump."""

    @property
    def formulas(self) -> tuple["Expr", ...]:
        """The values, as formulas in the earlier variables."""

    def __call__(self, earlier: list[Floats]) -> Floats:
        """The values (rows), where the earlier variables have these values."""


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

    def locate(self, rows: Floats) -> list[Coordinate]:
        """The coordinates of the points x that are these rows."""
        v = self.shear @ (rows.T - self.centre[:, None])
        return list(map(Coordinate, v, rows.T))


class Line(NamedTuple):
    """Nodes along an axis, and the piece between two cuts that each is to lie in."""

    nodes: Nodes
    piece: Integers

    def take(self, chosen: slice | Mask | Integers) -> "Line":
        return Line(self.nodes.take(chosen), self.piece[chosen])


@dataclass(frozen=True, eq=False)
class Axis:
    """A mesh with a rule on each panel. The cuts divide it into pieces, each with all the nodes."""

    mesh: Mesh
    """Panels in centre + v, which is x itself unless the frame is sheared."""
    count: int
    """The nodes on each panel."""
    walls: tuple[float, float] | None = None
    """If the axis slides, the ends of the box in x - centre."""
    cuts: Cuts | None = None
    rule: Callable[[int], Rule] = gauss
    blurred: float = 0.0
    """How near to the ends of the mesh a function's values are lost to rounding."""
    atoms: Floats | None = None
    """For a discrete variable, its points on the mesh's one panel. They are an exact rule."""

    @property
    def cut_formulas(self) -> tuple["Expr", ...]:
        return self.cuts.formulas if self.cuts else ()

    @property
    def pieces(self) -> int:
        return len(self.cut_formulas) + 1

    @property
    def size(self) -> int:
        return self.pieces * len(self.mesh) * self.count

    def line(self, rule: Rule | None = None) -> Line:
        if self.atoms is not None:
            return Line(self.mesh.anchors.locate(self.atoms), np.zeros(self.count, np.int64))
        nodes = self.mesh.nodes(rule or self.rule(self.count))
        piece, node = np.divmod(np.arange(self.pieces * len(nodes.high)), len(nodes.high))
        return Line(nodes.take(node) if self.cuts else nodes, piece)

    def lattice(self, count: int) -> Line:
        """Evenly spaced points from end to end of each panel, for bounding a function."""
        return self.line(Rule(np.linspace(_INSET, 1 - _INSET, count), np.ones(count)))

    def checking(self) -> "Axis":
        """A finer rule. Its parity differs, so that one of the two has no node at the middle."""
        if self.atoms is not None:
            return self
        odd_step = (self.count // 8 | 1) + 2
        return replace(self, count=self.count + odd_step)

    def refined(self, rough: Mask | None = None) -> "Axis":
        """With more nodes on every panel or, if few are rough, with those halved."""
        if rough is None:
            rough = np.ones(len(self.mesh), dtype=bool)
        if not rough.any() or self.atoms is not None:
            return self
        max_count = MAX_COUNT if len(self.mesh) == 1 else _MAX_COUNT_OF_MANY
        if rough.mean() > _MOSTLY_ROUGH and self.count < max_count:
            return replace(self, count=4 * math.ceil(self.count / 3))
        count = self.count if self.count <= _SPARE_COUNT else self.count * 2 // 3
        return replace(self, mesh=self.mesh.split(1 + (rough & self.mesh.divisible())), count=count)

    def window(self, centre: float) -> tuple[float, float]:
        """The ends of the mesh, in v."""
        points = self.mesh.anchors.points
        return float(points[0] - mpq(centre)), float(points[-1] - mpq(centre))

    def last_nodes(self) -> Mask:
        """The nodes nearest to singular points, past which the mesh is cut off."""
        last = np.zeros((self.pieces, len(self.mesh), self.count), dtype=bool)
        last[:, self.mesh.cut < 0, 0] = True
        last[:, self.mesh.cut > 0, -1] = True
        x, ends = self.line().nodes.x, self.mesh.anchors.pairs[[0, -1], 0]
        return last.ravel() | (abs(x[:, None] - ends).min(axis=1) < self.blurred)


@dataclass(frozen=True, eq=False)
class TensorGrid:
    """Every combination of a node from each axis."""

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
        """The same panels with finer rules, to confirm what was found on this grid."""
        return TensorGrid(self.frame, tuple(axis.checking() for axis in self.axes))

    def refined(self, rough: Sequence[Mask] | None = None) -> "TensorGrid":
        """Refined on the panels that are marked for each axis; by default, on all."""
        marks = [None] * len(self.axes) if rough is None else rough
        return TensorGrid(self.frame, tuple(map(Axis.refined, self.axes, marks)))

    def with_axis(self, index: int, axis: Axis) -> "TensorGrid":
        return TensorGrid(self.frame, tuple(replaced(self.axes, index, axis)))

    def coordinate(self, axis: int, line: Line) -> Coordinate:
        """The line's points before any sliding. Their x is right only if there is no shear."""
        nodes = line.nodes
        return Coordinate((nodes.high - self.frame.centre[axis]) + nodes.low, nodes.x, nodes)

    def place(self, lines: Sequence[Line], crossed: bool) -> tuple[list[Coordinate], Floats]:
        """The points and their log weights: all combinations of the nodes, or the nth of each."""
        frame, log_weights = self.frame, np.zeros(())
        points: list[Coordinate] = []
        offsets: list[Floats] = []
        for i, (axis, line) in enumerate(zip(self.axes, lines, strict=True)):
            v, x, nodes = self.coordinate(i, line)
            log_weight, piece = line.nodes.log_weight, line.piece
            if crossed:
                v, x, log_weight = (along_axis(part, i, len(lines)) for part in (v, x, log_weight))
                piece = along_axis(piece, i, len(lines))
            drift = sum(-frame.shear[i, j] * offsets[j] for j in range(i) if frame.shear[i, j])
            if axis.walls:
                first, last = axis.window(frame.centre[i])
                lower, upper = (np.clip(wall - drift, first, last) for wall in axis.walls)
                found = axis.cuts([at.x for at in points]) if axis.cuts else ()
                cuts = [cut - frame.centre[i] - drift for cut in found]
                start, stop = _ends_of_piece(piece, lower, cuts, upper)
                stretch = (stop - start) / (last - first)
                v = start + (v - first) * stretch
                with np.errstate(divide="ignore"):  # a piece between two cuts may be empty
                    log_weight = log_weight + np.log(stretch)
            offsets.append(v + drift)
            if axis.walls or frame.shear[i, :i].any():
                x, nodes = frame.centre[i] + offsets[i], None
            points.append(Coordinate(v, x, nodes))
            log_weights = log_weights + log_weight
        return points, log_weights

    def chunks(
        self, width: int = 1, lines: Sequence[Line] | None = None
    ) -> Iterator[tuple[list[Coordinate], Floats]]:
        """The points and log weights in order, a few at a time if each needs `width` numbers."""
        lines = lines or self.lines
        room = max(CHUNK // width, 1)
        slices = []
        for line in reversed(lines):
            size = len(line.piece)
            slices.append([slice(start, start + room) for start in range(0, size, room)])
            room = max(room // size, 1)
        for chosen in itertools.product(*reversed(slices)):
            yield self.place(list(map(Line.take, lines, chosen)), crossed=True)

    def log_mass(self, exponent: GridExponent, lines: Sequence[Line] | None = None) -> Floats:
        """The logarithm of the mass at every node."""
        lines = lines or self.lines
        result = np.empty([len(line.piece) for line in lines])
        flat, start = result.reshape(-1), 0
        # On a product grid, the tables of the last axis are shared by all its lines.
        for points, log_weights in self.chunks(exponent.width if self.slides else 2, lines):
            stop = start + log_weights.size
            flat[start:stop] = log_mass_at(exponent, points, log_weights).ravel()
            start = stop
        return result


def log_mass_at(exponent: GridExponent, points: list[Coordinate], log_weights: Floats) -> Floats:
    """log(weight·f). A piece of no width has no mass, whatever a formula does there."""
    logs = log_weights - exponent.at(points)
    return (
        logs
        if log_weights.min() > -math.inf
        else np.where(log_weights > -math.inf, logs, -math.inf)
    )


def mesh_between(
    knots: Sequence[Exact],
    breaks: Sequence[tuple[Exact, "Expr | None"]] = (),
    nearest: float = 0.0,
) -> Mesh:
    """Panels between the knots and the breaks among them, graded towards any singular break.

    A break is a point and, if it is singular, its SymPy form. The panels stop short of such a point
    by `nearest` times its magnitude.
    """
    origins: dict[Exact, Expr | None] = dict.fromkeys(knots)
    origins |= {point: origin for point, origin in breaks if knots[0] <= point <= knots[-1]}
    points = sorted(origins)
    panels = []
    for index, (left, right) in enumerate(itertools.pairwise(points)):
        width = float(right - left)
        from_left, from_right = origins[left] is not None, origins[right] is not None
        length = width / 2 if from_left and from_right else width
        if not (from_left or from_right):
            panels.append((index, 0.0, width, 0))
        if from_left:
            graded = _graded(nearest * abs(float(left)), length, width)
            panels += [(index, near, far, -cut) for near, far, cut in graded]
        if from_right:
            graded = _graded(nearest * abs(float(right)), length, width)
            panels += [(index + 1, -far, -near, cut) for near, far, cut in reversed(graded)]
    anchors = Anchors(tuple(points), tuple(origins[point] for point in points))
    return Mesh.from_panels(anchors, panels)


def discrete_axis(mesh: Mesh, between: Callable[[float, float], Floats]) -> Axis:
    """The axis whose nodes are the points that `between` gives for the ends of this mesh."""
    atoms = between(*mesh.anchors.pairs[[0, -1], 0])
    return Axis(mesh, len(atoms), atoms=atoms)


def _graded(nearest: float, length: float, width: float) -> list[tuple[float, float, int]]:
    """Each panel's two distances from a singular point, and 1 for the panel that is cut off."""
    nearest = max(nearest, _GRADES[0] * width)
    between = [width * grade for grade in _GRADES if width * grade > _MIN_GRADE_RATIO * nearest]
    pairs = itertools.pairwise([nearest, *between, length])
    return [(near, far, int(near == nearest)) for near, far in pairs]


def _ends_of_piece(
    piece: Integers, lower: Floats, cuts: list[Floats], upper: Floats
) -> tuple[Floats, Floats]:
    """Where each node's piece starts and stops. A cut that is NaN leaves an empty piece."""
    within = [np.fmin(np.fmax(cut, lower), upper) for cut in cuts]
    ends = np.sort(np.broadcast_arrays(lower, *within, upper), axis=0)
    start = sum((piece == j) * end for j, end in enumerate(ends[:-1]))
    stop = sum((piece == j) * end for j, end in enumerate(ends[1:]))
    return np.asarray(start), np.asarray(stop)


def along_axis(values: NDArray[Scalar], axis: int, dimension: int) -> NDArray[Scalar]:
    """A flat array laid along one axis of a grid."""
    return values.reshape([-1 if i == axis else 1 for i in range(dimension)])


def as_table(values: Sequence[Floats]) -> Floats:
    """Arrays that broadcast, as the rows of a table."""
    return np.reshape(np.broadcast_arrays(*values), (len(values), -1))


def replaced(items: Sequence[Item], index: int, item: Item) -> list[Item]:
    return [*items[:index], item, *items[index + 1 :]]


def invert_unit_triangle(triangle: Floats) -> Floats:
    """By forward substitution, which keeps the zeros and the unit diagonal exact."""
    inverse = np.eye(len(triangle))
    for i in range(1, len(inverse)):
        inverse[i, :i] = -triangle[i, :i] @ inverse[:i, :i]
    return inverse
