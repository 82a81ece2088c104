"""Where to put the nodes: a frame and a window about the mass, cut at the formulas' kinks."""

import contextlib
import functools
import itertools
import math
from dataclasses import dataclass

import numpy as np
import sympy
from gmpy2 import mpq

from symme._core.numbers import (
    ONE,
    ZERO,
    Exact,
    Floats,
    Mask,
    is_infinite,
    rational,
    to_float,
    to_floats,
)
from symme.errors import ConvergenceError, InputError
from symme.feasibility.moment_matrix import exact_ldl, known_means
from symme.problem.domains import Box, Points, Support
from symme.problem.enclosures import enclose
from symme.problem.formulas import symbol
from symme.problem.limits import MAX_POINTS
from symme.problem.problem import Problem
from symme.problem.subdivision import Cells
from symme.problem.terms import Expansion, closure, moved
from symme.quadrature.tensor import (
    Axis,
    Frame,
    TensorGrid,
    discrete_axis,
    invert_unit_triangle,
    mesh_between,
)
from symme.solvers.joint.bounds import FEW_POINTS, ends_of, shells
from symme.solvers.joint.dimensions import BY_DIMENSION
from symme.solvers.joint.kinks import FormulaCuts, Kinks, KinksIn, find_kinks, kinks_in

Knots = list[list[Exact]]
"""For each axis, points that end panels, in centre + v. The first and last bound the window."""

WINDOW = 10.0
"""The standard deviations about the mean that the first grid covers."""

SPREAD = 3.5
"""The standard deviations from the centre at which a Chebyshev polynomial's argument is ±1."""

_THIN = 0.5
"""A mass is sheared if the earlier variables leave under this share of one's deviation."""

_NEAR_WALL = 5.0
"""A mass lies against a wall that is within this many standard deviations of its mean."""

_SNAP = 1 / 8
"""A window that ends within this share of its width from a wall is extended to the wall."""

_FLOAT_GAP = 1e-14
"""The relative distance under which a float x cannot be told from a wall or a singular point."""

_MIN_SCALE, _MAX_SCALE = 1e-150, 1e150
"""Past these a variance is no float."""

_SCALE_BITS, _CENTRE_BITS = 6, 8
"""A frame's scale and centre keep this many bits of the scale, so exact arithmetic is quick."""

_TRIMMED_DEPTH = 50
"""A window may be trimmed of nodes whose log mass is under minus this."""

_STEEP = 4
"""A cut is steep if, over the earlier variables, it moves by this many widths of the window."""

_MIN_COUNT, _SHARED_COUNT = 8, 24
"""A panel gets at least the first number of nodes, plus the second over the number of variables."""


@dataclass(frozen=True, eq=False)
class Ellipsoid:
    """A mean and a covariance: x = mean + unshear·v, where the v are uncorrelated."""

    mean: Floats
    unshear: Floats
    deviations: Floats
    """The standard deviations of the v."""

    @classmethod
    def from_cholesky(cls, mean: Floats, factor: Floats) -> "Ellipsoid":
        """From a lower triangular L such that L·Lᵀ is the covariance."""
        return cls(mean, factor / np.diag(factor), abs(np.diag(factor)))

    @property
    def marginal_deviations(self) -> Floats:
        """The standard deviations of the x."""
        return np.hypot.reduce(self.unshear * self.deviations, axis=1)

    def along(self, frame: Frame) -> tuple[Floats, Floats]:
        """The mean and the standard deviation of each of the frame's v."""
        root = frame.shear @ self.unshear * self.deviations
        return frame.shear @ (self.mean - frame.centre), np.hypot.reduce(root, axis=1)


