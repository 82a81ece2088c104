"""A genetic search whose operators move whole components, and whose children climb."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from symme._core.numbers import Floats
from symme.mixtures.likelihood import pointwise
from symme.mixtures.local import Climb, Progress, climb
from symme.mixtures.objectives import Objective
from symme.mixtures.operators import cross, loosen, reseed, seed, split_and_merge
from symme.mixtures.settings import Settings

_ROUGH_STEPS, _ROUGH = 40, 2e-5
"""The limit and the tolerance of a child's climb."""
_DISTINCT = 2e-4
"""Members whose values are closer than this are taken to be on the same hill."""
_SPLITS_SPENT = 40
"""After this many generations without a gain, the guided splits mostly repeat themselves."""


def search_hybrid(
    objective: Objective,
    components: int,
    start: Floats | None,
    settings: Settings,
    random: Generator,
    progress: Progress | None,
) -> Climb:
    cloud = objective.cloud
    first = seed(cloud, components, random) if start is None else start
    population = [climb(objective, first, _ROUGH_STEPS, _ROUGH)]
    # With neighbours together, the kernel skips most components in each block.
    cloud = cloud.take(
        pointwise(cloud.points, population[0].member, False)[1].argsort(kind="stable")
    )
    objective = replace(objective, cloud=cloud)
    history, waited = [population[0].value], 0
    patience = settings.patience or _patience(objective, components)
    while components > 1 and len(history) <= settings.generations and waited < patience:
        mother, father = (population[random.integers(len(population))].member for _ in range(2))
        if random.random() < 0.5:
            mother = population[0].member
        goal, chance = population[-1].value, random.random()
        growing = len(population) < settings.population and len(history) % 4 == 0
        if growing or chance < 0.05:
            child = split_and_merge(cloud, seed(cloud, components, random), random)
            goal = -np.inf
        elif chance < 0.2 and mother is not father:
            child = cross(cloud, mother, father, random)
        elif chance < (0.5 if waited < _SPLITS_SPENT else 0.85):
            child = reseed(cloud, mother, random)
        else:
            child = split_and_merge(cloud, mother, random)
        if cloud.full and random.random() < 0.5:
            child = loosen(cloud, child if random.random() < 0.7 else mother, random)
        found = climb(objective, child, _ROUGH_STEPS, _ROUGH, goal=goal)
        waited = 0 if found.value > history[-1] + _DISTINCT else waited + 1
        population = _survivors([*population, found])[: settings.population]
        history.append(population[0].value)
        if progress:
            progress(len(history) - 1, history[-1])

    # A rough climb may have stopped on its way to a collapse, and then falls as it is finished.
    best = None
    for rough in population:
        if best is None or rough.value > best.value - _DISTINCT:
            found = climb(objective, rough.member, settings.iterations, settings.tolerance)
            best = found if best is None or found.value > best.value else best
    assert best is not None
    return best.after(history)


def _patience(objective: Objective, components: int) -> int:
    """Generations to wait for a gain: more for small samples, which have many cheap maxima."""
    most = 200 * components if objective.name == "likelihood" else 25
    cloud = objective.cloud
    work = components * max(cloud.size, 8 * cloud.dimension ** (2 if cloud.full else 1))
    return 22 + int(most * min(1600 / work, 1) ** 2.5)


def _survivors(population: list[Climb]) -> list[Climb]:
    """The best member on each hill, best first."""
    kept: list[Climb] = []
    for found in sorted(population, key=lambda found: -found.value):
        if not kept or found.value < kept[-1].value - _DISTINCT:
            kept.append(found)
    return kept
