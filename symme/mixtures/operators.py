"""Ways to make a member: from nothing, from one parent or from two. Each moves whole components."""

import math
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from symme._core.jit import vectorised
from symme._core.numbers import Floats, Integers
from symme.mixtures.cloud import Cloud
from symme.mixtures.likelihood import pointwise, sweep
from symme.mixtures.members import maximise

_NEIGHBOURS = 4
_SPLIT_STEPS = 10


def seed(cloud: Cloud, components: int, random: Generator) -> Floats:
    """Greedy k-means++ centres, each given the moments of the points nearest to it."""
    nearest, centres = np.full(cloud.size, math.inf), []
    for c in range(components):
        tries = cloud.draw(random, 2 + int(math.log(components)), nearest if c else 1.0)
        centres.append(_adopt_best(cloud.points, cloud.weights, tries, nearest))
    variances = np.full((components, cloud.dimension), nearest @ cloud.weights / cloud.dimension)
    means = cloud.points[:, centres].T
    member = np.column_stack([np.ones(components), means, cloud.spreads(variances / 4)]).copy()
    cloud.settle(member)
    return _improve(cloud, member[None], np.array([[0, cloud.size]]), 1)[1][0]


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


def cross(cloud: Cloud, mother: Floats, father: Floats, random: Generator) -> Floats:
    """The father's components near a random point, and the mother's away from it."""
    k, d = len(mother), cloud.dimension
    pivot, taken = father[random.integers(k), 1 : 1 + d], random.integers(1, max(k, 2))
    far, near = (
        parent[np.square(parent[:, 1 : 1 + d] - pivot).sum(axis=1).argsort()]
        for parent in (mother, father)
    )
    return np.concatenate([near[:taken], far[taken:]])


def reseed(cloud: Cloud, member: Floats, random: Generator) -> Floats:
    """Drop or merge a component, and start a narrow one at a point, often a poorly fitted one."""
    logs, labels, _ = pointwise(cloud.points, member, False)
    misfit = logs.max() - logs
    point = cloud.draw(
        random, 1, (misfit / (misfit.max() or 1) + 1e-9) ** random.choice([0, 0, 1, 4])
    )[0]
    new, d = member[labels[point]].copy(), cloud.dimension
    narrowing = 0.01 ** random.random()
    new[0] *= narrowing / 2
    new[1 : 1 + d] = cloud.points[:, point]
    new[1 + d :] *= narrowing ** (2 / d)
    if random.random() < 0.3:
        return np.vstack([np.delete(member, random.integers(len(member)), axis=0), new])
    return np.vstack([_shrink(cloud, member, 1, random), new])