def stated_ellipsoid(problem: Problem, expansion: Expansion) -> tuple[Ellipsoid, bool]:
    """The mean and covariance from the values, guessed where need be, and whether all are known."""
    means, size = known_means(problem, expansion, 2), len(problem.box)
    units = [moved((0,) * size, axis, 1) for axis in range(size)]
    stated = [(means.get(unit), means.get(moved(unit, i, 1))) for i, unit in enumerate(units)]
    guesses = (_mean_and_variance(s, *m) for s, m in zip(problem.box.sides, stated, strict=True))
    mean, variances, known = zip(*guesses, strict=True)
    covariance = np.full((size, size), ZERO, dtype=object)
    np.fill_diagonal(covariance, variances)
    for i, j in itertools.combinations(range(size), 2):
        if known[i] and known[j] and (mixed := moved(units[i], j, 1)) in means:
            covariance[i, j] = covariance[j, i] = means[mixed] - mean[i] * mean[j]
    lower, pivots = exact_ldl(covariance)
    is_definite = pivots[-1] > 0
    unshear = to_floats(lower) if is_definite else np.eye(size)
    deviations = np.sqrt(to_floats(np.array(pivots if is_definite else variances)))
    centre = np.array([to_float(value) for value in mean])
    if not (deviations.min() > _MIN_SCALE and max(*deviations, *abs(centre)) < _MAX_SCALE):
        raise InputError("The density is too narrow or too wide for floats. Rescale the variables.")
    all_stated = len(means) == math.comb(size + 2, 2) and problem.targets.noise is None
    return Ellipsoid(centre, unshear, deviations), is_definite and all(known) and all_stated


def _mean_and_variance(
    side: Support, first: Exact | None, second: Exact | None
) -> tuple[Exact, Exact, bool]:
    """From E[x] and E[x²] where those are stated and possible; and whether both were stated."""
    ends = [end for end in (side.lower, side.upper) if not is_infinite(end)]
    if first is not None and side.lower < first < side.upper:
        mean = first
    elif side.bounded:
        mean, second = (side.lower + side.upper) / 2, None
    elif ends:
        mean, second = side.upper - 1 if is_infinite(side.lower) else side.lower + 1, None
    else:
        mean = ZERO
    if second is not None and second > mean**2:
        return mean, second - mean**2, first is not None
    return mean, min((abs(mean - end) for end in ends), default=ONE) ** 2, False


