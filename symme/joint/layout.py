"""Where to put the nodes: a window about the mass, cut at the formulas' kinks."""

import functools
import itertools
import math
from dataclasses import dataclass

import numpy as np
import sympy
from gmpy2 import mpq

from symme.arithmetic import ZERO, Exact, Floats, identity, is_infinite, to_float, to_floats
from symme.errors import InputError
from symme.joint.feasibility import known_means
from symme.joint.frames import Frame, closure, frame_for, moved
from symme.joint.grids import Axis, Grid, mesh_between
from symme.problem.box import Box
from symme.problem.breaks import Break, find_breaks, switches
from symme.problem.evaluation import Formulas, float_rows
from symme.problem.formulas import X, symbol
from symme.problem.statement import Problem, rational
from symme.problem.terms import Expansion

WINDOW = 10.0
"""The standard deviations about the mean that the first grid covers."""
Knots = list[list[Exact]]
"""For each axis, points that end panels, in centre + v. The first and last bound the window."""


@dataclass(frozen=True, eq=False)
class Spread:
    """A mass with x = mean + unshear·v, where the v are uncorrelated."""

    mean: Floats
    unshear: Floats
    deviations: Floats

    def along(self, frame: Frame) -> tuple[Floats, Floats]:
        """The mean and the standard deviation of each of the frame's v."""
        root = frame.shear @ self.unshear * self.deviations
        return frame.shear @ (self.mean - frame.centre), np.hypot.reduce(root, axis=1)


def stated_spread(problem: Problem, expansion: Expansion, box: Box) -> tuple[Spread, bool]:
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
    whole = all(known) and len(means) == math.comb(size + 2, 2) and problem.noise is None
    return Spread(centre, to_floats(unshear), deviations), whole


@dataclass(frozen=True, eq=False)
class Layout:
    box: Box
    expansion: Expansion
    also: Formulas = ()
    """Formulas other than the constraints whose kinks are to end panels."""

    def frame(self, spread: Spread) -> Frame:
        return frame_for(self.box, spread.mean, spread.unshear, spread.deviations, self._shears)

    def window(self, frame: Frame, spread: Spread) -> Knots:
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

    def limits(self, frame: Frame) -> Floats:
        """The least and the greatest v on the box, as two rows."""
        walls = self.walls(frame)
        if not frame.sheared:
            return walls
        ends = np.where(frame.shear != 0, frame.shear * walls[:, None], 0.0)
        return np.array([ends.min(axis=0).sum(axis=1), ends.max(axis=0).sum(axis=1)])

    def walls(self, frame: Frame) -> Floats:
        """The ends of the box in x - centre, as two rows."""
        pairs = zip(self.box.sides, map(mpq, frame.centre.tolist()), strict=True)
        return np.array([[float(s.lower - c), float(s.upper - c)] for s, c in pairs]).T

    def grid(self, frame: Frame, knots: Knots, count: int) -> Grid:
        """`count` is the number of nodes on an axis that has one panel."""
        breaks, cuts = _breaks(self.expansion, self.also, self.box)
        walls, knots = self.walls(frame), [list(each) for each in knots]
        slides = [bool(each) for each in cuts]
        if frame.sheared:
            self._corners(frame, knots, slides)
        symbols, axes = tuple(map(symbol, self.box.names)), []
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
                functools.partial(float_rows, moving, symbols[:i]) if moving else None,
                len(moving) + 1,
            )
            axes.append(axis)
        return Grid(frame, tuple(axes))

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


@functools.lru_cache(maxsize=256)
def _breaks(
    expansion: Expansion, also: Formulas, box: Box
) -> tuple[list[tuple[Break, ...]], list[Formulas]]:
    """For each axis its fixed breaks, and those that depend on the earlier variables."""
    symbols = [symbol(name) for name in box.names]
    fixed = [list(factors) for factors in expansion.factors]
    cuts: list[dict[sympy.Expr, None]] = [{} for _ in symbols]
    waiting = [pair for formula in (*expansion.extras, *also) for pair in switches(formula)]
    while waiting:
        inner, singular = waiting.pop()
        used = [i for i, s in enumerate(symbols) if inner.has(s)]
        if inner.is_Mul or inner.is_Pow or isinstance(inner, sympy.Abs):
            waiting += [(part, singular) for part in inner.args[: None if inner.is_Mul else 1]]
        elif len(used) == 1:
            own = inner.xreplace({symbols[used[0]]: X})
            fixed[used[0]].append((sympy.log if singular else sympy.sign)(own, evaluate=False))
        elif used and not inner.is_positive:
            last, side = symbols[used[-1]], box.sides[used[-1]]
            polynomial = inner.as_poly(last)
            if polynomial is None or polynomial.degree() > 2:
                if singular:
                    continue
                raise InputError(
                    f"A formula has a kink or a jump where {inner} = 0. That must be at most"
                    f" quadratic in {last}, the last of its variables in the support."
                )
            a, b, c = (polynomial.nth(power) for power in (2, 1, 0))
            roots = [-c / b] if a == 0 else []
            if a != 0:
                waiting.append((discriminant := sympy.expand(b**2 - 4 * a * c), True))
                root = sympy.sqrt(sympy.Max(discriminant, 0))
                roots = [(-b - root) / (2 * a), (-b + root) / (2 * a)]
            # The integral over this axis has a kink where a cut meets a wall or another cut.
            ends = [rational(end) for end in (side.lower, side.upper) if not is_infinite(end)]
            others = [cut for cut in cuts[used[-1]] if cut.is_polynomial(*symbols)]
            waiting += [(sympy.expand(inner.xreplace({last: e})), singular) for e in ends + others]
            cuts[used[-1]] |= dict.fromkeys(roots)
    pairs = zip(fixed, box.sides, strict=True)
    return [find_breaks(tuple(each), side)[1] for each, side in pairs], list(map(tuple, cuts))
