"""Merging the pairs of components whose merger loses the least likelihood."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from symme._core.numbers import Floats, Integers
from symme.mixtures.cloud import Cloud
from symme.mixtures.members import LEAST_WEIGHT, UNPOOLED, constrain

_NEIGHBOURS = 4
"""A component is paired only with this many of the nearest, so that the work is linear in them."""
_FIRST_CHANCE = 0.4
"""How often a draw from a ranking takes its first entry, and otherwise the next, and so on."""
_INFORMATION_SHARE = 0.9
"""Discounts the estimate of what a point tells of its component, so that no merger is free."""


class Merges(NamedTuple):
    costs: Floats
    """The log-likelihood that each would lose."""
    pairs: Integers
    merged: Floats


def top_rank(random: Generator, count: int) -> int:
    """A place in a ranking of this length, most often near its top."""
    return (random.geometric(_FIRST_CHANCE) - 1) % count


def merge(
    cloud: Cloud, member: Floats, count: int, random: Generator | None, twins: int = 0
) -> Floats:
    """Merge the cheapest pairs, or cheap ones at random, and put the results last.

    The first `twins` pairs of rows have just been split, and stay apart.
    """
    while count:
        costs, pairs, merged = price_merges(cloud, member)
        family = pairs // 2
        costs[(family[:, 0] == family[:, 1]) & (family[:, 0] < twins)] = math.inf
        order = costs.argsort()[: max(np.isfinite(costs).sum(), 1)]
        skipped = top_rank(random, len(order)) if random else 0
        free = np.ones(len(member), dtype=bool)
        chosen: list[int] = []
        for index in order[skipped : skipped + 2 * count]:
            if len(chosen) < count and free[pairs[index]].all():
                free[pairs[index]] = False
                chosen.append(index)
        member = np.concatenate([member[free], merged[chosen]])
        count, twins = count - len(chosen), 0
    return member


def price_merges(cloud: Cloud, member: Floats) -> Merges:
    """Each pair of neighbours, with the component that has their moments."""
    d = cloud.dimension
    pooling = cloud.pooling if cloud.spherical else UNPOOLED
    pivots = constrain(member.copy(), cloud.floor, pooling)
    pairs = _neighbours(member[:, 1 : 1 + d], pivots.sum(axis=1))
    one, other = member[pairs.T]
    weight = one[:, 0] + other[:, 0]
    shares = np.array([one[:, 0], other[:, 0]]) / weight
    merged = shares[0, :, None] * one + shares[1, :, None] * other
    gaps = one[:, 1 : 1 + d] - other[:, 1 : 1 + d]
    merged[:, 1 + d :] += shares.prod(axis=0)[:, None] * cloud.squares(gaps)
    volumes = np.log(pivots).sum(axis=1)[pairs.T]
    merged_volumes = np.log(constrain(merged, cloud.floor, pooling)).sum(axis=1)
    merged[:, 0] = weight
    # The loss is the growth in entropy less what a point tells of its component. That information
    # is at most the growth, and at most the entropy of the shares; this is a soft least of the two.
    growth = (merged_volumes - (shares * volumes).sum(axis=0)) / 2
    entropy = LEAST_WEIGHT - (shares * np.log(shares)).sum(axis=0)
    information = _INFORMATION_SHARE * entropy * np.tanh(growth / entropy)
    return Merges(weight * (growth - information), pairs, merged)


def _neighbours(means: Floats, variances: Floats) -> Integers:
    """Pairs of components that are close for their widths, each with its lower index first."""
    k = len(means)
    distances = np.array([np.square(means - mean).sum(axis=1) for mean in means])
    distances /= variances[:, None] + variances
    np.fill_diagonal(distances, math.inf)
    near = np.zeros((k, k), dtype=bool)
    near[np.arange(k)[:, None], distances.argsort(axis=1)[:, : min(_NEIGHBOURS, k - 1)]] = True
    return np.argwhere(np.triu(near | near.T))
