"""The first mesh: ladders of panels that climb from each anchor, out to where floats end."""

import functools
import itertools
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from gmpy2 import mpq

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
from symme.problem.constraints import formula_table, power_formulas
from symme.problem.domains import Interval, Support
from symme.problem.limits import SHARP
from symme.problem.priors import DistributionPrior
from symme.problem.problem import Problem
from symme.quadrature.mesh import Anchors, Mesh
from symme.quadrature.rules import Rule

if TYPE_CHECKING:
    import sympy

    from symme.problem.evaluation import Expressions

FIRST_WINDOW = 10.0
"""The remoteness of the furthest panels that Newton's method sees at first."""

HORIZON = 1e140
"""Constraints are followed until they are this many times their usual size; squares still fit."""
_DOUBLINGS = (6, 8, 10, 12, 15, 18, 22, 27, 35, 50, 75, 110, 170, 260, 400, 600, 800, 990)
_OUTWARD = np.array([1, 2, 3, 4.5, 7, 11, 18, 30, *(2.0**n for n in _DOUBLINGS)])
_INWARD = np.array([2.0**-n for n in (990, 700, 450, 280, 170, 100, 60, 35, 20, 10, 5, 2)])
"""The edges of a ladder's panels, in scales from its anchor and in shares of its first panel."""

_SEEN_SHARE = 1 / 8
"""The nodes of a panel see any feature that is this share of its width."""

_OSCILLATION = 32
"""A crossing this many times shorter than a bounded support's own scale is taken as the mass's."""

_CHECKED_SCALES = 1e-9, 64
"""Between these distances from an anchor, in scales, an undefined prior is no mere overflow."""

_ENDS = Rule(np.array([1e-3, 0.5, 1 - 1e-3]), np.ones(3))


@dataclass(frozen=True, eq=False)
class FirstMesh:
    mesh: Mesh
    remoteness: Floats
    """For each panel, how far it lies from where the mass is expected, in units of the scale."""
    centre: Exact | None
    """The mean, if it and the standard deviation are known."""
    scale: float


class Placement(NamedTuple):
    """Where a mesh is anchored, and the size of its first panels."""

    points: tuple[Exact, ...]
    origins: tuple["sympy.Expr | None", ...]
    scale: float
    mean: Exact | None
    deviation: float | None


def lay_out(problem: Problem) -> FirstMesh:
    sizes = abs(to_floats(problem.independent_targets.table[:, :1]))
    return lay_out_at(problem, place(problem, *stated_spread(problem)), sizes)


def place(problem: Problem, mean: Exact | None, deviation: float | None) -> Placement:
    """For mass with this mean and standard deviation, where they are known."""
    anchors, scale = _anchors(problem, mean, deviation)
    scale = scale or _crossing_scale(problem, anchors)
    return Placement(anchors.points, anchors.origins, scale, mean, deviation)


def lay_out_at(problem: Problem, placement: Placement, sizes: Floats) -> FirstMesh:
    """`sizes` is a column of the usual sizes of 1 and the constraints."""
    points, origins, scale, mean, deviation = placement
    anchors = Anchors(points, origins)
    mesh = _ladders(problem, anchors, scale).split_at(_feature_edges(problem, anchors, scale))
    if not (kept := _representable(problem, mesh, scale, sizes)).any():
        raise InputError("The constraints overflow on the whole support. Rescale the variable.")
    mesh = mesh.keep(kept)

    near = np.minimum(abs(mesh.start), abs(mesh.stop))
    far = np.maximum(abs(mesh.start), abs(mesh.stop))
    singular = np.array([origin is not None for origin in anchors.origins])[mesh.anchor]
    if deviation or (mean is not None and problem.has_power_moments and problem.prior is None):
        offsets = np.array([to_float(point - mean) for point in anchors.points])[mesh.anchor]
        near = np.maximum(np.maximum(offsets + mesh.start, -offsets - mesh.stop), 0)
    with np.errstate(over="ignore"):
        remoteness = np.maximum(near / scale, singular * (scale / far) ** 0.25)
    return FirstMesh(mesh, remoteness, mean if deviation else None, scale)