@dataclass(frozen=True, eq=False)
class GridLayout:
    """It makes the frames, windows and grids for some constraints on a box."""

    box: Box
    expansion: Expansion
    kinks: KinksIn | None = None
    """Where panels are to end; by default, at the kinks and peaks of the constraints."""

    def frame(self, mass: Ellipsoid, upright: bool = False) -> Frame:
        """If `upright`, a mass that lies against a wall is sheared only when extremely thin."""
        lower, upper = ends_of(self.box)
        below, above, deviations = mass.mean - lower, upper - mass.mean, mass.marginal_deviations
        deviations, thin = np.maximum(deviations, self._gaps[0] / 2), _THIN
        if upright and (np.minimum(below, above) < _NEAR_WALL * deviations).any():
            thin = BY_DIMENSION[len(self.box)].thin_at_walls
        own = np.maximum(mass.deviations, self._gaps[0] / 2)
        if (own < thin * deviations).any() and self._may_shear():
            return Frame(mass.mean, _few_bits(SPREAD * own), invert_unit_triangle(mass.unshear))
        below, above = np.minimum(SPREAD * deviations, [below, above])
        scale = _few_bits(np.maximum((below + above) / 2, deviations))
        unit = 2.0 ** np.floor(np.log2(scale) - _CENTRE_BITS)
        centre = np.round((mass.mean + (above - below) / 2) / unit) * unit
        return Frame(centre, scale, np.eye(len(self.box)))

    def window(self, frame: Frame, mass: Ellipsoid) -> Knots:
        """The first window for this mass."""
        middle, deviations = mass.along(frame)
        reach = WINDOW * np.maximum(deviations, self._gaps[1])
        for axis, side in self.box.discrete.items():
            if isinstance(side, Points) and len(side.values) <= FEW_POINTS:
                reach[axis] = 2 * np.ptp(side.floats())
        ends = middle + np.outer([-1, 1], reach)
        return [self.clipped(frame, axis, *pair) for axis, pair in enumerate(ends.T.tolist())]

    def clipped(self, frame: Frame, axis: int, lower: float, upper: float) -> list[Exact]:
        """These ends in v as knots, moved to the limits of the box if past them or near."""
        centre, near = mpq(frame.centre[axis]), (upper - lower) * _SNAP
        first, last = self.limits(frame)[:, axis]
        side = self.box.sides[axis]
        ends = [side.lower, side.upper]
        if frame.shear[axis, :axis].any():
            ends = [end if math.isinf(end) else centre + mpq(end) for end in (first, last)]
        return [
            ends[0] if lower - near < first else centre + mpq(lower),
            ends[1] if upper + near > last else centre + mpq(upper),
        ]

    def open_sides(self, frame: Frame, knots: Knots) -> Mask:
        """Whether the box goes on past each lower and each upper end of the window, as two rows."""
        window = window_of(frame, knots)
        return ~(abs(window - self.limits(frame)) <= _FLOAT_GAP * abs(window))

    def beyond(self, frame: Frame, knots: Knots, radius: float) -> tuple[Floats, Floats]:
        """Cells that fill the box outside the window, or `radius` scales where it has no end."""
        window, limits = window_of(frame, knots), self.limits(frame)
        far = np.where(np.isinf(limits), np.outer([-radius, radius], frame.scale) + window, limits)
        return shells(window, np.where(self.open_sides(frame, knots), far, window))

    def widened(self, frame: Frame, knots: Knots, sides: Mask, share: float = 0.5) -> Knots:
        """With a panel of this share of the window's width added on each of these sides."""
        window = window_of(frame, knots)
        wider = window + np.outer([-share, share], window[1] - window[0])
        return [
            sorted({*own, *itertools.compress(self.clipped(frame, i, *wider[:, i]), sides[:, i])})
            for i, own in enumerate(knots)
        ]

    def trimmed(self, grid: TensorGrid, log_mass: Floats) -> Knots:
        """The grid's window, with each open side drawn in to the first node that is very light."""
        frame, knots = grid.frame, []
        window, is_open = window_of(frame, grid.knots), self.open_sides(frame, grid.knots)
        for i, (own, line) in enumerate(zip(grid.knots, grid.lines, strict=True)):
            peaks = np.moveaxis(log_mass, i, 0).reshape(len(line.piece), -1).max(axis=1)
            heavy = np.flatnonzero(peaks > -_TRIMMED_DEPTH)
            v = np.concatenate([window[:1, i], grid.coordinate(i, line).v, window[1:, i]])
            movable = is_open[:, i] & (i not in self.box.discrete)
            drawn = (mpq(frame.centre[i]) + mpq(at) for at in v[[heavy[0], heavy[-1] + 2]])
            knots.append(
                [
                    new if moves else old
                    for new, old, moves in zip(drawn, (own[0], own[-1]), movable, strict=True)
                ]
            )
        return knots

    def limits(self, frame: Frame) -> Floats:
        """The least and the greatest v on the box, as two rows."""
        walls = self._walls(frame)
        if not frame.sheared:
            return walls
        ends = frame.shear * np.where(frame.shear != 0, walls[:, None], 0.0)
        return np.array([ends.min(axis=0).sum(axis=1), ends.max(axis=0).sum(axis=1)])

    @property
    def nearest(self) -> float:
        """How near to a singular point nodes may come, relatively. Extras see only the float x."""
        return 0.0 if self.expansion.separable else _FLOAT_GAP

    @functools.cached_property
    def _gaps(self) -> Floats:
        """The least and the greatest gap (rows) between an axis's points; 0 if it is continuous."""
        gaps = np.zeros((2, len(self.box)))
        for axis, side in self.box.discrete.items():
            gaps[:, axis] = side.gaps
        return gaps

    def grid(self, frame: Frame, knots: Knots, count: int) -> TensorGrid:
        """The grid on this window. `count` is the number of nodes on an axis that has one panel."""
        kinks = self._kinks_on(frame, knots)
        walls, knots = self._walls(frame), list(knots)
        slides = [bool(cuts) for cuts in kinks.cuts]
        if frame.sheared:
            self._add_corners(frame, knots, slides)
        least_count = min(count, _MIN_COUNT + _SHARED_COUNT // len(knots))
        axes = []
        for i, (breaks, cuts) in enumerate(zip(kinks.breaks, kinks.cuts, strict=True)):
            first, last = knots[i][0], knots[i][-1]
            if (points := self.box.discrete.get(i)) is not None:
                if not points.bounded and last - first > MAX_POINTS * points.gaps[0]:
                    raise ConvergenceError(
                        f"The mass spreads over more than {MAX_POINTS:,} values of"
                        f" {self.box.names[i]}. End its points, or make it continuous."
                    )
                axes.append(discrete_axis(mesh_between([first, last]), points.between))
                continue
            if frame.shear[i, :i].any():
                # A fixed x lies across a sheared axis.
                cuts += tuple(rational(each.point) for each in breaks)
                breaks = ()
            elif cuts:
                # The mesh slides, so only a break at its end can stay a part of it.
                cuts += tuple(rational(each.point) for each in breaks if first < each.point < last)
                breaks = tuple(each for each in breaks if each.point in (first, last))
            mesh = mesh_between(knots[i], [(b.point, b.origin) for b in breaks], self.nearest)
            axis = Axis(
                mesh,
                count=max(count // (len(mesh) * (len(cuts) + 1)), least_count),
                walls=tuple(walls[:, i]) if slides[i] or cuts else None,
                cuts=FormulaCuts(cuts, self.box.names[:i]) if cuts else None,
            )
            axes.append(axis)
        return TensorGrid(frame, tuple(axes))

    def _kinks_on(self, frame: Frame, knots: Knots) -> Kinks:
        """The kinks, and those where a cut crosses the window so steeply as to make a jump."""
        window = window_of(frame, knots)
        corners = np.sort(frame.unshear * window[:, None], axis=0).sum(axis=2) + frame.centre
        hull = tuple(map(tuple, corners.clip(*ends_of(self.box)).T.tolist()))
        kinks = (self.kinks or functools.partial(kinks_in, self.expansion, (), self.box))(hull)
        if not (any(kinks.cuts) or (frame.sheared and any(kinks.breaks))):
            return kinks
        symbols, is_open = tuple(map(symbol, self.box.names)), self.open_sides(frame, knots)
        offsets = [s - rational(mpq(c)) for s, c in zip(symbols, frame.centre, strict=True)]
        for i in reversed(range(1, len(symbols))):
            is_sheared, crossings = frame.shear[i, :i].any(), []
            v = sympy.Add(*map(sympy.Mul, (rational(mpq(a)) for a in frame.shear[i]), offsets))
            fixed = [rational(each.point) for each in kinks.breaks[i]] if is_sheared else []
            for cut in (*kinks.cuts[i], *fixed):
                place = v.xreplace({symbols[i]: cut})
                if enclose(place, symbols, *Cells.covering(*hull)).width[0] > _STEEP * np.ptp(
                    window[:, i]
                ):
                    ends = window[is_open[:, i] | is_sheared, i]
                    crossings += [sympy.sign(place - rational(mpq(end))) for end in ends]
            # A crossing that cannot be followed is left to refinement.
            with contextlib.suppress(InputError):
                kinks = kinks.joined(find_kinks(tuple(crossings), self.box))
        return kinks

    def _walls(self, frame: Frame) -> Floats:
        """The ends of the box in x - centre, as two rows."""
        return window_of(frame, [[side.lower, side.upper] for side in self.box.sides])

    def _add_corners(self, frame: Frame, knots: Knots, slides: list[bool]) -> None:
        """Mark the axes whose window meets a wall, and add knots where that begins and ends."""
        window, walls = window_of(frame, knots), self._walls(frame)
        for i, row in enumerate(frame.unshear):
            ends = np.sort(row * window, axis=0)
            least, most = ends.sum(axis=1)
            slides[i] |= bool(row[:i].any() and (least < walls[0, i] or most > walls[1, i]))
            if not slides[i]:
                continue
            for j in np.flatnonzero(row[:i]):
                others = np.array([least, most]) - ends[:, j]
                for v in (walls[:, i, None] - others).ravel() / row[j]:
                    if window[0, j] < v < window[1, j]:
                        knots[j] = sorted({*knots[j], mpq(frame.centre[j]) + mpq(v)})

    def _may_shear(self) -> bool:
        """On the plane a shear must add no terms, for the exponent to be shown to confine."""
        terms, degrees = self.expansion.terms, self.expansion.degrees
        if not self.expansion.polynomial or any(axis > 0 for axis in self.box.discrete):
            return False
        try:
            count = len(closure(terms, degrees, sheared=True))
        except InputError:  # too many terms
            return False
        return self.box.bounded or count == len(closure(terms, degrees, sheared=False))


def window_of(frame: Frame, knots: Knots) -> Floats:
    """The ends of the window in v, as two rows."""
    pairs = zip(knots, map(mpq, frame.centre.tolist()), strict=True)
    return np.array([[float(each[0] - c), float(each[-1] - c)] for each, c in pairs]).T


def _few_bits(values: Floats) -> Floats:
    mantissa, exponent = np.frexp(values)
    return np.ldexp(np.round(np.ldexp(mantissa, _SCALE_BITS)), exponent - _SCALE_BITS)
