"""`fit_mixture`: from samples to a mixture."""

import itertools
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from symme._core.numbers import Floats
from symme.distributions.methods import Seed
from symme.errors import InputError
from symme.mixtures.cloud import KINDS, Cloud, read_cloud
from symme.mixtures.genetic import search_genetic
from symme.mixtures.hybrid import search_hybrid
from symme.mixtures.local import Climb, Progress, climb
from symme.mixtures.members import constrain
from symme.mixtures.mixture import Mixture
from symme.mixtures.objectives import OBJECTIVES, Objective, make_objective
from symme.mixtures.operators import seed
from symme.mixtures.settings import (
    MAX_COMPONENTS,
    MAX_POPULATION,
    Settings,
    real_setting,
    whole_setting,
)
from symme.problem.arguments import read_choice, read_random


def fit_mixture(
    samples: ArrayLike,
    components: int | Iterable[int] = 3,
    *,
    objective: str = "likelihood",
    search: str = "hybrid",
    covariance: str = "spherical",
    weights: ArrayLike | None = None,
    random_state: Seed = None,
    start: Mixture | Sequence[ArrayLike] | None = None,
    iterations: int = 1000,
    tolerance: float = 1e-9,
    generations: int = 1000,
    population: int | None = None,
    patience: int | None = None,
    crossover: float = 0.3,
    mutation: float = 0.1,
    literal: bool = False,
    strength: float = 10.0,
    floor: ArrayLike | None = None,
    threads: int | None = None,
    progress: bool | Callable[[int, int, float], None] = False,
) -> Mixture:
    """Fit a mixture of Gaussians.

    Parameters
    ----------
    samples : array_like
        Of shape (n, d), or (n,) in one dimension.
    components : int or iterable of int
        How many Gaussians; or several counts, such as `range(1, 9)`, from which BIC chooses.
    objective : str
        "likelihood"; "entropy", which is -Σ p(x)·log p(x) over the samples; or "regularised",
        the log-likelihood plus `strength`·Σ w·(½·log det Σ - log w) over the components.
    search : str
        "hybrid" looks for the global maximum, "genetic" is Pendharkar and Rodger's algorithm, and
        "em" climbs from one start.
    covariance : str
        "spherical", "diagonal" or "full".
    weights : array_like, optional
        One for each sample. Whole numbers count repeats; others are relative.
    random_state : int or Generator, optional
        A seed or a generator.
    start : Mixture or tuple, optional
        A `Mixture`, or (weights, means, covariances), of the same size and kind.
    iterations, tolerance : int and float
        The last climb stops after this many steps, or at a gain for each point under the tolerance.
    generations, population : int
        The most generations, and the members kept: by default 50 if genetic and 4 if hybrid.
    patience : int, optional
        The hybrid search stops after this many generations without a gain.
    crossover, mutation : float
        The genetic search's probabilities, for each child.
    literal : bool
        Take the entropy objective in the samples' own units, not at unit pooled variance.
    strength : float
        The factor of the regulariser in the "regularised" objective.
    floor : float or array_like, optional
        The least standard deviation, or one for each column, in place of the rule against collapse.
    threads : int, optional
        By default, every core. The result does not depend on it.
    progress : bool or callable
        True to report on standard error, or a function of the components, the step and the value.

    Returns
    -------
    Mixture
        Its components are in the order of `start` if there is one, or else of their means.
        In one dimension it is a `UnivariateMixture`.

    Examples
    --------
    >>> import numpy as np, symme
    >>> x = np.random.default_rng(0).normal([0, 10], 1, (500, 2)).ravel()
    >>> mixture = symme.fit_mixture(x, 2, random_state=0)
    >>> mixture.predict([1, 9]).tolist()
    [0, 1]
    """
    method = _SEARCHES[read_choice("search", search, _SEARCHES)]
    read_choice("objective", objective, OBJECTIVES)
    kind = read_choice("covariance", "diagonal" if covariance == "diag" else covariance, KINDS)
    if population is None:
        population = 50 if search == "genetic" else 4
    settings = Settings(
        whole_setting("iterations", iterations, 0),
        real_setting("tolerance", tolerance, 0),
        whole_setting("generations", generations, 0),
        whole_setting("population", population, 2, MAX_POPULATION),
        None if patience is None else whole_setting("patience", patience, 1),
        real_setting("crossover", crossover, 0, 1),
        real_setting("mutation", mutation, 0, 1),
    )
    threads = None if threads is None else whole_setting("threads", threads, 1)
    counts, random = _read_components(components), read_random(random_state)
    cloud = read_cloud(samples, weights, kind, counts[-1], floor)
    if counts[-1] > cloud.most_components:
        raise InputError(
            f"{counts[-1]} components need as many distinct points, but there are"
            f" {cloud.most_components}. Ask for fewer."
        )
    goal = make_objective(cloud, objective, literal, real_setting("strength", strength, 0), threads)
    first = None if start is None else _read_start(start, cloud, counts)
    report = progress if callable(progress) else _printer() if progress else None

    def fit(count: int) -> Mixture:
        def tell(step: int, value: Any) -> None:
            if report:
                report(count, step, float(goal.in_user_units(value)))

        found = method(goal, count, first, settings, random, tell if report else None)
        return _finish(goal, found, first)

    fits = [fit(count) for count in counts]
    candidates = {found.components: found.bic for found in fits}
    return replace(min(fits, key=lambda found: found.bic), candidates=candidates)


