"""A genetic search whose operators move whole components, and whose children climb."""

import math
from dataclasses import replace

from numpy.random import Generator

from symme._core.numbers import Floats
from symme.mixtures.likelihood import pointwise
from symme.mixtures.local import Climb, Progress, climb
from symme.mixtures.objectives import Objective
from symme.mixtures.operators import cross, loosen, recut, reseed, split_and_merge
from symme.mixtures.settings import Settings
from symme.mixtures.starts import divide, seed

_ROUGH_STEPS, _ROUGH_TOLERANCE = 40, 1e-5
"""A child's climb stops at these, which is near enough to tell one maximum from another.
Like `_DISTINCT`, the tolerance is for each point and each dimension."""
_DISTINCT = 1e-4
"""Members whose values are closer than this are taken to be on the same hill."""
_OPERATORS = (
    *("split", "recut", "reseed", "immigrant"),
    *("split", "reseed", "cross", "split", "reseed", "recut", "split", "cross"),
)
"""They take turns, so that even a short search tries each. Splits succeed most often."""
_BEST_MOTHER_CHANCE = 0.5
"""How often the best member is the mother. Otherwise any member is."""
_LOOSEN_CHANCE = 0.5
"""How often a child's full covariances are loosened."""
_LEAST_PATIENCE, _USUAL_PATIENCE = 4, 22
"""Generations without a gain. Between these, there is one more for each component."""
_START_PATIENCE = 2
"""A start is improved until both ways of splitting have failed."""
_SMALL_WORK, _SMALL_POWER = 1600, 2.5
"""Under this many points times components, a sample has many close maxima and each climb is cheap.
The extra patience for that falls as this power of the size."""
_SMALL_PATIENCE = 15
"""The extra generations on a small sample, for each component."""
_FULL_BUDGET, _FEWEST_GENERATIONS = 40_000, 3
"""Generations times d² for full covariances. In many dimensions they have a maximum for nearly any
labelling, so a search would go on gaining by overfitting."""
_ON_THE_FLOOR = 1.001
"""A variance within this factor of its floor is held there by it."""


class Population:
    """The best member on each of a few hills, best first, for one kind of covariance."""

    def __init__(self, objective: Objective, components: int, settings: Settings) -> None:
        self.objective = objective
        self.components = components
        self.settings = settings
        self.members: list[Climb] = []
        self._tolerance = _ROUGH_TOLERANCE * objective.cloud.dimension
        self._distinct = _DISTINCT * objective.cloud.dimension

    @property
    def best(self) -> Climb:
        return self.members[0]

    def offer(self, child: Floats, goal: float = -math.inf) -> None:
        """Let a child of any kind climb, unless `goal` is out of its reach, and keep it if fit."""
        found = climb(self.objective, child, _ROUGH_STEPS, self._tolerance, goal=goal)
        if self.members and (found.value < goal or self._is_spurious(found.member)):
            return
        kept: list[Climb] = []
        for rival in sorted([*self.members, found], key=lambda rival: -rival.value):
            if not kept or rival.value < kept[-1].value - self._distinct:
                kept.append(rival)
        self.members = kept[: self.settings.population]

    def fresh_start(self, random: Generator, generations: int) -> Floats:
        """A k-means++ start, which for full covariances is first improved with diagonal ones.

        Those are far cheaper, and do not cling to whichever points they begin with.
        """
        objective, k = self.objective, self.components
        if not (objective.cloud.full and objective.prior.strength):
            return seed(objective, k, random)
        plain = replace(objective, cloud=objective.cloud.of_kind("diagonal"))
        plain = plain.with_prior(k, objective.prior.centre)
        settings = replace(self.settings, generations=generations, patience=_START_PATIENCE)
        population = Population(plain, k, settings)
        population.offer(seed(plain, k, random))
        population.search(random, None)
        return population.best.member

    def offer_cuts(self, random: Generator) -> None:
        """Try the start that finds clusters which differ along a thin direction."""
        if self.components > 1:
            self.offer(divide(self.objective, self.components, random), goal=self.best.value)

    def search(self, random: Generator, progress: Progress | None) -> list[float]:
        """Breed until patience runs out. Returns the best value after each generation."""
        # With neighbours together, the kernel skips most components in each block.
        cloud = self.objective.cloud
        labels = pointwise(cloud.points, self.best.member, False)[1]
        self.objective = replace(self.objective, cloud=cloud.take(labels.argsort(kind="stable")))
        history, waited = [self.best.value], 0
        patience = self.settings.patience or self._patience()
        for generation in range(self._most_generations()):
            self._breed(_OPERATORS[generation % len(_OPERATORS)], random)
            waited = 0 if self.best.value > history[-1] + self._distinct else waited + 1
            history.append(self.best.value)
            if progress:
                progress(generation + 1, self.best.value)
            if waited >= patience:
                break
        return history

    def finish(self, history: list[float]) -> Climb:
        """The best member, climbed to the top of its hill."""
        limits = self.settings.iterations, self.settings.tolerance
        found = climb(self.objective, self.best.member, *limits)
        return found._replace(history=[*history, found.value])

    def _breed(self, operator: str, random: Generator) -> None:
        objective, cloud = self.objective, self.objective.cloud
        if operator == "immigrant":
            start = cloud.adopt(self.fresh_start(random, generations=0))
            self.offer(split_and_merge(objective, start, random, insist=False))
            return
        mother, father = (
            self.members[i].member for i in random.integers(len(self.members), size=2)
        )
        if random.random() < _BEST_MOTHER_CHANCE:
            mother = self.best.member
        if operator == "split":
            child = split_and_merge(objective, mother, random)
        elif operator == "recut":
            child = recut(objective, mother, random)
        elif operator == "cross" and mother is not father:
            child = cross(cloud, mother, father, random)
        else:
            child = reseed(cloud, mother, random)
        if cloud.full and operator != "recut" and random.random() < _LOOSEN_CHANCE:
            child = loosen(cloud, child, random)
        self.offer(child, goal=self.members[-1].value)

    def _most_generations(self) -> int:
        cloud, most = self.objective.cloud, self.settings.generations
        if self.components == 1:
            return 0
        if cloud.full and self.settings.patience is None:
            return min(most, max(_FULL_BUDGET // cloud.dimension**2, _FEWEST_GENERATIONS))
        return most

    def _patience(self) -> int:
        cloud, k = self.objective.cloud, self.components
        smallness = min(_SMALL_WORK / (k * cloud.size), 1) ** _SMALL_POWER
        return min(_LEAST_PATIENCE + k, _USUAL_PATIENCE) + int(_SMALL_PATIENCE * k * smallness)

    def _is_spurious(self, member: Floats) -> bool:
        """Without a prior, a component on too few points for a covariance gains without bound."""
        cloud = self.objective.cloud
        if self.objective.prior.strength or cloud.floor_given:
            return False
        few = member[:, 0] * cloud.samples < (cloud.dimension if cloud.full else 1) + 1
        pinned = (cloud.settle(member.copy()) <= cloud.floor * _ON_THE_FLOOR).any(axis=1)
        return bool((few & pinned).any())
