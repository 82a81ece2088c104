"""How the constraints grow at the open ends of a support, which decides if a maximum exists.

An open end is ±inf or a singular point. A constraint that outgrows every logarithm there can take
any excess from a vanishing mass that moves out to that end, at no cost in entropy.
"""

import itertools
import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from gmpy2 import mpq

from symme._core.linalg import identity
from symme._core.numbers import Floats, Mask, Objects, is_infinite, show
from symme.errors import InputError
from symme.problem.constraints import formula_table
from symme.problem.problem import Problem
from symme.quadrature.mesh import Mesh
from symme.quadrature.rules import Rule

_SAMPLES = Rule(np.linspace(0.02, 0.98, 9), np.ones(9))

_FASTER_THAN_LOG = 1.01
"""A function outgrows log|offset| if its slope against that rises by this factor over a panel."""

_SAME_GROWTH, _LEAST_SLOPE = 1e-6, 1e-9
"""Growth rates within the first share are equal. A slope under the second share is rounding."""

_MAX_OVERFLOWING = 4
_BOUNDED_FACTOR = 10
_SIMPLE_DENOMINATOR, _SIMPLE_TO = 10**6, 1e-12


@dataclass(frozen=True, eq=False)
class Tail:
    """How the constraints grow at one open end. With neither field, that could not be told."""

    place: str
    direction: Objects | None = None
    """The ratios of 1, h1, …, hk in the limit, if some h outgrows the logarithm and the prior."""
    slopes: Floats | None = None
    """If nothing does: f is integrable here when slopes·(1, λ) > 0."""
    prior_rate: Objects | None = None
    """If -log q grows as fast as any h: the combination of 1, h1, …, hk that it tends to."""


@dataclass(frozen=True, eq=False)
class EscapeDirection:
    """The problem with the combination that grows fastest at one end moved to the last place."""

    problem: Problem
    place: str
    signs: frozenset[int]
    """The signs that this combination takes at the ends where it outgrows all the others."""
    name: str

    @property
    def two_sided(self) -> bool:
        """Whether it grows with both signs, so that its multiplier can only be zero."""
        return len(self.signs) == 2


def find_tails(problem: Problem, mesh: Mesh) -> list[Tail]:
    if problem.has_power_moments and problem.prior is None:
        ends = [end for end in (problem.support.lower, problem.support.upper) if is_infinite(end)]
        if not problem.size:
            return [Tail(show(end), slopes=-np.ones(1)) for end in ends]
        top = identity(problem.size + 1)[-1]
        return [Tail(show(end), top * int(math.copysign(1, end)) ** problem.size) for end in ends]
    tails = [
        tail for panel in np.flatnonzero(mesh.cut).tolist() if (tail := _tail(problem, mesh, panel))
    ]
    for first, second in itertools.pairwise(tails):
        if first.place == second.place and _alignment(first, second) < 0:
            raise InputError(
                f"A constraint has a pole at x = {first.place} where it changes sign, so it has no"
                " mean. Keep the support to one side of that point."
            )
    return tails


def escape_directions(problem: Problem, tails: list[Tail]) -> list[EscapeDirection]:
    """One for each way in which mass can escape; first those that escape with both signs."""
    directions: list[EscapeDirection] = []
    seen: list[Tail] = []
    for tail in tails:
        if tail.direction is None or any(_alignment(tail, other) for other in seen):
            continue
        seen.append(tail)
        last = int(np.flatnonzero(tail.direction)[-1])
        sign = 1 if tail.direction[last] > 0 else -1
        signs = frozenset(sign * _alignment(tail, other) for other in tails) - {0}
        rows = identity(problem.size + 1)
        rows[:, last] -= tail.direction / tail.direction[last]
        rows = np.vstack([np.delete(rows, last, axis=0), identity(problem.size + 1)[last]])
        unchanged = (rows == identity(problem.size + 1)).all()
        ordered = problem if unchanged else problem.combined(rows)
        directions.append(EscapeDirection(ordered, tail.place, signs, problem.functions.name(last)))
    return sorted(directions, key=lambda face: -len(face.signs))


