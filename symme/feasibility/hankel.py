"""Whether any density has the given power moments, decided in exact arithmetic.

Let w be a product of the distances to some of the finite ends. Then E[w·p²] > 0 for every
polynomial p, and the least value over monic p, taken at the orthogonal polynomial, is the distance
of one moment from one of its two bounds. All of these positive is also sufficient.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from gmpy2 import mpq

from symme._core.numbers import ONE, ZERO, Exact, Objects, is_infinite, show, to_float
from symme.errors import BoundaryRoundingError, InfeasibleError, Wording
from symme.feasibility.messages import PASS_EXACT
from symme.problem.domains import Interval
from symme.problem.moments import shifted
from symme.problem.problem import Problem
from symme.problem.targets import ROUNDINGS


@dataclass(frozen=True)
class Gap:
    """How far the moment of one order lies inside one of its bounds."""

    order: int
    size: Exact
    rounding: Exact
    """How much the rounding of floats could change the size."""
    upper: bool
    ends: tuple[Exact, ...]
    """The ends where w vanishes."""
    recurrence: tuple[tuple[Exact, Exact], ...]
    """The (α, β) of p_{j+1} = (x - α)·p_j - β·p_{j-1}."""

    @property
    def certain(self) -> bool:
        """Whether the moment is impossible however the floats were rounded."""
        return self.size <= -ROUNDINGS * self.rounding


def first_failure(problem: Problem) -> tuple[Gap, tuple[Exact, Exact]] | None:
    """The lowest moment not strictly inside its range by more than rounding, and that range."""
    support = problem.support
    lower = [] if is_infinite(support.lower) else [support.lower]
    upper = [] if is_infinite(support.upper) else [support.upper]
    choices = {(*left, *right) for left in ([], lower) for right in ([], upper)}
    gaps = [
        gap
        for ends in choices
        for gap in _gaps(problem.independent_targets.table, ends, support.upper)
    ]
    # The hull of a set of points is only a necessary test, and its boundary may hold a solution.
    continuous = isinstance(support, Interval)
    for order, pair in itertools.groupby(sorted(gaps, key=lambda g: g.order), lambda g: g.order):
        found = list(pair)
        worst = min(found, key=lambda gap: gap.size)
        if worst.size <= worst.rounding:
            if not continuous and not worst.certain and worst.size > 0:
                return None
            moment, allowed = problem.independent_targets.table[order, 0], [-math.inf, math.inf]
            for gap in found:
                allowed[1 if gap.upper else 0] = (
                    moment + gap.size if gap.upper else moment - gap.size
                )
            return worst, (allowed[0], allowed[1])
    return None


def _gaps(table: Objects, ends: tuple[Exact, ...], upper: Exact) -> Iterator[Gap]:
    weighted = table
    for end in ends:
        weighted = (weighted[1:] - end * weighted[:-1]) * (-1 if end == upper else 1)
    moments = weighted[:, 0]
    previous: Objects = np.array([], dtype=object)
    current: Objects = np.array([ONE], dtype=object)
    recurrence: list[tuple[Exact, Exact]] = []
    last_norm = ONE
    for degree in range((len(moments) + 1) // 2):
        norm = current @ moments[degree : 2 * degree + 1]
        rounding = ZERO
        if table.shape[1] > 1:
            rounding = abs(np.convolve(current, current) @ weighted[: 2 * degree + 1, 1:]).sum()
        if ends or degree:
            yield Gap(
                2 * degree + len(ends), norm, rounding, upper in ends, ends, tuple(recurrence)
            )
        if norm <= 0 or 2 * degree + 2 >= len(moments):
            return
        alpha = current @ moments[degree + 1 : 2 * degree + 2] / norm + (
            current[-2] if degree else 0
        )
        recurrence.append((alpha, norm / last_norm))
        following = np.concatenate([[ZERO], current])
        following[:-1] -= alpha * current
        following[:-2] -= norm / last_norm * previous
        previous, current, last_norm = current, following, norm


def point_masses(gap: Gap, moments: Objects) -> tuple[list[float], list[float]]:
    """The distribution on the zeros of w·p², the only one with a gap of zero."""
    points = list(gap.ends)
    if gap.recurrence:
        centre = gap.recurrence[0][0]
        diagonal = [float(alpha - centre) for alpha, _ in gap.recurrence]
        beside = [math.sqrt(beta) for _, beta in gap.recurrence[1:]]
        jacobi = np.diag(diagonal) + np.diag(beside, -1)
        points += [centre + mpq(zero) for zero in np.linalg.eigvalsh(jacobi)]
    points = sorted(set(points))
    masses = []
    for point in points:
        rest = moments[: len(points)]
        for other in points:
            if other != point:
                rest = (rest[1:] - other * rest[:-1]) / (point - other)
        masses.append(to_float(rest[0]))
    return [to_float(point) for point in points], masses


def infeasible(problem: Problem, gap: Gap, allowed: tuple[Exact, Exact]) -> InfeasibleError:
    """The refusal that names the failing moment, its range and, on the boundary, the masses."""
    name = "E[x]" if gap.order == 1 else f"E[x**{gap.order}]"
    moment = problem.independent_targets.table[gap.order, 0]
    # Enough digits to show the moment and its bound apart.
    hidden = abs(moment) / abs(gap.size) if gap.size and gap.certain else 1
    digits = min(40, 6 + len(str(int(hidden))))
    lower, upper = (show(end, digits) for end in allowed)
    span = f"between {lower} and {upper}"
    if is_infinite(allowed[0]) or is_infinite(allowed[1]):
        span = f"above {lower}" if is_infinite(allowed[1]) else f"below {upper}"
    given = ", given the lower moments," if gap.order > 1 else ""
    message = (
        f"No density on {problem.support} has these moments. The first to fail is order"
        f" {gap.order}: {name} is {show(moment, digits)}, but{given} it must lie strictly {span}."
    )
    points = masses = None
    advice: tuple[Wording, ...] = ()
    if gap.size == 0 or not gap.certain:
        points, masses = point_masses(gap, problem.independent_targets.values)
        listed = ", ".join(f"{m:.6g} at {p:.10g}" for p, m in zip(points, masses, strict=True))
        nearly = "" if gap.certain else ", to within rounding"
        message += f" It is on the boundary{nearly}, where only point masses fit: {listed}."
    if problem.targets.sampled:
        message += f" The sample has too few distinct values: use an order below {gap.order}."
    elif not gap.certain:
        message += " If the true value is just inside, floats have lost that. "
        advice = (PASS_EXACT,)
    else:
        if gap.order == 4:
            message += _kurtosis_bound(problem)
        message += " Check the values and the support, and that the moments are raw, not central."
    bounds = to_float(allowed[0]), to_float(allowed[1])
    kind = InfeasibleError if gap.certain else BoundaryRoundingError
    return kind(message, *advice, order=gap.order, allowed=bounds, points=points, masses=masses)


def _kurtosis_bound(problem: Problem) -> str:
    """Pearson's inequality, if that is what the first four moments break."""
    raw = list(problem.independent_targets.table[:5, 0])
    _, _, variance, third, fourth = shifted(raw, -raw[1])
    kurtosis, least = fourth / variance**2, 1 + third**2 / variance**3
    if kurtosis > least:
        return ""
    return (
        f" Pearson's kurtosis, which is 3 for a normal, is {show(kurtosis, 6)} here and must pass"
        f" 1 + skewness**2 = {show(least, 6)}."
    )