def _anchors(
    problem: Problem, mean: Exact | None, deviation: float | None
) -> tuple[Anchors, float | None]:
    """The ends, the breaks and the middle of the mass; and that mass's width, if it is known."""
    support = problem.support
    places = {end: None for end in (support.lower, support.upper) if not is_infinite(end)}
    prior = problem.prior if isinstance(problem.prior, DistributionPrior) else None
    if prior:
        # Any distribution may be singular at an end.
        places = {end: rational(end) for end in places}
    places |= {each.point: each.origin for each in problem.breaks if places.get(each.point) is None}
    scale, middle = deviation, mean
    if prior and not deviation:
        lower, median, upper = prior.quartiles
        scale, middle = (upper - lower) / 2, mpq(median) if mean is None else mean
    if middle is not None and support.lower < middle < support.upper:
        nearest = min((to_float(abs(middle - place)) for place in places), default=math.inf)
        if not places or (scale and nearest > 2 * scale):
            # Rounding x would blur formulas on a mass so narrow, unless they are taken about it.
            is_sharp = scale and scale < SHARP * abs(middle) and problem.nonpolynomial_formulas
            places[middle] = rational(middle) if is_sharp else None
        elif problem.has_power_moments and not scale:
            scale = nearest
    if not places:
        places[ZERO] = None
    points = sorted(places)
    return Anchors(tuple(points), tuple(places[point] for point in points)), scale


def stated_spread(problem: Problem) -> tuple[Exact | None, float | None]:
    """The mean and the standard deviation, where the constraints state them."""
    targets = list(problem.independent_targets.table[1:3, 0])
    if not problem.has_power_moments:
        stated = dict(zip(problem.formulas, problem.independent_targets.table[1:, 0], strict=True))
        targets = [stated[g] for g in itertools.takewhile(stated.__contains__, power_formulas(2))]
    if not targets or not problem.support.lower < targets[0] < problem.support.upper:
        return None, None
    variance = to_float(targets[1] - targets[0] ** 2) if len(targets) > 1 else 0.0
    return targets[0], math.sqrt(variance) if 0 < variance < math.inf else None


def _crossing_scale(problem: Problem, anchors: Anchors) -> float:
    """A length for the mass: how far from an anchor the constraints pass through their targets."""
    widest = float(problem.support.upper - problem.support.lower) / 8
    if problem.has_power_moments:
        return widest if widest < math.inf else 1.0
    targets = to_floats(problem.independent_targets.table[1:, :1])
    steps, least, greatest = _probes(
        problem.formulas, problem.support, anchors.points, anchors.origins
    )
    crossed = (least < targets) & (targets < greatest)
    found = steps[crossed.argmax(axis=1)[crossed.any(axis=1)]] if len(steps) else steps
    if not len(found):
        return widest if widest < math.inf else np.ptp(anchors.pairs[:, 0]) / 8 or 1.0
    # On a bounded support a short crossing may be only an oscillation.
    longest = float(found.max())
    return widest if widest < _OSCILLATION * longest else longest


@functools.lru_cache(maxsize=32)
def _probes(
    formulas: "Expressions",
    support: Support,
    points: tuple[Exact, ...],
    origins: tuple["sympy.Expr | None", ...],
) -> tuple[Floats, Floats, Floats]:
    """Doubling steps from the first and last anchor, in order of length; and the lesser and the
    greater of each formula's values at the ends of each step.
    """
    anchors, (lower, upper) = Anchors(points, origins), support.floats()
    lengths, parts = 2.0 ** np.arange(-150, 150), []
    for point, side in ((anchors.pairs[0, 0], 1), (anchors.pairs[-1, 0], -1)):
        x = point + side * lengths
        inside = (x > lower) & (x < upper) & (x != point)
        table = formula_table(formulas, anchors.locate(x[inside]))[1:]
        ends = table[:, :-1], table[:, 1:]
        parts.append((lengths[inside][1:], np.minimum(*ends), np.maximum(*ends)))
    steps, least, greatest = (np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))
    order = np.argsort(steps)
    return steps[order], least[:, order], greatest[:, order]


