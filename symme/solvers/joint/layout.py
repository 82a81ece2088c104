"""Where to put the nodes: a window about the mass, cut at the formulas' kinks."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from gmpy2 import mpq

from symme._core.linalg import identity
from symme._core.numbers import (
    ZERO,
    Exact,
    Floats,
    Mask,
    is_infinite,
    rational,
    to_float,
    to_floats,
)
from symme.errors import InputError
from symme.feasibility.moment_matrix import known_means
from symme.problem.domains import Box
from symme.problem.problem import Problem
from symme.problem.terms import Expansion, moved
from symme.quadrature.tensor import Axis, Frame, TensorGrid, mesh_between
from symme.solvers.joint.basis import closure, frame_for
from symme.solvers.joint.bounds import shells
from symme.solvers.joint.kinks import FormulaCuts, Kinks, find_kinks

WINDOW = 10.0
"""The standard deviations about the mean that the first grid covers."""
_THIN, _AGAINST = 0.5, 5.0
_THIN_AT_WALLS = (0, 0, 0.03, 0.03, 0.08)
"""By dimension. A sheared grid that meets a wall is no product, so each node costs far more."""
MOST_COUNTS = (0, 0, 128, 64, 32)
"""By dimension, the most nodes that an axis starts with."""
Knots = list[list[Exact]]
"""For each axis, points that end panels, in centre + v. The first and last bound the window."""


@dataclass(frozen=True, eq=False)
class Ellipsoid:
    """A mass with x = mean + unshear·v, where the v are uncorrelated."""

    mean: Floats
    unshear: Floats
    deviations: Floats

    def along(self, frame: Frame) -> tuple[Floats, Floats]:
        """The mean and the standard deviation of each of the frame's v."""
        root = frame.shear @ self.unshear * self.deviations
        return frame.shear @ (self.mean - frame.centre), np.hypot.reduce(root, axis=1)


def stated_spread(problem: Problem, expansion: Expansion, box: Box) -> tuple[Ellipsoid, bool]:
    """The spread that the values give, with guesses for what they leave open; and if none is."""
    means, size = known_means(problem, expansion, 2), len(box)
    units = [moved((0,) * size, axis, 1) for axis in range(size)]
    mean, covariance, known = [], np.full((size, size), ZERO, dtype=object), []
    for i, side in enumerate(box.sides):
        ends = [end for end in (side.lower, side.upper) if not is_infinite(end)]
        first, second = means.get(units[i]), means.get(moved(units[i], i, 1))
        if first is None or not side.lower < first < side.upper:
            inward = 0 if len(ends) != 1 else 1 if is_infinite(side.upper) else -1
            first, second = sum(ends, ZERO) / max(len(ends), 1) + inward, None if ends else second
        known.append(second is not None and second > first**2 and units[i] in means)
        usual = min((abs(first - end) for end in ends), default=mpq(1)) ** 2
        covariance[i, i] = second - first**2 if second and second > first**2 else usual
        mean.append(first)
    for i, j in itertools.combinations(range(size), 2):
        if known[i] and known[j] and (mixed := moved(units[i], j, 1)) in means:
            covariance[i, j] = covariance[j, i] = means[mixed] - mean[i] * mean[j]
    rest, unshear = covariance.copy(), identity(size)
    for i in range(size):
        if rest[i, i] <= 0:
            rest, unshear, known = covariance, identity(size), [False]
            break
        unshear[i + 1 :, i] = rest[i + 1 :, i] / rest[i, i]
        rest[i + 1 :] -= unshear[i + 1 :, i, None] * rest[i]
    deviations = np.sqrt(to_floats(np.diag(rest)))
    centre = np.array([to_float(value) for value in mean])
    if not (deviations.min() > 1e-150 and max(deviations.max(), abs(centre).max()) < 1e150):
        raise InputError("The density is too narrow or too wide for floats. Rescale the variables.")
    whole = all(known) and len(means) == math.comb(size + 2, 2) and problem.targets.noise is None
    return Ellipsoid(centre, to_floats(unshear), deviations), whole


