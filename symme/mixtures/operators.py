"""Ways to make a child from one parent or from two. Each moves whole components."""

import math
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from symme._core.numbers import Floats, Integers
from symme.mixtures.cloud import Cloud
from symme.mixtures.likelihood import pointwise
from symme.mixtures.merging import merge, price_merges, top_rank
from symme.mixtures.objectives import Objective
from symme.mixtures.pursuit import cut
from symme.mixtures.starts import from_parts

_MISFIT_POWERS = (0, 0, 1, 4)
"""A new component's point is drawn by one of these powers of its misfit: evenly half the time."""
_LEAST_MISFIT = 1e-9
"""Added to each misfit, so that some point can be drawn even if all are fitted alike."""
_NARROWEST_SEED = 0.01
"""The least volume of a new component, as a share of that of the one around it."""
_DROP_CHANCE = 0.3
"""How often room is made by dropping any component, and not by merging a close pair."""
_GREEDY_CHANCE = 0.8
"""How often promising exchanges are made. Otherwise a failed one would be tried for ever."""
_EXCHANGED_SHARE = 3
"""An exchange takes one component to split and two to merge."""
_SPLIT_STEPS = 5
"""Steps of EM that show whether a split gains."""
_DEPTH_POWERS = ((6,), (1,))
"""A uniform draw to these powers picks a split's new mean: a poorly fitted point, or any."""
_SPLIT_WEIGHTS, _SPLIT_NARROWING = (0.7, 0.3), 0.5
"""A split starts lopsided, since two equal halves are a saddle point of the likelihood."""
_RIVAL_CUTS = 2
"""Besides the merged component, this many others are examined for a cut."""
_MOST_LOOSENING = 3
"""The strongest pull towards a sphere, in points for each dimension."""


def cross(cloud: Cloud, mother: Floats, father: Floats, random: Generator) -> Floats:
    """The father's components near a random one of them, and the mother's away from it."""
    k, means = len(mother), slice(1, 1 + cloud.dimension)
    pivot = father[random.integers(k), means]
    taken = random.integers(1, k)

    def nearest_first(parent: Floats) -> Floats:
        return parent[np.square(parent[:, means] - pivot).sum(axis=1).argsort()]

    return np.concatenate([nearest_first(father)[:taken], nearest_first(mother)[taken:]])


def reseed(cloud: Cloud, member: Floats, random: Generator) -> Floats:
    """Drop or merge a component, and start a narrow one at a point, often a poorly fitted one."""
    d = cloud.dimension
    logs, labels, _ = pointwise(cloud.points, member, False)
    misfit = (logs.max() - logs) / (np.ptp(logs) or 1) + _LEAST_MISFIT
    power = _MISFIT_POWERS[random.integers(len(_MISFIT_POWERS))]
    (point,) = cloud.draw(random, 1, misfit**power)
    volume = _NARROWEST_SEED ** random.random()
    new = member[labels[point]].copy()
    new[0] *= volume / 2
    new[1 : 1 + d] = cloud.points[:, point]
    new[1 + d :] *= volume ** (2 / d)
    if random.random() < _DROP_CHANCE:
        return np.vstack([np.delete(member, random.integers(len(member)), axis=0), new])
    return np.vstack([merge(cloud, member, 1, random), new])


def recut(objective: Objective, member: Floats, random: Generator) -> Floats:
    """Merge a close pair. Then cut it, or another component, where the points are least normal."""
    cloud = objective.cloud
    member = merge(cloud, member, 1, random)
    labels = pointwise(cloud.points, member, False)[1]
    merged = len(member) - 1
    tried = [merged, *random.permutation(merged)[:_RIVAL_CUTS]]
    cuts = {c: cut(cloud, np.flatnonzero(labels == c), random) for c in tried}
    best = max(cuts, key=lambda c: cuts[c].gain)
    if cuts[best].gain == -math.inf:
        return np.vstack([member, member[-1]])
    halves = from_parts(objective, list(cuts[best].sides))
    return np.vstack([np.delete(member, best, axis=0), halves])