def _search_em(
    objective: Objective,
    components: int,
    start: Floats | None,
    settings: Settings,
    random: Generator,
    progress: Progress | None,
) -> Climb:
    first = seed(objective.cloud, components, random) if start is None else start
    limits = settings.iterations, settings.tolerance
    return climb(objective, first, *limits, leaping=False, progress=progress)


_SEARCHES = {"hybrid": search_hybrid, "genetic": search_genetic, "em": _search_em}


def _read_components(components: Any) -> list[int]:
    several = isinstance(components, Iterable) and not isinstance(components, str)
    given = itertools.islice(components, MAX_COMPONENTS + 1) if several else [components]
    counts = sorted({whole_setting("components", count, 1, MAX_COMPONENTS) for count in given})
    if not counts:
        raise InputError("components is empty. Give a count, or a range such as range(1, 9).")
    return counts


def _read_start(start: Any, cloud: Cloud, counts: list[int]) -> Floats:
    if not isinstance(start, Mixture):
        if not (isinstance(start, tuple | list) and len(start) == 3):
            raise InputError("start is a Mixture, or (weights, means, covariances).")
        start = Mixture(start[0], start[1], start[2], cloud.kind)
    d = cloud.dimension
    if ([start.components], start.dimension, start.kind) != (counts, d, cloud.kind):
        raise InputError(
            f"The start has {start.components} {start.kind} components in {start.dimension}-D."
            " Give the same components and covariance, and samples of that dimension."
        )
    member = start._member.copy()
    member[:, 1 : 1 + d] = (start.means - cloud.centre) / cloud.scale
    member[:, 1 + d :] /= cloud.squares(cloud.scale[None])
    cloud.settle(member)
    return member


def _finish(objective: Objective, found: Climb, start: Floats | None) -> Mixture:
    cloud, member, d = objective.cloud, found.member, objective.cloud.dimension
    likelihood, value = Objective(cloud, threads=objective.threads), np.array([found.value])
    if objective.name != "likelihood":
        value = likelihood.evaluate(member[None], False)[0]
    if start is None:
        member = member[np.lexsort(member[:, d:0:-1].T)]
    else:
        from scipy.optimize import linear_sum_assignment

        # A global search may swap components, while users expect each to be near its start.
        gaps = start[:, None, 1 : 1 + d] - member[None, :, 1 : 1 + d]
        member = member[linear_sum_assignment((gaps**2).sum(axis=2))[1]]
    member = member * np.r_[1, cloud.scale, cloud.squares(cloud.scale[None])[0]]
    constrain(member, np.zeros((len(member), d)), False)
    spreads = member[:, 1 + d :]
    if cloud.kind == "full":
        spreads = spreads.reshape(-1, d, d)
    return Mixture(
        member[:, 0],
        member[:, 1 : 1 + d] + cloud.centre,
        spreads[:, 0] if cloud.spherical else spreads,
        cloud.kind,
        objective.in_user_units(np.array(found.history)),
        cloud.samples,
        float(likelihood.in_user_units(value)[0]),
        found.converged,
    )


def _printer() -> Callable[[int, int, float], None]:
    """Prints the first step, and then at most one a second."""
    due = 0.0

    def show(components: int, step: int, value: float) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + 1
            line = f"symme: {components} components, step {step}, objective {value:.8g}"
            print(line, file=sys.stderr, flush=True)

    return show