@dataclass(frozen=True, eq=False)
class GridLayout:
    box: Box
    expansion: Expansion
    kinks: Kinks | None = None
    """Where panels are to end; by default, at the kinks of the constraints."""

    def frame(self, spread: Ellipsoid, upright: bool = False) -> Frame:
        """If `upright`, a mass that lies against a wall is sheared only when extremely thin."""
        thin = _THIN * self._shears
        if thin and upright:
            lower, upper = np.array([side.floats() for side in self.box.sides]).T
            room = np.minimum(spread.mean - lower, upper - spread.mean)
            plain = np.hypot.reduce(spread.unshear * spread.deviations, axis=1)
            if (room < _AGAINST * plain).any():
                thin = _THIN_AT_WALLS[len(self.box)]
        return frame_for(self.box, spread.mean, spread.unshear, spread.deviations, thin)

    def window(self, frame: Frame, spread: Ellipsoid) -> Knots:
        middle, deviations = spread.along(frame)
        ends = middle + np.outer([-WINDOW, WINDOW], deviations)
        return [self.clipped(frame, axis, *pair) for axis, pair in enumerate(ends.T.tolist())]

    def clipped(self, frame: Frame, axis: int, lower: float, upper: float) -> list[Exact]:
        """These ends in v as knots, moved to the limits of the box if past them or near."""
        centre, near = mpq(frame.centre[axis]), (upper - lower) / 8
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
        return ~(abs(window - self.limits(frame)) <= 1e-14 * abs(window))

    def beyond(self, frame: Frame, knots: Knots, reach: float) -> tuple[Floats, Floats]:
        """Cells that fill the box outside the window, or `reach` scales where it has no end."""
        window, limits = window_of(frame, knots), self.limits(frame)
        far = np.where(np.isinf(limits), np.outer([-reach, reach], frame.scale) + window, limits)
        return shells(window, np.where(self.open_sides(frame, knots), far, window))

    def widened(self, frame: Frame, knots: Knots, sides: Mask) -> Knots:
        """With a panel of half the window's width added on each of these sides."""
        window = window_of(frame, knots)
        wider = window + np.outer([-0.5, 0.5], window[1] - window[0])
        return [
            sorted({*own, *itertools.compress(self.clipped(frame, i, *wider[:, i]), sides[:, i])})
            for i, own in enumerate(knots)
        ]

    def limits(self, frame: Frame) -> Floats:
        """The least and the greatest v on the box, as two rows."""
        walls = self.walls(frame)
        if not frame.sheared:
            return walls
        ends = frame.shear * np.where(frame.shear != 0, walls[:, None], 0.0)
        return np.array([ends.min(axis=0).sum(axis=1), ends.max(axis=0).sum(axis=1)])

    def walls(self, frame: Frame) -> Floats:
        """The ends of the box in x - centre, as two rows."""
        pairs = zip(self.box.sides, map(mpq, frame.centre.tolist()), strict=True)
        return np.array([[float(s.lower - c), float(s.upper - c)] for s, c in pairs]).T

    def grid(self, frame: Frame, knots: Knots, count: int) -> TensorGrid:
        """`count` is the number of nodes on an axis that has one panel."""
        breaks, cuts = self.kinks or find_kinks(self.expansion, (), self.box)
        walls, knots = self.walls(frame), [list(each) for each in knots]
        slides = [bool(each) for each in cuts]
        if frame.sheared:
            self._corners(frame, knots, slides)
        axes = []
        for i, own in enumerate(breaks):
            ends, moving = (knots[i][0], knots[i][-1]), cuts[i]
            if frame.shear[i, :i].any():
                # A fixed x lies across a sheared axis.
                moving, own = moving + tuple(rational(each.point) for each in own), ()
            elif moving:
                moving += tuple(rational(b.point) for b in own if ends[0] < b.point < ends[1])
                own = tuple(each for each in own if each.point in ends)
            mesh = mesh_between(knots[i], own, 1e-14 if self.expansion.extras else 0.0)
            nodes = max(count // (len(mesh) * (len(moving) + 1)), min(count, 8 + 24 // len(knots)))
            axis = Axis(
                mesh,
                nodes,
                tuple(walls[:, i]) if slides[i] or moving else None,
                FormulaCuts(moving, self.box.names[:i]) if moving else None,
            )
            axes.append(axis)
        return TensorGrid(frame, tuple(axes))

    def _corners(self, frame: Frame, knots: Knots, slides: list[bool]) -> None:
        """Mark the axes whose window meets a wall, and end panels where that begins and ends."""
        window, walls = window_of(frame, knots), self.walls(frame)
        for i, row in enumerate(frame.unshear):
            ends = np.sort(row * window, axis=0)
            least, most = ends.sum(axis=1)
            slides[i] |= bool(row[:i].any() and (least < walls[0, i] or most > walls[1, i]))
            for j in np.flatnonzero(row[:i] * slides[i]):
                others = np.array([least, most]) - ends[:, j]
                for v in (walls[:, i, None] - others).ravel() / row[j]:
                    if window[0, j] < v < window[1, j]:
                        knots[j] = sorted({*knots[j], mpq(frame.centre[j]) + mpq(v)})

    @property
    def _shears(self) -> bool:
        """On the plane a shear must add no terms, for the exponent to be shown to confine."""
        terms, degrees = self.expansion.terms, self.expansion.degrees
        if not self.expansion.polynomial:
            return False
        try:
            count = len(closure(terms, degrees, True))
        except InputError:
            return False
        return self.box.bounded or count == len(closure(terms, degrees, False))


def window_of(frame: Frame, knots: Knots) -> Floats:
    """The ends of the window in v, as two rows."""
    pairs = zip(knots, map(mpq, frame.centre.tolist()), strict=True)
    return np.array([[float(each[0] - c), float(each[-1] - c)] for each, c in pairs]).T
