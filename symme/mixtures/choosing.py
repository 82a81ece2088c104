"""Running a search for one number of components, and choosing its kind of covariance by BIC."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from numpy.random import Generator

from symme._core.numbers import Floats
from symme.mixtures.genetic import search_genetic
from symme.mixtures.hybrid import Population
from symme.mixtures.local import Climb, Progress, climb
from symme.mixtures.mixture import count_parameters
from symme.mixtures.objectives import Objective
from symme.mixtures.settings import Settings
from symme.mixtures.starts import seed, typical_variances

SEARCHES = ("hybrid", "genetic", "em")
Fit: TypeAlias = tuple[Objective, Climb]
_DECISIVE = 10.0
"""A kind whose BIC trails by more than this is not searched further. The odds are 150 to 1."""


@dataclass(frozen=True)
class Search:
    name: str
    components: int
    start: Floats | None
    settings: Settings
    random: Generator
    report: Callable[[Objective, int, float], None] | None

    def run(self, objectives: Sequence[Objective]) -> Fit:
        """The best fit, given an objective for each kind of covariance, simplest first."""
        if objectives[0].name == "posterior":
            centre = typical_variances(objectives[-1].cloud, self.components)
            objectives = [objective.with_prior(self.components, centre) for objective in objectives]
        if self.name == "hybrid":
            fits = self._race(objectives)
        else:
            fits = [(objective, self._search_once(objective)) for objective in objectives]
        return fits[0] if len(fits) == 1 else min(fits, key=lambda fit: _bic(*fit))

    def _progress(self, objective: Objective) -> Progress | None:
        return partial(self.report, objective) if self.report else None

    def _first(self, objective: Objective) -> Floats:
        if self.start is None:
            return seed(objective, self.components, self.random)
        return objective.cloud.adopt(self.start)

    def _search_once(self, objective: Objective) -> Climb:
        progress = self._progress(objective)
        if self.name == "em":
            limits = self.settings.iterations, self.settings.tolerance
            first = self._first(objective)
            return climb(objective, first, *limits, leaping=False, progress=progress)
        start = None if self.start is None else self._first(objective)
        return search_genetic(
            objective, self.components, start, self.settings, self.random, progress
        )

    def _race(self, objectives: Sequence[Objective]) -> list[Fit]:
        """Search the kind that leads, hand its best member to the others, and compare again."""
        rivals = [Population(objective, self.components, self.settings) for objective in objectives]
        first = self.start
        if first is None:
            first = rivals[-1].fresh_start(self.random, self.settings.generations)
        for rival in rivals:
            rival.offer(first)
            rival.offer_cuts(self.random)
        histories: dict[Population, list[float]] = {}
        while True:
            leaders = _leaders(rivals)
            waiting = [rival for rival in leaders if rival not in histories]
            if not waiting:
                return [(rival.objective, rival.finish(histories[rival])) for rival in leaders]
            leader = waiting[0]
            histories[leader] = leader.search(self.random, self._progress(leader.objective))
            for rival in rivals:
                if rival is not leader:
                    rival.offer(leader.best.member, goal=rival.best.value)


def _leaders(rivals: list[Population]) -> list[Population]:
    """Those still in the running, best first."""
    if len(rivals) == 1:
        return rivals
    scores = {rival: _bic(rival.objective, rival.best) for rival in rivals}
    limit = min(scores.values()) + _DECISIVE
    return sorted((rival for rival in rivals if scores[rival] <= limit), key=scores.__getitem__)


def _bic(objective: Objective, found: Climb) -> float:
    """Up to a constant that is the same for every kind."""
    cloud = objective.cloud
    parameters = count_parameters(cloud.kind, len(found.member), cloud.dimension)
    likelihood = cloud.samples * objective.likelihood(found.member, found.value)
    return parameters * math.log(cloud.samples) - 2 * likelihood