def _ladders(problem: Problem, anchors: Anchors, scale: float) -> Mesh:
    points = [problem.support.lower, *anchors.points, problem.support.upper]
    parts = []
    for index, origin in enumerate(anchors.origins):
        for side in (-1, 1):
            neighbour = points[index + 1 + side]
            endless = is_infinite(neighbour)
            length = 1e300 if endless else float(abs(neighbour - points[index + 1])) / 2
            if not length:
                continue
            rungs = _OUTWARD[length / 1.3 / _OUTWARD > scale] * scale
            first = rungs[0] if len(rungs) else length
            inner = [0.0] if origin is None else first * _INWARD[1e-305 / first < _INWARD]
            edges = (side * np.concatenate([inner, rungs, [length]]))[::side] + 0.0
            cut = np.zeros(len(edges) - 1, np.int64)
            if origin is not None:
                cut[0 if side > 0 else -1] = -side
            if endless:
                cut[-1 if side > 0 else 0] = side
            parts.append((np.full(len(cut), index), edges[:-1], edges[1:], cut))
    return Mesh(anchors, *map(np.concatenate, zip(*parts, strict=True)))


def _feature_edges(problem: Problem, anchors: Anchors, scale: float) -> Floats:
    """Edges about those features of the formulas and the prior that the ladders would miss."""
    assert isinstance(problem.domain, Interval)
    edges = [problem.prior.edges(problem.domain) if problem.prior else np.empty(0)]
    if formulas := problem.examined_formulas:
        from symme.problem.features import find_features

        for feature in find_features(formulas, problem.domain):
            distance = abs(anchors.pairs[:, 0] - feature.centre).min()
            if feature.width < _SEEN_SHARE * max(scale, distance):
                own = feature.edges()
                edges.append(own[abs(own - feature.centre) < max(scale, distance)])
    return np.concatenate(edges)


def stated_edges(problem: Problem) -> Floats:
    """Where panels must end to integrate the stated constraints, which a route may have dropped."""
    from symme.problem.features import find_features

    assert isinstance(problem.domain, Interval)
    features = (
        find_features(problem.examined_formulas, problem.domain)
        if problem.examined_formulas
        else ()
    )
    breaks = np.array([float(each.point) for each in problem.breaks])
    return np.concatenate([breaks, *(feature.edges() for feature in features)])


def _representable(problem: Problem, mesh: Mesh, scale: float, usual: Floats) -> Mask:
    """The panels on which floats hold the constraints and the prior."""
    far = np.maximum(abs(mesh.start), abs(mesh.stop))
    kept = np.ones(len(mesh), dtype=bool)
    if problem.has_power_moments:
        kept = far <= min(1e300 / HORIZON, scale) * HORIZON ** (1 / max(problem.size, 1))
        if problem.prior is None:
            return kept
    nodes = mesh.nodes(_ENDS)
    if not problem.has_power_moments:
        sizes = abs(formula_table(problem.formulas, nodes)).reshape(-1, len(mesh), 3).max(axis=2)
        usual = usual + np.nanmin(sizes, axis=1, keepdims=True)
        kept = (sizes / HORIZON <= np.minimum(usual + (usual == 0), 1e300 / HORIZON)).all(axis=0)
    prior = problem.log_prior(nodes).reshape(-1, 3)
    undefined = (
        np.isnan(prior).any(axis=1)
        & (_CHECKED_SCALES[0] * scale < far)
        & (far < _CHECKED_SCALES[1] * scale)
    )
    if undefined.any():
        raise InputError(
            f"The prior is negative or undefined near x = {nodes.x[1::3][undefined][0]:.6g}, which"
            " is in the support. Narrow the support, or change the prior."
        )
    return kept & (prior < math.inf).all(axis=1)