def split_and_merge(cloud: Cloud, member: Floats, random: Generator) -> Floats:
    """Split the components that gain most by it, and merge as many pairs that lose least.

    Every exchange that promises a gain is made at once. If none does, one is drawn from the best.
    """
    gains, halves = _try_splits(cloud, member, random)
    order = np.argsort(-gains)
    costs = np.sort(_try_merges(cloud, member)[0])[: len(member) // 3 + 1]
    promising = int((gains[order[: len(costs)]] > costs).sum())
    if sure := promising > 0 and random.random() < 0.8:
        chosen = order[: random.integers(promising // 2, promising) + 1]
    else:
        chosen = order[[_rank(random, len(order))]]
    grown = np.concatenate([*halves[chosen], np.delete(member, chosen, axis=0)])
    return _shrink(cloud, grown, len(chosen), None if sure else random, twins=len(chosen))


def loosen(cloud: Cloud, member: Floats, random: Generator) -> Floats:
    """Move each full covariance towards a sphere, the more so the fewer its points.

    With few points for its dimension, a covariance bends to whichever it has, and EM keeps them.
    """
    d, member = cloud.dimension, member.copy()
    pull = 3 * d * random.random()
    share = pull / (pull + cloud.size * member[:, :1])
    member[:, 1 + d :] += share * (_radii(member, d) * np.eye(d).ravel() - member[:, 1 + d :])
    return member


def _radii(members: Floats, d: int) -> Floats:
    """The mean variance of each full covariance."""
    return members[..., 1 + d :: d + 1].mean(axis=-1, keepdims=True)


def _rank(random: Generator, count: int) -> int:
    return (random.geometric(0.4) - 1) % count


def _improve(cloud: Cloud, members: Floats, spans: Integers, steps: int) -> tuple[Floats, Floats]:
    """EM for each member on its own span. The likelihoods are those before the last step."""
    floors = cloud.floors(members.shape[1])
    for _ in range(steps):
        values, sums = sweep(cloud.points, cloud.weights, members, spans, math.nan, True)
        members = maximise(members, sums, floors, cloud.spherical)
    return values, members


def _try_splits(cloud: Cloud, member: Floats, random: Generator) -> tuple[Floats, Floats]:
    """Fit two components to the points of each one: the gains in likelihood, and the pairs."""
    k, d = len(member), cloud.dimension
    logs, labels, _ = pointwise(cloud.points, member, False)
    # Within each component the worst fitted points come first.
    cloud = cloud.take(np.argsort(labels + (logs - logs.min()) / (np.ptp(logs) + 1), kind="stable"))
    counts = np.bincount(labels, minlength=k)
    spans = np.column_stack([counts.cumsum() - counts, counts.cumsum()])
    whole = member[:, None].copy()
    whole[..., 0] = 1
    before = _improve(cloud, whole, spans, 2)[0]

    # Two starts for each: a new component at a poorly fitted point, and one at any point.
    spans, pairs = np.tile(spans, (2, 1)), np.tile(whole, (2, 2, 1))
    depths = random.random((2, k)) ** [[6], [1]] * counts
    points = np.minimum(spans[:, 0] + depths.ravel().astype(np.int64), cloud.size - 1)
    pairs[:, 1, 1 : 1 + d] = cloud.points[:, points].T
    pairs[:, 1, 1 + d :] *= 0.5
    pairs[..., 0] = 0.7, 0.3
    if cloud.full:
        # A covariance that spans two clusters hides their gap, so one start begins as spheres.
        spheres = np.concatenate([pairs[k:, :, : 1 + d], _radii(pairs[k:], d).repeat(d, -1)], -1)
        spheres = _improve(replace(cloud, kind="spherical"), spheres, spans[k:], _SPLIT_STEPS)[1]
        pairs[k:, :, : 1 + d] = spheres[..., : 1 + d]
        pairs[k:, :, 1 + d :] = spheres[..., -1:] * np.eye(d).ravel()
    after, pairs = _improve(cloud, pairs, spans, _SPLIT_STEPS // (2 if cloud.full else 1))
    gains = after - np.tile(before, 2)
    smaller = pairs[..., 0].min(axis=1) * np.tile(counts, 2)
    gains[smaller < (d + 0.5 if cloud.full else 1.5)] = -math.inf
    best = gains.reshape(2, k).argmax(axis=0) * k + np.arange(k)
    pairs = pairs[best]
    pairs[..., 0] *= member[:, :1]
    return gains[best], pairs


def _try_merges(cloud: Cloud, member: Floats) -> tuple[Floats, Integers, Floats]:
    """For pairs of neighbours: the likelihood that merging would lose, the pair, and the result."""
    k, d = len(member), cloud.dimension
    means, pivots = member[:, 1 : 1 + d], cloud.settle(member.copy())
    distances = np.zeros((k, k))
    for axis in means.T:
        distances += np.square(axis[:, None] - axis)
    distances /= pivots.sum(axis=1)[:, None] + pivots.sum(axis=1)
    np.fill_diagonal(distances, math.inf)
    near = np.zeros((k, k), dtype=bool)
    near[np.arange(k)[:, None], distances.argsort(axis=1)[:, : min(_NEIGHBOURS, k - 1)]] = True
    pairs = np.argwhere(np.triu(near | near.T))
    one, other = member[pairs.T]
    weight = one[:, 0] + other[:, 0]
    shares = np.array([one[:, 0], other[:, 0]]) / weight
    merged = shares[0, :, None] * one + shares[1, :, None] * other
    gaps = one[:, 1 : 1 + d] - other[:, 1 : 1 + d]
    merged[:, 1 + d :] += shares.prod(axis=0)[:, None] * cloud.squares(gaps)
    volumes = np.log(pivots).sum(axis=1)[pairs.T]
    growth = (np.log(cloud.settle(merged)).sum(axis=1) - (shares * volumes).sum(axis=0)) / 2
    merged[:, 0] = weight
    # The loss is the growth in entropy less what a point tells of its component. That information
    # is at most the growth, and at most the entropy of the shares; this is a soft least of the two.
    most = 1e-300 - (shares * np.log(shares)).sum(axis=0)
    return weight * (growth - most * np.tanh(growth / most) * 0.9), pairs, merged


def _shrink(
    cloud: Cloud, member: Floats, count: int, random: Generator | None, twins: int = 0
) -> Floats:
    """Merge the cheapest pairs, or cheap ones at random. The first `twins` pairs stay apart."""
    while count:
        costs, pairs, merged = _try_merges(cloud, member)
        costs[(pairs[:, 1] < 2 * twins) & (pairs[:, 0] // 2 == pairs[:, 1] // 2)] = math.inf
        order = costs.argsort()[: max(np.isfinite(costs).sum(), 1)]
        free = np.ones(len(member), dtype=bool)
        chosen: list[int] = []
        for index in order[_rank(random, len(order)) if random else 0 :][: 2 * count]:
            if len(chosen) < count and free[pairs[index]].all():
                free[pairs[index]] = False
                chosen.append(index)
        member = np.concatenate([member[free], merged[chosen]])
        count, twins = count - len(chosen), 0
    return member
