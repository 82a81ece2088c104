"""The genetic algorithm of Pendharkar and Rodger.

A chromosome lists, component by component, a prior, a mean and a standard deviation. A diagonal
covariance has a deviation for each axis, and a full one adds the slopes L of Σ = L·D·Lᵀ. Tied
components take the weighted mean of their covariances.
"""

import numpy as np
from numpy.random import Generator

from symme._core.jit import compiled
from symme._core.numbers import Floats, Integers
from symme.mixtures.cloud import Cloud
from symme.mixtures.local import Climb, Progress
from symme.mixtures.members import ACROSS_AXES, constrain, decompose
from symme.mixtures.objectives import Objective
from symme.mixtures.settings import Settings

_LEAST_PRIOR = 1e-3
"""The least gene for a component's weight, so that the genes have a positive sum."""
_LEAST_DEVIATION = 0.01
"""As a share of the data's. The likelihood is unbounded without it."""
_STEEPEST = 3.0
"""The largest slope between standardised axes."""
_DRAWS_FOR_A_CHILD = 9
"""Four entrants to tournaments; whether and where to cross; whether, where and how to mutate."""


def search_genetic(
    objective: Objective,
    components: int,
    start: Floats | None,
    settings: Settings,
    random: Generator,
    progress: Progress | None,
) -> Climb:
    cloud = objective.cloud
    lower, upper = gene_bounds(cloud, components)
    genes = random.uniform(lower, upper, (settings.population, len(lower)))
    if cloud.full:
        # Random slopes compound, axis after axis, into a singular matrix. Mutation finds them.
        genes.reshape(len(genes), components, -1)[..., 1 + 2 * cloud.dimension :] = 0
    if start is not None:
        genes[0] = _encode(cloud, start)

    def decode(genes: Floats) -> Floats:
        return _decode(genes, components, cloud.floor, cloud.pooling, cloud.full)

    fitness = objective.evaluate(decode(genes), False)[0]
    history = [float(fitness.max())]
    for generation in range(1, settings.generations + 1):
        chances = random.random((len(genes), _DRAWS_FOR_A_CHILD))
        genes, fitness, changed = _breed(
            genes, fitness, chances, lower, upper, settings.crossover, settings.mutation
        )
        fitness[changed] = objective.evaluate(decode(genes[changed]), False)[0]
        history.append(float(fitness[fitness.argmax()]))
        if progress:
            progress(generation, history[-1])
    return Climb(decode(genes)[fitness.argmax()], history, False)


def gene_bounds(cloud: Cloud, components: int) -> tuple[Floats, Floats]:
    """Means stay in the data's range; deviations, from 1% of the data's to half that range."""
    least, most = cloud.points.min(axis=1), cloud.points.max(axis=1)
    variances = cloud.variances.mean() if cloud.spherical else cloud.variances
    narrow = np.sqrt(
        np.maximum(cloud.floor, 0 if cloud.floor_given else _LEAST_DEVIATION**2 * variances)
    )
    wide = np.maximum((most - least) / 2, narrow)
    if cloud.spherical:
        narrow, wide = narrow[:1], wide.max(keepdims=True)
    slopes = np.full(cloud.dimension * (cloud.dimension - 1) // 2 * cloud.full, _STEEPEST)
    lower, upper = np.r_[_LEAST_PRIOR, least, narrow, -slopes], np.r_[1.0, most, wide, slopes]
    return np.tile(lower, components), np.tile(upper, components)


def _encode(cloud: Cloud, member: Floats) -> Floats:
    d, genes = cloud.dimension, []
    lower, pivots = np.zeros((d, d)), np.empty(d)
    for row in member:
        decompose(row[1 + d :], lower, pivots)
        slopes = lower[np.tril_indices(d if cloud.full else 0, -1)]
        genes += [row[: 1 + d], np.sqrt(pivots[: 1 if cloud.spherical else d]), slopes]
    return np.concatenate(genes)


@compiled
def _decode(genes: Floats, k: int, floor: Floats, pooling: int, full: bool) -> Floats:
    d, spherical = len(floor), pooling == ACROSS_AXES
    length = genes.shape[1] // k
    members = np.zeros((len(genes), k, 1 + d + (d * d if full else d)))
    for m in range(len(genes)):
        for c in range(k):
            own, row = genes[m, c * length :], members[m, c]
            for j in range(1 + d):
                row[j] = own[j]
            for j in range(d):
                variance = own[1 + d + (0 if spherical else j)] ** 2
                if not full:
                    row[1 + d + j] = variance
                    continue
                for a in range(j, d):
                    left = own[1 + 2 * d + a * (a - 1) // 2 + j] if a > j else 1.0
                    for b in range(j, d):
                        right = own[1 + 2 * d + b * (b - 1) // 2 + j] if b > j else 1.0
                        row[1 + d + a * d + b] += variance * (left * right)
        constrain(members[m], floor, pooling)
    return members


@compiled
def _breed(
    genes: Floats,
    fitness: Floats,
    chances: Floats,
    lower: Floats,
    upper: Floats,
    crossover: float,
    mutation: float,
) -> tuple[Floats, Floats, Integers]:
    """The next generation, its inherited fitness, and the children for which that is out of date.

    The best member survives. Each other child copies the winner of a binary tournament, may take
    the genes past one point from a second winner, and may have one gene drawn afresh.
    """
    size, length = genes.shape
    children, inherited = np.empty((size, length)), np.empty(size)
    changed, count, best = np.empty(size, np.int64), 0, 0
    for m in range(size):
        best = m if fitness[m] > fitness[best] else best
    for m in range(size):
        u, elite = chances[m], m == 0
        mother = best if elite else _tournament(fitness, u[0], u[1])
        father = _tournament(fitness, u[2], u[3])
        cut = length
        if not elite and u[4] < crossover:
            cut = 1 + int(u[5] * (length - 1))
        for j in range(length):
            children[m, j] = genes[mother if j < cut else father, j]
        if not elite and u[6] < mutation:
            j = int(u[7] * length)
            children[m, j] = lower[j] + u[8] * (upper[j] - lower[j])
        inherited[m] = fitness[mother]
        for j in range(length):
            if children[m, j] != genes[mother, j]:
                changed[count] = m
                count += 1
                break
    return children, inherited, changed[:count]


@compiled
def _tournament(fitness: Floats, first: float, second: float) -> int:
    """The fitter of the members at these fractions of the way through the population."""
    one, other = int(first * len(fitness)), int(second * len(fitness))
    return one if fitness[one] >= fitness[other] else other