def never_integrable(tails: list[Tail]) -> bool:
    """Whether no multipliers at all give a finite mass."""
    rows = np.array([tail.slopes for tail in tails if tail.slopes is not None])
    if not len(rows):
        return False
    if ((rows[:, 0] <= 0) & ~rows[:, 1:].any(axis=1)).any():
        return True
    if len(rows) == 1 or not rows[:, 1:].any():
        return False
    from scipy.optimize import linprog

    free = rows.shape[1] - 1
    return linprog(np.zeros(free), -rows[:, 1:], rows[:, 0] - 1e-6, bounds=(None, None)).status == 2


def _alignment(first: Tail, second: Tail) -> int:
    """1 or -1 if the directions are the same or opposite, and otherwise 0."""
    if first.direction is None or second.direction is None:
        return 0
    return next((s for s in (1, -1) if (first.direction == s * second.direction).all()), 0)


def _tail(problem: Problem, mesh: Mesh, panel: int) -> Tail | None:
    side = int(mesh.cut[panel])
    outward = (mesh.stop[panel] if side > 0 else mesh.start[panel]) * side > 0
    end = problem.support.upper if side > 0 else problem.support.lower
    if outward and not is_infinite(end):
        return None
    place = show(end if outward else mesh.anchors.points[mesh.anchor[panel]])
    with np.errstate(all="ignore"):
        # A prior such as 1/(1 + x**3) may overflow on the outermost panels.
        for inner in range(panel, panel - side * (_MAX_OVERFLOWING if outward else 1), -side):
            nodes = mesh.take(np.array([inner])).nodes(_SAMPLES).take(slice(None, None, side))
            if np.isfinite(problem.log_prior(nodes)).all() or not 0 <= inner - side < len(mesh):
                break
        depth = np.log(abs(nodes.offset)) * (1 if outward else -1)
        rows = formula_table(problem.formulas, nodes)
        # Row 0 becomes -log(q·|offset|), the rest of what decides whether f is integrable.
        rows[0] = -problem.log_prior(nodes) - np.log(abs(nodes.offset))
        if not np.isfinite(rows).all():
            return Tail(place)
        slopes = np.diff(rows) / np.diff(depth)
        growth = slopes[:, -1] / slopes[:, 0]
    steady = (np.sign(slopes) == np.sign(slopes[:, :1])).all(axis=1)
    fast = (
        steady
        & (growth > _FASTER_THAN_LOG)
        & (abs(slopes[:, -1]) > _LEAST_SLOPE * abs(rows[:, -1]))
    )
    if not fast.any():
        logarithmic = steady & (abs(growth - 1) < _SAME_GROWTH)
        if not (logarithmic | _bounded(problem, mesh, rows)).all():
            return Tail(place)
        return Tail(place, slopes=np.where(logarithmic, slopes[:, -1], 0.0).round(9))
    top = int(np.argmax(np.where(fast, growth, 0)))
    alike = fast & (abs(growth / growth[top] - 1) < _SAME_GROWTH)
    erratic = ~steady & (abs(rows).max(axis=1) > _SAME_GROWTH * abs(rows[top, -1]))
    if alike[0] and alike[1:].any():
        rate, first = np.zeros(len(rows)), 1 + alike[1:].argmax()
        rate[first] = slopes[0, -1] / slopes[first, -1]
        return Tail(place, prior_rate=np.array(list(map(_simplest, rate)), dtype=object))
    if alike[0] or (erratic.any() and (erratic & ~_bounded(problem, mesh, rows)).any()):
        return Tail(place)
    ratios = np.where(alike, slopes[:, -1], 0.0) / abs(slopes[np.flatnonzero(alike)[-1], -1])
    return Tail(place, np.array(list(map(_simplest, ratios)), dtype=object))


def _bounded(problem: Problem, mesh: Mesh, rows: Floats) -> Mask:
    """Which rows vary no more at the end than their size elsewhere."""
    elsewhere = formula_table(problem.formulas, mesh.take(mesh.cut == 0).nodes(_SAMPLES))
    allowed = _BOUNDED_FACTOR * np.nanmedian(abs(elsewhere), axis=1)
    allowed[0] = 0.0
    return np.ptp(rows, axis=1) <= allowed + _LEAST_SLOPE


def _simplest(ratio: float) -> object:
    near = Fraction(ratio).limit_denominator(_SIMPLE_DENOMINATOR)
    return mpq(near) if abs(near - ratio) <= _SIMPLE_TO * abs(ratio) else mpq(ratio)
