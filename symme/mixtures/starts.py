"""Ways to make a member from the points alone."""

import math
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from symme._core.jit import vectorised
from symme._core.numbers import Floats, Integers
from symme.mixtures.cloud import Cloud
from symme.mixtures.objectives import Objective
from symme.mixtures.pursuit import Cut, cut

_SHARPENING = 4.0
"""The first spheres are this much narrower than the points, so that shares are nearly 0 or 1."""
_PILOT_POINTS, _PILOT_POINTS_EACH = 4096, 50
"""The pilot fit looks at this many points, or this many for each component if that is more."""
_PILOT_STEPS = 3
"""Steps of EM, which return the points that a cut along one axis put on the wrong side."""
_PILOT_WIDENING = 3.0
"""Cutting a normal in two divides its variance by about this, so a pilot's parts may be as much too
narrow."""


def typical_variances(cloud: Cloud, components: int) -> Floats:
    """Roughly how wide a component is on each axis, from a pilot fit that takes no seed."""
    if components == 1:
        return cloud.variances
    limit = max(_PILOT_POINTS, _PILOT_POINTS_EACH * components)
    if cloud.size > limit:
        chosen = cloud.draw(np.random.default_rng(0), limit)
        cloud = replace(cloud.take(chosen), weights=np.full(limit, 1 / limit))
    pilot = Objective(cloud.of_kind("diagonal"))
    member = pilot.cloud.adopt(divide(pilot, components, np.random.default_rng(0)))
    member = pilot.improve(member[None], np.array([[0, cloud.size]]), _PILOT_STEPS)[1][0]
    pooled = member[:, 0] @ member[:, pilot.cloud.diagonal]
    return np.minimum(_PILOT_WIDENING * pooled, cloud.variances)


def seed(objective: Objective, components: int, random: Generator) -> Floats:
    """Greedy k-means++ centres, each given the moments of the points nearest to it."""
    cloud = objective.cloud
    nearest, centres = np.full(cloud.size, math.inf), []
    for c in range(components):
        tries = cloud.draw(random, 2 + int(math.log(components)), nearest if c else 1.0)
        centres.append(_adopt_best(cloud.points, cloud.weights, tries, nearest))
    variance = nearest @ cloud.weights / cloud.dimension / _SHARPENING
    variances = np.full((components, cloud.dimension), variance)
    member = cloud.adopt(
        np.column_stack([np.ones(components), cloud.points[:, centres].T, variances])
    )
    return objective.improve(member[None], np.array([[0, cloud.size]]), 1)[1][0]


def divide(objective: Objective, components: int, random: Generator) -> Floats:
    """Cut the points in two, and then whichever part is least normal, until there are enough."""
    cloud = objective.cloud
    parts = [np.arange(cloud.size)]
    cuts: list[Cut] = []
    while len(parts) < components:
        cuts += [cut(cloud, part, random) for part in parts[len(cuts) :]]
        best = int(np.argmax([found.gain for found in cuts]))
        del parts[best]
        parts += cuts.pop(best).sides
    return from_parts(objective, parts)


def from_parts(objective: Objective, parts: list[Integers]) -> Floats:
    """A component for each set of points, with their share of the weight."""
    cloud, d = objective.cloud, objective.cloud.dimension
    member = np.array([cloud.take(part).moments() for part in parts])
    if objective.prior.strength and cloud.kind != "tied":
        # A part too small to have a covariance borrows the pooled one.
        pooled = np.average(member[:, 1 + d :], axis=0, weights=member[:, 0])
        pull = objective.prior.strength / (objective.prior.strength + member[:, :1])
        member[:, 1 + d :] += pull * (pooled - member[:, 1 + d :])
    return member


@vectorised
def _adopt_best(points: Floats, weights: Floats, tries: Integers, nearest: Floats) -> int:
    """The tried point that most lowers the squared distances to a centre, which are updated."""
    squares, kept = np.empty(len(nearest)), np.empty(len(nearest))
    best, least = -1, math.inf
    for tried in tries:
        for i in range(len(nearest)):
            squares[i] = 0.0
        for a in range(len(points)):
            centre = points[a, tried]
            for i in range(len(nearest)):
                squares[i] += (points[a, i] - centre) ** 2
        total = 0.0
        for i in range(len(nearest)):
            total += weights[i] * (squares[i] if squares[i] < nearest[i] else nearest[i])
        if total < least:
            best, least, squares, kept = tried, total, kept, squares
    for i in range(len(nearest)):
        nearest[i] = kept[i] if kept[i] < nearest[i] else nearest[i]
    return best