def split_and_merge(
    objective: Objective, member: Floats, random: Generator, insist: bool = True
) -> Floats:
    """Split the components that gain most by it, and merge as many pairs that lose least.

    Many exchanges that promise a gain are made at once. If none does and we `insist`, one is drawn
    from the best.
    """
    cloud = objective.cloud
    gains, halves = _try_splits(objective, member, random)
    order = np.argsort(-gains)
    costs = np.sort(price_merges(cloud, member).costs)[: len(member) // _EXCHANGED_SHARE + 1]
    promising = int((gains[order[: len(costs)]] > costs).sum())
    if not (promising or insist):
        return member
    greedy = promising > 0 and random.random() < _GREEDY_CHANCE
    if greedy:
        chosen = order[: random.integers(promising // 2, promising) + 1]
    else:
        chosen = order[[top_rank(random, len(order))]]
    grown = np.concatenate([*halves[chosen], np.delete(member, chosen, axis=0)])
    return merge(cloud, grown, len(chosen), None if greedy else random, twins=len(chosen))


def loosen(cloud: Cloud, member: Floats, random: Generator) -> Floats:
    """Move each full covariance towards a sphere, the more so the fewer its points.

    With few points for its dimension, a covariance bends to whichever it has, and EM keeps them.
    """
    d, member = cloud.dimension, member.copy()
    pull = _MOST_LOOSENING * d * random.random()
    share = pull / (pull + cloud.size * member[:, :1])
    spheres = member[:, cloud.diagonal].mean(axis=1, keepdims=True) * np.eye(d).ravel()
    member[:, 1 + d :] += share * (spheres - member[:, 1 + d :])
    return member


def _try_splits(objective: Objective, member: Floats, random: Generator) -> tuple[Floats, Floats]:
    """Fit two components to the points of each one: the gains in the objective, and the pairs."""
    cloud = objective.cloud
    k, d = len(member), cloud.dimension
    logs, labels, _ = pointwise(cloud.points, member, False)
    # Within each component the worst fitted points come first.
    cloud = cloud.take(np.argsort(labels + (logs - logs.min()) / (np.ptp(logs) + 1), kind="stable"))
    objective = replace(objective, cloud=cloud)
    counts = np.bincount(labels, minlength=k)
    ends = counts.cumsum()
    spans = np.column_stack([ends - counts, ends])
    whole = member[:, None].copy()
    whole[..., 0] = 1
    before = objective.improve(whole, spans, 2)[0]

    # Each component is split from two starts, which fill the two halves of these arrays.
    spans, pairs = np.tile(spans, (2, 1)), np.tile(whole, (2, 2, 1))
    depths = random.random((2, k)) ** _DEPTH_POWERS * counts
    points = np.minimum(spans[:, 0] + depths.ravel().astype(np.int64), cloud.size - 1)
    pairs[:, 1, 1 : 1 + d] = cloud.points[:, points].T
    pairs[:, 1, 1 + d :] *= _SPLIT_NARROWING
    pairs[..., 0] = _SPLIT_WEIGHTS
    if cloud.full:
        pairs[k:] = _fit_as_spheres(cloud, pairs[k:], spans[k:])
    after, pairs = objective.improve(pairs, spans, _SPLIT_STEPS * (1 if cloud.full else 2))
    gains = after - np.tile(before, 2)
    # A covariance needs more points than it has correlated axes.
    smaller = np.rint(pairs[..., 0].min(axis=1) * np.tile(counts, 2))
    gains[smaller <= (d if cloud.kind == "full" else 1)] = -math.inf
    best = gains.reshape(2, k).argmax(axis=0) * k + np.arange(k)
    pairs = pairs[best]
    pairs[..., 0] *= member[:, :1]
    return gains[best], pairs


def _fit_as_spheres(cloud: Cloud, pairs: Floats, spans: Integers) -> Floats:
    """A full covariance that spans two clusters hides their gap, and a sphere does not."""
    d = cloud.dimension
    spheres = np.empty((*pairs.shape[:2], 1 + 2 * d))
    spheres[..., : 1 + d] = pairs[..., : 1 + d]
    spheres[..., 1 + d :] = pairs[..., cloud.diagonal].mean(axis=-1, keepdims=True)
    spheres = Objective(cloud.of_kind("spherical")).improve(spheres, spans, 2 * _SPLIT_STEPS)[1]
    return np.concatenate([spheres[..., : 1 + d], spheres[..., -1:] * np.eye(d).ravel()], axis=-1)
